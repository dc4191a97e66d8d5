//! The SDK's plain `SOCKET` adapter: one data packet in each UDP datagram, and nothing else.
//!
//! There is no handshake, no retransmission and no way to know that anybody listens, so nothing
//! here claims to be connected. A [`Transmitter`] queues payloads and paces their datagrams. To do
//! that yourself, send each packet of a [`cutter`] as one datagram.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::udp::{self, Config, Event, Receiver, Step};
//! use accelwire_core::cdi::wire::Metadata;
//!
//! let (frame, from) = (vec![7; 4000], "10.0.0.1:40000".parse()?);
//! let mut cutter = udp::cutter();
//! let mut receiver = Receiver::new(Config::default());
//! let mut delivered = Vec::new();
//!
//! cutter.start(Metadata::default(), frame.len())?;
//! while let Some((header, range)) = cutter.next_packet() {
//!     let datagram = [header, &frame[range]].concat();
//!     receiver.read_buf().unwrap()[..datagram.len()].copy_from_slice(&datagram);
//!     receiver.read_done(datagram.len(), from);
//!     while let Step::Event(Event::Payload { payload, .. }) = receiver.poll(Time(0)) {
//!         delivered.push(payload.data);
//!     }
//! }
//! assert_eq!(delivered, [frame]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod receiver;
mod transmitter;

use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};
use core::time::Duration;

pub use receiver::Receiver;
pub use transmitter::{TransmitStep, Transmitter, TransmitterConfig};

use super::payload::{self, Cutter, Loss, Payload};
use super::wire::Layout;
use crate::Time;

/// The longest datagram that the SDK sends or has room for.
const DATAGRAM_SIZE: usize = 1458;

/// A cutter whose packets an SDK's `SOCKET` adapter reads. A payload can have up to 95 MB.
pub fn cutter() -> Cutter {
    Cutter::new(Layout::V1, sizes())
}

fn sizes() -> payload::Config {
    payload::Config { max_message_bytes: DATAGRAM_SIZE, ..Default::default() }
}

/// A receiver's settings.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The limits for each sender. `prefix_bytes` and `max_message_bytes` are not used.
    pub payload: payload::Config,
    /// How many senders are heard at once. Default 256.
    pub max_peers: usize,
    /// If set, only these addresses are heard.
    pub allowed: Option<Vec<Ipv4Addr>>,
    /// A sender that has been silent for this long is forgotten, and its unfinished payloads are
    /// reported. Default 2 s.
    pub silence_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let silence_timeout = Duration::from_secs(2);
        Self { payload: Default::default(), max_peers: 256, allowed: None, silence_timeout }
    }
}

/// What [`Receiver::poll`] gives. A receiver never writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// There is nothing to do until input or this time.
    Wait(Option<Time>),
}

/// News. A sender's payload numbers start at the first one that was seen of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A whole payload.
    #[non_exhaustive]
    Payload {
        /// Who sent it.
        peer: SocketAddrV4,
        /// The payload.
        payload: Payload,
    },
    /// Payloads that cannot be completed.
    #[non_exhaustive]
    Lost {
        /// Who sent them.
        peer: SocketAddrV4,
        /// Which, and why.
        loss: Loss,
    },
    /// A datagram was refused, and changed nothing.
    #[non_exhaustive]
    Dropped {
        /// Its source.
        from: SocketAddrV4,
        /// What was wrong with it.
        error: Error,
    },
}

/// Why a datagram was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not a piece of a payload.
    #[error(transparent)]
    #[non_exhaustive]
    Packet {
        /// The cause.
        #[from]
        source: payload::Error,
    },
    /// Its source is not in [`Config::allowed`].
    #[error("the sender's address is not among those allowed")]
    Stranger,
    /// [`Config::max_peers`] others are sending.
    #[error("the receiver is full; raise max_peers to hear more senders")]
    TooManyPeers,
}

/// Counts since the receiver was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payloads delivered.
    pub payloads: u64,
    /// Payloads reported in [`Event::Lost`].
    pub dropped_payloads: u64,
    /// Datagrams that were refused, came twice or came too late.
    pub dropped_packets: u64,
    /// Those of `payloads` that took longer than their `max_latency_us`.
    pub late_payloads: u64,
}
