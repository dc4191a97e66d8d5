//! A collective or a send that has begun and not ended. All ranks here are the world's.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::observer::{Message, Stage};
use crate::ompi::{Context, Rank};

pub(super) type Ranks = BTreeSet<Rank>;

#[derive(Clone, Debug)]
pub(super) struct Wait<'a> {
    pub subject: Subject<'a>,
    /// The ranks that have sent something in it.
    pub senders: Ranks,
    /// Whether the senders cannot have left it. In a tree, or after `MPI_Isend`, they can.
    pub blocks_senders: bool,
    /// Whether they are blocked in the very same call. A rank that stops in one lets some go on to the next.
    pub is_one_call: bool,
    /// Each way to read its messages. With none, any rank may be waiting for any other.
    pub readings: Vec<Reading>,
    /// Whether it may have ended after all. Then it can excuse a rank, but proves nothing.
    pub is_doubtful: bool,
    /// When its last message passed.
    pub since: Time,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Subject<'a> {
    Collective(Kind, Context),
    Send(&'a Message),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Reading {
    /// The ranks whose turn it is.
    pub absent: Ranks,
    /// The ranks that cannot get past it without those, if they have come to it at all.
    pub held: Ranks,
}

impl<'a> Wait<'a> {
    pub(super) fn of_send(send: &'a Message) -> Self {
        let (from, to) = (send.source.rank, send.destination.unwrap_or(send.source).rank);
        let (waiter, holder) = if send.stage == Stage::Unmatched { (from, to) } else { (to, from) };
        Self {
            subject: Subject::Send(send),
            senders: [waiter].into(),
            blocks_senders: false,
            is_one_call: false,
            readings: [Reading { absent: [holder].into(), held: [waiter].into() }].into(),
            is_doubtful: false,
            since: send.ended,
        }
    }

    /// Whether it shows that some rank is waited for.
    pub(super) fn is_evidence(&self) -> bool {
        !self.is_doubtful && !self.readings.is_empty()
    }

    /// The collective that it is, or is a message of.
    pub(super) fn kind(&self) -> Option<Kind> {
        match self.subject {
            Subject::Collective(kind, _) => Some(kind),
            Subject::Send(send) => Kind::of_tag(send.tag),
        }
    }

    pub(super) fn is_call(&self, call: (Kind, Context)) -> bool {
        matches!(self.subject, Subject::Collective(kind, context) if (kind, context) == call)
    }

    pub(super) fn is_collective(&self) -> bool {
        matches!(self.subject, Subject::Collective(..))
    }

    pub(super) fn absent(&self) -> impl Iterator<Item = Rank> {
        self.readings.iter().flat_map(|reading| &reading.absent).copied()
    }
}
