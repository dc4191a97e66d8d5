//! The real libfabric, driven by the `cdi_libfabric` example, against our plain-TCP endpoint.

use std::process::Command;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Version;
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_testkit::cdi::{pattern, tagged};
use accelwire_testkit::process::{Running, example};

const PATIENCE: Duration = Duration::from_secs(60);
const COUNT: u64 = 5;
const SIZE: usize = 5_184_000;

/// One for each layout.
const VERSIONS: [Version; 2] = [Version::LATEST, Version::new(1, 0, 0)];

fn start(arguments: &[&str]) -> Running {
    let mut command = Command::new(example("cdi_libfabric"));
    Running::start(command.args(arguments).env("FI_SOCKETS_PE_WAITTIME", "0"))
}

fn config(version: Version) -> Config {
    let mut config = Config::default();
    config.probe.version = version;
    config
}

#[test]
#[ignore = "needs libfabric"]
fn libfabric_transmits_to_our_receiver() {
    for version in VERSIONS {
        let mut receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), config(version)).unwrap();
        let address = receiver.local_addr().to_string();
        let mut peer = start(&["tx", &address, &COUNT.to_string(), &SIZE.to_string()]);
        let mut received = 0;
        loop {
            match receiver.next_event(Some(PATIENCE)).unwrap().expect("the peer is silent") {
                Event::Up { version: agreed, .. } => assert_eq!(agreed, version),
                Event::Payload { payload, .. } => {
                    assert_eq!(payload.metadata.user_data, received);
                    assert!(payload.data == pattern(received, SIZE));
                    received += 1;
                }
                Event::Down { .. } if received > 0 => break,
                other => eprintln!("{other:?}"),
            }
        }
        assert_eq!((received, peer.line()), (COUNT, Some(format!("sent {COUNT} payloads"))));
        assert!(peer.wait(PATIENCE).success());
    }
}

#[test]
#[ignore = "needs libfabric"]
fn our_transmitter_transmits_to_libfabric() {
    for version in VERSIONS {
        let mut peer = start(&["rx", "127.0.0.1:0", &COUNT.to_string()]);
        let greeting = peer.line().expect("the example runs");
        let address = greeting.strip_prefix("listening on ").unwrap().parse().unwrap();
        let mut transmitter = Transmitter::new(address, config(version)).unwrap();
        transmitter.wait_connected(Some(PATIENCE)).unwrap();
        for n in 0..COUNT {
            transmitter.send(tagged(n), pattern(n, SIZE)).unwrap();
        }
        transmitter.flush(Some(PATIENCE)).unwrap();
        for n in 0..COUNT {
            let crc32 = crc32fast::hash(&pattern(n, SIZE));
            assert_eq!(peer.line(), Some(format!("payload {n}: {SIZE} bytes, crc32 {crc32:08x}")));
        }
        transmitter.close().unwrap();
        assert!(peer.wait(PATIENCE).success());
    }
}
