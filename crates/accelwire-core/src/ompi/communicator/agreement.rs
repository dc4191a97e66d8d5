//! How the ranks of a communicator make a new one, after Open MPI's `comm.c` and `comm_cid.c`.
//!
//! A split first finds out who belongs together. Then come non-blocking allreduces of one `i32`: the
//! highest of the ranks' lowest free context ids, a vote on whether that is free everywhere, and a
//! barrier.

use alloc::vec::Vec;

use super::table::NO_ID;
use super::{Communicator, Communicators, Group};
use crate::ompi::collective::{Call, Config, Error, Form, Layer, Op};
use crate::ompi::{Context, Rank};

/// `MPI_UNDEFINED`, the colour or the type of a rank that joins no new communicator.
const UNDEFINED: i32 = -32766;

/// `MPI_COMM_TYPE_SHARED`.
const SHARED: i32 = 0;

/// Any vote but 0 is a yes. Open MPI 5.0 keeps the lowest as a serial number, so ours is the highest.
const YES: i32 = i32::MAX;

/// One rank's state in the making of a communicator.
pub(in crate::ompi) struct Agreement {
    /// Where its collectives run.
    parent: Context,
    awaited: Awaited,
    /// The new communicator's members, and our rank among them, if we are one.
    members: Option<(Group, Rank)>,
    /// Our colour and key in a split, or our type and key in a `split_type`.
    choice: [i32; 2],
    /// A `split_type` must yet look at each host's types and keys.
    checks_keys: bool,
    /// The least id that we will offer.
    search_from: u16,
    made: Option<Communicator>,
    /// The host's communicator, while a `split_type` works in it.
    interim: Option<Communicator>,
}

#[derive(Clone, Copy)]
enum Awaited {
    /// The members are known.
    Nothing,
    SplitStart,
    Colours,
    SplitTypeStart,
    /// The extremes of the types and keys.
    Types,
    Keys,
    HighestOffer,
    Votes {
        id: u16,
        reserved: bool,
    },
    Barrier,
}

/// What an agreement needs next.
#[derive(Clone, Copy)]
pub(in crate::ompi) enum Next {
    /// A collective in `on`, of the values that it has left.
    Run {
        on: Context,
        form: Form<'static>,
        /// The end of this one lets others send in a new context, which must first start afresh.
        fresh: Option<Context>,
    },
    Done(Option<Communicator>),
}

impl Agreement {
    /// The agreement for a call, if that makes a communicator.
    #[inline]
    pub fn for_call(
        call: Call<'_>,
        (parent, group): (Communicator, &Group),
        config: &Config,
    ) -> Result<Option<Self>, Error> {
        let us = || group.world_rank(parent.rank).expect("we are a member");
        let (awaited, members, choice) = match call {
            Call::Dup => (Awaited::Nothing, Some(group.clone()), [0; 2]),
            Call::Create { group: chosen } => {
                if let Some(rank) = chosen.members().find(|&rank| group.own_rank(rank).is_none()) {
                    return Err(Error::NotInParent { rank });
                }
                (Awaited::Nothing, Some(chosen.clone()), [0; 2])
            }
            Call::Cart { grid } if grid.size() > parent.size => {
                return Err(Error::NoSuchRank { rank: Rank(grid.size() - 1), size: parent.size });
            }
            Call::Cart { grid } => (Awaited::Nothing, Some(group.select(0..grid.size())), [0; 2]),
            Call::Split { colour, key } => {
                let checked = |colour| i32::try_from(colour).or(Err(Error::BadColour { colour }));
                (Awaited::SplitStart, None, [colour.map_or(Ok(UNDEFINED), checked)?, key])
            }
            Call::SplitByHost { key } => {
                let hosts = group.hosts(&config.hosts).or((group.size() == 1).then(|| [0].into()));
                let hosts = hosts.ok_or(Error::UnknownHosts)?;
                let ours = hosts[parent.rank.0 as usize];
                let ranks = (0..group.size()).filter(|&rank| hosts[rank as usize] == ours);
                let choice = key.map_or([UNDEFINED, 0], |key| [SHARED, key]);
                (Awaited::SplitTypeStart, Some(group.select(ranks)), choice)
            }
            _ => return Ok(None),
        };
        let members = members.and_then(|group| group.own_rank(us()).map(|rank| (group, rank)));
        Ok(Some(Self { awaited, choice, ..Self::new(parent.context, members) }))
    }

    /// The agreement for one of `han`'s communicators.
    pub fn for_layer(parent: Context, layer: Layer, table: &mut Communicators) -> Self {
        let entry = table.entry(parent);
        let ranks = entry.han.as_ref().expect("only han's plans agree").members(layer);
        let rank = ranks.partition_point(|&rank| rank < entry.handle.rank.0);
        Self::new(parent, Some((entry.group.select(ranks.iter().copied()), Rank(rank as u32))))
    }

