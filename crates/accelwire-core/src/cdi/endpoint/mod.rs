//! A whole transmitter or receiver over plain UDP and TCP: [`transport`] with the framing of
//! [`fabric`](super::fabric), so that an event loop drives one machine.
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
//!         _ => {}
//!     }
//!     match rx.poll(Time(0)) {
//!         Step::Event(Event::Payload { payload, .. }) => break payload,
//!         Step::Write(channel) => carry!(rx, channel, rx_address => tx, tx_link),
//!         Step::Listen { link, .. } => {
//!             rx_link = link;
//!             rx.listening(link, "10.0.0.2:5001".parse()?);
//!         }
//!         _ => {}
//!     }
//! };
//! assert_eq!(payload.data, vec![7; 100_000]);
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod output;
mod receiver;
mod transmitter;

use core::net::SocketAddrV4;

pub use receiver::Accepting;
pub use transmitter::Dialling;

use super::probe::Link;
use super::transport::{self, End, Sealed};
pub use super::transport::{Config, Error, Event, PeerStats, QueueFull, SendId, Stats};
use crate::support::forward;
use crate::{Driven, Failure, Operation, Time};

/// Sends payloads to one receiver, and reconnects by itself.
pub type Transmitter = transport::Transmitter<Dialling>;

/// Receives payloads from every transmitter that calls one UDP port.
pub type Receiver = transport::Receiver<Accepting>;

/// What `poll` asks of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// This channel has output. On [`Channel::Control`] it is one datagram, for `write_to`.
    Write(Channel),
    /// Start a TCP connection to this address, with `TCP_NODELAY`, as `accelwire_os::dial` does.
    /// If that fails, now or later, call `failed`. Only a transmitter asks for this.
    Dial {
        /// Its name from now on.
        link: Link,
        /// Where to connect to.
        address: SocketAddrV4,
    },
    /// Listen on a TCP port that this peer can reach, then call `listening` or `failed`.
    /// Only a receiver asks for this.
    Listen {
        /// Its name from now on.
        link: Link,
        /// The transmitter's control address.
        peer: SocketAddrV4,
    },
    /// Shut down the writing half of this link's socket, and go on reading it. That tells the
    /// transmitter that the link ends, behind its last confirmation. Only a receiver asks for this.
    CloseOutput(Link),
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

/// The I/O of both roles: the control channel's here, and a link's by the fabric's method.
macro_rules! channel_methods {
    ($($machine:ty),*) => {$(
        impl $machine {
            /// Room for the next read, or `None` if this channel must not be read now.
            pub fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
                match channel {
                    Channel::Control => self.end.port_mut().read_buf(),
                    Channel::Link(link) => self.fabric.read_buf(&self.end, link),
                }
            }

            /// See [`Driven::read_bufs`]. A receiver's large payloads then go straight into place.
            pub fn read_bufs<'a>(&'a mut self, channel: Channel, bufs: &mut [&'a mut [u8]]) -> usize {
                let Channel::Link(link) = channel else { return 0 };
                self.fabric.read_bufs(&mut self.end, link, bufs)
            }

            /// `n` bytes were read. On a link, 0 means that the stream has ended.
            #[track_caller]
            pub fn read_done(&mut self, source: Source, n: usize) {
                match source {
                    Source::Control(from) => self.end.port_mut().read_done(n, from),
                    Source::Link(link) => self.fabric.read_done(&mut self.end, link, n),
                }
            }

            /// What to write next on this channel. It may be empty.
            pub fn write_buf(&self, channel: Channel) -> &[u8] {
                match channel {
                    Channel::Control => self.end.port().write_buf(),
                    Channel::Link(link) => self.fabric.output(&self.end, link).next().unwrap_or(&[]),
                }
            }

            /// See [`Driven::write_bufs`]. 128 places are enough. A loop that writes these never has
            /// a payload copied.
            pub fn write_bufs<'a>(&'a self, channel: Channel, bufs: &mut [&'a [u8]]) -> usize {
                match channel {
                    Channel::Control => fill(bufs, [self.end.port().write_buf()].into_iter()),
                    Channel::Link(link) => fill(bufs, self.fabric.output(&self.end, link)),
                }
            }

            /// Where the control channel's next datagram goes.
            pub fn write_to(&self) -> Option<SocketAddrV4> {
                self.end.port().write_to()
            }

            /// `n` bytes were written. For a datagram that could not be sent, call it with 0.
            #[track_caller]
            pub fn write_done(&mut self, channel: Channel, n: usize) {
                match channel {
                    Channel::Control => self.end.port_mut().write_done(n),
                    Channel::Link(link) => self.fabric.write_done(&self.end, link, n),
                }
            }

            /// See [`Driven::failed`].
            pub fn failed(&mut self, channel: Channel, failure: Failure) {
                match (channel, failure.operation) {
                    (Channel::Control, _) => self.end.port_mut().failed(failure),
                    // Reading ends the link too, and first takes in what the peer had sent.
                    (_, Operation::Write) => {}
                    (Channel::Link(link), Operation::Read) => self.read_done(link.into(), 0),
                    (Channel::Link(link), _) => self.end.failed(link, failure),
                }
            }
        }

        impl Driven for $machine {
            type Step = Step;
            type Channel = Channel;
            type Source = Source;

            forward!(poll, resume, read_buf, read_done, write_buf, write_bufs, write_to);
            forward!(write_done, failed);

            fn read_bufs<'a>(&'a mut self, channel: Channel, bufs: &mut [&'a mut [u8]]) -> usize {
                self.read_bufs(channel, bufs)
            }
        }
    )*};
}

channel_methods!(Transmitter, Receiver);

fn fill<'a>(bufs: &mut [&'a [u8]], pieces: impl Iterator<Item = &'a [u8]>) -> usize {
    let pieces = pieces.filter(|piece| !piece.is_empty());
    bufs.iter_mut().zip(pieces).map(|(place, piece)| *place = piece).count()
}
