//! The fences of a slice, in the order in which they finish.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::task::Poll;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::fence::{Set, Stats};

use crate::poll::look_at_all;
use crate::wait::Timeout;
use crate::watcher::Watcher;
use crate::{AsFence, Error};

/// Gives each of some fences once, in the order in which they finish, however they finish.
///
/// Those that had finished before [`new`](Self::new) come first, in no particular order. The
/// descriptor that it lends is readable while one is waiting. An event loop then calls
/// [`wait`](Self::wait) with a zero timeout until it times out.
///
/// ```
/// use accelwire_fence::{Completions, Fence};
///
/// let ((slow, slow_producer), (fast, fast_producer)) = (Fence::pair()?, Fence::pair()?);
/// let fences = [slow, fast];
/// let mut completions = Completions::new(&fences)?;
/// fast_producer.signal()?;
/// slow_producer.signal()?;
///
/// let mut order = Vec::new();
/// while let Some(completion) = completions.wait(None)? {
///     completion.result?;
///     order.push(completion.index);
/// }
/// assert_eq!(order, [1, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Completions<'a, F> {
    fences: &'a [F],
    set: Set,
    watcher: Watcher,
    given: u64,
}

/// A fence that has finished, and how.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// Its place in the slice.
    pub index: usize,
    /// `Ok` if it signalled; otherwise it failed, was abandoned or is not a fence.
    pub result: Result<(), Error>,
}

impl<'a, F: AsFence> Completions<'a, F> {
    /// Starts to watch `fences`, which takes three descriptors.
    pub fn new(fences: &'a [F]) -> Result<Self, Error> {
        let mut set = Set::new(fences.len());
        look_at_all(&mut set, fences)?;
        let watcher = Watcher::new(&set, fences)?;
        let mut completions = Self { fences, set, watcher, given: 0 };
        completions.signal_if_waiting();
        Ok(completions)
    }

    /// Waits for the next fence to finish. `None` means that every one has been given.
    ///
    /// After [`Error::TimedOut`] it can be called again.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<Option<Completion>, Error> {
        let mut timeout = Timeout::new(timeout);
        // With no deadline at first, so that even a zero timeout asks the kernel once.
        let mut next = self.set.next_finished(Time(0), None).map_err(|error| error.with_io());
        loop {
            if let Poll::Ready(next) = next {
                let Some(finished) = next? else {
                    // This clears what the lent descriptor has signalled.
                    self.watcher.wait(&mut self.set, self.fences, Some(Duration::ZERO))?;
                    return Ok(None);
                };
                self.given += 1;
                self.signal_if_waiting();
                let result = finished.result.map_err(|error| error.with_io());
                return Ok(Some(Completion { index: finished.index, result }));
            }
            self.watcher.wait(&mut self.set, self.fences, timeout.left())?;
            next = timeout.decide(|now, deadline| self.set.next_finished(now, deadline));
        }
    }

    /// How many fences have been seen to finish, and how.
    pub fn stats(&self) -> Stats {
        self.set.stats()
    }

    /// A fence that the set knows to have finished is no longer watched, so it does not signal.
    fn signal_if_waiting(&mut self) {
        let Stats { signalled, unsuccessful, .. } = self.set.stats();
        if self.given < signalled + unsuccessful {
            self.watcher.reactor.wake();
        }
    }
}

impl<F> AsFd for Completions<'_, F> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.watcher.reactor.as_fd()
    }
}

impl<F> AsRawFd for Completions<'_, F> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
