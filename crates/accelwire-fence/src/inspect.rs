//! Finds out how one readable descriptor has finished: whether it is a fence at all, whether it is
//! a sync file that failed, and whether its producer has gone.

use std::io;
use std::os::fd::BorrowedFd;
use std::task::Poll;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::fence::{Need, Readiness, Set};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::stat::{SFlag, fstat};

use crate::{Error, ioctl};

/// The events to sleep on. `POLLRDNORM` tells a pipe from a sync file with no further call.
pub(crate) const FINISHED: PollFlags = PollFlags::POLLIN.union(PollFlags::POLLRDNORM);
/// The events for a call that does not sleep. `POLLOUT` marks an eventfd, even a pending one, and
/// with the other two a file that cannot be polled.
pub(crate) const FINISHED_AND_KIND: PollFlags = FINISHED.union(PollFlags::POLLOUT);

/// Gives `set` a descriptor's readiness, and meets the need that follows. The descriptor must have
/// been polled for [`FINISHED_AND_KIND`], this time or while it was pending.
#[inline]
pub(crate) fn report(
    set: &mut Set,
    index: usize,
    fd: BorrowedFd<'_>,
    plain: bool,
    seen: Readiness,
) {
    if seen.may_be_unpollable() && !can_be_pending(fd) {
        return set.not_a_fence(index);
    }
    let mut need = set.ready(index, seen);
    if need == Need::SecondLook {
        // The first look stands unless this one adds to it, so the fence ends either way.
        need = set.ready(index, look_again(fd) | Readiness::HANGUP);
    }
    match need {
        Need::Status if plain || !seen.may_be_sync_file() => set.status(index, []),
        Need::Status => check_status(set, index, fd),
        Need::Nothing | Need::SecondLook => {}
    }
}

/// The result of a wait on one fence that has finished. `seen` is as for [`report`].
pub(crate) fn result(fd: BorrowedFd<'_>, plain: bool, seen: Readiness) -> Result<(), Error> {
    let mut set = Set::new(1);
    report(&mut set, 0, fd, plain, seen);
    match set.all(Time(0), Some(Time(0))) {
        Poll::Ready(result) => result.map_err(|error| error.with_io()),
        Poll::Pending => unreachable!("the deadline has passed"),
    }
}

/// The bits that tell what kind of descriptor a readable one is.
pub(crate) fn kind_of_readable(fd: BorrowedFd<'_>, seen: Readiness) -> Readiness {
    let is_readable = seen.0 & Readiness::READABLE.0 != 0;
    if is_readable { look_again(fd) } else { Readiness::default() }
}

/// One `poll()`. A sleep can end early with no event: at a signal, or in its last millisecond.
#[inline]
pub(crate) fn poll(entries: &mut [PollFd<'_>], timeout: Option<Duration>) -> nix::Result<()> {
    loop {
        let result = match timeout {
            None => nix::poll::poll(entries, PollTimeout::NONE),
            Some(Duration::ZERO) => nix::poll::poll(entries, PollTimeout::ZERO),
            // `ppoll` costs more, since it reads the clock again to give back what is left.
            Some(time) if time.as_millis() > 0 => {
                nix::poll::poll(entries, time.as_millis().try_into().unwrap_or(PollTimeout::MAX))
            }
            Some(time) => nix::poll::ppoll(entries, Some(time.into()), None),
        };
        match result {
            Err(Errno::EINTR) if timeout == Some(Duration::ZERO) => {}
            Ok(_) | Err(Errno::EINTR) => return Ok(()),
            Err(errno) => return Err(errno),
        }
    }
}

#[inline]
pub(crate) fn readiness(entry: &PollFd<'_>) -> Readiness {
    entry.revents().map_or(Readiness::ERROR, |flags| Readiness(flags.bits().cast_unsigned().into()))
}

#[inline]
pub(crate) fn poll_one(
    fd: BorrowedFd<'_>,
    events: PollFlags,
    timeout: Option<Duration>,
) -> io::Result<Readiness> {
    let mut entries = [PollFd::new(fd, events)];
    poll(&mut entries, timeout)?;
    Ok(readiness(&entries[0]))
}

fn look_again(fd: BorrowedFd<'_>) -> Readiness {
    poll_one(fd, FINISHED_AND_KIND, Some(Duration::ZERO))
        .inspect_err(|error| log::warn!("cannot look at a fence again: {error}"))
        .unwrap_or_default()
}

/// Whether a descriptor that is readable and writable now could ever have been unreadable.
#[cold]
fn can_be_pending(fd: BorrowedFd<'_>) -> bool {
    match fstat(fd).map(|stat| SFlag::from_bits_truncate(stat.st_mode as _) & SFlag::S_IFMT) {
        Ok(SFlag::S_IFSOCK | SFlag::S_IFIFO) => true,
        // epoll takes those of procfs, sysfs and FUSE, although they are always readable too.
        Ok(SFlag::S_IFREG) => false,
        // epoll refuses a file whose driver has no poll method.
        _ => Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)
            .and_then(|epoll| epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0)))
            .is_ok(),
    }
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
