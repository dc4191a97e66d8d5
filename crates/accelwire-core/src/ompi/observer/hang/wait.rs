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
            readings: [Reading { absent: [holder].into(), held: [waiter].into() }].into(),
            is_doubtful: false,
            since: send.ended,
        }
    }

    /// Whether it shows that some rank is waited for.
    pub(super) fn is_evidence(&self) -> bool {
        !self.is_doubtful && !self.readings.is_empty()
    }

    pub(super) fn absent(&self) -> impl Iterator<Item = Rank> {
        self.readings.iter().flat_map(|reading| &reading.absent).copied()
    }
}
