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

mod budget;
mod buffers;
mod closing;
mod collectives;
mod commands;
mod config;
mod delay;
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
mod requests;
mod sequence;
pub mod shm;
mod tcp;
#[cfg(feature = "test-util")]
mod test_util;
mod unexpected;

use alloc::vec::Vec;
use core::fmt;

pub use self::buffers::RecvBuf;
pub use self::collectives::Stray;
pub use self::config::{Config, Stats};
pub use self::delay::{Delay, Stage};
pub use self::error::{Cause, Error, Rejection};
pub use self::event::{Event, Link, Status, Step};
use self::links::Links;
use self::mailbox::Mailbox;
use self::peers::Peers;
pub use self::requests::Request;
use self::tcp::{Connector, Parts};
use super::{Name, Rank};
use crate::Time;
use crate::support::Timers;

/// One rank of a job, with all its links, queues and posted buffers.
///
/// Ranks are those of `MPI_COMM_WORLD`, except in the context of a [`Communicator`](super::Communicator).
/// A peer that has gone stays gone.
pub struct Endpoint {
    name: Name,
    size: u32,
    now: Time,
    /// The caller can start nothing new. The peers are left once the collectives have ended.
    is_closing: bool,
    finished: bool,
    /// After `stop_waiting`, when sends that have no link yet fail.
    last_dials: Timers<()>,
    idle_destination: Option<Rank>,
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
            is_closing: false,
            finished: false,
            last_dials: Timers::new(),
            idle_destination: None,
            links: Links::new(config.linger_timeout, hash_key),
            mailbox: Mailbox::new(name.rank, size, &config, hash_key),
            connector: Connector::new(name, size, config.clone(), hash_key),
            peers: Peers::new(name.rank, size, config, hash_key),
            in_transit: Vec::new(),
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
    #[inline]
    pub fn stats(&self) -> Stats {
        let requests = &self.mailbox.requests;
        Stats {
            requests_ended: requests.total_ended(),
            requests_awaited: requests.awaited() as u64,
            results_waiting: requests.results() as u64,
            ..self.mailbox.stats
        }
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
            .field("is_closing", &self.is_closing)
            .field("links", &self.links.len())
            .field("matcher", &self.mailbox.matcher)
            .finish_non_exhaustive()
    }
}
