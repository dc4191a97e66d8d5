//! One direction of a TCP connection: how far it has come, and the segments that came early.
//!
//! Positions count bytes from its first, and unlike sequence numbers do not wrap.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use accelwire_core::Time;

use super::delivery::Delivery;
use crate::findings::Trouble;

/// What a waiting segment costs beyond its bytes.
const HELD_OVERHEAD: usize = 160;

#[derive(Default)]
pub(super) struct Half {
    /// The sequence number of the first byte.
    pub origin: Option<u32>,
    pub saw_syn: bool,
    pub saw_packet: bool,
    /// Everything before this has been passed on, as bytes or as a gap.
    pub next: u64,
    /// Everything before this is known to have been sent.
    sent: u64,
    /// Everything before this is known to have arrived.
    acknowledged: u64,
    pub fin: Option<u64>,
    pub had_gap: bool,
    held: BTreeMap<u64, Piece<Vec<u8>>>,
    pub held_cost: usize,
    pub delivery: Delivery,
    /// How many bytes the network lost for good, which end the stream at `next`.
    lost_len: Option<u64>,
}

/// A segment's data.
pub(super) struct Piece<B> {
    pub start: u64,
    pub bytes: B,
    /// Where it ends. That is beyond its bytes if it was snapped.
    pub end: u64,
    /// How much of the other direction its sender had received.
    pub after: u64,
    pub time: Time,
}

impl Half {
    /// Where `sequence` lies, taken to be within 2 GiB of the latest byte. It may be negative.
    #[inline]
    pub(super) fn position(&self, sequence: u32) -> Option<i64> {
        let latest = self.origin?.wrapping_add(self.sent as u32);
        Some(self.sent as i64 + i64::from(sequence.wrapping_sub(latest) as i32))
    }

    /// Notes a segment of its own, which may be empty.
    #[inline]
    pub(super) fn note_sent(&mut self, range: Range<u64>, now: Time) {
        if range.start > self.next {
            self.delivery.note_hole(self.next, now);
        }
        if !range.is_empty() {
            self.delivery.note_data(range.clone(), self.sent, self.acknowledged, now);
        }
        self.sent = self.sent.max(range.end);
    }

    /// Notes an acknowledgement from the other end, and gives its position.
    #[inline]
    pub(super) fn acknowledge(&mut self, number: u32, is_window_zero: bool, now: Time) -> u64 {
        let position = self.position(number).unwrap_or(0).max(0) as u64;
        self.delivery.note_acknowledgement(position, self.acknowledged, is_window_zero, now);
        self.sent = self.sent.max(position);
        self.acknowledged = self.acknowledged.max(position);
        position
    }

    /// A FIN takes up a sequence number but is no byte.
    #[inline]
    pub(super) fn clamp(&self, position: u64) -> u64 {
        position.min(self.fin.unwrap_or(u64::MAX))
    }

    pub(super) fn sent(&self) -> u64 {
        self.clamp(self.sent)
    }

    #[inline]
    pub(super) fn has_reached(&self, position: u64) -> bool {
        self.next >= self.clamp(position)
    }

    pub(super) fn is_acknowledged(&self) -> bool {
        self.acknowledged >= self.sent()
    }

    /// What keeps its bytes from getting through, if anything.
    pub(super) fn trouble(&self) -> Option<Trouble> {
        let Delivery { repeats, longest_delivered, .. } = self.delivery;
        if let Some(since) = self.delivery.window_zero_since {
            return Some(Trouble::WindowZero { since });
        }
        let (since, len, repeats) = match self.lost_len.or(self.len_lost_by_network()) {
            Some(len) => (self.delivery.hole?.1, len, 0),
            None if repeats > 0 => {
                (self.delivery.waiting_since, self.delivery.repeated_len, repeats)
            }
            None => return None,
        };
        Some(Trouble::Lost { since, len, repeats, longest_delivered })
    }

    /// If the next bytes never reached the receiver, neither did the stream beyond them. That is the
    /// network's fault and not the capture's, so it is no gap.
    pub(super) fn end_at_network_loss(&mut self) {
        if let Some(len) = self.len_lost_by_network() {
            self.held.clear();
            (self.lost_len, self.sent, self.held_cost) = (Some(len), self.next, 0);
        }
    }

    /// The receiver has seen a later segment, and still asks for the next byte.
    fn len_lost_by_network(&self) -> Option<u64> {
        let (hole, since) = self.delivery.hole?;
        let resumes = self.first_held().map_or(self.sent(), |piece| piece.start);
        let is_awaited = self.acknowledged == hole && self.delivery.last_acknowledgement > since;
        (hole == self.next && is_awaited && resumes > hole).then(|| resumes - hole)
    }

    /// Whether the other end has the next byte, so that it will not be sent again.
    pub(super) fn next_has_arrived(&self) -> bool {
        !self.has_reached(self.acknowledged)
    }

    #[inline]
    pub(super) fn first_held(&self) -> Option<&Piece<Vec<u8>>> {
        self.held.first_key_value().map(|(_, piece)| piece)
    }

    /// Keeps `piece` for later. False means that it was held already.
    pub(super) fn hold(&mut self, piece: &Piece<&[u8]>) -> bool {
        let Piece { start, bytes, end, after, time } = *piece;
        let held = match self.held.entry(start) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.held_cost += HELD_OVERHEAD;
                entry.insert(Piece { start, bytes: Vec::new(), end: start, after, time })
            }
        };
        // A retransmission acknowledges more than the original did.
        held.after = held.after.min(after);
        let is_news = (bytes.len(), end) > (held.bytes.len(), held.end);
        if is_news {
            self.held_cost += bytes.len() - held.bytes.len();
            (held.bytes, held.end) = (bytes.to_vec(), end);
        }
        is_news
    }

    pub(super) fn pop_held(&mut self) -> Option<Piece<Vec<u8>>> {
        let (_, piece) = self.held.pop_first()?;
        self.held_cost -= HELD_OVERHEAD + piece.bytes.len();
        Some(piece)
    }
}
