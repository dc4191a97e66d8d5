//! The loop that moves a client machine's datagrams.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use accelwire_core::netlink::client::Stats;
use accelwire_core::{Failure, FailureKind, Operation, Step, Time};
use accelwire_os::{
    Clock, DropLog, Interest, LINGER, Reactor, Token, Wake, Watch, earliest, failure,
};
use scopeguard::{OnSuccess, ScopeGuard};

use crate::Socket;
use crate::machine::Machine;

/// A flood of input keeps a call past its timeout for at most this many reads, which is more than a
/// socket holds.
pub(crate) const MAX_READS_PAST_TIMEOUT: u32 = 4096;

/// A driver that [finishes](Driver::finish) when it is dropped, except in a panic.
pub(crate) type Finishing<M> = ScopeGuard<Driver<M>, fn(Driver<M>), OnSuccess>;

#[derive(Debug)]
pub(crate) struct Driver<M: Machine> {
    socket: Socket,
    machine: M,
    pub(crate) held: M::Held,
    /// Stands for the socket, the timers and the held events in the caller's loop. Our own waits
    /// poll the socket.
    reactor: Reactor,
    is_lent: AtomicBool,
    clock: Clock,
    /// When the machine must next be polled.
    due: Option<Time>,
    reads_since_write: u32,
    drops: (u64, DropLog),
}

impl<M: Machine> Driver<M> {
    pub(crate) fn start(
        socket: Socket,
        machine: M,
        held: M::Held,
        window_bytes: usize,
    ) -> io::Result<Finishing<M>> {
        socket.reserve(window_bytes)?;
        let reactor = Reactor::new()?;
        reactor.add(&socket, Token(0), Interest::READ)?;
        let (clock, (is_lent, due, reads_since_write, drops)) =
            (*reactor.clock(), Default::default());
        let mut driver =
            Self { socket, machine, held, reactor, is_lent, clock, due, reads_since_write, drops };
        // The machine may bring work with it.
        driver.machine_mut();
        Ok(ScopeGuard::with_strategy(driver, Self::finish))
    }

    pub(crate) fn machine(&self) -> &M {
        &self.machine
    }

    /// For a command, which makes a poll due.
    #[inline]
    pub(crate) fn machine_mut(&mut self) -> &mut M {
        self.due = Some(Time(0));
        self.reactor.wake();
        &mut self.machine
    }

    pub(crate) fn into_parts(driver: Finishing<M>) -> (Socket, M) {
        let Self { socket, machine, .. } = ScopeGuard::into_inner(driver);
        (socket, machine)
    }

