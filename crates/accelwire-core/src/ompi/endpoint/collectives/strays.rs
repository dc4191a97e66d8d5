//! Notices that other ranks are in a collective that this one has not called.
//!
//! Their messages often come a little before our own call. So one is reported only once it has lain
//! for a while, during which no collective began or ended here.
//!
//! A real rank's one-sided calls, files and spawning all begin with collectives, and show only so.

use alloc::collections::BTreeSet;
use core::fmt;
use core::time::Duration;

use crate::Time;
use crate::ompi::collective::{Error, Kind};
use crate::ompi::endpoint::{Endpoint, Stage};
use crate::ompi::{Context, Envelope, Rank};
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

/// While we wait in one collective, faster ranks may rightly be in the next. So there a stray must
/// lie this many times as long.
const PERIODS_IN_A_COLLECTIVE: u32 = 30;

pub(in crate::ompi::endpoint) struct StrayWatch {
    timeout: Duration,
    timer: Timers<()>,
    is_watching: bool,
    /// A collective has begun or ended since the timer started.
    was_busy: bool,
    /// How many times in a row the timer has run out without that.
    quiet_periods: u32,
    /// A stray was there when the timer last ran out, and may hold up our next collective.
    has_strays: bool,
    /// Each kind is reported once, since a slow rank may be late for it in every round.
    reported: BTreeSet<Kind>,
}

impl StrayWatch {
    pub(super) fn new(timeout: Duration) -> Self {
        let (timer, reported) = (Timers::new(), BTreeSet::new());
        let (is_watching, was_busy, has_strays) = (false, false, false);
        Self { timeout, timer, is_watching, was_busy, quiet_periods: 0, has_strays, reported }
    }

    /// A message of a collective has found no receive.
    #[inline]
    pub(in crate::ompi::endpoint) fn watch(&mut self) {
        if !self.is_watching {
            self.quiet_periods = 0;
            self.start_period();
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
        if self.has_strays {
            self.watch();
        }
        self.was_busy = true;
    }

    /// If so, ask [`is_due`](Self::is_due) about each stray.
    #[inline]
    pub(super) fn has_expired(&mut self, now: Time) -> bool {
        let has_expired = self.is_watching && self.timer.expired(now).is_some();
        if has_expired {
            (self.is_watching, self.has_strays) = (false, false);
            self.quiet_periods = if self.was_busy { 0 } else { self.quiet_periods + 1 };
        }
        has_expired
    }

    /// Whether to report a stray now. If it is too soon, the watch goes on.
    pub(super) fn is_due(&mut self, kind: Kind, is_in_collective: bool) -> bool {
        self.has_strays = true;
        if self.quiet_periods >= if is_in_collective { PERIODS_IN_A_COLLECTIVE } else { 1 } {
            return self.reported.insert(kind);
        }
        if is_in_collective || !self.reported.contains(&kind) {
            self.start_period();
        }
        false
    }

    fn start_period(&mut self) {
        (self.is_watching, self.was_busy) = (true, false);
        self.timer.start((), self.timeout);
    }
}

impl Endpoint {
    /// Fails each collective that waits for a rank which has gone on to another.
    ///
    /// A rank sends all of a blocking collective before anything of the next, and a communicator's
    /// messages keep their order. So what we wait for would have come before the stray.
    pub(super) fn fail_overtaken_collectives(&mut self) {
        let strays = self.strays();
        let stray_in_place_of = |awaited: Envelope| {
            Kind::of_tag(awaited.tag).filter(|&kind| kind != Kind::NonBlocking)?;
            strays.iter().find(|it| (it.peer, it.context) == (awaited.rank, awaited.context))
        };
        for slot in 0..self.mailbox.collectives.runs.len() {
            let run = &self.mailbox.collectives.runs[slot];
            let mut unmatched = run.transfers.iter().filter(|transfer| {
                transfer.request.and_then(|it| self.stage(it)) == Some(Stage::AwaitingMessage)
            });
            if run.is_active()
                && let Some(&stray) = unmatched.find_map(|it| stray_in_place_of(it.envelope))
            {
                let collectives = &mut self.mailbox.collectives;
                collectives.runs[slot].failure.get_or_insert(Error::OutOfStep { stray });
                collectives.wake(slot as u32);
            }
        }
    }
}

impl fmt::Display for Stray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} has sent a message of {}", self.peer, self.kind)?;
        if self.context != Context::WORLD {
            write!(f, " in communicator {}", self.context)?;
        }
        f.write_str(", which this rank has not called")?;
        f.write_str(match self.kind {
            Kind::NonBlocking => " (one-sided calls and files are not supported)",
            Kind::Bcast => " (spawning begins so too, and is not supported)",
            _ => "",
        })
    }
}
