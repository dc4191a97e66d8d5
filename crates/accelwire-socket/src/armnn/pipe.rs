//! A host of raw packets.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelwire_core::armnn::framing::{Config, Framer, Stats};
use accelwire_core::armnn::handshake::Handshake;
use accelwire_core::armnn::wire::{Kind, Metadata, Packet};

use super::Error;
use super::echo::Echo;
use super::link::{Channel, Link, Patience};

/// A connection to a device that lends packets undecoded and sends only what it is told to, even
/// the acknowledgement. It does what upstream's `BasePipeServer` does.
#[derive(Debug)]
pub struct Pipe {
    link: Link,
    streams: Streams,
    nonblocking: bool,
}

#[derive(Debug)]
struct Streams {
    handshake: Handshake,
    established: Option<(Metadata, Framer)>,
    /// Where input goes once `close` is called. It is empty after the stream's end.
    sink: Option<Vec<u8>>,
    output: Vec<u8>,
}

impl Pipe {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, config: Config) -> Self {
        let handshake = Handshake::new(config);
        let streams = Streams { handshake, established: None, sink: None, output: Vec::new() };
        Self { link: Link::new(socket.into()), streams, nonblocking: false }
    }

    /// Waits for the device's first packet. The other calls do this too, if it is still to do.
    pub fn wait_for_metadata(&mut self, timeout: Option<Duration>) -> Result<&Metadata, Error> {
        Ok(&self.establish(&mut self.patience(timeout))?.0)
    }

    /// Waits for the next packet. `None` is the stream's end.
    #[inline]
    pub fn wait_for_packet(
        &mut self,
        timeout: Option<Duration>,
    ) -> Result<Option<Packet<'_>>, Error> {
        // Most calls find their packet in the buffer, and need not even read the clock.
        if !self.streams.has_packet()? {
            self.read_packet(timeout)?;
        }
        let Some((_, framer)) = &mut self.streams.established else { return Ok(None) };
        Ok(framer.next_packet()?)
    }

    /// Sends a packet in one write, in the device's byte order. If it times out after the
    /// metadata, the packet stays queued and later calls send it.
    pub fn send_packet(
        &mut self,
        packet: Packet<'_>,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let patience = &mut self.patience(timeout);
        let order = self.establish(patience)?.1.byte_order();
        packet.encode(order, &mut self.streams.output)?;
        self.link.write(&mut self.streams)?;
        while !self.streams.output.is_empty() {
            self.link.exchange(&mut self.streams, None, patience)?;
        }
        if self.link.peer_stopped_reading { Err(Error::Closed) } else { Ok(()) }
    }

    /// While this is on, every call acts as if its timeout were zero.
    pub fn set_nonblocking(&mut self, nonblocking: bool) {
        self.nonblocking = nonblocking;
    }

    /// Dumps every packet to `writer` as hex. Call it before the first read.
    pub fn echo_to(&mut self, writer: impl Write + Send + 'static) {
        self.link.echo = Some(Echo::new(writer));
    }

    /// Silences the device and discards its input until it closes. After that, dropping the pipe
    /// harms nothing.
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        if self.streams.sink.is_none() {
            self.streams.sink = Some(vec![0; 1 << 16]);
            if let Some((_, framer)) = &self.streams.established {
                for kind in [Kind::DEACTIVATE_TIMELINE, Kind::SELECTION] {
                    let command = Packet { kind, body: &[] };
                    command.encode(framer.byte_order(), &mut self.streams.output)?;
                }
            }
        }
        let patience = &mut self.patience(timeout);
        while self.streams.read_buf().is_some() {
            self.link.exchange(&mut self.streams, None, patience)?;
        }
        Ok(())
    }

    /// What has been received so far.
    pub fn stats(&self) -> Stats {
        self.streams.established.as_ref().map(|(_, framer)| framer.stats()).unwrap_or_default()
    }

    /// The socket, and after the metadata the framer with any packets not yet taken.
    pub fn into_parts(self) -> (OwnedFd, Option<Framer>) {
        (self.link.socket, self.streams.established.map(|(_, framer)| framer))
    }

    fn patience(&self, timeout: Option<Duration>) -> Patience {
        self.link.patience(if self.nonblocking { Some(Duration::ZERO) } else { timeout })
    }

    fn establish(&mut self, patience: &mut Patience) -> Result<&(Metadata, Framer), Error> {
        if self.streams.sink.is_some() {
            return Err(Error::Closed);
        }
        while self.streams.established.is_none() {
            self.streams.established = self.streams.handshake.try_finish()?;
            if self.streams.established.is_none() {
                self.link.exchange(&mut self.streams, None, patience)?;
            }
        }
        self.streams.established.as_ref().ok_or(Error::Closed)
    }

    /// Reads until a packet is whole or the stream has ended.
    fn read_packet(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        let patience = &mut self.patience(timeout);
        while !(self.establish(patience)?.1.is_finished() || self.streams.has_packet()?) {
            self.link.exchange(&mut self.streams, None, patience)?;
        }
        Ok(())
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.socket.as_fd()
    }
}

impl Streams {
    #[inline]
    fn has_packet(&self) -> Result<bool, Error> {
        let Some((_, framer)) = &self.established else { return Ok(false) };
        Ok(framer.peek()?.is_some())
    }
}

impl Channel for Streams {
    fn read_buf(&mut self) -> Option<&mut [u8]> {
        match (&mut self.sink, &mut self.established) {
            (Some(sink), _) => Some(&mut sink[..]).filter(|sink| !sink.is_empty()),
            (None, Some((_, framer))) => framer.read_buf(),
            (None, None) => self.handshake.read_buf(),
        }
    }

    fn read_done(&mut self, n: usize) {
        match (&mut self.sink, &mut self.established) {
            (Some(sink), _) if n == 0 => sink.clear(),
            (Some(_), _) => log::debug!("Arm NN: discarded {n} bytes while closing"),
            (None, Some((_, framer))) => framer.read_done(n),
            (None, None) => self.handshake.read_done(n),
        }
    }

    fn write_buf(&self) -> &[u8] {
        &self.output
    }

    fn write_done(&mut self, n: usize) {
        self.output.drain(..n);
    }
}
