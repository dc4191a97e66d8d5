//! The kernel's families, then an emulated fabric over a real netlink socket.

use std::thread;
use std::time::Duration;

use accelwire_core::iaf::client::{self, Client};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::iaf::wire::{FabricId, PortId};
use accelwire_netlink::{Fabric, Server, Socket};
use anyhow::{Result, anyhow};

use crate::fabric::{emulate, ports};
use crate::output::Output;

const DEGRADED: PortId = FabricId(0x10000).subdevice(0).port(2);
const DISABLED: PortId = FabricId(0x10000).subdevice(0).port(3);
const TICK: Duration = Duration::from_millis(10);

pub fn run(output: &mut Output) -> Result<()> {
    let families = accelwire_netlink::families()?.len();
    output.text(format_args!("the kernel lists {families} generic netlink families"))?;

    let mut topology = Topology::mesh(2);
    emulate::degrade(&mut topology, DEGRADED)?;
    let mut config = device::Config::default();
    config.sweep_interval = TICK;
    let mut server = Server::new(Socket::bind_usersock(0)?, Emulator::new(topology, config));
    let socket = Socket::connect_usersock(server.port_id())?;
    thread::scope(|scope| {
        let client = scope.spawn(|| tour(socket, output));
        while !client.is_finished() {
            server.next_event(Some(TICK))?;
        }
        client.join().map_err(|_| anyhow!("the client's thread panicked"))?
    })
}

fn tour(socket: Socket, output: &mut Output) -> Result<()> {
    let mut config = client::Config::default();
    config.sweep_interval = TICK;
    let mut fabric = Fabric::new(socket, Client::new(config))?;
    let listing = fabric.list_ports(None)?;
    let (devices, ports) = (listing.devices.len(), listing.ports.len());
    let requests = fabric.stats().netlink.requests;
    output.text(format_args!(
        "read {ports} ports of {devices} emulated GPUs in {requests} requests"
    ))?;

    fabric.take_down(DISABLED)?;
    let sweeps = fabric.generation()?.end;
    output.text(format_args!("took {DISABLED} out of service in {sweeps} routing sweeps"))?;
    let mut first = fabric.list_ports(Some(DISABLED.fabric_id))?.ports;
    first.retain(|port| port.id <= DISABLED);
    ports::show(&mut fabric, &first, output)
}
