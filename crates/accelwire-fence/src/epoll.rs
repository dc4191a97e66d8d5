//! Tells a `Set` what `epoll` says, at a cost per wake-up that does not grow with the set.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::fence::{Readiness, Set};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::{AsFence, feed};

const EVENTS_PER_WAKE_UP: usize = 64;

#[derive(Debug)]
pub(crate) struct Watcher {
    epoll: Epoll,
    /// `epoll` takes a descriptor once, so its further places in the slice are kept here.
    repeats: HashMap<RawFd, Vec<usize>>,
}

impl Watcher {
    /// Watches the pending fences. They must have been looked at, which ends those that `epoll`
    /// refuses: regular files and bad descriptors.
    pub(crate) fn new<F: AsFence>(set: &Set, fences: &[F]) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let mut repeats = HashMap::<_, Vec<_>>::new();
        let once_readable = EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT;
        for index in set.pending() {
            let Some(fd) = fences[index].as_fence() else { continue };
            match epoll.add(fd, EpollEvent::new(once_readable, index as u64)) {
                Err(Errno::EEXIST) => repeats.entry(fd.as_raw_fd()).or_default().push(index),
                result => result?,
            }
        }
        Ok(Self { epoll, repeats })
    }

    /// Sleeps until a fence finishes, a signal comes or `timeout` passes.
    pub(crate) fn wait<F: AsFence>(
        &mut self,
        set: &mut Set,
        fences: &[F],
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        // Rounding down would spin through the last millisecond.
        let millis = timeout.map(|timeout| timeout.as_nanos().div_ceil(1_000_000));
        let timeout = millis.map(|ms| EpollTimeout::try_from(ms).unwrap_or(EpollTimeout::MAX));
        let mut events = [EpollEvent::empty(); EVENTS_PER_WAKE_UP];
        let count = match self.epoll.wait(&mut events, timeout) {
            Err(Errno::EINTR) => 0,
            result => result?,
        };
        for event in &events[..count] {
            let first = event.data() as usize;
            let fence = &fences[first];
            let repeats = fence.as_fence().and_then(|fd| self.repeats.remove(&fd.as_raw_fd()));
            let readiness = Readiness(event.events().bits().cast_unsigned());
            for index in [first].into_iter().chain(repeats.into_iter().flatten()) {
                feed(set, index, &fences[index], readiness);
            }
        }
        Ok(())
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}
