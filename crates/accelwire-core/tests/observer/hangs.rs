//! Made-up jobs of many sizes, in which one rank leaves out or confuses a collective.

use std::collections::BTreeMap;

use accelwire_core::Time;
use accelwire_core::ompi::collective::{self, Action, Call, Caller, Op, Plan};
use accelwire_core::ompi::observer::{
    Config, Ending, Event, Finding, FindingKind, Link, Observer, Side,
};
use accelwire_core::ompi::wire::ob1::{Envelope, Header};
use accelwire_core::ompi::{Context, Rank, Tag};
use accelwire_testkit::capture::frames::{eager, frame, hello};

const ALLREDUCE: Call<'static> = Call::Allreduce { op: Op::Sum };
const WARM_UP: [(Call<'static>, usize); 3] =
    [(Call::Alltoall, 1), (ALLREDUCE, 1), (Call::Barrier, 0)];

/// Runs each rank's calls, of so many four-byte values, as far as they get. The ranks take turns at
/// random. All messages go as eager ones.
fn run(size: u32, calls: impl Fn(u32) -> Vec<(Call<'static>, usize)>, seed: u64) -> Vec<Finding> {
    let script = |rank| {
        let actions = calls(rank).into_iter().flat_map(|(call, count)| {
            let count = if matches!(call, Call::Alltoall | Call::Scatter { .. }) {
                count * size as usize
            } else {
                count
            };
            let caller = Caller::new(Rank(rank), size, count, 4);
            Plan::new(call, caller, &collective::Config::default()).unwrap().actions().to_vec()
        });
        actions.rev().collect::<Vec<_>>()
    };
    let mut scripts: Vec<_> = (0..size).map(script).collect();
    let mut posted = vec![Vec::new(); size as usize];
    let mut wire =
        Wire { observer: Observer::new(Config::default()), links: BTreeMap::new(), now: 0 };
    let mut unreceived = BTreeMap::<(u32, u32, Tag), usize>::new();
    let (mut rng, mut runnable) = (fastrand::Rng::with_seed(seed), Vec::from_iter(0..size));
    while !runnable.is_empty() {
        let rank = runnable.swap_remove(rng.usize(..runnable.len()));
        let (script, posted) = (&mut scripts[rank as usize], &mut posted[rank as usize]);
        while let Some(&action) = script.last() {
            match action {
                Action::Send { peer, tag, from, .. } => {
                    wire.send(rank, peer.0, tag, from.len);
                    *unreceived.entry((rank, peer.0, tag)).or_default() += 1;
                    runnable.push(peer.0);
                }
                Action::Receive { peer, tag, .. } => posted.push((peer.0, rank, tag)),
                Action::Wait => {
                    posted.retain(|key| {
                        unreceived.get_mut(key).filter(|n| **n > 0).map(|n| *n -= 1).is_none()
                    });
                    if !posted.is_empty() {
                        break;
                    }
                }
                _ => {}
            }
            script.pop();
        }
    }
    wire.observer.job(1).unwrap().findings(Time(wire.now + 40_000_000), Ending::Acknowledged)
}

struct Wire {
    observer: Observer,
    links: BTreeMap<(u32, u32), Link>,
    now: u64,
}

impl Wire {
    fn send(&mut self, from: u32, to: u32, tag: Tag, len: usize) {
        self.now += 1000;
        let (observer, now) = (&mut self.observer, Time(self.now));
        let link = *self.links.entry((from.min(to), from.max(to))).or_insert_with(|| {
            let link = observer.open();
            observer.feed(link, Side::A, now, &hello(1, from.min(to)), |_| {}).unwrap();
            observer.feed(link, Side::B, now, &hello(1, from.max(to)), |_| {}).unwrap();
            link
        });
        let envelope = Envelope { context: Context::WORLD, source: Rank(from), tag, sequence: 0 };
        let side = if from < to { Side::A } else { Side::B };
        observer
            .feed(link, side, now, &frame(Header::Match { envelope }, &vec![0; len]), |_| {})
            .unwrap();
    }
}

fn after_warm_up(calls: &[(Call<'static>, usize)]) -> Vec<(Call<'static>, usize)> {
    [&WARM_UP, calls].concat()
}

fn verdict(findings: &[Finding]) -> Option<(FindingKind, &[Rank])> {
    findings.first().map(|first| (first.kind, &first.ranks[..]))
}

#[test]
fn whoever_skips_a_synchronizing_collective_is_named() {
    let calls = [
        (Call::Barrier, 0),
        (ALLREDUCE, 1),
        (ALLREDUCE, 40),
        (ALLREDUCE, 5000),
        (Call::Allgather, 1),
        (Call::Alltoall, 1),
    ];
    for size in [2, 3, 4, 5, 7, 8, 11, 16, 19] {
        for (call, culprit) in
            calls.into_iter().flat_map(|call| [0, 1, size / 2, size - 1].map(|rank| (call, rank)))
        {
            let findings = run(
                size,
                |rank| after_warm_up(&[call; 2][..if rank == culprit { 1 } else { 2 }]),
                1,
            );
            let expected = (FindingKind::AbsentFromCollective, &[Rank(culprit)][..]);
            assert_eq!(verdict(&findings), Some(expected), "{size} ranks, {call:?}");
            assert_eq!(findings.len(), 1);
        }
    }
}

#[test]
fn so_it_is_in_a_large_job() {
    for (size, call) in [(70, Call::Barrier), (100, ALLREDUCE), (130, ALLREDUCE)] {
        let findings = run(size, |rank| vec![(call, 1); if rank == 41 { 2 } else { 3 }], 1);
        assert_eq!(
            verdict(&findings),
            Some((FindingKind::AbsentFromCollective, &[Rank(41)][..])),
            "{size}"
        );
    }
}

#[test]
fn two_absent_ranks_are_both_named() {
    let findings =
        run(8, |rank| after_warm_up(&[(ALLREDUCE, 1)][..usize::from(rank != 2 && rank != 5)]), 1);
    assert_eq!(
        verdict(&findings),
        Some((FindingKind::AbsentFromCollective, &[Rank(2), Rank(5)][..]))
    );
}

#[test]
fn a_rank_in_another_collective_is_a_mismatch() {
    for size in [4, 6, 9, 16] {
        for culprit in [1, size - 1] {
            let root = Rank(culprit);
            for other in [Call::Bcast { root }, Call::Barrier, Call::Allgather] {
                let findings = run(
                    size,
                    |rank| after_warm_up(&[(if rank == culprit { other } else { ALLREDUCE }, 1)]),
                    1,
                );
                let expected = (FindingKind::CollectiveMismatch, &[root][..]);
                assert_eq!(verdict(&findings), Some(expected), "{size} ranks, {other:?}");
            }
        }
    }
}

#[test]
fn whoever_skips_a_reduce_is_named_and_not_those_it_holds_up() {
    for (size, culprit, root) in [(4, 3, 0), (7, 5, 0), (7, 1, 3), (12, 9, 2)] {
        let reduce = (Call::Reduce { op: Op::Sum, root: Rank(root) }, 1);
        let earlier = (Call::Reduce { op: Op::Sum, root: Rank(1) }, 1);
        let calls = |rank| match rank == culprit {
            true => after_warm_up(&[earlier, (Call::Barrier, 0)]),
            false => after_warm_up(&[earlier, (Call::Barrier, 0), reduce, (Call::Barrier, 0)]),
        };
        let findings = run(size, calls, 1);
        assert_eq!(
            verdict(&findings).map(|found| found.1),
            Some(&[Rank(culprit)][..]),
            "{size}: {findings:?}"
        );
    }
}

#[test]
fn any_calls_that_complete_give_no_finding() {
    let mut rng = fastrand::Rng::with_seed(1);
    for seed in 0..300 {
        let size = rng.u32(2..20);
        let mut call = || {
            let (root, count) = (Rank(rng.u32(..size)), [1, 3, 40, 700][rng.usize(..4)]);
            let calls = [
                Call::Barrier,
                ALLREDUCE,
                Call::Allgather,
                Call::Alltoall,
                Call::Bcast { root },
                Call::Reduce { op: Op::Sum, root },
                Call::Gather { root },
                Call::Scatter { count, root },
            ];
            (calls[rng.usize(..calls.len())], count)
        };
        let calls: Vec<_> = (0..1 + seed % 7).map(|_| call()).collect();
        assert_eq!(run(size, |_| calls.clone(), seed), [], "{size} ranks, {calls:?}");
    }
}

#[test]
fn an_event_shows_the_length_of_its_payload_and_not_the_bytes() {
    let mut bench = crate::Bench::new(1);
    let mut shown = String::new();
    let show = |event: Event<'_>| shown += &format!("{event:?}");
    bench.observer.feed(bench.links[0], Side::A, Time(0), &eager(1, &[77; 5000]), show).unwrap();
    assert!(shown.contains("5000 bytes") && !shown.contains("77, 77"), "{shown}");
}
