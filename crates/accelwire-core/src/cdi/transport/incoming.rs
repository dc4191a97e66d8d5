//! The receiving end: joins the control channel to each transmitter's probe and payloads.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use core::mem;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::closing::{Phase, Shutdown};
use super::repeats::{Departed, History};
use super::report::Reports;
use super::stats::Meter;
use super::{
    Config, Confirmation, End, Error, Event, Fabric, MessageSize, Sealed, Stats, Step, earliest,
};
use crate::cdi::payload::{self, Place, Reassembler, Reassemblers};
use crate::cdi::probe::{self, Link, Port, Reason, Remote};
use crate::cdi::wire::{Datagram, Gid, Layout, Version, is_probe};
use crate::support::Timers;
use crate::{Failure, Time};

/// SDK 2.2.0 crashes if Connected comes before its own threads have seen the last completions.
const OLD_PEERS_CONNECTED_DELAY: Duration = Duration::from_millis(20);

/// A receiver as its [`Fabric`] sees it: a place for messages.
#[derive(Debug)]
pub struct Incoming {
    pub(super) control: probe::Receiver,
    pub(crate) config: Config,
    /// `None` on plain UDP, which confirms nothing and cannot hold a sender back.
    pub(super) confirmation: Option<Confirmation>,
    pub(super) links: BTreeMap<Link, Source>,
    by_peer: BTreeMap<SocketAddrV4, Link>,
    pub(super) reassemblers: Reassemblers<Link>,
    departed: Departed,
    /// Links that have had data since the last `poll`.
    active: BTreeSet<Link>,
    /// Links that are up, and whose Connected waits behind the probe's completions.
    unannounced: BTreeSet<Link>,
    /// Links whose transmitter has yet to be told that they end.
    pub(super) untold: BTreeSet<Link>,
    pub(crate) reports: Reports,
    pub(super) timers: Timers<Timer>,
    owes_write: bool,
    pub(super) shutdown: Option<Shutdown>,
    pub(super) paused: bool,
    /// How many payloads it takes in all, if it can keep the next from being confirmed.
    pub(super) payload_limit: Option<u64>,
    /// The first `poll` of the present pause.
    paused_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// To send Connected.
    Announce(Link),
    /// A link that is ending, or a sender of plain UDP, has been silent for long enough.
    Quiet(Link),
    /// To look for stalled payloads, while others wait for their room.
    Crowded,
}

/// The link from one transmitter.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) remote: Remote,
    prefix_bytes: usize,
    pub(super) probes_left: u16,
    pub(super) meter: Meter,
    history: History,
    pub(super) phase: Phase,
    /// The transmitter's Reset and its source, which wait until the link is drained.
    pub(super) reset: Option<(Datagram, SocketAddrV4)>,
    /// Whether a packet has come since [`Timer::Crowded`] was started.
    pub(super) has_moved: bool,
    /// What has come since the link began to end.
    pub(super) late_bytes: usize,
    /// In a shutdown, how many of the payloads that had begun before it are left.
    pub(super) admitted: Option<usize>,
}

impl Incoming {
    pub(crate) fn new(
        local: SocketAddrV4,
        mut config: Config,
        confirmation: Option<Confirmation>,
    ) -> Self {
        let limits = &mut config.payload;
        limits.prefix_bytes = 0;
        if confirmation.is_some() {
            // What could never be finished is refused at its first packet.
            let room = limits.max_buffered_bytes.min(limits.max_total_buffered_bytes);
            limits.max_payload_bytes = limits.max_payload_bytes.min(room);
        }
        Self {
            control: probe::Receiver::new(local, config.probe.clone()),
            reassemblers: Reassemblers::new(&config.payload, confirmation.is_some()),
            departed: Departed::new(config.probe.max_peers),
            config,
            confirmation,
            links: BTreeMap::new(),
            by_peer: BTreeMap::new(),
            active: BTreeSet::new(),
            unannounced: BTreeSet::new(),
            untold: BTreeSet::new(),
            reports: Reports::default(),
            timers: Timers::new(),
            owes_write: false,
            shutdown: None,
            paused: false,
            payload_limit: None,
            paused_since: None,
        }
    }

    /// The fabric endpoint is open and ready for messages. The transmitter will send to `gid`.
    pub fn opened(&mut self, link: Link, gid: Gid, size: MessageSize) {
        if let Some(source) = self.links.get_mut(&link) {
            source.prefix_bytes = size.prefix_bytes;
            self.control.opened(link, gid);
        }
    }

    /// Whether to take messages from this link's fabric now. If not, the receiver is paused, or the
    /// link's next payload waits for room. What has been taken already is still to be handed over.
    pub fn wants_messages(&self, link: Link) -> bool {
        let Some(source) = self.links.get(&link) else { return false };
        match source.phase {
            Phase::Open if source.probes_left > 0 => true,
            Phase::Open if self.paused || self.reassemblers.is_waiting(link) => false,
            Phase::Open => !self.admits_no_more(link),
            Phase::Draining => !self.paused || self.shutdown.is_none(),
            Phase::Discarding => true,
            Phase::Ended => false,
        }
    }

