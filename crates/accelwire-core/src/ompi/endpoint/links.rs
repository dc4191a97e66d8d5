//! The table of links: which have input to parse, which have output to offer, which the
//! driver must dial or close, and when each times out.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use core::mem;
use core::time::Duration;

use super::delay::sorted;
use super::link::{End, LinkState, Phase};
use super::shm::Shared;
use super::{Cause, Link, Step};
use crate::Time;
use crate::ompi::Rank;
use crate::support::{KeyedMap, Timers, keyed_map};

pub(super) struct Links {
    pub shared: Option<Box<Shared>>,
    table: KeyedMap<Link, LinkState>,
    next: u64,
    /// The link to our own rank, which has no socket.
    own: Option<Link>,
    /// For the hello, or for the end of lingering.
    timers: Timers<Link>,
    pub linger_timeout: Duration,
    /// A link lingers only for the sends that succeeded, and not for our goodbye.
    pub has_stopped_waiting: bool,
    to_read: VecDeque<Link>,
    to_write: VecDeque<Link>,
    /// Dials and closes that the driver has yet to be told of.
    pub pending_steps: VecDeque<Step>,
    /// The closed links that carried sends, until the driver has had its say on them.
    closed: BTreeMap<Link, Closed>,
}

struct Closed {
    peer: Rank,
    cause: Cause,
    spare_len: u64,
    is_delivered: bool,
}

impl Links {
    pub(super) fn new(linger_timeout: Duration, hash_key: u64) -> Self {
        Self {
            shared: None,
            table: keyed_map(hash_key),
            next: 0,
            own: None,
            timers: Timers::new(),
            linger_timeout,
            has_stopped_waiting: false,
            to_read: VecDeque::new(),
            to_write: VecDeque::new(),
            pending_steps: VecDeque::new(),
            closed: BTreeMap::new(),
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

    /// A link through shared memory, which needs no hello and has no socket.
    pub(super) fn open_local(&mut self, rank: Rank, index: u32) -> Link {
        let link = self.add(Phase::Accepted);
        let state = self.state(link);
        state.open(rank);
        (state.local, state.used) = (Some(index), true);
        link
    }

    /// A link that is known not to be closed, and the shared memory if there is any.
    #[inline]
    pub(super) fn state_and_shared(&mut self, link: Link) -> (&mut LinkState, Option<&mut Shared>) {
        (self.table.get_mut(&link).expect("the link is not closed"), self.shared.as_deref_mut())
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

    pub(super) fn states(&self) -> impl Iterator<Item = &LinkState> {
        self.table.values()
    }

    pub(super) fn close(&mut self, link: Link) {
        let end = self.get(link).and_then(|state| state.end);
        self.close_for(link, end.map_or(Cause::Lost, End::cause));
    }

    pub(super) fn close_for(&mut self, link: Link, cause: Cause) {
        self.timers.stop(link);
        let Some(state) = self.table.remove(&link).filter(|_| !self.is_own(link)) else { return };
        if let (Some(shared), Some(index), Phase::Open(peer)) =
            (&mut self.shared, state.local, state.phase)
        {
            let is_delivered = shared.close(index, cause);
            self.closed.insert(link, Closed { peer, cause, spare_len: 0, is_delivered });
            return;
        }
        self.pending_steps.push_back(Step::Close(link));
        if let Phase::Open(peer) | Phase::Leaving(peer) | Phase::Lingering(peer) = state.phase
            && let Some(spare_len) = spare_len(&state)
        {
            let is_delivered = cause == Cause::Closed;
            self.closed.insert(link, Closed { peer, cause, spare_len, is_delivered });
        }
    }

    pub(super) fn close_all(&mut self, cause: Cause) {
        sorted(self.table.keys().copied()).into_iter().for_each(|link| self.close_for(link, cause));
    }

    /// The peer's host has acknowledged all but the last `len` bytes.
    pub(super) fn unacknowledged(&mut self, link: Link, len: u64) {
        if let Some(closed) = self.closed.get_mut(&link) {
            closed.is_delivered = len <= closed.spare_len;
        } else if let Some(state) = self.table.get_mut(&link) {
            state.written_since_send =
                spare_len(state).filter(|&spare| len > spare).and(state.written_since_send);
            let is_done =
                len == 0 || (self.has_stopped_waiting && state.written_since_send.is_none());
            if is_done && matches!(state.phase, Phase::Lingering(_)) {
                self.close(link);
            }
        }
    }

    /// A peer that may lack some of what we sent. Ask only once the driver has seen every close.
    #[inline]
    pub(super) fn next_unconfirmed(&mut self) -> Option<(Rank, Cause)> {
        while !self.closed.is_empty() {
            if let (_, Closed { peer, cause, is_delivered: false, .. }) = self.closed.pop_first()? {
                return Some((peer, cause));
            }
        }
        None
    }

    fn add(&mut self, phase: Phase) -> Link {
        let link = Link(self.next);
        self.next += 1;
        self.table.insert(link, LinkState::new(phase));
        link
    }
}

/// How much at the end of a link's stream belongs to no send that succeeded, unless all those have
/// arrived. TCP counts a half-close as one more byte.
fn spare_len(state: &LinkState) -> Option<u64> {
    Some(state.written_since_send? + u64::from(matches!(state.phase, Phase::Lingering(_))))
}
