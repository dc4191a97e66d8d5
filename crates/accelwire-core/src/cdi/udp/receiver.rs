//! Reassembles the datagrams of each sender.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddrV4;

use super::{Config, Error, Event, Stats, Step};
use crate::Time;
use crate::cdi::connection::{Meter, PeerStats, earliest};
use crate::cdi::payload::{self, Reassembler, Reassemblers};
use crate::cdi::wire::Layout;
use crate::support::{Timers, check_offered};

/// Any UDP datagram fits, so none is ever cut short.
const READ_SIZE: usize = 1 << 16;

/// Receives payloads from everybody who sends to one UDP port.
pub struct Receiver {
    config: Config,
    input: Vec<u8>,
    arrived: Option<(usize, SocketAddrV4)>,
    peers: BTreeMap<SocketAddrV4, Meter>,
    reassemblers: Reassemblers<SocketAddrV4>,
    silences: Timers<SocketAddrV4>,
    refusals: VecDeque<Event>,
    stats: Stats,
}

impl Receiver {
    /// A receiver that has heard nobody.
    pub fn new(mut config: Config) -> Self {
        config.payload.prefix_bytes = 0;
        Self {
            reassemblers: Reassemblers::new(&config.payload),
            config,
            input: vec![0; READ_SIZE],
            arrived: None,
            peers: BTreeMap::new(),
            silences: Timers::new(),
            refusals: VecDeque::new(),
            stats: Stats::default(),
        }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after `read_done`.
    pub fn poll(&mut self, now: Time) -> Step {
        if let Some((n, from)) = self.arrived.take()
            && let Err(error) = self.receive(n, from, now)
        {
            self.refuse(from, error);
        }
        self.reassemblers.expire_holds(now);
        while let Some(peer) = self.silences.expired(now) {
            self.forget(peer, now);
        }
        match self.next_payload().or_else(|| self.refusals.pop_front()) {
            Some(event) => Step::Event(event),
            None => Step::Wait(earliest([self.reassemblers.deadline(), self.silences.next()])),
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.reassemblers.resume(now);
        self.silences.resume(now, |_| true);
    }

    /// Room for one datagram, or `None` until `poll` has taken the last one.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.arrived.is_none().then_some(&mut self.input)
    }

    /// A datagram of `n` bytes was read from `from`.
    #[track_caller]
    pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        check_offered("read_done", n, self.read_buf().map_or(0, |room| room.len()));
        self.arrived = Some((n, from));
    }

    /// Takes back a payload's `data`, to build a later one in it without allocating. Two buffers
    /// are kept for each sender.
    pub fn recycle(&mut self, buf: Vec<u8>) {
        self.reassemblers.pool.recycle(buf);
    }

    /// Gives a buffer to build a payload in. Unlike a recycled one, it is always kept.
    pub fn supply(&mut self, buf: Vec<u8>) {
        self.reassemblers.pool.supply(buf);
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// The queue and the lateness of one sender, until it is forgotten.
    pub fn peer_stats(&self, peer: SocketAddrV4) -> Option<PeerStats> {
        let (payloads, bytes) = self.reassemblers.backlog(peer)?;
        Some(self.peers.get(&peer)?.stats(payloads, bytes))
    }

    /// Begins a new period for the latencies in every [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.peers.values_mut().for_each(Meter::restart_latencies);
    }

    fn receive(&mut self, n: usize, from: SocketAddrV4, now: Time) -> Result<(), Error> {
        if self.config.allowed.as_ref().is_some_and(|allowed| !allowed.contains(from.ip())) {
            return Err(Error::Stranger);
        }
        let is_new = !self.peers.contains_key(&from);
        if is_new {
            if self.peers.len() >= self.config.max_peers {
                return Err(Error::TooManyPeers);
            }
            self.peers.insert(from, Meter::default());
            self.reassemblers.insert(from, Reassembler::joining(Layout::V1, self.config.payload));
        }
        let taken = self.reassemblers.push(from, &self.input[..n], now);
        // Only a packet that counts is a sign of life, so a sender whose numbers have jumped is
        // soon forgotten and heard afresh.
        match taken {
            Ok(()) => self.silences.start(from, self.config.silence_timeout),
            Err(_) if is_new => self.forget(from, now),
            Err(_) => {}
        }
        Ok(taken?)
    }

    fn forget(&mut self, peer: SocketAddrV4, now: Time) {
        self.reassemblers.remove(peer, now);
        self.peers.remove(&peer);
    }

    fn refuse(&mut self, from: SocketAddrV4, error: Error) {
        self.stats.dropped_packets += 1;
        if !matches!(&error, Error::Packet { source: error } if error.is_routine()) {
            self.refusals.push_back(Event::Dropped { from, error });
        }
    }

    fn next_payload(&mut self) -> Option<Event> {
        Some(match self.reassemblers.next_event()? {
            (peer, payload::Event::Payload { payload }) => {
                self.stats.payloads += 1;
                self.stats.late_payloads += u64::from(payload.is_late());
                if let Some(meter) = self.peers.get_mut(&peer) {
                    meter.record(payload.transfer_time, payload.metadata.max_latency_us);
                }
                Event::Payload { peer, payload }
            }
            (peer, payload::Event::Lost { loss }) => {
                self.stats.dropped_payloads += loss.count;
                Event::Lost { peer, loss }
            }
        })
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("peers", &self.reassemblers).finish_non_exhaustive()
    }
}
