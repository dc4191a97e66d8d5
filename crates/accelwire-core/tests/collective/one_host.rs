//! The short ways through shared memory give what the plans give.

use std::sync::Arc;

use accelwire_core::ompi::collective::{Call, Error, Op, Values};
use accelwire_core::ompi::endpoint::{Event, shm};
use accelwire_testkit::ompi::collective::{Case, KINDS};
use accelwire_testkit::ompi::{Network, Segments};

use crate::job::{End, ended, finish_all, job, run_all};

const SUM: Call<'_> = Call::Allreduce { op: Op::Sum };

/// Each half is three pieces, of which the last is short.
const LONG: usize = 140_001;

fn one_host(size: u32) -> (Network, Arc<Segments>) {
    let mut job = job(size);
    let segments = job.share_memory(&Vec::from_iter(0..size), true, &shm::Config::default());
    (job, segments)
}

/// Their sums depend on the order of adding.
fn floats(rank: usize, count: usize) -> Vec<f64> {
    (0..count).map(|n| 1.0 / (n + 7 * rank + 1) as f64).collect()
}

fn sums(job: &mut Network, count: usize) -> Vec<End> {
    run_all(job, |n, rank| rank.collective(rank.world(), SUM, floats(n, count).into()))
}

#[test]
fn a_call_is_right_wherever_a_request_takes_it_over() {
    for size in [2, 3, 4, 7] {
        let ((mut job, _), size, mut without_request) = (one_host(size), size as usize, 0);
        let cases = KINDS.into_iter().flat_map(|kind| [0, 1, 5, 1100].map(|count| (kind, count)));
        // The second of each pair finds its plan kept. Each has another rank begin.
        for (seed, (kind, count)) in (0..).zip(cases.flat_map(|case| [case; 2])) {
            let case = Case::new(kind, size, count, seed as u64 / 2);
            let mut requests = Vec::new();
            for n in (0..size).map(|n| (n + seed) % size) {
                let (rank, mut values) = (&mut job.ranks[n].endpoint, case.values(n).to_vec());
                match rank.collective_now(rank.world(), case.call(n), &mut values, || false) {
                    Some(request) => requests.push((n, request)),
                    None => assert_eq!(values, case.expected(n), "{kind} of {count}, rank {n}"),
                }
            }
            without_request += size - requests.len();
            job.settle();
            for (n, request) in requests {
                let (values, result) = ended(&mut job.ranks[n], request).unwrap();
                assert_eq!((values.into_vec(), result), (Some(case.expected(n)), Ok(None)));
            }
        }
        assert!(without_request > 30, "{without_request}");
    }
}

#[test]
fn a_short_call_still_finds_another_count_and_a_wrong_element() {
    let (mut job, _) = one_host(2);
    let [first, second] = [(0, 1), (1, 2)].map(|(n, count)| {
        let rank = &mut job.ranks[n].endpoint;
        rank.collective_now(rank.world(), SUM.into(), &mut vec![1; count], || false).unwrap()
    });
    for (_, result) in finish_all(&mut job, vec![first, second]) {
        assert!(matches!(result, Err(Error::Mismatch { .. })), "{result:?}");
    }
    let rank = &mut one_host(2).0.ranks.remove(0);
    let (world, call) = (rank.endpoint.world(), Call::Allreduce { op: Op::BitAnd }.into());
    let request = rank.endpoint.collective_now(world, call, &mut vec![1.0], || false).unwrap();
    assert!(matches!(ended(rank, request), Some((_, Err(Error::WrongElement { .. })))));
}

#[test]
fn a_long_allreduce_has_the_same_bits_whichever_copy_is_denied_first() {
    for size in [2, 3, 4] {
        let expected = sums(&mut job(size), LONG);
        let (mut job, segments) = one_host(size);
        segments.allow_copies(1000);
        assert!(sums(&mut job, LONG) == expected);
        let needed = 1000 - segments.allow_copies(0);
        assert!(size > 2 || needed == 12, "a read and a write for each piece, not {needed}");
        for copies in (0..needed).step_by(size as usize - 1) {
            segments.allow_copies(copies);
            assert!(sums(&mut job, LONG) == expected, "{size} ranks, {copies} copies");
        }
    }
}

#[test]
fn long_allreduces_of_different_lengths_are_refused() {
    for other in [3, LONG + 2] {
        let (mut job, segments) = one_host(2);
        segments.allow_copies(1000);
        let ends = run_all(&mut job, |n, rank| {
            rank.collective(rank.world(), SUM, floats(n, [LONG, other][n]).into())
        });
        assert!(ends.iter().all(|(_, result)| matches!(result, Err(Error::Mismatch { .. }))));
        assert_eq!(segments.allow_copies(0), 1000);
    }
}

#[test]
fn no_peer_writes_to_a_slice_that_has_been_taken_back() {
    let expected = sums(&mut job(2), LONG);
    let (mut job, segments) = one_host(2);
    segments.allow_copies(1000);
    let rank = &mut job.ranks[0].endpoint;
    let first = rank.collective(rank.world(), SUM, Values::shared(floats(0, LONG).leak()));
    rank.release_shared(first);
    let rank = &mut job.ranks[1].endpoint;
    let second = rank.collective(rank.world(), SUM, floats(1, LONG).into());
    // Had it written to the slice, the copy would lack that half.
    let ends = finish_all(&mut job, vec![first, second]);
    assert!(ends == expected && ends[0].0.clone().into_vec::<f64>().is_some());
}

#[test]
fn a_rank_that_aborts_in_a_long_allreduce_fails_the_other() {
    let (mut job, segments) = one_host(2);
    segments.allow_copies(1000);
    let requests = [0, 1].map(|n| {
        let rank = &mut job.ranks[n];
        let request = rank.endpoint.collective(rank.endpoint.world(), SUM, floats(n, LONG).into());
        if n == 0 {
            rank.endpoint.abort();
            rank.run();
        }
        request
    });
    let ends = finish_all(&mut job, requests.into());
    assert!(ends.iter().all(|(_, result)| result.is_err()));
    assert!(ends[0].0 == floats(0, LONG).into(), "its values were written to");
    assert!(job.ranks[1].events.iter().any(|event| matches!(event, Event::Disconnected { .. })));
}
