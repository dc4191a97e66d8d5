//! Collectives in jobs of only our ranks, beside jobs of only Open MPI's, over loopback TCP and
//! through shared memory.
//!
//! It needs `mpicc` and `mpirun`. Our ranks have default settings. An argument keeps only the tests
//! whose names have it.

#[path = "open_mpi_ranks/job.rs"]
#[expect(dead_code, reason = "the benchmark of messages uses the rest")]
mod job;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

use accelwire::ompi::collective::{Call, Form};
use accelwire::ompi::{self, Complex, Element, Endpoint, Located, Op, Rank};
use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::ratio::{Target, report, rounds};
use anyhow::{Result, bail};

use self::job::Job;

const ROUNDS: usize = 21;

const SMALL: usize = 8;
const LARGE: usize = 1 << 20;

/// The calls that move values, as `collectives.c` names them.
const CALLS: [&str; 21] = [
    "allreduce",
    "bcast",
    "scan",
    "exscan",
    "reduce_scatter",
    "reduce_scatter_block",
    "alltoall_in_place",
    "allreduce_minloc",
    "allreduce_complex",
    "allreduce_user",
    "allreduce_ordered",
    "ibcast",
    "ireduce",
    "iallreduce",
    "igather",
    "iscatter",
    "iallgather",
    "ialltoall",
    "iscan",
    "iexscan",
    "ireduce_scatter_block",
];

/// Those that move none.
const EMPTY_CALLS: [&str; 4] = ["barrier", "ibarrier", "create", "split_type"];

fn main() -> Result<()> {
    if let [_, flag, control] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--rank"
    {
        return serve(control);
    }
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let folder = tempfile::tempdir()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/open_mpi_ranks/collectives.c");
    let (program, us) = (mpirun::compile(&source, folder.path()), std::env::current_exe()?);
    let (tcp, shared): (fn(&str) -> _, _) = (mpirun::command, mpirun::command_with_any_transport);
    for (way, launcher, size) in [("TCP", tcp, 2), ("TCP", tcp, 4), ("shared memory", shared, 2)] {
        let launch = |program| Job::launch(launcher(""), &vec![program; size], None);
        let (theirs, ours): (&[&OsStr], &[_]) =
            (&[program.as_ref()], &[us.as_ref(), "--rank".as_ref()]);
        let [mut theirs, mut ours] = [theirs, ours].map(launch);
        let tests = EMPTY_CALLS.map(|call| (call, 0)).into_iter();
        for (call, bytes) in tests.chain(CALLS.iter().flat_map(|&c| [(c, SMALL), (c, LARGE)])) {
            let name = format!("Open MPI, {way}: {call} of {bytes} B, {size} ranks, ours / theirs");
            if filter.as_ref().is_some_and(|filter| !name.contains(filter)) {
                continue;
            }
            let order = &format!("{call} {bytes} {}", if bytes == LARGE { 8 } else { 200 });
            let [ours, theirs] =
                rounds(ROUNDS, [&mut || ours.ask(order) * 1e6, &mut || theirs.ask(order) * 1e6]);
            let target = match (call, bytes) {
                ("allreduce" | "bcast", LARGE) => 0.9,
                ("allreduce" | "barrier", _) => 1.0,
                _ => 1.11,
            };
            report(&name, &ours, &theirs, "us", Target::AtMost(target));
        }
    }
    Ok(())
}

/// Our side. `collectives.c` is Open MPI's, and does the same.
fn serve(control: &str) -> Result<()> {
    let mut member = ompi::join()?;
    let control = UnixStream::connect(control)?;
    for order in BufReader::new(&control).lines() {
        let order = order?;
        let [call, bytes, repeats] = order.split(' ').collect::<Vec<_>>()[..] else {
            bail!("an order has three words")
        };
        let test = (&mut *member, call, bytes.parse::<usize>()? / 8, repeats.parse()?);
        let seconds = match call.strip_prefix("allreduce_") {
            Some("minloc") => time::<Located<f64>>(test, Op::MinLoc),
            Some("complex") => time::<Complex<f64>>(test, Op::Sum),
            Some("user") => time::<f64>(test, Op::commutative(&|a: f64, b| a + b)),
            Some(_) => time::<f64>(test, Op::in_rank_order(&|a: f64, b| a + b)),
            None => time::<f64>(test, Op::Sum),
        }?;
        (&control).write_all(format!("{} {seconds}\n", member.rank()).as_bytes())?;
    }
    Ok(member.finalize()?)
}

/// The seconds that one call takes on `count` values. Where there are shares, that is their total.
fn time<T: Element + Default>(
    (endpoint, test, count, repeats): (&mut Endpoint, &str, usize, u32),
    op: Op,
) -> Result<f64> {
    let (size, root) = (endpoint.world().size() as usize, Rank(0));
    let (share, group) = (count.div_ceil(size), &endpoint.world().group()?);
    let counts = &vec![share; size];
    let (call, len) = match test.strip_prefix('i').unwrap_or(test) {
        "barrier" => (Call::Barrier, 0),
        "create" => (Call::Create { group }, 0),
        "split_type" => (Call::SplitByHost { key: Some(0) }, 0),
        "bcast" => (Call::Bcast { root }, count),
        "reduce" => (Call::Reduce { op, root }, count),
        "scan" => (Call::Scan { op }, count),
        "exscan" => (Call::Exscan { op }, count),
        "reduce_scatter" => (Call::ReduceScatter { counts, op }, share * size),
        "reduce_scatter_block" => (Call::ReduceScatterBlock { op }, share * size),
        "gather" => (Call::Gather { root }, share),
        "scatter" if endpoint.name().rank != root => (Call::Scatter { count: share, root }, share),
        "scatter" => (Call::Scatter { count: share, root }, share * size),
        "allgather" => (Call::Allgather, share),
        "alltoall" | "alltoall_in_place" => (Call::Alltoall, share * size),
        _ => (Call::Allreduce { op }, count),
    };
    let mut form = Form::from(call);
    (form.is_non_blocking, form.is_in_place) = (test.starts_with('i'), test.ends_with("in_place"));
    // As in C, the pages are touched before the clock starts.
    let mut values = Vec::from_iter(std::iter::repeat_n(std::hint::black_box(T::default()), len));
    endpoint.world().barrier()?;
    let start = Instant::now();
    for _ in 0..repeats {
        values.resize(len, T::default());
        if let Some(made) = endpoint.world().run(form, &mut values)? {
            endpoint.free(made)?;
        }
    }
    // A root can be done with a bcast long before the others have it.
    endpoint.world().barrier()?;
    Ok(start.elapsed().as_secs_f64() / f64::from(repeats))
}
