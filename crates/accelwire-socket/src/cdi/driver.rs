//! Moves bytes between either role's endpoint and its sockets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, Read, Write};
use std::net::{SocketAddrV4, UdpSocket};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{Channel, Event, Source, Step};
use accelwire_core::cdi::probe::Link;

use super::machine::Machine;
use super::net;
use super::waiter::Waiter;
use super::{Error, LinkSocket};
use crate::drop_log::DropLog;
use crate::nonblocking::{attempt, dial};

#[derive(Debug)]
pub(super) struct Driver<M> {
    pub(super) machine: M,
    pub(super) waiter: Waiter,
    pub(super) control: UdpSocket,
    pub(super) local: SocketAddrV4,
    pub(super) links: BTreeMap<Link, LinkSocket>,
    pub(super) listen_ports: RangeInclusive<u16>,
    /// Input is read only while this is empty, which bounds it.
    pub(super) events: VecDeque<Event>,
    /// Links whose output waits for room.
    blocked: BTreeSet<Link>,
    drops: DropLog,
    closed: bool,
}

impl<M: Machine> Driver<M> {
    pub(super) fn new(machine: M, control: UdpSocket, local: SocketAddrV4) -> Result<Self, Error> {
        let waiter = Waiter::new()?;
        control.set_nonblocking(true)?;
        waiter.add(&control, Channel::Control)?;
        let mut driver = Self {
            machine,
            waiter,
            control,
            local,
            links: BTreeMap::new(),
            listen_ports: 0..=0,
            events: VecDeque::new(),
            blocked: BTreeSet::new(),
            drops: DropLog::default(),
            closed: false,
        };
        driver.obey()?;
        Ok(driver)
    }

    pub(super) fn next_event(&mut self, deadline: Option<Time>) -> Result<Option<Event>, Error> {
        while self.events.is_empty() {
            if self.closed {
                return Err(Error::Closed);
            }
            self.turn(deadline)?;
            if self.waiter.has_passed(deadline) {
                break;
            }
        }
        Ok(self.events.pop_front())
    }

    pub(super) fn close(&mut self) -> Result<(), Error> {
        self.closed = true;
        self.machine.close();
        Ok(self.obey()?)
    }

    /// Does what the machine asks until it has nothing left to ask.
    pub(super) fn obey(&mut self) -> io::Result<()> {
        loop {
            match self.machine.poll(self.waiter.clock.now()) {
                Step::Event(Event::Dropped { from, error, .. }) => {
                    self.drops.note(format_args!("dropped input from {from}: {error}"));
                }
                Step::Event(event) => self.events.push_back(event),
                Step::Write(Channel::Control) => self.send_datagram(),
                Step::Write(Channel::Link(link)) => self.write(link)?,
                Step::Dial { link, address } => {
                    let stream = dial(address.into()).map(LinkSocket::Stream);
                    let added = stream.and_then(|stream| self.insert(link, stream));
                    self.check(link, "dial", added);
                }
                Step::Listen { link, peer } => {
                    let listening = self.listen(link, peer);
                    self.check(link, "listen on", listening);
                }
                Step::Close(link) => self.remove(link)?,
                Step::Wait(deadline) => return self.waiter.wake_by(deadline),
            }
        }
    }

    /// Sleeps once, and reads once from each socket that is ready.
    fn turn(&mut self, deadline: Option<Time>) -> io::Result<()> {
        for ready in self.waiter.wait(deadline)? {
            match ready.channel {
                Channel::Control => {
                    let room = self.machine.read_buf(Channel::Control);
                    if let Some((n, from)) = net::receive(&self.control, room)? {
                        self.machine.read_done(Source::Control(from), n);
                    }
                }
                Channel::Link(link) => {
                    if ready.readable {
                        self.read(link);
                    }
                    if ready.writable {
                        self.write(link)?;
                    }
                }
            }
        }
        self.obey()
    }

    /// A datagram that cannot be sent is a lost one, and the protocol copes with those.
    fn send_datagram(&mut self) {
        let Some(to) = self.machine.write_to() else { return };
        let datagram = self.machine.write_buf(Channel::Control);
        if let Err(error) = self.control.send_to(datagram, to) {
            self.drops.note(format_args!("dropped a datagram for {to}: {error}"));
        }
        self.machine.write_done(Channel::Control, datagram.len());
    }

    fn write(&mut self, link: Link) -> io::Result<()> {
        let Some(LinkSocket::Stream(stream)) = self.links.get_mut(&link) else { return Ok(()) };
        let channel = Channel::Link(link);
        let changed = match attempt(|| stream.write(self.machine.write_buf(channel))) {
            Ok(Some(n)) => {
                self.machine.write_done(channel, n);
                self.blocked.remove(&link)
            }
            Ok(None) => self.blocked.insert(link),
            // Reading ends the link too, and first takes in what the peer had sent.
            Err(error) => {
                log::info!("cannot write to a fabric connection: {error}");
                false
            }
        };
        if changed {
            self.waiter.watch_output(stream, link, self.blocked.contains(&link))?;
        }
        Ok(())
    }

    fn read(&mut self, link: Link) {
        let Some(LinkSocket::Stream(stream)) = self.links.get_mut(&link) else {
            let accepted = self.accept(link);
            return self.check(link, "accept", accepted);
        };
        let Some(room) = self.machine.read_buf(Channel::Link(link)) else { return };
        match attempt(|| stream.read(room)) {
            Ok(Some(n)) => self.machine.read_done(Source::Link(link), n),
            Ok(None) => {}
            Err(error) => {
                log::info!("cannot read from a fabric connection: {error}");
                self.machine.link_lost(link);
            }
        }
    }

    fn listen(&mut self, link: Link, peer: SocketAddrV4) -> io::Result<()> {
        let (ip, _) = net::route(*self.local.ip(), peer)?;
        let listener = net::listen(ip, self.listen_ports.clone())?;
        let address = net::v4(listener.local_addr()?);
        self.insert(link, LinkSocket::Listener(listener))?;
        self.machine.listening(link, address);
        Ok(())
    }

    fn accept(&mut self, link: Link) -> io::Result<()> {
        if let Some(LinkSocket::Listener(listener)) = self.links.get(&link)
            && let Some((stream, from)) = attempt(|| listener.accept())?
            && self.machine.accept(link, *net::v4(from).ip())
        {
            stream.set_nonblocking(true)?;
            stream.set_nodelay(true)?;
            self.remove(link)?;
            self.insert(link, LinkSocket::Stream(stream))?;
        }
        Ok(())
    }

    /// A link that cannot be set up fails its own handshake and nothing else.
    fn check(&mut self, link: Link, action: &str, result: io::Result<()>) {
        if let Err(error) = result {
            self.drops.note(format_args!("cannot {action} a fabric connection: {error}"));
            self.machine.link_lost(link);
        }
    }

    fn insert(&mut self, link: Link, socket: LinkSocket) -> io::Result<()> {
        self.waiter.add(&socket, Channel::Link(link))?;
        self.links.insert(link, socket);
        Ok(())
    }

    fn remove(&mut self, link: Link) -> io::Result<()> {
        self.blocked.remove(&link);
        self.links.remove(&link).map_or(Ok(()), |socket| self.waiter.remove(socket))
    }
}

impl AsFd for LinkSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Listener(listener) => listener.as_fd(),
            Self::Stream(stream) => stream.as_fd(),
        }
    }
}
