//! Jobs with no launcher: of one rank, and of a thread for each.

#![cfg(feature = "ompi")]

use std::panic::catch_unwind;
use std::sync::mpsc;
use std::time::Duration;

use accelwire::ompi::{self, Envelope, JobError, Op, Pattern, Rank, Tag};

#[test]
fn with_no_launcher_each_join_is_a_job_of_one_rank() {
    for _ in 0..2 {
        let mut rank = ompi::join().unwrap();
        assert_eq!((rank.rank(), rank.size()), (Rank(0), 1));
        rank.send_slice(Envelope::new(Rank(0), Tag(1)), &[7_i32], None).unwrap();
        assert_eq!(rank.receive_vec::<i32>(Pattern::ANY, None).unwrap().0, [7]);
        rank.finalize().unwrap();
    }
}

#[test]
fn jobs_on_threads_run_as_often_as_you_like() {
    for size in (0..8).cycle().take(24) {
        let results = ompi::run_on_threads(size, |rank| {
            let mut sums = [200_u8; 33];
            rank.world().allreduce(&mut sums[..], Op::Sum)?;
            Ok((rank.rank().0, sums))
        });
        let expected = (0..size).map(|rank| (rank, [(200 * size) as u8; 33]));
        assert_eq!(results.unwrap(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_long_slice_gets_the_bits_that_a_vector_does_and_short_calls_stay_in_step() {
    for size in 2..=4 {
        let results = ompi::run_on_threads(size, |rank| {
            let me = rank.rank().0;
            let mut vector = Vec::from_iter((0..70_001).map(|n| 1.0 / f64::from(n + me + 3)));
            let mut slice = vector.clone();
            rank.world().allreduce(&mut vector, Op::Sum)?;
            rank.world().allreduce(&mut slice[..], Op::Sum)?;
            assert!(slice == vector);
            // This call makes more values than the slice has, so it gets the first rank's.
            let mut ours = vec![me; 10_000];
            rank.world().run(ompi::collective::Call::Allgather, &mut ours[..])?;
            assert!(ours == [0; 10_000]);
            for round in 0..300 {
                let (mut total, mut all) = (round + me, vec![round + me]);
                rank.world().allreduce(&mut total, Op::Sum)?;
                rank.world().allgather(&mut all)?;
                assert_eq!(total, all.iter().sum::<u32>());
                assert_eq!(all, Vec::from_iter(round..round + rank.size()));
            }
            Ok(slice[0])
        });
        let expected: f64 = (0..size).map(|me| 1.0 / f64::from(me + 3)).sum();
        assert!(results.unwrap().iter().all(|sum| (sum - expected).abs() < 1e-12));
    }
}

#[test]
fn the_first_failure_is_the_jobs_and_frees_those_who_wait_for_that_rank() {
    let (freed, all_freed) = mpsc::channel();
    let result = ompi::run_on_threads(3, move |rank| {
        if rank.rank() == Rank(1) {
            return Err("no input".into());
        }
        let received = rank.receive_vec::<u8>(Pattern::new(Rank(1), Tag(0)), None);
        freed.send(received.is_err())?;
        Ok(received?)
    });
    let error = result.unwrap_err();
    assert!(matches!(error, JobError::Rank { rank: Rank(1), .. }));
    assert_eq!(format!("{error:?}"), "rank 1 failed: no input");
    for _ in 0..2 {
        assert_eq!(all_freed.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}

#[test]
fn a_panic_is_the_callers_and_frees_those_who_finalize() {
    let (held, dropped) = mpsc::channel::<()>();
    let program = move |rank: &mut ompi::Member| {
        assert!(rank.rank() != Rank(2), "a bug");
        Ok(held.clone())
    };
    let panic = catch_unwind(|| ompi::run_on_threads(3, program)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"a bug"));
    // Each thread holds the sender until it ends.
    let ended = dropped.recv_timeout(Duration::from_secs(60));
    assert_eq!(ended, Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn an_argument_may_ask_the_member_that_it_is_for() {
    let received = ompi::run_on_threads(3, |rank| {
        let next = |rank: &ompi::Member| Rank((rank.rank().0 + 1) % rank.size());
        rank.send_slice(Envelope::new(next(rank), Tag(0)), &[rank.rank().0, rank.size()], None)?;
        Ok(rank.receive_vec::<u32>(Pattern::ANY, None)?.0)
    });
    assert_eq!(received.unwrap(), [[2, 3], [0, 3], [1, 3]]);
}

#[test]
fn finalize_does_not_wait_for_a_rank_that_waits_for_us_in_a_collective() {
    let result = ompi::run_on_threads(2, |rank| {
        assert!(rank.rank() == Rank(0) || rank.world().barrier().is_err());
        Ok(())
    });
    let error = format!("{:?}", result.unwrap_err());
    assert!(
        error.contains("MPI_Finalize failed: rank 1 has sent a message of MPI_Barrier"),
        "{error}"
    );
}
