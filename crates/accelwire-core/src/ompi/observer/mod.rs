//! Follows other processes' ob1 connections, and yields their messages and why they hang.
//!
//! Feed an [`Observer`] both directions of each connection, in the order in which the bytes
//! passed. It stores no payload. Each send ends in exactly one of [`Event::Message`],
//! [`Event::Stalled`] and [`Event::Incomplete`], as soon as that is known: nothing waits for its
//! turn in [`Message::sequence`]. Each [`Job`] has its ranks' totals and its [`Finding`]s.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::ompi::observer::{Config, Ending, Event, FindingKind, Observer, Side, Stage};
//! use accelwire_core::ompi::wire::ob1::{Envelope, Frame, Header, Hello, Layout};
//! use accelwire_core::ompi::wire::{ByteOrder, Handle};
//! use accelwire_core::ompi::{Context, Name, Rank, Tag};
//!
//! let mut observer = Observer::new(Config::default());
//! let link = observer.open();
//! for (side, rank) in [(Side::A, Rank(0)), (Side::B, Rank(1))] {
//!     let mut hello = Vec::new();
//!     Hello { name: Name { job: 7, rank } }.encode(ByteOrder::Little, &mut hello);
//!     observer.feed(link, side, Time(0), &hello, |_| {})?;
//! }
//!
//! // Rank 0 announces a large message, and rank 1 never answers.
//! let envelope = Envelope { context: Context::WORLD, source: Rank(0), tag: Tag(9), sequence: 1 };
//! let header = Header::Rendezvous { envelope, flags: 0, message_len: 1 << 20, send: Handle(1) };
//! let mut frame = Vec::new();
//! Frame::new(header, 0).encode(Layout::LITTLE, &mut frame);
//! observer.feed(link, Side::A, Time(5), &frame, |_| {})?;
//!
//! let mut stalled = Vec::new();
//! observer.close(link, |event| {
//!     if let Event::Stalled { message, .. } = event {
//!         stalled.push((message.tag, message.stage));
//!     }
//! });
//! assert_eq!(stalled, [(Tag(9), Stage::Unmatched)]);
//!
//! // The watch ended five seconds later.
//! let job = observer.job(7).expect("it was seen");
//! let findings = job.findings(Time(5_000_000_000), Ending::Closed);
//! assert_eq!((findings[0].kind, findings[0].ranks[0]), (FindingKind::StalledSend, Rank(1)));
//! # Ok::<(), accelwire_core::ompi::observer::Error>(())
//! ```

mod communicators;
mod connection;
mod counts;
mod event;
mod finding;
mod hang;
mod headers;
mod job;
mod jobs;
mod pair;
mod puts;
mod scope;
mod sends;
#[cfg(feature = "test-util")]
mod test_util;

use core::net::IpAddr;

use slab::Slab;

pub use event::{Event, Flow, Message, MessageId, Stage};
pub use finding::{Ending, Finding, FindingKind};
pub use job::{Activity, Job, LastSend, Traffic};

use super::Name;
use super::wire::{self, ob1::Layout};
use crate::Time;
use connection::Connection;
use jobs::Jobs;
use pair::Pairs;
use scope::Scope;

/// Settings of an [`Observer`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// How the observed build lays out its headers. The default is [`Layout::LITTLE`].
    pub layout: Layout,
    /// The most sends that may be under way at once. The default is 1,048,576.
    pub max_open_sends: usize,
    /// The most separate ranges in which one message may be under way. The default is 65,536.
    pub max_pieces: usize,
    /// How many jobs are remembered after their last link has closed. The default is 64.
    pub max_ended_jobs: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            layout: Layout::LITTLE,
            max_open_sends: 1 << 20,
            max_pieces: 1 << 16,
            max_ended_jobs: 64,
        }
    }
}

/// What an [`Observer`] has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Sends whose first frame was seen.
    pub sends: u64,
    /// Those that ended in [`Event::Message`].
    pub messages: u64,
    /// Those that ended in [`Event::Stalled`].
    pub stalled: u64,
    /// Those that ended in [`Event::Incomplete`].
    pub incomplete: u64,
    /// Those of the incomplete whose communicator was revoked, so that their data never moved.
    pub revoked: u64,
    /// Sequence numbers of `MPI_COMM_WORLD` that never came, though later ones did and no gap
    /// explains it. They took a link that was not fed.
    pub unseen_sends: u64,
    /// Frames that belong to no known send.
    pub dropped_orphan_frames: u64,
    /// Frames of one-sided communication, as from `MPI_Put` and `MPI_Get` in 5.0.
    pub one_sided_frames: u64,
    /// Their bodies: the data, and the headers and padding of that layer.
    pub one_sided_bytes: u64,
    /// Jobs that were forgotten, with their findings, because of [`Config::max_ended_jobs`].
    pub dropped_jobs: u64,
    /// Frames of other layers than ob1, which give no event. It includes `one_sided_frames`.
    pub dropped_other_frames: u64,
    /// Bytes that came when the start of a frame was not known.
    pub dropped_unframed_bytes: u64,
}

/// Why bytes could not be followed. The observer goes on as it does after a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not ob1 in the configured layout.
    #[error(transparent)]
    #[non_exhaustive]
    Wire {
        /// What is wrong with them.
        #[from]
        error: wire::Error,
    },
    /// [`Config::max_open_sends`] was reached.
    #[error("the job has too many sends under way at once; raise `max_open_sends`")]
    TooManySends,
    /// [`Config::max_pieces`] was reached.
    #[error("the job has a message under way in too many separate pieces; raise `max_pieces`")]
    TooManyPieces,
    /// The link has been closed.
    #[error("the caller fed a link after closing it")]
    Closed,
}

