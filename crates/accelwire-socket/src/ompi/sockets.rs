//! Moves bytes between a machine and its sockets.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::{Endpoint, Link};
use accelwire_os::{Clock, Watch, earliest};

use super::queue::is_delivered;
use crate::nonblocking::{attempt, dial};

/// With no more links than this, a spin just tries to read: one system call sooner than polling.
const FEW_LINKS: usize = 2;

/// Even so it polls this often, for the listeners and for room to write.
const SPINS_PER_POLL: u32 = 16;

/// After a failed accept, such as for want of descriptors, trying again at once would spin.
const ACCEPT_REST: Duration = Duration::from_millis(100);

/// No readiness tells when output has been acknowledged.
const LINGER_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Sockets {
    listeners: Vec<TcpListener>,
    addresses: Vec<Vec<SocketAddr>>,
    streams: BTreeMap<Link, Stream>,
    /// The links whose output is closed.
    lingering: Vec<Link>,
    spin_timeout: Duration,
    spins: u32,
    listeners_rest_until: Option<Time>,
    /// These three only keep their memory from one wait to the next.
    watches: Vec<Watch<'static>>,
    watched: Vec<Source>,
    ready: Vec<(Source, bool, bool)>,
}

#[derive(Debug)]
struct Stream {
    socket: TcpStream,
    address: SocketAddr,
    /// A write failed. What the peer sent before that can still be read, and the read then fails.
    broken: bool,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Listener(usize),
    Link(Link),
}

impl Sockets {
    pub(super) fn new(
        listeners: Vec<TcpListener>,
        addresses: Vec<Vec<SocketAddr>>,
        spin_timeout: Duration,
    ) -> io::Result<Self> {
        listeners.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        Ok(Self {
            listeners,
            addresses,
            streams: BTreeMap::new(),
            lingering: Vec::new(),
            spin_timeout,
            spins: 0,
            listeners_rest_until: None,
            watches: Vec::new(),
            watched: Vec::new(),
            ready: Vec::new(),
        })
    }

    pub(super) fn dial(&mut self, link: Link, peer: Rank, attempt: usize) -> io::Result<()> {
        let addresses = &self.addresses[peer.0 as usize];
        let index = attempt.checked_rem(addresses.len()).ok_or(ErrorKind::AddrNotAvailable)?;
        let address = addresses[index];
        self.streams.insert(link, Stream { socket: dial(address)?, address, broken: false });
        Ok(())
    }

    pub(super) fn close_output(&mut self, link: Link) {
        if let Some(stream) = self.streams.get(&link) {
            // It fails only on a connection that has ended, which the next read will show.
            _ = stream.socket.shutdown(Shutdown::Write);
            self.lingering.push(link);
        }
    }

    pub(super) fn close(&mut self, link: Link) {
        self.streams.remove(&link);
        self.lingering.retain(|&other| other != link);
    }

    pub(super) fn describe(&self, link: Link) -> String {
        let stream = self.streams.get(&link);
        stream.map_or("a dial".into(), |stream| format!("the connection with {}", stream.address))
    }

    pub(super) fn into_parts(self) -> (Vec<TcpListener>, Vec<(Link, TcpStream)>) {
        (self.listeners, self.streams.into_iter().map(|(link, s)| (link, s.socket)).collect())
    }

    pub(super) fn write(&mut self, machine: &mut Endpoint, link: Link) {
        let Some(stream) = self.streams.get_mut(&link).filter(|stream| !stream.broken) else {
            return;
        };
        let bytes = machine.write_buf(link);
        if bytes.is_empty() {
            return;
        }
        match attempt(|| stream.socket.write(bytes)) {
            Ok(Some(n)) => machine.write_done(link, n),
            Ok(None) => {}
            Err(error) => {
                log::debug!("cannot write to {}: {error}", stream.address);
                stream.broken = true;
            }
        }
    }

    /// Waits until something has been read, written or accepted, or until `deadline`.
    pub(super) fn transfer(
        &mut self,
        machine: &mut Endpoint,
        clock: &Clock,
        deadline: Option<Time>,
    ) -> io::Result<()> {
        if !self.lingering.is_empty() {
            return self.linger(machine, clock, deadline);
        }
        if !self.spin_timeout.is_zero() {
            let end = earliest(clock.after(Some(self.spin_timeout)), deadline);
            while Some(clock.now()) < end {
                if self.spin(machine, clock)? {
                    return Ok(());
                }
            }
        }
        self.poll(machine, clock, deadline).map(drop)
    }

