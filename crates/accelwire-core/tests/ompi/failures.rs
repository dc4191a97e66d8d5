//! Peers that leave, break or lie.

use std::time::Duration;

use accelwire_core::ompi::endpoint::{Cause, Error, Event, Rejection};
use accelwire_core::ompi::reassembly::Error as Violation;
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::{self, Frame, Header, Layout};
use accelwire_core::ompi::{Context, Pattern, Rank};
use accelwire_testkit::ompi::{OB1, frame};

use crate::script::*;

#[test]
fn everything_that_waits_on_a_failed_peer_ends_with_its_name() {
    let (mut us, link) = connected();
    let matched = us.endpoint.receive(from(1, 1), vec![1; 9]);
    let posted = us.endpoint.receive(from(1, 2), vec![2]);
    let others = [from(2, 2), Pattern { source: None, ..from(1, 7) }]
        .map(|p| us.endpoint.receive(p, vec![]));
    let unanswered = us.endpoint.send_synchronous(to(1, 1), vec![3]);
    us.feed(
        link,
        &[rendezvous(1, 0, 9, b""), rendezvous(2, 0, 9, b"half"), eager(3, 3, b"whole")].concat(),
    );
    us.feed(link, &eager(5, 3, b"early"));
    us.window = 0;
    let unwritten = us.endpoint.send(to(1, 1), vec![4]);
    us.feed(link, &eager(4, 3, b"cut")[..10]);
    us.end(link);

    let (half, later) =
        (us.endpoint.receive(from(1, 1), vec![5]), us.endpoint.receive(from(1, 2), vec![6]));
    for (request, fill) in [(matched, 1), (posted, 2), (half, 5), (later, 6)] {
        let (buf, result) = us.received(request).unwrap();
        assert_eq!((buf[0], blame(result)), (fill, (1, Cause::CutOff)));
    }
    for (request, fill) in
        [(unanswered, 3), (unwritten, 4), (us.endpoint.send(to(1, 1), vec![7]), 7)]
    {
        let (buf, result) = us.sent(request).unwrap();
        assert_eq!((buf[0], blame(result)), (fill, (1, Cause::CutOff)));
    }
    let whole = us.endpoint.receive(from(1, 3), vec![0; 5]);
    assert_eq!(us.received(whole).unwrap().0, b"whole");
    let text = us.endpoint.probe(from(1, 3)).unwrap_err().to_string();
    assert_eq!(text, "rank 1 has gone: its connection ended in the middle of a frame");
    assert!(others.iter().all(|&request| us.stage(request).is_some()));
    assert_eq!(us.endpoint.stats().dropped_unreceived_messages, 1);

    let again = us.accept();
    us.feed(again, &us.hello(1));
    assert_eq!(rejection(&us, again), Some(Rejection::TooLate));
}

#[test]
fn a_wildcard_fails_once_nobody_is_left() {
    let (mut us, first) = connected();
    let second = us.connect(2);
    let request = us.endpoint.receive(Pattern::ANY, vec![1]);
    us.feed(first, &frame(Header::Goodbye, b""));
    assert_eq!((us.received(request), gone(&us, 1)), (None, Some(Cause::Closed)));
    us.feed(second, &frame(Header::Goodbye, b""));
    assert_eq!(us.received(request), Some((vec![1], Err(Error::NoPeers))));
}

#[test]
fn a_rank_outside_the_job_is_refused() {
    let (mut us, _) = connected();
    let (send, receive) =
        (us.endpoint.send(to(3, 1), vec![]), us.endpoint.receive(from(3, 1), vec![]));
    assert_eq!(us.stage(send), None);
    assert_eq!(
        us.sent(send).unwrap().1.unwrap_err().to_string(),
        "there is no rank 3 in a job of 3"
    );
    assert!(matches!(us.received(receive).unwrap().1, Err(Error::NoSuchRank { .. })));
}

