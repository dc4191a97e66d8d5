//! The memory for messages that have no receive yet, and the links that wait for some of it.
//!
//! A message that fits no receive is *held*, and charged to its peer's budget and to the total. If
//! either lacks room, the message stays in the socket and its link is *paused*: no longer read.

use alloc::collections::{BTreeSet, VecDeque};
use core::mem;

use slab::Slab;
use smallvec::SmallVec;

use super::budget::CHECK_INTERVAL;
use super::event::MatchOrder;
use super::{Cause, Config, Link, Status};
use crate::Time;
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
    pub order: MatchOrder,
    /// The slot of its header, if its sender waits for an answer. An eager message needs none.
    rendezvous: Option<u32>,
}

pub(super) struct Unexpected {
    /// What all peers' held messages cost, the budget for that, and the ceiling.
    total: u64,
    limit: u64,
    ceiling: u64,
    /// When to ask whether the budgets must give way, and how many requests had ended last time.
    next_check: Option<Time>,
    ended_at_last_check: u64,
    /// A probe has found nothing since then.
    has_probed: bool,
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
    pub(super) fn new(config: &Config, hash_key: u64) -> Self {
        Self {
            total: 0,
            limit: config.total_unexpected_limit(),
            ceiling: config.max_held_bytes.unwrap_or(16 << 30),
            next_check: None,
            ended_at_last_check: 0,
            has_probed: false,
            spares: VecDeque::new(),
            rendezvous: Slab::new(),
            paused: keyed_map(hash_key),
            blocking: Matcher::new(hash_key),
            wanting: BTreeSet::new(),
        }
    }

    /// Whether the budget of all peers together has room.
    #[inline]
    pub(super) fn allows(&self, cost: u64) -> bool {
        self.total.saturating_add(cost) <= self.limit
    }

    /// Charges a message to the total and gives an empty buffer for it, unless that passes the ceiling.
    pub(super) fn reserve(&mut self, arrival: Arrival) -> Result<HeldBytes, Cause> {
        let total = self.total.checked_add(cost(arrival)).filter(|&total| total <= self.ceiling);
        let (total, len) =
            total.zip(usize::try_from(arrival.first_len()).ok()).ok_or(Cause::Flooded)?;
        let fits = |spare: &HeldBytes| spare.capacity().wrapping_sub(len) <= SPARE_SLACK;
        let spare = self.spares.iter().rposition(fits).and_then(|at| self.spares.remove(at));
        let mut bytes = spare.unwrap_or_default();
        bytes.try_reserve_exact(len).map_err(|_| Cause::Flooded)?;
        self.total = total;
        Ok(bytes)
    }

    /// Keeps a message whose first fragment has filled the buffer from [`reserve`](Self::reserve).
    pub(super) fn hold(&mut self, arrival: Arrival, bytes: HeldBytes, order: MatchOrder) -> Held {
        debug_assert_eq!(bytes.len() as u64, arrival.first_len());
        let rendezvous = arrival.waiting_send().map(|_| {
            u32::try_from(self.rendezvous.insert(arrival)).expect("fewer than 2^32 messages")
        });
        Held { bytes, order, rendezvous }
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
        self.total -= cost;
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
        self.wanting.first().filter(|(wanted, _)| self.allows(*wanted))?;
        self.wanting.pop_first().map(|(_, link)| link)
    }

    /// In no order.
    pub(super) fn paused_links(&self) -> impl Iterator<Item = (Link, Rank)> {
        self.paused.iter().map(|(&link, pause)| (link, pause.peer))
    }

    /// A caller that probes in vain is waiting too, though it has no request.
    #[inline]
    pub(super) fn note_empty_probe(&mut self) {
        self.has_probed = self.has_pauses();
    }

    /// When to check the paused links, if the caller waits for anything.
    #[inline]
    pub(super) fn next_check(&mut self, now: Time, any_under_way: bool) -> Option<Time> {
        (self.has_pauses() && (any_under_way || self.has_probed))
            .then(|| *self.next_check.get_or_insert(now + CHECK_INTERVAL))
    }

    /// Starts a check, given how many requests have ever `ended`. It says whether a probe has found
    /// nothing since the last one, and whether any request has ended.
    pub(super) fn start_check(&mut self, now: Time, ended: u64) -> (bool, bool) {
        self.next_check = Some(now + CHECK_INTERVAL);
        (
            mem::take(&mut self.has_probed),
            mem::replace(&mut self.ended_at_last_check, ended) != ended,
        )
    }
}
