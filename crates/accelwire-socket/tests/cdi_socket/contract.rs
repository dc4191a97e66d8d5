//! What `Ok` means: closes and drops finish, memory is bounded, and a retry repeats nothing.

use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{self, Event};
use accelwire_os::{Clock, Watch};
use accelwire_socket::cdi::{Error, Receiver, Transmitter};
use accelwire_testkit::cdi::tagged;

use crate::connected::{Loop, config, deaf_port, is_payload};
use crate::{ANY_PORT, NO_WAIT, TIMEOUT};

const FRAME: usize = 5_184_000;

/// Serves a receiver until its transmitter leaves, and gives each payload's `user_data`.
fn serve(mut receiver: Receiver) -> JoinHandle<Vec<u64>> {
    let next = move || match receiver.next_event(TIMEOUT).unwrap().unwrap() {
        Event::Payload { peer, payload, .. } => {
            receiver.recycle(peer, payload.data);
            Some(payload.metadata.user_data)
        }
        _ => None,
    };
    thread::spawn(|| std::iter::from_fn(next).collect())
}

fn connected() -> (Transmitter, Receiver) {
    let Loop { receiver, mut transmitters } = Loop::connected(1);
    (transmitters.remove(0), receiver)
}

#[test]
fn a_close_and_a_drop_finish_what_is_queued() {
    for closes in [true, false] {
        let (mut transmitter, receiver) = connected();
        (0..10).for_each(|n| _ = transmitter.send(tagged(n), vec![0; FRAME]).unwrap());
        let received = serve(receiver);
        if closes {
            transmitter.close().unwrap();
            UdpSocket::bind(transmitter.local_addr()).expect("the port is free");
        }
        drop(transmitter);
        assert_eq!(received.join().unwrap(), Vec::from_iter(0..10));
    }
}

#[test]
fn a_close_fails_for_a_failure_that_was_not_told_however_long_ago() {
    let (_socket, address) = deaf_port();
    for is_told in [true, false] {
        let mut transmitter = Transmitter::new(address, config()).unwrap();
        transmitter.send(tagged(0), vec![0]).unwrap();
        assert!(!is_told || transmitter.flush(None).is_err());
        assert_eq!(transmitter.close().is_ok(), is_told);
    }

    let (mut transmitter, receiver) = connected();
    let received = serve(receiver);
    let mut too_long = tagged(0);
    too_long.extra = vec![0; 5000];
    transmitter.send(too_long, vec![]).unwrap();
    (0..70_000).for_each(|n| _ = transmitter.send(tagged(n), vec![]).unwrap());
    let closed = transmitter.close();
    assert!(matches!(closed, Err(Error::Send { source: endpoint::Error::Payload { .. }, .. })));
    assert_eq!(std::iter::from_fn(|| transmitter.next_event(NO_WAIT).ok()).count(), 1 << 16);
    assert_eq!(received.join().unwrap().len(), 70_000);
}

#[test]
fn a_program_that_only_sends_holds_a_bounded_amount() {
    let (mut transmitter, receiver) = connected();
    let received = serve(receiver);
    let heap = allocation_counter::measure(|| {
        (0..40).for_each(|n| _ = transmitter.send(tagged(n), vec![0; 16 << 20]).unwrap());
        transmitter.close().unwrap();
    });
    // The queue, the buffers in events that wait, and the one that waits for room.
    assert!(heap.bytes_max < (64 + 128 + 17) << 20, "{heap:?}");
    assert_eq!(received.join().unwrap().len(), 40);
}

#[test]
fn a_slice_that_is_sent_again_after_a_timeout_arrives_once() {
    let (mut transmitter, receiver) = connected();
    let frame = vec![0; FRAME];
    for _ in 0..20 {
        assert!(matches!(transmitter.send_slice(tagged(7), &frame, NO_WAIT), Err(Error::TimedOut)));
    }
    assert_eq!(transmitter.pending(), 1);
    let received = serve(receiver);
    (0..2).for_each(|_| transmitter.send_slice(tagged(7), &frame, TIMEOUT).unwrap());
    transmitter.close().unwrap();
    assert_eq!(received.join().unwrap(), [7, 7]);
}

#[test]
fn more_frames_than_a_receiver_has_room_for_all_arrive() {
    let mut tight = config();
    tight.payload.max_total_buffered_bytes = 3 * FRAME;
    let receiver = Receiver::bind(ANY_PORT, tight).unwrap();
    let connect = |_| Transmitter::new(receiver.local_addr(), config()).unwrap();
    let mut all = Loop { transmitters: (0..12).map(connect).collect(), receiver };
    all.wait_for(24, |event| matches!(event, Event::Up { .. }));
    let frame = Arc::<[u8]>::from(vec![0; FRAME]);
    all.transmitters
        .iter_mut()
        .for_each(|it| _ = it.send_shared(tagged(0), frame.clone()).unwrap());
    let events = all.wait_for(24, |_| true);
    let confirmed = events.iter().filter(|it| matches!(it, Event::Sent { result: Ok(()), .. }));
    assert_eq!((confirmed.count(), events.iter().filter(|it| is_payload(it)).count()), (12, 12));
}

#[test]
fn the_descriptor_signals_for_as_long_as_a_payload_waits() {
    let (mut transmitter, mut receiver) = connected();
    (0..3).for_each(|n| _ = transmitter.send(tagged(n), vec![0; 10]).unwrap());
    assert!(matches!(receiver.receive_into(&mut [], TIMEOUT), Err(Error::BufferTooSmall { .. })));
    for _ in 0..3 {
        let (clock, mut watch) = (Clock::new(), [Watch::new(receiver.as_fd(), true, false)]);
        let deadline = clock.after(Some(Duration::from_millis(100)));
        assert_eq!(accelwire_os::poll(&mut watch, &clock, deadline).unwrap(), 1);
        receiver.receive_into(&mut [0; 10], TIMEOUT).unwrap();
    }
}
