//! Moves bytes between one socket and one machine. Every handle of this module has one link.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use accelwire_core::armnn::host::Step;
use accelwire_core::{Driven, FailureKind, Operation, Time};
use accelwire_os::{Clock, LINGER, Wake, Watch, earliest};
use nix::sys::socket::{MsgFlags, recv, send};
use scopeguard::ScopeGuard;

use super::Error;
use super::echo::Echo;
use crate::nonblocking::attempt;

/// A call whose time is up still empties the socket, unless the peer sends this much meanwhile.
const MAX_OVERTIME_BYTES: usize = 16 << 20;

/// When one call must give up.
pub(super) struct CallDeadline {
    time: Option<Time>,
    overtime_bytes: usize,
}

/// A link with what its drop must still do.
pub(super) type Lingering<M> = ScopeGuard<Link<M>, fn(Link<M>)>;

/// The socket's own blocking mode stays as the caller set it; each call has a flag instead.
#[derive(derive_more::Debug)]
pub(super) struct Link<M> {
    pub(super) socket: OwnedFd,
    pub(super) machine: M,
    #[debug(skip)]
    pub(super) echo: Option<Echo>,
    #[debug(skip)]
    pub(super) copy: Option<Box<dyn Write + Send>>,
    /// The last call left nothing to do until the socket signals or the timer is due.
    pub(super) is_idle: bool,
    /// The most that one read takes.
    pub(super) max_read: Option<usize>,
    /// The machine has thrown its output away.
    pub(super) has_write_failed: bool,
    /// The deadline of the machine's last `Wait`.
    timer: Option<Time>,
    clock: Clock,
}

impl<M: Driven<Channel = (), Source = ()>> Link<M> {
    pub(super) fn open(socket: OwnedFd, machine: M, on_drop: fn(Self)) -> Lingering<M> {
        let (echo, copy, is_idle, max_read, has_write_failed, timer) = Default::default();
        let clock = Clock::new();
        let link =
            Self { socket, machine, echo, copy, is_idle, max_read, has_write_failed, timer, clock };
        scopeguard::guard(link, on_drop)
    }

    pub(super) fn into_parts(link: Lingering<M>) -> (OwnedFd, M) {
        let Self { socket, machine, .. } = ScopeGuard::into_inner(link);
        (socket, machine)
    }

    /// Writes the output of a dropped handle, except in a panic.
    pub(super) fn linger(&mut self) {
        let left = self.machine.write_buf(()).len();
        if left > 0
            && !thread::panicking()
            && let Err(error) = self.begin(Some(LINGER)).and_then(|call| self.flush(&call))
        {
            log::warn!(
                "a dropped Arm NN connection did not send all of its last {left} bytes: {error}"
            );
        }
    }

    /// Writes all the output. It reads nothing, so it leaves no input where the socket cannot
    /// signal it.
    pub(super) fn flush(&mut self, call: &CallDeadline) -> Result<(), Error> {
        while !self.machine.write_buf(()).is_empty() {
            if self.write()? {
                continue;
            }
            if call.time.is_some_and(|time| time <= self.clock.now()) {
                return Err(Error::TimedOut);
            }
            let watch = Watch::new(self.socket.as_fd(), false, true);
            accelwire_os::poll(&mut [watch], &self.clock, call.time)?;
        }
        if self.has_write_failed { Err(Error::Closed) } else { Ok(()) }
    }

    /// Starts a call. It writes first, so that a peer that sends without pause delays no output.
    pub(super) fn begin(&mut self, timeout: Option<Duration>) -> Result<CallDeadline, Error> {
        self.is_idle = false;
        self.write()?;
        Ok(CallDeadline { time: self.clock.after(timeout), overtime_bytes: 0 })
    }

    /// Polls the machine. Before a timer may run out, the machine gets the input that has come.
    pub(super) fn poll(&mut self) -> Result<M::Step, Error> {
        let now = self.clock.now();
        if self.timer.take().is_some_and(|timer| timer <= now) {
            self.machine.resume(now);
            self.read(MsgFlags::MSG_DONTWAIT)?;
        }
        Ok(self.machine.poll(now))
    }

