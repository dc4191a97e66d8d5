//! More 2160p frames at once than a receiver's default limit holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_testkit::cdi::tagged;

const COUNT: u64 = 120;
const NO_WAIT: Option<Duration> = Some(Duration::ZERO);

#[test]
#[ignore = "takes over 2 GiB"]
fn a_frame_from_each_of_120_transmitters_is_confirmed_and_delivered() {
    let mut receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::default()).unwrap();
    let connect = |_| Transmitter::new(receiver.local_addr(), Config::default()).unwrap();
    let mut all: Vec<_> = (0..COUNT).map(connect).collect();
    let (frame, start) = (Arc::<[u8]>::from(vec![7; 20_736_000]), Instant::now());
    let (mut has_sent, mut delivered) = (false, 0);
    while all.iter().any(|it| it.stats().payloads == 0) || delivered < COUNT {
        assert!(start.elapsed() < Duration::from_secs(120), "{:?}", receiver.stats());
        if !has_sent && all.iter().all(|it| it.is_up()) {
            all.iter_mut().for_each(|it| _ = it.send_shared(tagged(0), frame.clone()).unwrap());
            has_sent = true;
        }
        for transmitter in &mut all {
            if let Some(Event::Sent { result, .. }) = transmitter.next_event(NO_WAIT).unwrap() {
                result.unwrap();
            }
        }
        if let Some(Event::Payload { payload, .. }) = receiver.next_event(NO_WAIT).unwrap() {
            assert!(payload.data == *frame);
            delivered += 1;
        }
    }
    all.iter_mut().for_each(Transmitter::abort);
}
