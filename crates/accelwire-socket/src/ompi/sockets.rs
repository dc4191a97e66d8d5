//! A rank's sockets: its listeners and links, its peers' addresses, and the spin before a sleep.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::{Endpoint, Link};
use accelwire_core::ompi::mca::Site;
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_os::{Token, earliest};

use super::Config;
use super::spin::Spin;
use crate::links::{LinkId, Links, Options};

/// With no more links than this, a spin just tries to read: one system call sooner than polling.
const FEW_LINKS: usize = 2;

/// Even so it asks the reactor this often, for the listeners and for room to write.
const LOOKS_PER_POLL: u32 = 16;

impl LinkId for Link {
    fn token(self) -> Token {
        Token(self.0)
    }

    fn from_token(token: Token) -> Self {
        Self(token.0)
    }
}

#[derive(Debug)]
pub(super) struct Sockets {
    pub(super) links: Links<Link>,
    addresses: Vec<Vec<SocketAddr>>,
    /// The addresses that we may dial from. If it is empty, any will do.
    sources: Vec<IpAddr>,
    /// Why the last accept failed, if it did.
    pub(super) accept_failure: Option<Failure>,
    pub(super) spin: Spin,
    looks: u32,
    last_written: Option<Link>,
}

impl Sockets {
    pub(super) fn new(
        rank: Rank,
        listeners: Vec<TcpListener>,
        addresses: Vec<Vec<SocketAddr>>,
        config: &Config,
    ) -> io::Result<Self> {
        let mut links = Links::new(Options { keep_alive_timeout: config.keep_alive_timeout })?;
        for (n, listener) in (0..).zip(listeners) {
            links.listen(Token(Token::MAX.0 - n), listener)?;
        }
        let spin = Spin::new(config.spin_timeout, *links.reactor.clock());
        let listed = addresses[rank.0 as usize].iter().map(SocketAddr::ip);
        let sources = listed.filter(|_| config.dial_from_listed_address).collect();
        Ok(Self {
            links,
            addresses,
            sources,
            accept_failure: None,
            spin,
            looks: 0,
            last_written: None,
        })
    }

    pub(super) fn dial(&mut self, machine: &mut Endpoint, link: Link, peer: Rank, attempt: usize) {
        let addresses = &self.addresses[peer.0 as usize];
        match attempt.checked_rem(addresses.len()) {
            Some(index) => {
                let (address, source) = (addresses[index], self.source_for(addresses[index]));
                self.links.dial(machine, link, address, source);
            }
            None => machine.failed(link, Failure::new(Operation::Dial, FailureKind::Unreachable)),
        }
    }

    /// The address to bind before dialing `destination`, unless the kernel's own choice will do.
    fn source_for(&self, destination: SocketAddr) -> Option<IpAddr> {
        let nearest = Site::nearest_address(&self.sources, destination.ip())?;
        // Connecting a UDP socket sends nothing, and shows that choice.
        let anywhere = if nearest.is_ipv4() { IpAddr::from([0; 4]) } else { IpAddr::from([0; 16]) };
        let probe = UdpSocket::bind((anywhere, 0)).ok()?;
        let routed = probe.connect(destination).and_then(|()| probe.local_addr()).ok()?;
        (!self.sources.contains(&routed.ip())).then_some(nearest)
    }

    #[inline]
    pub(super) fn write(&mut self, machine: &mut Endpoint, link: Link) {
        self.last_written = Some(link);
        self.links.write(machine, link);
    }

    pub(super) fn describe(&self, link: Link) -> String {
        let address = self.links.address(link);
        address.map_or("a dial".into(), |address| format!("the connection with {address}"))
    }

    /// Takes the listeners and the links.
    pub(super) fn take(&mut self) -> (Vec<TcpListener>, Vec<(Link, TcpStream)>) {
        let (listeners, links) = self.links.take_sockets();
        (listeners.into_iter().rev().map(|(_, listener)| listener).collect(), links)
    }

    /// Waits until something has been read, written or accepted, or until a deadline. It says
    /// whether any socket was ready.
    pub(super) fn transfer(
        &mut self,
        machine: &mut Endpoint,
        now: Time,
        until: Option<Time>,
    ) -> io::Result<bool> {
        let any = self.spin(machine, now, until)? || self.links.reactor.wait(until)?;
        while let Some(listener) = self.links.serve(machine) {
            let accepted = self.links.accept(listener);
            self.accept_failure = accepted
                .as_ref()
                .err()
                .map(|error| accelwire_os::failure(Operation::Accept, error));
            if let Ok(Some(accepted)) = accepted {
                let link = machine.accept();
                self.links.adopt(machine, link, accepted);
            }
        }
        // A peer that is busy does not close, and need not be waited for once its kernel has it all.
        for (link, len) in self.links.check_deliveries() {
            machine.unacknowledged(link, len);
        }
        Ok(any)
    }

    /// Says whether it found anything.
    #[inline]
    fn spin(&mut self, machine: &mut Endpoint, now: Time, until: Option<Time>) -> io::Result<bool> {
        // A full socket keeps the peer busy for longer than it takes to wake us.
        if self.last_written.is_some_and(|link| !machine.write_buf(link).is_empty()) {
            return Ok(false);
        }
        let Self { links, looks, spin, .. } = self;
        spin.run(now, earliest(until, links.reactor.deadline()), || {
            *looks = looks.wrapping_add(1);
            if links.len() > FEW_LINKS || looks.is_multiple_of(LOOKS_PER_POLL) {
                links.reactor.spin(Time(0))
            } else {
                Ok(links.read_each(machine))
            }
        })
    }
}