    /// Answers a `Wait`: moves some bytes, or else sleeps until it could or until `timer`.
    pub(super) fn wait(
        &mut self,
        timer: Option<Time>,
        call: &mut CallDeadline,
    ) -> Result<(), Error> {
        self.timer = timer;
        let (until, has_written) = (earliest(timer, call.time), self.write()?);
        let has_output = !self.machine.write_buf(()).is_empty();
        // With nothing else to wait for, a blocking socket sleeps in the read, and saves two calls.
        let may_block = until.is_none() && !has_written && !has_output;
        let read = self.read(if may_block { MsgFlags::empty() } else { MsgFlags::MSG_DONTWAIT })?;
        let is_idle = read.is_none() && !has_written;
        if call.time.is_some_and(|time| time <= self.clock.now()) {
            call.overtime_bytes += read.unwrap_or(0);
            if is_idle || call.overtime_bytes > MAX_OVERTIME_BYTES {
                self.is_idle = is_idle;
                return Err(Error::TimedOut);
            }
        } else if is_idle {
            let wants_input = self.machine.read_buf(()).is_some();
            let watch = Watch::new(self.socket.as_fd(), wants_input, has_output);
            accelwire_os::poll(&mut [watch], &self.clock, until)?;
        }
        Ok(())
    }

    pub(super) fn next_wake(&self) -> Wake {
        let timer = if self.is_idle { self.timer } else { Some(Time(0)) };
        Wake::new(!self.machine.write_buf(()).is_empty(), timer.map(|t| self.clock.until(t)))
    }

    /// Writes once, and says whether that made progress.
    pub(super) fn write(&mut self) -> Result<bool, Error> {
        let bytes = self.machine.write_buf(());
        if bytes.is_empty() {
            return Ok(false);
        }
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        let n = match attempt(|| Ok(send(self.socket.as_raw_fd(), bytes, flags)?)) {
            Ok(Some(n)) => n,
            Ok(None) => return Ok(false),
            Err(error) => return self.report(Operation::Write, error).map(|()| true),
        };
        let echoed = tap(&mut self.echo, |echo| echo.sent(&bytes[..n]));
        self.machine.write_done((), n);
        echoed.map(|()| true)
    }

    /// Reads once. `None` means that there was nothing to read, or nowhere to put it.
    fn read(&mut self, flags: MsgFlags) -> Result<Option<usize>, Error> {
        let Some(buffer) = self.machine.read_buf(()) else { return Ok(None) };
        let room = self.max_read.unwrap_or(buffer.len());
        let buffer = &mut buffer[..room];
        let read = attempt(|| Ok(recv(self.socket.as_raw_fd(), buffer, flags)?));
        let Some(read) = read.transpose() else { return Ok(None) };
        let bytes = &buffer[..*read.as_ref().unwrap_or(&0)];
        let copied = tap(&mut self.copy, |copy| match bytes {
            [] => copy.flush(),
            _ => copy.write_all(bytes),
        });
        let echoed = tap(&mut self.echo, |echo| echo.received(bytes));
        let n = bytes.len();
        match read {
            Ok(n) => self.machine.read_done((), n),
            Err(error) => self.report(Operation::Read, error)?,
        }
        copied.and(echoed).map(|()| Some(n))
    }

    /// Tells the machine, and also the caller unless the peer has simply left.
    fn report(&mut self, operation: Operation, error: io::Error) -> Result<(), Error> {
        let failure = accelwire_os::failure(operation, &error);
        log::debug!("Arm NN: {failure}");
        self.has_write_failed |= !self.machine.write_buf(()).is_empty();
        self.machine.failed((), failure);
        if failure.kind == FailureKind::Reset { Ok(()) } else { Err(error.into()) }
    }
}

impl<M: Driven<Channel = (), Source = (), Step = Step> + Send + 'static> Link<M> {
    /// The drop of a host. Arm NN can abort if its host closes first, and may run for hours. So it
    /// is told to be silent, and a thread keeps the socket until it closes.
    pub(super) fn outlast_device(mut self, silence: fn(&mut M)) {
        self.linger();
        (self.echo, self.copy) = (None, None);
        silence(&mut self.machine);
        if let Err(Error::TimedOut) = self.discard_to_end(Some(Duration::ZERO)) {
            let keeper = thread::Builder::new().name("armnn-closing".into());
            if let Err(error) = keeper.spawn(move || self.discard_to_end(None)) {
                log::warn!("an Arm NN application is cut off, and may abort: {error}");
            }
        }
    }

    fn discard_to_end(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        let call = &mut self.begin(timeout)?;
        loop {
            match self.poll()? {
                Step::Event(_) => {}
                Step::Write => _ = self.write()?,
                Step::Wait(timer) => self.wait(timer, call)?,
                Step::Close(_) => return Ok(()),
            }
        }
    }
}

/// Gives bytes to a writer of the caller's, if there is one, and drops it if it fails.
fn tap<W>(slot: &mut Option<W>, write: impl FnOnce(&mut W) -> io::Result<()>) -> Result<(), Error> {
    slot.as_mut().map_or(Ok(()), write).map_err(|source| {
        *slot = None;
        Error::Writer { source }
    })
}
