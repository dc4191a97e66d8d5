//! Requests that their caller gives up on, as a dropped future does.

use accelwire_core::ompi::Pattern;
use accelwire_core::ompi::endpoint::{Cause, Error, Event, Link, Request};
use accelwire_testkit::ompi::{DIALECTS, Harness, Network, payload};

use crate::script::*;

fn connected() -> (Harness, Link) {
    let (mut us, link) = crate::script::connected();
    us.endpoint.keep_results(true);
    (us, link)
}

fn abandon(us: &mut Harness, request: Request) {
    assert!(us.endpoint.abandon(request) && !us.endpoint.abandon(request));
}

fn next(us: &mut Harness) -> Vec<u8> {
    let request = us.endpoint.receive_resized(Pattern::ANY, vec![]);
    us.received(request).unwrap().0
}

#[test]
fn returned_messages_keep_their_places_among_the_others() {
    let (mut us, link) = connected();
    let [fourth, second] = [4, 2].map(|tag| us.endpoint.receive(from(1, tag), vec![0; 9]));
    us.feed(link, &(1..=5).flat_map(|n| eager(n, n.into(), &[n as u8])).collect::<Vec<_>>());
    abandon(&mut us, fourth);
    abandon(&mut us, second);
    // This one has ended, and its event has not been polled.
    let first = us.endpoint.receive(Pattern::ANY, vec![0; 9]);
    abandon(&mut us, first);
    assert_eq!(us.endpoint.probe(from(1, 4)).unwrap().unwrap().len, 1);
    us.end(link);
    assert_eq!([0; 5].map(|_| next(&mut us)), [[1], [2], [3], [4], [5]]);
    assert_eq!((us.endpoint.stats().messages_received, us.endpoint.stats().bytes_received), (5, 5));
}

#[test]
fn a_half_received_message_goes_to_a_receive_that_is_already_posted() {
    let (mut us, link) = connected();
    let [first, second, third] = [0; 3].map(|_| us.endpoint.receive(from(1, 1), vec![0; 4]));
    us.feed(link, &rendezvous(1, 0, 4, b"ab"));
    let ours = our_handle(&mut us, link);
    abandon(&mut us, first);
    abandon(&mut us, second);
    us.feed(link, &frag(ours, 2, b"cd"));
    assert_eq!(us.received(third).unwrap().0, b"abcd");
    assert_eq!(us.endpoint.take(None), None);
}

#[test]
fn the_next_receive_hears_that_the_sender_failed_half_way() {
    let (mut us, link) = connected();
    let first = us.endpoint.receive(from(1, 1), vec![0; 4]);
    us.feed(link, &rendezvous(1, 0, 4, b"ab"));
    abandon(&mut us, first);
    let second = us.endpoint.receive(Pattern::ANY, vec![0; 4]);
    us.reset(link);
    assert_eq!(blame(us.received(second).unwrap().1), (1, Cause::Lost));
}

#[test]
fn no_receive_passes_in_silence_over_a_message_that_died_with_its_sender() {
    for is_abandoned_first in [true, false] {
        let (mut us, link) = connected();
        let first = us.endpoint.receive(from(1, 1), vec![0; 4]);
        us.feed(link, &[rendezvous(1, 0, 4, b"ab"), eager(2, 1, b"next")].concat());
        if is_abandoned_first {
            abandon(&mut us, first);
        }
        us.reset(link);
        if !is_abandoned_first {
            abandon(&mut us, first);
        }
        let retry = us.endpoint.receive(from(1, 1), vec![0; 4]);
        assert_eq!(blame(us.received(retry).unwrap().1), (1, Cause::Lost));
        assert_eq!(next(&mut us), b"next");
    }
}

#[test]
fn a_short_buffer_leaves_the_whole_message_for_the_next_receive() {
    let (mut us, link) = connected();
    let shorts = [0; 2].map(|_| us.endpoint.receive(Pattern::ANY, vec![0; 1]));
    us.feed(link, &[eager(1, 1, b"abcd"), rendezvous(2, 0, 4, b"ef")].concat());
    let ours = our_handle(&mut us, link);
    shorts.into_iter().for_each(|short| abandon(&mut us, short));
    us.feed(link, &frag(ours, 2, b"gh"));
    assert_eq!([next(&mut us), next(&mut us)], [b"abcd", b"efgh"]);
}

