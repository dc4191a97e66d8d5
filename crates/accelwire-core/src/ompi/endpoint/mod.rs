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

mod buffers;
mod collectives;
mod config;
mod connector;
mod dial;
mod driving;
mod encoder;
mod error;
mod event;
mod link;
mod links;
mod mailbox;
mod outgoing;
mod peer;
mod peers;
mod sequence;
#[cfg(feature = "test-util")]
mod test_util;
mod unexpected;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::panic::AssertUnwindSafe;

use self::buffers::{Payload, Target};
pub use self::collectives::Stray;
pub use self::config::{Config, Stats};
use self::connector::{Connector, Parts};
pub use self::error::{Cause, Error, Rejection};
use self::event::Place;
pub use self::event::{Event, Link, Request, Stage, Status, Step};
use self::links::Links;
use self::mailbox::Mailbox;
use self::outgoing::Mode;
use self::peers::Peers;
use super::reassembly::Token;
use super::{Context, Envelope, Name, Pattern, Rank};
use crate::Time;
use crate::support::SendBuf;

/// One rank of a job, with all its links, queues and posted buffers.
///
/// Ranks are those of `MPI_COMM_WORLD`, except in the context of a [`Communicator`](super::Communicator).
/// A peer that has gone stays gone.
pub struct Endpoint {
    name: Name,
    size: u32,
    now: Time,
    requests: u64,
    finished: bool,
    links: Links,
    connector: Connector,
    peers: Peers,
    mailbox: Mailbox,
    /// Carries messages to our own rank from the output of its link to the input.
    in_transit: Vec<u8>,
}

impl Endpoint {
    /// The rank `name` of a job that has `size` ranks. It dials a peer at the first send to it.
    ///
    /// Peers choose tags, so `hash_key` should be a number that they cannot guess.
    ///
    /// # Panics
    /// If our rank is not below `size`.
    #[track_caller]
    pub fn new(name: Name, size: u32, hash_key: u64, config: Config) -> Self {
        assert!(name.rank.0 < size, "{}", Error::NoSuchRank { rank: name.rank, size });
        Self {
            name,
            size,
            now: Time(0),
            requests: 0,
            finished: false,
            links: Links::new(config.linger_timeout, hash_key),
            mailbox: Mailbox::new(name.rank, size, &config, hash_key),
            connector: Connector::new(name, size, config.clone(), hash_key),
            peers: Peers::new(name.rank, size, config, hash_key),
            in_transit: Vec::new(),
        }
    }

    /// Sends all of `buf`, to any rank including this one. It ends with [`Event::Sent`].
    ///
    /// Up to about 64 KiB goes at once. More waits for a matching receive.
    #[inline]
    #[doc(alias = "MPI_Isend")]
    pub fn send(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.send_from_caller(to, buf.into(), false)
    }

    /// As [`send`](Self::send), but it ends only after a receive has matched it: `MPI_Ssend`.
    #[doc(alias = "MPI_Issend")]
    pub fn send_synchronous(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.send_from_caller(to, buf.into(), true)
    }

    /// As [`send`](Self::send), from any buffer: an `Arc<[u8]>`, a `Bytes`, a mapped file.
    ///
    /// `buf` is dropped when the send ends, and the event's buffer is empty.
    pub fn send_shared(&mut self, to: Envelope, buf: impl AsRef<[u8]> + Send + 'static) -> Request {
        self.send_from_caller(to, SendBuf::shared(buf), false)
    }

    /// Receives one message of up to `buf.len()` bytes. It ends with [`Event::Received`].
    #[inline]
    #[doc(alias = "MPI_Irecv")]
    pub fn receive(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.receive_for_caller(pattern, Target::Vec(buf))
    }

    /// Receives one message of any length up to [`max_resized_bytes`](Config::max_resized_bytes).
    ///
    /// `buf` comes back with exactly the message in it. Its memory is used if there is enough.
    pub fn receive_resized(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.receive_for_caller(pattern, Target::Resizing(buf))
    }

    /// As [`receive`](Self::receive), into memory that you can reach by other means, such as a slot
    /// of a pool. `buf` is dropped when the receive ends, and the event's buffer is empty.
    pub fn receive_shared(
        &mut self,
        pattern: Pattern,
        buf: impl AsMut<[u8]> + Send + Sync + 'static,
    ) -> Request {
        self.receive_for_caller(pattern, Target::Shared(AssertUnwindSafe(Box::new(buf))))
    }

