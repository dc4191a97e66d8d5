//! `accelwire fabric ports`.

use accelwire_core::iaf::client::{Listing, Port};
use accelwire_core::iaf::wire::{FabricId, PortId, Speed};
use accelwire_netlink::Fabric;
use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::names;
use crate::output::Output;

#[derive(clap::Args)]
#[group(id = "selection")]
pub struct Arguments {
    /// Only this device, such as 0x10000
    #[arg(long, value_name = "FABRIC_ID", value_parser = names::fabric_id)]
    device: Option<FabricId>,
}

impl Arguments {
    pub fn list(&self, fabric: &mut Fabric) -> Result<Listing> {
        let listing = fabric.list_ports(self.device);
        match self.device {
            Some(id) => listing.with_context(|| format!("cannot read the device {id}")),
            None => Ok(listing?),
        }
    }
}

pub fn run(fabric: &mut Fabric, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let listing = arguments.list(fabric)?;
    show(fabric, &listing.ports, output)?;
    show_unavailable(&listing, output)
}

/// Prints these ports with their far ends.
pub fn show(fabric: &mut Fabric, ports: &[Port], output: &mut Output) -> Result<()> {
    if ports.is_empty() {
        return output.text("no connected ports");
    }
    // The ports are worth showing even if their far ends cannot be named.
    let links = fabric.links(ports).inspect_err(|e| log::warn!("cannot name the far ends: {e}"));
    let mut links = links.into_iter().flatten();
    let mut rows = Vec::new();
    for port in ports {
        let far_end = links.next().and_then(|link| link.far_end);
        let causes: Vec<String> = port.status.causes().map(|cause| cause.to_string()).collect();
        output.json(|| object(port, &causes, far_end))?;
        rows.push([
            port.id.to_string(),
            port.status.health.name().unwrap_or("unknown").into(),
            speed_text(port.properties.rx_speed()),
            speed_text(port.properties.tx_speed()),
            far_end.map_or("-".into(), |far_end| far_end.to_string()),
            causes.join(", "),
        ]);
    }
    output.table(["PORT", "HEALTH", "RX", "TX", "FAR END", "CAUSE"], rows)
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

fn object(
    Port { id, status, properties, .. }: &Port,
    causes: &[String],
    far: Option<PortId>,
) -> Value {
    let speed = |speed: Speed| json!({ "bit_rate": speed.bit_rate, "width": speed.width });
    let details = json!({
        "health": status.health.name(), "causes": causes,
        "rx": speed(properties.rx_speed()), "tx": speed(properties.tx_speed()),
        "max": speed(properties.max_speed()),
        "routed": properties.routed, "far_end": far.map(names::port_json),
    });
    names::about("port", *id, details)
}

fn speed_text(Speed { bit_rate, width, .. }: Speed) -> String {
    if (bit_rate, width) == (None, None) {
        return "-".into();
    }
    let width = width.map_or("?".into(), |width| width.to_string());
    let rate = bit_rate.map_or("?".into(), |rate| (rate as f64 / 1e9).to_string());
    format!("{width} x {rate} Gb/s")
}
