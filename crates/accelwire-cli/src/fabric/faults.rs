//! The faults of `accelwire fabric emulate`. Each is a flag, and also a line of standard input.

use accelwire_core::iaf::device::{Emulator, Port, PortFault, Topology};
use accelwire_core::iaf::wire::{FabricId, PortId, SubdeviceId};
use anyhow::{Context, Result, anyhow};
use clap::Parser;

use super::names;

#[derive(Parser)]
#[command(next_help_heading = "Faults")]
pub struct Faults {
    /// Make this port degraded, with two of its four lanes
    #[arg(long, value_name = "PORT", value_parser = names::port)]
    degraded: Vec<PortId>,
    /// Make this port's link fail, and stay down when it is enabled again
    #[arg(long, value_name = "PORT", value_parser = names::port)]
    failed: Vec<PortId>,
    /// Pull this port's cable
    #[arg(long, value_name = "PORT", value_parser = names::port)]
    disconnected: Vec<PortId>,
    /// Leave this port enabled but out of routing, as a half-done `disable` does
    #[arg(long, value_name = "PORT", value_parser = names::port)]
    unrouted: Vec<PortId>,
    /// Stop the firmware of this subdevice, such as 0x10000.1
    #[arg(long, value_name = "SUBDEVICE", value_parser = names::subdevice)]
    stopped: Vec<SubdeviceId>,
    /// Make this device answer that it is still initialising
    #[arg(long, value_name = "FABRIC_ID", value_parser = names::fabric_id)]
    initialising: Vec<FabricId>,
    /// Have a workload use this device, so that its ports cannot be disabled
    #[arg(long, value_name = "FABRIC_ID", value_parser = names::fabric_id)]
    busy: Vec<FabricId>,
    /// Let no routing sweep succeed
    #[arg(long)]
    failing_sweeps: bool,
    /// Refuse changes, as for a user without CAP_NET_ADMIN
    #[arg(long)]
    unprivileged: bool,
    /// Answer that there is no driver
    #[arg(long)]
    unloaded: bool,
    /// Answer nothing
    #[arg(long)]
    silent: bool,
}

impl Faults {
    /// Starts the faults that are named, or ends them, and leaves the others as they are.
    pub fn switch(&self, emulator: &mut Emulator, on: bool) -> Result<()> {
        let topology = emulator.topology_mut();
        for (ids, fault) in [
            (&self.degraded, PortFault::Degraded),
            (&self.failed, PortFault::Failed),
            (&self.disconnected, PortFault::Disconnected),
        ] {
            for id in ids {
                let current = &mut port(topology, *id)?.fault;
                *current = if on { Some(fault) } else { current.filter(|other| *other != fault) };
            }
        }
        for id in &self.unrouted {
            port(topology, *id)?.set_barred(on);
        }
        for id in &self.stopped {
            let subdevice = topology.subdevice_mut(*id);
            subdevice.with_context(|| format!("no emulated subdevice is {id}"))?.firmware_stopped =
                on;
        }
        let no_device = |id| anyhow!("no emulated device is {id}");
        for id in &self.initialising {
            topology.device_mut(*id).ok_or_else(|| no_device(id))?.initialising = on;
        }
        for id in &self.busy {
            topology.device_mut(*id).ok_or_else(|| no_device(id))?.memory_mapped = on;
        }
        let driver = emulator.faults_mut();
        for (is_named, fault) in [
            (self.failing_sweeps, &mut driver.failing_sweeps),
            (self.unprivileged, &mut driver.unprivileged),
            (self.unloaded, &mut driver.unloaded),
            (self.silent, &mut driver.silent),
        ] {
            if is_named {
                *fault = on;
            }
        }
        Ok(())
    }
}

/// Carries out a line such as `failed 0x10000.0.1` or `clear failed 0x10000.0.1`.
pub fn apply_line(line: &str, emulator: &mut Emulator) -> Result<()> {
    let mut words = line.split_whitespace().peekable();
    let on = words.next_if_eq(&"clear").is_none();
    let flag = format!("--{}", words.next().context("name a fault")?.trim_start_matches('-'));
    let faults = Faults::try_parse_from(["emulate", &flag].into_iter().chain(words));
    faults
        .map_err(|_| {
            anyhow!("expected a fault of `fabric emulate --help`, as in `failed 0x10000.0.1`")
        })?
        .switch(emulator, on)
}

pub fn port(topology: &mut Topology, id: PortId) -> Result<&mut Port> {
    topology.port_mut(id).with_context(|| format!("no emulated port is {id}"))
}
