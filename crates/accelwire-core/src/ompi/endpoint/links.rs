//! The table of TCP connections: which have input to parse, which have output to offer, which the
//! driver must dial or close, and when each times out.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::link::{LinkState, Phase};
use super::{Link, Stage, Step};
use crate::Time;
use crate::ompi::reassembly::Connection;
use crate::ompi::{Dialect, Rank};
use crate::support::{KeyedMap, Timers, keyed_map};

pub(super) struct Links {
    table: KeyedMap<Link, LinkState>,
    next: u64,
    /// The link to our own rank, which has no socket.
    own: Option<Link>,
    /// For the hello, or for the end of lingering.
    timers: Timers<Link>,
    linger_timeout: Duration,
    to_read: VecDeque<Link>,
    to_write: VecDeque<Link>,
    /// Dials and closes that the driver has yet to be told of.
    pending_steps: VecDeque<Step>,
}

impl Links {
    pub(super) fn new(linger_timeout: Duration, hash_key: u64) -> Self {
        Self {
            table: keyed_map(hash_key),
            next: 0,
            own: None,
            timers: Timers::new(),
            linger_timeout,
            to_read: VecDeque::new(),
            to_write: VecDeque::new(),
            pending_steps: VecDeque::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub(super) fn get(&self, link: Link) -> Option<&LinkState> {
        self.table.get(&link)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, link: Link) -> Option<&mut LinkState> {
        self.table.get_mut(&link)
    }

    /// A link that is known not to be closed.
    #[inline]
    pub(super) fn state(&mut self, link: Link) -> &mut LinkState {
        self.get_mut(link).expect("the link is not closed")
    }

    #[inline]
    pub(super) fn is_own(&self, link: Link) -> bool {
        self.own == Some(link)
    }

    pub(super) fn accept(&mut self) -> Link {
        self.add(Phase::Accepted)
    }

    pub(super) fn dial(&mut self, peer: Rank, attempt: usize) -> Link {
        let link = self.add(Phase::Dialing(peer));
        self.pending_steps.push_back(Step::Dial { link, peer, attempt });
        link
    }

    pub(super) fn open_own(&mut self, rank: Rank) -> Link {
        let link = self.add(Phase::Accepted);
        self.state(link).open(rank);
        *self.own.insert(link)
    }

    /// Queues a link to be read.
    #[inline]
    pub(super) fn queue_read(&mut self, link: Link) {
        if self.get_mut(link).is_some_and(|state| !mem::replace(&mut state.queued, true)) {
            self.to_read.push_back(link);
        }
    }

    /// Queues a link's output to be offered.
    #[inline]
    pub(super) fn queue_write(&mut self, link: Link) {
        self.to_write.push_back(link);
    }

    #[inline]
    pub(super) fn next_to_read(&mut self) -> Option<(Link, Phase)> {
        loop {
            let link = self.to_read.pop_front()?;
            if let Some(state) = self.get_mut(link) {
                state.queued = false;
                return Some((link, state.phase));
            }
        }
    }

    #[inline]
    pub(super) fn next_to_write(&mut self) -> Option<Link> {
        self.to_write.pop_front()
    }

    #[inline]
    pub(super) fn next_step(&mut self) -> Option<Step> {
        self.pending_steps.pop_front()
    }

    /// Starts a link's timer, or starts it again.
    pub(super) fn start_timer(&mut self, link: Link, duration: Duration) {
        self.timers.start(link, duration);
    }

    pub(super) fn stop_timer(&mut self, link: Link) {
        self.timers.stop(link);
    }

    /// Every timer here waits on a peer, so none counts the caller's absence.
    #[inline]
    pub(super) fn resume(&mut self, now: Time) {
        self.timers.resume(now, |_| true);
    }

    #[inline]
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    #[inline]
    pub(super) fn next_expired(&mut self, now: Time) -> Option<(Link, Phase)> {
        let link = self.timers.expired(now)?;
        Some((link, self.state(link).phase))
    }

    /// Queues our goodbye on a link that has had our hello. Whatever it still brings is discarded.
    pub(super) fn leave(&mut self, link: Link, peer: Rank, dialect: Dialect) {
        if self.is_own(link) || self.state(link).write_failed {
            return self.close(link);
        }
        self.timers.stop(link);
        let state = self.state(link);
        state.phase = Phase::Leaving(peer);
        state.connection = Connection::new();
        dialect.encode_goodbye(state.outbox.tail());
        self.queue_write(link);
        self.queue_read(link);
    }

    /// Reads a link that we are leaving, or two ranks that leave together could block. It returns
    /// how many bytes it threw away.
    ///
    /// Input that meets a closed socket, be it only the peer's own goodbye, makes the kernel reset
    /// the connection and drop what it has not yet sent. So once our goodbye is written, the link
    /// lingers until the peer closes, or until `linger_timeout`.
    pub(super) fn discard_input(&mut self, link: Link) -> usize {
        let state = self.state(link);
        let dropped = state.inbox.take(usize::MAX).len();
        if state.end.is_some() || state.write_failed {
            self.close(link);
        } else if let (Phase::Leaving(peer), []) = (state.phase, state.outbox.data()) {
            state.phase = Phase::Lingering(peer);
            self.timers.start(link, self.linger_timeout);
            self.pending_steps.push_back(Step::CloseOutput(link));
        }
        dropped
    }

    /// What the links that we are leaving wait for.
    pub(super) fn stages(&self) -> impl Iterator<Item = Stage> {
        self.table.values().filter_map(|state| match state.phase {
            Phase::Leaving(peer) | Phase::Lingering(peer) => Some(Stage::Closing { peer }),
            _ => None,
        })
    }

    pub(super) fn close(&mut self, link: Link) {
        self.timers.stop(link);
        self.table.remove(&link);
        if !self.is_own(link) {
            self.pending_steps.push_back(Step::Close(link));
        }
    }

    pub(super) fn close_all(&mut self) {
        let mut links: Vec<Link> = self.table.keys().copied().collect();
        links.sort_unstable();
        links.into_iter().for_each(|link| self.close(link));
    }

    fn add(&mut self, phase: Phase) -> Link {
        let link = Link(self.next);
        self.next += 1;
        self.table.insert(link, LinkState::new(phase));
        link
    }
}
