//! `accelwire fabric enable`, `disable` and `beacon`.

use std::time::Duration;

use accelwire_core::iaf::client;
use accelwire_core::iaf::wire::PortId;
use accelwire_netlink::{Error, Fabric};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::names;
use crate::output::Output;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum State {
    On,
    Off,
}

pub fn enable(fabric: &mut Fabric, port: PortId, on: bool, output: &mut Output) -> Result<()> {
    let verb = if on { "enable" } else { "disable" };
    let spinner = ProgressBar::new_spinner()
        .with_message("waiting for routing, which takes up to 10 s for each step")
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = if on { fabric.bring_up(port) } else { fabric.take_down(port) };
    drop(spinner);
    let context = match result {
        Err(Error::Fabric { source: client::Error::SweepTimedOut, .. }) => {
            format!("{port} is partly {verb}d")
        }
        _ => format!("cannot {verb} {port}"),
    };
    result.context(context)?;
    output.json(|| names::about("enabled", port, json!({ "on": on })))?;
    output.text(format_args!("{port} is {verb}d, and routing has followed"))
}

pub fn beacon(
    fabric: &mut Fabric,
    port: PortId,
    state: Option<State>,
    output: &mut Output,
) -> Result<()> {
    if let Some(state) = state {
        let switched = fabric.set_beacon(port, state == State::On);
        switched.with_context(|| format!("cannot switch the beacon of {port}"))?;
    }
    let on =
        fabric.is_beaconing(port).with_context(|| format!("cannot read the beacon of {port}"))?;
    output.json(|| names::about("beacon", port, json!({ "on": on })))?;
    output.text(format_args!("the beacon of {port} is {}", if on { "on" } else { "off" }))
}
