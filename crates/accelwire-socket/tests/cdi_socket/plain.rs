//! The plain UDP mode.

use std::sync::Arc;

use accelwire_core::cdi::endpoint;
use accelwire_core::cdi::udp::{Config, Event, TransmitterConfig, cutter};
use accelwire_socket::cdi::{Error, UdpReceiver, UdpTransmitter};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::{ANY_PORT, NO_WAIT, TIMEOUT};

#[test]
fn payloads_cross_as_bare_datagrams() {
    let mut receiver = UdpReceiver::bind(ANY_PORT, Config::default()).unwrap();
    assert!(receiver.next_event(NO_WAIT).unwrap().is_none());
    let mut transmitter = UdpTransmitter::new(receiver.local_addr(), Default::default()).unwrap();
    for n in 0..300 {
        transmitter.send_slice(tagged(n), &pattern(n, 20_000), TIMEOUT).unwrap();
        let Some(Event::Payload { payload, .. }) = receiver.next_event(TIMEOUT).unwrap() else {
            panic!()
        };
        assert_eq!((payload.metadata.user_data, payload.data), (n, pattern(n, 20_000)));
    }
    transmitter.send(tagged(0), vec![0; 100_000_000]).unwrap();
    assert!(!transmitter.confirms() && matches!(transmitter.close(), Err(Error::Send { .. })));
}

#[test]
fn a_payload_that_stops_half_way_is_reported_without_more_input() {
    let mut config = Config::default();
    config.silence_timeout = std::time::Duration::from_millis(10);
    let mut receiver = UdpReceiver::bind(ANY_PORT, config).unwrap();
    let (socket, mut cutter) = (crate::connected::deaf_port().0, cutter());
    cutter.start(tagged(0), 20_000).unwrap();
    for datagram in [b"garbage", cutter.next_packet().unwrap().0] {
        socket.send_to(datagram, receiver.local_addr()).unwrap();
    }
    assert!(matches!(receiver.next_event(TIMEOUT), Ok(Some(Event::Lost { .. }))));
    assert_eq!((receiver.stats().dropped_packets, receiver.stats().dropped_payloads), (1, 1));
}

#[test]
fn a_paced_payload_waits_and_a_full_queue_gives_the_next_back() {
    let receiver = UdpReceiver::bind(ANY_PORT, Config::default()).unwrap();
    let mut config = TransmitterConfig::default();
    (config.bits_per_second, config.max_queued_payloads) = (Some(8), 1);
    let mut transmitter = UdpTransmitter::new(receiver.local_addr(), config).unwrap();
    let frame = Arc::<[u8]>::from(pattern(0, 20_000));
    transmitter.try_send_shared(tagged(0), frame.clone()).unwrap();
    assert!(transmitter.next_event(NO_WAIT).unwrap().is_none());
    assert_eq!(transmitter.try_send(tagged(1), vec![7]).unwrap_err().buf, [7]);

    transmitter.abort();
    assert_eq!(Arc::strong_count(&frame), 1);
    let Ok(Some(Event::Sent { result, .. })) = transmitter.next_event(NO_WAIT) else { panic!() };
    assert_eq!(result, Err(endpoint::Error::Interrupted));
}

#[test]
fn a_receiver_that_cannot_be_reached_is_named() {
    let error = UdpTransmitter::new(ANY_PORT, Default::default()).unwrap_err();
    assert_eq!(error.to_string(), "cannot reach 127.0.0.1:0");
}
