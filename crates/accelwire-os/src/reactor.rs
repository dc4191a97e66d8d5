//! Waits on many descriptors and one deadline, at a cost that follows those that are ready.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use accelwire_core::Time;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Clock, Watch, earliest};

const TIMER: u64 = u64::MAX;
const WAKER: u64 = u64::MAX - 1;

/// How many descriptors one wait reports. The kernel takes the others in turn.
const BATCH: usize = 64;

/// A longer timer is set in stages, so that it fits any `time_t`.
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

/// Your own name for a descriptor in a [`Reactor`], up to [`Token::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub u64);

impl Token {
    /// The reactor keeps greater numbers for itself.
    pub const MAX: Self = Self(u64::MAX - 16);
}

/// What to watch a descriptor for. Errors and hang-ups are always reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest {
    /// Input.
    pub read: bool,
    /// Room to write.
    pub write: bool,
}

impl Interest {
    /// Input alone.
    pub const READ: Self = Self { read: true, write: false };
}

/// A descriptor that is ready.
#[derive(Clone, Copy, Debug)]
pub struct Ready(EpollEvent);

impl Ready {
    /// Which one.
    #[inline]
    pub fn token(&self) -> Token {
        Token(self.0.data())
    }

    /// A read would not block: it gives data, the end of the stream or an error.
    #[inline]
    pub fn readable(&self) -> bool {
        self.0.events() != EpollFlags::EPOLLOUT
    }

    /// A write would not block: it makes progress or gives an error.
    #[inline]
    pub fn writable(&self) -> bool {
        self.0.events() != EpollFlags::EPOLLIN
    }

    /// It has an error, or has hung up.
    #[inline]
    pub fn ended(&self) -> bool {
        self.0.events().intersects(EpollFlags::EPOLLERR | EpollFlags::EPOLLHUP)
    }

    /// What the kernel said, as the bits of `poll`'s `revents`.
    #[inline]
    pub fn revents(&self) -> u32 {
        self.0.events().bits().cast_unsigned()
    }
}

/// A level-triggered `epoll` with a deadline.
///
/// It lends one descriptor ([`AsFd`]), so that it fits into another event loop. That is readable
/// while any of its own is ready, at the [deadline](Self::set_deadline), and after
/// [`wake`](Self::wake). Until it has been lent, those two cost no system call.
///
/// ```
/// use accelwire_os::{Interest, Reactor, Token};
/// use std::{io::Write, os::unix::net::UnixStream};
///
/// let (mut theirs, ours) = UnixStream::pair()?;
/// let mut reactor = Reactor::new()?;
/// reactor.add(&ours, Token(7), Interest::READ)?;
/// theirs.write_all(b"hello")?;
/// reactor.wait(None)?;
/// assert_eq!(reactor.next_ready().map(|ready| ready.token()), Some(Token(7)));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Reactor {
    clock: Clock,
    epoll: Epoll,
    timer: TimerFd,
    waker: EventFd,
    lent: AtomicBool,
    deadline: Option<Time>,
    /// When the timer rings, unless it has rung or is off.
    armed: Option<Time>,
    /// `wake` has been called since the last wait.
    woken: bool,
    events: Box<[EpollEvent; BATCH]>,
    unreported: std::ops::Range<usize>,
}

