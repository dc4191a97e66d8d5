//! Drives a host.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelwire_core::armnn::host::{Event, Host, Stats, Step};

use super::Error;
use super::echo::Echo;
use super::link::{Link, Patience};
use crate::drop_log::DropLog;

/// A [`Host`] on a socket. Call [`next_event`](Self::next_event) promptly and without pause,
/// because Arm NN drops what does not fit the socket.
#[derive(Debug)]
pub struct Profiler {
    link: Link,
    host: Host,
    drops: DropLog,
    closing: bool,
    closed: bool,
}

impl Profiler {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, host: Host) -> Self {
        Self {
            link: Link::new(socket.into()),
            host,
            drops: DropLog::default(),
            closing: false,
            closed: false,
        }
    }

    /// Sends what commands are queued, and waits for an event. `None` means that the timeout has
    /// passed or the device has closed, and [`is_closed`](Self::is_closed) tells which.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.run(&mut self.link.patience(timeout)).or_else(Error::unless_timed_out)
    }

    /// Whether the connection has ended, so that dropping the profiler harms nothing.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The machine, to give it commands. They leave with the next call that waits.
    pub fn machine_mut(&mut self) -> &mut Host {
        &mut self.host
    }

    /// Dumps every packet to `writer` as hex. Call it before the first read.
    pub fn echo_to(&mut self, writer: impl Write + Send + 'static) {
        self.link.echo = Some(Echo::new(writer));
    }

    /// Copies the device's bytes to `writer` as they come, which makes a recording. The writer
    /// must not block.
    pub fn copy_to(&mut self, writer: impl Write + Send + 'static) {
        self.link.copy = Some(Box::new(writer));
    }

    /// Silences the device and discards events until it closes. After that, dropping the profiler
    /// harms nothing.
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        if !std::mem::replace(&mut self.closing, true) {
            self.host.quiesce();
        }
        let patience = &mut self.link.patience(timeout);
        while let Some(event) = self.run(patience)? {
            log::debug!("Arm NN: discarded while closing: {event:?}");
        }
        Ok(())
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        self.host.stats()
    }

    /// The socket and the machine.
    pub fn into_parts(self) -> (OwnedFd, Host) {
        (self.link.socket, self.host)
    }

    fn run(&mut self, patience: &mut Patience) -> Result<Option<Event>, Error> {
        // The machine gives events before `Write`, and a busy device must not starve a command.
        self.link.write(&mut self.host)?;
        loop {
            match self.host.poll(self.link.clock.now()) {
                Step::Event(event) => {
                    if let Event::Skipped { position, kind, error, .. } = &event {
                        self.drops.note(format_args!(
                            "skipped packet {kind} at byte {position}: {error}"
                        ));
                    }
                    return Ok(Some(event));
                }
                Step::Write => _ = self.link.write(&mut self.host)?,
                Step::Wait(wake) => self.link.exchange(&mut self.host, wake, patience)?,
                Step::Close(result) => {
                    self.closed = true;
                    return Ok(result.map(|()| None)?);
                }
            }
        }
    }
}

impl AsFd for Profiler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.socket.as_fd()
    }
}
