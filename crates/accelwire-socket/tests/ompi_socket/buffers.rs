//! Slices and shared buffers, which are sent from and received into where they lie.

use std::sync::Arc;
use std::thread;

use accelwire_core::ompi::Pattern;
use accelwire_core::ompi::endpoint;
use accelwire_socket::ompi::{Config, Error};
use accelwire_testkit::ompi::payload;

use crate::{BRIEFLY, PATIENCE, connected, job, listener, to};

#[test]
fn a_5_mb_frame_reaches_three_receivers_with_no_allocation_of_its_size() {
    let [mut sender, receivers @ ..] = job([0; 4].map(|_| listener()), &Config::default());
    let frame: Arc<[u8]> = payload(5_000_000, 1).into();
    let is_small = |heap: allocation_counter::AllocationInfo| heap.bytes_total < 200_000;
    thread::scope(|scope| {
        for mut receiver in receivers {
            let (frame, mut room) = (&frame, vec![0_u8; frame.len()]);
            scope.spawn(move || {
                assert!(is_small(allocation_counter::measure(|| {
                    for _ in 0..2 {
                        room.fill(0);
                        receiver.receive_into(Pattern::ANY, &mut room, PATIENCE).unwrap();
                        assert!(room == **frame);
                    }
                })));
            });
        }
        assert!(is_small(allocation_counter::measure(|| {
            let sends = [1, 2, 3].map(|rank| sender.start_send_shared(to(rank, 1), frame.clone()));
            sends.into_iter().for_each(|send| _ = sender.wait(send, PATIENCE).unwrap());
            (1..=3).for_each(|rank| sender.send_slice(to(rank, 1), &frame, PATIENCE).unwrap());
        })));
    });
    assert_eq!(Arc::strong_count(&frame), 1);
}

#[test]
fn numbers_travel_as_slices() {
    let [mut a, mut b] = connected(&Config::default());
    (0..3).for_each(|_| a.send_slice(to(1, 1), &[1.5_f32, 2.5, 3.5], PATIENCE).unwrap());
    let error = b.receive_vec::<f64>(Pattern::ANY, PATIENCE).unwrap_err().to_string();
    assert_eq!(error, "rank 0 sent 12 bytes, which is not a whole number of 8-byte values");
    assert_eq!(b.receive_vec::<f32>(Pattern::ANY, PATIENCE).unwrap().0, [1.5, 2.5, 3.5]);

    let mut room = [0_f32; 4];
    let status = b.receive_into(Pattern::ANY, &mut room, PATIENCE).unwrap();
    assert_eq!((status.count::<f32>(), room), (Some(3), [1.5, 2.5, 3.5, 0.0]));
    let short = b.receive_into(Pattern::ANY, &mut room[3..], PATIENCE);
    assert!(matches!(short, Err(Error::Failed { error: endpoint::Error::Truncated { .. }, .. })));
}

#[test]
fn a_vector_is_not_made_longer_than_the_limit() {
    let mut config = Config::default();
    config.endpoint.max_resized_bytes = 8;
    let [mut a, mut b] = connected(&config);
    a.send_slice(to(1, 1), &[1_u64, 2], PATIENCE).unwrap();
    let long = b.receive_vec::<u64>(Pattern::ANY, PATIENCE);
    assert!(matches!(long, Err(Error::Failed { error: endpoint::Error::TooLong { .. }, .. })));
}

#[test]
fn after_a_timeout_the_slices_are_the_callers_again_and_the_message_is_whole() {
    let [mut a, mut b] = connected(&Config::default());
    let (mut outgoing, mut room) = (vec![7_u32; 100_000], vec![0_u32; 100_000]);
    let Err(Error::TimedOut { request: Some(send), .. }) =
        a.send_slice(to(1, 1), &outgoing, BRIEFLY)
    else {
        panic!()
    };
    outgoing.fill(8);
    b.probe(Pattern::ANY, PATIENCE).unwrap();
    let error = b.receive_into(Pattern::ANY, &mut room, BRIEFLY).unwrap_err();
    assert_eq!(error.to_string(), "timed out: rank 0 has not sent the rest of the message");
    thread::scope(|scope| {
        scope.spawn(|| a.wait(send, PATIENCE).unwrap());
        assert!(b.receive_vec::<u32>(Pattern::ANY, PATIENCE).unwrap().0 == [7; 100_000]);
    });
    assert!(room == [0; 100_000] && matches!(b.wait_any(None), Err(Error::NoRequests)));
}
