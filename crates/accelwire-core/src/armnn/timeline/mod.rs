//! Joins timeline records into inferences, with the time of each layer.
//!
//! Labels are recognised by their text, so any build of Arm NN works. Memory stays flat on an
//! endless run. Use one `Timeline` for each connection, because GUIDs collide between processes.
//!
//! ```
//! use accelwire_core::armnn::{host::Event, timeline::Timeline};
//! # let events = accelwire_testkit::armnn::host_events("basic");
//!
//! let mut timeline = Timeline::new(0x5eed, Default::default());
//! let mut inferences = Vec::new();
//! for event in events {
//!     if let Event::Timeline { packet, .. } = event {
//!         inferences.extend(timeline.push(packet.records()));
//!     }
//! }
//! inferences.extend(timeline.finish());
//!
//! let slowest = inferences[0].workloads.iter().max_by_key(|workload| workload.duration_ns);
//! assert_eq!(slowest.unwrap().layer.as_deref(), Some("fc"));
//! ```

mod gaps;
mod joiner;
mod lru;
mod structure;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub use joiner::Timeline;

use super::wire::Guid;

/// The limits of a [`Timeline`]. Each table keeps at least its limit and at most twice that, and
/// forgets first what was not used for longest.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// Labels, networks, layers and their workloads, of each. Arm NN reports no unloading, so only
    /// this limit frees them. The default is 65,536.
    pub max_described: usize,
    /// Workloads that no network's description lists: Arm NN makes one for each input and output
    /// of each inference. The default is 4,096.
    pub max_loose_workloads: usize,
    /// Inferences in progress. Beyond it, the oldest is given out unfinished. The default is 1,024.
    pub max_open_inferences: usize,
    /// Workload executions in progress, events not yet explained, and records that came before the
    /// well-known labels, of each. The default is 65,536.
    pub max_open_records: usize,
    /// The longest label, in bytes. The default is 4,096; Arm NN stops at 4,071.
    pub max_label_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_described: 65_536,
            max_loose_workloads: 4096,
            max_open_inferences: 1024,
            max_open_records: 65_536,
            max_label_bytes: 4096,
        }
    }
}

/// One run of a network. Times are on the device's monotonic clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inference {
    /// Its own GUID.
    pub guid: Guid,
    /// The network that ran.
    pub network: Option<Guid>,
    /// The thread that started it.
    pub thread_id: u64,
    /// When it began.
    pub start_ns: u64,
    /// `None` if its end never arrived.
    pub duration_ns: Option<u64>,
    /// What it ran, by start time.
    pub workloads: Vec<Workload>,
}

/// One layer's share of an inference.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Workload {
    /// The layer's name. `None` if its network was never described.
    pub layer: Option<Arc<str>>,
    /// Tells layers with the same name apart.
    pub layer_guid: Option<Guid>,
    /// What ran it, such as `CpuRef`.
    pub backend: Option<Arc<str>>,
    /// When it began.
    pub start_ns: u64,
    /// `None` if its end never arrived.
    pub duration_ns: Option<u64>,
}

/// What a [`Timeline`] has joined, and what it could not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Records taken.
    pub records: u64,
    /// Inferences given out, unfinished ones included.
    pub inferences: u64,
    /// Those of them whose end never arrived.
    pub unfinished: u64,
    /// Descriptions of a network: one for each load, and again when the timeline comes on.
    pub networks: u64,
    /// Workloads given out without a layer's name.
    pub undescribed_workloads: u64,
    /// GUIDs that the device's counter skipped, other than to load a network or while the timeline
    /// was off. They are the only trace of packets that the device dropped. Judge it at the end,
    /// since a slower thread fills gaps. A second runtime in the same process also leaves gaps.
    /// [`Timeline::loss`] says what they mean.
    pub missing_guids: u64,
    /// Relationships, executions and inferences that lacked a record which they need.
    pub dropped_incomplete: u64,
    /// Labels, structure and open records that a limit of [`Config`] pushed out. That is how
    /// unloaded networks go, so it is no loss by itself. If one was needed later, that counts in
    /// `dropped_incomplete` or `undescribed_workloads`.
    pub dropped_over_limit: u64,
}

/// Why a stream lacks records, as far as its gaps tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The inferences ran, and Arm NN dropped their packets because the host read too slowly.
    FullSocket,
    /// Arm NN ran out of its 15 send buffers, and the application's calls threw.
    #[doc(alias = "BufferExhaustion")]
    NoSendBuffers,
    /// It may be either, or a second runtime in the same process has used the GUIDs.
    Unexplained,
}
