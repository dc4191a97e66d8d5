//! One test for each defect of the 2005 receive path.

use accelwire_core::ompi::endpoint::{Cause, Error, Event, Link, Rejection};
use accelwire_core::ompi::reassembly::{self, Connection, Error as Violation, Reassembler};
use accelwire_core::ompi::wire::ptl::{First, Header, Reply};
use accelwire_core::ompi::wire::{self, ByteOrder, Handle};
use accelwire_core::ompi::{Context, Dialect, Pattern, Rank, Tag};
use accelwire_testkit::ompi::Harness;

use crate::script::{THEIRS, blame, config, connected_with, from, gone, rejection, to, violation};

const ORDER: ByteOrder = ByteOrder::Big;

fn connected() -> (Harness, Link) {
    connected_with(config(Dialect::Ptl(ORDER)))
}

fn frame(header: Header, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    header.encode(ORDER, &mut out);
    [&out, payload].concat()
}

/// A whole message from rank 1, with its sequence number for a tag.
fn first(sequence: u16, len: u64) -> First {
    First {
        ack_wanted: false,
        context: Context::WORLD,
        source: Rank(1),
        destination: Rank(0),
        tag: Tag(sequence.into()),
        message_len: len,
        sequence,
        payload_len: len,
        send: THEIRS,
    }
}

fn eager(sequence: u16, payload: &[u8]) -> Vec<u8> {
    frame(Header::Rendezvous(first(sequence, payload.len() as u64)), payload)
}

fn frag(receive: Handle, offset: u64, payload: &[u8]) -> Vec<u8> {
    frame(
        Header::Frag { payload_len: payload.len() as u64, offset, send: THEIRS, receive },
        payload,
    )
}

fn reply(send: Handle) -> Reply {
    Reply { send, receive: THEIRS, address: Handle(0), size: 0 }
}

fn written(us: &mut Harness, link: Link) -> Header {
    Header::decode(&us.output(link), ORDER).unwrap().unwrap()
}

/// Starts a message whose receive is posted, and gives our handle for it.
fn start(us: &mut Harness, link: Link, len: u64, payload: &[u8]) -> Handle {
    let fields = First { ack_wanted: true, payload_len: payload.len() as u64, ..first(0, len) };
    us.feed(link, &frame(Header::Match(fields), payload));
    let Header::Ack(Reply { send: THEIRS, receive, .. }) = written(us, link) else { panic!() };
    receive
}

fn wire_error(us: &Harness) -> wire::Error {
    let Violation::Wire { error, .. } = violation(us) else { panic!() };
    error
}

#[test]
fn handles_are_checked_against_their_peer() {
    for use_the_receive in [true, false] {
        let (mut us, link) = connected();
        let intruder = us.connect(2);
        let receive = us.endpoint.receive(Pattern::ANY, vec![0; 2]);
        let ours = start(&mut us, link, 2, b"");
        let send = us.endpoint.send_synchronous(to(1, 0), vec![]);
        let Header::Match(sent) = written(&mut us, link) else { panic!() };
        let stolen = if use_the_receive {
            frag(ours, 0, b"no")
        } else {
            frame(Header::Ack(reply(sent.send)), b"")
        };
        us.feed(intruder, &stolen);
        let cause =
            if use_the_receive { Violation::UnknownHandle.into() } else { Cause::BadAnswer };
        assert_eq!((gone(&us, 2), us.sent(send)), (Some(cause), None));
        us.feed(link, &frag(ours, 0, b"ok"));
        assert_eq!(us.received(receive).unwrap().0, b"ok");
    }
}

#[test]
fn neither_a_claimed_length_nor_discarding_allocates() {
    let (mut us, link) = connected();
    let claim = frame(Header::Rendezvous(first(0, 1 << 60)), &[0; 30_000]);
    us.feed(link, &claim[..1]);
    us.wire(link).input.extend(&claim[1..]);
    let heap = allocation_counter::measure(|| {
        us.run();
        us.endpoint.receive(Pattern::ANY, vec![0; 4]);
        (0..100).for_each(|_| us.feed(link, &claim[48..]));
    });
    // 3 MB have passed, and the link has got its 64 KiB input buffer.
    assert!(heap.bytes_max < 100_000, "{heap:?}");
    assert_eq!((gone(&us, 1), us.endpoint.stats().pauses), (None, 1));
}

#[test]
fn a_long_message_is_clipped_to_a_short_buffer() {
    let (mut us, link) = connected();
    let [short, next] = [3, 4].map(|len| us.endpoint.receive(Pattern::ANY, vec![0; len]));
    let ours = start(&mut us, link, 8, b"ab");
    us.feed(link, &[frag(ours, 2, b"cdefgh"), eager(1, b"next")].concat());
    let (buf, result) = us.received(short).unwrap();
    assert_eq!(buf, b"abc");
    assert!(result.unwrap_err().to_string().starts_with("rank 1 sent 8 bytes to a buffer of 3"));
    assert_eq!(
        (us.received(next).unwrap().0, us.endpoint.stats().dropped_truncated_bytes),
        (b"next".into(), 5)
    );
}

#[test]
fn the_whole_header_of_a_synchronous_send_is_swapped() {
    let (mut us, link) = connected();
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 5]);
    start(&mut us, link, 5, b"hello");
    assert_eq!(us.received(request).unwrap().0, b"hello");
}

