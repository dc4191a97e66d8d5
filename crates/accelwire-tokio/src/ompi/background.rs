//! What the spawned task does for a rank.

use std::os::fd::{AsRawFd, RawFd};

use accelwire_core::ompi::endpoint::Request;
use accelwire_os::Wake;
use accelwire_socket::ompi as blocking;

use super::spin::Spin;
use super::{Done, Error};
use crate::background::{Adapter, Turn, Waiters};
use crate::linger::Linger;

/// The blocking endpoint keeps each result until it is taken, so there is little to add.
#[derive(Debug)]
pub(super) struct Requests {
    pub(super) rank: blocking::Endpoint,
    pub(super) spin: Spin,
    /// There has been a command, or a future has made progress and other requests may have ended.
    is_due: bool,
    linger: Linger,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    End(Request),
    Closed,
}

impl Requests {
    pub(super) fn new(mut rank: blocking::Endpoint) -> Self {
        let spin = Spin::new(rank.leave_waking_to_caller());
        Self { rank, spin, is_due: false, linger: Linger::default() }
    }

    /// The endpoint, for a command that the next turn will act on.
    #[inline]
    pub(super) fn command(&mut self) -> &mut blocking::Endpoint {
        self.is_due = true;
        &mut self.rank
    }

    /// The result of `request`, if that is here.
    #[inline]
    pub(super) fn take(&mut self, request: Request) -> Option<Result<Done, Error>> {
        self.rank.take(request).inspect(|_| self.spin.stop(request))
    }

    /// The future of a collective was dropped. Its result waits to be resumed or abandoned.
    pub(super) fn interrupt(&mut self, request: Request) {
        self.spin.stop(request);
        self.command().interrupt(request);
    }

    /// Makes what progress it can, and gives the result of `request` if that has ended it.
    pub(super) fn work_for(&mut self, request: Request) -> Option<Result<Done, Error>> {
        self.is_due = true;
        let mut look = || self.rank.try_wait(request).transpose();
        look().inspect(|_| self.spin.stop(request)).or_else(|| self.spin.run(request, look))
    }

    /// As [`work_for`](Self::work_for), but it only says whether `request` has ended.
    pub(super) fn work_towards(&mut self, request: Request) -> bool {
        if self.rank.has_ended(request) {
            self.spin.stop(request);
            return true;
        }
        self.is_due = true;
        let look = || self.rank.progress().ok().filter(|()| self.rank.has_ended(request));
        self.spin.run(request, look).is_some()
    }
}

impl Adapter for Requests {
    type Topic = Topic;

    fn turn(&mut self, waiters: &mut Waiters<Topic>) -> Turn {
        self.is_due = false;
        if let Err(error) = self.rank.progress() {
            log::error!("this rank stops: {error:?}");
            self.rank.abort();
            return Turn::Done;
        }
        self.rank.newly_ended().for_each(|request| waiters.wake(Topic::End(request)));
        if self.rank.is_closed() {
            waiters.wake(Topic::Closed);
            if self.linger.has_started() {
                return Turn::Done;
            }
        }
        let turn = self.linger.limit(Wake::default(), || self.rank.timeout_error(None));
        if let Turn::Done = turn {
            // Or the endpoint's own drop would wait as long again, and block the runtime.
            self.rank.abort();
        }
        turn
    }

    fn is_due(&self) -> bool {
        self.is_due
    }

    fn abandon(&mut self, topic: Topic) {
        if let Topic::End(request) = topic {
            self.spin.stop(request);
            self.command().abandon(request);
        }
    }

    fn release(&mut self) {
        self.linger.start();
        self.rank.start_close();
    }

    fn finish(&mut self) {
        if self.rank.is_closed() {
            return;
        }
        self.rank.stop_waiting();
        if let Err(error) = self.rank.close(Some(accelwire_os::LINGER)) {
            log::warn!("the runtime ended, and this rank's close failed: {error}");
            self.rank.abort();
        }
    }
}

impl AsRawFd for Requests {
    fn as_raw_fd(&self) -> RawFd {
        self.rank.as_raw_fd()
    }
}
