//! What a peer can make us keep.

use std::time::Duration;

use accelwire_core::ompi::endpoint::{Cause, Event, Link, Stage};
use accelwire_core::ompi::{Pattern, Rank};
use accelwire_core::{Failure, FailureKind, Operation};
use accelwire_testkit::ompi::{Harness, Network, OB1};

use crate::script::*;

fn with_budget(bytes: usize) -> (Harness, Link) {
    let mut config = config(OB1);
    config.max_unexpected_bytes = bytes;
    connected_with(config)
}

#[test]
fn a_full_budget_pauses_the_link_and_loses_nothing() {
    let (mut us, link) = with_budget(3 * (256 + 100));
    us.feed(link, &(1..=50).flat_map(|n| eager(n, 1, &[n as u8; 100])).collect::<Vec<_>>());
    us.end(link);
    assert!(matches!(us.events.last(), Some(Event::Paused { .. })));
    assert_eq!(
        (us.endpoint.read_buf(link).is_none(), us.endpoint.stats().unexpected_messages),
        (true, 3)
    );
    // The budget is each peer's own.
    let other = us.connect(2);
    assert!(us.endpoint.read_buf(other).is_some());
    for n in 1..=50 {
        let request = us.endpoint.receive(from(1, 1), vec![0; 100]);
        assert_eq!(us.received(request).unwrap().0, [n; 100]);
    }
    assert!(us.events.iter().any(|event| matches!(event, Event::Resumed { .. })));
    assert_eq!(gone(&us, 1), Some(Cause::Closed));
}

#[test]
fn a_message_beyond_any_budget_can_be_probed_and_received() {
    let (mut us, link) = with_budget(0);
    us.feed(link, &eager(1, 9, &[1; 5000]));
    assert_eq!(us.endpoint.probe(from(1, 8)), Ok(None));
    assert_eq!(us.endpoint.probe(Pattern::ANY).unwrap().unwrap().len, 5000);
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 5000]);
    assert_eq!(us.received(request).unwrap().0, [1; 5000]);
}

#[test]
fn early_messages_share_the_budget_and_move_when_the_gap_fills() {
    let (mut us, slow) = with_budget(300);
    let fast = us.connect(1);
    let requests = [0; 3].map(|_| us.endpoint.receive(Pattern::ANY, vec![0]));
    us.feed(fast, &[eager(2, 1, b"b"), eager(3, 1, b"c")].concat());
    assert!(us.endpoint.read_buf(fast).is_none());
    assert_eq!(us.endpoint.probe(Pattern::ANY), Ok(None));
    us.feed(slow, &eager(1, 1, b"a"));
    assert_eq!(requests.map(|request| us.received(request).unwrap().0), [b"a", b"b", b"c"]);
}

#[test]
fn a_paused_link_that_is_lost_fails_sends_and_keeps_its_input() {
    let (mut us, link) = with_budget(0);
    let send = us.endpoint.send_synchronous(to(1, 1), vec![9]);
    us.feed(link, &rendezvous(1, 0, 2, b"ok"));
    us.reset(link);
    assert_eq!(blame(us.sent(send).unwrap().1), (1, Cause::Lost));
    let (later, receive) =
        (us.endpoint.send(to(1, 1), vec![9]), us.endpoint.receive(Pattern::ANY, vec![0; 2]));
    assert_eq!(blame(us.sent(later).unwrap().1), (1, Cause::Lost));
    assert_eq!(us.received(receive).unwrap().0, b"ok");
    assert_eq!(us.closed, [link]);
}

#[test]
fn shutting_down_reads_past_a_pause_to_finish_a_receive() {
    let (mut us, link) = with_budget(0);
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 2]);
    us.feed(link, &rendezvous(1, 0, 2, b""));
    let ours = our_handle(&mut us, link);
    us.feed(link, &[eager(2, 1, b"unwanted"), frag(ours, 0, b"ok")].concat());
    assert_eq!(us.received(request), None);
    us.endpoint.shutdown();
    assert_eq!(us.received(request).unwrap().0, b"ok");
    us.end(link);
    assert_eq!(us.events.last(), Some(&Event::Finished));
    assert_eq!(us.endpoint.stats().dropped_unreceived_messages, 1);
}

#[test]
fn a_peer_that_never_reads_cannot_pile_up_acks() {
    let (mut us, link) = connected();
    us.window = 0;
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 2]);
    us.feed(link, &rendezvous(1, 0, 2, b"ok"));
    assert!(matches!(us.stage(request), Some(Stage::Writing { .. })));
    us.window = usize::MAX;
    assert_eq!(us.received(request).unwrap().0, b"ok");
}

#[test]
fn an_unexpected_message_takes_under_a_fifth_of_open_mpis_835_bytes() {
    let (mut us, link) = connected();
    let input: Vec<_> = (1..=12_500).map(|n| eager(n, n.into(), &[0; 8])).collect();
    let heap = allocation_counter::measure(|| input.iter().for_each(|frame| us.feed(link, frame)));
    assert_eq!(us.endpoint.stats().unexpected_messages, 12_500);
    assert!(heap.bytes_current / 12_500 < 167, "{heap:?}");
}

