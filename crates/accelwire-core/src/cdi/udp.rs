//! The SDK's plain `SOCKET` adapter: one data packet in each UDP datagram, and nothing else.
//!
//! There is no handshake, no retransmission and no way to know that anybody listens, so nothing
//! here claims to be connected. To transmit, send each packet of a [`cutter`] as one datagram.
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

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::net::{Ipv4Addr, SocketAddrV4};
use core::time::Duration;

use super::payload::{self, Cutter, Loss, Payload, Reassembler};
use super::timers::Timers;
use super::wire::Layout;
use crate::Time;

/// The longest datagram that the SDK sends or has room for.
const DATAGRAM_SIZE: usize = 1458;

/// Any UDP datagram fits, so none is ever cut short.
const READ_SIZE: usize = 1 << 16;

/// A cutter whose packets an SDK's `SOCKET` adapter reads. A payload can have up to 95 MB.
pub fn cutter() -> Cutter {
    Cutter::new(
        Layout::V1,
        payload::Config { max_message_bytes: DATAGRAM_SIZE, ..Default::default() },
    )
}

/// A receiver's settings.
#[derive(Clone, Debug)]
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
}

/// Receives payloads from everybody who sends to one UDP port.
pub struct Receiver {
    config: Config,
    input: Vec<u8>,
    arrived: Option<(usize, SocketAddrV4)>,
    peers: BTreeMap<SocketAddrV4, Reassembler>,
    holds: Timers<SocketAddrV4>,
    silences: Timers<SocketAddrV4>,
    events: VecDeque<Event>,
    stats: Stats,
}

impl Receiver {
    /// A receiver that has heard nobody.
    pub fn new(mut config: Config) -> Self {
        config.payload.prefix_bytes = 0;
        Self {
            config,
            input: vec![0; READ_SIZE],
            arrived: None,
            peers: BTreeMap::new(),
            holds: Timers::new(),
            silences: Timers::new(),
            events: VecDeque::new(),
            stats: Stats::default(),
        }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after `read_done`.
    pub fn poll(&mut self, now: Time) -> Step {
        if let Some((n, from)) = self.arrived.take() {
            match self.receive(n, from) {
                Ok(()) => self.report(from, now),
                Err(error) => self.refuse(from, error),
            }
        }
        loop {
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            } else if let Some(peer) = self.holds.expired(now) {
                self.report(peer, now);
            } else if let Some(peer) = self.silences.expired(now) {
                self.peers.entry(peer).and_modify(Reassembler::finish);
                self.report(peer, now);
                self.peers.remove(&peer);
            } else {
                return Step::Wait(self.holds.next().into_iter().chain(self.silences.next()).min());
            }
        }
    }

    /// Room for one datagram, or `None` until `poll` has taken the last one.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.arrived.is_none().then_some(&mut self.input)
    }

    /// A datagram of `n` bytes was read from `from`.
    pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        self.arrived = Some((n.min(READ_SIZE), from));
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    fn receive(&mut self, n: usize, from: SocketAddrV4) -> Result<(), Error> {
        if self.config.allowed.as_ref().is_some_and(|allowed| !allowed.contains(from.ip())) {
            return Err(Error::Stranger);
        }
        if let Some(reassembler) = self.peers.get_mut(&from) {
            reassembler.push(&self.input[..n])?;
        } else if self.peers.len() < self.config.max_peers {
            let mut reassembler = Reassembler::joining(Layout::V1, self.config.payload);
            reassembler.push(&self.input[..n])?;
            self.peers.insert(from, reassembler);
        } else {
            return Err(Error::TooManyPeers);
        }
        // Only a packet that counts is a sign of life, so a sender whose numbers have jumped is
        // soon forgotten and heard afresh.
        self.silences.start(from, self.config.silence_timeout);
        Ok(())
    }

    fn refuse(&mut self, from: SocketAddrV4, error: Error) {
        self.stats.dropped_packets += 1;
        if !matches!(&error, Error::Packet { source: error } if error.is_routine()) {
            self.events.push_back(Event::Dropped { from, error });
        }
    }

    fn report(&mut self, peer: SocketAddrV4, now: Time) {
        let Some(reassembler) = self.peers.get_mut(&peer) else { return };
        loop {
            match reassembler.poll(now) {
                payload::Step::Event(payload::Event::Payload { payload }) => {
                    self.stats.payloads += 1;
                    self.events.push_back(Event::Payload { peer, payload });
                }
                payload::Step::Event(payload::Event::Lost { loss }) => {
                    self.stats.dropped_payloads += loss.count;
                    self.events.push_back(Event::Lost { peer, loss });
                }
                payload::Step::Wait(deadline) => return self.holds.set(peer, deadline),
            }
        }
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("peers", &self.peers).finish_non_exhaustive()
    }
}
