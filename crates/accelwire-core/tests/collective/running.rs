//! Collectives on whole endpoints: results, order, settings, and what goes wrong.

use std::time::Duration;

use accelwire_core::ompi::collective::{Call, Component, Error, Kind, Op, Values};
use accelwire_core::ompi::endpoint::{Config, Event, Link, Request};
use accelwire_core::ompi::{Pattern, Rank};
use accelwire_testkit::ompi::collective::{Case, KINDS};
use accelwire_testkit::ompi::{Harness, Network};

use crate::job::{check, ended, finish_all, job, run_all, start_all, worlds};

const SUM: Call<'_> = Call::Allreduce { op: Op::Sum };

fn start(rank: &mut Harness, call: Call<'_>, values: impl Into<Values>) -> Request {
    rank.endpoint.collective(rank.endpoint.world(), call, values.into())
}

fn barrier(rank: &mut Harness) -> Request {
    start(rank, Call::Barrier, Values::default())
}

fn refusal(rank: &mut Harness, request: Request) -> Error {
    ended(rank, request).expect("it has ended").1.unwrap_err()
}

/// Ends a rank's links as its death would. `is_reset` stands for a connection that failed.
fn kill(job: &mut Network, dead: u32, is_reset: bool) {
    for rank in &mut job.ranks {
        let to_dead = |event: &Event| match *event {
            Event::Connected { peer, link, .. } if peer == Rank(dead) => Some(link),
            _ => None,
        };
        for link in rank.events.iter().filter_map(to_dead).collect::<Vec<Link>>() {
            if is_reset { rank.reset(link) } else { rank.end(link) }
        }
    }
}

/// A job in which every rank has a link to every other.
fn connected(size: u32) -> Network {
    let mut job = job(size);
    let worlds = worlds(&job);
    check(&mut job, &worlds, |size| Case::new(Kind::Alltoall, size, 1, 0));
    job
}

#[test]
fn every_call_agrees_with_the_model() {
    for (size, component) in [1, 2, 3, 4, 7]
        .map(|size| (size, Component::Tuned))
        .into_iter()
        .chain([(5, Component::Basic)])
    {
        let mut config = Config::default();
        config.collective.component = component;
        // So that short messages take the path of long ones too.
        config.eager_limit = 1024;
        let mut job = Network::new(size, &config, 1);
        let worlds = worlds(&job);
        for (seed, kind) in (0..).zip(KINDS) {
            for count in [0, 1, 5, 1100] {
                check(&mut job, &worlds, |size| Case::new(kind, size, count, seed));
                let choice = (seed as usize + count) as u8;
                check(&mut job, &worlds, |size| Case::new(kind, size, count, 0).varied(choice));
            }
        }
    }
}

#[test]
fn floats_are_added_in_upstreams_order() {
    // Doubling adds neighbours first, and then no 1 is lost beside a large number.
    let inputs = [1e16, -1e16, 1.0, 1.0_f64];
    let ends = run_all(&mut job(4), |n, rank| {
        rank.collective(rank.world(), SUM, vec![inputs[n]; 2].into())
    });
    assert!(ends.into_iter().all(|(values, _)| values.into_vec() == Some(vec![2.0_f64; 2])));
    // A linear reduce begins with the last rank, and the first 1 is lost.
    let (inputs, reduce) = ([-1e16, 1e16, 1.0_f64], Call::Reduce { op: Op::Sum, root: Rank(0) });
    let ends = run_all(&mut job(3), |n, rank| {
        rank.collective(rank.world(), reduce, vec![inputs[n]; 4].into())
    });
    assert_eq!(ends[0].0, vec![0.0_f64; 4].into());
}

#[test]
fn collectives_run_in_order_and_an_abandoned_one_still_takes_part() {
    let mut job = job(3);
    let [first, second, third] = [1, 10, 100].map(|value: i32| {
        start_all(&mut job, |_, rank| rank.collective(rank.world(), SUM, vec![value].into()))
    });
    assert!(job.ranks[0].endpoint.abandon(second[0]));
    for (requests, sum) in [(third, 300), (first, 3)] {
        assert!(finish_all(&mut job, requests).iter().all(|end| end.0 == vec![sum].into()));
    }
    assert!(ended(&mut job.ranks[0], second[0]).is_none());
    assert_eq!(ended(&mut job.ranks[1], second[1]).unwrap().0, vec![30].into());
}

