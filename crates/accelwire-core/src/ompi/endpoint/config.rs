use core::time::Duration;

use crate::ompi::{Dialect, reassembly};

/// The settings of an [`Endpoint`](super::Endpoint).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The job's protocol. The default is today's.
    pub dialect: Dialect,
    /// The settings of the receive path. Both apply to what we send as well.
    pub reassembly: reassembly::Config,
    /// For each peer, the budget for messages that have no receive yet or are ahead of their turn.
    /// Each costs what has arrived of it, plus 256 bytes. Past the budget the link is
    /// [paused](super::Event::Paused), and nothing is lost. The default is 64 MiB.
    pub max_unexpected_bytes: usize,
    /// How many links to accept from one peer. Open MPI opens one for each interface, and waits
    /// for ever on one that is refused. The default is 32.
    pub max_links: usize,
    /// How many accepted links may be waiting for their hello. One more closes the oldest.
    /// The default is 256.
    pub max_pending_links: usize,
    /// How long a new link may wait for the other end's hello. A rank that is computing sends none
    /// until its next MPI call, so the default is 10 minutes.
    pub hello_timeout: Duration,
    /// The pause before a failed dial is repeated. The default is 50 ms.
    pub redial_interval: Duration,
    /// How long after the first failure to stop dialing, and fail the peer. The default is 30 s.
    pub redial_timeout: Duration,
    /// How long a link waits, after our goodbye, for the peer to close. Closing sooner can lose the
    /// end of what was sent. A rank that is computing does not close, so the default is 10 minutes.
    pub linger_timeout: Duration,
}

/// What an [`Endpoint`](super::Endpoint) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Sends that succeeded.
    pub messages_sent: u64,
    /// Their payload.
    pub bytes_sent: u64,
    /// Receives that got a message, truncated or not.
    pub messages_received: u64,
    /// The payload that they stored.
    pub bytes_received: u64,
    /// Messages that came before their receive.
    pub unexpected_messages: u64,
    /// Messages that came ahead of their turn.
    pub early_messages: u64,
    /// How often a link was paused.
    pub pauses: u64,
    /// Payload that did not fit its receive.
    pub dropped_truncated_bytes: u64,
    /// Frames meant for other layers of Open MPI.
    pub dropped_foreign_frames: u64,
    /// Messages that no receive took before we shut down, or whose turn had not come when their
    /// sender went.
    pub dropped_unreceived_messages: u64,
    /// Input that came after we had said goodbye.
    pub dropped_late_bytes: u64,
    /// Links that were [rejected](super::Event::Rejected).
    pub dropped_links: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dialect: Dialect::default(),
            reassembly: reassembly::Config::default(),
            max_unexpected_bytes: 64 << 20,
            max_links: 32,
            max_pending_links: 256,
            hello_timeout: Duration::from_secs(600),
            redial_interval: Duration::from_millis(50),
            redial_timeout: Duration::from_secs(30),
            linger_timeout: Duration::from_secs(600),
        }
    }
}
