//! The Xe Link emulator on a socket.

use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::iaf::device::{Emulator, Event, Stats, Step};
use accelwire_core::{Operation, Time};
use accelwire_os::{Clock, DropLog, Wake, Watch, earliest, failure};

use crate::driver::MAX_READS_PAST_TIMEOUT;
use crate::{Error, Socket};

/// Serves an emulated fabric to any number of clients in this network namespace.
///
/// ```
/// use accelwire_core::iaf::device::{Config, Emulator, Topology};
/// use accelwire_netlink::{Fabric, Server, Socket};
/// use std::time::Duration;
///
/// let emulator = Emulator::new(Topology::mesh(2), Config::default());
/// let mut server = Server::new(Socket::bind_usersock(0)?, emulator);
/// let mut fabric = Fabric::open_usersock(server.port_id())?;
///
/// let client = std::thread::spawn(move || fabric.list_ports(None));
/// while !client.is_finished() {
///     server.next_event(Some(Duration::from_millis(10)))?;
/// }
/// assert_eq!(client.join().unwrap()?.ports.len(), 32);
/// # Ok::<(), accelwire_netlink::Error>(())
/// ```
#[derive(Debug)]
pub struct Server {
    socket: Socket,
    emulator: Emulator,
    clock: Clock,
    /// When the emulator must next be polled.
    due: Option<Time>,
    drops: (u64, DropLog),
}

impl Server {
    /// Joins a socket from [`Socket::bind_usersock`] and an emulator.
    pub fn new(socket: Socket, emulator: Emulator) -> Self {
        Self {
            socket,
            emulator,
            clock: Clock::new(),
            due: Some(Time(0)),
            drops: Default::default(),
        }
    }

    /// The port id that clients connect to.
    pub fn port_id(&self) -> u32 {
        self.socket.port_id()
    }

    /// Answers requests until the fabric changes, or with `None` until `timeout` has passed.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let give_up = self.clock.after(timeout);
        let mut late_reads = 0;
        self.due = Some(Time(0));
        while late_reads < MAX_READS_PAST_TIMEOUT {
            let now = self.clock.now();
            match self.emulator.poll(now) {
                Step::Event(event) => {
                    // The caller may never come back, and the client should have its answer.
                    while self.write() {}
                    return Ok(Some(event));
                }
                Step::Write => _ = self.write(),
                Step::Wait(deadline) => {
                    self.log_drops();
                    let is_over = give_up.is_some_and(|give_up| give_up <= now);
                    if self.read()? {
                        late_reads += u32::from(is_over);
                    } else if is_over {
                        self.due = deadline;
                        break;
                    } else {
                        let readable = Watch::new(self.as_fd(), true, false);
                        accelwire_os::poll(
                            &mut [readable],
                            &self.clock,
                            earliest(deadline, give_up),
                        )?;
                    }
                }
            }
        }
        Ok(None)
    }

    /// For an event loop: when to call `next_event` even if the socket has not become readable.
    pub fn next_wake(&self) -> Wake {
        Wake::new(false, self.due.map(|due| self.clock.until(due)))
    }

    /// The emulator, to change its topology and faults between calls.
    pub fn machine_mut(&mut self) -> &mut Emulator {
        &mut self.emulator
    }

    /// The emulator's counters.
    pub fn stats(&self) -> Stats {
        self.emulator.stats()
    }

    /// Gives the socket and the emulator back.
    pub fn into_parts(self) -> (Socket, Emulator) {
        (self.socket, self.emulator)
    }

    /// Tells whether there was anything to read.
    fn read(&mut self) -> Result<bool, Error> {
        match self.emulator.read_buf().map(|buf| self.socket.recv_from(buf)) {
            Some(Ok((n, sender))) => self.emulator.read_done(n, sender),
            Some(Err(error)) if Socket::is_overrun(&error) => log::warn!("requests were lost"),
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Tells whether there was anything to write. A client that is gone or full loses its answer.
    fn write(&mut self) -> bool {
        let Some(client) = self.emulator.write_to() else { return false };
        match self.socket.send_to(self.emulator.write_buf(), client) {
            Ok(n) => self.emulator.write_done(n),
            Err(error) => self.emulator.failed(failure(Operation::Write, &error)),
        }
        true
    }

    fn log_drops(&mut self) {
        let Stats { dropped_malformed, dropped_overflow, dropped_undeliverable, .. } = self.stats();
        let unanswered = dropped_overflow + dropped_undeliverable;
        let total = dropped_malformed + unanswered;
        if std::mem::replace(&mut self.drops.0, total) != total {
            self.drops.1.note(format_args!(
                "dropped netlink messages, in all {dropped_malformed} malformed requests and \
                 {unanswered} answers to clients that were gone or full"
            ));
        }
    }
}

impl AsFd for Server {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for Server {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