    pub(crate) fn lend(&self) -> BorrowedFd<'_> {
        self.is_lent.store(true, Relaxed);
        self.reactor.as_fd()
    }

    pub(crate) fn next_wake(&self) -> Wake {
        let due = if M::holds_any(&self.held) { Some(Time(0)) } else { self.due };
        Wake::new(false, due.map(|due| self.clock.until(due)))
    }

    /// The oldest held event, or else the next that comes within `timeout`.
    #[inline]
    pub(crate) fn next_event(&mut self, timeout: Option<Duration>) -> io::Result<Option<M::Event>> {
        let event = match M::take(&mut self.held) {
            None => self.run(self.clock.after(timeout))?,
            held => held,
        };
        if event.is_none() && *self.is_lent.get_mut() {
            // This clears what the lent descriptor has signalled. After a flood, `due` is at once.
            self.reactor.wait(Some(Time(0)))?;
            self.reactor.set_deadline(self.due);
        }
        Ok(event)
    }

    /// Waits for the event that `take` accepts, and holds those that it gives back. After an error
    /// the machine has failed whatever was under way.
    #[inline]
    pub(crate) fn wait_for<T>(
        &mut self,
        mut take: impl FnMut(M::Event) -> Result<T, Option<M::Event>>,
    ) -> io::Result<T> {
        loop {
            match self.run(None)?.map(&mut take) {
                Some(Ok(taken)) => return Ok(taken),
                Some(Err(Some(other))) => M::hold(&mut self.held, other),
                Some(Err(None)) | None => {}
            }
        }
    }

    /// Finishes what has been submitted, and logs the failures that nobody will now hear of.
    fn finish(mut self) {
        std::iter::from_fn(|| M::take(&mut self.held)).for_each(M::log_if_failed);
        let give_up = self.clock.now() + LINGER;
        let mut last_looks = 0..MAX_READS_PAST_TIMEOUT;
        loop {
            let (now, must_finish) = (self.clock.now(), self.machine.must_finish());
            if must_finish && give_up <= now {
                return log::warn!("a dropped netlink client gave its work up after {LINGER:?}");
            }
            // No event tells that a request has been written, so look again now and then.
            let until = if must_finish { now + Duration::from_millis(10) } else { now };
            match self.run(Some(until)) {
                Ok(Some(event)) if must_finish || last_looks.next().is_some() => {
                    M::log_if_failed(event);
                }
                Err(error) => return log::warn!("a dropped netlink client cannot finish: {error}"),
                Ok(None) if must_finish => {}
                Ok(_) => return,
            }
        }
    }

    #[inline]
    fn run(&mut self, give_up: Option<Time>) -> io::Result<Option<M::Event>> {
        let event = self.drive(give_up);
        self.log_drops(self.machine.counts(&self.held));
        event
    }

    /// Runs until an event. `None` if `give_up` comes first, or if no event can come.
    fn drive(&mut self, give_up: Option<Time>) -> io::Result<Option<M::Event>> {
        let (mut now, mut late_reads) = (self.clock.now(), 0);
        self.machine_mut().resume(now);
        while late_reads < MAX_READS_PAST_TIMEOUT {
            let deadline = match self.machine.step(now, &mut self.socket)? {
                Step::Event(event) => return Ok(Some(event)),
                Step::Write => {
                    // The kernel answers inside the send call, so the reply is there already.
                    _ = self.write()? && self.read()?;
                    continue;
                }
                Step::Wait(deadline) => deadline,
            };
            let is_over = give_up.is_some_and(|time| time <= now)
                || deadline.is_none() && !self.machine.is_listening();
            if self.read()? {
                late_reads += u32::from(is_over);
            } else if is_over {
                self.due = deadline.filter(|time| *time < Time(u64::MAX));
                break;
            } else {
                let readable = Watch::new(self.socket.as_fd(), true, false);
                let slept =
                    accelwire_os::poll(&mut [readable], &self.clock, earliest(deadline, give_up));
                slept.map_err(|error| self.fail(Operation::Read, error))?;
                // The process may have been stopped while it slept.
                self.machine.resume(self.clock.now());
            }
            now = self.clock.now();
        }
        Ok(None)
    }

    /// Tells whether the socket had anything.
    fn read(&mut self) -> io::Result<bool> {
        let Some(buf) = self.machine.read_buf(()) else { return Ok(true) };
        // A lone request has at most a reply and an acknowledgement, so a batch would be wasted.
        let read =
            if self.reads_since_write < 2 { Socket::recv_with_group } else { Socket::recv_ahead };
        match read(&mut self.socket, buf) {
            Ok((n, group)) => self.machine.read_done(group, n),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if Socket::is_overrun(&error) => _ = self.fail(Operation::Read, error),
            Err(error) => return Err(self.fail(Operation::Read, error)),
        }
        self.reads_since_write = self.reads_since_write.saturating_add(1);
        Ok(true)
    }

    /// Tells whether the datagram went.
    fn write(&mut self) -> io::Result<bool> {
        self.reads_since_write = 0;
        let sent = self.socket.send(self.machine.write_buf(()));
        let Err(error) = sent.map(|n| self.machine.write_done((), n)) else { return Ok(true) };
        match error.kind() {
            ErrorKind::WouldBlock => {
                self.machine.failed((), Failure::new(Operation::Write, FailureKind::OutOfBuffers));
            }
            ErrorKind::ConnectionRefused => _ = self.fail(Operation::Write, error),
            _ => return Err(self.fail(Operation::Write, error)),
        }
        Ok(false)
    }

    fn fail(&mut self, operation: Operation, error: io::Error) -> io::Error {
        self.machine.failed((), failure(operation, &error));
        error
    }

    fn log_drops(&mut self, stats: Stats) {
        let Stats { dropped_stale, dropped_unexpected, dropped_malformed, dropped_backlog, .. } =
            stats;
        let total = dropped_stale + dropped_unexpected + dropped_malformed + dropped_backlog;
        if std::mem::replace(&mut self.drops.0, total) != total {
            self.drops.1.note(format_args!(
                "dropped netlink messages, in all {dropped_stale} stale, {dropped_unexpected} \
                 unexpected, {dropped_malformed} malformed and {dropped_backlog} not taken in time"
            ));
        }
    }
}
