//! The receiving end: joins the control channel to each transmitter's probe and payloads.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::mem;
use core::net::{Ipv4Addr, SocketAddrV4};

use super::repeats::{Departed, History};
use super::report::Reports;
use super::stats::Meter;
use super::{Config, Error, Event, MessageSize, PeerStats, Stats, Step, earliest};
use crate::Time;
use crate::cdi::payload::{self, Reassembler, Reassemblers};
use crate::cdi::probe::{self, Link, Reason, Remote, State};
use crate::cdi::wire::{Gid, is_probe};

/// Receives payloads from every transmitter that calls one UDP port.
#[derive(Debug)]
pub struct Receiver {
    control: probe::Receiver,
    config: Config,
    links: BTreeMap<Link, Incoming>,
    reassemblers: Reassemblers<Link>,
    departed: Departed,
    /// Links that have had data since the last `poll`.
    active: BTreeSet<Link>,
    reports: Reports,
    owes_write: bool,
    /// When to say goodbye, once `shutdown` has been called.
    goodbye_time: Option<Time>,
    paused: bool,
    /// The first `poll` of the present pause.
    paused_since: Option<Time>,
}

/// The link to one transmitter.
#[derive(Debug)]
struct Incoming {
    remote: Remote,
    prefix_bytes: usize,
    probes_left: u16,
    meter: Meter,
    history: History,
    /// It is about to be closed, and its messages are ignored.
    broken: bool,
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    #[doc(alias = "CdiRawRxCreate", alias = "CdiAvmRxCreate")]
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        Self {
            control: probe::Receiver::new(local, config.probe.clone()),
            reassemblers: Reassemblers::new(&config.payload),
            departed: Departed::new(config.probe.max_peers),
            config,
            links: BTreeMap::new(),
            active: BTreeSet::new(),
            reports: Reports::default(),
            owes_write: false,
            goodbye_time: None,
            paused: false,
            paused_since: None,
        }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        if let Some(step) = self.reports.steps.pop_front() {
            return step;
        }
        if self.goodbye_time.is_some_and(|time| time <= now) {
            self.close();
        }
        let hold = self.expire_holds(now);
        let deadlines = [self.serve_control(now), hold, self.goodbye_time];
        match self.reports.steps.pop_front() {
            Some(step) => step,
            None if mem::take(&mut self.owes_write) && self.write_to().is_some() => Step::Write,
            None => Step::Wait(earliest(deadlines)),
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.control.resume(now);
        self.reassemblers.resume(now);
    }

