//! AWS CDI: the formats, each machine alone, and both ends together.

mod admission;
mod closing;
mod connection;
mod endpoint;
mod model;
mod output;
mod payload;
mod placing;
mod receiver;
mod replay;
mod simulation;
mod streams;
mod transmitter;
mod udp;
mod wire;

use std::time::Duration;

use accelwire_core::cdi::probe::Event;
use accelwire_core::cdi::wire::{Body, Datagram};

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Datagrams in brief, such as `"Reset, Ack(Ping)"`.
fn said(datagrams: &[Datagram]) -> String {
    let brief = |datagram: &Datagram| match datagram.body {
        Body::Command { command, .. } => format!("{command:?}"),
        Body::Ack { command, .. } => format!("Ack({command:?})"),
    };
    datagrams.iter().map(brief).collect::<Vec<_>>().join(", ")
}

/// Takes events and gives them in brief, such as `"Up, Down(Timeout in Pinging)"`.
fn told(events: &mut Vec<Event>) -> String {
    let brief = |event| match event {
        Event::Up { .. } => "Up".into(),
        Event::Down { reason, stage, .. } => format!("Down({reason:?} in {stage})"),
        Event::Failed { reason, stage, .. } => format!("Failed({reason:?} in {stage})"),
        Event::Dropped { error, .. } => format!("Dropped({error:?})"),
        other => format!("{other:?}"),
    };
    events.drain(..).map(brief).collect::<Vec<_>>().join(", ")
}
