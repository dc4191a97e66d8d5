//! The reassemblers of all a receiver's peers, which share one memory limit and one buffer pool.

use alloc::collections::{BTreeMap, VecDeque};
use core::time::Duration;

use super::pool::Pool;
use super::{Config, Error, Event, Reassembler, Step};
use crate::Time;
use crate::support::Timers;

/// `K` names a peer.
#[derive(Debug)]
pub(crate) struct Reassemblers<K> {
    /// Each with the footprint at which it counts in `total`.
    peers: BTreeMap<K, (Reassembler, usize)>,
    total: usize,
    max_total: usize,
    pub(crate) pool: Pool,
    /// When a peer's complete payload stops waiting for earlier ones.
    holds: Timers<K>,
    events: VecDeque<(K, Event)>,
}

impl<K: Copy + Ord> Reassemblers<K> {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            peers: BTreeMap::new(),
            total: 0,
            max_total: config.max_total_buffered_bytes,
            pool: Pool::for_peers(0),
            holds: Timers::new(),
            events: VecDeque::new(),
        }
    }

    pub(crate) fn insert(&mut self, peer: K, reassembler: Reassembler) {
        self.peers.insert(peer, (reassembler, 0));
        self.pool.set_peers(self.peers.len());
    }

    /// Delivers the peer's complete payloads, reports the others, and forgets it.
    pub(crate) fn remove(&mut self, peer: K, now: Time) {
        let Some((reassembler, _)) = self.peers.get_mut(&peer) else { return };
        reassembler.finish();
        self.collect(peer, now);
        self.peers.remove(&peer);
        self.pool.set_peers(self.peers.len());
    }

    /// How many of the peer's payloads have begun and are not delivered, and their bytes.
    pub(crate) fn backlog(&self, peer: K) -> Option<(usize, usize)> {
        self.peers.get(&peer).map(|(reassembler, _)| reassembler.backlog())
    }

    pub(crate) fn push(&mut self, peer: K, message: &[u8], now: Time) -> Result<(), Error> {
        let (reassembler, _) = self.peers.get_mut(&peer).ok_or(Error::Late)?;
        let taken = reassembler.take_packet(message, Some(now), &mut self.pool);
        self.collect(peer, now);
        while self.total > self.max_total
            && let Some((&greediest, (reassembler, _))) =
                self.peers.iter_mut().max_by_key(|(_, (_, footprint))| *footprint)
        {
            reassembler.give_up_oldest(&Error::Crowded);
            self.collect(greediest, now);
        }
        taken
    }

    pub(crate) fn expire_holds(&mut self, now: Time) {
        while let Some(peer) = self.holds.expired(now) {
            self.collect(peer, now);
        }
    }

    /// The missing packets may have been waiting in a socket while the caller was away.
    pub(crate) fn resume(&mut self, now: Time) {
        let excused = self.holds.resume(now, |_| true);
        self.extend_holds(excused);
    }

    /// Makes complete payloads wait that much longer. A timer that rings too soon is set again.
    pub(crate) fn extend_holds(&mut self, extra: Duration) {
        if !extra.is_zero() {
            self.peers.values_mut().for_each(|(reassembler, _)| reassembler.extend_holds(extra));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.holds.next()
    }

    pub(crate) fn next_event(&mut self) -> Option<(K, Event)> {
        self.events.pop_front()
    }

    /// Takes one reassembler's events, and brings its timer and its share of memory up to date.
    fn collect(&mut self, peer: K, now: Time) {
        let Some((reassembler, counted)) = self.peers.get_mut(&peer) else { return };
        let hold = loop {
            match reassembler.poll(now) {
                Step::Event(event) => self.events.push_back((peer, event)),
                Step::Wait(deadline) => break deadline,
            }
        };
        if hold != self.holds.deadline(peer) {
            self.holds.set(peer, hold);
        }
        self.pool.take_all_from(&mut reassembler.spare);
        self.total = self.total - *counted + reassembler.footprint();
        *counted = reassembler.footprint();
    }
}
