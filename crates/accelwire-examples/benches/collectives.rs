//! Collectives in jobs of only our ranks, beside jobs of only Open MPI's, over loopback TCP.
//!
//! It needs `mpicc` and `mpirun`. Our ranks have default settings.

#[path = "open_mpi_ranks/job.rs"]
mod job;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

use accelwire::ompi::{self, Op, Rank};
use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::ratio::{Target, report, rounds};
use anyhow::{Context, Result};

use self::job::Job;

const ROUNDS: usize = 41;

/// Each test's name, its order to the ranks, and the most of Open MPI's time that it may take.
const TESTS: [(&str, &str, f64); 4] = [
    ("barrier", "barrier 500", 1.0),
    ("8 B allreduce", "small 500", 1.0),
    ("1 MiB allreduce", "allreduce 20", 0.9),
    ("1 MiB bcast", "bcast 40", 0.9),
];

fn main() -> Result<()> {
    if let [_, flag, control] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--rank"
    {
        return serve(control);
    }
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/open_mpi_ranks/collectives.c");
    let (program, us) = (mpirun::compile(&source, folder.path()), std::env::current_exe()?);
    for size in [2, 4] {
        let mut theirs = Job::start(size, &[program.as_ref()]);
        let mut ours = Job::start(size, &[us.as_ref(), "--rank".as_ref()]);
        for (name, order, target) in TESTS {
            let [ours, theirs] =
                rounds(ROUNDS, [&mut || ours.ask(order) * 1e6, &mut || theirs.ask(order) * 1e6]);
            let name = format!("Open MPI: {name}, {size} ranks, ours / theirs");
            report(&name, &ours, &theirs, "us", Target::AtMost(target));
        }
    }
    Ok(())
}

/// Our side. `collectives.c` is Open MPI's, and does the same.
fn serve(control: &str) -> Result<()> {
    let mut member = ompi::join()?;
    let mut world = member.world();
    let (mut small, mut large) = (1.0_f64, vec![1.0_f64; (1 << 20) / 8]);
    let control = UnixStream::connect(control)?;
    for order in BufReader::new(&control).lines() {
        let order = order?;
        let (test, count) = order.split_once(' ').context("an order has two words")?;
        let count: u32 = count.parse()?;
        large.fill(1.0);
        world.barrier()?;
        let start = Instant::now();
        for _ in 0..count {
            match test {
                "barrier" => world.barrier()?,
                "small" => world.allreduce(&mut small, Op::Sum)?,
                "allreduce" => world.allreduce(&mut large, Op::Sum)?,
                _ => world.bcast(&mut large, Rank(0))?,
            }
            small = 1.0;
        }
        // A root can be done with a bcast long before the others have it.
        world.barrier()?;
        let seconds = start.elapsed().as_secs_f64() / f64::from(count);
        (&control).write_all(format!("{} {seconds}\n", world.rank()).as_bytes())?;
    }
    Ok(member.finalize()?)
}
