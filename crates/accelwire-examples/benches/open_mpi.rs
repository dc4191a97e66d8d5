//! Two of our ranks beside two of Open MPI's, over loopback TCP, each process on its own core.
//!
//! It needs `mpicc` and `mpirun`. The jobs stay up and asleep, and take turns.

#[path = "open_mpi_ranks/rank.rs"]
mod rank;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::process::Running;
use accelwire_testkit::ratio::{Samples, Target, report, rounds};

const ROUNDS: usize = 41;

/// Two ranks that wait for orders.
struct Job {
    mpirun: Running,
    ranks: Vec<BufReader<UnixStream>>,
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    match arguments.get(1).map(String::as_str) {
        Some("--spinning-rank") => return rank::serve(&arguments[2], Duration::MAX),
        Some("--sleeping-rank") => return rank::serve(&arguments[2], Duration::ZERO),
        _ => {}
    }
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/open_mpi_ranks/rank.c");
    let (program, us) = (mpirun::compile(&source, folder.path()), std::env::current_exe()?);
    let theirs = &mut Job::start(&[program.as_ref()]);
    let spinning = &mut Job::start(&[us.as_ref(), "--spinning-rank".as_ref()]);
    let sleeping = &mut Job::start(&[us.as_ref(), "--sleeping-rank".as_ref()]);

    // Only a fresh heap shows what a message takes, so this is first and has one round.
    let [our_bytes, their_bytes] =
        [&mut *spinning, theirs].map(|job| Samples(vec![job.ask("unexpected 100000")]));
    let name = "Open MPI: memory per unexpected 8 B message, ours / theirs";
    report(name, &our_bytes, &their_bytes, "bytes", Target::AtMost(0.333));

    let mut compare = |name, ours: &mut Job, order, (scale, unit): (f64, _), target| {
        let [ours, theirs] =
            rounds(ROUNDS, [&mut || ours.ask(order) * scale, &mut || theirs.ask(order) * scale]);
        report(&format!("Open MPI: {name}, ours / theirs"), &ours, &theirs, unit, target);
    };
    let (rate, micros, gigabytes) = ((1e-6, "M/s"), (1e6, "us"), (1.048_576e-3, "GB/s"));
    compare("8 B rate, 64 posted", spinning, "posted 6400", rate, Target::AtLeast(12.0));
    compare("8 B rate, blocking", spinning, "blocking 4000", rate, Target::AtLeast(0.9));
    compare("8 B latency, spinning", spinning, "latency 1000", micros, Target::AtMost(0.9));
    compare("8 B latency, sleeping", sleeping, "latency 1000", micros, Target::AtMost(2.0));
    compare("1 MiB bandwidth", spinning, "large 64", gigabytes, Target::AtLeast(0.9));

    // Sleeping costs what the machine takes to wake a core, which varies more than all the rest.
    let sleeping = RefCell::new(sleeping);
    let micros = |order| sleeping.borrow_mut().ask(order) * 1e6;
    let [ours, bare] = rounds(ROUNDS, [&mut || micros("latency 500"), &mut || micros("bare 500")]);
    let name = "Open MPI: 8 B latency, sleeping, ours / a bare blocking socket";
    report(name, &ours, &bare, "us", Target::None);

    // The receives stay posted, so this is last.
    let deepest = |job: &mut Job| job.ask("deepest 100000") * 1e6;
    let [ours, theirs] = rounds(ROUNDS, [&mut || deepest(spinning), &mut || deepest(theirs)]);
    let name = "Open MPI: a message to oneself finds the last of 100,000 receives, theirs / ours";
    report(name, &theirs, &ours, "us", Target::AtLeast(1000.0));
    Ok(())
}

impl Job {
    fn start(program: &[&OsStr]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let path = folder.path().join("control");
        let listener = UnixListener::bind(&path).expect("a new socket");
        let mut command = mpirun::command("");
        command.args(["--mca", "btl_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "0"]);
        for core in ["0", "1"] {
            command.args((core != "0").then_some(":")).args(["-np", "1", "taskset", "-c", core]);
            command.args(program).arg(&path);
        }
        let mpirun = Running::start(&mut command);
        let ranks = listener.incoming().take(2).map(|rank| BufReader::new(rank.expect("a rank")));
        Self { mpirun, ranks: ranks.collect() }
    }

    /// Has both ranks run a test, and gives rank 0's figure.
    fn ask(&mut self, order: &str) -> f64 {
        for rank in &mut self.ranks {
            rank.get_mut().write_all(format!("{order}\n").as_bytes()).expect("the rank runs");
        }
        let answers: Vec<String> =
            self.ranks.iter_mut().flat_map(|rank| rank.lines().next()).flatten().collect();
        answers.iter().find_map(|line| line.strip_prefix("0 ")?.parse().ok()).expect("a figure")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.ranks.clear();
        self.mpirun.wait(Duration::from_secs(30));
    }
}
