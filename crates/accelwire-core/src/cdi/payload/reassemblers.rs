//! The reassemblers of all a receiver's peers, which share one memory limit and one buffer pool.

use alloc::collections::{BTreeMap, VecDeque};
use core::time::Duration;

use super::pool::Pool;
use super::{Config, Error, Event, Place, Reassembler, Step};
use crate::Time;
use crate::support::Timers;

/// `K` names a peer.
#[derive(Debug)]
pub(crate) struct Reassemblers<K> {
    peers: BTreeMap<K, Peer>,
    /// The sums of the peers' `counted`.
    footprint: usize,
    claims: usize,
    max_total: usize,
    /// Whether peers can be held back. A payload is then admitted at its first packet, or waits.
    admits: bool,
    waiting: VecDeque<K>,
    pub(crate) pool: Pool,
    /// When a peer's complete payload stops waiting for earlier ones.
    holds: Timers<K>,
    events: VecDeque<(K, Event)>,
}

#[derive(Debug)]
struct Peer {
    reassembler: Reassembler,
    /// Its footprint and its claim, as they count in the sums. Both are zero while it waits.
    counted: (usize, usize),
    is_waiting: bool,
}

impl<K: Copy + Ord> Reassemblers<K> {
    pub(crate) fn new(config: &Config, admits: bool) -> Self {
        Self {
            peers: BTreeMap::new(),
            footprint: 0,
            claims: 0,
            max_total: config.max_total_buffered_bytes,
            admits,
            waiting: VecDeque::new(),
            pool: Pool::for_peers(0),
            holds: Timers::new(),
            events: VecDeque::new(),
        }
    }

    pub(crate) fn insert(&mut self, peer: K, reassembler: Reassembler) {
        self.peers.insert(peer, Peer { reassembler, counted: (0, 0), is_waiting: false });
        self.pool.set_peers(self.peers.len());
    }

    /// Delivers the peer's complete payloads, reports the others, and forgets it.
    pub(crate) fn remove(&mut self, peer: K, now: Time) {
        let Some(Peer { reassembler, .. }) = self.peers.get_mut(&peer) else { return };
        reassembler.finish();
        self.collect(peer, now);
        self.peers.remove(&peer);
        self.pool.set_peers(self.peers.len());
    }

    /// Whether the peer's payload waits for room.
    pub(crate) fn is_waiting(&self, peer: K) -> bool {
        self.has_waiting() && self.peers.get(&peer).is_some_and(|peer| peer.is_waiting)
    }

    pub(crate) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The peers that have been given room.
    pub(crate) fn holders(&self) -> impl Iterator<Item = K> {
        self.peers.iter().filter(|(_, peer)| peer.counted.1 > 0).map(|(&key, _)| key)
    }

    /// Why confirming the packet that gave `taken` could confirm a payload that is never delivered.
    pub(crate) fn undeliverable(&self, peer: K, taken: &Result<(), Error>) -> Option<Error> {
        let Reassembler { failure, has_skipped, .. } = &self.peers.get(&peer)?.reassembler;
        failure.clone().or_else(|| match taken {
            Ok(()) | Err(Error::NotData | Error::Duplicate) => None,
            Err(Error::Late) if !has_skipped => None,
            Err(error) => Some(error.clone()),
        })
    }

    /// How many of the peer's payloads have begun and are not delivered, and their bytes.
    pub(crate) fn backlog(&self, peer: K) -> Option<(usize, usize)> {
        self.peers.get(&peer).map(|peer| peer.reassembler.backlog())
    }

    pub(crate) fn push(&mut self, peer: K, message: &[u8], now: Time) -> Result<(), Error> {
        let Peer { reassembler, .. } = self.peers.get_mut(&peer).ok_or(Error::Late)?;
        let taken = reassembler.take_packet(message, Some(now), &mut self.pool);
        self.collect(peer, now);
        let admits = self.admits;
        let may_lose = |it: &Peer| it.counted.0 > 0 && !(admits && it.reassembler.is_in_order());
        while self.footprint > self.max_total
            && let Some((&key, greediest)) = self
                .peers
                .iter_mut()
                .filter(|(_, it)| may_lose(it))
                .max_by_key(|(_, it)| it.counted)
        {
            greediest.reassembler.give_up_oldest(&Error::Crowded);
            self.collect(key, now);
        }
        taken
    }

    pub(crate) fn next_place(&mut self, peer: K, count: usize) -> Option<Place<'_>> {
        self.peers.get_mut(&peer)?.reassembler.next_place(count)
    }

    pub(crate) fn placed(&mut self, peer: K, length: usize, regular: bool, now: Time) {
        if let Some(Peer { reassembler, .. }) = self.peers.get_mut(&peer) {
            reassembler.placed(length, regular);
            self.collect(peer, now);
        }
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
            self.peers.values_mut().for_each(|peer| peer.reassembler.extend_holds(extra));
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
        let Some(Peer { reassembler, counted, is_waiting }) = self.peers.get_mut(&peer) else {
            return;
        };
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
        let memory @ (footprint, claim) = reassembler.memory();
        if *is_waiting && claim == 0 {
            *is_waiting = false;
            self.waiting.retain(|&other| other != peer);
        } else if self.admits && !*is_waiting && counted.1 == 0 && claim > 0 {
            *is_waiting = true;
            self.waiting.push_back(peer);
        } else if !*is_waiting {
            self.footprint = self.footprint - counted.0 + footprint;
            self.claims = self.claims - counted.1 + claim;
            *counted = memory;
        }
        self.admit();
    }

    /// Gives room to the payloads that wait for it, in turn. One alone always has room.
    fn admit(&mut self) {
        while let Some(peer) = self.waiting.front().and_then(|peer| self.peers.get_mut(peer))
            && let memory @ (footprint, claim) = peer.reassembler.memory()
            && (self.claims == 0 || self.claims.saturating_add(claim) <= self.max_total)
        {
            (peer.counted, peer.is_waiting) = (memory, false);
            (self.footprint, self.claims) = (self.footprint + footprint, self.claims + claim);
            self.waiting.pop_front();
        }
    }
}
