//! A whole transmitter or receiver over a fabric that carries whole messages, such as libfabric.
//!
//! These machines make every decision: the handshake and its probe, the send queue, streams,
//! lateness and closing. You own one UDP socket for the control channel, and one fabric endpoint
//! for each [`Link`]. [`endpoint`](super::endpoint) is this with TCP as the fabric.
//!
//! | When | Call |
//! |---|---|
//! | [`Step::Open`] is done | `opened`, or `link_lost` |
//! | The fabric has room | [`Transmitter::next_message`], and send what it lends |
//! | A send has completed | [`Transmitter::completed`] |
//! | A message has come | [`Receiver::receive`] |
//! | The fabric breaks | `link_lost` |
//!
//! Poll again after any of these. A call about a link that is gone is ignored.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::connection::{Config, Event, MessageSize, Receiver, Step, Transmitter};
//! use accelwire_core::cdi::{probe::Link, wire::Gid, wire::Metadata};
//!
//! let (tx_address, rx_address) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
//! let mut tx = Transmitter::new(tx_address, rx_address, Config::default());
//! let mut rx = Receiver::new(rx_address, Config::default());
//! let size = MessageSize::new(8961, 0);
//! let (mut tx_link, mut rx_link, now) = (Link(0), Link(0), Time(0));
//!
//! // Stands for the UDP sockets.
//! macro_rules! carry {
//!     ($from:ident, $address:ident => $to:ident) => {{
//!         let n = $from.write_buf().len();
//!         $to.read_buf().unwrap()[..n].copy_from_slice($from.write_buf());
//!         $to.read_done(n, $address);
//!         $from.write_done(n);
//!     }};
//! }
//!
//! let payload = loop {
//!     match tx.poll(now) {
//!         Step::Event(Event::Up { .. }) => _ = tx.send(Metadata::default(), vec![7; 100_000]),
//!         Step::Write => carry!(tx, tx_address => rx),
//!         Step::Open { link, .. } => {
//!             tx_link = link;
//!             tx.opened(link, Gid([1; 32]), size);
//!         }
//!         Step::Event(_) | Step::Close(_) | Step::Wait(_) => {}
//!     }
//!     while let Some(message) = tx.next_message(tx_link, now) {
//!         let number = message.number;
//!         rx.receive(rx_link, &[message.header, message.data].concat(), now);
//!         tx.completed(tx_link, number);
//!     }
//!     match rx.poll(now) {
//!         Step::Event(Event::Payload { payload, .. }) => break payload,
//!         Step::Write => carry!(rx, rx_address => tx),
//!         Step::Open { link, .. } => {
//!             rx_link = link;
//!             rx.opened(link, Gid([2; 32]), size);
//!         }
//!         Step::Event(_) | Step::Close(_) | Step::Wait(_) => {}
//!     }
//! };
//! assert_eq!(payload.data, vec![7; 100_000]);
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod receiver;
mod repeats;
mod report;
mod send_queue;
mod stats;
mod transmitter;

use core::fmt;
use core::ops::Range;
use core::time::Duration;

pub use receiver::Receiver;
pub(super) use report::Reports;
pub use report::{Error, Event, QueueFull, SendId};
pub(super) use send_queue::{QueuedSend, SendQueue, Start};
pub(super) use stats::Meter;
pub use stats::{PeerStats, Stats};
pub use transmitter::Transmitter;

use super::payload;
use super::probe::{self, Link, Remote};
use crate::Time;
use crate::support::Len;

/// Settings for both roles. The default is safe with every SDK release.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// Timers, peers and names.
    pub probe: probe::Config,
    /// Sizes of messages and payloads. On TCP `prefix_bytes` is not used, and on another fabric its
    /// [`MessageSize`] counts instead of that and `max_message_bytes`.
    pub payload: payload::Config,
    /// The least time from the last payload to the goodbye of `shutdown`. An SDK's application
    /// learns of a packet after its fabric does, and a goodbye in between spoils that payload.
    /// Default 250 ms, fast 0.
    pub close_pause: Duration,
    /// If set, a payload that has waited for longer than this when its turn comes is not sent, and
    /// fails with [`Error::Stale`]. One that has begun is always finished.
    pub stale_after: Option<Duration>,
    /// With this many payloads pending, [`Transmitter::has_room`] is false and an adapter's
    /// `try_send` refuses more. Default 4096.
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

/// What `poll` asks of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// Send `write_buf` to `write_to` as one datagram.
    Write,
    /// Open a fabric endpoint for this peer, then call `opened` or `link_lost`.
    Open {
        /// Its name from now on.
        link: Link,
        /// The other end. A transmitter sends to its `gid`.
        remote: Remote,
    },
    /// Close that endpoint. Every link ends with this step.
    Close(Link),
    /// There is nothing to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// What a fabric's provider allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageSize {
    /// The longest message, with its prefix and header.
    pub max_message_bytes: usize,
    /// The room that the provider needs at the start of each message (`FI_MSG_PREFIX`).
    pub prefix_bytes: usize,
}

impl MessageSize {
    /// With each field as given.
    pub const fn new(max_message_bytes: usize, prefix_bytes: usize) -> Self {
        Self { max_message_bytes, prefix_bytes }
    }

    fn applied_to(self, config: payload::Config) -> payload::Config {
        let Self { max_message_bytes, prefix_bytes } = self;
        payload::Config { max_message_bytes, prefix_bytes, ..config }
    }
}

/// One fabric message to send: `header` and then `data`.
#[non_exhaustive]
pub struct Message<'a> {
    /// Names it in [`Transmitter::completed`]. A link's messages count from 0.
    pub number: u64,
    /// The provider's prefix and CDI's header, or a whole probe message.
    pub header: &'a [u8],
    /// A piece of a payload. It may be empty. It stays where it is until the message has completed
    /// or its link has ended.
    pub data: &'a [u8],
    /// Where `data` lies.
    pub(super) place: (SendId, Range<usize>),
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({}, {:?}, {:?})", self.number, Len(self.header), Len(self.data))
    }
}

/// The deadline for a `Wait`. One at the end of time is none.
pub(super) fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min().filter(|&time| time < Time(u64::MAX))
}