    /// Drops the shared buffer of an unfinished request now. The request goes on with a copy, which
    /// comes back in its event.
    pub fn release_shared(&mut self, request: Request) {
        match request.place {
            Place::Receive(slot) => self.mailbox.detach(request.number, slot),
            Place::Send(rank, handle) => {
                if let Some(peer) = self.peers.get_mut(rank) {
                    peer.outgoing.detach(request.number, handle);
                }
            }
            Place::Collective(_) | Place::Nowhere => {}
        }
    }

    /// The message that a receive would get now, if any. It is an error if none can ever come.
    ///
    /// No event announces such a message, so probe again at each [`Step::Wait`].
    #[doc(alias = "MPI_Iprobe")]
    pub fn probe(&self, pattern: Pattern) -> Result<Option<Status>, Error> {
        let communicators = &self.mailbox.collectives.communicators;
        let pattern = communicators.world_pattern(pattern)?;
        let held = self.mailbox.probe_returned(pattern).or_else(|| {
            let (envelope, held) = self.mailbox.matcher.probe(pattern)?;
            Some(Status::unnumbered(envelope, self.mailbox.unexpected.message_len(held)))
        });
        match held.or_else(|| Some(self.mailbox.unexpected.blocking(pattern)?.1)) {
            None => self.peers.obstacle(pattern.source).map_or(Ok(None), Err),
            Some(found) => communicators.for_caller(Ok(found)).map(Some),
        }
    }

    /// Ends an unmatched receive with [`Error::Cancelled`], and says whether it did. As in MPI,
    /// sends and matched receives go on.
    #[doc(alias = "MPI_Cancel")]
    pub fn cancel(&mut self, request: Request) -> bool {
        let (Place::Receive(slot), Some(Stage::AwaitingMessage)) =
            (request.place, self.stage(request))
        else {
            return false;
        };
        self.mailbox.fail(Token(slot as u64), Error::Cancelled);
        true
    }

    /// Gives up on a request, as when its future is dropped. No event ends it, and its buffer is
    /// not given back. It returns `false` if you have already had that event, or abandoned it.
    ///
    /// A send goes on. A receive leaves no trace: a message that it has matched goes to the next
    /// receive that fits, ahead of any later one. But what did not fit the first buffer is lost,
    /// and a [shared](Self::receive_shared) buffer keeps a message that is already whole.
    #[doc(alias = "MPI_Request_free")]
    pub fn abandon(&mut self, request: Request) -> bool {
        if self.stage(request).is_none() {
            return self.mailbox.take_event(request).map(|event| self.put_back(event)).is_some();
        } else if self.mailbox.was_abandoned(request) {
            return false;
        }
        match request.place {
            Place::Receive(slot) => self.mailbox.abandon_receive(Token(slot as u64)),
            _ => self.mailbox.discard_result(request),
        }
        self.drop_returned_if_leaving();
        true
    }

    /// As [`abandon`](Self::abandon), for a request whose event you have had but not used.
    pub fn put_back(&mut self, event: Event) {
        self.mailbox.put_back(event);
        self.drop_returned_if_leaving();
    }

    /// Starts to leave the job. Keep driving until [`Event::Finished`].
    ///
    /// Unmatched receives are cancelled, unreceived messages dropped, and new requests refused.
    /// Sends and matched receives run to their end; [`stages`](Self::stages) says whom they wait
    /// for. Then each link says goodbye, without which Open MPI 5.0 takes a close for a crash.
    #[doc(alias = "MPI_Finalize")]
    pub fn shutdown(&mut self) {
        if !self.peers.is_leaving() {
            let (connector, mut parts) = self.connecting();
            parts.mailbox.fail_posted(Error::Cancelled);
            parts.peers.leave(parts.links, parts.mailbox);
            connector.reject_awaiting_hello(&mut parts);
        }
    }

