//! Payloads stay where they are: shared sends, slices, and buffers that are used again.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use accelwire_core::cdi::endpoint::Event;
use accelwire_socket::cdi::{Error, Receiver, Transmitter};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::connected::{Loop, config, is_payload};
use crate::{ANY_PORT, NO_WAIT, TIMEOUT};

const FRAME: usize = 5_184_000;

/// A connected transmitter, whose receiver runs `serve` in a thread and then closes.
fn connect<T: Send + 'static>(
    serve: impl FnOnce(&mut Receiver) -> T + Send + 'static,
) -> (Transmitter, JoinHandle<T>) {
    let mut receiver = Receiver::bind(ANY_PORT, config()).unwrap();
    let mut transmitter = Transmitter::new(receiver.local_addr(), config()).unwrap();
    let thread = thread::spawn(move || {
        let result = serve(&mut receiver);
        receiver.close(TIMEOUT).unwrap();
        result
    });
    transmitter.wait_connected(TIMEOUT).unwrap();
    (transmitter, thread)
}

#[test]
fn a_frame_for_three_receivers_is_never_copied() {
    let take_frame = |receiver: &mut Receiver| {
        let mut frame = vec![0; FRAME];
        receiver.receive_into(&mut frame, TIMEOUT).unwrap();
        frame
    };
    let (mut transmitters, threads): (Vec<_>, Vec<_>) = (0..3).map(|_| connect(take_frame)).unzip();
    let frame = Arc::<[u8]>::from(pattern(0, FRAME));
    let heap = allocation_counter::measure(|| {
        for transmitter in &mut transmitters {
            transmitter.send_shared(tagged(0), frame.clone()).unwrap();
        }
        transmitters.iter_mut().for_each(|transmitter| transmitter.flush(TIMEOUT).unwrap());
    });
    drop(transmitters);
    // Each may still grow its buffer for completions, which is 160 KiB whatever it sends.
    assert!(heap.bytes_total < 3 * (200 << 10) && heap.count_total < 300, "{heap:?}");
    assert_eq!(Arc::strong_count(&frame), 1);
    assert!(threads.into_iter().all(|thread| thread.join().unwrap() == *frame));
}

#[test]
fn slices_are_sent_and_received_without_allocating_for_each_frame() {
    let (mut transmitter, thread) = connect(|receiver| {
        let mut frame = vec![0; FRAME];
        let mut receive =
            || assert_eq!(receiver.receive_into(&mut frame, TIMEOUT).unwrap().length, FRAME);
        receive();
        (allocation_counter::measure(|| (0..4).for_each(|_| receive())), frame)
    });
    let frame = pattern(0, FRAME);
    let mut send = || transmitter.send_slice(tagged(0), &frame, TIMEOUT).unwrap();
    send();
    let sending = allocation_counter::measure(|| (0..4).for_each(|_| send()));
    drop(transmitter);
    let (receiving, received) = thread.join().unwrap();
    assert!(received == frame);
    assert!(sending.bytes_total < 400 << 10, "{sending:?}");
    assert!(receiving.bytes_total < 400 << 10, "{receiving:?}");
}

#[test]
fn a_payload_that_does_not_fit_stays_for_the_next_call() {
    let mut all = Loop::connected(1);
    assert!(matches!(all.receiver.receive_into(&mut [], NO_WAIT), Err(Error::NoPayload)));
    let micros = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    let before = micros();
    all.transmitters[0].send(tagged(7), vec![1, 2, 3]).unwrap();
    let error = all.receiver.receive_into(&mut [0; 2], TIMEOUT).unwrap_err();
    assert_eq!(error.to_string(), "the payload has 3 bytes, but the buffer has room for 2");
    let mut buf = [0; 4];
    let received = all.receiver.receive_into(&mut buf, NO_WAIT).unwrap();
    assert_eq!((received.length, received.metadata.user_data, buf), (3, 7, [1, 2, 3, 0]));
    assert!(received.metadata.tx_start_us.abs_diff(before) < 60_000_000);
}

#[test]
fn a_paused_receiver_fills_the_transmitters_queue_and_loses_nothing() {
    let mut all = Loop::connected(1);
    all.receiver.set_paused(true);
    let frame = Arc::<[u8]>::from(vec![7; 16 << 20]);
    let transmitter = &mut all.transmitters[0];
    let full =
        (0..).find_map(|n| transmitter.try_send_shared(tagged(n), frame.clone()).err()).unwrap();
    assert!(Arc::ptr_eq(&full.buf, &frame) && full.metadata.user_data == 4);
    assert_eq!(transmitter.peer_stats().queued_bytes, 64 << 20);

    // Handshakes go on meanwhile.
    all.transmitters.push(Transmitter::new(all.receiver.local_addr(), config()).unwrap());
    let events = all.wait_for(2, |_| true);
    assert!(matches!(events[..], [Event::Up { .. }, Event::Up { .. }]), "{events:?}");
    all.receiver.set_paused(false);
    assert_eq!(all.wait_for(4, is_payload).len(), 4);
}
