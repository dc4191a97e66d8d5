//! Tells a `Set` what the reactor says, at a cost per wake-up that does not grow with the set.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use accelwire_core::fence::{Readiness, Set};
use accelwire_os::{Interest, Reactor, Token};

use crate::{AsFence, feed};

#[derive(Debug)]
pub(crate) struct Watcher {
    pub(crate) reactor: Reactor,
    /// `epoll` takes a descriptor once, so its further places in the slice are kept here.
    repeats: HashMap<RawFd, Vec<usize>>,
}

impl Watcher {
    /// Watches the pending fences. They must have been looked at, which ends those that `epoll`
    /// refuses: bad descriptors, and files that are no fences.
    pub(crate) fn new<F: AsFence>(set: &Set, fences: &[F]) -> io::Result<Self> {
        let (reactor, mut repeats) = (Reactor::new()?, HashMap::<_, Vec<_>>::new());
        for index in set.pending() {
            let Some(fd) = fences[index].as_fence() else { continue };
            match reactor.add(fd, Token(index as u64), Interest::READ) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    repeats.entry(fd.as_raw_fd()).or_default().push(index);
                }
                result => result?,
            }
        }
        Ok(Self { reactor, repeats })
    }

    /// Sleeps until a fence finishes, a signal comes or `timeout` passes.
    pub(crate) fn wait<F: AsFence>(
        &mut self,
        set: &mut Set,
        fences: &[F],
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        self.reactor.wait(self.reactor.clock().after(timeout))?;
        while let Some(ready) = self.reactor.next_ready() {
            let first = ready.token().0 as usize;
            let Some(fd) = fences[first].as_fence() else { continue };
            let repeats = self.repeats.remove(&fd.as_raw_fd());
            for index in [first].into_iter().chain(repeats.into_iter().flatten()) {
                feed(set, index, &fences[index], Readiness(ready.revents()));
            }
            // A fence that has finished stays ready.
            self.reactor.remove(fd)?;
        }
        Ok(())
    }
}
