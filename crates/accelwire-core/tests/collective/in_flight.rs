//! Non-blocking collectives, several at once.

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Call, Values};
use accelwire_testkit::ompi::collective::{Case, KINDS};

use crate::job::{ended, finish_all, job, start_all};

#[test]
fn one_of_each_can_be_in_flight_among_blocking_calls() {
    let mut job = job(5);
    let cases = (0..).zip(KINDS).flat_map(|(seed, kind)| {
        [1, seed as u8].map(|choice| Case::new(kind, 5, 6, seed).varied(choice))
    });
    let start = |case: Case| {
        let requests = start_all(&mut job, |n, rank| {
            rank.collective(rank.world(), case.call(n), case.values(n).to_vec().into())
        });
        (case, requests)
    };
    for (case, requests) in cases.map(start).collect::<Vec<_>>() {
        for (n, end) in finish_all(&mut job, requests).into_iter().enumerate() {
            assert_eq!(end, (case.expected(n).into(), Ok(None)), "{:?}", case.call(n));
        }
    }
}

#[test]
fn a_later_call_does_not_wait_for_a_non_blocking_one() {
    let mut job = job(2);
    let root = &mut job.ranks[0];
    let world = root.endpoint.world();
    let barrier = root.endpoint.collective(world, Call::Barrier.non_blocking(), Values::default());
    let bcast = root.endpoint.collective(world, Call::Bcast { root: Rank(0) }, vec![7].into());
    job.settle();
    assert!(ended(&mut job.ranks[0], bcast).is_some());
    assert!(ended(&mut job.ranks[0], barrier).is_none());
}
