//! A plan: what one rank sends, receives and combines in one collective.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod builder;
mod choice;
mod gather;
mod reduce;
mod tree;

use alloc::vec::Vec;
use core::ops::Range;

use self::builder::Builder;
use self::tree::Tree;
use super::{Call, Config, Error};
use crate::ompi::{Communicator, Rank, Tag};

/// With at most this many ranks, sums and doubles of ranks fit a 32-bit `usize`.
const MAX_RANKS: u32 = 1 << 24;

/// One rank's part in one collective, as a list of [`Action`]s on two [`Area`]s of memory.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    actions: Vec<Action>,
    values_len: usize,
    scratch_len: usize,
    result_len: usize,
    checks_han: bool,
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
    /// Whether `han` has yet to check this communicator: see [`Plan::checks_han`].
    pub han_pending: bool,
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
    },
    /// Post a receive. Its message has exactly the region's length.
    Receive {
        /// The sender.
        peer: Rank,
        /// The message's tag.
        tag: Tag,
        /// Where its bytes go.
        into: Region,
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
    /// Apply the call's reduction to two regions that do not overlap: [`Op::combine`].
    ///
    /// [`Op::combine`]: super::Op::combine
    Combine {
        /// One operand.
        from: Region,
        /// The other, which the result replaces.
        into: Region,
        /// Whether Open MPI has the operands the other way round. That shows only in the minimum or
        /// maximum of a NaN, or of zeros that differ in sign.
        swapped: bool,
    },
    /// Write one `i32`, in this machine's byte order.
    Store {
        /// The number.
        value: i32,
        /// Its four bytes.
        into: Region,
    },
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
}

impl Plan {
    /// The plan that a real rank with these settings would follow.
    pub fn new(call: Call<'_>, caller: Caller, config: &Config) -> Result<Self, Error> {
        let mut plan = Self::default();
        plan.rebuild(call, caller, config)?;
        Ok(plan)
    }

    /// As [`new`](Self::new), reusing this plan's memory. After an error it has no actions.
    pub fn rebuild(
        &mut self,
        call: Call<'_>,
        caller: Caller,
        config: &Config,
    ) -> Result<(), Error> {
        let built = self.build(call, caller, config);
        if built.is_err() {
            self.actions.clear();
        }
        built
    }

    /// What to do, in order. No send or receive is left without a later [`Action::Wait`].
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    /// How many bytes an area needs.
    pub fn area_len(&self, area: Area) -> usize {
        match area {
            Area::Values => self.values_len,
            Area::Scratch => self.scratch_len,
        }
    }

    /// How many bytes at the front of [`Area::Values`] are the result.
    pub fn result_len(&self) -> usize {
        self.result_len
    }

    /// Whether it includes the allreduce with which `han` counts the ranks on each host.
    ///
    /// In Open MPI 5.0 that precedes the first barrier, bcast, reduce, allreduce, gather, scatter or
    /// allgather on a communicator that spans hosts. The plan answers that we are alone on ours.
    pub fn checks_han(&self) -> bool {
        self.checks_han
    }

    /// Makes it the plan that does nothing.
    pub(in crate::ompi) fn rebuild_empty(&mut self, config: &Config) -> Result<(), Error> {
        self.rebuild(Call::Barrier, Caller::new(Rank(0), 1, 0, 1), config)
    }

    /// Makes it `libnbc`'s allreduce of one `i32`, with which ranks agree on a context id.
    pub(in crate::ompi) fn rebuild_non_blocking_allreduce(
        &mut self,
        communicator: Communicator,
        tag: Tag,
        config: &Config,
    ) {
        let caller = Caller::new(communicator.rank(), communicator.size(), 1, size_of::<i32>());
        let mut builder = Builder::new(self, caller, config).expect("four bytes are not too many");
        let value = builder.input();
        builder.tag = tag;
        builder.reduce_up(Tree::LowBinomial, value, 0);
        builder.pass_down(Tree::HighBinomial, value, 0);
    }

    fn build(&mut self, call: Call<'_>, caller: Caller, config: &Config) -> Result<(), Error> {
        if let Some(reason) = &config.refusal {
            return Err(Error::Refused { reason: reason.clone() });
        }
        let Caller { size, count, .. } = caller;
        for rank in [Some(caller.rank), call.root()].into_iter().flatten() {
            if rank.0 >= size {
                return Err(Error::NoSuchRank { rank, size });
            }
        }
        if size > MAX_RANKS {
            return Err(Error::TooLarge);
        }
        let root = call.root().map_or(0, |root| root.0 as usize);
        let mut builder = Builder::new(self, caller, config)?;
        let values = builder.input();
        match call {
            Call::Barrier => builder.barrier(),
            Call::Bcast { .. } => builder.bcast(values, count, root),
            Call::Reduce { .. } => builder.reduce(values, root),
            Call::Allreduce { .. } => builder.allreduce(values),
            Call::Gather { .. } => builder.gather(root)?,
            Call::Gatherv { counts, .. } => builder.gatherv(counts, root)?,
            Call::Scatter { count, .. } => builder.scatter(count, root)?,
            Call::Scatterv { counts, count, .. } => builder.scatterv(counts, count, root)?,
            Call::Allgather => builder.allgather()?,
            Call::Allgatherv { counts } => builder.allgatherv(counts)?,
            Call::Alltoall => builder.alltoall()?,
            Call::Alltoallv { send_counts, receive_counts } => {
                builder.alltoallv(send_counts, receive_counts)?;
            }
        }
        Ok(())
    }
}

impl Caller {
    /// The rank `rank` of `size`, with `count` values of `element_size` bytes.
    pub const fn new(rank: Rank, size: u32, count: usize, element_size: usize) -> Self {
        Self { rank, size, count, element_size, han_pending: false }
    }
}

impl Region {
    /// The bytes of its area that it covers.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }

    /// The bytes `range` of it.
    fn part(self, range: Range<usize>) -> Self {
        Self { area: self.area, offset: self.offset + range.start, len: range.len() }
    }

    fn split_at(self, at: usize) -> (Self, Self) {
        (self.part(0..at), self.part(at..self.len))
    }
}
