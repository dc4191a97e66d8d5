//! Correct programs in which one rank is far ahead of the other, and the ways to end a job.
//! Rank 0 is `patience.c`.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, thread};

use accelwire::ompi::{self, Envelope, Error, Member, Op, Pattern, Rank, Tag};
use accelwire_testkit::process::Finished;

use crate::job::{Cluster, finish, is_a_rank, this_test};

const TO_C: Envelope = Envelope::new(Rank(0), Tag(0));
const LARGE: usize = 1 << 20;
const MOMENT: Duration = Duration::from_millis(20);

/// Runs the C program's `case` beside this program's `test`.
fn run(cluster: &Cluster, test: &str, case: &str, options: &str, layout: &str) -> Finished {
    println!("{case} as {layout:?} with {options:?}");
    let folder = tempfile::tempdir_in(cluster.hosts.folder()).unwrap();
    let folder = folder.path().to_str().unwrap();
    let options = format!("CASE={case} FOLDER={folder} RUST_LOG=warn {options}");
    let rust = this_test(&format!("patience::{test}"));
    finish(cluster.command(&options, layout, &cluster.c("patience", &[case, folder]), &rust))
}

/// Each of `cases` must succeed beside each release, by TCP and by shared memory. Gives all that was logged.
fn pass(test: &str, cases: &[&str]) -> String {
    let mut log = String::new();
    for cluster in Cluster::each(2) {
        for (case, layout) in cases.iter().flat_map(|case| [(case, "c r"), (case, "cr")]) {
            // There 4.1 lets the barrier overtake by a whole sequence wrap, and so misorders the
            // messages even for a C rank.
            if (*case, layout) == ("small_backlog", "cr") {
                continue;
            }
            let job = run(&cluster, test, case, "", layout);
            assert!(job.code == Some(0) && job.stdout.contains("finished"), "{}", job.stderr);
            log += &job.stderr;
        }
    }
    log
}

fn case() -> String {
    _ = env_logger::try_init();
    env::var("CASE").unwrap()
}

fn file(name: &str) -> PathBuf {
    Path::new(&env::var_os("FOLDER").unwrap()).join(name)
}

/// The pause lets the other rank get into the call that follows its file.
fn await_file(name: &str) {
    while !file(name).exists() {
        thread::sleep(MOMENT);
    }
    thread::sleep(Duration::from_millis(300));
}

fn finalize(rank: Member) -> anyhow::Result<()> {
    fs::write(file("finalizing"), [])?;
    Ok(rank.finalize()?)
}

