//! One descriptor that stands for all of an endpoint's sockets and its timer.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::Channel;
use accelwire_core::cdi::probe::Link;
use accelwire_os::Clock;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

/// Links count upward from 1, so they never get this far.
const CONTROL: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;

const BATCH: usize = 16;

/// A longer timer is set in stages, so that it fits any `time_t`.
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) clock: Clock,
    epoll: Epoll,
    timer: TimerFd,
    /// When the timer rings, unless it has rung or is off.
    armed: Option<Time>,
}

/// A channel that can be read, written or both without blocking.
pub(super) struct Ready {
    pub(super) channel: Channel,
    pub(super) readable: bool,
    pub(super) writable: bool,
}

impl Waiter {
    pub(super) fn new() -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        epoll.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, TIMER))?;
        Ok(Self { clock: Clock::new(), epoll, timer, armed: None })
    }

    /// Watches a socket for input.
    pub(super) fn add(&self, socket: impl AsFd, channel: Channel) -> io::Result<()> {
        Ok(self.epoll.add(socket, event(channel, false))?)
    }

    /// Watches it for room to write as well, or no longer.
    pub(super) fn watch_output(
        &self,
        socket: impl AsFd,
        link: Link,
        watch: bool,
    ) -> io::Result<()> {
        Ok(self.epoll.modify(socket, &mut event(Channel::Link(link), watch))?)
    }

    /// Closing a socket is not enough, since a child process may hold a copy of it for a while.
    pub(super) fn remove(&self, socket: impl AsFd) -> io::Result<()> {
        Ok(self.epoll.delete(socket)?)
    }

    /// Makes sure to wake by `deadline`. Waking early is cheaper than moving the timer at each read.
    pub(super) fn wake_by(&mut self, deadline: Option<Time>) -> io::Result<()> {
        let Some(deadline) = deadline else { return Ok(()) };
        if self.armed.is_none_or(|armed| deadline < armed) {
            // Zero would turn the timer off.
            let delay = self.clock.until(deadline).clamp(Duration::from_nanos(1), LONGEST_TIMER);
            self.timer.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty())?;
            self.armed = Some(deadline);
        }
        Ok(())
    }

    /// Sleeps until something happens or `deadline` passes, and gives the channels that are ready.
    pub(super) fn wait(
        &mut self,
        deadline: Option<Time>,
    ) -> io::Result<impl Iterator<Item = Ready> + use<>> {
        let timeout = deadline.map_or(EpollTimeout::NONE, |deadline| {
            let milliseconds = self.clock.until(deadline).as_nanos().div_ceil(1_000_000);
            milliseconds.try_into().unwrap_or(EpollTimeout::MAX)
        });
        let mut events = [EpollEvent::empty(); BATCH];
        let count = match self.epoll.wait(&mut events, timeout) {
            Err(Errno::EINTR) => 0,
            result => result?,
        };
        if events[..count].iter().any(|event| event.data() == TIMER) {
            self.timer.unset()?;
            self.armed = None;
        }
        Ok(events.into_iter().take(count).filter(|event| event.data() != TIMER).map(|event| {
            Ready {
                channel: match event.data() {
                    CONTROL => Channel::Control,
                    link => Channel::Link(Link(link)),
                },
                readable: event.events() != EpollFlags::EPOLLOUT,
                writable: event.events().contains(EpollFlags::EPOLLOUT),
            }
        }))
    }

    pub(super) fn has_passed(&self, deadline: Option<Time>) -> bool {
        deadline.is_some_and(|deadline| self.clock.now() >= deadline)
    }
}

impl AsFd for Waiter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

fn event(channel: Channel, output: bool) -> EpollEvent {
    let mut flags = EpollFlags::EPOLLIN;
    flags.set(EpollFlags::EPOLLOUT, output);
    match channel {
        Channel::Control => EpollEvent::new(flags, CONTROL),
        Channel::Link(Link(link)) => EpollEvent::new(flags, link),
    }
}
