//! Drives a device.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelwire_core::armnn::device::{Device, Event, Stats, Step};

use super::Error;
use super::link::{Link, Patience};

/// A [`Device`] on a socket. A program with other work reports through
/// [`machine_mut`](Self::machine_mut), then calls [`next_event`](Self::next_event) with a zero
/// timeout.
#[derive(Debug)]
pub struct Reporter {
    link: Link,
    device: Device,
    drops_logged: u64,
    closed: bool,
}

impl Reporter {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, device: Device) -> Self {
        Self { link: Link::new(socket.into()), device, drops_logged: 0, closed: false }
    }

    /// Sends what reports are queued, and waits for an event. `None` means that the timeout has
    /// passed or the connection has ended, and [`is_closed`](Self::is_closed) tells which.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.run(&mut self.link.patience(timeout)).or_else(Error::unless_timed_out)
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The machine, to give it reports. They leave with the next call that waits.
    pub fn machine_mut(&mut self) -> &mut Device {
        &mut self.device
    }

    /// Sends what is queued. Dropping the reporter then closes the socket.
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.device.shutdown();
        let patience = &mut self.link.patience(timeout);
        while self.run(patience)?.is_some() {}
        Ok(())
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        self.device.stats()
    }

    /// The socket and the machine.
    pub fn into_parts(self) -> (OwnedFd, Device) {
        (self.link.socket, self.device)
    }

    fn run(&mut self, patience: &mut Patience) -> Result<Option<Event>, Error> {
        let dropped = self.stats().dropped_queue_full;
        if dropped > 2 * self.drops_logged {
            log::warn!("the profiler reads too slowly: {dropped} reports dropped so far");
            self.drops_logged = dropped;
        }
        loop {
            match self.device.poll(self.link.clock.now()) {
                Step::Event(event) => return Ok(Some(event)),
                Step::Write => _ = self.link.write(&mut self.device)?,
                Step::Wait(wake) => self.link.exchange(&mut self.device, wake, patience)?,
                Step::Close(result) => {
                    self.closed = true;
                    return Ok(result.map(|()| None)?);
                }
            }
        }
    }
}

impl AsFd for Reporter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.socket.as_fd()
    }
}
