//! The loop that every CDI adapter runs: it moves bytes between a machine and its sockets.

use std::collections::BTreeMap;
use std::convert::identity;
use std::io::{self, ErrorKind};
use std::net::{SocketAddrV4, UdpSocket};
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{self, Channel, Event, Source};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::transport::Step;
use accelwire_core::{Driven, Operation, Time};
use accelwire_os::{Clock, DropLog, Interest, Token, earliest};

use super::events::Events;
use super::machine::{AnyMachine, Role};
use super::{Error, LinkSocket, net};
use crate::links::{LinkId, Links, Options};

const UDP: Token = Token::MAX;

/// How many reads of one socket a call makes after its time is up, so that a flood cannot hold it.
const MAX_READS: usize = 64;

/// A call that need not wait still looks at the sockets if none has for this long.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

impl LinkId for Link {
    fn token(self) -> Token {
        Token(self.0)
    }

    fn from_token(token: Token) -> Self {
        Self(token.0)
    }
}

#[derive(Debug)]
pub(super) struct Driver<E: Role> {
    pub(super) machine: AnyMachine<E>,
    pub(super) links: Links<Link>,
    pub(super) local: SocketAddrV4,
    pub(super) events: Events,
    pub(super) clock: Clock,
    /// Where a receiver's TCP listeners may be.
    pub(super) ports: RangeInclusive<u16>,
    /// The control channel's socket, or plain UDP's. It is closed with the machine.
    udp: Option<UdpSocket>,
    interest: Interest,
    next_look: Time,
    drops: DropLog,
}

/// Runs a call on the machine's UDP socket, which only the TCP machine names.
macro_rules! on_udp {
    ($machine:expr, |$it:ident, $channel:ident, $source:ident| $call:expr) => {
        match $machine {
            AnyMachine::Tcp($it) => {
                let ($channel, $source) = (Channel::Control, Source::Control);
                $call
            }
            AnyMachine::Plain($it) => {
                let ($channel, $source) = ((), identity::<SocketAddrV4>);
                $call
            }
            AnyMachine::Hosted(boxed) => {
                let ($it, $channel, $source) = (&mut **boxed, (), identity::<SocketAddrV4>);
                $call
            }
        }
    };
}

impl<E: Role> Driver<E> {
    pub(super) fn start(
        (udp, local): (UdpSocket, SocketAddrV4),
        mut machine: AnyMachine<E>,
        keep_alive_timeout: Duration,
        events: Events,
    ) -> io::Result<Owned<E>> {
        let links = Links::new(Options { keep_alive_timeout })?;
        // A transmitter of plain UDP never reads.
        let read = on_udp!(&mut machine, |it, udp, _source| Driven::read_buf(it, udp).is_some());
        let (interest, clock) = (Interest { read, write: false }, *links.reactor.clock());
        udp.set_nonblocking(true)?;
        links.reactor.add(&udp, UDP, interest)?;
        let (udp, ports, next_look, drops) = (Some(udp), 0..=0, Time(0), DropLog::default());
        let mut driver =
            Self { machine, links, local, events, clock, ports, udp, interest, next_look, drops };
        driver.run_steps();
        Ok(Owned(Some(driver)))
    }

    /// Works until `done`, or until `deadline` has passed and the sockets are idle. Gives `done`.
    pub(super) fn work_until(
        &mut self,
        deadline: Option<Time>,
        done: impl Fn(&Self) -> bool,
    ) -> io::Result<bool> {
        self.machine.resume(self.clock.now());
        let mut late_reads = 0;
        while !done(self) {
            let any_ready = self.transfer(deadline)?;
            if deadline.is_some_and(|deadline| deadline <= self.clock.now()) {
                late_reads += 1;
                if !any_ready || late_reads == MAX_READS {
                    self.signal_if(any_ready);
                    return Ok(done(self));
                }
            }
        }
        Ok(true)
    }

    /// Works until an event waits, and gives whether one does.
    pub(super) fn wait_for_event(&mut self, deadline: Option<Time>) -> Result<bool, Error> {
        self.work_until(deadline, |it| !it.events.is_empty() || it.machine.is_closed())?;
        match self.events.is_empty() {
            true if self.machine.is_closed() => Err(Error::Closed),
            is_empty => Ok(!is_empty),
        }
    }

    pub(super) fn take_event(&mut self) -> Option<Event> {
        let event = self.events.pop();
        self.signal_if(false);
        event
    }

    /// Works until the machine has closed, and gives whether it has by `deadline`.
    pub(super) fn wait_closed(&mut self, deadline: Option<Time>) -> io::Result<bool> {
        let is_closed = self.work_until(deadline, |driver| driver.machine.is_closed());
        self.signal_if(false);
        is_closed
    }