#[test]
fn a_goodbye_on_one_link_leaves_the_others_to_be_read() {
    let (mut us, first) = connected();
    let [second, spare] = [1, 1].map(|rank| us.connect(rank));
    let request = us.endpoint.receive(from(1, 1), vec![0; 4]);
    us.feed(first, &frame(Header::Goodbye, b""));
    us.feed(second, &eager(1, 1, b"last"));
    assert_eq!(us.received(request).unwrap().0, b"last");
    us.end(second);
    assert_eq!(gone(&us, 1), None);
    us.end(spare);
    assert_eq!(gone(&us, 1), Some(Cause::Closed));
}

#[test]
fn every_link_hears_our_goodbye_even_if_it_keeps_sending() {
    let (mut us, first) = connected();
    let second = us.connect(1);
    us.window = 0;
    us.endpoint.shutdown();
    us.feed(first, &eager(1, 1, b"late"));
    assert_eq!(us.endpoint.stats().dropped_late_bytes, 26);
    us.window = usize::MAX;
    assert_eq!([first, second].map(|link| written(&mut us, link)), [Header::Goodbye; 2]);

    // Each stays open for reading, until the peer closes it or has had long enough.
    assert!(us.closed.is_empty() && us.wires.values().all(|wire| wire.output_closed));
    us.feed(first, &eager(2, 1, b"late"));
    us.end(first);
    us.wait(Duration::from_secs(599));
    assert_eq!((&us.closed[..], us.endpoint.stats().dropped_late_bytes), (&[first][..], 52));
    us.wait(Duration::from_secs(1));
    assert_eq!(us.events.last(), Some(&Event::Finished));
}

/// What comes of the frames that `attack` makes from our handle for a 10-byte message.
fn after_accepting(flags: u8, attack: impl Fn(Handle) -> Vec<u8>) -> Violation {
    let mut config = config(OB1);
    config.reassembly.max_gaps = 2;
    let (mut us, link) = connected_with(config);
    let request = us.endpoint.receive(from(1, 1), vec![0; 20]);
    us.feed(link, &rendezvous(1, flags, 10, b""));
    let ours = our_handle(&mut us, link);
    us.feed(link, &attack(ours));
    assert_eq!(us.received(request).unwrap().0[10..], [0; 10]);
    violation(&us)
}

#[test]
fn data_lands_only_where_it_was_granted() {
    let put = |address, len| frame(Header::PutData { address }, &vec![1; len]);
    let fin = |transfer, size| frame(Header::Fin { size, transfer }, b"");
    let by_put = ob1::PIN | ob1::CONTIGUOUS;
    assert_eq!(after_accepting(by_put, |h| put(Handle(h.0 + 1), 10)), Violation::UnknownHandle);
    assert_eq!(after_accepting(by_put, |h| put(h, 11)), Violation::NotGranted);
    assert_eq!(after_accepting(by_put, |h| put(h, 9)), Violation::NotGranted);
    assert_eq!(after_accepting(by_put, |h| put(h, 10).repeat(2)), Violation::Overlap);
    assert_eq!(after_accepting(by_put, |h| frag(h, 0, &[1])), Violation::NotGranted);
    assert!(matches!(after_accepting(by_put, |h| fin(h, 10)), Violation::PutFailed { .. }));
    let failed = after_accepting(by_put, |h| [put(h, 10), fin(h, -2)].concat());
    assert!(matches!(failed, Violation::PutFailed { size: -2, .. }));

    assert_eq!(after_accepting(0, |h| put(h, 10)), Violation::NotGranted);
    assert_eq!(after_accepting(0, |h| frag(h, 9, &[1; 2])), Violation::NotGranted);
    assert_eq!(after_accepting(0, |h| frag(h, 0, &[1; 10]).repeat(2)), Violation::UnknownHandle);
    assert_eq!(
        after_accepting(0, |h| [1, 3, 5].map(|at| frag(h, at, &[1])).concat()),
        Violation::TooManyGaps
    );
    assert_eq!(
        after_accepting(0, |address| frame(Header::GetData { address, size: 1 }, b"")),
        Violation::NotGranted
    );
}

