//! `accelwire cdi rx`.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::probe::State;
use accelwire_core::cdi::udp;
use accelwire_socket::cdi::{Receiver, UdpReceiver};
use anyhow::Result;
use serde_json::json;

use super::{Mode, parse_address, report};
use crate::output::Output;

/// How long a sender gets to take its last completions.
const LINGER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and UDP port to listen on; with port 0 the system picks one
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// End after this many payloads
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Hear only these addresses
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    allow: Option<Vec<Ipv4Addr>>,
    /// How many transmitters to serve at once
    #[arg(long, value_name = "N", default_value_t = udp::Config::default().max_peers)]
    max_peers: usize,
    /// The TCP ports to receive payloads on [default: any]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_ports, conflicts_with = "udp")]
    fabric_ports: Option<RangeInclusive<u16>>,
    #[command(flatten)]
    mode: Mode,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    if arguments.mode.udp {
        receive_datagrams(arguments, output)
    } else {
        receive(arguments, output)
    }
}

fn receive(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut config = arguments.mode.config();
    config.probe.allowed = arguments.allow.clone();
    config.probe.max_peers = arguments.max_peers;
    let mut receiver = Receiver::bind(arguments.address, config)?;
    if let Some(ports) = &arguments.fabric_ports {
        receiver.set_fabric_ports(ports.clone());
    }
    announce(arguments, receiver.local_addr(), output)?;

    let mut received = 0;
    while Some(received) != arguments.count {
        output.flush()?;
        match receiver.next_event(None)? {
            // A transmitter's goodbye is a Reset, which looks like a call that is not followed up.
            None | Some(Event::Failed { stage: State::Negotiating, .. }) => {}
            Some(Event::Payload { peer, payload, .. }) => {
                report::payload(output, peer, &payload)?;
                receiver.recycle(peer, payload.data);
                received += 1;
            }
            Some(event) => report::event(output, &event)?,
        }
    }
    output.flush()?;
    arguments.mode.pause_before_goodbye();
    Ok(receiver.close(Some(LINGER))?)
}

fn receive_datagrams(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut config = udp::Config::default();
    config.payload = arguments.mode.config().payload;
    config.allowed = arguments.allow.clone();
    config.max_peers = arguments.max_peers;
    let mut receiver = UdpReceiver::bind(arguments.address, config)?;
    announce(arguments, receiver.local_addr(), output)?;

    let mut received = 0;
    while Some(received) != arguments.count {
        output.flush()?;
        match receiver.next_event(None)? {
            Some(udp::Event::Payload { peer, payload, .. }) => {
                report::payload(output, peer, &payload)?;
                received += 1;
            }
            Some(udp::Event::Lost { peer, loss, .. }) => report::loss(output, peer, &loss)?,
            _ => {}
        }
    }
    Ok(())
}

/// A script needs to be told the address only if it left the port to the system.
fn announce(arguments: &Arguments, address: SocketAddrV4, output: &mut Output) -> Result<()> {
    if arguments.address.port() == 0 {
        output.json(|| json!({ "type": "listening", "address": address.to_string() }))?;
    }
    output.text(format_args!("listening on {address}"))
}

fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a port, or a rising range such as 5001-5005"),
    }
}