    /// Carries out a transmitter's command, and keeps its connection alive if it never waits.
    pub(super) fn look(&mut self) {
        self.machine.resume(self.clock.now());
        // Input comes first, or a timer would blame a peer whose answer is waiting. An error of the
        // reactor itself is left for the next call that waits.
        let maybe_more = self.is_look_due() && self.transfer(Some(Time(0))).unwrap_or(true);
        self.wake_fabric(&[]);
        self.run_steps();
        self.signal_if(maybe_more);
    }

    /// Carries out a receiver's command, and answers the control channel. It reads no payloads,
    /// since nothing would bound the events that they make.
    pub(super) fn look_at_control(&mut self) {
        self.machine.resume(self.clock.now());
        if self.is_look_due() && !matches!(self.machine, AnyMachine::Plain(_)) {
            self.read_datagrams();
            self.next_look = self.clock.now() + LOOK_INTERVAL;
        }
        self.run_steps();
        self.signal_if(false);
    }

    pub(super) fn is_look_due(&self) -> bool {
        self.next_look <= self.clock.now()
    }

    /// Makes the lent descriptor signal if there is news, or a call is due for another reason.
    pub(super) fn signal_if(&mut self, is_due: bool) {
        if is_due || !self.events.is_empty() || self.machine.is_closed() {
            self.links.reactor.wake();
        }
    }

    /// Sleeps once, serves each socket that is ready, and gives whether there was one.
    fn transfer(&mut self, deadline: Option<Time>) -> io::Result<bool> {
        let any_ready = self.links.reactor.wait(deadline)?;
        let (mut has_udp, mut ready) = (false, Vec::new());
        while let Some(token) = match &mut self.machine {
            AnyMachine::Tcp(machine) => self.links.serve(machine),
            _ => self.links.reactor.next_ready().map(|ready| ready.token()),
        } {
            match token {
                UDP => has_udp = true,
                token => ready.push(Link::from_token(token)),
            }
        }
        self.wake_fabric(&ready);
        ready.into_iter().for_each(|link| self.accept(link));
        // After the links, so that a Reset does not overtake what was sent before it.
        if has_udp {
            self.send_datagram();
            self.read_datagrams();
        }
        self.run_steps();
        self.next_look = self.clock.now() + LOOK_INTERVAL;
        Ok(any_ready)
    }

    fn wake_fabric(&mut self, ready: &[Link]) {
        if let AnyMachine::Hosted(machine) = &mut self.machine {
            machine.fabric_mut().0.wake(ready);
        }
    }

    /// Does what the machine asks until it has nothing left to ask.
    fn run_steps(&mut self) {
        let mut deadline = loop {
            match self.next_step() {
                Some(Step::Event(Event::Dropped { from, error, .. })) => {
                    self.drops.note(format_args!("trouble with {from}: {error}"));
                }
                Some(Step::Event(event)) => self.events.push(event),
                Some(Step::Write) => self.send_datagram(),
                Some(Step::Wait(deadline)) => break deadline,
                Some(Step::Open { .. } | Step::Close(_)) | None => {}
            }
        };
        match &mut self.machine {
            AnyMachine::Tcp(machine) => self.links.resume_reading_all(machine),
            AnyMachine::Plain(_) => {}
            AnyMachine::Hosted(machine) => {
                let (fabric, end) = machine.fabric_mut();
                deadline = earliest(deadline, fabric.watch(end, &self.links.reactor));
            }
        }
        if let Some(udp) = self.udp.take_if(|_| self.machine.is_closed()) {
            // It fails only for a socket that is not watched.
            _ = self.links.reactor.remove(udp);
        }
        self.links.set_deadline(deadline);
    }

    /// Polls the machine. A step about a TCP link is carried out here, and gives `None`.
    fn next_step(&mut self) -> Option<Step> {
        let now = self.clock.now();
        let machine = match &mut self.machine {
            AnyMachine::Tcp(machine) => machine,
            AnyMachine::Plain(machine) => return Some(E::poll_plain(machine, now)),
            AnyMachine::Hosted(machine) => return Some(machine.poll(now)),
        };
        match machine.poll(now) {
            endpoint::Step::Event(event) => return Some(Step::Event(event)),
            endpoint::Step::Write(Channel::Control) => return Some(Step::Write),
            endpoint::Step::Wait(deadline) => return Some(Step::Wait(deadline)),
            endpoint::Step::Write(Channel::Link(link)) => self.links.write(machine, link),
            endpoint::Step::Dial { link, address } => {
                self.links.dial(machine, link, address.into(), None);
            }
            endpoint::Step::Listen { link, peer } => {
                let listening = net::listen(*self.local.ip(), peer, self.ports.clone()).and_then(
                    |(listener, address)| {
                        self.links.listen(link.token(), listener).map(|()| address)
                    },
                );
                match listening {
                    Ok(address) => E::listening(machine, link, address),
                    Err(error) => {
                        self.drops.note(format_args!("cannot listen for {peer}: {error}"));
                        machine
                            .failed(link.into(), accelwire_os::failure(Operation::Accept, &error));
                    }
                }
            }
            endpoint::Step::CloseOutput(link) => self.links.close_output(link),
            endpoint::Step::Close(link) => {
                self.links.stop_listening(link.token());
                self.links.close(link);
            }
        }
        None
    }

