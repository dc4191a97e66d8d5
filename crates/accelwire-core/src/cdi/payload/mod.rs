//! Cuts payloads into packets and puts them together again.
//!
//! Make a new [`Cutter`] and a new [`Reassembler`] for each handshake, because payload numbers
//! start again at 0.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::payload::{Config, Cutter, Event, Reassembler, Step};
//! use accelwire_core::cdi::wire::{Layout, Metadata};
//!
//! let frame = vec![7; 20_000];
//! let mut cutter = Cutter::new(Layout::V2, Config::default());
//! cutter.start(Metadata { user_data: 42, ..Metadata::default() }, frame.len())?;
//! let mut messages = Vec::new();
//! while let Some((header, range)) = cutter.next_packet() {
//!     // A fabric that can gather sends these two without copying the frame.
//!     messages.push([header, &frame[range]].concat());
//! }
//!
//! let mut reassembler = Reassembler::new(Layout::V2, Config::default());
//! for message in messages.iter().rev() {
//!     reassembler.push(message)?;
//! }
//! let Step::Event(Event::Payload { payload, .. }) = reassembler.poll(Time(0)) else { panic!() };
//! assert_eq!((payload.metadata.user_data, payload.data), (42, frame));
//! # Ok::<(), accelwire_core::cdi::payload::Error>(())
//! ```

mod cutter;
mod partial;
mod pool;
mod reassembler;
mod reassemblers;

use alloc::vec::Vec;
use core::time::Duration;

pub use cutter::Cutter;
pub use reassembler::Reassembler;
pub(super) use reassemblers::Reassemblers;

use super::stream::Stream;
use super::wire::{self, Layout, Metadata};
use crate::Time;
use crate::support::Len;

/// Settings for cutting and for reassembly. The limits are for one peer, unless they say
/// otherwise.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The longest fabric message, with its prefix and header. Default 8961, as the SDK has it
    /// under `sockets`.
    pub max_message_bytes: usize,
    /// Room ahead of each header for a provider in `FI_MSG_PREFIX` mode, as on EFA. Default 0.
    pub prefix_bytes: usize,
    /// The longest payload. Default 256 MiB, which holds an 8K frame at 8 bytes a pixel.
    pub max_payload_bytes: usize,
    /// How far payload numbers may run ahead of the oldest payload that is not complete, before
    /// that one is given up. The numbers' width caps it at 64 in layout 1 and 16384 in layout 2.
    /// Default 4096.
    pub max_open_payloads: usize,
    /// The most bytes held of payloads that cannot be delivered yet, before the oldest is given
    /// up. Default 512 MiB.
    pub max_buffered_bytes: usize,
    /// How long a complete payload waits for earlier ones, before those are given up. Default 500 ms.
    pub hold_timeout: Duration,
    /// The most memory that a receiver holds for such payloads of all its peers together. A payload
    /// that does not fit waits at its first packet. On plain UDP, the peer that holds the most
    /// loses its oldest instead. Default 2 GiB.
    pub max_total_buffered_bytes: usize,
    /// How many streams' formats a receiver remembers. Default 1024.
    pub max_streams: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_message_bytes: 8961,
            prefix_bytes: 0,
            max_payload_bytes: 256 << 20,
            max_open_payloads: 4096,
            max_buffered_bytes: 512 << 20,
            hold_timeout: Duration::from_millis(500),
            max_total_buffered_bytes: 2 << 30,
            max_streams: 1024,
        }
    }
}

/// A whole payload, such as one video frame.
#[derive(Clone, derive_more::Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Payload {
    /// Counts from 0 after each handshake. Unlike the number on the wire, it does not wrap.
    pub number: u64,
    /// What travelled with it.
    pub metadata: Metadata,
    /// Its bytes.
    #[debug("{:?}", Len(data))]
    pub data: Vec<u8>,
    /// Its stream and that stream's format, if its extra data is that of an AVM connection.
    pub stream: Option<Stream>,
    /// How long it took from its first packet to its delivery. A [`Reassembler`] alone is not told
    /// when packets come, and gives zero.
    pub transfer_time: Duration,
    /// Whether it was delivered before, and sent again because a broken connection lost its
    /// confirmation. That is judged by its sender, stream, `user_data`, time stamp, length, and
    /// first and last bytes, and only at the start of a connection.
    pub repeated: bool,
}

