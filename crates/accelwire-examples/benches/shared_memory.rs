//! Our ranks beside Open MPI's on one host, both with default settings. Each process is pinned.
//!
//! It needs `mpicc` and `mpirun`. The jobs stay up and asleep, and take turns. Name `pair`, `mixed`
//! or `crowded` after `--` to run only that part. Each ratio is our speed to Open MPI's.

#[path = "open_mpi_ranks/job.rs"]
#[expect(dead_code, reason = "the benchmarks over TCP use the rest")]
mod job;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::available_parallelism;
use std::time::Instant;

use accelwire::ompi::{self, Envelope, Member, Op, Rank, Tag};
use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::ratio::{Target, report, rounds};
use anyhow::{Context, Result};

use self::job::Job;

const ROUNDS: usize = 41;
const LARGE: usize = 1 << 20;
const WINDOW: usize = 64;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    if let [flag, control] = &arguments[..]
        && flag == "--rank"
    {
        return serve(control);
    }
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/open_mpi_ranks/one_host.c");
    let (program, us) = (mpirun::compile(&source, folder.path()), std::env::current_exe()?);
    let ours: &[&OsStr] = &[us.as_ref(), "--rank".as_ref()];
    let theirs: &[&OsStr] = &[program.as_ref()];
    let is_wanted = |part| arguments.is_empty() || arguments.iter().any(|name| name == part);
    let (small, large) = ("trip 8 10000", "trip 1048576 40");

    if is_wanted("pair") {
        let works = [
            ("8 B round trip", small, 1.0),
            ("barrier", "barrier 0 10000", 1.0),
            ("8 B allreduce", "allreduce 8 10000", 1.0),
            ("4 KiB round trip", "trip 4096 2000", 2.0),
            ("8 B messages, 64 posted at a time", "posted 8 400", 2.0),
            ("100 kB round trip", "trip 100000 300", 1.3),
            ("1 MiB round trip", large, 1.8),
            ("1 MiB allreduce", "allreduce 1048576 30", 2.2),
        ];
        compare("two of ours", &[ours; 2], &[theirs; 2], &works);
    }
    if is_wanted("mixed") {
        let works = [("8 B round trip", small, 0.8), ("1 MiB round trip", large, 0.9)];
        compare("a real rank and ours", &[theirs, ours], &[theirs; 2], &works);
        let works = [("8 B round trip", small, 0.95)];
        compare("two real ranks, ours looking on", &[theirs, theirs, ours], &[theirs; 3], &works);
    }
    if is_wanted("crowded") {
        let size = 2 * available_parallelism()?.get();
        let works = [("barrier", "barrier 0 500", 1.0), ("8 B allreduce", "allreduce 8 500", 1.0)];
        compare("two ranks for each core", &vec![ours; size], &vec![theirs; size], &works);
    }
    Ok(())
}

fn compare(who: &str, ours: &[&[&OsStr]], theirs: &[&[&OsStr]], works: &[(&str, &str, f64)]) {
    let launch = |programs| Job::launch(mpirun::command_with_any_transport(""), programs, None);
    let [mut ours, mut theirs] = [ours, theirs].map(launch);
    for &(work, order, target) in works {
        let [ours, theirs] =
            rounds(ROUNDS, [&mut || ours.ask(order) * 1e6, &mut || theirs.ask(order) * 1e6]);
        let name = format!("Shared memory, {who}: {work}, their time / ours");
        report(&name, &theirs, &ours, "us", Target::AtLeast(target));
    }
}

/// Our side. `one_host.c` is Open MPI's, and does the same.
fn serve(control: &str) -> Result<()> {
    let (mut rank, control) = (ompi::join()?, UnixStream::connect(control)?);
    let (mut values, mut window) = (vec![1.0_f64; LARGE / 8], vec![vec![1; 8]; WINDOW]);
    for order in BufReader::new(&control).lines() {
        let order = order?;
        let mut words = order.split(' ');
        let mut word = || words.next().context("an order has three words");
        let (test, len, count): (_, usize, u32) = (word()?, word()?.parse()?, word()?.parse()?);
        let values = &mut values[..len / 8];
        values.fill(0.0);
        let mut start = Instant::now();
        // The first call only brings the ranks together.
        for call in 0..=count {
            match test {
                "trip" => trip(&mut rank, values)?,
                "posted" => posted(&mut rank, &mut window)?,
                "barrier" => rank.world().barrier()?,
                _ => rank.world().allreduce(&mut *values, Op::Sum)?,
            }
            if call == 0 {
                start = Instant::now();
            }
        }
        let seconds = start.elapsed().as_secs_f64() / f64::from(count);
        (&control).write_all(format!("{} {seconds}\n", rank.rank()).as_bytes())?;
    }
    Ok(rank.finalize()?)
}

/// Between the first two ranks.
fn trip(rank: &mut Member, values: &mut [f64]) -> Result<()> {
    let me = rank.rank().0;
    let other = Envelope::new(Rank(me ^ 1), Tag(0));
    for sender in (0..2).filter(|_| me < 2) {
        match sender == me {
            true => rank.send_slice(other, values, None)?,
            false => _ = rank.receive_into(other.into(), values, None)?,
        }
    }
    Ok(())
}

/// The receiver answers each window.
fn posted(rank: &mut Member, bufs: &mut Vec<Vec<u8>>) -> Result<()> {
    let is_sender = rank.rank() == Rank(0);
    let other = Envelope::new(Rank(is_sender.into()), Tag(1));
    let requests: [_; WINDOW] = std::array::from_fn(|_| match bufs.pop().expect("one each") {
        buf if is_sender => rank.start_send(other, buf),
        buf => rank.start_receive(other.into(), buf),
    });
    for request in requests {
        bufs.push(rank.wait(request, None)?.buf);
    }
    match is_sender {
        true => _ = rank.receive_into(other.into(), &mut [0_u8; 8], None)?,
        false => rank.send_slice(other, &[0_u8; 8], None)?,
    }
    Ok(())
}
