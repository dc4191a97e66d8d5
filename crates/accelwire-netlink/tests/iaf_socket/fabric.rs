//! The blocking calls, over `NETLINK_USERSOCK`, with the hardware model of the recordings.

use std::thread;

use accelwire_core::iaf::client;
use accelwire_core::iaf::device::Topology;
use accelwire_core::iaf::wire::{FabricId, Health, PortId, Refusal};
use accelwire_netlink::{Error, Fabric};
use accelwire_testkit::iaf::recorded_topology;

use crate::emulated::{Emulated, TIMEOUT, connect, unused_port_id};
use crate::sysfs::tree;

const FIRST: FabricId = FabricId(0x10000);
const PORT: PortId = FIRST.subdevice(0).port(1);

fn start(topology: Topology) -> (Emulated, Fabric) {
    let emulated = Emulated::start(topology, unused_port_id(), 32);
    let fabric = connect(emulated.port_id, TIMEOUT);
    (emulated, fabric)
}

fn failure<T: std::fmt::Debug>(result: Result<T, Error>) -> client::Error {
    match result {
        Err(Error::Fabric { source: error, .. }) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_queries_of_intels_client_share_one_lookup() -> Result<(), Error> {
    let (_emulated, mut fabric) = start(recorded_topology());
    assert_eq!(fabric.devices()?[1].properties.pci_address, "0000:62:00.0");
    assert_eq!(fabric.device_properties(FIRST)?.subdevice_count, 2);
    assert_eq!(fabric.subdevice_properties(FIRST.subdevice(0))?.guid, 0x547b_e3d9_f1df_80fb);
    assert_eq!(fabric.port_properties(PORT)?.rx_speed().bit_rate, Some(53_125_000_000));
    assert_eq!(fabric.port_status(FIRST.subdevice(0).port(2))?.health, Health::Degraded);
    assert_eq!(fabric.port_counters(PORT)?.rx_bytes, 0x4a34_8898_fbf0);
    assert_eq!((fabric.is_enabled(PORT)?, fabric.is_beaconing(PORT)?), (true, false));
    assert_eq!(fabric.generation()?.start, 42);
    assert_eq!((fabric.stats().netlink.requests, fabric.stats().netlink.lookups), (9, 1));
    Ok(())
}

#[test]
fn its_changes_reach_the_device() -> Result<(), Error> {
    let (emulated, mut fabric) = start(recorded_topology());
    for (enabled, usage, beacon) in [(false, true, true), (true, false, false), (true, true, true)]
    {
        fabric.set_enabled(PORT, enabled)?;
        fabric.set_usage(PORT, usage)?;
        fabric.set_beacon(PORT, beacon)?;
        emulated.change(move |emulator| {
            let port = emulator.topology_mut().port_mut(PORT).unwrap();
            assert_eq!((port.enabled, port.usage, port.beacon), (enabled, usage, beacon));
        });
    }
    fabric.request_sweep()
}

#[test]
fn a_gpus_ports_are_found_from_its_pci_path_in_five_requests() -> Result<(), Error> {
    let (_emulated, mut fabric) = start(recorded_topology());
    for entry in ["iaf.0", "i915.iaf.0"] {
        let gpu = tree(&[(&format!("{entry}/iaf_fabric_id"), "0x10000\n")]);
        assert_eq!(fabric.list_ports_at(gpu.path())?.ports.len(), 14);
    }
    assert_eq!(fabric.stats().netlink.requests, 2 * 5);
    Ok(())
}

#[test]
fn the_jobs_of_several_requests_run_to_their_end() -> Result<(), Error> {
    let (_emulated, mut fabric) = start(Topology::mesh(2));
    let ports = fabric.list_ports(None)?.ports;
    assert_eq!(fabric.links(&ports)?[0].far_end, Some(FabricId(0x10001).subdevice(0).port(8)));
    let (earlier, before) = (fabric.throughput(&[PORT])?, fabric.generation()?);
    fabric.sweep()?;
    assert!(fabric.generation()?.has_swept_since(before));
    assert!(fabric.throughput(&[PORT])?[0].rate_since(&earlier[0]).rx.unwrap() > 0.0);
    fabric.take_down(PORT)?;
    assert_eq!(fabric.port_status(PORT)?.health, Health::Off);
    fabric.bring_up(PORT)?;
    assert_eq!(fabric.port_status(PORT)?.health, Health::Healthy);
    Ok(())
}

#[test]
fn errors_say_what_is_wrong() {
    let (emulated, mut fabric) = start(recorded_topology());
    let again = fabric.subdevice_properties(FabricId(0x10002).subdevice(0));
    assert!(again.as_ref().is_err_and(Error::is_retryable));
    assert_eq!(failure(again), client::Error::from(Refusal::Again));
    let stopped = fabric.subdevice_properties(FabricId(0x10003).subdevice(0));
    assert_eq!(failure(stopped), client::Error::NotReady);
    emulated.change(|emulator| emulator.faults_mut().unprivileged = true);
    assert_eq!(failure(fabric.take_down(PORT)), client::Error::PermissionDenied);
    emulated.change(|emulator| emulator.faults_mut().unloaded = true);
    assert_eq!(failure(fabric.devices()), client::Error::NoDriver);
}

#[test]
fn a_reloaded_driver_is_found_again_within_the_call() -> Result<(), Error> {
    let (emulated, mut fabric) = start(Topology::mesh(1));
    fabric.devices()?;
    emulated.change(|emulator| emulator.reload());
    assert_eq!(fabric.list_ports(None)?.ports.len(), 16);
    assert_eq!(fabric.stats().netlink.lookups, 2);
    Ok(())
}

/// Unwindowed, these 128 replies with all ports' properties would need 2.6 socket buffers.
#[test]
fn large_listings_from_several_threads_never_overflow_a_socket() {
    let (emulated, _) = start(Topology::mesh(64));
    let list = || {
        let mut fabric = connect(emulated.port_id, TIMEOUT);
        assert_eq!(fabric.list_ports(None).unwrap().ports.len(), 1024);
        assert_eq!((fabric.stats().netlink.overruns, fabric.stats().netlink.timeouts), (0, 0));
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(list)));
}
