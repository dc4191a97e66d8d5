//! The application's end of a connection, so that a Rust program can report counters and spans
//! to a profiler. Given the same facts, it writes the bytes that Arm NN writes.
//!
//! Timestamps are nanoseconds on one monotonic clock of the caller's choice.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::armnn::device::{Config, Device, Event, Layer, Step};
//! use accelwire_core::armnn::wire::{Directory, Metadata};
//!
//! let mut device = Device::new(Metadata::default(), Directory::default(), Config::default())?;
//! let blur = device.new_guid();
//! let thread_id = 1;
//! let network = device.load_network(vec![Layer::new(blur, "blur", "Rust")], thread_id, 0)?;
//!
//! // The host's acknowledgement arrives.
//! device.read_buf().unwrap()[..8].copy_from_slice(&[0, 0, 1, 0, 0, 0, 0, 0]);
//! device.read_done(8);
//! assert_eq!(device.poll(Time(0)), Step::Event(Event::Acknowledged));
//!
//! device.report_inference(network, thread_id, 1_000..9_000, &[(blur, 2_000..8_000)])?;
//! assert_eq!(device.poll(Time(0)), Step::Write);
//! # Ok::<(), accelwire_core::armnn::device::Error>(())
//! ```

mod counters;
mod encoder;
mod machine;
mod network;
#[cfg(feature = "test-util")]
mod test_util;

use core::time::Duration;

pub use machine::Device;
pub use network::Layer;

use super::framing;
use super::wire::{self, ByteOrder, CounterId, Guid, Kind, Selection};
use crate::{Failure, Time};

/// The settings of a [`Device`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The size limits for the host's commands.
    pub framing: framing::Config,
    /// The order of the stream. The default is little-endian, which every host reads.
    pub byte_order: ByteOrder,
    /// Whether the timeline is on before the host asks for it. The default is yes.
    pub timeline: bool,
    /// The time between repeats of the metadata, until it is acknowledged. The default is 1 s.
    pub metadata_interval: Duration,
    /// The shortest sampling period that a host can select. The default is 10 ms, as in Arm NN.
    /// Less than 1 ms counts as 1 ms.
    pub min_sample_interval: Duration,
    /// While this much output waits for a slow host, reports and replies are dropped, each whole,
    /// and counted, and the connection ends with [`Error::Undelivered`]. The default is 16 MiB.
    pub max_queued_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            framing: framing::Config { buffer_bytes: 4096, ..framing::Config::default() },
            byte_order: ByteOrder::Little,
            timeline: true,
            metadata_interval: Duration::from_secs(1),
            min_sample_interval: Duration::from_millis(10),
            max_queued_bytes: 16 << 20,
        }
    }
}

/// What the caller must do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Take note of this.
    Event(Event),
    /// Write [`write_buf`](Device::write_buf).
    Write,
    /// Sleep until there is input, room to write or a command, or until this time.
    Wait(Option<Time>),
    /// Close the socket. Every later `poll` says the same.
    Close(Result<(), Error>),
}

/// News from the host, or from the clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The host has accepted us, and reports now reach it.
    Acknowledged,
    /// The host has turned the timeline on or off.
    #[non_exhaustive]
    Timeline {
        /// Its new state.
        on: bool,
    },
    /// The host has replaced the selection.
    #[non_exhaustive]
    Selection {
        /// What will be sampled: known counters only, sorted.
        selection: Selection,
    },
    /// Read the selected counters and call [`Device::report_counters`].
    SampleDue,
    /// A command was unknown, unsupported or before the acknowledgement.
    #[non_exhaustive]
    Skipped {
        /// Its family and id.
        kind: Kind,
    },
}

/// What went wrong. `Framing`, `Socket` and `Undelivered` come at the connection's end. The others
/// are the caller's mistakes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The host's stream was cut, or a command too long.
    #[error("the host's commands cannot be read: {error}")]
    #[non_exhaustive]
    Framing {
        /// The fault and its position.
        error: framing::Error,
    },
    /// A value does not fit the protocol.
    #[error("cannot report this: {error}")]
    #[non_exhaustive]
    Encode {
        /// Why not.
        error: wire::Error,
    },
    /// A packet would exceed the `max_data_length` of our metadata.
    #[error("a packet of {size} bytes is too large; shorten it or raise `max_data_length`")]
    #[non_exhaustive]
    PacketTooLarge {
        /// Its size, header included.
        size: usize,
    },
    /// A counter would make Arm's host hang up.
    #[error(
        "counter {} shares its id or name with another, or names hardware or a set that the \
         directory does not list exactly once; correct the directory", uid.0
    )]
    #[non_exhaustive]
    BadCounter {
        /// The counter.
        uid: CounterId,
    },
    /// A GUID is not that of a loaded network, or of one of its layers.
    #[error("GUID {} is no loaded network or layer of it; load the network first", guid.0)]
    #[non_exhaustive]
    NotLoaded {
        /// The GUID.
        guid: Guid,
    },
    /// A socket call failed, other than because the host had left.
    #[error(transparent)]
    #[non_exhaustive]
    Socket {
        /// What [`Device::failed`] was told.
        failure: Failure,
    },
    /// The connection has ended, and some reports that were taken did not reach the host.
    #[error(
        "the profiler did not get everything: {dropped} reports were dropped as it read too slowly, \
         and {unsent_bytes} bytes were unsent at the end; flush more often, or raise \
         `max_queued_bytes`"
    )]
    #[non_exhaustive]
    Undelivered {
        /// How many met [`Config::max_queued_bytes`].
        dropped: u64,
        /// What was still queued when the host left, or at [`Device::abort`].
        unsent_bytes: u64,
    },
}

/// What a [`Device`] has done, and what it dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Commands read.
    pub commands: u64,
    /// Bytes queued for the host.
    pub bytes: u64,
    /// Commands that gave [`Event::Skipped`].
    pub dropped_commands: u64,
    /// Reports that the host had not asked for.
    pub dropped_unwanted: u64,
    /// Reports and replies that met [`Config::max_queued_bytes`].
    pub dropped_queue_full: u64,
    /// Queued bytes that the host left too early to receive.
    pub dropped_unsent_bytes: u64,
}
