//! The profiler's end of a connection: drives the core's `Host` over a socket.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::Duration;

use accelwire_core::armnn::host::{Event, Host, Stats, Step};
use accelwire_os::{DropLog, Wake};

use super::Error;
use super::echo::Echo;
use super::link::{CallDeadline, Lingering, Link};

/// A [`Host`] on a socket. Call [`next_event`](Self::next_event) promptly and without pause,
/// because Arm NN drops what does not fit the socket.
#[derive(Debug)]
pub struct Profiler {
    link: Lingering<Host>,
    drops: DropLog,
    closed: bool,
}

lend_socket!(Profiler, link.socket);

impl Profiler {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, host: Host) -> Self {
        let link = Link::open(socket.into(), host, |link| link.outlast_device(Host::shutdown));
        Self { link, drops: DropLog::default(), closed: false }
    }

    /// Sends what commands are queued, and waits for an event. `None` means that the timeout has
    /// passed or the device has closed, and [`is_closed`](Self::is_closed) tells which.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let call = &mut self.link.begin(timeout)?;
        self.run(call).or_else(Error::unless_timed_out)
    }

    /// Whether the connection has ended, so that the end of this process harms nothing.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The machine, to give it commands. They leave with the next call that waits.
    pub fn machine_mut(&mut self) -> &mut Host {
        self.link.is_idle = false;
        &mut self.link.machine
    }

    /// Writes the queued commands, as far as the socket has room. It neither reads nor sleeps.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.link.write().map(drop)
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

    /// Silences the device for good, without waiting. Go on with [`next_event`](Self::next_event),
    /// which gives the last events, until [`is_closed`](Self::is_closed).
    pub fn start_close(&mut self) {
        self.machine_mut().shutdown();
    }

    /// Silences the device and discards events until it closes. After that, the end of this process
    /// harms nothing. After a timeout, call it again.
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.start_close();
        let call = &mut self.link.begin(timeout)?;
        while let Some(event) = self.run(call)? {
            log::debug!("Arm NN: discarded while closing: {event:?}");
        }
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

    /// The socket and the machine. To drop those closes at once.
    pub fn into_parts(self) -> (OwnedFd, Host) {
        Link::into_parts(self.link)
    }

    fn run(&mut self, call: &mut CallDeadline) -> Result<Option<Event>, Error> {
        loop {
            match self.link.poll()? {
                Step::Event(event) => {
                    if let Event::Skipped { position, kind, error, .. } = &event {
                        self.drops.note(format_args!(
                            "skipped packet {kind} at byte {position}: {error}"
                        ));
                    }
                    return Ok(Some(event));
                }
                Step::Write => _ = self.link.write()?,
                Step::Wait(timer) => self.link.wait(timer, call)?,
                Step::Close(result) => {
                    (self.closed, self.link.is_idle) = (true, true);
                    return Ok(result.map(|()| None)?);
                }
            }
        }
    }
}