#[test]
fn a_wildcard_receive_takes_no_message_of_a_collective() {
    let mut job = job(2);
    let receive = job.ranks[0].endpoint.receive(Pattern::ANY, vec![0; 8]);
    let worlds = worlds(&job);
    check(&mut job, &worlds, |size| Case::new(Kind::Allreduce, size, 1, 0));
    assert!(job.ranks[0].received(receive).is_none());
}

#[test]
fn a_stage_names_the_collective_and_each_absent_rank() {
    let mut job = connected(5);
    let [root, _, other] = [0, 1, 3].map(|n| barrier(&mut job.ranks[n]));
    let queued = start(&mut job.ranks[0], SUM, vec![1]);
    job.settle();
    let endpoint = &job.ranks[0].endpoint;
    let stages: Vec<_> =
        endpoint.delay(Some(root)).stages.iter().map(ToString::to_string).collect();
    assert_eq!(stages, ["MPI_Barrier waits for rank 2", "MPI_Barrier waits for rank 4"]);
    assert_eq!(endpoint.delay(Some(queued)), endpoint.delay(Some(root)));
    assert_eq!(job.ranks[3].stage(other).unwrap().peer(), Some(Rank(0)));
}

#[test]
fn a_death_fails_the_collective_and_the_later_ones_with_that_rank() {
    let mut job = connected(4);
    // Long sends to live ranks are under way, and cannot be cancelled.
    let requests = [0, 1, 2].map(|n| start(&mut job.ranks[n], SUM, vec![1_u8; 400_000]));
    let queued = barrier(&mut job.ranks[0]);
    job.settle();
    kill(&mut job, 3, true);
    job.settle();
    for (rank, request) in job.ranks.iter_mut().zip(requests) {
        let (values, result) = ended(rank, request).unwrap();
        assert_eq!((values.len(), result.unwrap_err().peer()), (400_000, Some(Rank(3))));
    }
    let error = refusal(&mut job.ranks[0], queued).to_string();
    assert!(error.contains("since its MPI_Allreduce failed: rank 3 has gone"), "{error}");
}

#[test]
fn a_rank_that_has_left_fails_a_barrier_even_for_those_that_do_not_talk_to_it() {
    let mut job = connected(4);
    kill(&mut job, 3, false);
    let request = barrier(&mut job.ranks[1]);
    assert_eq!(refusal(&mut job.ranks[1], request).peer(), Some(Rank(3)));
}

#[test]
fn a_rank_that_has_done_its_part_may_leave() {
    let mut job = connected(3);
    let gather = Call::Gather { root: Rank(0) };
    let request = start(&mut job.ranks[0], gather, vec![0_u16]);
    for n in [2, 1] {
        start(&mut job.ranks[n], gather, vec![n as u16]);
        job.ranks[n].endpoint.shutdown();
        job.settle();
    }
    assert_eq!(ended(&mut job.ranks[0], request), Some((vec![0_u16, 1, 2].into(), Ok(None))));
}

#[test]
fn different_counts_are_reported_with_both_lengths() {
    let ends = run_all(&mut job(2), |n, rank| {
        rank.collective(rank.world(), SUM, vec![0_u64; 2 + n].into())
    });
    let texts: Vec<_> = ends.into_iter().map(|end| end.1.unwrap_err().to_string()).collect();
    assert!(texts[0].starts_with("rank 1 sent 24 bytes where 16 were due"), "{texts:?}");
    assert!(texts[1].starts_with("rank 0 sent 16 bytes where 24 were due"), "{texts:?}");
}

#[test]
fn a_refused_call_gives_its_values_back_and_leaves_the_communicator_usable() {
    let mut job = job(2);
    for call in [Call::Allreduce { op: Op::BitOr }, Call::Bcast { root: Rank(2) }, Call::Alltoall] {
        let request = start(&mut job.ranks[0], call, vec![1.5_f32]);
        let (values, result) = ended(&mut job.ranks[0], request).unwrap();
        assert!(result.is_err() && values == vec![1.5_f32].into());
    }
    let worlds = worlds(&job);
    check(&mut job, &worlds, |size| Case::new(Kind::Allreduce, size, 1, 0));
}

