//! One TCP link: its socket, and what the reactor must watch it for.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::{IpAddr, SocketAddr, TcpStream};

use accelwire_core::{Driven, Operation};
use accelwire_os::{Interest, Reactor, Ready};
use nix::errno::Errno;
use nix::libc::MSG_NOSIGNAL;
use socket2::SockRef;

use super::{LinkId, Options};
use crate::nonblocking::attempt;

/// The most pieces in one vectored call.
const PIECES: usize = 128;

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) socket: TcpStream,
    pub(super) address: SocketAddr,
    /// The machine has no room for its input.
    pub(super) paused: bool,
    /// We dialed, and no byte has passed yet. An error now is the dial's.
    dialing: bool,
    /// Output waits for room.
    blocked: bool,
    /// A write failed. What the peer sent before that can still be read.
    output_failed: bool,
    watched: Option<Interest>,
}

impl Stream {
    pub(super) fn accepted(socket: TcpStream, address: SocketAddr) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        Ok(Self::new(socket, address, false))
    }

    /// Starts to connect. Until that ends, reads and writes would block; if it fails, they fail.
    pub(super) fn dial(address: SocketAddr, source: Option<IpAddr>) -> io::Result<Self> {
        Ok(Self::new(accelwire_os::dial(address, source)?, address, true))
    }

    fn new(socket: TcpStream, address: SocketAddr, dialing: bool) -> Self {
        Self {
            socket,
            address,
            paused: false,
            dialing,
            blocked: false,
            output_failed: false,
            watched: None,
        }
    }

    pub(super) fn configure(self, options: Options) -> io::Result<Self> {
        let Options { keep_alive_timeout } = options;
        accelwire_os::keep_alive(&self.socket, keep_alive_timeout)?;
        Ok(self)
    }

    #[inline]
    pub(super) fn serve<L: LinkId, M>(&mut self, machine: &mut M, link: L, ready: Ready)
    where
        M: Driven<Channel: From<L>, Source: From<L>>,
    {
        if ready.readable() && !self.read(machine, link) {
            self.paused = machine.read_buf(link.into()).is_none();
        }
        if ready.writable() && self.blocked {
            self.write(machine, link);
        }
        // No read will tell of the end, and a send may be waiting for an answer that cannot come.
        if ready.ended() && self.paused && !self.output_failed {
            let error = self.socket.take_error().ok().flatten();
            self.fail(machine, link, Operation::Write, &error.unwrap_or(Errno::EPIPE.into()));
        }
    }

    /// Says whether the machine has news.
    #[inline]
    pub(super) fn read<L: LinkId, M>(&mut self, machine: &mut M, link: L) -> bool
    where
        M: Driven<Channel: From<L>, Source: From<L>>,
    {
        let mut places: [&mut [u8]; PIECES] = std::array::from_fn(|_| Default::default());
        let read = match machine.read_bufs(link.into(), &mut places) {
            0 => match machine.read_buf(link.into()) {
                Some(room) => attempt(|| self.socket.read(room)),
                None => return false,
            },
            count => {
                let mut places = places.map(IoSliceMut::new);
                attempt(|| self.socket.read_vectored(&mut places[..count]))
            }
        };
        match read {
            Ok(Some(n)) => {
                self.dialing = false;
                machine.read_done(link.into(), n);
            }
            Ok(None) => return false,
            Err(error) => self.fail(machine, link, Operation::Read, &error),
        }
        true
    }

    #[inline]
    pub(super) fn write<L: LinkId, M>(&mut self, machine: &mut M, link: L)
    where
        M: Driven<Channel: From<L>>,
    {
        self.blocked = false;
        if self.output_failed {
            return;
        }
        // Most output is in one or two pieces, and is not worth a long list.
        let mut first = [&[][..]; 2];
        let written = match machine.write_bufs(link.into(), &mut first) {
            0 => return,
            1 => attempt(|| SockRef::from(&self.socket).send_with_flags(first[0], MSG_NOSIGNAL)),
            _ => self.write_vectored(machine, link.into()),
        };
        match written {
            Ok(Some(n)) => {
                self.dialing = false;
                machine.write_done(link.into(), n);
            }
            Ok(None) => self.blocked = true,
            Err(error) => self.fail(machine, link, Operation::Write, &error),
        }
    }

    fn write_vectored<M: Driven>(&self, machine: &M, to: M::Channel) -> io::Result<Option<usize>> {
        let mut pieces = [&[][..]; PIECES];
        let count = machine.write_bufs(to, &mut pieces);
        let (pieces, socket) = (pieces.map(IoSlice::new), SockRef::from(&self.socket));
        attempt(|| socket.send_vectored_with_flags(&pieces[..count], MSG_NOSIGNAL))
    }

    /// Brings the reactor up to date, with a system call only if something has changed.
    #[inline]
    pub(super) fn update_watch<L: LinkId, M>(&mut self, reactor: &Reactor, machine: &mut M, link: L)
    where
        M: Driven<Channel: From<L>>,
    {
        // The reactor would report the hang-up again and again.
        let is_spent = self.paused && self.output_failed;
        let wanted = (!is_spent).then_some(Interest { read: !self.paused, write: self.blocked });
        let changed = match (self.watched, wanted) {
            (old, new) if old == new => return,
            (None, Some(interest)) => reactor.add(&self.socket, link.token(), interest),
            (Some(_), Some(interest)) => reactor.modify(&self.socket, link.token(), interest),
            (_, None) => reactor.remove(&self.socket),
        };
        match changed {
            Ok(()) => self.watched = wanted,
            Err(error) => self.fail(machine, link, Operation::Read, &error),
        }
    }

    pub(super) fn unwatch(self, reactor: &Reactor) {
        if self.watched.is_some() {
            // It fails only for a socket that is not watched.
            _ = reactor.remove(self.socket);
        }
    }

    #[cold]
    fn fail<L, M>(&mut self, machine: &mut M, link: L, operation: Operation, error: &io::Error)
    where
        M: Driven<Channel: From<L>>,
    {
        let operation = if self.dialing { Operation::Dial } else { operation };
        log::debug!("{}: cannot {operation}: {error}", self.address);
        (self.output_failed, self.blocked) = (true, false);
        machine.failed(link.into(), accelwire_os::failure(operation, error));
    }
}
