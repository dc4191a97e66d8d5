//! How the observer follows each way in which a message can travel.

use accelwire_core::Time;
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_core::ompi::observer::{Config, Error, Flow, Stage};
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::Header;
use accelwire_core::ompi::{Name, Rank};
use accelwire_testkit::capture::frames::*;

use crate::Bench;

fn payloads(bench: &mut Bench) -> Vec<(i32, &str)> {
    let log = bench.end();
    assert_eq!((&log.stalled[..], &log.incomplete[..]), (&[][..], &[][..]));
    log.messages
        .iter()
        .map(|(message, bytes)| (message.tag.0, str::from_utf8(bytes).unwrap()))
        .collect()
}

#[test]
fn each_flow_is_told_apart_and_timed() {
    let mut bench = Bench::new(1);
    bench.feed(A, &eager(1, b"abcd"));
    bench.feed(A, &rendezvous(2, 1, 4, b"abcd")).feed(B, &ack(1, 1, 4));
    bench
        .feed(A, &rendezvous(3, 1, 4, b"ab"))
        .feed(B, &ack(1, 1, 2))
        .feed(A, &frag(1, 1, 2, b"cd"));
    bench.feed(A, &rendezvous(4, 1, 4, b"")).feed(B, &put(1, 5, 64, 0..4));
    bench.feed(A, &put_data(64, b"abcd")).feed(A, &fin(5, 4));
    bench.feed(A, &rendezvous(5, 1, 4, b"")).feed(B, &ack(1, 1, 3)).feed(B, &put(1, 5, 64, 0..3));
    bench.feed(A, &frag(1, 1, 3, b"d")).feed(A, &put_data(64, b"a")).feed(A, &put_data(65, b"bc"));
    bench.feed(A, &fin(5, 3));
    assert_eq!(payloads(&mut bench), [1, 2, 3, 4, 5].map(|tag| (tag, "abcd")));

    let seen = bench.log.messages.iter().map(|(m, _)| (m.flow, m.started, m.matched, m.ended));
    let expected = [
        (Flow::Eager, Time(1), None, Time(1)),
        (Flow::Synchronous, Time(2), Some(Time(3)), Time(3)),
        (Flow::Fragments, Time(4), Some(Time(5)), Time(6)),
        (Flow::Put, Time(7), Some(Time(8)), Time(10)),
        (Flow::Pipelined, Time(11), Some(Time(12)), Time(17)),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[test]
fn an_offer_to_be_read_may_be_declined() {
    let (send, transfer, address) = (Handle(1), Handle(2), Handle(3));
    let offer =
        Header::Rget { envelope: envelope(1), flags: 0, message_len: 2, send, transfer, address };
    let mut bench = Bench::new(1);
    bench.feed(A, &frame(offer, b"")).feed(B, &ack(1, 9, 0)).feed(A, &frag(1, 9, 0, b"ab"));
    assert_eq!(payloads(&mut bench), [(1, "ab")]);
}

#[test]
fn a_send_handle_is_reused_while_fragments_are_in_flight() {
    let mut bench = Bench::new(2);
    bench.feed(A, &rendezvous(1, 1, 2, b"")).feed(B, &ack(1, 8, 0)).feed(A, &frag(1, 8, 1, b"b"));
    bench.feed(A, &rendezvous(2, 1, 2, b"")).on(1, B, &ack(1, 9, 0));
    bench.on(1, A, &frag(1, 8, 0, b"a")).feed(A, &frag(1, 9, 0, b"cd"));
    assert_eq!(payloads(&mut bench), [(1, "ab"), (2, "cd")]);
}

#[test]
fn receives_may_share_one_buffer() {
    let mut bench = Bench::new(2);
    for (send, link) in [(1, 0), (2, 0), (3, 1)] {
        bench.feed(A, &rendezvous(send as u16, send, 1, b"")).on(
            link,
            B,
            &put(send, send, 64, 0..1),
        );
    }
    bench.on(1, A, &put_data(64, b"c")).on(1, A, &fin(3, 1));
    bench.feed(A, &put_data(64, b"a")).feed(A, &put_data(64, b"b"));
    bench.feed(A, &fin(1, 1)).feed(A, &fin(2, 1));
    assert_eq!(payloads(&mut bench), [(3, "c"), (1, "a"), (2, "b")]);
}

#[test]
fn nothing_waits_for_a_sequence_number() {
    let mut bench = Bench::new(1);
    bench.feed(A, &eager(5, b"")).feed(A, &eager(0, b"")).feed(A, &eager(0, b""));
    assert_eq!(bench.log.tags().0, [5, 0, 0]);
}

#[test]
fn a_stalled_send_has_the_stage_that_it_reached() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 9, b"ab")).feed(A, &rendezvous(2, 2, 0, b""));
    bench.feed(A, &rendezvous(3, 3, 9, b"")).feed(B, &put(3, 3, 64, 0..9));
    bench.feed(A, &rendezvous(4, 4, 9, b"")).feed(B, &ack(4, 4, 0)).feed(A, &frag(4, 4, 0, b"abc"));
    bench.feed(A, &eager(5, b"abcd")[..23]);
    let stalled = bench.end().stalled.iter().map(|m| (m.tag.0, m.stage, m.transferred));
    let expected = [
        (5, Stage::Transferring, 1),
        (1, Stage::Unmatched, 2),
        (2, Stage::Unmatched, 0),
        (3, Stage::Matched, 0),
        (4, Stage::Transferring, 3),
    ];
    assert_eq!(stalled.collect::<Vec<_>>(), expected);
}

