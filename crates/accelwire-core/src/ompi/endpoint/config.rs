//! The endpoint's settings, and the counts of what it has done.

use core::time::Duration;

use crate::ompi::{Dialect, collective, reassembly};

/// The settings of an [`Endpoint`](super::Endpoint).
///
/// No timer is shorter than a millisecond, and one of [`Duration::MAX`] never ends.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The job's protocol. The default is today's.
    pub dialect: Dialect,
    /// The settings of the receive path. Both apply to what we send as well.
    pub reassembly: reassembly::Config,
    /// How the job's other ranks run collectives.
    pub collective: collective::Config,
    /// For each peer, the budget for messages that have no receive yet or are ahead of their turn.
    /// Each costs what has arrived of it, plus 256 bytes. Past the budget the link is
    /// [paused](super::Event::Paused), which slows the sender. The budget gives way while you wait
    /// for something that may be behind the pause. The default is 64 MiB.
    pub max_unexpected_bytes: usize,
    /// The same budget for all peers together. The default, `None`, is 1 GiB, or one peer's budget
    /// if you have set that higher.
    pub max_total_unexpected_bytes: Option<usize>,
    /// The ceiling up to which those budgets give way. A peer that passes it fails as
    /// [`Flooded`](super::Cause::Flooded). With the default, `None`, our adapters take three quarters
    /// of the machine's memory, and a bare machine takes 16 GiB.
    pub max_held_bytes: Option<u64>,
    /// The longest message for which we find memory ourselves: for a
    /// [resizing](super::RecvBuf::resizing) buffer, or to keep it whole behind one that is too short.
    /// The default is 16 GiB.
    pub max_resized_bytes: u64,
    /// How many [interrupted](super::Endpoint::interrupt) sends keep their result after they have
    /// succeeded, in case you come back for it. The default is 16,384.
    pub max_interrupted_sends: usize,
    /// The job's `btl_tcp_eager_limit`, headers included. A longer message waits for its receive.
    /// The default is Open MPI's, 64 KiB. The PTL ignores this and the next two.
    #[doc(alias = "btl_tcp_eager_limit")]
    pub eager_limit: usize,
    /// The job's `btl_tcp_rndv_eager_limit`: how much of a longer message may go ahead with its
    /// header. The default is Open MPI's, 64 KiB.
    #[doc(alias = "btl_tcp_rndv_eager_limit")]
    pub rndv_eager_limit: usize,
    /// The job's `btl_tcp_max_send_size`, headers included. A frame above the receiver's own
    /// setting crashes Open MPI. The default is Open MPI's, 128 KiB.
    #[doc(alias = "btl_tcp_max_send_size")]
    pub max_send_size: usize,
    /// How many links to accept from one peer. Open MPI opens one for each interface, and waits
    /// for ever on one that is refused. The default is 32.
    pub max_links: usize,
    /// How many accepted links may be waiting for their hello. One more closes the oldest.
    /// The default, `None`, follows the job: `max_links` for each rank, and 256 more.
    pub max_pending_links: Option<usize>,
    /// How long a new link may wait for the other end's hello. A rank that is computing sends none
    /// until its next MPI call, so the default is for ever.
    pub hello_timeout: Duration,
    /// How long a dial may take to connect before the peer's next address is tried beside it.
    /// Up to four dials race. The default is 250 ms.
    pub dial_stagger: Duration,
    /// The pause before a failed dial is repeated. The default is 50 ms.
    pub redial_interval: Duration,
    /// How long after the first failure to stop dialing, and fail the peer. The default is 30 s.
    pub redial_timeout: Duration,
    /// How long a link waits, after our goodbye, for the peer to close. A rank that is computing
    /// neither reads nor closes, so the default is for ever.
    pub linger_timeout: Duration,
}

/// What an [`Endpoint`](super::Endpoint) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that have ended in any way, with the sends and receives inside collectives.
    pub requests_ended: u64,
    /// Requests that have not ended yet, and have not been abandoned.
    pub requests_awaited: u64,
    /// Requests that have ended, and whose event you have not had yet.
    pub results_waiting: u64,
    /// Sends that succeeded.
    pub messages_sent: u64,
    /// Their payload.
    pub bytes_sent: u64,
    /// Receives that got a message, truncated or not.
    pub messages_received: u64,
    /// The payload that they stored, counted when you have their events.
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
    /// Requests that failed, and that nobody heard of because they were
    /// [abandoned](super::Endpoint::abandon).
    pub dropped_failures: u64,
}

impl Config {
    pub(super) fn total_unexpected_limit(&self) -> u64 {
        self.max_total_unexpected_bytes.unwrap_or(self.max_unexpected_bytes.max(1 << 30)) as u64
    }

    pub(super) fn pending_link_limit(&self, size: u32) -> usize {
        let for_the_job = self.max_links.saturating_mul(size as usize).saturating_add(256);
        self.max_pending_links.unwrap_or(for_the_job)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dialect: Dialect::default(),
            reassembly: reassembly::Config::default(),
            collective: collective::Config::default(),
            max_unexpected_bytes: 64 << 20,
            max_total_unexpected_bytes: None,
            max_held_bytes: None,
            max_resized_bytes: 16 << 30,
            max_interrupted_sends: 1 << 14,
            eager_limit: 64 << 10,
            rndv_eager_limit: 64 << 10,
            max_send_size: 128 << 10,
            max_links: 32,
            max_pending_links: None,
            hello_timeout: Duration::MAX,
            dial_stagger: Duration::from_millis(250),
            redial_interval: Duration::from_millis(50),
            redial_timeout: Duration::from_secs(30),
            linger_timeout: Duration::MAX,
        }
    }
}
