//! A minute of emulators that stall, lose answers, reload, vanish and come back.

#[path = "iaf_socket/emulated.rs"]
mod emulated;

use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::iaf::device::Topology;
use accelwire_netlink::{Error, Fabric};
use accelwire_testkit::process::{open_descriptors, status};

use emulated::{Emulated, connect, unused_port_id};

const TIMEOUT: Duration = Duration::from_millis(100);

fn work(fabric: &mut Fabric) -> Result<(), Error> {
    let ports = fabric.list_ports(None)?.ports;
    assert_eq!(fabric.links(&ports)?.len(), 128);
    fabric.throughput(&ports.iter().map(|port| port.id).collect::<Vec<_>>()).map(drop)
}

/// Every failure must be one that a retry can cure, and a retry must cure it.
fn recover(fabric: &mut Fabric) {
    let start = Instant::now();
    while let Err(error) = work(fabric) {
        assert!(error.is_retryable() && start.elapsed() < emulated::TIMEOUT, "{error}");
    }
}

fn one_life(fabric: &mut Fabric, port_id: u32, life: u16) {
    let emulated = Emulated::start(Topology::mesh(8), port_id, 32 + life % 900);
    (0..20).for_each(|_| recover(fabric));
    emulated.change(|emulator| emulator.reload());
    recover(fabric);
    emulated.change(|emulator| emulator.faults_mut().silent = true);
    assert!(work(fabric).is_err());
    emulated.change(|emulator| emulator.faults_mut().silent = false);
    thread::scope(|scope| {
        scope.spawn(|| emulated.change(|_| thread::sleep(2 * TIMEOUT)));
        (0..5).for_each(|_| recover(fabric));
    });
    // A client that leaves with its answers unread.
    _ = work(&mut connect(emulated.port_id, Duration::from_micros(200)));
    drop(emulated);
    assert!(work(fabric).is_err());
}

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let (port_id, start) = (unused_port_id(), Instant::now());
    let mut fabric = connect(port_id, TIMEOUT);
    let mut lives = 0..;
    let mut run_until = |seconds| {
        while start.elapsed() < Duration::from_secs(seconds) {
            one_life(&mut fabric, port_id, lives.next().unwrap());
        }
        (status("self", "VmRSS"), open_descriptors("self"))
    };
    let (early, late) = (run_until(10), run_until(60));
    println!("{} emulators; (KiB, descriptors) at 10 s {early:?}, at 60 s {late:?}", lives.start);
    println!("{:?}", fabric.stats());
    assert!(late.0 <= early.0 + 1024 && late.1 == early.1);
    assert_eq!(fabric.stats().netlink.overruns, 0);
}
