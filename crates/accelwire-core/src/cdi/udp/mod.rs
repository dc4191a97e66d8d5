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
use core::net::Ipv4Addr;
use core::time::Duration;

pub use receiver::Listening;
pub use transmitter::{Pacing, TransmitterConfig};

use super::payload::{self, Cutter};
use super::transport;
pub use super::transport::{Error, Event, Stats};
use super::wire::Layout;
use crate::Time;

/// Sends payloads as paced datagrams. It cannot know whether they arrive.
pub type Transmitter = transport::Transmitter<Pacing>;

/// Receives payloads from everybody who sends to one UDP port. A sender's payload numbers start at
/// the first one that was seen of it.
pub type Receiver = transport::Receiver<Listening>;

/// What a [`Transmitter`]'s `poll` gives. It never reads.
pub type TransmitStep = crate::Step<Event>;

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

/// What a [`Receiver`]'s `poll` gives. A receiver never writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// There is nothing to do until input or this time.
    Wait(Option<Time>),
}