#[test]
fn a_sender_gives_only_what_it_offered() {
    let ack = |send, offset, size| {
        frame(Header::Ack { flags: 0, send, receive: THEIRS, offset, size }, b"")
    };
    let attacks: [&dyn Fn(Handle) -> Vec<u8>; 6] = [
        &|h| ack(Handle(h.0 ^ 1 << 40), 0, 0),
        &|h| ack(h, 70_001, 0),
        &|h| ack(h, 69_999, 2),
        &|h| ack(h, 5, u64::MAX),
        &|h| [ack(h, 0, 10), ack(h, 9, 10)].concat(),
        &|h| (0..9).flat_map(|n| ack(h, n, 1)).collect(),
    ];
    for attack in attacks {
        let mut config = config(OB1);
        config.reassembly.max_gaps = 4;
        let (mut us, link) = connected_with(config);
        let request = us.endpoint.send(to(1, 1), vec![0; 70_000]);
        let ours = our_handle(&mut us, link);
        us.feed(link, &attack(ours));
        assert_eq!(blame(us.sent(request).unwrap().1), (1, Cause::BadAnswer));
    }
}

#[test]
fn a_repeated_sequence_number_fails_the_peer() {
    for (sequence, due) in [(1, 2), (5, 1)] {
        let (mut us, link) = connected();
        us.feed(link, &eager(sequence, 1, b"").repeat(2));
        let text = format!("it sent message number {sequence} when {due} was due");
        assert_eq!(gone(&us, 1).unwrap().to_string(), text);
    }
}

#[test]
fn a_communicator_with_an_extended_id_is_reported() {
    let (mut us, link) = connected();
    let id = ob1::ExtendedId { base: 1, sub: 2, context: Context(3), source: Rank(1) };
    let mut bytes = Vec::new();
    Frame { extended: Some(id), ..Frame::new(Header::Match { envelope: envelope(1, 1) }, 0) }
        .encode(Layout::LITTLE, &mut bytes);
    us.feed(link, &bytes);
    assert_eq!(violation(&us), Violation::ExtendedId);
}

#[test]
fn a_whole_message_is_delivered_even_if_its_ack_can_never_be() {
    let (mut us, link) = connected();
    us.window = 0;
    let requests = [0; 2].map(|_| us.endpoint.receive(Pattern::ANY, vec![0]));
    // The first ack is in a blocked write, and the second is queued behind it.
    us.feed(link, &rendezvous(1, 0, 1, b"a"));
    us.feed(link, &rendezvous(2, 0, 1, b"b"));
    us.reset(link);
    for (request, message) in requests.into_iter().zip([b"a", b"b"]) {
        assert!(matches!(us.received(request), Some((buf, Ok(_))) if buf == message));
    }
}

#[test]
fn an_eager_send_takes_no_answer() {
    let (mut us, link) = connected();
    us.window = 0;
    let request = us.endpoint.send(to(1, 1), vec![0; 10]);
    // That is the first handle that we issue.
    let send = Handle(1 << 32 | 1);
    us.run();
    us.feed(link, &frame(Header::Ack { flags: 0, send, receive: THEIRS, offset: 0, size: 0 }, b""));
    assert_eq!(blame(us.sent(request).unwrap().1), (1, Cause::BadAnswer));
}

#[test]
fn a_peer_that_closes_its_used_link_and_then_its_unused_one_has_gone() {
    let (mut us, unused) = connected();
    let used = us.connect(1);
    us.feed(used, &rendezvous(1, 0, 4, b"ab"));
    us.end(used);
    us.end(unused);
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 4]);
    assert_eq!(blame(us.received(request).unwrap().1), (1, Cause::Closed));
}