#[test]
fn the_sites_refusal_comes_with_the_first_collective() {
    let mut config = Config::default();
    config.collective.refusal = Some("unset coll_tuned_use_dynamic_rules".into());
    let mut rank = Harness::new(0, 2, config);
    for request in [barrier(&mut rank), rank.endpoint.dup(rank.endpoint.world())] {
        assert_eq!(refusal(&mut rank, request).to_string(), "unset coll_tuned_use_dynamic_rules");
    }
    assert!(rank.dials.is_empty());
}

#[test]
fn stop_waiting_and_abort_end_every_collective_before_finished() {
    for abort in [false, true] {
        let mut job = connected(2);
        let rank = &mut job.ranks[0];
        let requests = [barrier(rank), rank.endpoint.dup(rank.endpoint.world())];
        if abort {
            rank.endpoint.abort()
        } else {
            rank.endpoint.stop_waiting()
        }
        let late = barrier(rank);
        job.settle();
        assert_eq!(job.ranks[0].events.last(), Some(&Event::Finished));
        for request in requests.into_iter().chain([late]) {
            assert_eq!(refusal(&mut job.ranks[0], request).peer(), None);
        }
    }
}

fn reported_strays(rank: &mut Harness) -> Vec<String> {
    let text = |event| match event {
        Event::Stray { stray, .. } => Some(stray.to_string()),
        _ => None,
    };
    rank.events.drain(..).filter_map(text).collect()
}

#[test]
fn a_collective_that_we_do_not_call_is_reported_once() {
    let mut job = job(2);
    barrier(&mut job.ranks[1]);
    job.settle();
    let rank = &mut job.ranks[0];
    assert_eq!(rank.endpoint.delay(None).strays.len(), 1);
    assert!(reported_strays(rank).is_empty());
    rank.wait(Duration::from_secs(1));
    let expected = "rank 1 has sent a message of MPI_Barrier, which this rank has not called";
    assert_eq!(reported_strays(rank), [expected]);
    assert_eq!(rank.deadline, None);
}

#[test]
fn a_collective_fails_if_the_rank_that_it_waits_for_is_in_another() {
    for lateness in [0, 5].map(Duration::from_secs) {
        let mut job = job(2);
        start(&mut job.ranks[1], Call::Dup, Vec::<u8>::new());
        job.settle();
        job.ranks[0].wait(lateness);
        let request = start(&mut job.ranks[0], SUM, vec![1_u64]);
        job.settle();
        let rank = &mut job.ranks[0];
        rank.wait(Duration::from_secs(1));
        let error = ended(rank, request).unwrap().1.unwrap_err();
        assert!(matches!(error, Error::OutOfStep { .. }) && error.peer() == Some(Rank(1)));
        assert!(error.to_string().contains("one-sided calls and files"), "{error}");
    }
}

#[test]
fn a_rank_that_is_ahead_of_the_one_that_we_wait_for_is_only_reported_after_a_longer_while() {
    let mut job = job(3);
    let gather = Call::Gatherv { counts: &[1; 3], root: Rank(0) };
    let [request, _] = [0, 1].map(|n| start(&mut job.ranks[n], gather, vec![1_u64]));
    start(&mut job.ranks[1], gather, vec![2_u64]);
    job.settle();
    let rank = &mut job.ranks[0];
    let first_report = (1..=40).find(|_| {
        rank.wait(Duration::from_secs(1));
        reported_strays(rank).concat().contains("MPI_Gatherv")
    });
    assert_eq!((first_report, rank.deadline), (Some(30), None));
    start(&mut job.ranks[2], gather, vec![1_u64]);
    job.settle();
    assert_eq!(ended(&mut job.ranks[0], request).unwrap().1, Ok(None));
}

#[test]
fn a_message_that_is_only_early_is_no_stray() {
    let mut job = connected(4);
    // Ranks 2 and 3 finish the first round, and rank 0 hears from 2 while it waits for 1.
    let [request, ..] = [0, 2, 3].map(|n| start(&mut job.ranks[n], SUM, vec![1_u64; 2]));
    job.settle();
    assert_eq!(job.ranks[0].endpoint.delay(None).strays, []);
    start(&mut job.ranks[1], SUM, vec![1_u64; 2]);
    job.settle();
    assert!(ended(&mut job.ranks[0], request).is_some());
    for rank in &mut job.ranks {
        rank.wait(Duration::from_secs(5));
        assert!(reported_strays(rank).is_empty() && rank.deadline.is_none());
    }
}
