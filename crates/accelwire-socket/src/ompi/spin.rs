//! How a blocking call spins before it sleeps.
//!
//! Waking a sleeping thread takes longer than a round trip, so a short spin pays when the answer
//! comes soon. A spin that finds nothing has one of two causes, and each has its cure:
//!
//! - The peer needs this very core. So the next spins yield after every look, as Open MPI does with
//!   `mpi_yield_when_idle`, for as long as another thread takes its turn.
//! - The peer is computing. So each such spin doubles the number of waits that go straight to sleep.

use std::time::Duration;
use std::{io, thread};

use accelwire_core::Time;
use accelwire_os::{Backoff, Clock};

/// A yield that takes longer has let another thread run.
const LONE_YIELD: Duration = Duration::from_nanos(1500);

/// After this many quick yields, assume that no other thread shares this CPU.
const YIELDS_WHILE_SHARED: u32 = 1024;

/// Each long yield puts that off by only this many, since an interrupt makes a long one too.
const YIELDS_PER_LONG_YIELD: u32 = 32;

/// A wait with no request serves no other peer, so it yields for no longer than this.
const LONGEST_GLANCE: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub(super) struct Spin {
    pub timeout: Duration,
    clock: Clock,
    backoff: Backoff,
    yields_left: u32,
}

/// The part of a wait that needs no request.
pub(super) struct Glance<'a> {
    spin: &'a mut Spin,
    looks: u32,
    may_yield: bool,
    /// Of its first yield.
    start: Option<Time>,
}

impl Glance<'_> {
    /// Whether to look once more.
    #[inline]
    pub(super) fn goes_on(&mut self) -> bool {
        self.looks = self.looks.saturating_sub(1);
        self.looks > 0 || (self.may_yield && self.spin.yields() && self.give_way())
    }

    fn give_way(&mut self) -> bool {
        let Self { spin, start, .. } = self;
        let before = spin.clock.now();
        if start.is_none() && !spin.backoff.may_spin() {
            return false;
        }
        let start = *start.get_or_insert(before);
        if before.since(start) >= LONGEST_GLANCE.min(spin.timeout) {
            return false;
        }
        let spent = spin.give_way(before).since(start);
        if spent >= spin.timeout {
            spin.ran_out(spent);
        }
        true
    }
}

impl Spin {
    pub(super) fn new(timeout: Duration, clock: Clock) -> Self {
        Self { timeout, clock, backoff: Backoff::default(), yields_left: 0 }
    }

    /// Whether another thread seems to need this core.
    #[inline]
    pub(super) fn yields(&self) -> bool {
        self.yields_left > 0
    }

    #[inline]
    pub(super) fn glance(&mut self, looks: u32, may_yield: bool) -> Glance<'_> {
        Glance { spin: self, looks, may_yield, start: None }
    }

    /// Calls `look` until it finds something, and says whether it did before it was time to sleep.
    #[inline]
    pub(super) fn run(
        &mut self,
        start: Time,
        deadline: Option<Time>,
        mut look: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<bool> {
        let is_late = |now| deadline.is_some_and(|deadline| deadline <= now);
        if self.timeout.is_zero() || is_late(start) || !self.backoff.may_spin() {
            return Ok(false);
        }
        let mut now = start;
        loop {
            let found = look()?;
            // If it is late only because we were preempted, the spin is not to blame.
            if now.since(start) >= self.timeout && (!found || self.yields_left > 0) {
                self.ran_out(now.since(start));
                return Ok(found);
            } else if found {
                self.backoff.ended(true);
                return Ok(true);
            } else if is_late(now) {
                return Ok(false);
            }
            now = self.clock.now();
            if self.yields_left > 0 {
                now = self.give_way(now);
            }
        }
    }

    fn give_way(&mut self, before: Time) -> Time {
        thread::yield_now();
        let now = self.clock.now();
        self.count_yield(now.since(before));
        now
    }

    fn count_yield(&mut self, took: Duration) {
        self.yields_left = match took > LONE_YIELD {
            true => (self.yields_left + YIELDS_PER_LONG_YIELD).min(YIELDS_WHILE_SHARED),
            false => self.yields_left.saturating_sub(1),
        };
    }

    fn ran_out(&mut self, spent: Duration) {
        // A yield to a thread that computes costs a whole time slice, so the next spin has none.
        let lost_a_slice = self.yields_left > 0 && spent / 2 > self.timeout;
        self.yields_left = if lost_a_slice { 0 } else { YIELDS_WHILE_SHARED };
        self.backoff.ended(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20,000 waits spin, if each spin has that outcome.
    fn count_spins(spin: &mut Spin, finds: bool) -> usize {
        let spins = |_: &u32| {
            let mut looked = false;
            let look = || {
                looked = true;
                Ok(finds)
            };
            spin.run(spin.clock.now(), None, look).unwrap();
            looked
        };
        (0..20_000).filter(spins).count()
    }

    #[test]
    fn fruitless_spins_become_rare_and_fruitful_ones_resume() {
        let mut spin = Spin::new(Duration::from_micros(10), Clock::new());
        assert!(count_spins(&mut spin, false) < 100);
        assert!(count_spins(&mut spin, true) > 15_000);
    }

    #[test]
    fn yielding_goes_on_beside_another_thread_but_not_for_interrupts() {
        let goes_on = |one_long_in: u32| {
            let mut spin = Spin::new(Duration::from_millis(1), Clock::new());
            spin.ran_out(spin.timeout);
            (0..10_000).all(|n| {
                spin.count_yield(if n % one_long_in == 0 { 10 * LONE_YIELD } else { LONE_YIELD });
                spin.yields_left > 0
            })
        };
        assert_eq!([1, 10, 100, 2000].map(goes_on), [true, true, false, false]);
    }
}
