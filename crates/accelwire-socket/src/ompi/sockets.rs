//! A rank's sockets: its listeners, links and doorbell, its peers' addresses, and how it waits.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::{Endpoint, Link};
use accelwire_core::ompi::mca::Site;
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_os::{Interest, Token, earliest};
use accelwire_shm::{Doorbell, Host};

use super::Config;
use super::spin::{Glance, Spin};
use crate::links::{LinkId, Links, Options};

/// With no more links than this, a spin just tries to read: one system call sooner than polling.
const FEW_LINKS: usize = 2;

/// Even so it asks the reactor this often, for the listeners and for room to write.
const LOOKS_PER_POLL: u32 = 16;

/// A call that needs no input still looks at the sockets this often. Otherwise a rank that only
/// sends would answer no hello.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// How often a spin looks at shared memory before it reads the clock: for about 10 µs, or if there
/// are TCP links, for about as long as a look at those takes.
const SHARED_LOOKS: u32 = 512;
const SHARED_LOOKS_BESIDE_TCP: u32 = 16;

/// The looks of a caller that spins by itself, in one call: for about a microsecond.
const BRIEF_LOOKS: u32 = 4;

/// Listeners count down from below this.
const DOORBELL: Token = Token::MAX;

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
    /// Shared memory has one.
    doorbell: Option<Doorbell>,
    /// When the reactor is next to be asked, whatever else there is to do.
    pub(super) next_look: Time,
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
        for (n, listener) in (1..).zip(listeners) {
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
            doorbell: None,
            next_look: Time(0),
            looks: 0,
            last_written: None,
        })
    }

    pub(super) fn share_memory(&mut self, machine: &mut Endpoint, host: Host) -> io::Result<()> {
        let doorbell = host.lend(machine);
        self.links.reactor.add(&doorbell, DOORBELL, Interest::READ)?;
        self.doorbell = Some(doorbell);
        Ok(())
    }

    #[inline]
    pub(super) fn shares_memory(&self) -> bool {
        self.doorbell.is_some()
    }

    /// At the end of a call: has the lent descriptor signal when shared memory needs the next.
    #[inline]
    pub(super) fn doze_if_lent(&mut self, machine: &mut Endpoint, now: Time) {
        let reactor = &mut self.links.reactor;
        if self.doorbell.is_none() {
            return;
        }
        // If it is lent later, it signals then.
        match if reactor.is_lent() { machine.doze(now) } else { Some(now) } {
            Some(due) if due <= now => reactor.wake(),
            due => reactor.set_deadline(earliest(reactor.deadline(), due)),
        }
    }

    /// For a call that waits with no request. It may yield only if nothing else can need us.
    #[inline]
    pub(super) fn glance(&mut self, timeout: Option<Duration>, is_one_host: bool) -> Glance<'_> {
        let looks = if timeout == Some(Duration::ZERO) { 1 } else { self.brief_looks() };
        self.spin.glance(looks, is_one_host && timeout.is_none())
    }

    /// How often to look at shared memory alone. That is too short to be worth a clock or a backoff.
    #[inline]
    fn brief_looks(&self) -> u32 {
        match self.links.len() {
            _ if self.spin.yields() || self.spin.timeout.is_zero() => 1,
            0 => SHARED_LOOKS,
            _ => SHARED_LOOKS_BESIDE_TCP,
        }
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
        let may_wait = until.is_none_or(|until| until > now);
        let spins_briefly = self.shares_memory() && may_wait && now < self.next_look;
        if spins_briefly && (0..self.brief_looks()).any(|_| machine.has_shared_news()) {
            return Ok(true);
        }
        let any = self.spin(machine, now, until)? || self.sleep(machine, until, may_wait)?;
        self.serve(machine);
        Ok(any)
    }

    /// As [`transfer`](Self::transfer), but it only spins a few rounds.
    pub(super) fn look_briefly(&mut self, machine: &mut Endpoint, now: Time) -> io::Result<bool> {
        let (mut looker, _) = self.looker();
        for _ in 0..BRIEF_LOOKS {
            if looker.look(machine, now)? {
                self.serve(machine);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Acts on what the reactor has found ready.
    #[inline]
    fn serve(&mut self, machine: &mut Endpoint) {
        while let Some(listener) = self.links.serve(machine) {
            if let Some(doorbell) = self.doorbell.as_ref().filter(|_| listener == DOORBELL) {
                doorbell.answer(machine);
                continue;
            }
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
    }

    fn sleep(
        &mut self,
        machine: &mut Endpoint,
        until: Option<Time>,
        may_wait: bool,
    ) -> io::Result<bool> {
        let (dozes, reactor) = (self.shares_memory() && may_wait, &mut self.links.reactor);
        let now = reactor.clock().now();
        self.next_look = now + LOOK_INTERVAL;
        reactor.wait(earliest(until, dozes.then(|| machine.doze(now)).flatten()))
    }

    /// Says whether it found anything.
    #[inline]
    fn spin(&mut self, machine: &mut Endpoint, now: Time, until: Option<Time>) -> io::Result<bool> {
        // A full socket keeps the peer busy for longer than it takes to wake us.
        let is_full = self.last_written.is_some_and(|link| !machine.write_buf(link).is_empty());
        if is_full && !self.shares_memory() {
            return Ok(false);
        }
        let until = earliest(until, self.links.reactor.deadline());
        let (mut looker, spin) = self.looker();
        spin.run(now, until, || looker.look(machine, now))
    }

    #[inline]
    fn looker(&mut self) -> (Looker<'_>, &mut Spin) {
        let Self { links, looks, next_look, spin, doorbell, .. } = self;
        let shared_looks = match doorbell {
            None => 0,
            Some(_) if spin.yields() => 1,
            Some(_) => SHARED_LOOKS_BESIDE_TCP,
        };
        (Looker { links, looks, next_look, shared_looks }, spin)
    }
}

/// The parts of [`Sockets`] that one round of a spin uses.
struct Looker<'a> {
    links: &'a mut Links<Link>,
    looks: &'a mut u32,
    next_look: &'a mut Time,
    shared_looks: u32,
}

impl Looker<'_> {
    /// Says whether it found anything.
    #[inline]
    fn look(&mut self, machine: &mut Endpoint, now: Time) -> io::Result<bool> {
        let Self { links, looks, next_look, shared_looks } = self;
        **looks = looks.wrapping_add(1);
        let is_overdue = now >= **next_look;
        if !is_overdue && (0..*shared_looks).any(|_| machine.has_shared_news()) {
            Ok(true)
        } else if is_overdue || links.len() > FEW_LINKS || looks.is_multiple_of(LOOKS_PER_POLL) {
            **next_look = now + LOOK_INTERVAL;
            links.reactor.spin(Time(0))
        } else {
            Ok(links.read_each(machine))
        }
    }
}
