//! All the endpoints of one transmitter or receiver: when each is opened, served and closed.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::connection::{Receiver, Transmitter};
use accelwire_core::cdi::probe::{Link, Remote};
use accelwire_os::{Clock, DropLog, Interest, Reactor, Token};
use accelwire_socket::cdi::MessageFabric;

use crate::link::{FabricLink, LinkError};
use crate::provider::{Direction, Provider};

/// How often a busy link's queue is read before the other links and the control socket get a turn.
const READS_PER_TURN: usize = 32;

/// A turn also ends after this many reads in a row that found nothing.
const IDLE_READS_PER_TURN: usize = 4;

/// A link counts as drained after this many reads in a row that found nothing, since a provider
/// may need several for one message.
const DRAINED_AFTER_READS: usize = 16;

/// Far more than any socket buffers hold, so it only stops a peer that goes on after its Reset.
const MAX_DRAINED_MESSAGES: usize = 1 << 16;

/// Providers do not agree on an error for a port in use, so any error moves on to the next port,
/// this many times.
const PORT_ATTEMPTS: usize = 16;

#[derive(Debug)]
pub(crate) struct Fabric {
    provider: Provider,
    max_message_bytes: usize,
    ports: RangeInclusive<u16>,
    links: BTreeMap<Link, Entry>,
    is_closing: bool,
    failures: DropLog,
}

#[derive(Debug)]
struct Entry {
    link: FabricLink,
    /// When to serve it even if its descriptor says nothing.
    due: Option<Time>,
    /// Whether its descriptor is in the reactor.
    is_watched: bool,
    /// It has failed or is closing, and is served no more.
    is_stopped: bool,
}

impl Fabric {
    pub(crate) fn new(provider: Provider, max_message_bytes: usize) -> Self {
        let (links, is_closing, failures) = Default::default();
        Self { provider, max_message_bytes, ports: 0..=0, links, is_closing, failures }
    }

    /// Gives the new link, or logs why there is none.
    fn open_link(
        &mut self,
        direction: Direction,
        link: Link,
        remote: &Remote,
        local: io::Result<Ipv4Addr>,
        now: Time,
    ) -> Option<&FabricLink> {
        match local.map_err(LinkError::from).and_then(|ip| self.open_on(direction, ip, remote, now))
        {
            Ok(opened) => {
                let entry =
                    Entry { link: opened, due: Some(now), is_watched: false, is_stopped: false };
                Some(&self.links.entry(link).or_insert(entry).link)
            }
            Err(error) => {
                let (provider, peer) = (self.provider.name(), remote.peer);
                self.failures.note(format_args!("cannot open {provider} for {peer}: {error}"));
                None
            }
        }
    }

    fn open_on(
        &self,
        direction: Direction,
        ip: Ipv4Addr,
        remote: &Remote,
        now: Time,
    ) -> Result<FabricLink, LinkError> {
        let ours = || self.links.values().filter_map(|entry| entry.link.gid.socket_addr());
        let free = self.ports.clone().filter(|&port| ours().all(|used| used.port() != port));
        let mut result = Err(LinkError::NoPort(self.ports.clone()));
        for port in free.take(PORT_ATTEMPTS) {
            let local = SocketAddrV4::new(ip, port);
            result = FabricLink::open(
                &self.provider,
                direction,
                local,
                remote,
                self.max_message_bytes,
                now,
            );
            if result.is_ok() {
                break;
            }
        }
        result
    }

    fn close_link(&mut self, reactor: &Reactor, link: Link) {
        if let Some(mut entry) = self.links.remove(&link) {
            entry.watch(reactor, link, false);
        }
    }

    fn mark_due(&mut self, link: Link) {
        self.links.entry(link).and_modify(|entry| entry.due = Some(Time(0)));
    }

    /// Watches the links that are `wanted`, and gives when the first of them is due.
    fn first_due(&mut self, reactor: &Reactor, wanted: impl Fn(Link) -> bool) -> Option<Time> {
        let due = self.links.iter_mut().filter_map(|(&link, entry)| {
            let is_wanted = !entry.is_stopped && wanted(link);
            entry.watch(reactor, link, is_wanted);
            entry.due.filter(|_| is_wanted)
        });
        due.min()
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

    /// Whether to read the queue again in this turn, which is cheaper than a new turn.
    fn ask_again(&self, moved: bool, idle_reads: &mut usize, now: Time, spin: Duration) -> bool {
        *idle_reads = if moved { 0 } else { *idle_reads + 1 };
        let is_busy = self.link.is_busy(now, spin);
        if is_busy && *idle_reads == IDLE_READS_PER_TURN {
            // The peer may be on this host, and waiting for this very processor.
            std::thread::yield_now();
        }
        is_busy && *idle_reads < IDLE_READS_PER_TURN
    }

    /// Gives whether `result` is a failure, which the machine has to be told of.
    fn has_failed<T>(&mut self, result: &Result<T, LinkError>, log: &mut DropLog) -> bool {
        let Err(error) = result else { return false };
        log.note(format_args!("the fabric link with {} broke: {error}", self.link.peer));
        self.is_stopped = true;
        true
    }
}

impl MessageFabric<Transmitter> for Fabric {
    fn open(
        &mut self,
        machine: &mut Transmitter,
        reactor: &Reactor,
        link: Link,
        remote: Remote,
        local: io::Result<Ipv4Addr>,
    ) {
        match self.open_link(Direction::Send, link, &remote, local, reactor.clock().now()) {
            Some(opened) => machine.opened(link, opened.gid, opened.size),
            None => machine.link_lost(link),
        }
    }

