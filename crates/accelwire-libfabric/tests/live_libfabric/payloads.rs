//! Payloads arrive intact.

use std::thread;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::media::{Format, Video};
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::{Metadata, Version};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::pair::{BUILT_IN, PATIENCE, Pair, any_port, receiver, transmitter};

/// Around one message's room, and a 1080p frame.
const SIZES: [usize; 7] = [0, 1, 8914, 8915, 5_184_000, 288, 20_000];

crate::on_each_provider!(
    any_size_arrives,
    blocking_calls_carry_a_stream_and_close_cleanly,
    the_format_outlives_a_restart_of_each_end,
    two_transmitters_share_a_receiver_on_its_ports
);

fn any_size_arrives(provider: &str) {
    let mut pair = Pair::connect(provider, provider, Config::default());
    pair.carry(&SIZES);
    pair.carry(&[288; 2000]);
}

#[test]
#[ignore = "needs libfabric"]
fn sockets_and_our_own_framing_talk_both_ways_in_both_layouts() {
    for version in [Version::LATEST, Version::new(1, 0, 0)] {
        for (tx, rx) in [("sockets", BUILT_IN), (BUILT_IN, "sockets")] {
            let mut config = Config::default();
            config.probe.version = version;
            Pair::connect(tx, rx, config).carry(&SIZES);
        }
    }
}

fn blocking_calls_carry_a_stream_and_close_cleanly(provider: &str) {
    let mut rx = receiver(provider, any_port(), Config::default());
    let mut tx = transmitter(provider, rx.local_addr(), Config::default());
    let sender = thread::spawn(move || {
        tx.wait_connected(Some(PATIENCE)).unwrap();
        (0..10)
            .for_each(|n| tx.send_slice(tagged(n), &pattern(n, 500_000), Some(PATIENCE)).unwrap());
        tx.close().unwrap();
    });
    let mut buf = vec![0; 500_000];
    for n in 0..10 {
        let received = rx.receive_into(&mut buf, Some(PATIENCE)).unwrap();
        assert!(buf == pattern(n, 500_000) && received.metadata.tx_start_us > 0);
    }
    let last = rx.next_event(Some(PATIENCE)).unwrap();
    assert!(matches!(last, Some(Event::Down { reason: Reason::PeerClosed, .. })), "{last:?}");
    sender.join().unwrap();
}

fn the_format_outlives_a_restart_of_each_end(provider: &str) {
    let format = Format::from(Video::new(640, 360, "25".parse().unwrap()));
    let send_frame = |pair: &mut Pair, n| {
        pair.tx.send(Metadata::for_stream(StreamId(3)), pattern(n, 576_000)).unwrap();
        let payload = pair.payload();
        assert!(payload.data == pattern(n, 576_000));
        assert_eq!(*payload.stream.unwrap().format.unwrap().unwrap(), format);
    };
    let mut pair = Pair::connect(provider, provider, Config::default());
    pair.tx.set_format(StreamId(3), &format).unwrap();
    send_frame(&mut pair, 0);

    let (Pair { tx, rx, .. }, config) = (pair, Config::default);
    let address = rx.local_addr();
    drop(rx);
    let mut pair = Pair::new(tx, receiver(provider, address, config()));
    pair.wait_up();
    send_frame(&mut pair, 1);

    let Pair { tx, rx, .. } = pair;
    drop(tx);
    let mut pair = Pair::new(transmitter(provider, address, config()), rx);
    pair.tx.set_format(StreamId(3), &format).unwrap();
    pair.wait_up();
    send_frame(&mut pair, 2);
}

fn two_transmitters_share_a_receiver_on_its_ports(provider: &str) {
    // Below the ports that the system picks, and apart for each provider.
    let first_port = 21_000 + 10 * u16::from(provider.as_bytes()[0]);
    let mut rx = receiver(provider, any_port(), Config::default());
    rx.set_fabric_ports(first_port..=first_port + 1);
    let mut pair = Pair::new(transmitter(provider, rx.local_addr(), Config::default()), rx);
    pair.wait_up();
    let second = transmitter(provider, pair.rx.local_addr(), Config::default());
    let first = std::mem::replace(&mut pair.tx, second);
    pair.wait_up();
    pair.carry(&[100_000]);
    pair.tx = first;
    pair.carry(&[100_000]);

    let table = if provider.starts_with("udp") { "udp" } else { "tcp" };
    let sockets = std::fs::read_to_string(format!("/proc/net/{table}")).unwrap();
    assert!(
        [first_port, first_port + 1].iter().all(|port| sockets.contains(&format!(":{port:04X} ")))
    );
}
