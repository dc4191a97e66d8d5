//! `accelwire fabric enable`, `disable` and `beacon`.

use std::time::Duration;

use accelwire_core::iaf::client::{self, PortReport};
use accelwire_core::iaf::wire::PortId;
use accelwire_netlink::{Error, Fabric};
use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

use super::names;
use crate::output::Output;

const WAITING_FOR_ROUTING: &str = "waiting for routing, which takes up to 10 s for each step";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum State {
    On,
    Off,
}

pub fn enable(fabric: &mut Fabric, port: PortId, output: &mut Output) -> Result<()> {
    let changed = with_spinner(WAITING_FOR_ROUTING, || fabric.bring_up(port));
    changed.or_else(|error| explain_failure(fabric, port, "enable", error, output))?;
    let report = with_spinner("waiting for the link", || fabric.wait_for_link(port));
    let report = report.with_context(|| format!("{port} is enabled, but cannot be read"))?;
    if !report.condition.carries_traffic() {
        output.json(|| state(&report))?;
        bail!("{port} carries no traffic: it is {report}");
    }
    output.json(|| names::about("enabled", port, json!({ "on": true })))?;
    output.text(format_args!("{port} is enabled, and routing has followed"))?;
    if report.condition.is_fit() {
        return Ok(());
    }
    output.json(|| state(&report))?;
    output.text(format_args!("{port} is {}", report.condition))
}

pub fn disable(fabric: &mut Fabric, port: PortId, output: &mut Output) -> Result<()> {
    let changed = with_spinner(WAITING_FOR_ROUTING, || fabric.take_down(port));
    changed.or_else(|error| explain_failure(fabric, port, "disable", error, output))?;
    output.json(|| names::about("enabled", port, json!({ "on": false })))?;
    output.text(format_args!("{port} is disabled, and routing has followed"))
}

/// Fails with what a change of several steps has left behind, since none is rolled back.
fn explain_failure(
    fabric: &mut Fabric,
    port: PortId,
    verb: &str,
    error: Error,
    output: &mut Output,
) -> Result<()> {
    let (is_partial, was_answered) = match &error {
        Error::Fabric { source, .. } => (
            *source == client::Error::SweepTimedOut,
            !matches!(source, client::Error::Netlink { .. }),
        ),
        _ => (false, false),
    };
    let context = if is_partial {
        format!("{port} is partly {verb}d")
    } else {
        format!("cannot {verb} {port}")
    };
    let error = anyhow::Error::from(error).context(context);
    // To ask a driver that does not answer would only double the wait.
    let Some(Ok(report)) = was_answered.then(|| fabric.port_report(port)) else {
        return Err(error);
    };
    output.json(|| state(&report))?;
    let advice =
        if report.condition.barred { ". `enable` and `disable` both work from there" } else { "" };
    bail!("{error:#}. It is left {report}{advice}")
}

fn state(report: &PortReport) -> Value {
    let switches = json!({ "connected": report.connected, "enabled": report.enabled, "usage": !report.condition.barred });
    let details = names::merged([switches, names::condition_json(report.condition)]);
    names::about("port_state", report.port, details)
}

fn with_spinner<T>(message: &'static str, wait: impl FnOnce() -> T) -> T {
    let spinner =
        ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    wait()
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
