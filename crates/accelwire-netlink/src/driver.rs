//! The loop that moves a client machine's datagrams.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::netlink::client::{self, GroupId, Stats};
use accelwire_core::{Driven, Failure, FailureKind, Operation, Time, iaf};
use accelwire_os::{Clock, DropLog, Wake, Watch, earliest, failure};

use crate::Socket;

/// A flood of input keeps a call past its timeout for at most this many reads, which is more than a
/// socket holds.
pub(crate) const MAX_READS_PAST_TIMEOUT: u32 = 4096;

/// The `Step` of either client.
pub(crate) enum Step<E> {
    Event(E),
    Write,
    Wait(Option<Time>),
}

macro_rules! step_from {
    ($($module:ident)::+) => {
        impl From<$($module)::+::Step> for Step<$($module)::+::Event> {
            fn from(step: $($module)::+::Step) -> Self {
                match step {
                    $($module)::+::Step::Event(event) => Self::Event(event),
                    $($module)::+::Step::Write => Self::Write,
                    $($module)::+::Step::Wait(deadline) => Self::Wait(deadline),
                }
            }
        }
    };
}

step_from!(client);
step_from!(iaf::client);

#[derive(Debug)]
pub(crate) struct Driver<M> {
    pub(crate) socket: Socket,
    machine: M,
    clock: Clock,
    /// When the machine must next be polled.
    due: Option<Time>,
    reads_since_write: u32,
    drops: (u64, DropLog),
}

impl<M: Driven<Channel = (), Source = Option<GroupId>>> Driver<M> {
    pub(crate) fn new(socket: Socket, machine: M, window_bytes: usize) -> io::Result<Self> {
        socket.reserve(window_bytes)?;
        let (clock, due) = (Clock::new(), Some(Time(0)));
        Ok(Self { socket, machine, clock, due, reads_since_write: 0, drops: Default::default() })
    }

    pub(crate) fn machine(&self) -> &M {
        &self.machine
    }

    /// For a command, which makes a poll due.
    pub(crate) fn machine_mut(&mut self) -> &mut M {
        self.due = Some(Time(0));
        &mut self.machine
    }

    pub(crate) fn into_parts(self) -> (Socket, M) {
        (self.socket, self.machine)
    }

    pub(crate) fn deadline(&self, timeout: Option<Duration>) -> Option<Time> {
        self.clock.after(timeout)
    }

    pub(crate) fn next_wake(&self) -> Wake {
        Wake::new(false, self.due.map(|due| self.clock.until(due)))
    }

    /// Runs until an event. `None` if `give_up` comes first, or if nothing is unfinished and the
    /// caller is not `listening`. After an error the machine has failed whatever was under way.
    pub(crate) fn next_event<E>(
        &mut self,
        give_up: Option<Time>,
        listening: bool,
    ) -> io::Result<Option<E>>
    where
        M::Step: Into<Step<E>>,
    {
        let (mut now, mut late_reads) = (self.clock.now(), 0);
        self.machine_mut().resume(now);
        while late_reads < MAX_READS_PAST_TIMEOUT {
            let deadline = match self.machine.poll(now).into() {
                Step::Event(event) => return Ok(Some(event)),
                Step::Write => {
                    // The kernel answers inside the send call, so the reply is there already.
                    _ = self.write()? && self.read()?;
                    continue;
                }
                Step::Wait(deadline) => deadline,
            };
            let is_over =
                give_up.is_some_and(|time| time <= now) || deadline.is_none() && !listening;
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

    pub(crate) fn log_drops(&mut self, stats: Stats) {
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