#[test]
fn sources_contexts_and_offsets_are_validated() {
    let (mut us, link) = connected();
    us.feed(
        link,
        &frame(Header::Rendezvous(First { context: Context::from(u16::MAX), ..first(0, 0) }), b""),
    );
    assert_eq!((gone(&us, 1), us.endpoint.probe(Pattern::ANY)), (None, Ok(None)));
    us.feed(link, &frame(Header::Rendezvous(First { source: Rank(u32::MAX), ..first(0, 0) }), b""));
    assert!(matches!(gone(&us, 1), Some(Cause::WrongSource { .. })));

    let (mut us, link) = connected();
    us.endpoint.receive(Pattern::ANY, vec![0; 8]);
    let ours = start(&mut us, link, 8, b"");
    us.feed(link, &frag(ours, u64::MAX, b"xx"));
    assert_eq!(wire_error(&us), wire::Error::FragmentTooLong);
}

#[test]
fn an_unknown_type_fails_the_connection_for_good() {
    let mut reassembler = Reassembler::new(Dialect::Ptl(ORDER), reassembly::Config::default());
    let mut connection = Connection::default();
    let error = reassembler.read(&mut connection, &mut &[6; 48][..]).unwrap_err();
    assert!(error.to_string().contains("unknown type 0x06"));
    assert_eq!(reassembler.read(&mut connection, &mut &eager(0, b"")[..]), Err(error));
}

#[test]
fn the_reassembler_alone_counts_what_did_not_fit() {
    let mut reassembler = Reassembler::new(Dialect::Ptl(ORDER), reassembly::Config::default());
    let (mut connection, message) = (Connection::default(), eager(0, b"too long"));
    let input = &mut &message[..];
    while let Some(event) = reassembler.read(&mut connection, input).unwrap() {
        if let reassembly::Event::Arrived { .. } = event {
            reassembler.place(&mut connection, reassembly::Token(0), 3);
        }
    }
    assert_eq!(reassembler.stats().dropped_truncated_bytes, 5);
}

#[test]
fn a_nack_is_a_refusal() {
    let (mut us, link) = connected();
    let request = us.endpoint.send(to(1, 0), vec![0; 70_000]);
    let Header::Match(sent) = written(&mut us, link) else { panic!() };
    assert_eq!((sent.ack_wanted, sent.payload_len, sent.sequence), (true, 65_536, 0));
    us.feed(link, &frame(Header::Nack(reply(sent.send)), b""));
    assert!(matches!(us.sent(request).unwrap().1, Err(Error::Refused { .. })));
    assert_eq!((us.output(link), gone(&us, 1)), (vec![], None));
}

#[test]
fn a_first_fragment_must_fit_its_message() {
    let (mut us, link) = connected();
    us.feed(
        link,
        &frame(Header::Rendezvous(First { message_len: 0, ..first(0, 48) }), &eager(1, b"")),
    );
    assert_eq!(wire_error(&us), wire::Error::FragmentTooLong);

    let (mut us, link) = connected();
    us.feed(link, &frame(Header::Rendezvous(First { message_len: 9, ..first(0, 0) }), b""));
    assert_eq!(violation(&us), Violation::Unfinishable);
}

#[test]
fn a_repeated_fragment_does_not_complete_a_message() {
    let (mut us, link) = connected();
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 4]);
    let ours = start(&mut us, link, 4, b"");
    us.feed(link, &frag(ours, 2, b"cd").repeat(2));
    assert_eq!(blame(us.received(request).unwrap().1), (1, Violation::Overlap.into()));
}

#[test]
fn each_early_message_is_matched_afresh_with_its_own_length() {
    let (mut us, link) = connected();
    let wants_second = us.endpoint.receive(from(1, 1), vec![0; 9]);
    us.feed(link, &[eager(2, b"third"), eager(1, b"2nd"), eager(0, b"")].concat());
    let (buf, status) = us.received(wants_second).unwrap();
    assert_eq!(&buf[..status.unwrap().len as usize], b"2nd");
    assert_eq!(us.endpoint.probe(from(1, 2)).unwrap().unwrap().len, 5);
}

#[test]
fn a_name_may_come_in_pieces() {
    let mut us = Harness::new(0, 2, config(Dialect::Ptl(ORDER)));
    us.piece = 1;
    us.connect(1);
    assert!(matches!(us.events[..], [Event::Connected { peer: Rank(1), .. }]));
    let stranger = us.accept();
    us.feed(stranger, &[0xff; 24]);
    assert_eq!(rejection(&us, stranger), Some(Rejection::NotAHello));
}

#[test]
fn the_unexpected_and_early_queues_are_bounded() {
    for first_sequence in [0, 1] {
        let mut config = config(Dialect::Ptl(ORDER));
        config.max_unexpected_bytes = 10 * 256;
        let (mut us, link) = connected_with(config);
        us.feed(link, &(first_sequence..100).flat_map(|n| eager(n, b"")).collect::<Vec<_>>());
        let stats = us.endpoint.stats();
        assert_eq!((stats.unexpected_messages + stats.early_messages, stats.pauses), (10, 1));
    }
}
