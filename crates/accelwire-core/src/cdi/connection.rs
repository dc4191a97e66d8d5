//! A whole transmitter or receiver whose caller is the fabric, and carries whole messages.
//!
//! These machines make every decision: the handshake and its probe, the send queue, streams,
//! lateness and closing. You own one UDP socket for the control channel, and one fabric endpoint
//! for each [`Link`]. They dereference to what a [`Fabric`] is given: [`Outgoing`] and [`Incoming`].
//!
//! | When | Call |
//! |---|---|
//! | [`Step::Open`] is done | `opened`, or `failed` |
//! | The fabric has room | [`Outgoing::next_message`], and send what it lends |
//! | A send has completed | [`Outgoing::completed`] |
//! | A message has come | [`Incoming::receive`] |
//! | The fabric breaks | `failed` |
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

use core::net::SocketAddrV4;
use core::ops::{Deref, DerefMut};

use super::probe::Link;
use super::transport::{self, End, Fabric, Machine};
pub use super::transport::{
    Config, Error, Event, Incoming, Message, MessageSize, Outgoing, PeerStats, QueueFull, SendId,
    Stats, Step,
};
use crate::{Failure, Time};

/// Sends payloads to one receiver, and reconnects by itself.
pub type Transmitter = transport::Transmitter<Caller>;

/// Receives payloads from every transmitter that calls one UDP port.
pub type Receiver = transport::Receiver<Caller>;

/// The fabric that leaves every step to the caller of `poll`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller;

impl<E> Fabric<E> for Caller {
    type Step = Step;

    fn serve(&mut self, _: &mut E, step: Step, _: Time) -> Option<Step> {
        Some(step)
    }
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        Self::over(Caller, local, receiver, config)
    }
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        Self::over(Caller, local, config)
    }
}

impl<E: End> Machine<E, Caller> {
    /// The link's endpoint broke or could not be opened. A [`Step::Close`] follows.
    pub fn failed(&mut self, link: Link, failure: Failure) {
        self.end.failed(link, failure);
    }
}

impl<E> Deref for Machine<E, Caller> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.end
    }
}

impl<E> DerefMut for Machine<E, Caller> {
    fn deref_mut(&mut self) -> &mut E {
        &mut self.end
    }
}