#[test]
#[ignore = "needs Open MPI"]
fn a_barrier_gets_past_more_messages_than_the_budget() -> anyhow::Result<()> {
    if is_a_rank() {
        let (count, len) = if case() == "large_backlog" { (2100, 32 << 10) } else { (300_000, 16) };
        let mut rank = ompi::join()?;
        rank.world().barrier()?;
        for tag in 0..count {
            let (_, status) = rank.receive_vec::<u8>(Pattern::ANY, None)?;
            assert_eq!((status.envelope.tag, status.len), (Tag(tag), len));
        }
        return finalize(rank);
    }
    pass("a_barrier_gets_past_more_messages_than_the_budget", &["large_backlog", "small_backlog"]);
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_started_send_leaves_with_no_further_call() -> anyhow::Result<()> {
    if is_a_rank() {
        let mut rank = ompi::join()?;
        rank.world().barrier()?;
        let send = rank.start_send(TO_C, vec![7; 8]);
        await_file("received");
        rank.wait(send, None)?;
        return finalize(rank);
    }
    pass("a_started_send_leaves_with_no_further_call", &["first_send"]);
    Ok(())
}

const ENDINGS: [&str; 4] = ["late_sender", "late_receiver", "no_receiver", "dropped_collective"];

fn assert_only_no_receiver_drops(log: &str) {
    assert_eq!(log.matches("drops a send that no rank has received").count(), 4, "{log}");
}

#[test]
#[ignore = "needs Open MPI"]
fn finalize_serves_the_others_until_all_have_finished() -> anyhow::Result<()> {
    if is_a_rank() {
        let mut rank = ompi::join()?;
        match &*case() {
            "late_receiver" | "no_receiver" => {
                let send = rank.start_send(TO_C, vec![7; LARGE]);
                rank.abandon(send);
            }
            "dropped_collective" => {
                let result = rank.world().timeout(Some(MOMENT)).allreduce(&mut 41_i32, Op::Sum);
                assert!(matches!(result, Err(Error::TimedOut { .. })));
            }
            _ => {}
        }
        return finalize(rank);
    }
    let log = pass("finalize_serves_the_others_until_all_have_finished", &ENDINGS);
    assert_only_no_receiver_drops(&log);
    Ok(())
}

async fn end_on_tokio() -> anyhow::Result<()> {
    use accelwire::tokio::ompi;
    use tokio::time::timeout;

    // A process can join only once, so this ends only if each call takes up the one before.
    let rank = loop {
        if let Ok(joined) = timeout(Duration::from_millis(1), ompi::join()).await {
            break joined?;
        }
    };
    match &*case() {
        "late_receiver" | "no_receiver" => drop(rank.start_send(TO_C, vec![7; LARGE])),
        "dropped_collective" => {
            assert!(timeout(MOMENT, rank.world().allreduce(&mut 41_i32, Op::Sum)).await.is_err());
        }
        "abort" => rank.abort_with(7),
        _ => {}
    }
    fs::write(file("finalizing"), [])?;
    Ok(rank.finalize().await?)
}

#[test]
#[ignore = "needs Open MPI"]
fn tokio_ends_in_the_same_ways() -> anyhow::Result<()> {
    if is_a_rank() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return runtime.block_on(end_on_tokio());
    }
    assert_only_no_receiver_drops(&pass("tokio_ends_in_the_same_ways", &ENDINGS));
    for cluster in Cluster::each(2) {
        assert_eq!(run(&cluster, "tokio_ends_in_the_same_ways", "abort", "", "c r").code, Some(7));
    }
    Ok(())
}

/// With no fence, or when the caller closes first, the close itself must see the collective out.
#[test]
#[ignore = "needs Open MPI"]
fn a_close_finishes_a_dropped_collective() -> anyhow::Result<()> {
    const TEST: &str = "a_close_finishes_a_dropped_collective";
    if is_a_rank() {
        let mut rank = ompi::join()?;
        assert!(rank.world().timeout(Some(MOMENT)).allreduce(&mut 41_i32, Op::Sum).is_err());
        fs::write(file("finalizing"), [])?;
        if rank.job().site().finalize_fence().is_some() {
            rank.close(None)?;
        }
        return Ok(rank.finalize()?);
    }
    pass(TEST, &["dropped_collective"]);
    for cluster in Cluster::each(2) {
        let job = run(&cluster, TEST, "dropped_collective", "OMPI_MCA_async_mpi_finalize=1", "c r");
        assert_eq!(job.code, Some(0), "{}", job.stderr);
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_in_finalize_has_not_gone() -> anyhow::Result<()> {
    const TEST: &str = "a_rank_in_finalize_has_not_gone";
    if is_a_rank() {
        let mut rank = ompi::join()?;
        if rank.rank() == Rank(0) {
            rank.receive_vec::<u8>(Pattern::ANY, None)?;
            return finalize(rank);
        }
        rank.send(TO_C, vec![7; 8], None)?;
        await_file("finalizing");
        assert_eq!(rank.try_probe(TO_C.into())?, None);
        return Ok(rank.finalize()?);
    }
    for cluster in Cluster::each(2) {
        for layout in ["c r", "r r"] {
            let job = run(&cluster, TEST, "last_probe", "", layout);
            assert_eq!(job.code, Some(0), "{}", job.stderr);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn abort_ends_the_job() -> anyhow::Result<()> {
    if is_a_rank() {
        ompi::join()?.abort();
    }
    for cluster in Cluster::each(2) {
        let job = run(&cluster, "abort_ends_the_job", "abort", "", "c r");
        assert!(job.code == Some(1) && job.stderr.contains("rank 1 aborts the job"), "{job:?}");
    }
    Ok(())
}