    /// Leaves the job without waiting for anybody, also during a [`shutdown`](Self::shutdown).
    ///
    /// Every request ends with [`Error::Aborted`] and every link is closed, with no goodbye, so
    /// Open MPI 5.0 ends the whole job. [`Event::Finished`] comes before the next [`Step::Wait`].
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&mut self) {
        self.mailbox.fail_posted(Error::Aborted);
        self.shutdown();
        self.peers.abort(&mut self.mailbox);
        self.connector.forget_all();
        self.links.close_all();
    }

    /// What a request waits for, or `None` if it has ended.
    pub fn stage(&self, request: Request) -> Option<Stage> {
        match request.place {
            Place::Receive(slot) => self.mailbox.stage(request.number, slot),
            Place::Send(rank, handle) => {
                let peer = self.peers.get(rank)?;
                let stage = peer.outgoing.stage(request.number, handle, !peer.links.is_empty());
                stage.map(|stage| self.connector.explain(stage))
            }
            Place::Collective(_) => self.collective_stage(request),
            Place::Nowhere => None,
        }
    }

    /// What we wait for from each rank with which a transfer or a goodbye is under way, in order of
    /// rank. These are what hold up a [`shutdown`](Self::shutdown).
    pub fn stages(&self) -> Vec<Stage> {
        let stages = self.peers.stages().map(|stage| self.connector.explain(stage));
        let mut stages: Vec<Stage> =
            stages.chain(self.links.stages()).chain(self.awaited_in_collectives()).collect();
        stages.sort_by_key(Stage::peer);
        stages.dedup();
        stages
    }

    /// The ranks that have a [paused](Event::Paused) link, in order.
    pub fn paused_ranks(&self) -> Vec<Rank> {
        let mut ranks: Vec<Rank> = self.mailbox.unexpected.paused_ranks().collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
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

    fn drop_returned_if_leaving(&mut self) {
        if self.peers.is_leaving() {
            self.mailbox.drop_returned(None);
        }
    }

    #[inline]
    fn send_from_caller(&mut self, to: Envelope, buf: SendBuf, synchronous: bool) -> Request {
        match self.mailbox.collectives.communicators.destination(to) {
            Ok(translated) => {
                let (to, source) = translated.unwrap_or((to, self.name.rank));
                self.start_send(to, Payload::Caller(buf), Mode { source, synchronous })
            }
            Err(error) => self.refuse_send(Payload::Caller(buf), error),
        }
    }

    #[inline]
    fn receive_for_caller(&mut self, pattern: Pattern, target: Target) -> Request {
        match self.mailbox.collectives.communicators.world_pattern(pattern) {
            Ok(pattern) => self.start_receive(pattern, target),
            Err(error) => {
                self.requests += 1;
                let (request, token) = self.mailbox.add(self.requests, target);
                self.mailbox.fail(token, error);
                request
            }
        }
    }

    #[cold]
    fn refuse_send(&mut self, payload: Payload, error: Error) -> Request {
        self.requests += 1;
        let request = Request { number: self.requests, place: Place::Nowhere };
        self.mailbox.sent(request, payload, Err(error));
        request
    }

    /// `to` has the destination's rank in `MPI_COMM_WORLD`.
    #[inline]
    fn start_send(&mut self, to: Envelope, payload: Payload, mode: Mode) -> Request {
        self.requests += 1;
        match self.peers.for_sending(to.rank) {
            Ok(peer) => peer.send(self.requests, to, payload, mode),
            Err(error) => self.refuse_send(payload, error),
        }
    }

    /// `pattern` has the source's rank in `MPI_COMM_WORLD`.
    #[inline]
    fn start_receive(&mut self, pattern: Pattern, target: Target) -> Request {
        self.requests += 1;
        let Self { links, peers, mailbox, .. } = self;
        let (request, token) = mailbox.add(self.requests, target);
        if let Some(status) = mailbox.probe_returned(pattern) {
            mailbox.take_returned(status, token);
        } else if let Some(message) = mailbox.matcher.match_receive(pattern) {
            peers.deliver(message, token, links, mailbox);
        } else if let Some(error) = peers.obstacle(pattern.source) {
            mailbox.fail(token, error);
        } else if !(mailbox.unexpected.has_pauses()
            && peers.match_paused_link(pattern, token, links, mailbox))
        {
            mailbox.post(token, pattern);
        }
        request
    }

    /// Forgets a context's sequence numbers and drops its unreceived messages.
    fn restart_context(&mut self, context: Context) {
        self.peers.restart_context(context, &mut self.links, &mut self.mailbox);
    }

    #[inline]
    fn connecting(&mut self) -> (&mut Connector, Parts<'_>) {
        let Self { now, links, connector, peers, mailbox, .. } = self;
        (connector, Parts { now: *now, links, peers, mailbox })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("name", &self.name)
            .field("size", &self.size)
            .field("leaving", &self.peers.is_leaving())
            .field("links", &self.links.len())
            .field("matcher", &self.mailbox.matcher)
            .finish_non_exhaustive()
    }
}
