//! `accelwire fabric watch`: a line for each change of health.

use std::thread;
use std::time::{Duration, SystemTime};

use accelwire_core::iaf::health::{Change, Monitor};
use accelwire_netlink::{Error, Fabric};
use anyhow::Result;
use serde_json::{Value, json};

use super::names;
use crate::output::{Output, note};

#[derive(clap::Args)]
pub struct Arguments {
    /// How often to ask the driver, which sends no events of its own
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = names::seconds)]
    interval: Duration,
    /// Stop after this many changes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

pub fn run(fabric: &mut Fabric, arguments: &Arguments, output: &mut Output) -> Result<()> {
    // A driver that is missing from the start is more likely a mistake than news.
    let first = fabric.read_health(None)?;
    note(format_args!("watching {} ports", first.ports.len()));

    let (mut monitor, mut listing, mut shown) = (Monitor::default(), Ok(first), 0);
    loop {
        for change in monitor.update(listing.as_ref()) {
            let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            output.json(|| object(&change, &time))?;
            output.text(format_args!("{time} {change}"))?;
            shown += 1;
            if Some(shown) == arguments.count {
                return Ok(());
            }
        }
        output.flush()?;
        output.stop_if_closed()?;
        thread::sleep(arguments.interval);
        listing = match fabric.read_health(None) {
            Ok(listing) => Ok(listing),
            Err(Error::Fabric { source, .. }) => Err(source),
            Err(error) => return Err(error.into()),
        };
    }
}

fn object(change: &Change, time: &str) -> Value {
    let (kind, place, details) = match change {
        Change::Driver { error, .. } => {
            ("driver", Value::Null, json!({ "ready": error.is_none() }))
        }
        Change::Subdevice { subdevice, error, .. } => {
            ("subdevice", names::subdevice_json(*subdevice), json!({ "ready": error.is_none() }))
        }
        Change::Port { port, from, to, .. } => {
            let [from, to] = [from, to].map(|condition| condition.map(names::condition_json));
            ("port", names::port_json(*port), json!({ "from": from, "to": to }))
        }
        _ => ("other", Value::Null, Value::Null),
    };
    let head = json!({ "type": "change", "time": time, "kind": kind });
    names::merged([head, place, details, json!({ "reason": change.to_string() })])
}
