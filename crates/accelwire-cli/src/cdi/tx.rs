//! `accelwire cdi tx`.

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Error, Event};
use accelwire_core::cdi::payload::Cutter;
use accelwire_core::cdi::wire::{Layout, Metadata};
use accelwire_socket::cdi::{Transmitter, UdpTransmitter};
use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;

use super::{Mode, parse_address, pattern, report};
use crate::output::Output;

/// Enough in flight to keep a link busy, with large payloads and with small ones.
const WINDOW_BYTES: usize = 8 << 20;
const MAX_WINDOW: usize = 1024;

#[derive(clap::Args)]
pub struct Arguments {
    /// The receiver's address and UDP port
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// Send this many payloads and end; without it, stay connected and idle
    #[arg(long, value_name = "N", required_if_eq("udp", "true"))]
    count: Option<u64>,
    /// The length of each payload; the default is a 1080p frame in 10-bit 4:2:2
    #[arg(long, value_name = "BYTES", default_value_t = 5_184_000)]
    size: usize,
    /// Fail after this long without a connection [default: keep calling]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, conflicts_with = "udp")]
    timeout: Option<Duration>,
    /// A name for the stream, which the receiver is told
    #[arg(long, default_value = "", hide_default_value = true, conflicts_with = "udp")]
    name: String,
    #[command(flatten)]
    mode: Mode,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    // Refuse a size before a buffer is made for it, and before anybody waits for a connection.
    Cutter::new(Layout::V2, arguments.mode.config().payload)
        .start(Metadata::default(), arguments.size)
        .context("--size is too large")?;
    let progress = arguments.count.map_or_else(ProgressBar::hidden, ProgressBar::new);
    let result = if arguments.mode.udp {
        send_datagrams(arguments, &progress).map(|()| "sent, with no way to know what arrived")
    } else {
        send(arguments, &progress, output).map(|()| "delivered")
    };
    progress.finish_and_clear();
    let count = arguments.count.unwrap_or(0);
    output.text(format_args!("{count} payloads of {} bytes {}", arguments.size, result?))
}

fn send(arguments: &Arguments, progress: &ProgressBar, output: &mut Output) -> Result<()> {
    let mut config = arguments.mode.config();
    config.probe.stream_name = arguments.name.clone();
    let mut transmitter = Transmitter::new(arguments.address, config)?;
    let window = (WINDOW_BYTES / arguments.size.max(1)).clamp(2, MAX_WINDOW) as u64;
    let (mut sent, mut delivered, mut spare) = (0, 0, Vec::new());
    let mut down_since = Some(Instant::now());

    loop {
        let patience = down_since.zip(arguments.timeout);
        let patience = patience.map(|(since, timeout)| timeout.saturating_sub(since.elapsed()));
        let Some(event) = transmitter.next_event(patience)? else {
            bail!("no connection to {} (stage: {})", arguments.address, transmitter.state());
        };
        match event {
            Event::Sent { buf, result, .. } => {
                match result {
                    Ok(()) => delivered += 1,
                    Err(Error::Interrupted | Error::NotConnected) => {}
                    Err(error) => return Err(error).context("cannot send a payload"),
                }
                spare.push(buf);
                progress.set_position(delivered);
            }
            event => {
                match event {
                    // What the last connection did not confirm is sent again.
                    Event::Up { .. } => (down_since, sent) = (None, delivered),
                    Event::Down { .. } => down_since = Some(Instant::now()),
                    _ => {}
                }
                progress.suspend(|| report::event(output, &event).and_then(|()| output.flush()))?;
            }
        }
        let Some(count) = arguments.count.filter(|_| down_since.is_none()) else { continue };
        if delivered == count {
            arguments.mode.pause_before_goodbye();
            return Ok(transmitter.close()?);
        }
        while sent < count.min(delivered + window) && transmitter.state().is_up() {
            let buf = spare.pop().unwrap_or_default();
            let (metadata, buf) = pattern::payload(sent, arguments.size, buf);
            transmitter.send(metadata, buf)?;
            sent += 1;
        }
    }
}

fn send_datagrams(arguments: &Arguments, progress: &ProgressBar) -> Result<()> {
    let mut transmitter = UdpTransmitter::new(arguments.address)?;
    let mut spare = Vec::new();
    for n in 0..arguments.count.unwrap_or(0) {
        let (metadata, buf) = pattern::payload(n, arguments.size, spare);
        transmitter.send(metadata, &buf)?;
        progress.inc(1);
        spare = buf;
    }
    Ok(())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