    /// Whether the link ends as soon as it has been quiet for a while. Read it in every
    /// [`Fabric::transfer`] then, even if nothing has signalled.
    pub fn is_draining(&self, link: Link) -> bool {
        self.links.get(&link).is_some_and(|source| source.phase == Phase::Draining)
    }

    /// Whether `poll` has something to give, such as a payload.
    pub fn has_news(&self) -> bool {
        !self.reports.steps.is_empty()
    }

    /// Takes one fabric message, with its prefix, and gives whether it may be confirmed. Many may
    /// come between two polls.
    pub fn receive(&mut self, link: Link, message: &[u8], now: Time) -> bool {
        let is_open = |source: &&mut Source| matches!(source.phase, Phase::Open | Phase::Draining);
        let is_closed = self.is_closed();
        let Some(source) = self.links.get_mut(&link).filter(is_open).filter(|_| !is_closed) else {
            return false;
        };
        let message = message.get(source.prefix_bytes..).unwrap_or_default();
        if source.probes_left == 0 {
            let taken = self.reassemblers.push(link, message, now);
            return self.note_packets(link, message.len(), taken, now);
        }
        if !is_probe(message) {
            self.link_broke(link, Error::BadProbe);
            return false;
        }
        source.probes_left -= 1;
        if source.probes_left == 0 {
            let reassembler = Reassembler::new(source.remote.version.layout(), self.config.payload);
            self.reassemblers.insert(link, reassembler);
            source.history = self.departed.take(source.remote.peer);
            self.control.link_proven(link);
            self.unannounced.insert(link);
            // The link is reported up ahead of its payloads.
            self.serve_control(now);
        }
        true
    }

