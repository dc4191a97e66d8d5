//! The settings of a connection.

use core::time::Duration;

use crate::cdi::{payload, probe};

/// Settings for both roles. The default is safe with every SDK release.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// Timers, peers and names.
    pub probe: probe::Config,
    /// Sizes of messages and payloads. On TCP `prefix_bytes` is not used, and on another fabric its
    /// [`MessageSize`](super::MessageSize) counts instead of that and `max_message_bytes`.
    pub payload: payload::Config,
    /// The least time from the last payload to the goodbye of `shutdown`. An SDK's application
    /// learns of a packet after its fabric does, and a goodbye in between spoils that payload.
    /// Default 250 ms, fast 0.
    pub close_pause: Duration,
    /// If set, a payload that has waited for longer than this when its turn comes is not sent, and
    /// fails with [`Error::Stale`](super::Error::Stale). One that has begun is always finished.
    pub stale_after: Option<Duration>,
    /// With this many payloads pending, `has_room` is false: an adapter's `send` waits, and its
    /// `try_send` refuses. Default 4096.
    pub max_queued_payloads: usize,
    /// The same for the bytes in them. Default 64 MiB.
    pub max_queued_bytes: usize,
}

impl Config {
    /// With the timers of [`probe::Config::fast`], and no pause before a goodbye.
    pub fn fast() -> Self {
        Self { probe: probe::Config::fast(), close_pause: Duration::ZERO, ..Self::default() }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            probe: probe::Config::default(),
            payload: payload::Config::default(),
            close_pause: Duration::from_millis(250),
            stale_after: None,
            max_queued_payloads: 4096,
            max_queued_bytes: 64 << 20,
        }
    }
}