#[test]
fn a_later_receive_that_has_ended_moves_up_to_the_older_message() {
    let (mut us, link) = connected();
    let [older, later] = [0; 2].map(|_| us.endpoint.receive_resized(from(1, 1), vec![]));
    us.feed(link, &[rendezvous(1, 0, 4, b"ab"), eager(2, 1, b"z")].concat());
    let ours = our_handle(&mut us, link);
    abandon(&mut us, older);
    assert_eq!(us.received(later), None);
    us.feed(link, &frag(ours, 2, b"cd"));
    assert_eq!((us.received(later).unwrap().0, next(&mut us)), (b"abcd".into(), b"z".into()));
}

#[test]
fn withdrawing_a_receive_copies_the_message_and_not_the_buffer() {
    let (mut us, link) = connected();
    let request = us.endpoint.receive(from(1, 1), vec![0; 1 << 24]);
    us.feed(link, &rendezvous(1, 0, 4, b"ab"));
    let heap = allocation_counter::measure(|| us.endpoint.interrupt(request));
    assert!(heap.bytes_total < 10_000, "{heap:?}");
    let (buf, result) = us.received(request).unwrap();
    assert_eq!((buf.len(), result), (1 << 24, Err(Error::Cancelled)));
}

#[test]
fn a_send_goes_on_and_its_failure_spoils_the_delivery() {
    let (mut us, link) = connected();
    let sends =
        [us.endpoint.send(to(1, 1), b"a".to_vec()), us.endpoint.send(to(1, 1), vec![0; 99_999])];
    sends.into_iter().for_each(|send| abandon(&mut us, send));
    us.run();
    us.end(link);
    assert_eq!(us.endpoint.take(None), None);
    assert_eq!(blame(us.endpoint.delivery()), (1, Cause::Closed));
    assert_eq!((us.endpoint.stats().messages_sent, us.endpoint.stats().dropped_failures), (1, 1));
}

#[test]
fn a_shutdown_drops_returned_messages() {
    let (mut us, link) = connected();
    let requests = [0; 2].map(|_| us.endpoint.receive(Pattern::ANY, vec![0; 2]));
    us.feed(link, &[eager(1, 1, b"a"), rendezvous(2, 0, 2, b"")].concat());
    let ours = our_handle(&mut us, link);
    requests.into_iter().for_each(|request| abandon(&mut us, request));
    us.endpoint.shutdown();
    let late = us.endpoint.receive(Pattern::ANY, vec![0; 2]);
    assert_eq!(us.received(late).unwrap().1, Err(Error::ShutDown));
    us.feed(link, &frag(ours, 0, b"bc"));
    us.end(link);
    let stats = us.endpoint.stats();
    assert_eq!((stats.messages_received, stats.dropped_unreceived_messages), (0, 2));
    assert_eq!(us.events.last(), Some(&Event::Finished));
}

#[test]
fn receives_abandoned_at_any_moment_lose_nothing_and_keep_the_order() {
    for (seed, dialect) in (0..40).zip(DIALECTS.into_iter().cycle()) {
        let (mut rng, mut config) = (fastrand::Rng::with_seed(seed), config(dialect));
        // Not both at once, or the rest of a long message would wait behind a pause.
        if rng.bool() {
            config.eager_limit = 200;
        } else {
            config.max_unexpected_bytes = rng.usize(..3000);
        }
        let mut job = Network::new(2, &config, seed);
        job.ranks[0].window = 100;
        job.ranks[1].endpoint.keep_results(true);
        let messages: Vec<_> = (0..20).map(|n| payload(rng.usize(..600), n)).collect();
        for message in &messages {
            job.ranks[0].endpoint.send(to(1, rng.i32(0..3)), message.clone());
        }
        let mut got = Vec::new();
        for _ in 0..10_000 {
            if got.len() == messages.len() {
                break;
            }
            let request = job.ranks[1].endpoint.receive_resized(Pattern::ANY, vec![]);
            (0..rng.usize(..4)).for_each(|_| _ = job.step());
            let us = &mut job.ranks[1];
            match rng.bool().then(|| us.received(request)).flatten() {
                Some((buf, result)) => got.push(result.map(|_| buf).unwrap()),
                None => abandon(us, request),
            }
        }
        assert!(got == messages, "seed {seed}");
    }
}