    /// Where a fabric may put the link's next `count` packets, without their headers.
    pub(crate) fn next_place(&mut self, link: Link, count: usize) -> Option<Place<'_>> {
        self.reassemblers.next_place(link, count)
    }

    /// `length` bytes of packets are in that place. Gives whether they may be confirmed.
    pub(crate) fn placed(&mut self, link: Link, length: usize, regular: bool, now: Time) -> bool {
        let is_open = self.links.get(&link).is_some_and(|source| source.phase == Phase::Open);
        is_open && !self.is_closed() && {
            self.reassemblers.placed(link, length, regular, now);
            self.note_packets(link, length, Ok(()), now)
        }
    }

    /// Follows up on `length` bytes of packets, and gives whether they may be confirmed.
    fn note_packets(
        &mut self,
        link: Link,
        length: usize,
        taken: Result<(), payload::Error>,
        now: Time,
    ) -> bool {
        self.end_pause(now);
        self.report_payloads(now);
        let Some(source) = self.links.get_mut(&link) else { return false };
        source.has_moved = true;
        let (peer, is_ending) = (source.remote.peer, source.phase != Phase::Open);
        self.active.insert(link);
        if let Some(error) = self.reassemblers.undeliverable(link, &taken) {
            self.refuse(link, error, now);
            return false;
        }
        if let Err(error) = taken {
            self.reports.dropped_packet(peer, error.into());
        }
        if is_ending || self.shutdown.is_some() {
            self.note_late_data(link, length, now);
        }
        true
    }

    /// Takes a datagram of plain UDP. A sender that is new gets `new_link`.
    pub(crate) fn receive_plain(
        &mut self,
        peer: SocketAddrV4,
        new_link: Link,
        packet: &[u8],
        now: Time,
    ) -> Result<(), Error> {
        let link = self.link_of(peer).unwrap_or(new_link);
        if !self.config.probe.allows(peer.ip()) {
            return Err(probe::Error::Stranger.into());
        } else if self.paused {
            return Err(payload::Error::Late.into());
        } else if link == new_link {
            if self.links.len() >= self.config.probe.max_peers {
                return Err(probe::Error::TooManyPeers.into());
            }
            let (gid, version) = (Gid::default(), Version::new(1, 0, 0));
            self.insert(link, Remote { peer, gid, version, stream_name: String::new() }, 0);
            self.reassemblers.insert(link, Reassembler::joining(Layout::V1, self.config.payload));
        }
        let taken = self.reassemblers.push(link, packet, now);
        self.report_payloads(now);
        // Only a packet that counts is a sign of life, so a sender whose numbers have jumped is
        // soon forgotten and heard afresh.
        match taken {
            Ok(()) => self.timers.start(Timer::Quiet(link), self.config.probe.silence_timeout),
            Err(_) if link == new_link => self.end_link(link, now),
            Err(_) => {}
        }
        Ok(taken?)
    }

    pub(super) fn link_of(&self, peer: SocketAddrV4) -> Option<Link> {
        self.by_peer.get(&peer).copied()
    }

    fn insert(&mut self, link: Link, remote: Remote, probes_left: u16) {
        self.by_peer.insert(remote.peer, link);
        let source = Source {
            remote,
            prefix_bytes: 0,
            probes_left,
            meter: Meter::default(),
            history: History::default(),
            phase: Phase::Open,
            reset: None,
            has_moved: false,
            late_bytes: 0,
            admitted: None,
        };
        self.links.insert(link, source);
    }

    /// Sends Connected on the links whose probe has been confirmed in full.
    fn announce<F: Fabric<Self> + ?Sized>(&mut self, fabric: &F) {
        for link in self.unannounced.extract_if(.., |&link| fabric.is_flushed(link)) {
            match self.links.get(&link).map(|source| source.remote.version.is_patient()) {
                Some(true) => self.control.announce(link),
                Some(false) => self.timers.start(Timer::Announce(link), OLD_PEERS_CONNECTED_DELAY),
                None => {}
            }
        }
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

    fn end_pause(&mut self, now: Time) {
        if let Some(since) = self.paused_since.take() {
            self.reassemblers.extend_holds(now.since(since));
        }
    }

    /// Turns the control channel's steps into ours, and gives its deadline.
    fn serve_control(&mut self, now: Time) -> Option<Time> {
        while let Some(link) = self.active.pop_first() {
            self.control.data_received(link);
        }
        self.excuse_unread_links();
        self.hold_reset();
        loop {
            match self.control.poll(now) {
                probe::Step::Event(event) => {
                    let mut source = None;
                    match event {
                        probe::Event::Up { link, .. } => source = self.links.get(&link),
                        probe::Event::Down { peer, reason: Reason::PeerClosed, .. } => {
                            self.departed.take(peer);
                        }
                        _ => {}
                    }
                    self.reports.control_event(event, source.map(|source| &source.remote));
                }
                probe::Step::Write => self.owes_write = true,
                probe::Step::Open { link, remote } => {
                    self.insert(link, remote.clone(), self.config.probe.probes());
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

    /// Delivers the link's complete payloads, reports the others, and has it closed.
    pub(super) fn end_link(&mut self, link: Link, now: Time) {
        self.reassemblers.remove(link, now);
        self.report_payloads(now);
        if let Some(Source { remote, history, .. }) = self.links.remove(&link) {
            if self.link_of(remote.peer) == Some(link) {
                self.by_peer.remove(&remote.peer);
            }
            self.timers.stop(Timer::Quiet(link));
            self.timers.stop(Timer::Announce(link));
            self.departed.keep(remote.peer, history);
            self.reports.steps.push_back(Step::Close(link));
        }
    }

    pub(super) fn report_payloads(&mut self, now: Time) {
        while let Some((link, event)) = self.reassemblers.next_event() {
            let Some(source) = self.links.get_mut(&link) else { continue };
            let peer = source.remote.peer;
            let event = match event {
                payload::Event::Payload { mut payload } => {
                    payload.repeated =
                        self.confirmation.is_some() && source.history.is_repeat(&payload);
                    source.meter.record(payload.transfer_time, payload.metadata.max_latency_us);
                    Event::Payload { peer, payload }
                }
                // A drain ends in the middle of some payload, which was never ours to finish.
                payload::Event::Lost { .. }
                    if source.admitted == Some(0) && source.phase != Phase::Open =>
                {
                    continue;
                }
                payload::Event::Lost { loss } => Event::Lost { peer, loss },
            };
            source.admitted = source.admitted.map(|count| count.saturating_sub(1));
            self.reports.event(event, now);
        }
    }
}

impl End for Incoming {
    fn failed(&mut self, link: Link, failure: Failure) {
        match Error::unless_hang_up(failure) {
            Some(error) => self.link_broke(link, error),
            None => self.hung_up(link),
        }
    }
}

impl Sealed for Incoming {
    fn take_step(&mut self) -> Option<Step> {
        self.reports.steps.pop_front()
    }

    fn poll<F: Fabric<Self> + ?Sized>(&mut self, fabric: &mut F, now: Time) -> Step {
        let deadlines = loop {
            self.announce(fabric);
            let (hold, control) = (self.expire_holds(now), self.serve_control(now));
            // Each of these can give the control channel more to do.
            if !(self.continue_shutdown(now) || self.tell_one(fabric) || self.expire_timer(now)) {
                break [hold, control, self.timers.next(), self.shutdown_deadline(now)];
            }
        };
        match self.take_step() {
            Some(step) => step,
            None if mem::take(&mut self.owes_write) && self.port().write_to().is_some() => {
                Step::Write
            }
            None => Step::Wait(earliest(deadlines)),
        }
    }

    fn resume(&mut self, now: Time) {
        self.control.resume(now);
        self.reassemblers.resume(now);
        self.timers.resume(now, |timer| !matches!(timer, Timer::Announce(_)));
    }

    fn port(&self) -> &Port {
        self.control.port()
    }

    fn port_mut(&mut self) -> &mut Port {
        self.control.port_mut()
    }

    fn abort(&mut self) {
        self.shutdown = None;
        self.control.abort();
    }

    fn is_closed(&self) -> bool {
        self.control.is_closed()
    }

    fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    fn restart_latencies(&mut self) {
        self.links.values_mut().for_each(|source| source.meter.restart_latencies());
    }
}
