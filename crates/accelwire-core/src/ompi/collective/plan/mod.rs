//! A plan: what one rank sends, receives and combines in one collective.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod builder;
mod choice;
mod gather;
mod han;
mod non_blocking;
mod reduce;
mod reduce_scatter;
mod scan;
mod tree;

use alloc::vec::Vec;
use core::ops::Range;

use self::builder::Builder;
pub use self::han::Han;
use super::{Call, Config, Error, Form};
use crate::ompi::{Rank, Tag};

/// With at most this many ranks, sums and doubles of ranks fit a 32-bit `usize`.
const MAX_RANKS: u32 = 1 << 24;

/// One rank's part in one collective, as a list of [`Action`]s on [`Area`]s of memory.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    actions: Vec<Action>,
    area_lens: [usize; 3],
    result_len: usize,
    /// The first of seven actions, which a peer has too: the two swap halves, combine them, and swap
    /// the results back.
    pub(in crate::ompi) joint: Option<usize>,
    /// Where each rank's share begins, while building. It is kept for its capacity.
    offsets: Vec<usize>,
}

/// The rank that a plan is for, and the values that it puts in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Caller {
    /// Its rank in the communicator.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = |u: &mut arbitrary::Unstructured| u.arbitrary().map(Rank)))]
    pub rank: Rank,
    /// How many ranks the communicator has.
    pub size: u32,
    /// How many values it puts in.
    pub count: usize,
    /// The size of one value, in bytes.
    pub element_size: usize,
}

/// One step of a [`Plan`]. Ranks are the communicator's own.
///
/// It is exhaustive, since whoever runs a plan must carry out all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start a send.
    Send {
        /// The destination.
        peer: Rank,
        /// The message's tag.
        tag: Tag,
        /// Its bytes.
        from: Region,
        /// The communicator that carries it.
        layer: Layer,
    },
    /// Post a receive. Its message has exactly the region's length.
    Receive {
        /// The sender.
        peer: Rank,
        /// The message's tag.
        tag: Tag,
        /// Where its bytes go.
        into: Region,
        /// The communicator that carries it.
        layer: Layer,
    },
    /// Wait until every send and receive so far has ended.
    Wait,
    /// Copy between regions of equal length, which may overlap.
    Copy {
        /// The source.
        from: Region,
        /// The destination.
        into: Region,
    },
    /// Apply the call's reduction to two regions that do not overlap, with its
    /// [`Combiner`](super::Combiner). In [`Area::Setup`] it is the maximum of `i32`s.
    Combine {
        /// The left operand.
        from: Region,
        /// The right one, which the result replaces.
        into: Region,
        /// Whether `from` is the right operand instead.
        swapped: bool,
    },
    /// Write one `i32`, in this machine's byte order.
    Store {
        /// The number.
        value: i32,
        /// Its four bytes.
        into: Region,
    },
    /// Take a communicator's next non-blocking tag. Until the next such action, it is the tag of the
    /// transfers that have [`Action::TAKEN_TAG`].
    TakeTag {
        /// The communicator.
        layer: Layer,
    },
    /// Agree on the context id of one of `han`'s communicators, as `MPI_Comm_create` does.
    Agree {
        /// The new communicator.
        layer: Layer,
    },
}

/// The communicator in which part of a [`Plan`] runs. `han` keeps three of each kind behind the
/// caller's, and numbers them from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    /// The caller's.
    Own,
    /// The members on our host.
    Low(u8),
    /// The members that have the same place on their hosts as we have on ours.
    Up(u8),
}

/// A run of bytes in an [`Area`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Which memory.
    pub area: Area,
    /// Where it begins.
    pub offset: usize,
    /// How many bytes it has.
    pub len: usize,
}

/// The memory that a [`Plan`] works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// It begins with the caller's values, and at the end begins with the result.
    Values,
    /// Room to work in. Nothing is read from it before it is written.
    Scratch,
    /// The same, for the `i32`s with which `han` sets itself up.
    Setup,
}

impl Action {
    /// Stands for the tag that the last [`TakeTag`](Self::TakeTag) took.
    pub const TAKEN_TAG: Tag = Tag(i32::MIN);
}

