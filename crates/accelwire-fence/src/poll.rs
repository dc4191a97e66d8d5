//! Tells a `Set` what `poll()` and the status `ioctl` say.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::{array, io};

use accelwire_core::fence::{Need, Readiness, Set, State};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};

use crate::{AsFence, ioctl};

/// Descriptors in one `poll()`, which refuses more than `RLIMIT_NOFILE`.
pub(crate) const BATCH: usize = 16;

/// Gives `set` what your own event loop saw of `fence`, and meets whatever [`Need`] follows.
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
    let mut need = set.ready(index, readiness);
    if need == Need::SecondLook {
        need = set.ready(index, second_look(fd));
    }
    match need {
        Need::Status if fence.is_plain() => set.status(index, []),
        Need::Status => check_status(set, index, fd),
        Need::Nothing | Need::SecondLook => {}
    }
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
    look(set, |_| &fence, [index].into_iter())?;
    Ok(set.state(index))
}

/// Finds out, without sleeping, where each pending fence stands.
pub(crate) fn look_at_all<F: AsFence>(set: &mut Set, fences: &[F]) -> io::Result<()> {
    (0..fences.len())
        .step_by(BATCH)
        .try_for_each(|start| look(set, |i| &fences[i], start..fences.len().min(start + BATCH)))
}

/// The same for at most `BATCH` of them.
pub(crate) fn look<'a, F: AsFence + 'a>(
    set: &mut Set,
    fence_at: impl Fn(usize) -> &'a F,
    indices: impl Iterator<Item = usize>,
) -> io::Result<()> {
    // `POLLOUT` tells an eventfd from a sync file with no further call.
    let entry = |fd| PollFd::new(fd, PollFlags::POLLIN | PollFlags::POLLOUT);
    let mut entries: Option<[PollFd<'_>; BATCH]> = None;
    let mut polled = [0; BATCH];
    let mut count = 0;
    for index in indices {
        if set.state(index) != Some(State::Pending) {
            continue;
        }
        match fence_at(index).as_fence() {
            None => set.no_fence(index),
            // `poll()` would skip it without a word.
            Some(fd) if fd.as_raw_fd() < 0 => _ = set.ready(index, Readiness::INVALID),
            Some(fd) => {
                entries.get_or_insert_with(|| array::from_fn(|_| entry(fd)))[count] = entry(fd);
                polled[count] = index;
                count += 1;
            }
        }
    }
    let Some(entries) = &mut entries else { return Ok(()) };
    poll_now(&mut entries[..count])?;
    for (entry, &index) in entries.iter().zip(&polled[..count]) {
        feed(set, index, fence_at(index), readiness(entry));
    }
    Ok(())
}

#[inline]
fn poll_now(entries: &mut [PollFd<'_>]) -> io::Result<()> {
    loop {
        match nix::poll::poll(entries, PollTimeout::ZERO) {
            Err(Errno::EINTR) => {}
            result => return Ok(result.map(drop)?),
        }
    }
}

#[inline]
fn readiness(entry: &PollFd<'_>) -> Readiness {
    entry.revents().map_or(Readiness::ERROR, |flags| Readiness(flags.bits().cast_unsigned().into()))
}

fn second_look(fd: BorrowedFd<'_>) -> Readiness {
    let mut entries = [PollFd::new(fd, PollFlags::POLLIN)];
    if let Err(error) = poll_now(&mut entries) {
        log::warn!("cannot look again at a fence that hung up: {error}");
    }
    // The first look stands unless this one adds to it, so the fence ends either way.
    readiness(&entries[0]) | Readiness::HANGUP
}

fn check_status(set: &mut Set, index: usize, fd: BorrowedFd<'_>) {
    match ioctl::file_info(fd) {
        Ok(info) => set.status(index, info.iter().flat_map(ioctl::FileInfo::statuses)),
        Err(errno) => {
            log::warn!("cannot read the status of fence {index}, so it counts as failed: {errno}");
            set.status(index, [-(errno as i32)]);
        }
    }
}