    fn close(&mut self, reactor: &Reactor, link: Link) {
        self.close_link(reactor, link);
    }

    fn signalled(&mut self, link: Link) {
        self.mark_due(link);
    }

    /// It has one link, which any command may have given work, so that is always served.
    fn transfer(&mut self, machine: &mut Transmitter, clock: &Clock) -> bool {
        let Some((&link, entry)) = self.links.iter_mut().find(|(_, it)| !it.is_stopped) else {
            return false;
        };
        let (spin, mut any_moved, mut idle_reads) = (self.provider.spin, false, 0);
        for _ in 0..READS_PER_TURN {
            let now = clock.now();
            let result = entry.link.transmit(machine, link, now);
            if entry.has_failed(&result, &mut self.failures) {
                machine.link_lost(link);
            }
            let Ok(moved) = result else { break };
            any_moved |= moved;
            if !entry.link.is_full() || !entry.ask_again(moved, &mut idle_reads, now, spin) {
                break;
            }
        }
        entry.due = entry.link.next_visit(clock.now(), spin);
        any_moved
    }

    fn next_transfer(&mut self, _: &mut Transmitter, reactor: &Reactor) -> Option<Time> {
        self.first_due(reactor, |_| true)
    }
}

impl MessageFabric<Receiver> for Fabric {
    fn open(
        &mut self,
        machine: &mut Receiver,
        reactor: &Reactor,
        link: Link,
        remote: Remote,
        local: io::Result<Ipv4Addr>,
    ) {
        match self.open_link(Direction::Receive, link, &remote, local, reactor.clock().now()) {
            Some(opened) => machine.opened(link, opened.gid, opened.size),
            None => machine.link_lost(link),
        }
    }

    fn close(&mut self, reactor: &Reactor, link: Link) {
        self.close_link(reactor, link);
    }

    fn signalled(&mut self, link: Link) {
        self.mark_due(link);
    }

    fn transfer(&mut self, machine: &mut Receiver, clock: &Clock) -> bool {
        let (start, mut any_moved) = (clock.now(), false);
        for (&link, entry) in &mut self.links {
            let is_due = entry.due.is_some_and(|due| due <= start);
            if entry.is_stopped || !is_due || !(self.is_closing || machine.wants_messages(link)) {
                continue;
            }
            let (payloads_before, mut idle_reads) = (machine.stats().payloads, 0);
            for _ in 0..READS_PER_TURN {
                let now = clock.now();
                let result = entry.link.receive(machine, link, now);
                if entry.has_failed(&result, &mut self.failures) {
                    machine.link_lost(link);
                }
                let Ok(moved) = result.map(|count| count > 0) else { break };
                any_moved |= moved;
                // Reading is what confirms. While closing, it goes on only so that the last
                // acknowledgements are sent again if need be; more data is for the next receiver.
                entry.is_stopped = self.is_closing && moved;
                if entry.is_stopped
                    || machine.stats().payloads > payloads_before
                    || !entry.ask_again(moved, &mut idle_reads, now, self.provider.spin)
                {
                    break;
                }
            }
            entry.due = entry.link.next_visit(clock.now(), self.provider.spin);
        }
        any_moved
    }

    fn next_transfer(&mut self, machine: &mut Receiver, reactor: &Reactor) -> Option<Time> {
        let is_closing = self.is_closing;
        self.first_due(reactor, |link| is_closing || machine.wants_messages(link))
    }

    fn drain(&mut self, machine: &mut Receiver, peer: SocketAddrV4, clock: &Clock) {
        let is_its = |entry: &Entry| entry.link.peer == peer && !entry.is_stopped;
        for (&link, entry) in self.links.iter_mut().filter(|(_, entry)| is_its(entry)) {
            let (mut idle_reads, mut messages) = (0, 0);
            // A sender that has left often shows as an error, which its Reset is about to explain.
            while idle_reads < DRAINED_AFTER_READS
                && messages < MAX_DRAINED_MESSAGES
                && let Ok(count) = entry.link.receive(machine, link, clock.now())
            {
                idle_reads = if count == 0 { idle_reads + 1 } else { 0 };
                messages += count;
            }
            entry.due = Some(Time(0));
        }
    }

    fn set_ports(&mut self, ports: RangeInclusive<u16>) {
        self.ports = ports;
    }

    fn start_close(&mut self) {
        self.is_closing = true;
    }
}