#[test]
fn an_unexpected_rendezvous_leaves_nothing_behind_once_received() {
    let (mut us, link) = connected();
    let mut round = |n| {
        us.feed(link, &rendezvous(n, 0, 2, b"ok"));
        let request = us.endpoint.receive(Pattern::ANY, vec![0; 2]);
        assert_eq!(us.received(request).unwrap().0, b"ok");
        us.wire(link).output.clear();
    };
    (1..=10).for_each(&mut round);
    let heap = allocation_counter::measure(|| (11..=1000).for_each(round));
    assert!(heap.bytes_current < 1000, "{heap:?}");
}

#[test]
fn a_failed_write_fails_sends_and_leaves_the_link_to_be_read() {
    let (mut us, link) = with_budget(256 + 100);
    us.feed(link, &(1..=200).flat_map(|n| eager(n, 1, &[n as u8; 100])).collect::<Vec<_>>());
    assert!(!us.wire(link).input.is_empty());
    let waiting = us.endpoint.send_synchronous(to(1, 1), vec![9]);
    us.run();
    us.endpoint.failed(link, Failure::new(Operation::Write, FailureKind::Reset));
    us.run();
    for send in [waiting, us.endpoint.send(to(1, 1), vec![9])] {
        assert_eq!(blame(us.sent(send).unwrap().1), (1, Cause::Lost));
    }
    for n in 1..=200 {
        let request = us.endpoint.receive(from(1, 1), vec![0; 100]);
        assert_eq!(us.received(request).unwrap().0, [n; 100]);
    }
}

#[test]
fn all_peers_together_keep_to_the_total_and_lose_nothing() {
    let mut config = config(OB1);
    config.max_total_unexpected_bytes = Some(5 * (256 + 100));
    let mut job = Network::new(5, &config, 1);
    for (rank, n) in (1..5).flat_map(|rank| (0..10).map(move |n| (rank, n))) {
        job.ranks[rank].endpoint.send(to(0, 1), vec![n; 100]);
    }
    job.settle();
    let us = &mut job.ranks[0];
    assert_eq!(us.endpoint.stats().unexpected_messages, 5);
    assert_eq!(us.endpoint.delay(None).paused, [1, 2, 3, 4].map(Rank));
    for (rank, n) in (1..5).flat_map(|rank| (0..10).map(move |n| (rank, n))) {
        let request = us.endpoint.receive(from(rank, 1), vec![0; 100]);
        assert_eq!(us.received(request).unwrap().0, [n; 100]);
    }
    assert_eq!(us.endpoint.delay(None).paused, []);
}

/// 3 MB of messages with tag 1, and then one with tag 2.
fn flood(us: &mut Harness, link: Link) {
    let flood = (1..=300).flat_map(|n| eager(n, 1, &[0; 10_000]));
    us.feed(link, &Vec::from_iter(flood.chain(eager(301, 2, b"last"))));
}

fn wait_a_second(us: &mut Harness) {
    (0..50).for_each(|_| us.wait(Duration::from_millis(20)));
}

#[test]
fn the_budget_holds_while_the_caller_works_and_gives_way_when_it_waits() {
    let (mut us, link) = with_budget(25_000);
    flood(&mut us, link);
    wait_a_second(&mut us);
    assert_eq!((us.endpoint.stats().unexpected_messages, us.deadline), (2, None));
    let last = us.endpoint.receive(from(1, 2), vec![0; 4]);
    for _ in 0..20 {
        let next = us.endpoint.receive(from(1, 1), vec![0; 10_000]);
        us.wait(Duration::from_millis(20));
        us.received(next).unwrap().1.unwrap();
    }
    assert_eq!(us.endpoint.stats().unexpected_messages, 22);
    wait_a_second(&mut us);
    assert_eq!(us.received(last).unwrap().0, b"last");
}

#[test]
fn the_budget_gives_way_to_a_wait_for_another_rank_and_to_empty_probes() {
    let (mut us, link) = with_budget(25_000);
    flood(&mut us, link);
    let other = us.endpoint.receive(from(2, 1), vec![]);
    (0..2).for_each(|_| wait_a_second(&mut us));
    assert!(us.endpoint.abandon(other) && us.endpoint.stats().unexpected_messages == 301);

    let (mut us, link) = with_budget(25_000);
    flood(&mut us, link);
    let found = (0..10).any(|_| {
        us.wait(Duration::from_millis(20));
        us.endpoint.probe(from(1, 2)).unwrap().is_some()
    });
    assert!(found);
}

#[test]
fn only_the_ceiling_stops_a_flood_and_it_says_so() {
    let mut config = config(OB1);
    (config.max_unexpected_bytes, config.max_held_bytes) = (25_000, Some(2_000_000));
    let (mut us, link) = connected_with(config);
    flood(&mut us, link);
    let last = us.endpoint.receive(from(1, 2), vec![0; 4]);
    wait_a_second(&mut us);
    assert_eq!(blame(us.received(last).unwrap().1), (1, Cause::Flooded));
}
