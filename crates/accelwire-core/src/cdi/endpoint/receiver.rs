use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};

use super::incoming::{Incoming, Progress, Socket};
use super::report::Reports;
use super::{Channel, Config, Event, Source, Stats, Step};
use crate::Time;
use crate::cdi::payload;
use crate::cdi::probe::{self, Link, State};
use crate::cdi::timers::Timers;
use crate::cdi::wire::PROBE_COUNT;

/// Receives payloads from every transmitter that calls one UDP port.
#[derive(Debug)]
pub struct Receiver {
    control: probe::Receiver,
    config: payload::Config,
    links: BTreeMap<Link, Incoming>,
    /// Links that hold input, and links that may owe a `Write`.
    unread: BTreeSet<Link>,
    unwritten: BTreeSet<Link>,
    holds: Timers<Link>,
    reports: Reports,
    /// The control channel has been told something whose news must come before more input.
    control_first: bool,
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        let (control, config) = config.split();
        Self {
            control: probe::Receiver::new(local, control),
            config,
            links: BTreeMap::new(),
            unread: BTreeSet::new(),
            unwritten: BTreeSet::new(),
            holds: Timers::new(),
            reports: Reports::default(),
            control_first: false,
        }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(step) = self.reports.steps.pop_front() {
                return step;
            }
            if !self.control_first
                && let Some(link) = self.unread.pop_first().or_else(|| self.holds.expired(now))
            {
                self.serve(link, now);
                continue;
            }
            match self.control.poll(now) {
                probe::Step::Event(event) => {
                    let incoming = match event {
                        probe::Event::Up { link, .. } => self.links.get(&link),
                        _ => None,
                    };
                    self.reports.control_event(event, incoming.map(|incoming| &incoming.remote));
                }
                probe::Step::Write => return Step::Write(Channel::Control),
                probe::Step::Open { link, remote } => {
                    let peer = remote.peer;
                    self.links.insert(link, Incoming::new(remote, self.config));
                    return Step::Listen { link, peer };
                }
                probe::Step::SendProbes(_) => unreachable!("only a transmitter probes"),
                probe::Step::Close(link) => self.end(link, now),
                probe::Step::Wait(_) if self.control_first => self.control_first = false,
                probe::Step::Wait(deadline) => return self.write_or_wait(deadline),
            }
        }
    }

    /// The listener that [`Step::Listen`] asked for is at `address`, as the peer has to dial it.
    pub fn listening(&mut self, link: Link, address: SocketAddrV4) {
        if let Some(incoming) = self.link_with(link, Socket::Awaited) {
            incoming.socket = Socket::Listener;
            self.control.opened(link, address.into());
        }
    }

    /// The link's listener has a connection from `from`.
    ///
    /// If this gives `true`, that connection is the link now: set `TCP_NODELAY` and close the
    /// listener. If not, close the connection and keep listening.
    #[must_use]
    pub fn accept(&mut self, link: Link, from: Ipv4Addr) -> bool {
        if !self.control.config().allows(&from) {
            let (from, error) = (SocketAddrV4::new(from, 0), probe::Error::Stranger.into());
            self.reports.event(Event::Dropped { from, error });
            return false;
        }
        let Some(incoming) = self.link_with(link, Socket::Listener) else { return false };
        incoming.socket = Socket::Stream;
        true
    }

    /// Room for the next read, or `None` if this channel must not be read now.
    pub fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
        match channel {
            Channel::Control => self.control.read_buf(),
            Channel::Link(link) => self.link_with(link, Socket::Stream)?.fabric.read_buf(),
        }
    }

    /// `n` bytes were read. On a link, 0 means that the stream has ended.
    pub fn read_done(&mut self, source: Source, n: usize) {
        match source {
            Source::Control(from) => self.control.read_done(n, from),
            Source::Link(link) => {
                if let Some(incoming) = self.links.get_mut(&link) {
                    incoming.fabric.read_done(n);
                    self.unread.insert(link);
                }
            }
        }
    }

    /// What to write next on this channel. It may be empty.
    pub fn write_buf(&self, channel: Channel) -> &[u8] {
        match channel {
            Channel::Control => self.control.write_buf(),
            Channel::Link(link) => {
                self.links.get(&link).map_or(&[], |incoming| incoming.fabric.write_buf())
            }
        }
    }

    /// Where the control channel's next datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.control.write_to()
    }

    /// `n` bytes were written. Call it for a datagram that could not be sent too.
    pub fn write_done(&mut self, channel: Channel, n: usize) {
        match channel {
            Channel::Control => self.control.write_done(n),
            Channel::Link(link) => {
                if let Some(incoming) = self.links.get_mut(&link) {
                    incoming.fabric.write_done(n);
                    self.unwritten.insert(link);
                }
            }
        }
    }

    /// Listening, reading or writing failed. What was read is still delivered, and a
    /// [`Step::Close`] follows.
    pub fn link_lost(&mut self, link: Link) {
        self.read_done(Source::Link(link), 0);
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating.
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        if let Some(incoming) =
            self.control.link_of(peer).and_then(|link| self.links.get_mut(&link))
        {
            incoming.reassembler.recycle(buf);
        }
    }

    /// Ends for good, at once. `poll` then closes every link, has a Reset written that tells each
    /// transmitter, and gives `Wait(None)`.
    ///
    /// Completions that have not been written are lost, and a Reset can overtake those on their
    /// way. For every transmitter to learn what was delivered, first write the links' output, shut
    /// down their writing halves, and wait for their ends.
    pub fn close(&mut self) {
        self.control.close();
        self.control_first = true;
    }

    /// Every transmitter that is known, with its state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.control.peers()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    fn link_with(&mut self, link: Link, socket: Socket) -> Option<&mut Incoming> {
        self.links.get_mut(&link).filter(|incoming| incoming.socket == socket)
    }

    fn serve(&mut self, link: Link, now: Time) {
        let Some(incoming) = self.links.get_mut(&link) else { return };
        match incoming.take_messages(now, &mut self.reports) {
            Ok(Progress::Nothing) => {}
            Ok(Progress::Data) => self.control.data_received(link),
            Ok(Progress::Probed) => {
                self.control.probes_received(link, PROBE_COUNT.into());
                self.control_first = true;
                self.unread.insert(link);
            }
            Err(error) => {
                self.reports.broken_link(incoming.remote.peer, error);
                self.control.failed(link);
                self.control_first = true;
            }
        }
        self.holds.set(link, incoming.report_payloads(now, &mut self.reports));
        self.unwritten.insert(link);
    }

    fn end(&mut self, link: Link, now: Time) {
        if let Some(mut incoming) = self.links.remove(&link) {
            incoming.reassembler.finish();
            incoming.report_payloads(now, &mut self.reports);
        }
        self.holds.set(link, None);
        self.reports.steps.push_back(Step::Close(link));
        self.control.closed(link);
    }

    fn write_or_wait(&mut self, deadline: Option<Time>) -> Step {
        while let Some(link) = self.unwritten.pop_first() {
            if self.links.get_mut(&link).is_some_and(|incoming| incoming.fabric.outbox.announce()) {
                return Step::Write(Channel::Link(link));
            }
        }
        Step::Wait(deadline.into_iter().chain(self.holds.next()).min())
    }
}
