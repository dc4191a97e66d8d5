//! `accelwire cdi rx`.

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::udp;
use accelwire_os::DropLog;
use accelwire_socket::cdi::{Receiver, UdpReceiver};
use anyhow::Result;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::live_line::{Health, LiveLine, shortest};
use super::recording::Recording;
use super::{Mode, parse_address, report};
use crate::output::Output;

/// How long a sender gets to take its last completions.
const LINGER: Duration = Duration::from_secs(2);

/// How soon a signal is noticed while a file is being written.
const SIGNAL_TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and UDP port to listen on; with port 0 the system picks one
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// Read the streams' formats, and check each payload's size against them
    #[arg(long)]
    avm: bool,
    /// Write one stream's payloads to this file; with `-` they go to standard output, and all else
    /// to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write and count only this stream: a number, or video, audio, ancillary or custom [default:
    /// write the first that comes, and count all]
    #[arg(long, value_parser = parse_stream)]
    stream: Option<Choice>,
    /// End after this many payloads
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// End when a transmitter says goodbye, which an SDK's never does
    #[arg(long, conflicts_with = "udp")]
    once: bool,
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

#[derive(Clone)]
enum Choice {
    Id(u16),
    Kind(String),
}

/// What becomes of payloads, however they came.
struct Consumer<'a> {
    arguments: &'a Arguments,
    output: &'a mut Output,
    recording: Option<Recording>,
    /// Set by a signal, if we are to end between two payloads instead of at once.
    interrupted: Option<Arc<AtomicBool>>,
    live_line: LiveLine,
    /// On a terminal, a line for each frame would bury the rest.
    lists_payloads: bool,
    missing_formats: DropLog,
    received: u64,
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
    let mut receiver = match arguments.mode.provider()? {
        Some(provider) => provider.receiver(arguments.address, config)?,
        None => Receiver::bind(arguments.address, config)?,
    };
    if let Some(ports) = &arguments.fabric_ports {
        receiver.set_fabric_ports(ports.clone());
    }
    let mut consumer = Consumer::new(arguments, receiver.local_addr(), output)?;

    while !consumer.is_done() {
        let timeout = consumer.before_wait(|| {
            let (stats, peers) = (receiver.stats(), receiver.peers());
            let latency =
                peers.filter_map(|(peer, _)| Some(receiver.peer_stats(peer)?.latency_p99));
            let latency = latency.max().unwrap_or_default();
            receiver.restart_latencies();
            let (late, lost) = (stats.late_payloads, stats.dropped_payloads);
            Health { payloads: stats.payloads, latency, late, lost }
        });
        match receiver.next_event(timeout)? {
            Some(Event::Payload { peer, payload, .. }) => {
                consumer.take(peer, &payload)?;
                receiver.recycle(peer, payload.data);
            }
            Some(event) => {
                consumer.print(|output| report::event(output, &event))?;
                let Event::Down { peer, reason, .. } = event else { continue };
                consumer.recording.iter_mut().for_each(|recording| recording.forget(peer));
                if arguments.once && reason == Reason::PeerClosed {
                    break;
                }
            }
            None => {}
        }
    }
    Ok(receiver.close(Some(LINGER))?)
}

fn receive_datagrams(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut config = udp::Config::default();
    config.payload = arguments.mode.config().payload;
    config.allowed = arguments.allow.clone();
    config.max_peers = arguments.max_peers;
    let mut receiver = UdpReceiver::bind(arguments.address, config)?;
    let mut consumer = Consumer::new(arguments, receiver.local_addr(), output)?;

    let mut last_peer = None;
    while !consumer.is_done() {
        let timeout = consumer.before_wait(|| {
            let (stats, peer) =
                (receiver.stats(), last_peer.and_then(|it| receiver.peer_stats(it)));
            receiver.restart_latencies();
            let (late, lost) = (stats.late_payloads, stats.dropped_payloads);
            Health {
                payloads: stats.payloads,
                latency: peer.unwrap_or_default().latency_p99,
                late,
                lost,
            }
        });
        match receiver.next_event(timeout)? {
            Some(Event::Payload { peer, payload, .. }) => {
                consumer.take(peer, &payload)?;
                receiver.recycle(peer, payload.data);
                last_peer = Some(peer);
            }
            Some(Event::Lost { peer, loss, .. }) => {
                consumer.print(|output| report::loss(output, peer, &loss))?;
            }
            _ => {}
        }
    }
    Ok(())
}

