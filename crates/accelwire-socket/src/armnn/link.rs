//! Moves bytes between one socket and one machine.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use accelwire_core::Time;
use accelwire_os::{Clock, Watch, earliest};
use nix::sys::socket::{MsgFlags, recv, send};

use super::Error;
use super::echo::Echo;
use crate::nonblocking::attempt;

/// The four I/O methods of the driving contract.
pub(super) trait Channel {
    fn read_buf(&mut self) -> Option<&mut [u8]>;
    fn read_done(&mut self, n: usize);
    fn write_buf(&self) -> &[u8];
    fn write_done(&mut self, n: usize);
}

macro_rules! channel {
    ($machine:ty) => {
        impl Channel for $machine {
            fn read_buf(&mut self) -> Option<&mut [u8]> {
                self.read_buf()
            }
            fn read_done(&mut self, n: usize) {
                self.read_done(n);
            }
            fn write_buf(&self) -> &[u8] {
                self.write_buf()
            }
            fn write_done(&mut self, n: usize) {
                self.write_done(n);
            }
        }
    };
}

channel!(accelwire_core::armnn::host::Host);
channel!(accelwire_core::armnn::device::Device);

/// When a call must give up. It looks at the socket once even if that time has passed.
pub(super) struct Patience {
    deadline: Option<Time>,
    has_looked: bool,
}

/// Each call is non-blocking by a flag, so the socket's own mode stays as the caller set it.
pub(super) struct Link {
    pub(super) socket: OwnedFd,
    pub(super) clock: Clock,
    pub(super) echo: Option<Echo>,
    pub(super) copy: Option<Box<dyn Write + Send>>,
    pub(super) peer_stopped_reading: bool,
}

impl Link {
    pub(super) fn new(socket: OwnedFd) -> Self {
        Self { socket, clock: Clock::new(), echo: None, copy: None, peer_stopped_reading: false }
    }

    pub(super) fn patience(&self, timeout: Option<std::time::Duration>) -> Patience {
        Patience { deadline: self.clock.after(timeout), has_looked: false }
    }

    /// Writes once, and says whether that made progress.
    pub(super) fn write(&mut self, machine: &mut impl Channel) -> Result<bool, Error> {
        let (bytes, flags) = (machine.write_buf(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
        if bytes.is_empty() {
            return Ok(false);
        }
        let (n, echoed) = match attempt(|| Ok(send(self.socket.as_raw_fd(), bytes, flags)?)) {
            Ok(Some(n)) => (n, tap(&mut self.echo, |echo| echo.sent(&bytes[..n]))),
            Ok(None) => return Ok(false),
            // What the peer wrote before it left is still to be read.
            Err(error) if is_departure(error.kind()) => {
                log::debug!("Arm NN: the peer left before {} bytes were sent", bytes.len());
                self.peer_stopped_reading = true;
                (bytes.len(), Ok(()))
            }
            Err(error) => return Err(error.into()),
        };
        machine.write_done(n);
        echoed.map(|()| true)
    }

    /// Answers a `Wait`: moves some bytes, or else sleeps until it could or until `wake`.
    pub(super) fn exchange(
        &mut self,
        machine: &mut impl Channel,
        wake: Option<Time>,
        patience: &mut Patience,
    ) -> Result<(), Error> {
        if patience.has_looked && patience.deadline.is_some_and(|end| end <= self.clock.now()) {
            return Err(Error::TimedOut);
        }
        patience.has_looked = true;
        if !(self.write(machine)? | self.read(machine)?) {
            let (read, write) = (machine.read_buf().is_some(), !machine.write_buf().is_empty());
            let watch = Watch::new(self.socket.as_fd(), read, write);
            accelwire_os::poll(&mut [watch], &self.clock, earliest(wake, patience.deadline))?;
        }
        Ok(())
    }

    fn read(&mut self, machine: &mut impl Channel) -> Result<bool, Error> {
        let Some(buffer) = machine.read_buf() else { return Ok(false) };
        let socket = self.socket.as_raw_fd();
        let n = match attempt(|| Ok(recv(socket, buffer, MsgFlags::MSG_DONTWAIT)?)) {
            Ok(Some(n)) => n,
            Ok(None) => return Ok(false),
            // A peer that closes with our bytes unread resets the connection after its last data.
            Err(error) if is_departure(error.kind()) => 0,
            Err(error) => return Err(error.into()),
        };
        let copied = tap(&mut self.copy, |copy| copy.write_all(&buffer[..n]));
        let echoed = tap(&mut self.echo, |echo| echo.received(&buffer[..n]));
        machine.read_done(n);
        copied.and(echoed).map(|()| true)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}

fn is_departure(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

/// Gives bytes to a writer of the caller's, if there is one, and drops it if it fails.
fn tap<W>(
    writer: &mut Option<W>,
    write: impl FnOnce(&mut W) -> std::io::Result<()>,
) -> Result<(), Error> {
    writer.as_mut().map_or(Ok(()), write).map_err(|source| {
        *writer = None;
        Error::Writer { source }
    })
}