    /// Room for one datagram, or `None` until `poll` has taken the last one.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.control.read_buf()
    }

    /// A datagram of `n` bytes was read from `from`.
    #[track_caller]
    pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        self.control.read_done(n, from);
    }

    /// The next datagram to send, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.control.write_buf()
    }

    /// Where that datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.control.write_to()
    }

    /// That datagram was sent. If sending failed, call this with 0: it counts as lost.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.control.write_done(n);
    }

    /// The fabric endpoint is open and ready for messages. The transmitter will send to `gid`.
    pub fn opened(&mut self, link: Link, gid: Gid, size: MessageSize) {
        if let Some(incoming) = self.links.get_mut(&link) {
            incoming.prefix_bytes = size.prefix_bytes;
            self.control.opened(link, gid);
        }
    }

    /// Takes one fabric message, with its prefix. Many may come between two polls.
    pub fn receive(&mut self, link: Link, message: &[u8], now: Time) {
        self.end_pause(now);
        let Some(incoming) = self.links.get_mut(&link).filter(|it| !it.broken) else { return };
        let message = message.get(incoming.prefix_bytes..).unwrap_or_default();
        if incoming.probes_left == 0 {
            self.active.insert(link);
            if let Err(error) = self.reassemblers.push(link, message, now) {
                self.reports.dropped_packet(incoming.remote.peer, error);
            }
            return self.report_payloads(now);
        }
        if !is_probe(message) {
            return self.link_broke(link, Error::BadProbe);
        }
        incoming.probes_left -= 1;
        if incoming.probes_left == 0 {
            let config = payload::Config { prefix_bytes: 0, ..self.config.payload };
            let reassembler = Reassembler::new(incoming.remote.version.layout(), config);
            self.reassemblers.insert(link, reassembler);
            incoming.history = self.departed.take(incoming.remote.peer);
            self.control.probes_received(link, self.config.probe.probes().into());
            // The link is reported up ahead of its payloads.
            self.serve_control(now);
        }
    }

    /// Stops taking payloads, for back-pressure, or starts again. Pings and handshakes go on. A
    /// transmitter reconnects if it has no completion for its `silence_timeout`.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
    }

    /// Whether to take messages from this link's fabric now. While paused, only a probe is wanted.
    pub fn wants_messages(&self, link: Link) -> bool {
        self.links.get(&link).is_some_and(|incoming| !self.paused || incoming.probes_left > 0)
    }

    /// The fabric endpoint broke or could not be opened. A [`Step::Close`] follows.
    pub fn link_lost(&mut self, link: Link) {
        self.control.failed(link);
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating. Two buffers are kept for each transmitter that is up.
    #[doc(alias = "CdiCoreRxFreeBuffer")]
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        if self.control.link_of(peer).is_some() {
            self.reassemblers.pool.recycle(buf);
        }
    }

    /// Gives a buffer to build a payload in, at any time and for any transmitter. It comes back as
    /// a payload's `data`. Each payload takes the smallest whose capacity is enough, and one is
    /// allocated only if there is none. Unlike a recycled buffer, it is always kept.
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.reassemblers.pool.supply(buf);
    }

    /// [`close`](Self::close)s once [`Config::close_pause`] has passed since the last payload so
    /// far. Go on driving it until [`is_closed`](Self::is_closed).
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn shutdown(&mut self) {
        if !self.is_closed() {
            self.goodbye_time = self.goodbye_time.or(Some(self.earliest_goodbye()));
        }
    }

    /// Ends for good, at once. `poll` then closes every link, has a Reset written that tells each
    /// transmitter, and gives `Wait(None)`. With an SDK peer, prefer [`shutdown`](Self::shutdown).
    pub fn close(&mut self) {
        self.goodbye_time = None;
        self.control.close();
    }

    /// Whether it has ended, so that its next `Wait` is the last.
    pub fn is_closed(&self) -> bool {
        self.control.is_closed()
    }

    /// Every transmitter that is known, with its state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.control.peers()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    /// The queue and the lateness of one transmitter's present connection, if it is up.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        let link = self.control.link_of(peer)?;
        let (payloads, bytes) = self.reassemblers.backlog(link)?;
        Some(self.links.get(&link)?.meter.stats(payloads, bytes))
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.links.values_mut().for_each(|incoming| incoming.meter.restart_latencies());
    }

    /// The earliest time at which a goodbye spoils no payload.
    pub(crate) fn earliest_goodbye(&self) -> Time {
        let last_payload = self.reports.last_payload.filter(|_| !self.links.is_empty());
        last_payload.map_or(Time(0), |time| time + self.config.close_pause)
    }

    /// Whether the link's messages still count.
    pub(crate) fn is_open(&self, link: Link) -> bool {
        !self.is_closed() && self.links.get(&link).is_some_and(|incoming| !incoming.broken)
    }

    /// Whether a connection from this address is allowed. A refusal is reported.
    pub(crate) fn admit(&mut self, from: Ipv4Addr) -> bool {
        let allowed = self.config.probe.allows(&from);
        if !allowed {
            self.reports.broken_link(SocketAddrV4::new(from, 0), probe::Error::Stranger.into());
        }
        allowed
    }

    /// Ends a link that cannot go on, and says why.
    pub(crate) fn link_broke(&mut self, link: Link, error: Error) {
        if let Some(incoming) = self.links.get_mut(&link).filter(|incoming| !incoming.broken) {
            incoming.broken = true;
            self.reports.broken_link(incoming.remote.peer, error);
            self.control.failed(link);
        }
    }

    /// Closes a link whose peer has hung up, and gives a goodbye a moment to explain that.
    pub(crate) fn link_ended(&mut self, link: Link, now: Time) {
        self.end_link(link, now);
        self.control.hung_up(link);
    }

    /// Stops waiting for packets that are overdue, and gives the next such time. A pause does not
    /// count, since the packets may be waiting for its end.
    fn expire_holds(&mut self, now: Time) -> Option<Time> {
        if self.paused {
            self.paused_since.get_or_insert(now);
            return None;
        }
        self.end_pause(now);
        self.reassemblers.expire_holds(now);
        self.report_payloads(now);
        self.reassemblers.deadline()
    }

    /// Turns the control channel's steps into ours, and gives its deadline.
    fn serve_control(&mut self, now: Time) -> Option<Time> {
        while let Some(link) = self.active.pop_first() {
            self.control.data_received(link);
        }
        loop {
            match self.control.poll(now) {
                probe::Step::Event(event) => {
                    let mut remote = None;
                    match event {
                        probe::Event::Up { link, .. } => remote = self.links.get(&link),
                        probe::Event::Down { peer, reason: Reason::PeerClosed, .. } => {
                            self.departed.take(peer);
                        }
                        _ => {}
                    }
                    self.reports.control_event(event, remote.map(|incoming| &incoming.remote));
                }
                probe::Step::Write => self.owes_write = true,
                probe::Step::Open { link, remote } => {
                    self.links
                        .insert(link, Incoming::new(remote.clone(), self.config.probe.probes()));
                    self.reports.steps.push_back(Step::Open { link, remote });
                }
                probe::Step::SendProbes(_) => unreachable!("only a transmitter probes"),
                probe::Step::Close(link) => {
                    self.end_link(link, now);
                    self.control.closed(link);
                }
                probe::Step::Wait(deadline) => return deadline,
            }
        }
    }

    fn end_pause(&mut self, now: Time) {
        if let Some(since) = self.paused_since.take() {
            self.reassemblers.extend_holds(now.since(since));
        }
    }

    fn end_link(&mut self, link: Link, now: Time) {
        self.reassemblers.remove(link, now);
        self.report_payloads(now);
        if let Some(Incoming { remote, history, .. }) = self.links.remove(&link) {
            self.departed.keep(remote.peer, history);
            self.reports.steps.push_back(Step::Close(link));
        }
    }

    fn report_payloads(&mut self, now: Time) {
        while let Some((link, event)) = self.reassemblers.next_event() {
            let Some(incoming) = self.links.get_mut(&link) else { continue };
            let peer = incoming.remote.peer;
            let event = match event {
                payload::Event::Payload { mut payload } => {
                    payload.repeated = incoming.history.is_repeat(&payload);
                    incoming.meter.record(payload.transfer_time, payload.metadata.max_latency_us);
                    Event::Payload { peer, payload }
                }
                payload::Event::Lost { loss } => Event::Lost { peer, loss },
            };
            self.reports.event(event, now);
        }
    }
}

impl Incoming {
    fn new(remote: Remote, probes_left: u16) -> Self {
        let (meter, history) = Default::default();
        Self { remote, prefix_bytes: 0, probes_left, meter, history, broken: false }
    }
}
