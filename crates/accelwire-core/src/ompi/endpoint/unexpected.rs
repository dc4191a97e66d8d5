//! The memory for messages that have no receive yet, and the links that wait for some of it.
//!
//! A message that fits no receive is *held*, and charged to its peer's budget and to the total. If
//! either lacks room, the message stays in the socket and its link is *paused*: no longer read.

use alloc::collections::{BTreeSet, VecDeque};

use slab::Slab;
use smallvec::SmallVec;

use super::event::Turn;
use super::{Link, Status};
use crate::ompi::matching::Matcher;
use crate::ompi::reassembly::Arrival;
use crate::ompi::{Pattern, Rank};
use crate::support::{KeyedMap, keyed_map};

/// What holding a message costs beyond its bytes.
const HELD_OVERHEAD: u64 = 256;

/// How many buffers of delivered messages are kept, so that steady traffic allocates nothing.
const MAX_SPARES: usize = 32;
/// A spare may be this much larger than needed, which the overhead covers.
const SPARE_SLACK: usize = 16;

/// The payload of a held message. One or two numbers, the commonest, need no allocation.
pub(super) type HeldBytes = SmallVec<[u8; 16]>;

/// A message without a receive, as far as it has come. There may be millions, so it is kept small.
pub(super) struct Held {
    pub bytes: HeldBytes,
    pub turn: Turn,
    /// The slot of its header, if its sender waits for an answer. An eager message needs none.
    rendezvous: Option<u32>,
}

pub(super) struct Unexpected {
    total_left: u64,
    spares: VecDeque<HeldBytes>,
    rendezvous: Slab<Arrival>,
    paused: KeyedMap<Link, Pause>,
    /// The messages at which links are paused, if their turn has come, with their lengths.
    blocking: Matcher<(), (Link, u64)>,
    /// The paused links that only the total holds up, by how much of it they need.
    wanting: BTreeSet<(u64, Link)>,
}

struct Pause {
    peer: Rank,
    blocking_slot: Option<u32>,
    wanted: Option<u64>,
}

pub(super) fn cost(arrival: Arrival) -> u64 {
    arrival.first_len().saturating_add(HELD_OVERHEAD)
}

impl Held {
    pub(super) fn cost(&self) -> u64 {
        self.bytes.len() as u64 + HELD_OVERHEAD
    }
}

impl Unexpected {
    pub(super) fn new(total: u64, hash_key: u64) -> Self {
        Self {
            total_left: total,
            spares: VecDeque::new(),
            rendezvous: Slab::new(),
            paused: keyed_map(hash_key),
            blocking: Matcher::new(hash_key),
            wanting: BTreeSet::new(),
        }
    }

    /// Charges a message to the total and gives an empty buffer for it, if there is room.
    pub(super) fn reserve(&mut self, arrival: Arrival) -> Option<HeldBytes> {
        self.total_left = self.total_left.checked_sub(cost(arrival))?;
        let len = arrival.first_len() as usize;
        let fits = |spare: &HeldBytes| spare.capacity().wrapping_sub(len) <= SPARE_SLACK;
        let spare = self.spares.iter().rposition(fits).and_then(|at| self.spares.remove(at));
        Some(spare.unwrap_or_else(|| HeldBytes::with_capacity(len)))
    }

    /// Keeps a message whose first fragment has filled the buffer from [`reserve`](Self::reserve).
    pub(super) fn hold(&mut self, arrival: Arrival, bytes: HeldBytes, turn: Turn) -> Held {
        debug_assert_eq!(bytes.len() as u64, arrival.first_len());
        let rendezvous = arrival.waiting_send().map(|_| {
            u32::try_from(self.rendezvous.insert(arrival)).expect("fewer than 2^32 messages")
        });
        Held { bytes, turn, rendezvous }
    }

    /// The header of a held message, unless the message is eager.
    pub(super) fn rendezvous(&self, held: &Held) -> Option<Arrival> {
        held.rendezvous.map(|slot| self.rendezvous[slot as usize])
    }

    pub(super) fn message_len(&self, held: &Held) -> u64 {
        self.rendezvous(held).map_or(held.bytes.len() as u64, |arrival| arrival.message_len())
    }

    pub(super) fn release(&mut self, held: Held) {
        self.refund(held.cost());
        let Held { mut bytes, rendezvous, .. } = held;
        if let Some(slot) = rendezvous {
            self.rendezvous.remove(slot as usize);
        }
        if !bytes.spilled() {
            return;
        } else if self.spares.len() == MAX_SPARES {
            self.spares.pop_front();
        }
        bytes.clear();
        self.spares.push_back(bytes);
    }

    pub(super) fn refund(&mut self, cost: u64) {
        self.total_left += cost;
    }

    #[inline]
    pub(super) fn has_pauses(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Notes that `link` is paused: at the message `due`, if a receive could take it, and for want
    /// of `wanted` bytes of the total, if that is all that it lacks.
    pub(super) fn pause(
        &mut self,
        link: Link,
        peer: Rank,
        due: Option<Status>,
        wanted: Option<u64>,
    ) {
        let blocking_slot =
            due.map(|due| self.blocking.push_message(due.envelope, (link, due.len)));
        self.wanting.extend(wanted.map(|wanted| (wanted, link)));
        self.paused.insert(link, Pause { peer, blocking_slot, wanted });
    }

    pub(super) fn unpause(&mut self, link: Link) {
        let Some(pause) = self.paused.remove(&link) else { return };
        if let Some(slot) = pause.blocking_slot {
            self.blocking.remove_message(slot);
        }
        if let Some(wanted) = pause.wanted {
            self.wanting.remove(&(wanted, link));
        }
    }

    /// The oldest message that `pattern` fits, among those at which links are paused.
    #[inline]
    pub(super) fn blocking(&self, pattern: Pattern) -> Option<(Link, Status)> {
        let (envelope, &(link, len)) = self.blocking.probe(pattern)?;
        Some((link, Status::unnumbered(envelope, len)))
    }

    /// A paused link for which the total now has room.
    #[inline]
    pub(super) fn next_affordable(&mut self) -> Option<Link> {
        self.wanting.first().filter(|(wanted, _)| *wanted <= self.total_left)?;
        self.wanting.pop_first().map(|(_, link)| link)
    }

    /// In no order, and once for each paused link.
    pub(super) fn paused_ranks(&self) -> impl Iterator<Item = Rank> {
        self.paused.values().map(|pause| pause.peer)
    }
}
