//! The loop that both roles run: it moves bytes between an endpoint and its sockets.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{SocketAddrV4, UdpSocket};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Channel, Config, Event, Source, Step};
use accelwire_core::cdi::probe::Link;
use accelwire_core::{Operation, Time};
use accelwire_os::{Clock, DropLog, Interest, Token};

use super::message_fabric::{Attached, Role};
use super::{Error, LinkSocket, net};
use crate::links::{LinkId, Links, Options};

const CONTROL: Token = Token::MAX;

/// How many reads of one socket a call makes after its time is up, so that a flood cannot hold it.
pub(super) const MAX_READS: usize = 64;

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

/// What only a receiver is asked to do.
pub(super) enum ListenerTask {
    Listen { link: Link, peer: SocketAddrV4 },
    Accept(Link),
}

#[derive(Debug)]
pub(super) struct Driver<M: Role> {
    pub(super) machine: M,
    pub(super) links: Links<Link>,
    /// What carries the payloads, if `links` does not.
    pub(super) fabric: Option<Attached<M>>,
    pub(super) local: SocketAddrV4,
    pub(super) events: VecDeque<Event>,
    pub(super) clock: Clock,
    control: UdpSocket,
    next_look: Time,
    pub(super) drops: DropLog,
}

impl<M: Role> Driver<M> {
    pub(super) fn new(
        (control, local): (UdpSocket, SocketAddrV4),
        config: Config,
        machine: impl FnOnce(Config) -> M,
    ) -> io::Result<Self> {
        let keep_alive_timeout = config.probe.silence_timeout;
        let links = Links::new(Options { keep_alive_timeout, separate_writes: false })?;
        control.set_nonblocking(true)?;
        links.reactor.add(&control, CONTROL, Interest::READ)?;
        let (machine, clock) = (machine(config), *links.reactor.clock());
        let (events, next_look, drops) = Default::default();
        Ok(Self { machine, links, fabric: None, local, events, clock, control, next_look, drops })
    }

