//! A whole rank: it connects to its peers, sends, matches and receives.
//!
//! Give commands at any time. Then [`poll`](Endpoint::poll), and do as each [`Step`] says until it
//! says to wait. Sockets must be non-blocking. While waiting, watch your listener, read each link
//! that has a [`read_buf`](Endpoint::read_buf), and write each that has a
//! [`write_buf`](Endpoint::write_buf). Every buffer comes back in exactly one event.
//!
//! Here two ranks are joined through memory:
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::ompi::endpoint::{Config, Endpoint, Event, Link, Step};
//! use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
//!
//! let rank = |n| Endpoint::new(Name { job: 1, rank: Rank(n) }, 2, 0x5eed, Config::default());
//! let (mut ours, mut theirs) = (rank(0), rank(1));
//! ours.send(Envelope::new(Rank(1), Tag(7)), b"hello".to_vec());
//! theirs.receive(Pattern::ANY, vec![0; 100]);
//!
//! let (buf, status) = loop {
//!     match ours.poll(Time(0)) {
//!         Step::Dial { .. } => assert_eq!(theirs.accept(), Link(0)),
//!         Step::Write(link) => {
//!             let (output, room) = (ours.write_buf(link), theirs.read_buf(link).unwrap());
//!             let n = output.len().min(room.len());
//!             room[..n].copy_from_slice(&output[..n]);
//!             theirs.read_done(link, n);
//!             ours.write_done(link, n);
//!         }
//!         Step::Event(Event::Received { buf, result, .. }) => break (buf, result?),
//!         Step::Event(_) | Step::CloseOutput(_) | Step::Close(_) => {}
//!         Step::Wait(_) => std::mem::swap(&mut ours, &mut theirs),
//!     }
//! };
//! assert_eq!(&buf[..status.len as usize], b"hello");
//! assert_eq!(status.envelope, Envelope::new(Rank(0), Tag(7)));
//! # Ok::<(), accelwire_core::ompi::endpoint::Error>(())
//! ```

mod closing;
mod config;
mod connecting;
mod driving;
mod encoder;
mod error;
mod event;
mod link;
mod mailbox;
mod outgoing;
mod peer;

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::fmt;

pub use self::config::{Config, Stats};
use self::connecting::Timer;
pub use self::error::{Cause, Error, Rejection};
use self::event::Place;
pub use self::event::{Event, Link, Request, Stage, Status, Step};
use self::link::{LinkState, Phase};
use self::mailbox::{Held, Mailbox};
use self::peer::Peer;
use super::reassembly::Token;
use super::{Envelope, Name, Pattern, Rank};
use crate::Time;
use crate::support::{KeyedMap, keyed_map};

/// One rank of a job, with all its links, queues and posted buffers.
///
/// Ranks are those of `MPI_COMM_WORLD`, in every context. A peer that has gone stays gone.
pub struct Endpoint {
    name: Name,
    size: u32,
    hash_key: u64,
    config: Config,
    now: Time,
    life: Life,
    requests: u64,
    mailbox: Mailbox,
    /// The ranks that we have had to do with, and that have not gone.
    peers: KeyedMap<Rank, Peer>,
    gone: KeyedMap<Rank, Cause>,
    links: KeyedMap<Link, LinkState>,
    next_link: u64,
    /// The accepted links that have sent no hello yet, oldest first.
    nameless: BTreeSet<Link>,
    paused: BTreeSet<Link>,
    timers: BTreeSet<(Time, Timer)>,
    to_read: VecDeque<Link>,
    to_tend: VecDeque<Rank>,
    /// Dials and closes.
    duties: VecDeque<Step>,
    to_write: VecDeque<Link>,
    /// Carries messages to our own rank from the output of its link to the input.
    in_transit: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Running,
    ShuttingDown,
    Finished,
}

impl Endpoint {
    /// The rank `name` of a job that has `size` ranks. It dials a peer at the first send to it.
    ///
    /// Peers choose tags, so `hash_key` should be a number that they cannot guess.
    pub fn new(name: Name, size: u32, hash_key: u64, config: Config) -> Self {
        Self {
            name,
            size,
            hash_key,
            config,
            now: Time(0),
            life: Life::Running,
            requests: 0,
            mailbox: Mailbox::new(hash_key),
            peers: keyed_map(hash_key),
            gone: keyed_map(hash_key),
            links: keyed_map(hash_key),
            next_link: 0,
            nameless: BTreeSet::new(),
            paused: BTreeSet::new(),
            timers: BTreeSet::new(),
            to_read: VecDeque::new(),
            to_tend: VecDeque::new(),
            duties: VecDeque::new(),
            to_write: VecDeque::new(),
            in_transit: Vec::new(),
        }
    }

    /// Sends all of `buf`, to any rank including this one. It ends with [`Event::Sent`].
    ///
    /// Up to about 64 KiB goes at once. More waits for a matching receive.
    #[inline]
    pub fn send(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.start_send(to, buf, false)
    }

    /// As [`send`](Self::send), but it ends only after a receive has matched it: `MPI_Ssend`.
    pub fn send_synchronous(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.start_send(to, buf, true)
    }

