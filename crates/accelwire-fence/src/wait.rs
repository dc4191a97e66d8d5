use std::io;
use std::task::Poll;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::fence::{Set, State};
use accelwire_os::{Clock, Watch, earliest};

use crate::epoll::Watcher;
use crate::poll::{BATCH, look, look_at_all};
use crate::{AsFence, Error};

/// A wait on a large set looks at every fence again after this long for each fence in the set, and
/// then whenever it has lasted twice as long. That keeps the cost of those sweeps small.
const FIRST_SWEEP_PER_FENCE: Duration = Duration::from_millis(1);
const LATEST_FIRST_SWEEP: Duration = Duration::from_secs(1);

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
pub fn wait_all<F: AsFence>(fences: &[F], timeout: Option<Duration>) -> Result<(), Error> {
    let deadline = timeout.map(|timeout| Time(0) + timeout);
    let mut set = Set::new(fences.len());
    look_at_all(&mut set, fences)?;
    if let Poll::Ready(verdict) = set.all(Time(0), deadline) {
        return Ok(verdict?);
    }

    let clock = Clock::new();
    let count = u32::try_from(fences.len()).unwrap_or(u32::MAX);
    let mut sweep = Time(0) + (FIRST_SWEEP_PER_FENCE * count).min(LATEST_FIRST_SWEEP);
    let (mut later, mut next) = (scattered(&set), Vec::new());
    loop {
        let is_pending = |index: &usize| set.state(*index) == Some(State::Pending);
        next.retain(is_pending);
        next.extend(later.by_ref().filter(is_pending).take(BATCH + 1 - next.len()));
        // Every fence must signal anyway, so in a large set one is enough to sleep on.
        let (watched, wake) = match next.len() {
            ..=BATCH => (&next[..], deadline),
            _ => (&next[..1], earliest(deadline, Some(sweep))),
        };
        sleep(fences, watched, &clock, wake)?;
        let now = clock.now();
        if wake.is_some_and(|wake| wake <= now) {
            look_at_all(&mut set, fences)?;
            sweep = Time(now.0.saturating_mul(2));
        } else {
            look(&mut set, |i| &fences[i], next.iter().copied().take(BATCH))?;
        }
        if let Poll::Ready(verdict) = set.all(now, deadline) {
            return Ok(verdict?);
        }
    }
}

/// Tells, without sleeping, whether every fence has signalled.
///
/// This is TFLite's `AreAllFdsSignalled`. `Ok(false)` means that all of them still can; a fence
/// that never will is an error.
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
    let deadline = timeout.map(|timeout| Time(0) + timeout);
    let mut set = Set::new(fences.len());
    look_at_all(&mut set, fences)?;
    if let Poll::Ready(verdict) = set.any(Time(0), deadline) {
        return Ok(verdict?);
    }

    let clock = Clock::new();
    let mut watcher = (fences.len() > BATCH).then(|| Watcher::new(&set, fences)).transpose()?;
    loop {
        if let Some(watcher) = &mut watcher {
            watcher.wait(&mut set, fences, deadline.map(|deadline| clock.until(deadline)))?;
        } else {
            sleep(fences, &Vec::from_iter(set.pending()), &clock, deadline)?;
            look_at_all(&mut set, fences)?;
        }
        if let Poll::Ready(verdict) = set.any(clock.now(), deadline) {
            return Ok(verdict?);
        }
    }
}

/// The pending fences in an order unrelated to their indices, by Fibonacci hashing. Fences often
/// signal in index order, and to sleep on them in that order would be to wake for each.
fn scattered(set: &Set) -> std::vec::IntoIter<usize> {
    let mut pending = Vec::from_iter(set.pending());
    pending.sort_unstable_by_key(|&index| (index as u32).wrapping_mul(0x9e37_79b9));
    pending.into_iter()
}

fn sleep<F: AsFence>(
    fences: &[F],
    watched: &[usize],
    clock: &Clock,
    deadline: Option<Time>,
) -> io::Result<()> {
    let fds = watched.iter().filter_map(|&index| fences[index].as_fence());
    let mut watches: Vec<_> = fds.map(|fd| Watch::new(fd, true, false)).collect();
    accelwire_os::poll(&mut watches, clock, deadline).map(drop)
}
