//! Our ranks, with default settings, beside Open MPI's over loopback TCP. Each process is pinned.
//!
//! It needs `mpicc` and `mpirun`. The jobs stay up and asleep, and take turns. Name `pair`,
//! `crowded` or `echo` after `--` to run only that part.

#[path = "open_mpi_ranks/job.rs"]
mod job;
#[path = "open_mpi_ranks/rank.rs"]
mod rank;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::Path;
use std::thread::available_parallelism;

use accelwire_socket::ompi::Config;
use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::process::example;
use accelwire_testkit::ratio::{Samples, Target, report, rounds};

use self::job::Job;

const ROUNDS: usize = 41;

/// How to scale a rank's figure, and the unit that gives.
type Unit = (f64, &'static str);
const RATE: Unit = (1e-6, "M/s");
const MICROSECONDS: Unit = (1e6, "us");
const GIGABYTES: Unit = (1.048_576e-3, "GB/s");

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    if let [flag, control] = &arguments[..]
        && flag == "--rank"
    {
        return rank::serve(control, Config::default());
    }
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/open_mpi_ranks/rank.c");
    let (program, us) = (mpirun::compile(&source, folder.path()), std::env::current_exe()?);
    let (ours, theirs): (&[&OsStr], _) = (&[us.as_ref(), "--rank".as_ref()], &[program.as_ref()]);
    let is_wanted = |part| arguments.is_empty() || arguments.iter().any(|name| name == part);

    if is_wanted("pair") {
        pair(&mut Job::start(2, ours), &mut Job::start(2, theirs));
    }
    if is_wanted("crowded") {
        let size = 2 * available_parallelism()?.get();
        let jobs = &mut [&mut Job::start(size, ours), &mut Job::start(size, theirs)];
        for (name, order) in [("all send to the next", "shift 500"), ("a token ring", "token 250")]
        {
            let name = format!("two ranks for each core, theirs yielding: {name}");
            compare(&name, jobs, order, MICROSECONDS, Target::AtMost(1.0));
        }
    }
    if is_wanted("echo") {
        let client = [program.as_ref(), "echo".as_ref()];
        let echo = &mut Job::with_server(1, &client, Some(&example("echo_rank")));
        let name = "8 B latency of a real rank, with echo_rank or another real rank";
        let jobs = &mut [echo, &mut Job::start(2, theirs)];
        compare(name, jobs, "latency 1000", MICROSECONDS, Target::AtMost(0.95));
    }
    Ok(())
}

/// Two ranks, each with a core to itself.
fn pair(ours: &mut Job, theirs: &mut Job) {
    let jobs = &mut [ours, theirs];
    // Only a fresh heap shows what a message takes, so this is first and has one round.
    let [ours, theirs] = jobs.each_mut().map(|job| Samples(vec![job.ask("unexpected 100000")]));
    let name = "Open MPI: memory per unexpected 8 B message, ours / theirs";
    report(name, &ours, &theirs, "bytes", Target::AtMost(0.333));

    compare("8 B latency", jobs, "latency 1000", MICROSECONDS, Target::AtMost(0.8));
    compare("8 B rate, 64 posted", jobs, "posted 6400", RATE, Target::AtLeast(25.0));
    compare("8 B rate, blocking", jobs, "blocking 4000", RATE, Target::AtLeast(1.0));
    compare("1 MiB bandwidth", jobs, "large 64", GIGABYTES, Target::AtLeast(1.13));

    let [ours, theirs] = jobs.each_mut().map(|job| Samples(vec![job.ask("idle 1000") * 100.0]));
    let name = "Open MPI: CPU of a rank that waits for a second, ours / theirs";
    report(name, &ours, &theirs, "%", Target::AtMost(0.01));

    let job = RefCell::new(&mut *jobs[0]);
    let micros = |order| job.borrow_mut().ask(order) * 1e6;
    let [ours, bare] = rounds(ROUNDS, [&mut || micros("latency 500"), &mut || micros("bare 500")]);
    let name = "Open MPI: 8 B latency, ours / a bare socket that spins";
    report(name, &ours, &bare, "us", Target::None);

    // The receives stay posted, so this is last.
    let [ours, theirs] = measure(jobs, "deepest 100000", 1e6);
    let name = "Open MPI: a message to oneself finds the last of 100,000 receives, theirs / ours";
    report(name, &theirs, &ours, "us", Target::AtLeast(1000.0));
}

fn compare(name: &str, jobs: &mut [&mut Job; 2], order: &str, unit: Unit, target: Target) {
    let [ours, theirs] = measure(jobs, order, unit.0);
    report(&format!("Open MPI: {name}, ours / theirs"), &ours, &theirs, unit.1, target);
}

fn measure([ours, theirs]: &mut [&mut Job; 2], order: &str, scale: f64) -> [Samples; 2] {
    rounds(ROUNDS, [&mut || ours.ask(order) * scale, &mut || theirs.ask(order) * scale])
}
