//! The Xe Link client's jobs and the judgement of health, on an emulator whose faults keep changing
//! and whose ports report anything.
//!
//! Each job ends, a node is fit exactly when nothing is wrong, and a monitor's changes add up to
//! the fabric as it is.

#![no_main]

use std::collections::BTreeMap;
use std::time::Duration;

use accelwire_core::iaf::client::{self, Call, Error};
use accelwire_core::iaf::device::{self, Faults, PortFault, Topology};
use accelwire_core::iaf::health::{self, Change, Monitor};
use accelwire_core::iaf::wire::{FabricId, PortId, PortProperties, PortStatus, Request};
use accelwire_testkit::iaf::Pair;
use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
enum Action {
    Driver(Faults),
    Repair,
    Reload,
    Fault(Option<PortFault>),
    Barred(bool),
    Report(PortStatus, PortProperties),
    Stopped(bool),
    BringUp,
    TakeDown,
    WaitForLink,
    Request(Request),
}

libfuzzer_sys::fuzz_target!(|actions: Vec<(u8, Action)>| {
    let (mut client, mut device) = (client::Config::default(), device::Config::default());
    (client.sweep_interval, client.netlink.max_datagram_bytes) =
        (Duration::from_secs(25), 16 << 10);
    device.max_datagram_bytes = 64 << 10;
    let mut topology = Topology::mesh(1);
    topology.devices[0].subdevices.iter_mut().for_each(|tile| tile.ports.truncate(2));
    let (mut pair, mut monitor) = (Pair::with(topology, client, device), Monitor::default());
    let mut unfit = BTreeMap::new();

    for (choice, action) in actions.into_iter().take(12) {
        act(&mut pair, FabricId(0x10000).subdevice(choice & 1).port(1 + (choice >> 1 & 1)), action);
        let listing = call(&mut pair, Call::read_health(None));
        for change in monitor.update(listing.as_ref()) {
            assert!(!change.to_string().is_empty());
            if let Change::Port { port, to, .. } = change {
                unfit.insert(port, to.filter(|to| !to.is_fit()));
            }
        }
        assert_eq!(monitor.update(listing.as_ref()), []);
        let Ok(listing) = listing else { continue };
        for port in &listing.ports {
            let condition = Some(port.condition()).filter(|condition| !condition.is_fit());
            assert_eq!(unfit.get(&port.id).copied().flatten(), condition);
        }
        let all_fit = listing.ports.iter().all(|port| port.condition().is_fit());
        assert_eq!(
            health::faults(&listing, Some(4)).is_empty(),
            all_fit && listing.ports.len() == 4
        );
        let links = call(&mut pair, Call::links(&listing.ports)).unwrap_or_default();
        let connections = health::connections(&listing.ports, &links);
        assert!(connections.iter().map(|c| c.links).sum::<usize>() <= listing.ports.len());
    }
});

fn act(pair: &mut Pair, id: PortId, action: Action) {
    let emulator = &mut pair.emulator;
    let port = emulator.topology_mut().port_mut(id).unwrap();
    match action {
        Action::Driver(faults) => *emulator.faults_mut() = faults,
        Action::Repair => *emulator.faults_mut() = Faults::default(),
        Action::Reload => emulator.reload(),
        Action::Fault(fault) => port.fault = fault,
        Action::Barred(barred) => port.set_barred(barred),
        Action::Report(status, mut properties) => {
            properties.number = id.number;
            (port.status, port.properties) = (status, properties);
        }
        Action::Stopped(stopped) => {
            emulator.topology_mut().subdevice_mut(id.subdevice_id()).unwrap().firmware_stopped =
                stopped;
        }
        Action::BringUp => _ = call(pair, Call::bring_up(id)),
        Action::TakeDown => _ = call(pair, Call::take_down(id)),
        Action::WaitForLink => {
            _ = call(pair, Call::wait_for_link(id)).map(|report| report.to_string())
        }
        Action::Request(request) => _ = call(pair, Call::request(request)),
    }
}

fn call<T>(pair: &mut Pair, call: Call<T>) -> Result<T, Error> {
    let job = pair.client.submit(call);
    job.result(pair.next_event().expect("each job ends"))
}
