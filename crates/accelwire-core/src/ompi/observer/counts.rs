//! Counts the messages of collectives from one rank to another, in one communicator.
//!
//! These few numbers are all that is kept of a job's collectives, however long it runs. The `hang`
//! module compares them with Open MPI's algorithms to see who is missing.

use super::Message;
use crate::Time;
use crate::ompi::Tag;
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
    /// The position and sequence number of the last.
    pub last: u64,
    pub sequence: u16,
    by_kind: [Count; 9],
}

/// The messages of one kind.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub messages: u64,
    /// The tag, length, position and time of the last.
    pub tag: Tag,
    pub length: u64,
    pub last: u64,
    pub time: Time,
}

/// A kind of collective that is counted apart. The others count as point-to-point messages.
#[derive(Clone, Copy)]
pub(super) struct Followed(usize);

/// Where a message stands in the order of all sends. Zero is before the first.
#[inline]
pub(super) fn position(message: &Message) -> u64 {
    message.id.0 + 1
}

impl Followed {
    #[inline]
    pub(super) fn new(kind: Kind) -> Option<Self> {
        Some(Self(match kind {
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
        }))
    }
}

impl Count {
    #[inline]
    pub(super) fn add(&mut self, message: &Message) {
        let Message { tag, length, started: time, .. } = *message;
        *self = Self { messages: self.messages + 1, tag, length, last: position(message), time };
    }
}

impl Counts {
    pub(super) fn of(&self, kind: Kind) -> Count {
        Followed::new(kind).map(|kind| self.by_kind[kind.0]).unwrap_or_default()
    }

    /// Open MPI gives a freed communicator's context to the next, and starts its numbers again.
    #[inline]
    pub(super) fn restart_if_reused(&mut self, message: &Message) {
        let is_first = message.sequence == 1 && (1..NEAR_WRAP).contains(&self.sequence);
        if self.first > 0 && (is_first || self.sender != message.communicator_rank.0) {
            *self = Self { reused_after: self.last, ..Self::default() };
        }
    }

    #[inline]
    pub(super) fn add(&mut self, message: &Message, kind: Option<Followed>) {
        if self.first == 0 {
            (self.first, self.sender) = (position(message), message.communicator_rank.0);
        }
        (self.last, self.sequence) = (position(message), message.sequence);
        if let Some(kind) = kind {
            self.by_kind[kind.0].add(message);
        }
    }
}
