//! The profiler's end, with undecoded packets: drives the core's `RawHost` over a socket.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::Duration;

use accelwire_core::armnn::framing::{Config, Stats};
use accelwire_core::armnn::host::{RawHost, Step};
use accelwire_core::armnn::wire::{Metadata, Packet};
use accelwire_os::Wake;

use super::Error;
use super::echo::Echo;
use super::link::{CallDeadline, Lingering, Link};

/// A [`RawHost`] on a socket. It lends packets undecoded and sends only what it is told to, even
/// the acknowledgement, as upstream's `BasePipeServer` does.
#[derive(Debug)]
#[doc(alias = "BasePipeServer")]
pub struct Pipe {
    link: Lingering<RawHost>,
    nonblocking: bool,
    /// The last send gave `Ok` before all of its packet had been written.
    is_sending: bool,
}

lend_socket!(Pipe, link.socket);

impl Pipe {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, config: Config) -> Self {
        let host = RawHost::new(config);
        let link = Link::open(socket.into(), host, |link| link.outlast_device(RawHost::close));
        Self { link, nonblocking: false, is_sending: false }
    }

    /// Waits for the device's first packet. The other calls do this too, if it is still to do.
    #[doc(alias = "WaitForStreamMetaData")]
    pub fn wait_for_metadata(&mut self, timeout: Option<Duration>) -> Result<&Metadata, Error> {
        self.establish(timeout)?;
        self.link.machine.metadata()?.ok_or(Error::Closed)
    }

    /// Waits for the next packet. `None` is the stream's end.
    #[inline]
    #[doc(alias = "WaitForPacket")]
    pub fn wait_for_packet(
        &mut self,
        timeout: Option<Duration>,
    ) -> Result<Option<Packet<'_>>, Error> {
        // Most calls find their packet in the buffer, and need not even read the clock.
        if !self.link.machine.has_packet() || !self.link.machine.write_buf().is_empty() {
            let call = self.establish(timeout)?;
            self.run_until(RawHost::has_packet, call)?;
        }
        self.link.is_idle &= !self.link.machine.has_packet();
        Ok(self.link.machine.next_packet()?)
    }

    /// Sends a packet in one write, in the device's byte order. After [`Error::TimedOut`] none of it
    /// has been taken. If the time ends part way, it gives `Ok`, and later calls or the drop write
    /// the rest.
    #[doc(alias = "SendPacket")]
    pub fn send_packet(
        &mut self,
        packet: Packet<'_>,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let call = self.establish(timeout)?;
        self.link.flush(&call)?;
        self.link.machine.send(packet)?;
        let flushed = self.link.flush(&call).map(Some).or_else(Error::unless_timed_out);
        self.is_sending = matches!(flushed, Ok(None));
        flushed?;
        if self.link.machine.can_send() { Ok(()) } else { Err(Error::Closed) }
    }

    /// While this is on, every call acts as if its timeout were zero.
    #[doc(alias = "SetNonBlocking")]
    pub fn set_nonblocking(&mut self, nonblocking: bool) {
        self.nonblocking = nonblocking;
    }

    /// Dumps every packet to `writer` as hex. Call it before the first read.
    pub fn echo_to(&mut self, writer: impl Write + Send + 'static) {
        self.link.echo = Some(Echo::new(writer));
    }

    /// Silences the device and discards its input until it closes. After that, the end of this
    /// process harms nothing. After a timeout, call it again; a zero timeout does not block.
    #[doc(alias = "Close")]
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        if !self.link.machine.is_closing() {
            self.is_sending &= self.has_unsent();
        }
        self.link.machine.close();
        let call = self.begin(timeout)?;
        self.run_until(|_| false, call)?;
        if self.is_sending && self.has_unsent() { Err(Error::Closed) } else { Ok(()) }
    }

    /// When to call next, besides when the socket is readable.
    pub fn next_wake(&self) -> Wake {
        let mut wake = self.link.next_wake();
        wake.timeout = wake.timeout.or(self.link.machine.has_packet().then_some(Duration::ZERO));
        wake
    }

    /// What has been received so far.
    pub fn stats(&self) -> Stats {
        self.link.machine.stats()
    }

    /// The socket, and the machine with any packets not yet taken.
    pub fn into_parts(self) -> (OwnedFd, RawHost) {
        Link::into_parts(self.link)
    }

    fn has_unsent(&self) -> bool {
        self.link.has_write_failed || !self.link.machine.write_buf().is_empty()
    }

    fn begin(&mut self, timeout: Option<Duration>) -> Result<CallDeadline, Error> {
        self.link.begin(if self.nonblocking { Some(Duration::ZERO) } else { timeout })
    }

    fn establish(&mut self, timeout: Option<Duration>) -> Result<CallDeadline, Error> {
        let mut call = self.begin(timeout)?;
        while !self.link.machine.is_closing() {
            if self.link.machine.metadata()?.is_some() {
                return Ok(call);
            }
            // A packet that came with the metadata must stay in the socket, which then signals it.
            self.link.max_read = Some(1);
            let waited = self.link.wait(None, &mut call);
            self.link.max_read = None;
            waited?;
        }
        Err(Error::Closed)
    }

    /// Also returns at the stream's end.
    fn run_until(
        &mut self,
        done: fn(&RawHost) -> bool,
        mut call: CallDeadline,
    ) -> Result<(), Error> {
        while !done(&self.link.machine) {
            if let Step::Close(_) = self.link.poll()? {
                self.link.is_idle = true;
                break;
            }
            self.link.wait(None, &mut call)?;
        }
        Ok(())
    }
}