impl Payload {
    /// Whether its `transfer_time` is over its `max_latency_us`.
    pub fn is_late(&self) -> bool {
        is_late(self.transfer_time, self.metadata.max_latency_us)
    }
}

/// The SDK's rule, in which 0 means no limit.
pub(super) fn is_late(transfer_time: Duration, max_latency_us: u64) -> bool {
    max_latency_us != 0 && transfer_time > Duration::from_micros(max_latency_us)
}

/// Where a payload's next packets go if they are regular: each with `stride` bytes, or with what is
/// left at the payload's end.
pub(crate) struct Place<'a> {
    pub(super) layout: Layout,
    pub(super) payload_number: u16,
    pub(super) offset: usize,
    pub(super) stride: usize,
    pub(super) bytes: &'a mut [u8],
}

/// A run of payloads that will never be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The [`Payload::number`] of the first.
    pub number: u64,
    /// How many there are. It is above 1 only if nothing of them came.
    pub count: u64,
    /// Why.
    pub error: Error,
}

/// What [`Reassembler::poll`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// There is nothing to do until the next packet or this time.
    Wait(Option<Time>),
}

/// The fate of each payload, in number order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Every byte of it came.
    #[non_exhaustive]
    Payload {
        /// The payload.
        payload: Payload,
    },
    /// It cannot be completed.
    #[non_exhaustive]
    Lost {
        /// Which, and why.
        loss: Loss,
    },
}

/// Why a payload or a packet was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The header is not valid.
    #[error(transparent)]
    #[non_exhaustive]
    Malformed {
        /// The cause.
        #[from]
        source: wire::Error,
    },
    /// The packet is a probe message or a keep-alive, or does not say where its bytes belong.
    #[error("the sender's packet is not a piece of a payload")]
    NotData,
    /// Some of the packet's bytes came before.
    #[error("the packet came twice")]
    Duplicate,
    /// The packet's payload has been delivered or given up.
    #[error("the packet came too late")]
    Late,
    /// A packet reaches past the end of its payload.
    #[error("the sender's packet reaches past the end of its payload")]
    OutOfBounds,
    /// The payload is longer than [`Config::max_payload_bytes`], or than 65536 packets can hold.
    #[error(
        "a payload of {size} bytes is over the limit of {limit}; see max_payload_bytes and max_message_bytes"
    )]
    #[non_exhaustive]
    TooLarge {
        /// Its length.
        size: u64,
        /// The most that is allowed.
        limit: u64,
    },
    /// [`Config::max_message_bytes`] has no room for the first packet's header.
    #[error("max_message_bytes is too small for the payload's header")]
    NoRoom,
    /// Packets were still missing when the wait or the connection ended.
    #[error("some of its packets never came")]
    Incomplete,
    /// Packets were still missing at [`Config::max_open_payloads`], [`Config::max_buffered_bytes`]
    /// or [`Config::max_total_buffered_bytes`].
    #[error(
        "it was not complete when its room was needed; see max_open_payloads, max_buffered_bytes and max_total_buffered_bytes"
    )]
    Crowded,
}

impl Error {
    /// Whether a healthy sender and an ordinary network can cause this for a packet.
    pub(super) fn is_routine(&self) -> bool {
        matches!(self, Self::Duplicate | Self::Late)
    }
}

/// What a [`Reassembler`] has given out, and what it dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payloads delivered.
    pub payloads: u64,
    /// Payloads reported lost.
    pub dropped_payloads: u64,
    /// Packets that were not valid, came twice or came too late.
    pub dropped_packets: u64,
}
