//! The steps and the arithmetic that all the algorithms share.

use core::ops::Range;

use super::choice::{Algorithm, choose};
use super::{Action, Area, Caller, Plan, Region};
use crate::ompi::collective::{Config, Error, Kind};
use crate::ompi::{Rank, Tag};

/// No plan needs more than a few times its values, so below this no length overflows.
const MAX_BYTES: usize = usize::MAX / 8;

/// The body of a message that carries no data.
pub(super) const EMPTY: Region = Region { area: Area::Scratch, offset: 0, len: 0 };

pub(super) struct Builder<'a> {
    pub plan: &'a mut Plan,
    pub config: &'a Config,
    pub rank: usize,
    pub size: usize,
    /// The size of one element.
    pub width: usize,
    /// The tag of the messages that are added next.
    pub tag: Tag,
    /// How many elements the caller put in.
    count: usize,
    han_pending: bool,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        plan: &'a mut Plan,
        caller: Caller,
        config: &'a Config,
    ) -> Result<Self, Error> {
        let Caller { rank, size, count, element_size: width, han_pending } = caller;
        let len = checked_len(count, width)?;
        plan.actions.clear();
        (plan.values_len, plan.result_len, plan.scratch_len) = (len, len, 0);
        plan.checks_han = false;
        let (rank, size) = (rank.0 as usize, size as usize);
        Ok(Self { plan, config, rank, size, width, tag: Tag(0), count, han_pending })
    }

    /// Begins a call, which may be part of another, and picks its algorithm as a real rank would.
    pub(super) fn begin(&mut self, kind: Kind, bytes: usize) -> Algorithm {
        use Kind::{Allgather, Allreduce, Barrier, Bcast, Gather, Reduce, Scatter};
        if self.han_pending
            && matches!(kind, Barrier | Bcast | Reduce | Allreduce | Gather | Scatter | Allgather)
        {
            self.han_pending = false;
            self.check_han();
        }
        self.use_tag_of(kind);
        choose(self.config.component, kind, self.size, bytes)
    }

    pub(super) fn use_tag_of(&mut self, kind: Kind) {
        self.tag = kind.tag().expect("plans are for blocking collectives");
    }

    /// MPI's functions return at once on one rank, or with no data.
    pub(super) fn is_trivial(&self, data: Region) -> bool {
        self.size == 1 || data.len == 0
    }

    /// The caller's values.
    pub(super) fn input(&self) -> Region {
        Region { area: Area::Values, offset: 0, len: self.count * self.width }
    }

    /// How many elements the caller put in.
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn expect_count(&self, expected: usize) -> Result<(), Error> {
        expect_length(self.count, expected)
    }

    /// Makes the result `len` bytes long, and gives its place.
    pub(super) fn result(&mut self, len: usize) -> Region {
        self.plan.result_len = len;
        self.plan.values_len = self.plan.values_len.max(len);
        Region { area: Area::Values, offset: 0, len }
    }

    /// The first `len` bytes of the scratch area.
    pub(super) fn scratch(&mut self, len: usize) -> Region {
        self.plan.scratch_len = self.plan.scratch_len.max(len);
        Region { area: Area::Scratch, offset: 0, len }
    }

    /// Lays out a share for each rank, end to end, and gives their total in bytes.
    pub(super) fn lay_out(&mut self, count_of: impl Fn(usize) -> usize) -> Result<usize, Error> {
        let mut total = 0_usize;
        self.plan.offsets.clear();
        self.plan.offsets.push(0);
        for rank in 0..self.size {
            total = total.checked_add(count_of(rank)).ok_or(Error::TooLarge)?;
            self.plan.offsets.push(checked_len(total, self.width)?);
        }
        Ok(total * self.width)
    }

    /// As [`lay_out`](Self::lay_out), from the caller's list.
    pub(super) fn lay_out_counts(&mut self, counts: &[usize]) -> Result<usize, Error> {
        if counts.len() != self.size {
            return Err(Error::WrongCounts { given: counts.len(), size: self.size as u32 });
        }
        self.lay_out(|rank| counts[rank])
    }

    /// Where these ranks' shares lie among the values.
    pub(super) fn shares(&self, ranks: Range<usize>) -> Region {
        let (offset, end) = (self.plan.offsets[ranks.start], self.plan.offsets[ranks.end]);
        Region { area: Area::Values, offset, len: end - offset }
    }

    pub(super) fn share(&self, rank: usize) -> Region {
        self.shares(rank..rank + 1)
    }

    /// The rank `distance` after ours, round the ring.
    pub(super) fn after(&self, distance: usize) -> usize {
        (self.rank + distance) % self.size
    }

    /// The rank `distance` before ours, round the ring.
    pub(super) fn before(&self, distance: usize) -> usize {
        (self.rank + self.size - distance) % self.size
    }

    /// Our place in a tree with this root.
    pub(super) fn node(&self, root: usize) -> usize {
        self.before(root)
    }

    pub(super) fn rank_of(&self, node: usize, root: usize) -> usize {
        (node + root) % self.size
    }

    pub(super) fn start_send(&mut self, peer: usize, from: Region) {
        self.plan.actions.push(Action::Send { peer: Rank(peer as u32), tag: self.tag, from });
    }

    pub(super) fn start_receive(&mut self, peer: usize, into: Region) {
        self.plan.actions.push(Action::Receive { peer: Rank(peer as u32), tag: self.tag, into });
    }

    pub(super) fn wait(&mut self) {
        if let Some(Action::Send { .. } | Action::Receive { .. }) = self.plan.actions.last() {
            self.plan.actions.push(Action::Wait);
        }
    }

    pub(super) fn send(&mut self, peer: usize, from: Region) {
        self.start_send(peer, from);
        self.wait();
    }

    pub(super) fn receive(&mut self, peer: usize, into: Region) {
        self.start_receive(peer, into);
        self.wait();
    }

    /// `MPI_Sendrecv`.
    pub(super) fn exchange(
        &mut self,
        (to, from): (usize, Region),
        (source, into): (usize, Region),
    ) {
        self.start_receive(source, into);
        self.send(to, from);
    }

    pub(super) fn copy(&mut self, from: Region, into: Region) {
        if from != into && from.len > 0 {
            self.plan.actions.push(Action::Copy { from, into });
        }
    }

    pub(super) fn combine(&mut self, from: Region, into: Region, swapped: bool) {
        self.plan.actions.push(Action::Combine { from, into, swapped });
    }

    /// Adds `han`'s allreduce: the maximum of an `i32`, the number of ranks on each one's host.
    /// We go on only where that is 1 everywhere, so each message is that 1 and none is combined.
    fn check_han(&mut self) {
        let (one, ignored) = self.scratch(8).split_at(4);
        self.plan.actions.push(Action::Store { value: 1, into: one });
        let (start, width) = (self.plan.actions.len(), core::mem::replace(&mut self.width, 4));
        self.allreduce(Region { area: Area::Values, offset: 0, len: 4 });
        self.width = width;
        let mut index = 0;
        self.plan.actions.retain_mut(|action| {
            index += 1;
            match action {
                _ if index <= start => {}
                Action::Send { from, .. } => *from = one,
                Action::Receive { into, .. } => *into = ignored,
                Action::Wait => {}
                Action::Copy { .. } | Action::Combine { .. } | Action::Store { .. } => {
                    return false;
                }
            }
            true
        });
        self.plan.checks_han = true;
    }
}

/// The bytes of `count` items of `width` bytes.
pub(super) fn checked_len(count: usize, width: usize) -> Result<usize, Error> {
    count.checked_mul(width).filter(|&len| len <= MAX_BYTES).ok_or(Error::TooLarge)
}

pub(super) fn expect_length(given: usize, expected: usize) -> Result<(), Error> {
    if given == expected { Ok(()) } else { Err(Error::WrongLength { given, expected }) }
}
