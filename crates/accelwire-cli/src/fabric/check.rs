//! `accelwire fabric check`: whether this node is fit for a job.

use accelwire_core::iaf::health::Fault;
use accelwire_netlink::Fabric;
use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::names;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many connected ports the node must have. Only this shows a cable that is out
    #[arg(long, value_name = "N")]
    expect_ports: Option<usize>,
}

pub fn run(fabric: Result<Fabric>, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let faults = match fabric.and_then(|mut fabric| Ok(fabric.check(arguments.expect_ports)?)) {
        Ok(faults) => faults,
        Err(error) => {
            let reason = format!("the fabric cannot be read: {error:#}");
            output.json(|| json!({ "type": "fault", "kind": "driver", "reason": reason }))?;
            output.text(&reason)?;
            output.json(|| summary(1))?;
            return Err(error);
        }
    };
    for fault in &faults {
        output.json(|| object(fault))?;
        output.text(fault)?;
    }
    output.json(|| summary(faults.len()))?;
    match faults.len() {
        0 => output.text("the fabric is fit for a job"),
        1 => bail!("the fabric is not fit for a job: 1 fault"),
        count => bail!("the fabric is not fit for a job: {count} faults"),
    }
}

fn summary(faults: usize) -> Value {
    json!({ "type": "check", "fit": faults == 0, "faults": faults })
}

fn object(fault: &Fault) -> Value {
    let (kind, place, details) = match *fault {
        Fault::NoDevice => ("no_device", Value::Null, Value::Null),
        Fault::EmptyDevice { device, .. } => {
            ("device", json!({ "fabric_id": device.0 }), Value::Null)
        }
        Fault::Subdevice { subdevice, .. } => {
            ("subdevice", names::subdevice_json(subdevice), Value::Null)
        }
        Fault::Port { port, condition, .. } => {
            ("port", names::port_json(port), names::condition_json(condition))
        }
        Fault::PortCount { expected, found, .. } => {
            ("port_count", Value::Null, json!({ "expected": expected, "found": found }))
        }
        _ => ("other", Value::Null, Value::Null),
    };
    let reason = json!({ "reason": fault.to_string() });
    names::merged([json!({ "type": "fault", "kind": kind }), place, details, reason])
}
