//! `accelwire fabric emulate`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use accelwire_core::iaf::device::{Config, Emulator, Event, Topology};
use accelwire_core::iaf::wire::{FabricId, Health, PortId};
use accelwire_netlink::{Server, Socket};
use anyhow::{Context, Result};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::names;
use crate::output::{ClosedPipe, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many two-tile devices there are, from fabric id 0x10000 up
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=128))]
    devices: u8,
    /// Make this device answer that it is still initialising
    #[arg(long, value_name = "FABRIC_ID", value_parser = names::fabric_id)]
    initialising: Vec<FabricId>,
    /// Make this port degraded, with two of its four lanes
    #[arg(long, value_name = "PORT", value_parser = names::port)]
    degraded: Vec<PortId>,
    /// Refuse changes, as for a user without CAP_NET_ADMIN
    #[arg(long)]
    unprivileged: bool,
}

pub fn run(arguments: &Arguments, port_id: Option<u32>, output: &mut Output) -> Result<()> {
    let mut emulator = Emulator::new(arguments.topology()?, Config::default());
    emulator.faults_mut().unprivileged = arguments.unprivileged;
    let socket = Socket::bind_usersock(port_id.unwrap_or(0));
    let mut server =
        Server::new(socket.context("cannot bind a NETLINK_USERSOCK port id")?, emulator);
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }

    let port_id = server.port_id();
    output.json(|| json!({ "type": "emulator", "port_id": port_id }))?;
    output.text(format_args!("port id {port_id}"))?;
    output.text(format_args!("try: accelwire fabric ports --usersock {port_id}"))?;
    output.flush()?;
    while !stop.load(Ordering::Relaxed) {
        let Some(event) = server.next_event(Some(Duration::from_millis(100)))? else { continue };
        match show(&event, output) {
            // A script that has read the port id need not keep reading.
            Err(error) if error.is::<ClosedPipe>() => {}
            result => result?,
        }
    }
    Ok(())
}

impl Arguments {
    fn topology(&self) -> Result<Topology> {
        let mut topology = Topology::mesh(self.devices);
        for id in &self.initialising {
            let device = topology.devices.iter_mut().find(|device| device.id == *id);
            device.with_context(|| format!("no emulated device is {id}"))?.initialising = true;
        }
        for id in &self.degraded {
            degrade(&mut topology, *id)?;
        }
        Ok(topology)
    }
}

/// Takes two of a port's lanes away.
pub fn degrade(topology: &mut Topology, id: PortId) -> Result<()> {
    const TWO_LANES: u8 = 0x2;
    let port = topology.port_mut(id).with_context(|| format!("no emulated port is {id}"))?;
    (port.status.health, port.status.reduced_width) = (Health::Degraded, true);
    (port.properties.width_downgrade_rx, port.properties.width_downgrade_tx) =
        (TWO_LANES, TWO_LANES);
    Ok(())
}

fn show(event: &Event, output: &mut Output) -> Result<()> {
    match *event {
        Event::Switched { port, enabled, usage, beacon, .. } => {
            let switches = json!({ "enabled": enabled, "usage": usage, "beacon": beacon });
            output.json(|| names::about("switched", port, switches))?;
            output
                .text(format_args!("{port}: enabled {enabled}, usage {usage}, beacon {beacon}"))?;
        }
        Event::Swept { generation, .. } => {
            output.json(|| json!({ "type": "swept", "generation": generation.end }))?;
            output.text(format_args!("routing sweep {} has ended", generation.end))?;
        }
        _ => {}
    }
    output.flush()
}