/// One observed connection. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    serial: u64,
    slot: usize,
}

/// An end of a connection. The caller picks which is which; it need not know who dialed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Side {
    /// One end.
    A,
    /// The other end.
    B,
}

/// Turns the bytes of any number of connections, from any number of jobs, into messages.
#[derive(Debug)]
pub struct Observer {
    config: Config,
    stats: Stats,
    connections: Slab<Connection>,
    opened: u64,
    pairs: Pairs,
    jobs: Jobs,
}

impl Observer {
    /// An observer that has seen nothing.
    pub fn new(config: Config) -> Self {
        let (stats, connections, pairs, jobs) = Default::default();
        Self { config, stats, connections, opened: 0, pairs, jobs }
    }

    /// Starts to follow a connection from its first byte.
    pub fn open(&mut self) -> Link {
        self.opened += 1;
        let link = Link { serial: self.opened, slot: self.connections.vacant_key() };
        self.connections.insert(Connection::new(link));
        link
    }

    /// Takes the next bytes that `from` sent, which passed at `now`.
    ///
    /// How a stream is cut into slices changes no message, except after a [`gap`](Self::gap).
    pub fn feed(
        &mut self,
        link: Link,
        from: Side,
        now: Time,
        bytes: &[u8],
        mut emit: impl FnMut(Event<'_>),
    ) -> Result<(), Error> {
        let (connection, pairs, mut scope) = self.parts(link, &mut emit).ok_or(Error::Closed)?;
        connection.feed(from, now, bytes, pairs, &mut scope)
    }

    /// As [`feed`](Self::feed) and then [`gap`](Self::gap), for a TCP segment whose last `missed`
    /// bytes were cut off. A stream that has lost its place resumes if `bytes` begins with a header.
    pub fn feed_truncated(
        &mut self,
        link: Link,
        from: Side,
        now: Time,
        bytes: &[u8],
        missed: u64,
        mut emit: impl FnMut(Event<'_>),
    ) -> Result<(), Error> {
        let (connection, pairs, mut scope) = self.parts(link, &mut emit).ok_or(Error::Closed)?;
        connection.resume_at_header(from, bytes, scope.config.layout);
        let fed = connection.feed(from, now, bytes, pairs, &mut scope);
        connection.gap(from, missed, pairs, &mut scope);
        fed
    }

    /// Notes that the next `len` bytes that `from` sent were missed. If there is no telling how
    /// many, pass [`u64::MAX`].
    ///
    /// A gap within one payload costs only that message. One that hides a header leaves every
    /// open send between the two ranks incomplete, and the stream resumes at the first slice
    /// that consists of whole frames and nothing else. So feed one TCP segment at a time.
    pub fn gap(&mut self, link: Link, from: Side, len: u64, mut emit: impl FnMut(Event<'_>)) {
        if let Some((connection, pairs, mut scope)) = self.parts(link, &mut emit) {
            connection.gap(from, len, pairs, &mut scope);
        }
    }

    /// Notes that the connection, or the watch on it, has ended. When the last link between two
    /// ranks is closed, the sends that are open between them have stalled.
    pub fn close(&mut self, link: Link, mut emit: impl FnMut(Event<'_>)) {
        if let Some((connection, pairs, mut scope)) = self.parts(link, &mut emit) {
            connection.close(pairs, &mut scope);
            self.connections.remove(link.slot);
        }
    }

    /// Who is at one end of an open link, once its hello has passed.
    pub fn name(&self, link: Link, side: Side) -> Option<Name> {
        self.connections.get(link.slot).filter(|found| found.link == link)?.name(side)
    }

    /// Says on which host a rank runs, once its hello has passed. It is optional: findings use it to
    /// tell a message that was never sent from one that took a path which is not watched.
    pub fn locate(&mut self, name: Name, host: IpAddr) {
        self.jobs.locate(name, host);
    }

    /// Says that every link between this rank's host and any other is fed. It is optional, too.
    pub fn watch_host_of(&mut self, name: Name) {
        self.jobs.member_mut(name).into_iter().for_each(|member| member.is_watched = true);
    }

    /// Says that a rank has left bytes unread for [`Finding::SHORTEST_WAIT`], up to its end. Only a
    /// rank outside MPI does, so this tells one that is stuck from those that wait for it in a receive.
    pub fn note_outside_mpi(&mut self, name: Name) {
        self.jobs.member_mut(name).into_iter().for_each(|member| member.is_outside_mpi = true);
    }

    /// Says that some link could not be fed, as its start was missed. Any job may then be
    /// [partly out of view](Job::out_of_view).
    pub fn miss_link(&mut self) {
        self.jobs.note_missed_link(None);
    }

    /// The latest run of the job with this id.
    pub fn job(&self, id: u32) -> Option<&Job> {
        self.jobs.get(id)
    }

    /// Every job that is remembered, in order of id.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter()
    }

    /// The counts so far.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    #[inline]
    fn parts<'a>(
        &'a mut self,
        link: Link,
        emit: &'a mut dyn FnMut(Event<'_>),
    ) -> Option<(&'a mut Connection, &'a mut Pairs, Scope<'a>)> {
        let connection = self.connections.get_mut(link.slot).filter(|found| found.link == link)?;
        let scope =
            Scope { config: &self.config, stats: &mut self.stats, jobs: &mut self.jobs, emit };
        Some((connection, &mut self.pairs, scope))
    }
}
