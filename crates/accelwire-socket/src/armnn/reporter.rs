//! The application's end of a connection: drives the core's `Device` over a socket.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use accelwire_core::armnn::device::{Device, Event, Stats, Step};
use accelwire_os::Wake;
use nix::sys::socket::{Shutdown, shutdown};

use super::Error;
use super::link::{CallDeadline, Lingering, Link};

/// A [`Device`] on a socket. A program with other work reports through
/// [`machine_mut`](Self::machine_mut), then calls [`next_event`](Self::next_event) with a zero
/// timeout.
///
/// A drop still sends what is queued, for up to 30 s, and logs what it could not.
/// [`Device::abort`] throws that away instead.
#[derive(Debug)]
#[doc(alias = "SocketProfilingConnection")]
pub struct Reporter {
    link: Lingering<Device>,
    drops_logged: u64,
    closed: bool,
}

lend_socket!(Reporter, link.socket);

impl Reporter {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, device: Device) -> Self {
        let link = Link::open(socket.into(), device, |mut link| link.linger());
        Self { link, drops_logged: 0, closed: false }
    }

    /// Sends what reports are queued, and waits for an event. `None` means that the timeout has
    /// passed or the connection has ended, and [`is_closed`](Self::is_closed) tells which.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let call = &mut self.link.begin(timeout)?;
        self.run(call).or_else(Error::unless_timed_out)
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The machine, to give it reports. They leave with the next call that waits.
    pub fn machine_mut(&mut self) -> &mut Device {
        self.link.is_idle = false;
        &mut self.link.machine
    }

    /// Takes no more reports. Go on with [`next_event`](Self::next_event), which sends what is
    /// queued, until [`is_closed`](Self::is_closed).
    pub fn start_close(&mut self) {
        self.machine_mut().shutdown();
    }

    /// Waits until every report so far is in the socket. Without it, a slow profiler makes the
    /// machine drop reports at [`max_queued_bytes`](accelwire_core::armnn::device::Config).
    pub fn flush(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        let call = self.link.begin(timeout)?;
        self.link.flush(&call)?;
        if self.stats().dropped_unsent_bytes > 0 { Err(Error::Closed) } else { Ok(()) }
    }

    /// Sends what is queued, and ends the stream. It gives `Ok` only if every report that the
    /// profiler had asked for has been written. After a timeout, call it again.
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.start_close();
        let call = &mut self.link.begin(timeout)?;
        while self.run(call)?.is_some() {}
        Ok(())
    }

    /// When to call next, besides when the socket is readable.
    pub fn next_wake(&self) -> Wake {
        self.link.next_wake()
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        self.link.machine.stats()
    }

    /// The socket and the machine.
    pub fn into_parts(self) -> (OwnedFd, Device) {
        Link::into_parts(self.link)
    }

    fn run(&mut self, call: &mut CallDeadline) -> Result<Option<Event>, Error> {
        let dropped = self.stats().dropped_queue_full;
        if dropped > 2 * self.drops_logged {
            log::warn!("the profiler reads too slowly: {dropped} reports dropped so far");
            self.drops_logged = dropped;
        }
        loop {
            match self.link.poll()? {
                Step::Event(event) => return Ok(Some(event)),
                Step::Write => _ = self.link.write()?,
                Step::Wait(timer) => self.link.wait(timer, call)?,
                Step::Close(result) => {
                    // It fails only if the profiler has gone.
                    _ = shutdown(self.link.socket.as_raw_fd(), Shutdown::Write);
                    (self.closed, self.link.is_idle) = (true, true);
                    return Ok(result.map(|()| None)?);
                }
            }
        }
    }
}
