//! Shared buffers, receives that size themselves, and vectored output.

use std::sync::Arc;

use accelwire_core::ompi::endpoint::Error;
use accelwire_core::ompi::wire::ob1::{self, Header};
use accelwire_core::ompi::{Pattern, Rank};
use accelwire_testkit::ompi::{DIALECTS, Network, OB1, frame, payload};

use crate::script::*;

#[test]
fn a_shared_buffer_reaches_a_receive_that_sizes_itself() {
    for dialect in DIALECTS {
        let mut job = Network::new(2, &config(dialect), 1);
        let mut buf = vec![9; 50];
        for (len, posted_first) in [0, 7, 70_000, 300_000].into_iter().zip([true, false].repeat(2))
        {
            let message: Arc<[u8]> = payload(len, 1).into();
            let send = job.ranks[0].endpoint.send_shared(to(1, 1), message.clone());
            if !posted_first {
                job.settle();
            }
            let receive = job.ranks[1].endpoint.receive_resized(Pattern::ANY, buf);
            job.settle();
            assert_eq!(job.ranks[0].sent(send), Some((vec![], Ok(()))));
            buf = job.ranks[1].received(receive).unwrap().0;
            assert!(buf == *message && Arc::strong_count(&message) == 1);
        }
    }
}

#[test]
fn a_claimed_length_over_the_limit_is_not_allocated() {
    let mut config = config(OB1);
    config.max_resized_bytes = 4;
    let (mut us, link) = connected_with(config);
    let requests = [0; 3].map(|_| us.endpoint.receive_resized(Pattern::ANY, vec![]));
    us.feed(link, &[eager(1, 1, b"large"), eager(2, 1, b"fits")].concat());
    assert!(matches!(us.received(requests[0]).unwrap().1, Err(Error::TooLong { .. })));
    assert_eq!(us.received(requests[1]).unwrap().0, b"fits");
    let heap = allocation_counter::measure(|| us.feed(link, &rendezvous(3, 0, 1 << 30, b"")));
    assert!(heap.bytes_total < 10_000, "{heap:?}");
}

#[test]
fn a_large_message_is_offered_in_place_behind_its_header() {
    let (mut us, link) = connected();
    let message: Arc<[u8]> = payload(100_000, 1).into();
    let request = us.endpoint.send_shared(to(1, 1), message.clone());
    let send = our_handle(&mut us, link);
    us.window = 0;
    us.feed(link, &frame(Header::Ack { flags: 0, send, receive: THEIRS, offset: 0, size: 0 }, b""));
    let mut bufs = [&[][..]; 4];
    assert_eq!(us.endpoint.write_bufs(link, &mut bufs), 2);
    assert!(bufs[0] == us.endpoint.write_buf(link) && std::ptr::eq(bufs[1], &*message));

    // One write may end anywhere, and the rest comes from a copy if the buffer is taken back.
    us.endpoint.write_done(link, bufs[0].len() + 10);
    us.endpoint.release_shared(request);
    assert_eq!(Arc::strong_count(&message), 1);
    us.window = usize::MAX;
    assert!(us.output(link) == message[10..]);
    assert_eq!(us.sent(request).unwrap().1, Ok(()));
}

#[test]
fn a_long_eager_message_is_not_copied_if_nothing_follows_it() {
    let (mut us, link) = connected();
    let message: Arc<[u8]> = payload(60_000, 1).into();
    us.window = 0;
    let requests = [0; 2].map(|_| us.endpoint.send_shared(to(1, 1), message.clone()));
    us.run();
    let mut bufs = [&[][..]; 2];
    assert_eq!(us.endpoint.write_bufs(link, &mut bufs), 2);
    assert!(std::ptr::eq(bufs[1], &*message));
    us.window = usize::MAX;
    assert!(us.output(link) == [eager_from_us(1, &message), eager_from_us(2, &message)].concat());
    assert!(requests.iter().all(|&request| us.sent(request).unwrap().1.is_ok()));
}

fn eager_from_us(sequence: u16, payload: &[u8]) -> Vec<u8> {
    let envelope = ob1::Envelope { source: Rank(0), ..envelope(sequence, 1) };
    frame(Header::Match { envelope }, payload)
}