impl Plan {
    /// The plan that a real rank with these settings would follow, without [`Han`].
    ///
    /// A call that makes a communicator takes several plans, each of which depends on the last one's
    /// result. This gives an empty one for it.
    pub fn new<'a>(
        call: impl Into<Form<'a>>,
        caller: Caller,
        config: &Config,
    ) -> Result<Self, Error> {
        let mut plan = Self::default();
        plan.rebuild(call, caller, config)?;
        Ok(plan)
    }

    /// As [`new`](Self::new), reusing this plan's memory. After an error it has no actions.
    pub fn rebuild<'a>(
        &mut self,
        call: impl Into<Form<'a>>,
        caller: Caller,
        config: &Config,
    ) -> Result<(), Error> {
        self.build(call.into(), caller, config, None, |_| Ok(()))
    }

    /// What to do, in order. No send or receive is left without a later [`Action::Wait`].
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    /// How many bytes an area needs.
    pub fn area_len(&self, area: Area) -> usize {
        self.area_lens[area as usize]
    }

    /// How many bytes at the front of [`Area::Values`] are the result.
    pub fn result_len(&self) -> usize {
        self.result_len
    }

    pub(in crate::ompi) fn actions_mut(&mut self) -> &mut [Action] {
        &mut self.actions
    }

    /// Moves each receive to just before its wait. Nothing touches its region until then.
    pub(in crate::ompi) fn put_receives_last(&mut self) {
        for actions in self.actions.split_mut(|action| *action == Action::Wait) {
            actions.sort_by_key(|action| matches!(action, Action::Receive { .. }));
        }
    }

    pub(in crate::ompi) fn copy_from(&mut self, other: &Self) {
        self.actions.clone_from(&other.actions);
        (self.area_lens, self.result_len, self.joint) = (other.area_lens, other.result_len, None);
    }

    /// It changes `han` only if it succeeds, which takes `make_room` to succeed too.
    pub(in crate::ompi) fn build(
        &mut self,
        form: Form<'_>,
        caller: Caller,
        config: &Config,
        han: Option<&mut Han>,
        make_room: impl FnOnce(&Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.actions.clear();
        self.joint = None;
        check(form.call, caller, config)?;
        let mut builder = Builder::new(self, form, caller, config)?;
        builder.han = han.as_deref().filter(|_| !form.is_non_blocking).map(Han::view);
        let built =
            builder.add(form.call).and_then(|()| builder.refusal.take().map_or(Ok(()), Err));
        let (result_len, progress) = (builder.result_len, builder.han.map(|view| view.progress));
        // Under `han` the last of our joints need not be the peer's last.
        (self.result_len, self.joint) = (result_len, self.joint.filter(|_| han.is_none()));
        let built = built.and_then(|()| make_room(self));
        if built.is_err() {
            self.actions.clear();
        } else if let Some((han, progress)) = han.zip(progress) {
            han.progress = progress;
        }
        built
    }
}

fn check(call: Call<'_>, Caller { rank, size, .. }: Caller, config: &Config) -> Result<(), Error> {
    if let Some(reason) = &config.refusal {
        return Err(Error::Refused { reason: reason.clone() });
    }
    if let Some(rank) = call.root().into_iter().chain([rank]).find(|rank| rank.0 >= size) {
        return Err(Error::NoSuchRank { rank, size });
    }
    if size > MAX_RANKS { Err(Error::TooLarge) } else { Ok(()) }
}

impl Builder<'_> {
    fn add(&mut self, call: Call<'_>) -> Result<(), Error> {
        let (values, root) = (self.input(), call.root().map_or(0, |root| root.0 as usize));
        match call {
            Call::Barrier => self.barrier(),
            Call::Bcast { .. } => self.bcast(values, self.count, root),
            Call::Reduce { .. } => self.reduce(values, root),
            Call::Allreduce { .. } => self.allreduce(values),
            Call::Gather { .. } => self.gather(root)?,
            Call::Gatherv { counts, .. } => self.gatherv(counts, root)?,
            Call::Scatter { count, .. } => self.scatter(count, root)?,
            Call::Scatterv { counts, count, .. } => self.scatterv(counts, count, root)?,
            Call::Allgather => self.allgather()?,
            Call::Allgatherv { counts } => self.allgatherv(counts)?,
            Call::Alltoall => self.alltoall()?,
            Call::Alltoallv { send_counts, receive_counts } => {
                self.alltoallv(send_counts, receive_counts)?;
            }
            Call::Scan { .. } => self.scan(values),
            Call::Exscan { .. } => self.exscan(values),
            Call::ReduceScatter { counts, .. } => self.reduce_scatter(counts)?,
            Call::ReduceScatterBlock { .. } => self.reduce_scatter_block()?,
            Call::Dup
            | Call::Split { .. }
            | Call::SplitByHost { .. }
            | Call::Create { .. }
            | Call::Cart { .. } => {
                self.need_tags();
            }
        }
        Ok(())
    }
}

impl Caller {
    /// The rank `rank` of `size`, with `count` values of `element_size` bytes.
    pub const fn new(rank: Rank, size: u32, count: usize, element_size: usize) -> Self {
        Self { rank, size, count, element_size }
    }
}

impl Region {
    /// The bytes of its area that it covers.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }

    /// The bytes `range` of it.
    pub(in crate::ompi) fn part(self, range: Range<usize>) -> Self {
        Self { area: self.area, offset: self.offset + range.start, len: range.len() }
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        (self.part(0..at), self.part(at..self.len))
    }
}
