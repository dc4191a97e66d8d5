//! All the endpoints of one transmitter or receiver: when each is opened, served and closed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::RangeInclusive;
use std::time::Duration;
use std::{io, mem};

use accelwire_core::cdi::probe::{Link, Remote};
use accelwire_core::cdi::transport::{Confirmation, Fabric, Step};
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_os::{Clock, DropLog, Interest, Reactor, Token};
use accelwire_socket::cdi::HostedFabric;

use crate::link::{FabricLink, LinkError, Role};
use crate::provider::{Direction, Provider};

/// How often a busy link's queue is read before the other links and the control socket get a turn.
const READS_PER_TURN: usize = 32;

/// A turn also ends after this many reads in a row that found nothing.
const IDLE_READS_PER_TURN: usize = 4;

/// Providers do not agree on an error for a port in use, so any error moves on to the next port,
/// this many times.
const PORT_ATTEMPTS: usize = 16;

const EFA_ADVICE: &str = "; EFA needs a security group that allows all traffic within itself";

#[derive(Debug)]
pub(crate) struct Endpoints {
    provider: Provider,
    /// The control socket's address, which may be unspecified.
    local: Ipv4Addr,
    max_message_bytes: usize,
    ports: RangeInclusive<u16>,
    links: BTreeMap<Link, Entry>,
    /// Those that are closed as soon as their descriptors are out of the reactor.
    closing: Vec<Entry>,
    clock: Clock,
    /// The next `transfer` serves the links that are due.
    has_turn: bool,
    failures: DropLog,
}

#[derive(Debug)]
struct Entry {
    link: FabricLink,
    /// When to serve it even if its descriptor says nothing.
    due: Option<Time>,
    /// Whether its descriptor is in the reactor.
    is_watched: bool,
    has_failed: bool,
}

impl Endpoints {
    pub(crate) fn new(provider: Provider, local: Ipv4Addr, max_message_bytes: usize) -> Self {
        let (links, closing, clock, has_turn, failures) = Default::default();
        let ports = 0..=0;
        Self {
            provider,
            local,
            max_message_bytes,
            ports,
            links,
            closing,
            clock,
            has_turn,
            failures,
        }
    }

    fn open<E: Role>(&self, remote: &Remote, now: Time) -> Result<FabricLink, LinkError> {
        let ip = local_address(self.local, remote.peer)?;
        let ours = || self.links.values().filter_map(|entry| entry.link.gid.socket_addr());
        let free = self.ports.clone().filter(|&port| ours().all(|used| used.port() != port));
        let mut result = Err(LinkError::NoPort(self.ports.clone()));
        for port in free.take(PORT_ATTEMPTS) {
            let (local, size) = (SocketAddrV4::new(ip, port), self.max_message_bytes);
            result = FabricLink::open(&self.provider, E::DIRECTION, local, remote, size, now);
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

/// The address at which `peer` reaches us. An endpoint that is bound to 0.0.0.0 has no usable name.
fn local_address(bound: Ipv4Addr, peer: SocketAddrV4) -> io::Result<Ipv4Addr> {
    let socket = UdpSocket::bind((bound, 0))?;
    socket.connect(peer)?;
    match socket.local_addr()?.ip() {
        std::net::IpAddr::V4(ip) => Ok(ip),
        std::net::IpAddr::V6(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

impl<E: Role> Fabric<E> for Endpoints {
    type Step = Step;

    fn serve(&mut self, end: &mut E, step: Step, now: Time) -> Option<Step> {
        match step {
            Step::Open { link, remote } => match self.open::<E>(&remote, now) {
                Ok(opened) => {
                    end.opened(link, &opened);
                    let (due, is_watched, has_failed) = (Some(now), false, false);
                    self.links.insert(link, Entry { link: opened, due, is_watched, has_failed });
                }
                Err(error) => {
                    let (provider, peer) = (self.provider.name(), remote.peer);
                    self.failures.note(format_args!("cannot open {provider} for {peer}: {error}"));
                    end.failed(link, Failure::new(Operation::Dial, FailureKind::Other));
                }
            },
            Step::Close(link) => {
                self.closing.extend(self.links.remove(&link).filter(|it| it.is_watched))
            }
            step => return Some(step),
        }
        None
    }

    fn transfer(&mut self, end: &mut E, start: Time) {
        let (has_turn, spin) = (mem::take(&mut self.has_turn), self.provider.spin);
        for (&link, entry) in self.links.iter_mut().filter(|(_, entry)| !entry.has_failed) {
            // Any command may have given a transmitter work.
            let is_due = E::DIRECTION == Direction::Send || entry.due.is_some_and(|it| it <= start);
            if !end.wants(link) || !(has_turn && is_due || end.is_draining(link)) {
                continue;
            }
            if let Err(error) = entry.take_turn(end, link, &self.clock, spin) {
                let peer = entry.link.peer;
                // A sender that has left often shows as an error, which its Reset explains.
                if !end.is_draining(link) {
                    let advice = if self.provider.is_efa() { EFA_ADVICE } else { "" };
                    self.failures.note(format_args!("the link with {peer} broke: {error}{advice}"));
                }
                entry.has_failed = true;
                end.failed(link, Failure::new(Operation::Read, FailureKind::Reset));
            }
            entry.due = entry.link.next_visit(self.clock.now(), spin);
        }
    }

    fn confirmation(&self) -> Confirmation {
        self.provider.confirmation()
    }
}

impl<E: Role> HostedFabric<E> for Endpoints {
    fn watch(&mut self, end: &E, reactor: &Reactor) -> Option<Time> {
        self.clock = *reactor.clock();
        self.closing.drain(..).for_each(|mut entry| entry.watch(reactor, Link(0), false));
        let due = self.links.iter_mut().filter_map(|(&link, entry)| {
            let is_wanted = !entry.has_failed && end.wants(link);
            entry.watch(reactor, link, is_wanted);
            entry.due.filter(|_| is_wanted)
        });
        due.min()
    }

    fn wake(&mut self, ready: &[Link]) {
        self.has_turn = true;
        for &link in ready {
            self.links.entry(link).and_modify(|entry| entry.due = Some(Time(0)));
        }
    }

    fn set_ports(&mut self, ports: RangeInclusive<u16>) {
        self.ports = ports;
    }
}

impl Entry {
    fn watch(&mut self, reactor: &Reactor, link: Link, wanted: bool) {
        let Some(fd) = self.link.endpoint.wait_fd().filter(|_| wanted != self.is_watched) else {
            return;
        };
        let changed = match wanted {
            true => reactor.add(fd, Token(link.0), Interest::READ),
            false => reactor.remove(fd),
        };
        // If the reactor refuses, the link is still served, only without sleep.
        self.is_watched = wanted && changed.is_ok();
        self.due = Some(Time(0));
    }

    /// Reads the queue again and again while that pays, which is cheaper than a new turn.
    fn take_turn<E: Role>(
        &mut self,
        end: &mut E,
        link: Link,
        clock: &Clock,
        spin: Duration,
    ) -> Result<(), LinkError> {
        let mut idle_reads = 0;
        for _ in 0..READS_PER_TURN {
            let now = clock.now();
            let progress = end.exchange(&mut self.link, link, now)?;
            idle_reads = if progress.moved { 0 } else { idle_reads + 1 };
            let is_busy = self.link.is_busy(now, spin);
            if !progress.wants_more || !is_busy && !end.is_draining(link) {
                break;
            } else if idle_reads == IDLE_READS_PER_TURN {
                // The peer may be on this host, and waiting for this very processor.
                std::thread::yield_now();
                break;
            }
        }
        Ok(())
    }
}
