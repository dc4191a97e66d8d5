//! Counts the messages of collectives from one rank to another, in one communicator.
//!
//! These few numbers are all that is kept of a job's collectives, however long it runs. The `hang`
//! module compares them with Open MPI's algorithms to see who is missing.

use super::Message;
use crate::Time;
use crate::ompi::collective::Kind;

/// The collectives that no rank can leave until every rank has entered.
pub(super) const SYNCHRONIZING: [Kind; 4] =
    [Kind::Barrier, Kind::Allreduce, Kind::Allgather, Kind::Alltoall];
/// The collectives that pass data up or down a tree, so that some ranks can run ahead.
pub(super) const ROOTED: [Kind; 4] = [Kind::Bcast, Kind::Scatter, Kind::Reduce, Kind::Gather];

/// A sequence number of 1 after one below this is a new communicator, and not a wrap.
const NEAR_WRAP: u16 = 0xf000;

#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    /// The sender's rank in the communicator.
    pub sender: u32,
    /// The position of the first message. See [`position`].
    pub first: u64,
    /// The position of the last message of an earlier communicator with the same context, or 0.
    pub reused_after: u64,
    last: u64,
    sequence: u16,
    by_kind: [Count; 9],
}

/// The messages of one kind of collective.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub messages: u64,
    /// The length, position and time of the last.
    pub length: u64,
    pub last: u64,
    pub time: Time,
    /// The position of the sender's last synchronizing message before that one.
    pub after_sync: u64,
}

/// Where a message stands in the order of all sends. Zero is before the first.
#[inline]
pub(super) fn position(message: &Message) -> u64 {
    message.id.0 + 1
}

#[inline]
fn index(kind: Kind) -> Option<usize> {
    Some(match kind {
        Kind::Barrier => 0,
        Kind::Allreduce => 1,
        Kind::Allgather => 2,
        Kind::Alltoall => 3,
        Kind::Bcast => 4,
        Kind::Scatter => 5,
        Kind::Reduce => 6,
        Kind::Gather => 7,
        Kind::NonBlocking => 8,
        _ => return None,
    })
}

impl Counts {
    pub(super) fn of(&self, kind: Kind) -> Count {
        index(kind).map(|index| self.by_kind[index]).unwrap_or_default()
    }

    /// Open MPI gives a freed communicator's context to the next, and starts its numbers again.
    #[inline]
    pub(super) fn restart_if_reused(&mut self, message: &Message) {
        let is_first = message.sequence == 1 && (1..NEAR_WRAP).contains(&self.sequence);
        if self.first > 0 && (is_first || self.sender != message.communicator_rank.0) {
            *self = Self { reused_after: self.last, ..Self::default() };
        }
    }

    /// Counts `message`, and keeps its sender's `last_sync` up to date.
    #[inline]
    pub(super) fn add(&mut self, message: &Message, last_sync: &mut u64) {
        let last = position(message);
        if self.first == 0 {
            (self.first, self.sender) = (last, message.communicator_rank.0);
        }
        (self.last, self.sequence) = (last, message.sequence);
        let Some(index) = Kind::of_tag(message.tag).and_then(index) else { return };
        let (count, length, time) = (&mut self.by_kind[index], message.length, message.started);
        *count = Count { messages: count.messages + 1, length, last, time, after_sync: *last_sync };
        if index < SYNCHRONIZING.len() {
            *last_sync = last;
        }
    }
}
