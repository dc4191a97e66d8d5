//! The SDK's plain UDP mode, which has no connection.

use std::io::IoSlice;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::cdi::endpoint::Channel;
use accelwire_core::cdi::payload::Cutter;
use accelwire_core::cdi::udp::{self, Config, Event, Stats, Step};
use accelwire_core::cdi::wire::Metadata;
use socket2::SockRef;

use super::Error;
use super::net;
use super::waiter::Waiter;
use crate::drop_log::DropLog;
use crate::nonblocking::attempt;

/// A frame comes as one burst. The system caps this at `net.core.rmem_max`.
const RECEIVE_BUFFER_SIZE: usize = 32 << 20;

/// Sends payloads as bare datagrams, as the SDK's `SOCKET` adapter does. It cannot know whether
/// they arrive, and it does not pace them.
#[derive(Debug)]
pub struct UdpTransmitter {
    socket: UdpSocket,
    receiver: SocketAddrV4,
    cutter: Cutter,
}

impl UdpTransmitter {
    /// Sends to `receiver` from a port that the system picks.
    pub fn new(receiver: SocketAddrV4) -> Result<Self, Error> {
        Ok(Self { socket: net::bind(net::ANYWHERE)?.0, receiver, cutter: udp::cutter() })
    }

    /// Returns when the system has taken every packet.
    pub fn send(&mut self, metadata: Metadata, data: &[u8]) -> Result<(), Error> {
        let started = self.cutter.start(metadata, data.len());
        started.map_err(|error| Error::Send { source: error.into() })?;
        let (socket, to) = (SockRef::from(&self.socket), self.receiver.into());
        while let Some((header, range)) = self.cutter.next_packet() {
            let parts = [IoSlice::new(header), IoSlice::new(&data[range])];
            attempt(|| socket.send_to_vectored(&parts, &to))
                .map_err(|source| Error::Route { address: self.receiver, source })?;
        }
        Ok(())
    }

    /// Gives up the socket, which blocks, and the cutter.
    pub fn into_parts(self) -> (UdpSocket, Cutter) {
        (self.socket, self.cutter)
    }
}

/// Receives payloads that come as bare datagrams, from any number of senders.
#[derive(Debug)]
pub struct UdpReceiver {
    socket: UdpSocket,
    local: SocketAddrV4,
    machine: udp::Receiver,
    waiter: Waiter,
    drops: DropLog,
}

impl UdpReceiver {
    /// Binds the socket. With port 0 the system picks one.
    pub fn bind(address: SocketAddrV4, config: Config) -> Result<Self, Error> {
        let (socket, local) = net::bind(address)?;
        socket.set_nonblocking(true)?;
        SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_SIZE)?;
        let waiter = Waiter::new()?;
        waiter.add(&socket, Channel::Control)?;
        let machine = udp::Receiver::new(config);
        Ok(Self { socket, local, machine, waiter, drops: DropLog::default() })
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused datagrams go to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let deadline = self.waiter.clock.after(timeout);
        let mut looked = false;
        loop {
            match self.machine.poll(self.waiter.clock.now()) {
                Step::Event(Event::Dropped { from, error, .. }) => {
                    self.drops.note(format_args!("dropped a datagram from {from}: {error}"));
                }
                Step::Event(event) => return Ok(Some(event)),
                Step::Wait(wake) => {
                    self.waiter.wake_by(wake)?;
                    if looked && self.waiter.has_passed(deadline) {
                        return Ok(None);
                    }
                    looked = true;
                    match net::receive(&self.socket, self.machine.read_buf())? {
                        Some((n, from)) => self.machine.read_done(n, from),
                        None => _ = self.waiter.wait(deadline)?,
                    }
                }
            }
        }
    }

    /// The address that senders send to.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.machine.stats()
    }

    /// Gives up the socket, which does not block, and the machine.
    pub fn into_parts(self) -> (UdpSocket, udp::Receiver) {
        (self.socket, self.machine)
    }
}

impl AsFd for UdpTransmitter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Readable whenever [`UdpReceiver::next_event`] has work, once it has given `None`.
impl AsFd for UdpReceiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.as_fd()
    }
}