impl<'a> Consumer<'a> {
    fn new(
        arguments: &'a Arguments,
        address: SocketAddrV4,
        output: &'a mut Output,
    ) -> Result<Self> {
        let recording = arguments.output.as_deref().map(Recording::create).transpose()?;
        let interrupted = recording.as_ref().filter(|it| it.is_new_file()).map(|_| Arc::default());
        for (flag, signal) in interrupted.iter().flat_map(|flag| [(flag, SIGINT), (flag, SIGTERM)])
        {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
        }
        announce(arguments, address, output)?;
        output.flush()?;
        let (live_line, is_media) = (LiveLine::new(), arguments.avm || recording.is_some());
        let is_watched = live_line.is_shown() && io::stdout().is_terminal() && !output.is_json();
        Ok(Self {
            arguments,
            output,
            recording,
            interrupted,
            live_line,
            lists_payloads: !(is_media && is_watched),
            missing_formats: DropLog::default(),
            received: 0,
        })
    }

    /// Without `--count`, it also ends when nobody reads what it is there to write.
    fn is_done(&self) -> bool {
        let is_unread = match &self.recording {
            Some(recording) => recording.is_closed(),
            None => self.output.stop_if_closed().is_err(),
        };
        self.interrupted.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
            || self.arguments.count.map_or(is_unread, |count| self.received == count)
    }

    /// Updates the live line, and gives how long to wait for an event.
    fn before_wait(&mut self, health: impl FnOnce() -> Health) -> Option<Duration> {
        shortest([self.live_line.update(health), self.interrupted.as_ref().map(|_| SIGNAL_TICK)])
    }

    fn print(&mut self, report: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        self.live_line.suspend(|| report(self.output).and(self.output.flush()))
    }

    fn take(&mut self, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
        let avm = self.arguments.avm;
        if avm {
            self.check_format(peer, payload)?;
        }
        if payload.repeated {
            return self.print(|output| report::repeat(output, peer, payload));
        }
        self.live_line.record(format_of(payload), payload.data.len());
        if self.arguments.stream.as_ref().is_none_or(|choice| choice.includes(payload)) {
            self.received += 1;
            self.recording.iter_mut().try_for_each(|recording| recording.offer(peer, payload))?;
        }
        if self.lists_payloads {
            self.print(|output| report::payload(output, peer, payload, avm))?;
        }
        Ok(())
    }

    fn check_format(&mut self, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
        let known = payload.stream.as_ref().and_then(|it| Some((it, it.format.as_ref()?)));
        let Some((stream, format)) = known else {
            let note =
                || self.missing_formats.note(format_args!("a payload from {peer} has no format"));
            self.live_line.suspend(note);
            return Ok(());
        };
        if stream.format_changed {
            self.print(|output| report::format(output, peer, stream.id, format.as_deref()))?;
        }
        match format.as_ref().map(|format| format.check_size(payload.data.len())) {
            Ok(Err(error)) => {
                self.print(|out| report::wrong_size(out, peer, stream.id, payload, &error))
            }
            _ => Ok(()),
        }
    }
}

fn format_of(payload: &Payload) -> Option<&Format> {
    payload.stream.as_ref()?.format.as_ref()?.as_deref().ok()
}

impl Choice {
    fn includes(&self, payload: &Payload) -> bool {
        match self {
            Self::Id(id) => payload.stream.as_ref().is_some_and(|stream| stream.id.0 == *id),
            Self::Kind(kind) => format_of(payload).is_some_and(|format| format.kind() == kind),
        }
    }
}

fn parse_stream(text: &str) -> Result<Choice, &'static str> {
    match text {
        "video" | "audio" | "ancillary" | "custom" => Ok(Choice::Kind(text.into())),
        _ => text.parse().map(Choice::Id).or(Err("expected 0 to 65535, or a kind such as video")),
    }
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
