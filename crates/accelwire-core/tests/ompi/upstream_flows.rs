//! What a real Open MPI may do and our own endpoint never does.

use accelwire_core::ompi::endpoint::Error;
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::{self, Header};
use accelwire_testkit::ompi::{OB1, frame, frames, payload};

use crate::script::*;

const OFFERS_PUT: u8 = 0x2c;

#[test]
fn a_large_payload_is_read_straight_into_the_posted_buffer() {
    let (mut us, link) = connected();
    let (message, buf) = (payload(1 << 20, 1), vec![0; 1 << 20]);
    let posted = buf.as_ptr_range();
    let request = us.endpoint.receive(from(1, 1), buf);
    us.feed(link, &rendezvous(1, OFFERS_PUT, 1 << 20, b""));
    let ours = our_handle(&mut us, link);
    let data = frame(Header::PutData { address: ours }, &message);
    us.feed(link, &data[..124]);
    assert_eq!(
        us.endpoint.read_buf(link).unwrap().as_ptr_range(),
        posted.start.wrapping_add(100)..posted.end
    );
    us.feed(link, &data[124..]);
    assert_eq!(us.received(request), None);
    us.feed(link, &frame(Header::Fin { size: 1 << 20, transfer: ours }, b""));
    assert!(us.received(request).unwrap().0 == message);
}

#[test]
fn fragments_complete_a_message_in_any_order_over_several_links() {
    let (mut us, first) = connected();
    let second = us.connect(1);
    let request = us.endpoint.receive(from(1, 1), vec![0; 8]);
    us.feed(second, &rendezvous(1, 0x20, 8, b"ab"));
    let ours = our_handle(&mut us, first);
    let last = frag(ours, 6, b"gh");
    us.feed(first, &last[..41]);
    us.feed(second, &[frag(ours, 4, b"ef"), frag(ours, 2, b"cd")].concat());
    assert_eq!(
        us.stage(request).unwrap().to_string(),
        "rank 1 has not sent the rest of the message"
    );
    us.feed(first, &last[41..]);
    assert_eq!(us.received(request).unwrap().0, b"abcdefgh");
}

#[test]
fn lengths_have_64_bits() {
    let (mut us, link) = connected();
    let len = (5 << 32) + 3;
    us.feed(link, &rendezvous(1, OFFERS_PUT, len, b""));
    assert_eq!(us.endpoint.probe(from(1, 1)).unwrap().unwrap().len, len);
    let request = us.endpoint.receive(from(1, 1), vec![0; 4]);
    // That is too long for one PUT.
    let Header::Ack { receive, offset: 0, .. } = written(&mut us, link) else { panic!() };
    us.feed(link, &[frag(receive, 1 << 32, b"high"), frag(receive, 0, b"low")].concat());
    us.end(link);
    assert_eq!(us.received(request).unwrap().0, b"low\0");
}

#[test]
fn an_offer_to_read_the_senders_memory_is_declined() {
    let (mut us, link) = connected();
    let request = us.endpoint.receive(from(1, 1), vec![0; 2]);
    let (envelope, send, transfer, address) = (envelope(1, 1), THEIRS, Handle(8), Handle(9));
    us.feed(
        link,
        &frame(
            Header::Rget { envelope, flags: OFFERS_PUT, message_len: 2, send, transfer, address },
            b"",
        ),
    );
    let Header::Ack { receive, offset: 0, send: THEIRS, .. } = written(&mut us, link) else {
        panic!()
    };
    us.feed(link, &frag(receive, 0, b"ok"));
    assert_eq!(us.received(request).unwrap().0, b"ok");
}

#[test]
fn a_receiver_may_ask_for_several_puts_and_fragments() {
    let (mut us, link) = connected();
    let message = payload(500_000, 1);
    let request = us.endpoint.send(to(1, 1), message.clone());
    let (send, receive) = (our_handle(&mut us, link), Handle(77));
    let put = |offset, size| {
        let (transfer, address) = (Handle(offset + 1), Handle(offset));
        frame(Header::Put { flags: 0, send, transfer, receive, offset, address, size }, b"")
    };
    us.feed(link, &frame(Header::Ack { flags: 0, send, receive, offset: 200_000, size: 0 }, b""));
    us.feed(link, &put(50_000, 150_000));
    assert_eq!(us.sent(request), None);
    us.feed(link, &put(0, 50_000));
    assert_eq!(us.sent(request).unwrap().1, Ok(()));

    let mut copy = vec![0; message.len()];
    let mut written = frames(&us.output(link)).into_iter();
    while let Some((frame, data)) = written.next() {
        let offset = match frame.header {
            Header::Frag { offset, receive: Handle(77), .. } if data.len() <= 131_040 => offset,
            Header::PutData { address: Handle(offset) } => {
                let fin = Header::Fin { size: data.len() as i64, transfer: Handle(offset + 1) };
                assert_eq!(written.next().unwrap().0.header, fin);
                offset
            }
            other => panic!("{other:?}"),
        };
        copy[offset as usize..][..data.len()].copy_from_slice(&data);
    }
    assert!(copy == message);
}

#[test]
fn a_revoked_communicator_refuses_a_send() {
    let (mut us, link) = connected();
    let request = us.endpoint.send(to(1, 1), vec![0; 70_000]);
    let send = our_handle(&mut us, link);
    us.feed(
        link,
        &frame(
            Header::Ack { flags: ob1::NO_RDMA, send, receive: Handle(0), offset: 0, size: 0 },
            b"",
        ),
    );
    assert!(matches!(us.sent(request).unwrap().1, Err(Error::Refused { .. })));
    assert_eq!(us.output(link), b"");
}

#[test]
fn frames_of_other_layers_are_skipped_and_counted() {
    let (mut us, link) = connected();
    us.piece = 7;
    us.feed(link, &[frame(Header::Other { tag: 0x30 }, &[0x41; 50]), eager(1, 1, b"x")].concat());
    assert!(us.endpoint.probe(from(1, 1)).unwrap().is_some());
    assert_eq!(us.endpoint.stats().dropped_foreign_frames, 1);
}

#[test]
fn a_one_sided_call_is_an_error_by_name() {
    let (mut us, link) = connected();
    let request = us.endpoint.receive(from(1, 1), vec![0]);
    us.feed(link, &frame(Header::Other { tag: 0x10 }, &[0; 50]));
    let error = us.received(request).unwrap().1.unwrap_err();
    assert!(error.to_string().contains("one-sided call"), "{error}");
}

#[test]
fn an_offer_of_a_put_can_be_declined() {
    let mut config = config(OB1);
    config.reassembly.use_put = false;
    let (mut us, link) = connected_with(config);
    us.endpoint.receive(to(1, 1).into(), vec![0; 70_000]);
    us.feed(link, &rendezvous(1, OFFERS_PUT, 70_000, b""));
    assert!(matches!(written(&mut us, link), Header::Ack { flags: ob1::NO_RDMA, offset: 0, .. }));
}
