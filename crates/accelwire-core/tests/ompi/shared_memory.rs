//! The shared-memory transport, over simulated segments.

use std::time::Duration;

use accelwire_core::ompi::endpoint::shm::{self, Location, Memory};
use accelwire_core::ompi::endpoint::{Cause, Config, Error, Event, Stage};
use accelwire_core::ompi::wire::modex::Release;
use accelwire_core::ompi::wire::shm::{Extension, Key};
use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};
use accelwire_testkit::ompi::{Network, check_shared_memory, payload};

fn to(rank: u32) -> Envelope {
    Envelope::new(Rank(rank), Tag(7))
}

fn host(size: u32, are_ours: bool) -> Network {
    let mut network = Network::new(size, &Config::default(), 1);
    network.share_memory(&Vec::from_iter(0..size), are_ours, &shm::Config::default());
    network
}

fn cause<T: std::fmt::Debug>(result: Result<T, Error>) -> Cause {
    match result {
        Err(Error::Peer { cause, .. } | Error::Unconfirmed { cause, .. }) => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn random_jobs_deliver_everything_and_survive_any_scribbling() {
    for seed in 0..200 {
        let mut script = vec![0; 600];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        check_shared_memory(&script);
    }
}

#[test]
fn two_hosts_share_a_job_and_only_the_way_between_them_is_dialed() {
    let mut network = Network::new(4, &Config::default(), 1);
    network.share_memory(&[0, 2], true, &shm::Config::default());
    network.share_memory(&[3, 1], false, &shm::Config::default());
    for len in [0, 8, 5000, 65_456, 65_457, 5 << 20] {
        let sends = [1, 2, 3].map(|peer| network.ranks[0].endpoint.send(to(peer), payload(len, 1)));
        let other = network.ranks[1].endpoint.send(to(3), payload(len, 1));
        network.settle();
        let is_eager = network.ranks[1].sent(other).is_some();
        assert_eq!([is_eager; 3], sends.map(|send| network.ranks[0].sent(send).is_some()));
        assert_eq!(is_eager, len <= 65_456);
        for rank in [1, 2, 3, 3] {
            let receive = network.ranks[rank].endpoint.receive_resized(Pattern::ANY, Vec::new());
            network.settle();
            assert!(network.ranks[rank].received(receive).unwrap().0 == payload(len, 1));
        }
    }
    assert_eq!(network.ranks.iter().map(|rank| rank.wires.len()).collect::<Vec<_>>(), [2, 1, 0, 1]);
}

#[test]
fn a_rank_that_takes_nothing_holds_up_no_other() {
    let mut network = host(3, true);
    let sender = &mut network.ranks[0];
    let last = (0..200).map(|_| sender.endpoint.send(to(1), vec![1; 60_000])).last().unwrap();
    assert!(sender.sent(last).is_none());
    assert!(matches!(sender.stage(last), Some(Stage::Writing { peer: Rank(1), .. })));
    let send = sender.endpoint.send(to(2), payload(1 << 20, 2));
    let receive = network.ranks[2].endpoint.receive_resized(Pattern::ANY, Vec::new());
    for _ in 0..100 {
        [0, 2].into_iter().for_each(|rank| _ = network.ranks[rank].run());
    }
    assert_eq!(network.ranks[0].sent(send).unwrap().1, Ok(()));
    assert!(network.ranks[2].received(receive).unwrap().0 == payload(1 << 20, 2));
}

#[test]
fn a_large_message_goes_on_after_a_short_one_has_found_room_in_a_full_box() {
    let mut network = host(2, false);
    let short = Envelope::new(Rank(1), Tag(8));
    (0..20).for_each(|_| assert!(network.ranks[0].endpoint.send_now(short, b"makes a box")));
    network.ranks[0].endpoint.send(to(1), payload(100_000, 1));
    let receive = network.ranks[1].endpoint.receive_resized(to(0).into(), Vec::new());
    [0, 1].into_iter().for_each(|rank| _ = network.ranks[rank].run());
    while network.ranks[0].endpoint.send_now(short, b"") {}
    [0, 1].into_iter().for_each(|rank| _ = network.ranks[rank].run());
    assert!(network.ranks[0].endpoint.send_now(short, b""));
    network.settle();
    assert!(network.ranks[1].received(receive).unwrap().0 == payload(100_000, 1));
}

#[test]
fn messages_come_before_a_goodbye_an_abort_or_a_death() {
    for (ending, expected) in
        [(0, Cause::Closed), (1, Cause::Died), (2, Cause::Died), (3, Cause::Died)]
    {
        let mut network = host(2, true);
        let (mut leaver, mut stayer) = (network.ranks.remove(1), network.ranks.remove(0));
        (0..40).for_each(|n| assert!(leaver.endpoint.send_now(to(0), &[n])));
        match ending {
            0 => {
                leaver.endpoint.shutdown();
                leaver.run();
            }
            1 => {
                leaver.endpoint.abort();
                leaver.run();
            }
            2 => drop(leaver),
            _ => stayer.endpoint.process_ended(Rank(1)),
        }
        let unread = stayer.endpoint.send(to(1), vec![1]);
        assert_eq!(stayer.sent(unread).unwrap().1, Ok(()));
        stayer.endpoint.shutdown();
        stayer.run();
        assert_eq!(cause(stayer.endpoint.delivery()), expected);
        let stats = stayer.endpoint.stats();
        assert_eq!((stats.unexpected_messages, stats.dropped_unreceived_messages), (40, 40));
    }
}

#[test]
fn what_a_live_rank_has_mapped_counts_as_delivered_and_its_later_fragments_come_back() {
    let mut network = host(2, false);
    assert!(network.ranks[0].endpoint.send_now(to(1), b"last"));
    network.ranks[0].endpoint.shutdown();
    network.ranks[0].run();
    assert!(network.ranks[0].events.contains(&Event::Finished));
    assert_eq!(network.ranks[0].endpoint.delivery(), Ok(()));
    let late = &mut network.ranks[1].endpoint;
    let last = (0..200).map(|_| late.send(to(0), vec![1; 60_000])).last().unwrap();
    network.settle();
    assert_eq!(network.ranks[1].sent(last).unwrap().1, Ok(()));
}

#[test]
fn a_death_in_the_middle_of_a_push_ends_the_wait() {
    let mut network = Network::new(3, &Config::default(), 1);
    let segments = network.share_memory(&[0, 1, 2], true, &shm::Config::default());
    // Rank 1 has swapped the tail, and not yet stored the head.
    segments.store(Location { segment: 0, offset: 8 }, 1 << 32 | 8192);
    assert!(network.ranks[2].endpoint.send_now(to(0), b"stuck"));
    let rank = &mut network.ranks[0];
    let receive = rank.endpoint.receive(to(2).into(), vec![0; 8]);
    rank.endpoint.process_ended(Rank(1));
    assert!(rank.received(receive).is_none());
    assert!(rank.endpoint.doze(rank.now).is_some());
    rank.wait(Duration::from_secs(10));
    assert_eq!(cause(rank.received(receive).unwrap().1), Cause::Corrupt);
}

#[test]
fn a_fifo_that_is_a_loop_fails_the_receives_behind_it() {
    // A goodbye, and a fragment whose flags make no sense.
    for description in [0x80, 0xff41] {
        let mut network = Network::new(3, &Config::default(), 1);
        let segments = network.share_memory(&[0, 1, 2], true, &shm::Config::default());
        let (at, reference) = (|segment, offset| Location { segment, offset }, 1 << 32 | 8192);
        segments.store(at(1, 8192), reference);
        segments.store(at(1, 8192 + 16), description);
        segments.store(at(0, 0), reference);
        let rank = &mut network.ranks[0];
        let receive = rank.endpoint.receive(to(2).into(), vec![0; 8]);
        assert_eq!(cause(rank.received(receive).unwrap().1), Cause::Corrupt, "{description:x}");
    }
}

#[test]
fn only_beside_real_ranks_does_a_sleeper_need_a_timer_and_that_lengthens() {
    let rank = &mut host(2, true).ranks[0];
    rank.run();
    assert_eq!(rank.endpoint.doze(rank.now), None);
    let rank = &mut host(2, false).ranks[0];
    let naps = [0, 8, 1000].map(|idle| {
        rank.wait(Duration::from_millis(idle));
        rank.endpoint.doze(rank.now).unwrap().since(rank.now).as_micros()
    });
    assert_eq!(naps, [20, 1000, 5000]);
}

#[test]
fn a_key_is_ours_only_with_the_trailer() {
    let extension = Some(Extension { token: 1, token_address: 2, network_namespace: 3 });
    let key = Key { user_namespace: 4, pid: 5, len: 6, path: b"/a".into(), extension };
    let keys = key.encode(Release::V5_0);
    assert_eq!(keys.iter().map(|key| key.0).collect::<Vec<_>>(), ["btl.sm.5.0", "smsc.cma.5.0"]);
    assert_eq!(Key::decode(&keys[0].1), Some(key.clone()));
    // 4.1 pads its value with leftover memory.
    let real = [&keys[0].1[..51], &[0x55; 4101]].concat();
    assert_eq!(Key::decode(&real), Some(Key { extension: None, ..key }));
    assert_eq!([Key::decode(&[0xff; 16]), Key::decode(&[0; 24])], [None, None]);
}
