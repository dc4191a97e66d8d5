//! What the spawned task does for a rank.

use std::os::fd::{AsRawFd, RawFd};

use accelwire_core::ompi::endpoint::Request;
use accelwire_os::Wake;
use accelwire_socket::ompi as blocking;

use super::spin::Spin;
use super::{Done, Error};
use crate::background::{Adapter, Turn, Waiters};
use crate::linger::{LAST_CHANCE, Linger};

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
    /// For a probe or a close, which no event names.
    AnyChange,
}

impl Requests {
    pub(super) fn new(mut rank: blocking::Endpoint) -> Self {
        rank.set_signal_on_commands(false);
        Self {
            spin: Spin::new(rank.spin_timeout()),
            rank,
            is_due: false,
            linger: Linger::default(),
        }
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

    /// Makes what progress it can, and gives the result of `request` if that has ended it.
    pub(super) fn work_for(&mut self, request: Request) -> Option<Result<Done, Error>> {
        self.is_due = true;
        let mut look = || self.rank.try_wait(request).transpose();
        look().inspect(|_| self.spin.stop(request)).or_else(|| self.spin.run(request, look))
    }
}

impl Adapter for Requests {
    type Topic = Topic;

    fn turn(&mut self, waiters: &mut Waiters<Topic>) -> Turn {
        self.is_due = false;
        if let Err(error) = self.rank.progress() {
            log::error!("this rank stops: {error:?}");
            return Turn::Done;
        }
        self.rank.newly_ended().for_each(|request| waiters.wake(Topic::End(request)));
        waiters.wake(Topic::AnyChange);
        if self.linger.has_started() && self.rank.is_closed() {
            return Turn::Done;
        }
        self.linger.limit(Wake::default(), || self.rank.timeout_error(None))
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
        if let Err(error) = self.rank.close(Some(LAST_CHANCE)) {
            log::warn!("the runtime ended before this rank had closed: {error}");
        }
    }
}

impl AsRawFd for Requests {
    fn as_raw_fd(&self) -> RawFd {
        self.rank.as_raw_fd()
    }
}
