//! `accelwire fabric emulate`.

use std::io::{self, BufRead};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use accelwire_core::iaf::device::{Config, Emulator, Event, PortFault, Topology};
use accelwire_core::iaf::wire::PortId;
use accelwire_netlink::{Server, Socket};
use anyhow::{Context, Result};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::faults::{self, Faults};
use super::names;
use crate::output::{Output, note};

/// How soon a signal or a line of input is noticed.
const TICK: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Arguments {
    /// How many two-tile devices there are, from fabric id 0x10000 up
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=128))]
    devices: u8,
    /// Take more faults from standard input while it runs, one on each line, as in
    /// `failed 0x10000.0.1` and `clear failed 0x10000.0.1`
    #[arg(long)]
    stdin: bool,
    #[command(flatten)]
    faults: Faults,
}

pub fn run(arguments: &Arguments, port_id: Option<u32>, output: &mut Output) -> Result<()> {
    let mut emulator = Emulator::new(Topology::mesh(arguments.devices), Config::default());
    arguments.faults.switch(&mut emulator, true)?;
    let socket = Socket::bind_usersock(port_id.unwrap_or(0));
    let mut server =
        Server::new(socket.context("cannot bind a NETLINK_USERSOCK port id")?, emulator);
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    // Only on request: a shell stops a background job that reads its terminal.
    let lines = arguments.stdin.then(read_lines);

    let port_id = server.port_id();
    output.json(|| json!({ "type": "emulator", "port_id": port_id }))?;
    output.text(format_args!("port id {port_id}"))?;
    output.text(format_args!("try: accelwire fabric ports --usersock {port_id}"))?;
    while !stop.load(Ordering::Relaxed) {
        for line in lines.iter().flat_map(Receiver::try_iter) {
            apply(&line, server.machine_mut(), output)?;
        }
        output.flush()?;
        if let Some(event) = server.next_event(Some(TICK))? {
            show(&event, output)?;
        }
    }
    Ok(())
}

/// Takes two of a port's lanes away.
pub fn degrade(topology: &mut Topology, id: PortId) -> Result<()> {
    faults::port(topology, id)?.fault = Some(PortFault::Degraded);
    Ok(())
}

fn read_lines() -> Receiver<String> {
    let (sender, lines) = mpsc::sync_channel(64);
    thread::spawn(move || {
        let mut input = io::stdin().lock().split(b'\n').map_while(Result::ok);
        input.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    lines
}

/// A mistyped line does not end the emulator.
fn apply(line: &str, emulator: &mut Emulator, output: &mut Output) -> Result<()> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(());
    }
    if let Err(error) = faults::apply_line(line, emulator) {
        note(format_args!("ignored `{line}`: {error}"));
        return Ok(());
    }
    output.json(|| json!({ "type": "applied", "line": line }))?;
    output.text(format_args!("applied: {line}"))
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
    Ok(())
}