impl Reactor {
    /// Takes three descriptors, and starts a clock.
    pub fn new() -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let waker = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        // Edge-triggered, each is reported once and need not be read.
        let once = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        epoll.add(&timer, EpollEvent::new(once, TIMER))?;
        epoll.add(&waker, EpollEvent::new(once, WAKER))?;
        Ok(Self {
            clock: Clock::new(),
            epoll,
            timer,
            waker,
            lent: AtomicBool::new(false),
            deadline: None,
            armed: None,
            woken: false,
            events: Box::new([EpollEvent::empty(); BATCH]),
            unreported: 0..0,
        })
    }

    /// The clock of every deadline here.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Starts to watch a descriptor.
    pub fn add(&self, fd: impl AsFd, token: Token, interest: Interest) -> io::Result<()> {
        Ok(self.epoll.add(fd, event(token, interest))?)
    }

    /// Changes what a descriptor is watched for.
    pub fn modify(&self, fd: impl AsFd, token: Token, interest: Interest) -> io::Result<()> {
        Ok(self.epoll.modify(fd, &mut event(token, interest))?)
    }

    /// Stops watching a descriptor. Closing it is not enough, since a child process may hold a copy.
    pub fn remove(&self, fd: impl AsFd) -> io::Result<()> {
        Ok(self.epoll.delete(fd)?)
    }

    /// Sets when a call is due even with no descriptor ready, as a machine's `Wait` gives it.
    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<Time>) {
        self.deadline = deadline;
        self.keep_timer_armed();
    }

    /// The deadline that was last set.
    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// Says that a call is due now: the lent descriptor signals again, also to an edge-triggered
    /// loop. Use it when you return with work left.
    #[inline]
    pub fn wake(&mut self) {
        if !std::mem::replace(&mut self.woken, true) && *self.lent.get_mut() {
            self.ring_waker();
        }
    }

    /// Whether its descriptor has been lent, so that another loop may be asleep on it.
    #[inline]
    pub fn is_lent(&self) -> bool {
        self.lent.load(Relaxed)
    }

    /// Sleeps until a descriptor is ready or either deadline passes, and says whether any is ready.
    /// With `until` in the past it looks once. It may return early, as after a signal.
    pub fn wait(&mut self, until: Option<Time>) -> io::Result<bool> {
        let Some(until) = earliest(until, self.deadline) else {
            return self.collect(EpollTimeout::NONE);
        };
        let left = self.clock.until(until);
        // `epoll_wait` counts whole milliseconds, so `poll` sleeps through the last one.
        if !left.is_zero() && left.as_millis() == 0 {
            let watch = Watch::new(self.epoll.0.as_fd(), true, false);
            crate::poll(&mut [watch], &self.clock, Some(until))?;
        }
        self.collect(left.as_millis().try_into().unwrap_or(EpollTimeout::MAX))
    }

    /// As [`wait`](Self::wait), but it keeps the processor and asks again and again.
    pub fn spin(&mut self, until: Time) -> io::Result<bool> {
        let until = earliest(Some(until), self.deadline);
        while !self.collect(EpollTimeout::ZERO)? {
            if Some(self.clock.now()) >= until {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next descriptor that the last wait found ready.
    #[inline]
    pub fn next_ready(&mut self) -> Option<Ready> {
        let events = &self.events;
        self.unreported.by_ref().map(|i| Ready(events[i])).find(|ready| ready.token() <= Token::MAX)
    }

    fn collect(&mut self, timeout: EpollTimeout) -> io::Result<bool> {
        let count = match self.epoll.wait(&mut self.events[..], timeout) {
            Err(Errno::EINTR) => 0,
            result => result?,
        };
        (self.unreported, self.woken) = (0..count, false);
        let events = &self.events[..count];
        let any = events.iter().any(|event| event.data() <= Token::MAX.0);
        if events.iter().any(|event| event.data() == TIMER) {
            self.armed = None;
        }
        Ok(any)
    }

    /// Waking early is cheaper than moving the timer after every read.
    #[inline]
    fn keep_timer_armed(&mut self) {
        if let Some(deadline) = self.deadline
            && *self.lent.get_mut()
            && self.armed.is_none_or(|armed| deadline < armed)
        {
            self.arm(deadline);
            self.armed = Some(deadline);
        }
    }

    fn arm(&self, deadline: Time) {
        // Zero would turn the timer off.
        let delay = self.clock.until(deadline).clamp(Duration::from_nanos(1), LONGEST_TIMER);
        let set = self.timer.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty());
        set.expect("an open timer takes any time of up to an hour");
    }

    fn ring_waker(&self) {
        self.waker.write(1).expect("an eventfd counts to 2^64");
    }
}

impl AsFd for Reactor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        if !self.lent.swap(true, Relaxed) {
            self.deadline.inspect(|&deadline| self.arm(deadline));
            if self.woken {
                self.ring_waker();
            }
        }
        self.epoll.0.as_fd()
    }
}

impl AsRawFd for Reactor {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for Reactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reactor").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}

fn event(token: Token, interest: Interest) -> EpollEvent {
    assert!(token <= Token::MAX, "{token:?} is greater than `Token::MAX`");
    let mut flags = EpollFlags::empty();
    flags.set(EpollFlags::EPOLLIN, interest.read);
    flags.set(EpollFlags::EPOLLOUT, interest.write);
    EpollEvent::new(flags, token.0)
}
