//! Waits on a few descriptors, with no set-up. For many, there is the reactor.

use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{array, io};

use accelwire_core::Time;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::Clock;

/// Sets up to this size are polled without allocating.
const SMALL_SET: usize = 16;

/// Fits a 32-bit `time_t`.
const LONGEST_SLEEP: Duration = Duration::from_secs(i32::MAX as u64);

/// A descriptor to [`poll`], and afterwards what the kernel said about it.
#[derive(Clone, Copy, Debug)]
pub struct Watch<'fd> {
    fd: BorrowedFd<'fd>,
    wanted: PollFlags,
    seen: PollFlags,
}

impl<'fd> Watch<'fd> {
    /// Watches for input, for room to write, or both. Errors and hang-ups are always reported.
    #[inline]
    pub fn new(fd: BorrowedFd<'fd>, read: bool, write: bool) -> Self {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::POLLIN, read);
        wanted.set(PollFlags::POLLOUT, write);
        Self { fd, wanted, seen: PollFlags::empty() }
    }

    /// A read would not block: it gives data, the end of the stream or an error.
    #[inline]
    pub fn readable(&self) -> bool {
        !(self.seen - PollFlags::POLLOUT).is_empty()
    }

    /// A write would not block: it makes progress or gives an error.
    #[inline]
    pub fn writable(&self) -> bool {
        !(self.seen - PollFlags::POLLIN).is_empty()
    }

    fn entry(&self) -> PollFd<'fd> {
        PollFd::new(self.fd, self.wanted)
    }
}

/// Sleeps until a watch is ready or `deadline` passes, and returns how many are ready.
///
/// A signal neither ends the wait nor moves its deadline. With a deadline in the past, it looks
/// once and returns.
pub fn poll(watches: &mut [Watch<'_>], clock: &Clock, deadline: Option<Time>) -> io::Result<usize> {
    let count = watches.len();
    let (mut small, mut large): ([PollFd<'_>; SMALL_SET], Vec<PollFd<'_>>);
    let fds = if (1..=SMALL_SET).contains(&count) {
        small = array::from_fn(|i| watches[i.min(count - 1)].entry());
        &mut small[..count]
    } else {
        large = watches.iter().map(Watch::entry).collect();
        &mut large[..]
    };
    let ready = loop {
        let timeout = deadline.map(|deadline| clock.until(deadline).min(LONGEST_SLEEP).into());
        match ppoll(fds, timeout, None) {
            Err(Errno::EINTR) => {}
            result => break result?,
        }
    };
    for (watch, fd) in watches.iter_mut().zip(fds) {
        // nix gives `None` for a flag that it does not know; a read will then tell what it was.
        watch.seen = fd.revents().unwrap_or(PollFlags::POLLERR);
    }
    Ok(ready as usize)
}
