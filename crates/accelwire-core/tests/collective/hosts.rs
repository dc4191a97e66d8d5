//! Jobs on several hosts: `han` on whole endpoints, and `split_type`.

use accelwire_core::ompi::collective::{Call, Error, Kind, Op, Release, Values};
use accelwire_core::ompi::endpoint::Config;
use accelwire_core::ompi::{Communicator, Rank};
use accelwire_testkit::ompi::Network;
use accelwire_testkit::ompi::collective::{Case, KINDS};

use crate::job::{check, finish_all, job, made, run_all, start_all, worlds};

fn on_hosts(hosts: &[u32], release: Release) -> Network {
    let mut config = Config::default();
    let collective = &mut config.collective;
    (collective.hosts, collective.han) = (hosts.to_vec(), release.major == 5);
    collective.release = release;
    Network::new(hosts.len() as u32, &config, 3)
}

fn dup(job: &mut Network, parents: &[Communicator]) -> Vec<Communicator> {
    made(run_all(job, |n, rank| rank.dup(parents[n])))
}

#[test]
fn every_call_agrees_with_the_model_under_han() {
    for hosts in [&[0, 0, 1, 1][..], &[5, 3, 4, 5, 3, 4], &[0, 1, 1, 2, 0], &[0, 1, 2]] {
        let mut job = on_hosts(hosts, Release::default());
        let worlds = worlds(&job);
        for (seed, kind) in (0..).zip(KINDS) {
            check(&mut job, &worlds, |size| Case::new(kind, size, 3, seed));
        }
        // Three segments, of which the last is short.
        for kind in [Kind::Bcast, Kind::Reduce, Kind::Allreduce] {
            check(&mut job, &worlds, |size| Case::new(kind, size, 17_000, 1));
        }
    }
}

#[test]
fn hans_communicators_take_ids_and_are_freed_with_their_owner() {
    let mut job = on_hosts(&[0, 0, 1, 1], Release::default());
    let worlds = worlds(&job);
    let owners = dup(&mut job, &worlds);
    for kind in [Kind::Allreduce, Kind::Barrier] {
        check(&mut job, &owners, |size| Case::new(kind, size, 1, 0));
    }
    assert_eq!(dup(&mut job, &worlds)[0].context().id(), 10);
    job.ranks.iter_mut().zip(owners).for_each(|(rank, owner)| rank.endpoint.free(owner).unwrap());
    let owners = dup(&mut job, &worlds);
    check(&mut job, &owners, |size| Case::new(Kind::Barrier, size, 1, 0));
    assert_eq!(dup(&mut job, &worlds)[0].context().id(), 6);
}

#[test]
fn calls_that_queue_behind_hans_setup_keep_their_order() {
    let mut job = on_hosts(&[0, 0, 1, 1], Release::default());
    let sum = Call::Allreduce { op: Op::Sum };
    let split = Call::Split { colour: Some(0), key: 0 };
    let started =
        [Call::Dup.into(), split.into(), sum.non_blocking(), Call::Allgather.into()].map(|call| {
            start_all(&mut job, |_, rank| rank.collective(rank.world(), call, vec![1].into()))
        });
    let [.., sums, gathered] = started.map(|requests| finish_all(&mut job, requests));
    assert!(sums.iter().all(|end| *end == (vec![4].into(), Ok(None))));
    assert!(gathered.iter().all(|end| *end == (vec![1; 4].into(), Ok(None))));
}

#[test]
fn split_type_gives_each_host_a_communicator_in_order_of_key() {
    const HOSTS: [u32; 5] = [7, 8, 7, 8, 7];
    for release in [Release::new(4, 1, Some(4)), Release::default()] {
        for (keys, expected) in [
            ([Some(3); 5], [Some((0, 3)), Some((0, 2)), Some((1, 3)), Some((1, 2)), Some((2, 3))]),
            (
                [2, 0, 1, 9, 0].map(Some),
                [Some((2, 3)), Some((0, 2)), Some((1, 3)), Some((1, 2)), Some((0, 3))],
            ),
            (
                [None, Some(0), Some(0), None, Some(0)],
                [None, Some((0, 1)), Some((0, 2)), None, Some((1, 2))],
            ),
            ([None; 5], [None; 5]),
        ] {
            let mut job = on_hosts(&HOSTS, release);
            let ends = run_all(&mut job, |n, rank| {
                rank.collective(rank.world(), Call::SplitByHost { key: keys[n] }, Values::default())
            });
            let made: Vec<_> = ends.into_iter().map(|end| end.1.unwrap()).collect();
            let places = made.iter().map(|made| made.map(|made| (made.rank().0, made.size())));
            assert!(places.eq(expected), "{keys:?}: {made:?}");
            for (n, made) in made.into_iter().enumerate().filter_map(|(n, made)| Some((n, made?))) {
                let group = job.ranks[n].endpoint.group(made).unwrap();
                assert!(group.members().all(|Rank(member)| HOSTS[member as usize] == HOSTS[n]));
            }
        }
    }
}

#[test]
fn split_type_is_refused_if_the_hosts_are_not_known() {
    let ends = run_all(&mut job(2), |_, rank| {
        rank.collective(rank.world(), Call::SplitByHost { key: Some(0) }, Values::default())
    });
    assert!(ends.iter().all(|end| end.1 == Err(Error::UnknownHosts)));
}

#[test]
fn a_wait_names_a_release_that_is_newer_than_we_know() {
    for (patch, is_named) in [(11, false), (12, true)] {
        let mut job = on_hosts(&[0, 0], Release::new(5, 0, Some(patch)));
        let rank = &mut job.ranks[0].endpoint;
        let request = rank.dup(rank.world());
        let delay = rank.delay(Some(request)).to_string();
        assert_eq!(delay.contains("Open MPI 5.0.12 is newer"), is_named, "{delay}");
    }
}