    /// Receives one message of up to `buf.len()` bytes. It ends with [`Event::Received`].
    #[inline]
    pub fn receive(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.requests += 1;
        let (request, token) = self.mailbox.add(self.requests, buf);
        if self.life != Life::Running {
            self.mailbox.fail(token, Error::ShutDown);
        } else if let Some((envelope, held)) = self.mailbox.matcher.match_receive(pattern) {
            self.deliver(envelope, held, token);
        } else if let Some(error) = self.obstacle(pattern.source) {
            self.mailbox.fail(token, error);
        } else {
            self.mailbox.post(token, pattern);
        }
        self.retry_paused();
        request
    }

    /// The message that a receive would get now, if any. It is an error if none can ever come.
    ///
    /// No event announces such a message, so probe again at each [`Step::Wait`].
    pub fn probe(&self, pattern: Pattern) -> Result<Option<Status>, Error> {
        let held = self.mailbox.matcher.probe(pattern);
        let held =
            held.map(|(envelope, held)| Status { envelope, len: held.arrival.message_len() });
        let mut paused = self.paused.iter().filter_map(|link| self.waiting_on(*link));
        match held.or_else(|| paused.find(|status| pattern.fits(status.envelope))) {
            None => self.obstacle(pattern.source).map_or(Ok(None), Err),
            found => Ok(found),
        }
    }

    /// Ends an unmatched receive with [`Error::Cancelled`], and says whether it did. As in MPI,
    /// sends and matched receives go on.
    pub fn cancel(&mut self, request: Request) -> bool {
        let (Place::Receive(slot), Some(Stage::AwaitingMessage)) =
            (request.place, self.stage(request))
        else {
            return false;
        };
        self.mailbox.fail(Token(slot as u64), Error::Cancelled);
        true
    }

    /// What a request waits for, or `None` if it has ended.
    pub fn stage(&self, request: Request) -> Option<Stage> {
        match request.place {
            Place::Receive(slot) => self.mailbox.stage(request, slot),
            Place::Send(rank, handle) => {
                let peer = self.peers.get(&rank)?;
                peer.outgoing.stage(request.number, handle, !peer.links.is_empty())
            }
            Place::Nowhere => None,
        }
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.name
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.mailbox.stats
    }

    #[inline]
    fn start_send(&mut self, to: Envelope, buf: Vec<u8>, synchronous: bool) -> Request {
        self.requests += 1;
        let number = self.requests;
        let error = match self.obstacle(Some(to.rank)) {
            Some(error) => error,
            None => match self.peer(to.rank) {
                &mut Peer { unwritable: Some(cause), .. } => Error::Peer { peer: to.rank, cause },
                peer => {
                    let request = peer.outgoing.send(number, to, buf, synchronous);
                    self.touch(to.rank);
                    return request;
                }
            },
        };
        let request = Request { number, place: Place::Nowhere };
        self.mailbox.sent(request, buf, Err(error));
        request
    }

    /// Why nothing more can pass between us and `rank`, or any rank if it is `None`.
    #[inline]
    fn obstacle(&self, rank: Option<Rank>) -> Option<Error> {
        match rank {
            _ if self.life != Life::Running => Some(Error::ShutDown),
            Some(rank) if rank.0 >= self.size => Some(Error::NoSuchRank { rank, size: self.size }),
            Some(peer) => self.gone.get(&peer).map(|&cause| Error::Peer { peer, cause }),
            None => self.is_deserted().then_some(Error::NoPeers),
        }
    }

    /// Every other rank has gone, and this one does not talk to itself.
    fn is_deserted(&self) -> bool {
        self.size > 1 && self.gone.len() as u64 + 1 == u64::from(self.size) && self.peers.is_empty()
    }

    fn deliver(&mut self, envelope: Envelope, held: Held, token: Token) {
        let (peer, len) = (envelope.rank, held.arrival.message_len());
        if let Some(sender) = self.peers.get_mut(&peer) {
            sender.deliver(held, token, &mut self.mailbox);
            self.touch(peer);
        } else if held.bytes.len() as u64 == len {
            self.mailbox.assign(token, Status { envelope, len });
            self.mailbox.store(token, 0, &held.bytes);
            self.mailbox.set_whole(token);
        } else {
            self.mailbox.fail(token, Error::Peer { peer, cause: self.gone[&peer] });
        }
    }

    /// The message at which a link is paused, if its turn has come.
    fn waiting_on(&self, link: Link) -> Option<Status> {
        let state = self.links.get(&link)?;
        let Phase::Open(rank) = state.phase else { return None };
        self.peers.get(&rank)?.due(state.connection.asking()?)
    }

    #[inline]
    fn peer(&mut self, rank: Rank) -> &mut Peer {
        let new = || Peer::new(self.name.rank, rank, &self.config, self.hash_key);
        self.peers.entry(rank).or_insert_with(new)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("name", &self.name)
            .field("size", &self.size)
            .field("life", &self.life)
            .field("links", &self.links.len())
            .field("matcher", &self.mailbox.matcher)
            .finish_non_exhaustive()
    }
}
