//! Notices that other ranks are in a collective that this one has not called.
//!
//! Their messages often come a little before our own call. So one is reported only once it has lain
//! for a while, during which no collective began or ended here.

use alloc::collections::BTreeSet;
use core::time::Duration;
use core::{fmt, mem};

use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::{Context, Rank};
use crate::support::Timers;

/// A message of a collective that this rank has not called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Stray {
    /// The collective, as far as its tag tells.
    pub kind: Kind,
    /// The sender, in `MPI_COMM_WORLD`.
    pub peer: Rank,
    /// Its communicator's id.
    pub context: Context,
}

pub(in crate::ompi::endpoint) struct StrayWatch {
    timeout: Duration,
    timer: Timers<()>,
    is_watching: bool,
    /// A collective has begun or ended since the timer started.
    was_busy: bool,
    /// Each kind is reported once, since a slow rank may be late for it in every round.
    reported: BTreeSet<Kind>,
}

impl StrayWatch {
    pub(super) fn new(timeout: Duration) -> Self {
        let (timer, reported) = (Timers::new(), BTreeSet::new());
        Self { timeout, timer, is_watching: false, was_busy: false, reported }
    }

    /// A message of a collective has found no receive.
    #[inline]
    pub(in crate::ompi::endpoint) fn watch(&mut self) {
        if !mem::replace(&mut self.is_watching, true) {
            self.was_busy = false;
            self.timer.start((), self.timeout);
        }
    }

    #[inline]
    pub(in crate::ompi::endpoint) fn resume(&mut self, now: Time) {
        self.timer.resume(now, |()| true);
    }

    #[inline]
    pub(in crate::ompi::endpoint) fn deadline(&self) -> Option<Time> {
        self.timer.next()
    }

    #[inline]
    pub(super) fn note_collective(&mut self) {
        self.was_busy = true;
    }

    /// If the timer has run out, it says whether this rank was busy with collectives meanwhile.
    #[inline]
    pub(super) fn expired(&mut self, now: Time) -> Option<bool> {
        if !self.is_watching {
            return None;
        }
        self.timer.expired(now)?;
        self.is_watching = false;
        Some(self.was_busy)
    }

    pub(super) fn is_news(&self, stray: &Stray) -> bool {
        !self.reported.contains(&stray.kind)
    }

    pub(super) fn mark_reported(&mut self, stray: &Stray) -> bool {
        self.reported.insert(stray.kind)
    }
}

impl fmt::Display for Stray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} has sent a message of {}", self.peer, self.kind)?;
        if self.context != Context::WORLD {
            write!(f, " in communicator {}", self.context)?;
        }
        f.write_str(", which this rank has not called")
    }
}
