//! The receiver of the SDK's plain UDP mode, which has no connection.

use std::net::{SocketAddrV4, UdpSocket};
use std::time::Duration;

use accelwire_core::cdi::endpoint::PeerStats;
use accelwire_core::cdi::udp::{self, Config, Event, Stats, Step};
use accelwire_os::{DropLog, Interest, Reactor, Token};
use socket2::SockRef;

use super::driver::MAX_READS;
use super::{Error, net};

/// An SDK sends a frame as one burst. The system caps this at `net.core.rmem_max`.
const RECEIVE_BUFFER_SIZE: usize = 32 << 20;

/// Receives payloads that come as bare datagrams, from any number of senders.
#[derive(Debug)]
pub struct UdpReceiver {
    socket: UdpSocket,
    local: SocketAddrV4,
    machine: udp::Receiver,
    reactor: Reactor,
    drops: DropLog,
}

impl UdpReceiver {
    /// Binds the socket. With port 0 the system picks one.
    pub fn bind(address: SocketAddrV4, config: Config) -> Result<Self, Error> {
        let (socket, local) = net::bind(address)?;
        socket.set_nonblocking(true)?;
        SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_SIZE)?;
        let reactor = Reactor::new()?;
        reactor.add(&socket, Token(0), Interest::READ)?;
        let machine = udp::Receiver::new(config);
        Ok(Self { socket, local, machine, reactor, drops: DropLog::default() })
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused datagrams go to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let clock = *self.reactor.clock();
        let (deadline, mut late_reads) = (clock.after(timeout), 0);
        self.machine.resume(clock.now());
        loop {
            let now = clock.now();
            match self.machine.poll(now) {
                Step::Event(Event::Dropped { from, error, .. }) => {
                    self.drops.note(format_args!("dropped a datagram from {from}: {error}"));
                }
                Step::Event(event) => return Ok(Some(event)),
                Step::Wait(wake) => {
                    self.reactor.set_deadline(wake);
                    let is_late = deadline.is_some_and(|deadline| deadline <= now);
                    late_reads += usize::from(is_late);
                    // A datagram is a sixtieth of a TCP read.
                    if late_reads > MAX_READS * MAX_READS {
                        self.reactor.wake();
                        return Ok(None);
                    }
                    match net::receive(&self.socket, self.machine.read_buf())? {
                        Some((n, from)) => self.machine.read_done(n, from),
                        None if self.reactor.wait(deadline)? || !is_late => {}
                        None => {
                            // The wait may have taken the timer's signal.
                            self.reactor.set_deadline(wake);
                            return Ok(None);
                        }
                    }
                }
            }
        }
    }

    /// Takes back a payload's `data`, to build a later one in it without allocating.
    pub fn recycle(&mut self, buf: Vec<u8>) {
        self.machine.recycle(buf);
    }

    /// Gives a buffer to build a payload in. Unlike a recycled one, it is always kept.
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.machine.supply(buf);
    }

    /// The address that senders send to.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.machine.stats()
    }

    /// The queue and the lateness of one sender, until it has been silent for too long.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        self.machine.peer_stats(peer)
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.machine.restart_latencies();
    }

    /// Gives up the socket, which does not block, and the machine.
    pub fn into_parts(self) -> (UdpSocket, udp::Receiver) {
        (self.socket, self.machine)
    }
}

lend_descriptor!(UdpReceiver, reactor);