    /// Works until `done`, or until `deadline` has passed and the sockets are idle. Gives `done`.
    pub(super) fn work_until(
        &mut self,
        deadline: Option<Time>,
        done: impl Fn(&Self) -> bool,
        listener: &mut impl FnMut(&mut Self, ListenerTask),
    ) -> io::Result<bool> {
        self.machine.resume(self.clock.now());
        let mut late_reads = 0;
        while !done(self) {
            let any_ready = self.transfer(deadline, listener)?;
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

    /// Carries out a command, and keeps the connection alive for a caller who never waits.
    pub(super) fn after_command(&mut self, listener: &mut impl FnMut(&mut Self, ListenerTask)) {
        self.machine.resume(self.clock.now());
        // Input comes first, or a timer would blame a peer whose answer is waiting. An error of the
        // reactor itself is left for the next call that waits.
        // A message fabric has no `Write` step, so only a look starts its sends.
        let must_look = self.is_look_due() || self.fabric.is_some();
        let maybe_more = must_look && self.transfer(Some(Time(0)), listener).unwrap_or(true);
        self.run_steps(listener);
        self.signal_if(maybe_more);
    }

    /// Answers the control channel alone, while payloads wait for the caller to take them.
    pub(super) fn keep_alive(&mut self, listener: &mut impl FnMut(&mut Self, ListenerTask)) {
        if self.is_look_due() {
            self.machine.resume(self.clock.now());
            self.read_datagrams(listener);
            self.run_steps(listener);
            self.next_look = self.clock.now() + LOOK_INTERVAL;
        }
    }

    pub(super) fn take_event(&mut self, is_closed: bool) -> Result<Option<Event>, Error> {
        match self.events.pop_front() {
            None if is_closed => Err(Error::Closed),
            event => Ok(event),
        }
    }

    pub(super) fn is_look_due(&self) -> bool {
        self.next_look <= self.clock.now()
    }

    /// Makes the lent descriptor signal if events wait, or a call is due for another reason.
    pub(super) fn signal_if(&mut self, is_due: bool) {
        if is_due || !self.events.is_empty() {
            self.links.reactor.wake();
        }
    }

    /// Does what the machine asks until it has nothing left to ask.
    pub(super) fn run_steps(&mut self, listener: &mut impl FnMut(&mut Self, ListenerTask)) {
        loop {
            let step = match &mut self.fabric {
                Some(fabric) => fabric.poll(&mut self.machine, &self.links.reactor, self.local),
                None => self.machine.poll(self.clock.now()),
            };
            match step {
                Step::Event(Event::Dropped { from, error, .. }) => {
                    self.drops.note(format_args!("trouble with {from}: {error}"));
                }
                Step::Event(Event::CloseOutput { link, .. }) => self.links.close_output(link),
                Step::Event(event) => self.events.push_back(event),
                Step::Write(Channel::Control) => self.send_datagram(),
                Step::Write(Channel::Link(link)) => self.links.write(&mut self.machine, link),
                Step::Dial { link, address } => {
                    self.links.options.separate_writes = self.machine.needs_separate_writes();
                    self.links.dial(&mut self.machine, link, address.into(), None);
                }
                Step::Listen { link, peer } => listener(self, ListenerTask::Listen { link, peer }),
                Step::Close(link) => {
                    self.links.stop_listening(link.token());
                    self.links.close(link);
                }
                Step::Wait(deadline) => return self.links.set_deadline(deadline),
            }
        }
    }

    pub(super) fn into_parts(self) -> (UdpSocket, BTreeMap<Link, LinkSocket>, M) {
        let (listeners, streams) = self.links.into_parts();
        let listeners = (listeners.into_iter())
            .map(|(token, socket)| (Link::from_token(token), LinkSocket::Listener(socket)));
        let streams = streams.into_iter().map(|(link, socket)| (link, LinkSocket::Stream(socket)));
        (self.control, listeners.chain(streams).collect(), self.machine)
    }

    /// Sleeps once, serves each socket that is ready, and gives whether there was one.
    fn transfer(
        &mut self,
        deadline: Option<Time>,
        listener: &mut impl FnMut(&mut Self, ListenerTask),
    ) -> io::Result<bool> {
        let mut any_ready = self.links.reactor.wait(deadline)?;
        let mut has_datagrams = false;
        while let Some(token) = self.links.serve(&mut self.machine) {
            match (token, &mut self.fabric) {
                (CONTROL, _) => has_datagrams = true,
                (token, Some(attached)) => attached.fabric.signalled(Link::from_token(token)),
                (token, None) => listener(self, ListenerTask::Accept(Link::from_token(token))),
            }
        }
        if let Some(Attached { fabric, .. }) = &mut self.fabric {
            any_ready |= fabric.transfer(self.machine.connection(), &self.clock);
        }
        // After the links, so that a Reset does not overtake what was sent before it.
        if has_datagrams {
            self.read_datagrams(listener);
        }
        self.run_steps(listener);
        self.next_look = self.clock.now() + LOOK_INTERVAL;
        Ok(any_ready)
    }

    fn read_datagrams(&mut self, listener: &mut impl FnMut(&mut Self, ListenerTask)) {
        for _ in 0..MAX_READS {
            if let Some(fabric) = &mut self.fabric
                && !fabric.prepare_for_datagram(&mut self.machine, &self.control, &self.clock)
            {
                return;
            }
            match net::receive(&self.control, self.machine.read_buf(Channel::Control)) {
                Ok(Some((n, from))) => self.machine.read_done(Source::Control(from), n),
                Ok(None) => return,
                Err(error) => return self.drops.note(format_args!("lost a datagram: {error}")),
            }
            self.run_steps(listener);
        }
    }

    fn send_datagram(&mut self) {
        let Some(to) = self.machine.write_to() else { return };
        match self.control.send_to(self.machine.write_buf(Channel::Control), to) {
            Ok(n) => self.machine.write_done(Channel::Control, n),
            Err(error) => {
                self.drops.note(format_args!("dropped a datagram for {to}: {error}"));
                let failure = accelwire_os::failure(Operation::Write, &error);
                self.machine.failed(Channel::Control, failure);
            }
        }
    }
}
