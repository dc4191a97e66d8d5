//! Tells a `Set` what `poll()` says, for an event loop of the user's and for our own waits.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::fence::{Readiness, Set, State};
use arrayvec::ArrayVec;
use nix::poll::{PollFd, PollFlags};

use crate::AsFence;
use crate::inspect::{self, FINISHED, FINISHED_AND_KIND};

/// Descriptors in one `poll()`, which refuses more than `RLIMIT_NOFILE`.
pub(crate) const BATCH: usize = 16;

/// Gives `set` what your own event loop saw of `fence`, and meets whatever
/// [`Need`](accelwire_core::fence::Need) follows.
///
/// It never sleeps. A fence whose status cannot be read fails with the errno of that attempt.
///
/// ```
/// use accelwire_core::fence::{Readiness, Set, State};
/// use accelwire_fence::Fence;
///
/// let (fence, producer) = Fence::pair()?;
/// let mut set = Set::new(1);
/// producer.signal()?;
///
/// let events = 0x1; // EPOLLIN, from epoll_wait
/// accelwire_fence::feed(&mut set, 0, &fence, Readiness(events));
/// assert_eq!(set.state(0), Some(State::Signalled));
/// # Ok::<(), std::io::Error>(())
/// ```
#[inline]
pub fn feed(set: &mut Set, index: usize, fence: impl AsFence, readiness: Readiness) {
    let Some(fd) = fence.as_fence() else { return set.no_fence(index) };
    // The loop may have asked for `POLLIN` alone, which does not tell a fence from a regular file.
    let readiness = readiness | inspect::kind_of_readable(fd, readiness);
    inspect::report(set, index, fd, fence.is_plain(), readiness);
}

/// As [`feed`], for an event loop that says only that `fence` woke it, as mio and tokio do.
///
/// It asks the kernel itself, without sleeping, so a spurious wake-up leaves the fence pending.
///
/// ```
/// use accelwire_core::fence::{Set, State};
/// use accelwire_fence::{Fence, refresh};
///
/// let ((fence, producer), mut set) = (Fence::pair()?, Set::new(1));
/// assert_eq!(refresh(&mut set, 0, &fence)?, Some(State::Pending));
/// drop(producer);
/// assert_eq!(refresh(&mut set, 0, &fence)?, Some(State::Abandoned));
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn refresh(set: &mut Set, index: usize, fence: impl AsFence) -> io::Result<Option<State>> {
    Batch::look_at(set, |_| &fence, [index].into_iter())?;
    Ok(set.state(index))
}

/// Finds out, without sleeping, where each pending fence stands.
pub(crate) fn look_at_all<F: AsFence>(set: &mut Set, fences: &[F]) -> io::Result<()> {
    (0..fences.len()).step_by(BATCH).try_for_each(|start| {
        Batch::look_at(set, |i| &fences[i], start..fences.len().min(start + BATCH)).map(drop)
    })
}

/// At most [`BATCH`] pending fences, which one `poll()` can watch. Those that finish leave it.
pub(crate) struct Batch<'a> {
    entries: ArrayVec<Entry<'a>, BATCH>,
}

struct Entry<'a> {
    index: usize,
    fd: BorrowedFd<'a>,
    /// It is known to be no sync file, so it can fail only by `POLLERR` or `POLLHUP`.
    plain: bool,
}

impl<'a> Batch<'a> {
    /// Looks at [`BATCH`] fences or fewer without sleeping. `None` means that all have succeeded,
    /// which is so common that it is found out before a `Set` is made.
    #[inline]
    pub(crate) fn first_look<F: AsFence>(fences: &'a [F]) -> io::Result<Option<(Set, Self)>> {
        let open = |fence: &'a F| fence.as_fence().filter(|fd| fd.as_raw_fd() >= 0);
        let fds = fences.iter().filter_map(open).map(|fd| PollFd::new(fd, FINISHED_AND_KIND));
        let mut polled = ArrayVec::<_, BATCH>::from_iter(fds);
        if !polled.is_empty() {
            inspect::poll(&mut polled, Some(Duration::ZERO))?;
        }
        let has_succeeded = |polled| inspect::readiness(polled).is_success();
        if polled.len() == fences.len() && polled.iter().all(has_succeeded) {
            return Ok(None);
        }
        let mut set = Set::new(fences.len());
        let mut batch = Self::new(&mut set, |i| &fences[i], 0..fences.len());
        batch.report(&mut set, &polled);
        Ok(Some((set, batch)))
    }