#[test]
fn a_send_outlives_a_refused_dial_and_all_links_but_the_last() {
    let mut bench = Bench::new(2);
    let refused = bench.open();
    bench.on(refused, A, &hello(7, 1)).feed(A, &rendezvous(1, 1, 9, b""));
    assert_eq!(bench.observer.name(bench.links[refused], A), Some(Name { job: 7, rank: Rank(1) }));
    for link in [refused, 0] {
        bench.observer.close(bench.links[link], |event| panic!("{event:?}"));
    }
    bench.open();
    assert_eq!(bench.try_on(0, A, b"late"), Err(Error::Closed));
    assert_eq!(bench.observer.name(bench.links[0], A), None);
    assert_eq!(bench.end().tags().1, [1]);
}

#[test]
fn a_send_on_a_revoked_communicator_is_no_stall() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 9, b"")).feed(B, &ack(1, 0, 0));
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![1]));
    assert_eq!(bench.observer.stats().revoked, 1);
}

#[test]
fn other_layers_are_counted_and_skipped() {
    let mut bench = Bench::new(1);
    bench.feed(A, &frame(Header::Other { tag: 0x10 }, &eager(9, b"inside")));
    bench.feed(A, &eager(1, b"after")).feed(A, &frame(Header::Goodbye, b""));
    assert_eq!(payloads(&mut bench), [(1, "after")]);
    assert_eq!(bench.observer.stats().dropped_other_frames, 1);
}

#[test]
fn limits_are_refused_by_name() {
    let mut config = Config::default();
    (config.max_open_sends, config.max_pieces) = (2, 2);
    let mut bench = Bench::with(config, 1);
    bench.feed(A, &rendezvous(1, 1, 9, b"")).feed(A, &rendezvous(2, 2, 9, b""));
    assert_eq!(bench.try_on(0, A, &rendezvous(3, 3, 9, b"")), Err(Error::TooManySends));

    bench.feed(A, &rendezvous(4, 4, 9, b"")).feed(B, &ack(4, 4, 0));
    bench.feed(A, &frag(4, 4, 1, b"x")).feed(A, &frag(4, 4, 3, b"x"));
    assert_eq!(bench.try_on(0, A, &frag(4, 4, 5, b"x")), Err(Error::TooManyPieces));
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![3, 1, 2, 4]));
}

#[test]
fn an_event_shows_the_length_of_its_payload_and_not_the_bytes() {
    let mut bench = Bench::new(1);
    let mut shown = String::new();
    let show = |event: accelwire_core::ompi::observer::Event<'_>| shown += &format!("{event:?}");
    bench.observer.feed(bench.links[0], A, Time(0), &eager(1, &[77; 5000]), show).unwrap();
    assert!(shown.contains("5000 bytes") && !shown.contains("77, 77"), "{shown}");
}
