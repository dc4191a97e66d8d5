//! `accelwire fabric ports`.

use std::io::ErrorKind::PermissionDenied;
use std::path::PathBuf;

use accelwire_core::iaf::client::{Listing, Port};
use accelwire_core::iaf::wire::{FabricId, PortId, Speed};
use accelwire_netlink::Fabric;
use accelwire_netlink::sysfs::{self, ErrorCounters, PCI_DEVICES, PortErrors};
use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::names;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Where sysfs has its PCI devices, for the error counters [default: /sys/bus/pci/devices]
    #[arg(long, value_name = "DIRECTORY")]
    sysfs: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only this device, such as 0x10000
    #[arg(long, value_name = "FABRIC_ID", value_parser = names::fabric_id)]
    device: Option<FabricId>,
}

impl Selection {
    pub fn list(&self, fabric: &mut Fabric) -> Result<Listing> {
        let listing = fabric.read_health(self.device);
        match self.device {
            Some(id) => listing.with_context(|| format!("cannot read the device {id}")),
            None => Ok(listing?),
        }
    }
}

pub fn run(
    fabric: &mut Fabric,
    arguments: &Arguments,
    is_emulated: bool,
    output: &mut Output,
) -> Result<()> {
    let listing = arguments.selection.list(fabric)?;
    // An emulated device's PCI address may be that of a real GPU in this host.
    let sysfs = arguments.sysfs.clone().or((!is_emulated).then(|| PCI_DEVICES.into()));
    let mut errors = sysfs.map(|path| ErrorCounters::read(&listing, path)).unwrap_or_default();
    show_with_errors(fabric, &listing.ports, &errors, output)?;
    show_firmware_errors(&errors, output)?;
    if let Some(failure) = errors.first_failure.take() {
        let is_denied = matches!(&failure, sysfs::Error::Read { source, .. } if source.kind() == PermissionDenied);
        let (failure, advice) =
            (anyhow::Error::from(failure), if is_denied { "; only root can" } else { "" });
        output.text(format_args!("error counters are missing: {failure:#}{advice}"))?;
    }
    show_unavailable(&listing, output)
}

/// Prints these ports with their far ends.
pub fn show(fabric: &mut Fabric, ports: &[Port], output: &mut Output) -> Result<()> {
    show_with_errors(fabric, ports, &ErrorCounters::default(), output)
}

fn show_with_errors(
    fabric: &mut Fabric,
    ports: &[Port],
    errors: &ErrorCounters,
    output: &mut Output,
) -> Result<()> {
    if ports.is_empty() {
        return output.text("no connected ports");
    }
    // The ports are worth showing even if their far ends cannot be named.
    let links = fabric.links(ports).inspect_err(|e| log::warn!("cannot name the far ends: {e}"));
    let mut links = links.into_iter().flatten();
    let mut rows = Vec::new();
    for port in ports {
        let far_end = links.next().and_then(|link| link.far_end);
        let errors = errors.ports.get(&port.id);
        output.json(|| object(port, far_end, errors))?;
        let cell = |count: Option<u64>| count.map_or("-".into(), |count| count.to_string());
        rows.push([
            port.id.to_string(),
            port.condition().name().into(),
            speed_text(port.properties.rx_speed()),
            speed_text(port.properties.tx_speed()),
            far_end.map_or("-".into(), |far_end| far_end.to_string()),
            cell(errors.map(|errors| errors.link_failures)),
            cell(errors.map(|errors| errors.link_degrades)),
            Vec::from_iter(port.status.causes().map(|cause| cause.to_string())).join(", "),
        ]);
    }
    let headings = ["PORT", "HEALTH", "RX", "TX", "FAR END", ">FAILURES", ">DEGRADES", "CAUSE"];
    if errors.ports.is_empty() {
        output.table(without_counters(headings), rows.into_iter().map(without_counters))
    } else {
        output.table(headings, rows)
    }
}

fn without_counters<T>([port, health, rx, tx, far_end, _, _, cause]: [T; 8]) -> [T; 6] {
    [port, health, rx, tx, far_end, cause]
}

fn show_firmware_errors(errors: &ErrorCounters, output: &mut Output) -> Result<()> {
    for (id, errors) in &errors.subdevices {
        let (failed, calls) = (errors.firmware_errors, errors.firmware_comm_errors);
        let counts = json!({ "firmware_errors": failed, "firmware_comm_errors": calls });
        output.json(|| {
            names::merged([json!({ "type": "subdevice" }), names::subdevice_json(*id), counts])
        })?;
        if (failed, calls) != (0, 0) {
            output.text(format_args!(
                "{id} has firmware errors: fw_error {failed}, fw_comm_errors {calls}"
            ))?;
        }
    }
    Ok(())
}

/// One line for a device that is out as a whole, otherwise one for each subdevice.
pub fn show_unavailable(listing: &Listing, output: &mut Output) -> Result<()> {
    for device in &listing.devices {
        let mut out: Vec<_> =
            listing.unavailable.iter().filter(|u| u.subdevice.fabric_id == device.id).collect();
        let whole = out.len() == device.subdevices().count()
            && out.iter().all(|unavailable| unavailable.error == out[0].error);
        out.truncate(if whole { 1 } else { usize::MAX });
        for unavailable in out {
            let (subdevice, reason) = (unavailable.subdevice, unavailable.error.to_string());
            let name = if whole { device.id.to_string() } else { subdevice.to_string() };
            output.text(format_args!("{name} is unavailable: {reason}"))?;
            output.json(|| {
                json!({
                    "type": "unavailable", "fabric_id": device.id.0,
                    "subdevice": (!whole).then_some(subdevice.index), "reason": reason,
                })
            })?;
        }
    }
    Ok(())
}

fn object(port: &Port, far_end: Option<PortId>, errors: Option<&PortErrors>) -> Value {
    let speed = |speed: Speed| json!({ "bit_rate": speed.bit_rate, "width": speed.width });
    let link = json!({
        "rx": speed(port.properties.rx_speed()), "tx": speed(port.properties.tx_speed()),
        "max": speed(port.properties.max_speed()), "far_end": far_end.map(names::port_json),
    });
    let errors = errors.map(|errors| {
        json!({ "link_failures": errors.link_failures, "link_degrades": errors.link_degrades })
    });
    let details = names::merged([names::condition_json(port.condition()), link, errors.into()]);
    names::about("port", port.id, details)
}

fn speed_text(Speed { bit_rate, width, .. }: Speed) -> String {
    if (bit_rate, width) == (None, None) {
        return "-".into();
    }
    let width = width.map_or("?".into(), |width| width.to_string());
    let rate = bit_rate.map_or("?".into(), |rate| (rate as f64 / 1e9).to_string());
    format!("{width} x {rate} Gb/s")
}
