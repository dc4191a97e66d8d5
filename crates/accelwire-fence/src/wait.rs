//! Waiting for all of some fences, or for any one.
//!
//! Every wait starts with one pass over all fences, 16 to a `poll()`, that does not sleep. It also
//! shows what kind of descriptor each one is.
//!
//! | Wait | Up to 16 | More |
//! |---|---|---|
//! | `wait_all` | Sleeps on all that may be sync files, but on only one of the eventfds, which cannot fail | Sleeps on one that is pending, then moves on through those that have finished meanwhile |
//! | `wait_any` | Sleeps on all | `epoll` |
//! | `Completions`, `FenceSet` | `epoll` | `epoll` |
//!
//! `wait_all` takes a large set in a scattered order, so it sleeps through most signals however they
//! come. `Completions` has to wake once for each.
//!
//! A timeout costs the kernel a timer for each sleep. A `timerfd` that stays armed would save a third of
//! that, for a descriptor in each thread. Only a signal could end a `poll()` that has no timeout at no
//! cost, and signals are not a library's to take.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::task::Poll;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::fence::{self, Set, State};
use accelwire_os::{Clock, Watch, earliest};

use crate::inspect::{self, FINISHED, FINISHED_AND_KIND};
use crate::poll::{BATCH, Batch, look_at_all};
use crate::watcher::Watcher;
use crate::{AsFence, Error};

/// A wait on a large set sleeps on one fence, so it must check now and then whether another has
/// failed. It first does after this long for each fence, then whenever it has lasted twice as long.
const FIRST_CHECK_PER_FENCE: Duration = Duration::from_millis(1);
const LATEST_FIRST_CHECK: Duration = Duration::from_secs(1);

/// Waits until every fence has signalled, or until `timeout` has passed (`None` is for ever).
///
/// This is TFLite's `WaitForAllFds`. No fences at all is success, and duplicates are fine. A signal
/// handler neither ends the wait nor lengthens it.
///
/// # Errors
///
/// A fence that failed, was abandoned or is a bad descriptor ends the wait while others may still
/// be pending; [`Completions`](crate::Completions) waits those out. With at most 16 pending, that
/// is noticed at once. With more, it may take 1 ms for each fence (a second at most) or as long
/// again as the wait had lasted, but never past the timeout.
#[doc(alias = "WaitForAllFds", alias = "sync_wait")]
#[inline]
pub fn wait_all<F: AsFence>(fences: &[F], timeout: Option<Duration>) -> Result<(), Error> {
    if let [fence] = fences
        && let Some(fd) = fence.as_fence().filter(|fd| fd.as_raw_fd() >= 0)
    {
        return wait_for_one(fd, fence.is_plain(), timeout);
    }
    wait_for_several(fences, timeout)
}

/// The commonest wait. It sleeps only once, so even a `Set`'s allocations would show in its cost.
#[inline]
fn wait_for_one(fd: BorrowedFd<'_>, plain: bool, timeout: Option<Duration>) -> Result<(), Error> {
    let mut timeout = Timeout::new(timeout);
    // The first look's bits stay, as they tell what kind of descriptor it is.
    let mut seen = inspect::poll_one(fd, FINISHED_AND_KIND, Some(Duration::ZERO))?;
    while !seen.has_finished() {
        if timeout.has_passed() {
            return Err(fence::Error::timed_out(0, 1).with_io());
        }
        seen = seen | inspect::poll_one(fd, FINISHED, timeout.left())?;
    }
    if seen.is_success() { Ok(()) } else { inspect::result(fd, plain, seen) }
}

fn wait_for_several<F: AsFence>(fences: &[F], timeout: Option<Duration>) -> Result<(), Error> {
    let mut timeout = Timeout::new(timeout);
    let (mut set, mut batch) = if fences.len() <= BATCH {
        let Some(unfinished) = Batch::first_look(fences)? else { return Ok(()) };
        unfinished
    } else {
        let mut set = Set::new(fences.len());
        let last = wait_until_few_are_pending(fences, &mut set, &mut timeout)?;
        let batch = Batch::look_at(&mut set, |i| &fences[i], last.into_iter())?;
        (set, batch)
    };
    // Fences mostly signal in the slice's order, or else in the reverse, so we try each end in turn.
    let mut on_last = true;
    loop {
        if let Poll::Ready(result) = timeout.decide(|now, deadline| set.all(now, deadline)) {
            return result;
        }
        batch.sleep_for_all(&mut set, timeout.left(), on_last)?;
        on_last = !on_last;
    }
}

