//! The control channel's timers and limits.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::Ipv4Addr;
use core::time::Duration;

use crate::cdi::wire::{PROBE_COUNT, Version};

/// Settings for both roles. The default is safe with every SDK release; see also [`Config::fast`].
///
/// A timer of less than a millisecond runs for a millisecond.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The gap between a transmitter's Resets while nobody answers. Default 1 s, fast 50 ms.
    pub reset_interval: Duration,
    /// The gap between tries of a ProtocolVersion or a Ping, and the pause after a handshake that
    /// broke. Default 500 ms, fast 25 ms.
    pub retry_interval: Duration,
    /// From one Ping's Ack to the next Ping. A peer older than SDK 2.4.1 is pinged at least every
    /// 3 s. Default 5 s, fast 250 ms.
    pub ping_interval: Duration,
    /// How long a transmitter repeats a command that gets no Ack, and how long a receiver bears
    /// neither Pings nor data. An endpoint also waits this long for a payload's next completion.
    /// Keep it well above the peer's `ping_interval`. Default 20 s, fast 2 s.
    pub silence_timeout: Duration,
    /// How long each other stage of the handshake may take, the probe included. Default 10 s,
    /// fast 2 s.
    pub stage_timeout: Duration,
    /// The most that may lie between a transmitter's last probe completion and the receiver's
    /// Connected, which is never repeated. Default 1 s, fast 200 ms.
    pub confirm_timeout: Duration,
    /// How many transmitters a receiver keeps. At the limit a newcomer replaces one that is not
    /// up, or is refused. Default 256.
    pub max_peers: usize,
    /// If set, a receiver hears only these addresses. CDI has no authentication of its own.
    pub allowed: Option<Vec<Ipv4Addr>>,
    /// A name for the peer's logs, cut at 137 bytes. If it is empty, as by default, a receiver
    /// repeats each transmitter's own.
    pub stream_name: String,
    /// The newest version to agree to. An SDK peer uses libfabric 1.9 with 2.2.5 or older.
    /// Default [`Version::LATEST`].
    pub version: Version,
    /// How many messages prove the fabric: at least 1. Both ends must agree, and an SDK needs the
    /// default, [`PROBE_COUNT`]. Lower it to make simulations and fuzzers connect faster.
    pub probe_count: u16,
}

impl Config {
    /// Timers for a local network with this library at both ends. An SDK peer answers and pings too
    /// slowly for them.
    pub fn fast() -> Self {
        Self {
            reset_interval: Duration::from_millis(50),
            retry_interval: Duration::from_millis(25),
            ping_interval: Duration::from_millis(250),
            silence_timeout: Duration::from_secs(2),
            stage_timeout: Duration::from_secs(2),
            confirm_timeout: Duration::from_millis(200),
            ..Self::default()
        }
    }

    pub(crate) fn probes(&self) -> u16 {
        self.probe_count.max(1)
    }

    pub(crate) fn allows(&self, address: &Ipv4Addr) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(address))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            reset_interval: Duration::from_secs(1),
            retry_interval: Duration::from_millis(500),
            ping_interval: Duration::from_secs(5),
            silence_timeout: Duration::from_secs(20),
            stage_timeout: Duration::from_secs(10),
            confirm_timeout: Duration::from_secs(1),
            max_peers: 256,
            allowed: None,
            stream_name: String::new(),
            version: Version::LATEST,
            probe_count: PROBE_COUNT,
        }
    }
}
