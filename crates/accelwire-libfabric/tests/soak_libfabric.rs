//! One receiver for each provider, and a minute of transmitters that stall, vanish and come back.
//!
//! Run it with `MALLOC_MMAP_THRESHOLD_=131072`, or glibc keeps the pools that `ofi_rxm` has freed.

use std::net::SocketAddrV4;
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_libfabric::{Provider, Receiver};
use accelwire_testkit::cdi::{pattern, tagged};
use accelwire_testkit::process::{open_descriptors, status};

const SIZE: usize = 2_000_000;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));

/// How much more may be resident after the long round than after the short one.
const SLACK_KIB: u64 = 64 << 10;

/// One transmitter's life, with a random end.
fn visit(provider: &Provider, address: SocketAddrV4, rng: &mut fastrand::Rng) {
    let mut transmitter = provider.transmitter(address, Config::fast()).unwrap();
    for n in 0..rng.u64(..8) {
        _ = transmitter.wait_connected(PATIENCE);
        transmitter.send(tagged(n), pattern(n, SIZE)).unwrap();
        if rng.u8(..60) == 0 {
            // Long enough for the receiver to give up on it.
            thread::sleep(Duration::from_millis(2500));
        }
        _ = transmitter.flush(if rng.bool() { PATIENCE } else { Some(Duration::ZERO) });
    }
    if rng.bool() {
        transmitter.close().unwrap();
    }
}

/// Has visitors for `duration`, and then runs the receiver until it has forgotten them all. Gives
/// the resident KiB, the descriptors and the threads.
fn round(provider: &Provider, receiver: &mut Receiver, duration: Duration) -> (u64, usize, u64) {
    let (address, start) = (receiver.local_addr(), Instant::now());
    let mut rng = fastrand::Rng::with_seed(duration.as_secs());
    let provider = provider.clone();
    let visitor = thread::spawn(move || {
        while start.elapsed() < duration {
            visit(&provider, address, &mut rng);
        }
    });
    while !visitor.is_finished() || receiver.peers().count() > 0 {
        let event = receiver.next_event(Some(Duration::from_millis(50))).unwrap();
        if let Some(Event::Payload { peer, payload, .. }) = event {
            assert!(payload.data == pattern(payload.metadata.user_data, SIZE));
            receiver.recycle(peer, payload.data);
        }
    }
    visitor.join().unwrap();
    (status("self", "VmRSS"), open_descriptors("self"), status("self", "Threads"))
}

#[test]
#[ignore = "takes a minute, and needs libfabric"]
fn memory_descriptors_and_threads_stay_flat() {
    for name in ["sockets", "tcp;ofi_rxm", "udp;ofi_rxd"] {
        let provider = Provider::load(name).unwrap();
        let mut receiver =
            provider.receiver("127.0.0.1:0".parse().unwrap(), Config::fast()).unwrap();
        let before = round(&provider, &mut receiver, Duration::from_secs(4));
        let after = round(&provider, &mut receiver, Duration::from_secs(12));
        let stats = receiver.stats();
        println!("{name}: (KiB, descriptors, threads) {before:?} then {after:?}; {stats:?}");
        assert!(stats.connections > 2 && stats.payloads > 2);
        assert!(after.0 < before.0 + SLACK_KIB && after.1 <= before.1 && after.2 <= before.2);
    }
}
