use accelwire_core::cdi::udp::{Config, Event};
use accelwire_socket::cdi::{Error, UdpReceiver, UdpTransmitter};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::{ANY_PORT, NO_WAIT, PATIENCE};

#[test]
fn payloads_cross_as_bare_datagrams() {
    let mut receiver = UdpReceiver::bind(ANY_PORT, Config::default()).unwrap();
    assert!(receiver.next_event(NO_WAIT).unwrap().is_none());
    let mut transmitter = UdpTransmitter::new(receiver.local_addr()).unwrap();
    for n in 0..300 {
        transmitter.send(tagged(n), &pattern(n, 20_000)).unwrap();
        let Some(Event::Payload { payload, .. }) = receiver.next_event(PATIENCE).unwrap() else {
            panic!()
        };
        assert_eq!((payload.metadata.user_data, payload.data), (n, pattern(n, 20_000)));
    }
    assert!(matches!(transmitter.send(tagged(0), &vec![0; 100_000_000]), Err(Error::Send { .. })));
}

#[test]
fn a_payload_that_stops_half_way_is_reported_without_more_input() {
    let mut config = Config::default();
    config.silence_timeout = std::time::Duration::from_millis(10);
    let mut receiver = UdpReceiver::bind(ANY_PORT, config).unwrap();
    let (socket, mut cutter) = UdpTransmitter::new(receiver.local_addr()).unwrap().into_parts();
    cutter.start(tagged(0), 20_000).unwrap();
    for datagram in [b"garbage", cutter.next_packet().unwrap().0] {
        socket.send_to(datagram, receiver.local_addr()).unwrap();
    }
    assert!(matches!(receiver.next_event(PATIENCE), Ok(Some(Event::Lost { .. }))));
    assert_eq!((receiver.stats().dropped_packets, receiver.stats().dropped_payloads), (1, 1));
}
