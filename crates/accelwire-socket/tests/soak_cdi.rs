//! One receiver, and a minute of transmitters that stall, vanish and come back.

use std::net::{SocketAddrV4, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Command;
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_testkit::cdi::script::Script;
use accelwire_testkit::cdi::{pattern, tagged};
use accelwire_testkit::process::{open_descriptors, status};

const SIZE: usize = 2_000_000;
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(5));

/// One transmitter's life, with a random end.
fn visit(address: SocketAddrV4, rng: &mut fastrand::Rng) {
    let mut transmitter = Transmitter::new(address, Config::fast()).unwrap();
    for n in 0..rng.u64(..8) {
        _ = transmitter.wait_connected(TIMEOUT);
        transmitter.send(tagged(n), pattern(n, SIZE)).unwrap();
        if rng.u8(..100) == 0 {
            // Long enough for the receiver to give up on it.
            thread::sleep(Duration::from_millis(2500));
        }
        _ = transmitter.flush(TIMEOUT.filter(|_| rng.bool()).or(Some(Duration::ZERO)));
    }
    if rng.bool() {
        _ = transmitter.close();
    } else {
        // It vanishes without a word.
        drop(transmitter.into_parts());
    }
    // A stranger calls and never follows up.
    let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut script = Script::new(address);
    for command in [Command::Reset, Command::ProtocolVersion] {
        stranger.send_to(&script.command(command), address).unwrap();
    }
    thread::sleep(Duration::from_millis(20));
}

/// Runs four visitors for `duration`, and then the receiver until it has forgotten them all. Gives
/// the resident KiB and the descriptors.
fn round(receiver: &mut Receiver, duration: Duration) -> (u64, usize) {
    let (address, stop) = (receiver.local_addr(), &AtomicBool::new(false));
    let (start, seed) = (Instant::now(), receiver.stats().connections);
    thread::scope(|scope| {
        let visitor = |index| {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed + index);
                while !stop.load(Ordering::Relaxed) {
                    visit(address, &mut rng);
                }
            })
        };
        let visitors: Vec<_> = (0..4).map(visitor).collect();
        while visitors.iter().any(|visitor| !visitor.is_finished()) || receiver.peers().count() > 0
        {
            stop.store(start.elapsed() > duration, Ordering::Relaxed);
            let event = receiver.next_event(Some(Duration::from_millis(50))).unwrap();
            if let Some(Event::Payload { peer, payload, .. }) = event {
                assert!(payload.data == pattern(payload.metadata.user_data, SIZE));
                receiver.recycle(peer, payload.data);
            }
        }
    });
    (status("self", "VmRSS"), open_descriptors("self"))
}

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let mut receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::fast()).unwrap();
    let (memory_before, descriptors_before) = round(&mut receiver, Duration::from_secs(10));
    let mut after = (0, 0);
    // The receiver runs in this thread, whose allocations are counted exactly.
    let heap =
        allocation_counter::measure(|| after = round(&mut receiver, Duration::from_secs(45)));
    let stats = receiver.stats();
    println!("{stats:?}");
    println!(
        "resident KiB {memory_before} -> {}, descriptors {descriptors_before} -> {}",
        after.0, after.1
    );
    println!(
        "the receiver's heap grew by {} bytes, and peaked at {}",
        heap.bytes_current, heap.bytes_max
    );

    assert!(stats.connections > 100 && stats.failed_handshakes > 100 && stats.payloads > 100);
    assert_eq!(after.1, descriptors_before);
    assert!(heap.bytes_current < 64 << 10 && after.0 < memory_before + (64 << 10));
}
