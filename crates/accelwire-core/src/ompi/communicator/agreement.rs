//! How the ranks of a communicator make a new one, after Open MPI's `comm_cid.c`.
//!
//! A split first gathers every rank's colour and key. Then come allreduces of one `i32`: the highest
//! of the ranks' lowest free context ids, a vote on whether that is free everywhere, and a barrier.

use alloc::vec::Vec;

use super::table::NO_ID;
use super::{Communicator, Communicators, Group};
use crate::ompi::collective::{Config, Error, Op};
use crate::ompi::{Context, Rank};

/// `MPI_UNDEFINED`, the colour of a rank that joins no new communicator.
const NO_COLOUR: i32 = -32766;

/// Any vote but 0 is a yes. Open MPI 5.0 keeps the lowest as a serial number, so ours is the highest.
const YES: i32 = i32::MAX;

/// One rank's state in a `dup` or a `split`.
pub(in crate::ompi) struct Agreement {
    awaited: Awaited,
    /// The new communicator's members, and our rank among them, if we are one.
    members: Option<(Group, Rank)>,
    /// The least id that we will offer.
    search_from: u16,
    made: Option<Communicator>,
}

#[derive(Clone, Copy)]
enum Awaited {
    /// A `dup` has no colours, and so begins with an empty plan.
    Nothing,
    Colours {
        ours: i32,
    },
    HighestOffer,
    Votes {
        id: u16,
        reserved: bool,
    },
    Barrier,
}

/// What an agreement needs next.
pub(in crate::ompi) enum Next {
    /// A non-blocking allreduce in the parent.
    Allreduce {
        value: i32,
        op: Op,
    },
    /// The same, as a barrier. Its end lets others send in the new context, so that must first have
    /// been started afresh.
    Barrier {
        fresh: Option<Context>,
    },
    Done(Option<Communicator>),
}

impl Agreement {
    pub fn dup() -> Self {
        Self { awaited: Awaited::Nothing, members: None, search_from: 0, made: None }
    }

    /// It also gives our part of the allgather with which a split begins.
    pub fn split(colour: Option<u32>, key: i32) -> Result<(Self, [i32; 2]), Error> {
        let checked = |colour| i32::try_from(colour).map_err(|_| Error::BadColour { colour });
        let ours = colour.map_or(Ok(NO_COLOUR), checked)?;
        Ok((Self { awaited: Awaited::Colours { ours }, ..Self::dup() }, [ours, key]))
    }

    /// Goes on from the `result` of the last collective in `parent`. `rivals` is how many other
    /// agreements are under way here, in parents with lower ids.
    pub fn advance(
        &mut self,
        result: &[i32],
        (parent, rivals): (Context, usize),
        table: &mut Communicators,
        config: &Config,
    ) -> Result<Next, Error> {
        let entry = table.entry(parent);
        match self.awaited {
            Awaited::Nothing => self.members = Some((entry.group.clone(), entry.handle.rank)),
            Awaited::Colours { ours: NO_COLOUR } => {}
            Awaited::Colours { ours } => {
                self.members = members_of(ours, result, &entry.group, entry.handle.rank);
            }
            Awaited::HighestOffer => {
                let id = u16::try_from(result[0]).ok().filter(|&id| id != NO_ID);
                let id = id.ok_or(Error::NoContext)?;
                let reserved = self.members.is_some() && table.reserve(id);
                self.awaited = Awaited::Votes { id, reserved };
                let value = if reserved || self.members.is_none() { YES } else { 0 };
                return Ok(Next::Allreduce { value, op: Op::Min });
            }
            Awaited::Votes { id, reserved }
                if result[0] != 0 && reserved == self.members.is_some() =>
            {
                let add = |(group, rank)| table.add(id, group, rank, config);
                (self.made, self.awaited) = (self.members.take().map(add), Awaited::Barrier);
                return Ok(Next::Barrier { fresh: self.made.map(|_| id.into()) });
            }
            Awaited::Votes { id, .. } => {
                self.give_up(table);
                // Rivals that all tried the very next id could block each other again and again.
                let skipped = u16::try_from(rivals + 1).unwrap_or(NO_ID);
                self.search_from = self.search_from.max(id).saturating_add(skipped);
            }
            Awaited::Barrier => return Ok(Next::Done(self.made.take())),
        }
        self.awaited = Awaited::HighestOffer;
        let offer = if self.members.is_some() { table.free_id_from(self.search_from) } else { 0 };
        Ok(Next::Allreduce { value: offer.into(), op: Op::Max })
    }

    /// Gives back what it has taken from the table.
    pub fn give_up(&mut self, table: &mut Communicators) {
        if let Awaited::Votes { id, reserved: true } = self.awaited {
            table.release(id);
        }
        if let Some(made) = self.made.take() {
            _ = table.free(made);
        }
    }
}

/// The ranks that gave `colour`, by key and then by old rank, and the new rank of `ours`.
fn members_of(colour: i32, gathered: &[i32], parent: &Group, ours: Rank) -> Option<(Group, Rank)> {
    let answers = gathered.as_chunks().0.iter().zip((0..).map(Rank));
    let mut members: Vec<(i32, Rank)> = answers
        .filter_map(|(&[theirs, key], rank)| (theirs == colour).then_some((key, rank)))
        .collect();
    members.sort_unstable();
    let new_rank = members.iter().position(|&(_, rank)| rank == ours)?;
    let world_ranks = members.iter().filter_map(|&(_, rank)| parent.world_rank(rank));
    Some((Group::listed(world_ranks.collect()), Rank(new_rank as u32)))
}
