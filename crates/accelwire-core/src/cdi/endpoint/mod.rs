//! A whole transmitter or receiver over plain UDP and TCP: [`connection`](super::connection) with
//! [`fabric`](super::fabric) as its fabric, so that an event loop drives one machine.
//!
//! You own one UDP socket for [`Channel::Control`], and one TCP socket for each [`Link`]. Each
//! handshake has a new link. A transmitter's is made by [`Step::Dial`]. A receiver's is a listener
//! from [`Step::Listen`] until it has accepted a connection, and that connection from then on;
//! the port is how the receiver knows whose packets these are.
//!
//! Sockets must not block. At [`Step::Wait`], sleep until a channel that has a `read_buf` is
//! readable, one whose `write_buf` is not empty is writable, or a listener has a caller.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::endpoint::{Channel, Config, Event, Receiver, Source, Step, Transmitter};
//! use accelwire_core::cdi::{probe::Link, wire::Metadata};
//!
//! let (tx_address, rx_address) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
//! let mut tx = Transmitter::new(tx_address, rx_address, Config::default());
//! let mut rx = Receiver::new(rx_address, Config::default());
//! let (mut tx_link, mut rx_link) = (Link(0), Link(0));
//!
//! // Stands for the network: what one end writes, the other reads.
//! macro_rules! carry {
//!     ($from:ident, $channel:ident, $address:ident => $to:ident, $link:ident) => {{
//!         let source = match $channel {
//!             Channel::Control => Source::Control($address),
//!             Channel::Link(_) => Source::Link($link),
//!         };
//!         let (bytes, room) = ($from.write_buf($channel), $to.read_buf(source.into()).unwrap());
//!         let n = bytes.len().min(room.len());
//!         room[..n].copy_from_slice(&bytes[..n]);
//!         $to.read_done(source, n);
//!         $from.write_done($channel, n);
//!     }};
//! }
//!
//! let payload = loop {
//!     match tx.poll(Time(0)) {
//!         Step::Event(Event::Up { .. }) => _ = tx.send(Metadata::default(), vec![7; 100_000]),
//!         Step::Write(channel) => carry!(tx, channel, tx_address => rx, rx_link),
//!         Step::Dial { link, .. } => {
//!             tx_link = link;
//!             assert!(rx.accept(rx_link, *tx_address.ip()));
//!         }
//!         Step::Event(_) | Step::Listen { .. } | Step::Close(_) | Step::Wait(_) => {}
//!     }
//!     match rx.poll(Time(0)) {
//!         Step::Event(Event::Payload { payload, .. }) => break payload,
//!         Step::Write(channel) => carry!(rx, channel, rx_address => tx, tx_link),
//!         Step::Listen { link, .. } => {
//!             rx_link = link;
//!             rx.listening(link, "10.0.0.2:5001".parse()?);
//!         }
//!         Step::Event(_) | Step::Dial { .. } | Step::Close(_) | Step::Wait(_) => {}
//!     }
//! };
//! assert_eq!(payload.data, vec![7; 100_000]);
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod outgoing;
mod receiver;
mod transmitter;

use core::net::SocketAddrV4;

pub use receiver::Receiver;
pub use transmitter::Transmitter;

pub use super::connection::{Config, Error, Event, PeerStats, QueueFull, SendId, Stats};
use super::probe::Link;
use crate::Time;

/// What `poll` asks of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// This channel has output. On [`Channel::Control`] it is one datagram, for `write_to`.
    Write(Channel),
    /// Start a TCP connection to this address, with `TCP_NODELAY`. If that fails, now or later,
    /// call [`Transmitter::link_lost`]. Only a transmitter asks for this.
    Dial {
        /// Its name from now on.
        link: Link,
        /// Where to connect to.
        address: SocketAddrV4,
    },
    /// Listen on a TCP port that this peer can reach, then call [`Receiver::listening`] or
    /// [`Receiver::link_lost`]. Only a receiver asks for this.
    Listen {
        /// Its name from now on.
        link: Link,
        /// The transmitter's control address.
        peer: SocketAddrV4,
    },
    /// Close this link's socket, if it has one. Every link ends with this step.
    Close(Link),
    /// There is nothing to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// One of an endpoint's sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    /// The UDP socket. Do not `connect` it: old releases answer from another port.
    Control,
    /// A TCP connection.
    Link(Link),
}

/// Where input came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The UDP socket, from this address.
    Control(SocketAddrV4),
    /// A TCP connection.
    Link(Link),
}

impl From<Source> for Channel {
    fn from(source: Source) -> Self {
        match source {
            Source::Control(_) => Self::Control,
            Source::Link(link) => Self::Link(link),
        }
    }
}

impl From<Link> for Channel {
    fn from(link: Link) -> Self {
        Self::Link(link)
    }
}

impl From<Link> for Source {
    fn from(link: Link) -> Self {
        Self::Link(link)
    }
}