    /// After a failed accept the listener rests and tries again, until the handshake's timeout.
    fn accept(&mut self, link: Link) {
        if let AnyMachine::Tcp(machine) = &mut self.machine
            && let Ok(Some(accepted)) = self.links.accept(link.token())
            && E::accept(machine, link, *net::v4(accepted.1).ip())
        {
            self.links.stop_listening(link.token());
            self.links.adopt(machine, link, accepted);
        }
    }

    fn read_datagrams(&mut self) {
        for _ in 0..MAX_READS {
            let Some(socket) = &self.udp else { return };
            let room = on_udp!(&mut self.machine, |it, udp, _source| Driven::read_buf(it, udp));
            let (n, from) = match net::receive(socket, room) {
                Ok(Some(read)) => read,
                Ok(None) => return,
                Err(error) => return self.drops.note(format_args!("lost a datagram: {error}")),
            };
            on_udp!(&mut self.machine, |it, _udp, source| Driven::read_done(it, source(from), n));
            self.run_steps();
        }
    }

    /// If the socket is full, it is watched until it has room.
    fn send_datagram(&mut self) {
        let Some(socket) = &self.udp else { return };
        let is_full = on_udp!(&mut self.machine, |it, udp, _source| {
            let to = Driven::write_to(it);
            match to.map(|to| (to, socket.send_to(Driven::write_buf(it, udp), to))) {
                Some((_, Err(error))) if error.kind() == ErrorKind::WouldBlock => true,
                Some((to, Err(error))) => {
                    self.drops.note(format_args!("dropped a datagram for {to}: {error}"));
                    Driven::failed(it, udp, accelwire_os::failure(Operation::Write, &error));
                    false
                }
                Some((_, Ok(n))) => {
                    Driven::write_done(it, udp, n);
                    false
                }
                None => false,
            }
        });
        let interest = Interest { write: is_full, ..self.interest };
        if interest != self.interest && self.links.reactor.modify(socket, UDP, interest).is_ok() {
            self.interest = interest;
        }
    }
}

/// A driver that can be taken out of an adapter that has a `Drop`.
#[derive(Debug)]
pub(super) struct Owned<E: Role>(Option<Driver<E>>);

/// The control socket, the links and the machine of an adapter on TCP.
pub(super) type Parts<M> = (UdpSocket, BTreeMap<Link, LinkSocket>, M);

impl<E: Role> Owned<E> {
    /// The driver, for a `Drop` that has work to do. A panic leaves at once, as a crash would.
    pub(super) fn unless_panicking(&mut self) -> Option<&mut Driver<E>> {
        self.0.as_mut().filter(|_| !std::thread::panicking())
    }

    pub(super) fn take_parts(&mut self) -> Option<Parts<E::Tcp>> {
        let has_parts = |it: &mut Driver<E>| matches!(it.machine, AnyMachine::Tcp(_));
        let Driver { machine: AnyMachine::Tcp(machine), links, udp, .. } =
            self.0.take_if(has_parts)?
        else {
            return None;
        };
        let (listeners, streams) = { links }.take_sockets();
        let listeners = (listeners.into_iter())
            .map(|(token, socket)| (Link::from_token(token), LinkSocket::Listener(socket)));
        let streams = streams.into_iter().map(|(link, socket)| (link, LinkSocket::Stream(socket)));
        Some((udp?, listeners.chain(streams).collect(), machine))
    }
}

impl<E: Role> Deref for Owned<E> {
    type Target = Driver<E>;

    fn deref(&self) -> &Driver<E> {
        self.0.as_ref().expect("it is taken only from an adapter that is being consumed")
    }
}

impl<E: Role> DerefMut for Owned<E> {
    fn deref_mut(&mut self) -> &mut Driver<E> {
        self.0.as_mut().expect("it is taken only from an adapter that is being consumed")
    }
}
