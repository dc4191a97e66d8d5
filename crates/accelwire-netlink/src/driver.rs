//! The loop that moves a client machine's datagrams.

use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::{Time, iaf, netlink};
use accelwire_os::{Clock, Watch, earliest};

use crate::Socket;

/// No readiness tells when a full `NETLINK_USERSOCK` peer has room again.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// The clock stands still while replies are waiting in the socket, so that a slow send does not
/// time out the replies that it produced. A flood stops it for at most this many reads.
const READS_PER_TICK: u32 = 256;

/// What the two client machines have in common.
pub(crate) trait Machine {
    type Event;
    /// Continues with `None` for a write, and with the deadline for a wait.
    fn step(&mut self, now: Time) -> ControlFlow<Self::Event, Option<Option<Time>>>;
    fn receive(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<()>;
    fn send(&mut self, socket: &Socket) -> io::Result<()>;
    fn has_output(&self) -> bool;
    fn lose_peer(&mut self);
    fn netlink_stats(&self) -> netlink::client::Stats;
}

macro_rules! machine {
    ($protocol:ident, |$stats:ident| $netlink_stats:expr) => {
        impl Machine for $protocol::client::Client {
            type Event = $protocol::client::Event;

            fn step(&mut self, now: Time) -> ControlFlow<Self::Event, Option<Option<Time>>> {
                match self.poll(now) {
                    $protocol::client::Step::Event(event) => ControlFlow::Break(event),
                    $protocol::client::Step::Write => ControlFlow::Continue(None),
                    $protocol::client::Step::Wait(until) => ControlFlow::Continue(Some(until)),
                }
            }

            fn receive(
                &mut self,
                read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
            ) -> io::Result<()> {
                match self.read_buf().map(read) {
                    Some(Ok(n)) => self.read_done(n),
                    Some(Err(error)) if Socket::is_overrun(&error) => self.overrun(),
                    Some(Err(error)) => return Err(error),
                    None => {}
                }
                Ok(())
            }

            fn send(&mut self, socket: &Socket) -> io::Result<()> {
                socket.send(self.write_buf()).map(|n| self.write_done(n))
            }

            fn has_output(&self) -> bool {
                !self.write_buf().is_empty()
            }

            fn lose_peer(&mut self) {
                self.peer_lost();
            }

            fn netlink_stats(&self) -> netlink::client::Stats {
                let $stats = self.stats();
                $netlink_stats
            }
        }
    };
}

machine!(netlink, |stats| stats);
machine!(iaf, |stats| stats.netlink);

#[derive(Debug)]
pub(crate) struct Driver<M> {
    pub(crate) socket: Socket,
    pub(crate) machine: M,
    clock: Clock,
    /// Datagrams read since the last write.
    answers: usize,
    logged_drops: u64,
}

impl<M: Machine> Driver<M> {
    pub(crate) fn new(socket: Socket, machine: M, window_bytes: usize) -> io::Result<Self> {
        socket.reserve(window_bytes)?;
        Ok(Self { socket, machine, clock: Clock::new(), answers: 0, logged_drops: 0 })
    }

    /// Runs until an event. `None` if `timeout` passes first, or nothing is unfinished.
    ///
    /// After an error the machine has failed whatever was under way.
    pub(crate) fn next_event(&mut self, timeout: Option<Duration>) -> io::Result<Option<M::Event>> {
        let event = self.run(timeout).inspect_err(|_| self.machine.lose_peer());
        self.log_drops();
        event
    }

    fn run(&mut self, timeout: Option<Duration>) -> io::Result<Option<M::Event>> {
        let mut now = self.clock.now();
        let give_up = timeout.map(|timeout| now + timeout);
        let mut reads = 0;
        loop {
            let deadline = match self.machine.step(now) {
                ControlFlow::Break(event) => return Ok(Some(event)),
                ControlFlow::Continue(None) => {
                    self.write()?;
                    continue;
                }
                ControlFlow::Continue(Some(None)) => return Ok(None),
                ControlFlow::Continue(Some(deadline)) => deadline,
            };
            // The kernel answers inside the send call, so reading first saves the poll().
            let idle = match self.read() {
                Ok(()) if reads < READS_PER_TICK => {
                    reads += 1;
                    continue;
                }
                Ok(()) => false,
                Err(error) if error.kind() == ErrorKind::WouldBlock => true,
                Err(error) => return Err(error),
            };
            if give_up.is_some_and(|give_up| give_up <= now) {
                return Ok(None);
            }
            if idle {
                self.sleep(earliest(deadline, give_up))?;
            }
            (now, reads) = (self.clock.now(), 0);
        }
    }

    fn read(&mut self) -> io::Result<()> {
        // A lone request has at most a reply and an acknowledgement, and a batch would only cost
        // it.
        let read = if self.answers < 2 { Socket::recv } else { Socket::recv_ahead };
        self.machine.receive(|buf| read(&mut self.socket, buf))?;
        self.answers = self.answers.saturating_add(1);
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        self.answers = 0;
        match self.machine.send(&self.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => self.machine.lose_peer(),
            result => result?,
        }
        Ok(())
    }

    fn sleep(&mut self, deadline: Option<Time>) -> io::Result<()> {
        let blocked = self.machine.has_output();
        let retry = self.clock.after(blocked.then_some(RETRY_INTERVAL));
        let readable = Watch::new(self.socket.as_fd(), true, false);
        accelwire_os::poll(&mut [readable], &self.clock, earliest(deadline, retry))?;
        if blocked { self.write() } else { Ok(()) }
    }

    fn log_drops(&mut self) {
        let netlink::client::Stats { dropped_stale, dropped_unexpected, dropped_malformed, .. } =
            self.machine.netlink_stats();
        let drops = dropped_stale + dropped_unexpected + dropped_malformed;
        if std::mem::replace(&mut self.logged_drops, drops) != drops {
            log::warn!(
                "netlink messages dropped so far: {dropped_stale} stale, \
                 {dropped_unexpected} unexpected, {dropped_malformed} malformed"
            );
        }
    }
}