/// The start of [`wait_all`] on a large set. It gives the last pending fences, at most [`BATCH`].
fn wait_until_few_are_pending<F: AsFence>(
    fences: &[F],
    set: &mut Set,
    timeout: &mut Timeout,
) -> Result<Vec<usize>, Error> {
    look_at_all(set, fences)?;
    if let Poll::Ready(result) = timeout.decide(|now, deadline| set.all(now, deadline)) {
        return result.map(|()| Vec::new());
    }
    let clock = timeout.start();
    let count = u32::try_from(fences.len()).unwrap_or(u32::MAX);
    let mut next_check = Time(0) + (FIRST_CHECK_PER_FENCE * count).min(LATEST_FIRST_CHECK);
    let (mut later, mut next) = (in_scattered_order(set), Vec::new());
    loop {
        let is_pending = |index: &usize| set.state(*index) == Some(State::Pending);
        next.retain(is_pending);
        next.extend(later.by_ref().filter(is_pending).take(BATCH + 1 - next.len()));
        if next.len() <= BATCH {
            return Ok(next);
        }
        // Every fence must signal anyway, so one is enough to sleep on.
        let mut watch = fences[next[0]].as_fence().map(|fd| Watch::new(fd, true, false));
        let wake = earliest(timeout.deadline, Some(next_check));
        accelwire_os::poll(watch.as_mut_slice(), &clock, wake)?;
        let now = clock.now();
        if wake.is_some_and(|wake| wake <= now) {
            look_at_all(set, fences)?;
            next_check = Time(now.0.saturating_mul(2));
        } else {
            Batch::look_at(set, |i| &fences[i], next.iter().copied().take(BATCH))?;
        }
        if let Poll::Ready(Err(error)) = set.all(now, timeout.deadline) {
            return Err(error.with_io());
        }
    }
}

/// Tells, without sleeping, whether every fence has signalled.
///
/// This is TFLite's `AreAllFdsSignalled`. `Ok(false)` means that all of them still can; a fence
/// that never will is an error.
#[doc(alias = "AreAllFdsSignalled")]
pub fn all_signalled<F: AsFence>(fences: &[F]) -> Result<bool, Error> {
    match wait_all(fences, Some(Duration::ZERO)) {
        Ok(()) => Ok(true),
        Err(Error::TimedOut { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Waits until some fence has signalled, and gives its index.
///
/// Each call looks at every fence. To take them one after another, use
/// [`Completions`](crate::Completions).
///
/// # Errors
///
/// If none has signalled, a fence that failed, was abandoned or is a bad descriptor ends the wait.
/// An empty slice is [`Error::Empty`].
pub fn wait_any<F: AsFence>(fences: &[F], timeout: Option<Duration>) -> Result<usize, Error> {
    let (mut set, mut timeout) = (Set::new(fences.len()), Timeout::new(timeout));
    let (mut few, mut many) = (None, None);
    if fences.len() <= BATCH {
        few = Some(Batch::look_at(&mut set, |i| &fences[i], 0..fences.len())?);
    } else {
        look_at_all(&mut set, fences)?;
    }
    loop {
        if let Poll::Ready(result) = timeout.decide(|now, deadline| set.any(now, deadline)) {
            return result;
        }
        match (&mut few, &mut many) {
            (Some(batch), _) => batch.sleep_for_any(&mut set, timeout.left())?,
            (None, None) => many = Some(Watcher::new(&set, fences)?),
            (None, Some(watcher)) => watcher.wait(&mut set, fences, timeout.left())?,
        }
    }
}

/// A timeout that starts at the first sleep. Most waits end without one, and never read the clock.
pub(crate) struct Timeout {
    deadline: Option<Time>,
    clock: Option<Clock>,
}

impl Timeout {
    #[inline]
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self { deadline: timeout.map(|timeout| Time(0) + timeout), clock: None }
    }

    /// How long the next sleep may take.
    #[inline]
    pub(crate) fn left(&mut self) -> Option<Duration> {
        let deadline = self.deadline?;
        let left = self.clock.map_or(deadline.since(Time(0)), |clock| clock.until(deadline));
        self.start();
        Some(left)
    }

    /// Asks a `Set` for its result, with the time and the deadline.
    #[inline]
    pub(crate) fn decide<T>(
        &self,
        ask: impl FnOnce(Time, Option<Time>) -> Poll<Result<T, fence::Error>>,
    ) -> Poll<Result<T, Error>> {
        ask(self.now(), self.deadline).map_err(fence::Error::with_io)
    }

    #[inline]
    fn has_passed(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= self.now())
    }

    #[inline]
    fn now(&self) -> Time {
        self.clock.map_or(Time(0), |clock| clock.now())
    }

    fn start(&mut self) -> Clock {
        *self.clock.get_or_insert_with(Clock::new)
    }
}

/// The pending fences in an order unrelated to their indices, by Fibonacci hashing. Fences often
/// signal in index order, and to sleep on them in that order would be to wake for each.
fn in_scattered_order(set: &Set) -> std::vec::IntoIter<usize> {
    let mut pending = Vec::from_iter(set.pending());
    pending.sort_unstable_by_key(|&index| (index as u32).wrapping_mul(0x9e37_79b9));
    pending.into_iter()
}
