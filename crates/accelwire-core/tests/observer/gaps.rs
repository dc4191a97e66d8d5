//! What was missed is never passed off as a message or as a stall.

use accelwire_core::Time;
use accelwire_core::ompi::observer::Error;
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_core::ompi::wire::ob1::Header;
use accelwire_testkit::capture::frames::*;

use crate::Bench;

#[test]
fn a_gap_within_a_payload_costs_that_message_only() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 9, b"")).gap(A, 0);
    bench.feed(A, &eager(2, b"abcd")[..23]).gap(A, 2).feed(A, b"d");
    bench.feed(A, &rendezvous(3, 3, 2, b"")).feed(B, &ack(3, 3, 0));
    bench.feed(A, &frag(3, 3, 0, b"ab")[..40]).gap(A, 2).feed(A, &eager(4, b"whole"));
    bench.feed(A, &rendezvous(5, 5, 9, b"ab")[..41]).gap(A, 1);
    assert_eq!(bench.end().tags(), (vec![4], vec![1], vec![2, 3, 5]));
}

#[test]
fn a_gap_over_a_header_ends_the_open_sends_of_both_ranks() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 9, b"")).feed(B, &rendezvous(2, 1, 9, b""));
    bench.feed(B, &eager(3, b"abcd")[..23]).gap(B, 4);
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![3, 1, 2]));
}

#[test]
fn a_stream_resumes_only_at_a_slice_of_whole_frames() {
    let mut bench = Bench::new(1);
    let skipped = [
        [&eager(1, b"abcd")[..], b"tail"].concat(),
        eager(2, b"abcd")[..24].to_vec(),
        frame(Header::Goodbye, b""),
        vec![0; 100],
    ];
    bench.gap(A, 50);
    skipped.iter().for_each(|bytes| _ = bench.feed(A, bytes));
    bench.feed(A, &[eager(3, b"ab"), eager(4, b"")].concat()).feed(A, &rendezvous(5, 1, 9, b""));
    assert_eq!(bench.end().tags(), (vec![3, 4], vec![5], vec![]));
    assert_eq!(bench.observer.stats().dropped_unframed_bytes, skipped.concat().len() as u64);
}

#[test]
fn an_answer_may_hide_in_bytes_that_are_skipped() {
    let mut bench = Bench::new(1);
    bench.gap(B, 50).feed(A, &rendezvous(1, 1, 2, b"ab"));
    bench.feed(B, &[b"tail", &ack(1, 1, 2)[..]].concat());
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![1]));
}

#[test]
fn after_a_gap_on_one_of_several_links_no_stall_is_certain() {
    let mut bench = Bench::new(2);
    bench.gap(A, 50).feed(A, &rendezvous(1, 1, 9, b""));
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![1]));
}

#[test]
fn data_for_a_lost_request_is_not_taken_for_the_next_into_that_buffer() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 1, b"")).gap(B, 64);
    bench.feed(A, &rendezvous(2, 2, 1, b"")).feed(B, &put(2, 2, 64, 0..1));
    bench.feed(A, &put_data(64, b"1")).feed(A, &fin(1, 1));
    bench.feed(A, &put_data(64, b"2")).feed(A, &fin(2, 1));
    assert_eq!(bench.end().tags(), (vec![], vec![], vec![1, 2]));
}

#[test]
fn signs_of_an_unseen_link_make_a_stall_doubtful() {
    let signs = [
        vec![(A, eager(4, b""))],
        vec![(B, ack(9, 9, 0))],
        vec![(B, ack(1, 1, 0)), (A, frag(1, 1, 4, b"striped"))],
        vec![(B, ack(1, 1, 0)), (A, rendezvous(2, 1, 0, b"")), (B, ack(1, 2, 0))],
        vec![(A, rendezvous(2, 1, 0, b"")), (B, ack(1, 2, 0))],
    ];
    for sign in signs {
        let mut bench = Bench::new(1);
        bench.feed(A, &rendezvous(1, 1, 99, b""));
        sign.iter().for_each(|(from, bytes)| _ = bench.feed(*from, bytes));
        assert_eq!((bench.end().tags().1, bench.log.tags().2), (vec![], vec![1]), "{sign:?}");
    }
}

#[test]
fn frames_that_contradict_their_send_complete_nothing() {
    let wrong = [
        vec![(B, put(1, 1, 64, 0..3)), (A, put_data(64, b"ab")), (A, fin(1, 2))],
        vec![(B, put(1, 1, 64, 0..2)), (A, put_data(64, b"ab")), (A, fin(1, -1))],
        vec![(B, put(1, 1, 64, 0..1)), (B, put(1, 1, 65, 1..2)), (A, put_data(64, b"ab"))],
        vec![(B, ack(1, 1, 0)), (A, frag(1, 1, 0, b"a")), (A, frag(1, 1, 0, b"a"))],
        vec![(B, ack(1, 1, 0)), (A, frag(1, 1, 1, b"ab"))],
        vec![(B, ack(1, 1, 0)), (B, ack(1, 0, 0))],
        vec![(B, ack(1, 1, 0)), (A, frag(2, 1, 0, b"ab"))],
        vec![(B, ack(1, 1, 0)), (B, ack(1, 2, 0)), (A, frag(1, 2, 0, b"ab"))],
    ];
    for frames in wrong {
        let mut bench = Bench::new(1);
        bench.feed(A, &rendezvous(1, 1, 2, b""));
        frames.iter().for_each(|(from, bytes)| _ = bench.feed(*from, bytes));
        assert_eq!(bench.end().tags(), (vec![], vec![], vec![1]), "{frames:?}");
    }
}

#[test]
fn a_request_under_a_handle_in_use_still_counts_as_the_answer() {
    let mut bench = Bench::new(1);
    bench.feed(A, &rendezvous(1, 1, 2, b"")).feed(B, &put(1, 5, 64, 0..2));
    bench.feed(A, &rendezvous(2, 2, 2, b"")).feed(B, &put(2, 5, 80, 0..2));
    let second = &bench.end().incomplete[1];
    assert_eq!((second.matched, second.ended), (Some(Time(4)), Time(4)));
}

#[test]
fn one_direction_gives_eager_messages_without_a_receiver() {
    let mut bench = Bench::new(1);
    let half = bench.open();
    bench.on(half, A, &hello(7, 0)).on(half, A, &eager(1, b"ab"));
    bench.on(half, A, &rendezvous(2, 1, 4, b"ab")).on(half, A, &frag(1, 1, 2, b"cd"));
    // Its answer may have taken the direction that was not seen.
    bench.feed(B, &rendezvous(1, 1, 4, b""));
    assert_eq!(bench.end().tags(), (vec![1], vec![], vec![2, 1]));
    assert_eq!(bench.log.messages[0].0.destination, None);
}

#[test]
fn without_its_hello_a_stream_is_never_decoded() {
    let mut bench = Bench::new(0);
    bench.open();
    assert!(matches!(bench.try_on(0, A, b"GET / HTTP/1.1\r\n"), Err(Error::Wire { .. })));
    bench.gap(B, 24).feed(A, &eager(1, b"")).feed(B, &eager(1, b""));
    assert_eq!(bench.end().ended(), 0);
}
