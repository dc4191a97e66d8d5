//! `accelwire cdi`: a transmitter of media files or test payloads, and a receiver.

mod files;
mod formats;
pub mod pattern;
mod progress;
mod report;
mod rx;
mod tx;
mod wake;

use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::time::Duration;

use accelwire_core::cdi::endpoint::Config;
use accelwire_libfabric::Provider;
use anyhow::{Result, ensure};

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Receive payloads, and record video, audio or data
    Rx(Box<rx::Arguments>),
    /// Connect to a receiver and send video, audio, data or test payloads
    Tx(Box<tx::Arguments>),
}

/// The flags of both roles.
#[derive(clap::Args)]
struct Mode {
    /// Use short timers; only for a link with accelwire at both ends
    #[arg(long)]
    fast: bool,
    /// Use the SDK's plain UDP mode, which has no connection
    #[arg(long, conflicts_with = "fast")]
    udp: bool,
    /// Use libfabric with this provider: sockets, 'tcp;ofi_rxm', 'udp;ofi_rxd', or efa, which has
    /// never run [default: the built-in framing, which talks to sockets]
    #[arg(long, value_name = "NAME", conflicts_with = "udp")]
    provider: Option<String>,
    /// The longest payload to allow, in bytes
    #[arg(long, value_name = "BYTES", default_value_t = Config::default().payload.max_payload_bytes)]
    max_payload_bytes: usize,
    /// Print the summary at this interval too
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    stats: Option<Duration>,
}

impl Mode {
    fn config(&self) -> Config {
        let mut config = if self.fast { Config::fast() } else { Config::default() };
        let limits = &mut config.payload;
        limits.max_payload_bytes = self.max_payload_bytes;
        limits.max_buffered_bytes =
            limits.max_buffered_bytes.max(self.max_payload_bytes.saturating_mul(2));
        config
    }

    fn provider(&self) -> Result<Option<Provider>> {
        Ok(self.provider.as_deref().map(Provider::load).transpose()?)
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    match arguments.command {
        Command::Rx(arguments) => rx::run(&arguments, output),
        Command::Tx(arguments) => tx::run(&arguments, output),
    }
}

fn parse_address(text: &str) -> Result<SocketAddrV4, String> {
    let mut addresses = text.to_socket_addrs().map_err(|error| error.to_string())?;
    let ipv4 = addresses.find_map(|address| match address {
        SocketAddr::V4(address) => Some(address),
        SocketAddr::V6(_) => None,
    });
    ipv4.ok_or_else(|| "CDI needs an IPv4 address".into())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "expected a number above 0");
    Ok(duration)
}