    /// Goes on from the result of the last collective, and leaves in `values` those for the next.
    /// `rivals` is how many other agreements are under way here, in parents with lower ids.
    pub fn advance(
        &mut self,
        values: &mut Vec<i32>,
        rivals: usize,
        table: &mut Communicators,
        config: &Config,
    ) -> Result<Next, Error> {
        let ([kind, key], is_v5) = (self.choice, config.release.major >= 5);
        match self.awaited {
            Awaited::Nothing => {}
            Awaited::SplitStart => return Ok(self.gather_choices(Awaited::Colours, values)),
            Awaited::Colours => {
                let entry = table.entry(self.parent);
                self.members = members_of(kind, values, &entry.group, entry.handle.rank);
            }
            Awaited::SplitTypeStart => {
                let extremes = [kind, -kind, key, key.wrapping_neg(), kind, -kind];
                let (ours, max) = (&extremes[..if is_v5 { 6 } else { 4 }], Op::Max);
                return Ok(self.run(Awaited::Types, Call::Allreduce { op: max }, ours, values));
            }
            Awaited::Types if values[0] == UNDEFINED => return Ok(Next::Done(None)),
            Awaited::Types => {
                let differ = |at: usize| values[at] != values[at + 1].wrapping_neg();
                self.checks_keys = differ(0) || differ(2);
                if differ(0) {
                    // Real ranks ask whether all that have a type have the same one.
                    let ours = [i32::from(kind == UNDEFINED || kind == values[0]); 2];
                    let (ours, min) = (&ours[..if is_v5 { 2 } else { 1 }], Op::Min);
                    return Ok(self.run(
                        Awaited::Nothing,
                        Call::Allreduce { op: min },
                        ours,
                        values,
                    ));
                }
            }
            Awaited::Keys if needs_split(values, config) => {
                return Ok(self.gather_choices(Awaited::Colours, values));
            }
            Awaited::Keys => return Ok(Next::Done(self.interim.take())),
            Awaited::HighestOffer => {
                let id = u16::try_from(values[0]).ok().filter(|&id| id != NO_ID);
                let id = id.ok_or(Error::NoContext)?;
                let reserved = self.members.is_some() && table.reserve(id);
                let vote = if reserved || self.members.is_none() { YES } else { 0 };
                return Ok(self.reduce(Awaited::Votes { id, reserved }, Op::Min, vote, values));
            }
            Awaited::Votes { id, reserved }
                if values[0] != 0 && reserved == self.members.is_some() =>
            {
                let add = |(group, rank)| table.add(id, group, rank, config);
                self.made = self.members.take().map(add);
                return Ok(self.reduce(Awaited::Barrier, Op::Min, 1, values));
            }
            Awaited::Votes { id, reserved } => {
                if reserved {
                    table.release(id);
                }
                // Rivals that all tried the very next id could block each other again and again.
                let skipped = u16::try_from(rivals + 1).unwrap_or(NO_ID);
                self.search_from = self.search_from.max(id).saturating_add(skipped);
            }
            Awaited::Barrier => {
                let made = self.made.take();
                let Some(host) = made.filter(|_| self.checks_keys) else {
                    self.give_up(table);
                    return Ok(Next::Done(made));
                };
                (self.parent, self.interim) = (host.context, Some(host));
                (self.checks_keys, self.search_from) = (false, 0);
                return Ok(self.gather_choices(Awaited::Keys, values));
            }
        }
        let offer = if self.members.is_some() { table.free_id_from(self.search_from) } else { 0 };
        Ok(self.reduce(Awaited::HighestOffer, Op::Max, offer.into(), values))
    }

    /// Gives back what it has taken from the table.
    pub fn give_up(&mut self, table: &mut Communicators) {
        if let Awaited::Votes { id, reserved: true } = self.awaited {
            table.release(id);
        }
        for made in [self.made.take(), self.interim.take()].into_iter().flatten() {
            _ = table.free(made);
        }
    }

    fn new(parent: Context, members: Option<(Group, Rank)>) -> Self {
        let (awaited, choice, made, interim) = (Awaited::Nothing, [0; 2], None, None);
        Self { parent, awaited, members, choice, checks_keys: false, search_from: 0, made, interim }
    }

    fn gather_choices(&mut self, awaited: Awaited, values: &mut Vec<i32>) -> Next {
        self.run(awaited, Call::Allgather, &self.choice.clone(), values)
    }

    fn reduce(&mut self, awaited: Awaited, op: Op, ours: i32, values: &mut Vec<i32>) -> Next {
        self.run(awaited, Call::Allreduce { op }.non_blocking(), &[ours], values)
    }

    fn run(
        &mut self,
        awaited: Awaited,
        call: impl Into<Form<'static>>,
        ours: &[i32],
        values: &mut Vec<i32>,
    ) -> Next {
        self.awaited = awaited;
        values.splice(.., ours.iter().copied());
        let fresh = self.made.map(|made| made.context.id().into());
        Next::Run { on: self.parent.id().into(), form: call.into(), fresh }
    }
}

/// Whether a host's types and keys make its ranks another set, or put them in another order.
fn needs_split(gathered: &[i32], config: &Config) -> bool {
    let choices: &[[i32; 2]] = gathered.as_chunks().0;
    // 4.1.0 and 4.1.1 overlook a fall between the first two keys.
    let overlooked = usize::from(config.release.is_at_least((4, 1, 2)) == Some(false));
    choices.iter().any(|&[kind, _]| kind == UNDEFINED)
        || !choices.iter().skip(overlooked).is_sorted_by_key(|&[_, key]| key)
}

/// The ranks that gave `colour`, by key and then by old rank, and the new rank of `ours`.
fn members_of(colour: i32, gathered: &[i32], parent: &Group, ours: Rank) -> Option<(Group, Rank)> {
    let answers = gathered.as_chunks().0.iter().zip(0..).filter(|_| colour != UNDEFINED);
    let mut members: Vec<(i32, u32)> = answers
        .filter_map(|(&[theirs, key], rank)| (theirs == colour).then_some((key, rank)))
        .collect();
    members.sort_unstable();
    let new_rank = members.iter().position(|&(_, rank)| rank == ours.0)?;
    Some((parent.select(members.iter().map(|&(_, rank)| rank)), Rank(new_rank as u32)))
}