    /// A peer that is busy does not close, and need not be waited for once its kernel has it all.
    #[cold]
    fn linger(
        &mut self,
        machine: &mut Endpoint,
        clock: &Clock,
        deadline: Option<Time>,
    ) -> io::Result<()> {
        self.poll(machine, clock, earliest(deadline, clock.after(Some(LINGER_INTERVAL))))?;
        let is_delivered = |link: &mut Link| is_delivered(&self.streams[link].socket);
        self.lingering.extract_if(.., is_delivered).for_each(|link| machine.link_lost(link));
        Ok(())
    }

    fn spin(&mut self, machine: &mut Endpoint, clock: &Clock) -> io::Result<bool> {
        self.spins = self.spins.wrapping_add(1);
        if self.streams.len() > FEW_LINKS || self.spins.is_multiple_of(SPINS_PER_POLL) {
            return self.poll(machine, clock, Some(Time(0)));
        }
        let mut moved = false;
        for (&link, stream) in &mut self.streams {
            moved |= stream.read(machine, link);
        }
        Ok(moved)
    }

    /// Serves each socket that is ready once, and says whether there was any.
    fn poll(
        &mut self,
        machine: &mut Endpoint,
        clock: &Clock,
        deadline: Option<Time>,
    ) -> io::Result<bool> {
        self.listeners_rest_until.take_if(|until| *until <= clock.now());
        let mut watches = recycle(mem::take(&mut self.watches));
        self.watched.clear();
        for (&link, stream) in &self.streams {
            let read = machine.read_buf(link).is_some();
            let write = !stream.broken && !machine.write_buf(link).is_empty();
            if read || write {
                watches.push(Watch::new(stream.socket.as_fd(), read, write));
                self.watched.push(Source::Link(link));
            }
        }
        if self.listeners_rest_until.is_none() {
            watches.extend(self.listeners.iter().map(|l| Watch::new(l.as_fd(), true, false)));
            self.watched.extend((0..self.listeners.len()).map(Source::Listener));
        }
        let count =
            accelwire_os::poll(&mut watches, clock, earliest(deadline, self.listeners_rest_until))?;
        let seen = self.watched.iter().zip(&watches);
        self.ready
            .extend(seen.map(|(&source, watch)| (source, watch.readable(), watch.writable())));
        self.watches = recycle(watches);
        while let Some((source, readable, writable)) = self.ready.pop() {
            match source {
                Source::Listener(index) if readable => self.accept(machine, clock, index),
                Source::Listener(_) => {}
                Source::Link(link) => {
                    if readable && let Some(stream) = self.streams.get_mut(&link) {
                        stream.read(machine, link);
                    }
                    if writable {
                        self.write(machine, link);
                    }
                }
            }
        }
        Ok(count > 0)
    }

    fn accept(&mut self, machine: &mut Endpoint, clock: &Clock, index: usize) {
        let accept = || {
            let (socket, address) = self.listeners[index].accept()?;
            socket.set_nonblocking(true)?;
            socket.set_nodelay(true)?;
            Ok(Stream { socket, address, broken: false })
        };
        match attempt(accept) {
            Ok(Some(stream)) => _ = self.streams.insert(machine.accept(), stream),
            Ok(None) => {}
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                self.listeners_rest_until = clock.after(Some(ACCEPT_REST));
            }
        }
    }
}

impl Stream {
    /// Says whether the machine has news.
    fn read(&mut self, machine: &mut Endpoint, link: Link) -> bool {
        let Some(buf) = machine.read_buf(link) else { return false };
        match attempt(|| self.socket.read(buf)) {
            Ok(Some(n)) => machine.read_done(link, n),
            Ok(None) => return false,
            Err(error) => {
                log::debug!("cannot read from {}: {error}", self.address);
                machine.link_lost(link);
            }
        }
        true
    }
}

/// An empty list in the same memory, free to borrow other descriptors.
fn recycle<'fd>(mut watches: Vec<Watch<'_>>) -> Vec<Watch<'fd>> {
    watches.clear();
    watches.into_iter().map(|_| unreachable!("it is empty")).collect()
}