    /// Looks at these fences without sleeping, and keeps those that are pending.
    #[inline]
    pub(crate) fn look_at<F: AsFence + 'a>(
        set: &mut Set,
        fence_at: impl Fn(usize) -> &'a F,
        indices: impl Iterator<Item = usize>,
    ) -> io::Result<Self> {
        let mut batch = Self::new(set, fence_at, indices);
        batch.look(set)?;
        Ok(batch)
    }

    /// Takes the pending fences that have a descriptor to poll, and finishes the others.
    #[inline]
    fn new<F: AsFence + 'a>(
        set: &mut Set,
        fence_at: impl Fn(usize) -> &'a F,
        indices: impl Iterator<Item = usize>,
    ) -> Self {
        let mut entries = ArrayVec::new();
        for index in indices {
            if set.state(index) != Some(State::Pending) {
                continue;
            }
            let fence = fence_at(index);
            match fence.as_fence() {
                None => set.no_fence(index),
                // `poll()` would skip it without a word.
                Some(fd) if fd.as_raw_fd() < 0 => _ = set.ready(index, Readiness::INVALID),
                Some(fd) => entries.push(Entry { index, fd, plain: fence.is_plain() }),
            }
        }
        Self { entries }
    }

    /// Sleeps until any fence finishes, a signal comes or `timeout` passes.
    pub(crate) fn sleep_for_any(
        &mut self,
        set: &mut Set,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        self.poll(set, timeout, |_, _| FINISHED)
    }

    /// Like [`sleep_for_any`](Self::sleep_for_any), but wakes less often, for a caller that needs
    /// every fence. A sync file must wake us, since it is also readable when it has failed. Of the
    /// plain fences one is enough, the last or the first; `poll()` still reports the others' errors.
    #[inline]
    pub(crate) fn sleep_for_all(
        &mut self,
        set: &mut Set,
        timeout: Option<Duration>,
        on_last: bool,
    ) -> io::Result<()> {
        let chosen = if on_last { self.entries.len().saturating_sub(1) } else { 0 };
        let wakes = |place, entry: &Entry<'_>| place == chosen || !entry.plain;
        let skips_some = self.entries.iter().enumerate().any(|(place, entry)| !wakes(place, entry));
        let events = |place, entry: &Entry<'_>| {
            if wakes(place, entry) { FINISHED } else { PollFlags::empty() }
        };
        self.poll(set, timeout, events)?;
        // The next sleep looks at a last fence anyway, unless a deadline ends the wait first.
        let is_last = self.entries.len() == 1 && timeout.is_none();
        if skips_some && !is_last { self.look(set) } else { Ok(()) }
    }

    #[inline]
    fn look(&mut self, set: &mut Set) -> io::Result<()> {
        self.poll(set, Some(Duration::ZERO), |_, _| FINISHED_AND_KIND)
    }

    #[inline]
    fn poll(
        &mut self,
        set: &mut Set,
        timeout: Option<Duration>,
        events: impl Fn(usize, &Entry<'_>) -> PollFlags,
    ) -> io::Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let fds = self.entries.iter().enumerate();
        let fds = fds.map(|(place, entry)| PollFd::new(entry.fd, events(place, entry)));
        let mut polled = ArrayVec::<_, BATCH>::from_iter(fds);
        inspect::poll(&mut polled, timeout)?;
        self.report(set, &polled);
        Ok(())
    }

    /// Gives `set` what `poll()` said of each entry, and drops those that have finished.
    #[inline]
    fn report(&mut self, set: &mut Set, polled: &[PollFd<'_>]) {
        let mut seen = polled.iter().map(inspect::readiness);
        self.entries.retain(|entry| {
            let readiness = seen.next().unwrap_or_default();
            // A pending eventfd shows `POLLOUT`, which saves asking for its status later.
            entry.plain |= !readiness.may_be_sync_file();
            if readiness.has_finished() {
                inspect::report(set, entry.index, entry.fd, entry.plain, readiness);
            }
            !readiness.has_finished()
        });
    }
}
