//! The steps and the arithmetic that all the algorithms share.

use core::ops::Range;

use super::choice::{Algorithm, choose, choose_in_rank_order};
use super::han::View;
use super::{Action, Area, Caller, Layer, Plan, Region};
use crate::ompi::collective::{Config, Error, Form, Kind};
use crate::ompi::{Rank, Tag};

/// No plan needs more than a few times its values, so below this no length overflows.
const MAX_BYTES: usize = usize::MAX / 8;

/// The most pieces that a message is cut into, which bounds a plan's own size.
const MAX_PIECES: usize = 1 << 24;

/// The body of a message that carries no data.
pub(super) const EMPTY: Region = Region { area: Area::Scratch, offset: 0, len: 0 };

/// Adds one call to a plan. `han` has an [`inner`](Self::inner) one for each call that it makes.
pub(super) struct Builder<'a> {
    pub plan: &'a mut Plan,
    pub config: &'a Config,
    pub rank: usize,
    pub size: usize,
    /// The size of one element.
    pub width: usize,
    /// How many elements the caller put in.
    pub count: usize,
    pub result_len: usize,
    /// The tag of the messages that are added next.
    pub tag: Tag,
    /// The call is `libnbc`'s.
    pub is_non_blocking: bool,
    pub is_in_place: bool,
    /// Whether the reduction does, if there is one.
    pub commutes: bool,
    pub han: Option<View<'a>>,
    /// Why the plan cannot be used, if that shows only halfway.
    pub refusal: Option<Error>,
    /// Where the values lie, from its start.
    pub values_area: Area,
    /// Where the room to work in begins.
    pub scratch_start: (Area, usize),
    layer: Layer,
    /// Unless the layer is the caller's: the rank there of each of this one's members.
    members: Option<&'a [u32]>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        plan: &'a mut Plan,
        form: Form<'_>,
        caller: Caller,
        config: &'a Config,
    ) -> Result<Self, Error> {
        let len = checked_len(caller.count, caller.element_size)?;
        plan.area_lens = [len, 0, 0];
        Ok(Self {
            plan,
            config,
            rank: caller.rank.0 as usize,
            size: caller.size as usize,
            width: caller.element_size,
            count: caller.count,
            result_len: len,
            tag: Tag(0),
            is_non_blocking: form.is_non_blocking,
            is_in_place: form.is_in_place,
            commutes: form.call.op().is_none_or(|op| op.commutes()),
            han: None,
            refusal: None,
            values_area: Area::Values,
            scratch_start: (Area::Scratch, 0),
            layer: Layer::Own,
            members: None,
        })
    }

    /// A builder of blocking calls without `han`, on the same memory. `members` are the layer's, in
    /// order of their ranks here.
    pub(super) fn inner<'b>(&'b mut self, layer: Layer, members: Option<&'b [u32]>) -> Builder<'b> {
        let place = |members: &[u32]| members.partition_point(|&rank| (rank as usize) < self.rank);
        Builder {
            rank: members.map_or(self.rank, place),
            size: members.map_or(self.size, <[u32]>::len),
            plan: self.plan,
            is_non_blocking: false,
            commutes: true,
            han: None,
            refusal: None,
            layer,
            members,
            ..*self
        }
    }

    /// Begins a call, which may be part of another, and picks its algorithm as a real rank would.
    pub(super) fn begin(&mut self, kind: Kind, bytes: usize) -> Algorithm {
        self.use_tag_of(kind);
        if self.is_non_blocking {
            return self.choose_non_blocking(kind, bytes);
        }
        let ordered = (!self.commutes)
            .then(|| choose_in_rank_order(self.config.component, kind, self.size, bytes));
        ordered.flatten().unwrap_or_else(|| choose(self.config.component, kind, self.size, bytes))
    }

    pub(super) fn use_tag_of(&mut self, kind: Kind) {
        if self.is_non_blocking {
            self.need_tags();
            self.plan.actions.push(Action::TakeTag { layer: self.layer });
            self.tag = Action::TAKEN_TAG;
        } else {
            self.tag = kind.tag().expect("every call with a plan has a tag");
        }
    }

    /// Refuses the plan unless the non-blocking tags are known.
    pub(super) fn need_tags(&mut self) {
        if self.size > 1 && self.config.release.first_non_blocking_tag().is_none() {
            self.refusal = Some(Error::UnknownRelease);
        }
    }

    /// Gives the number of a message's pieces, or refuses the plan and gives 0.
    pub(super) fn allow_pieces(&mut self, pieces: usize) -> usize {
        if pieces > MAX_PIECES {
            self.refusal = Some(Error::TooLarge);
            return 0;
        }
        pieces
    }

    /// MPI's functions return at once on one rank, or with no data.
    pub(super) fn is_trivial(&self, data: Region) -> bool {
        self.size == 1 || data.len == 0
    }

    /// Whether a share gets a message. In most of `libnbc`'s calls an empty one does too.
    pub(super) fn is_sent(&self, share: Region) -> bool {
        self.size > 1 && (share.len > 0 || self.is_non_blocking)
    }

    /// The caller's values.
    pub(super) fn input(&self) -> Region {
        Region { area: self.values_area, offset: 0, len: self.count * self.width }
    }

    pub(super) fn expect_count(&self, expected: usize) -> Result<(), Error> {
        expect_length(self.count, expected)
    }

    /// Makes the result `len` bytes long, and gives its place.
    pub(super) fn result(&mut self, len: usize) -> Region {
        self.result_len = len;
        self.reserve(Region { area: self.values_area, offset: 0, len })
    }

    /// The first `len` bytes of the room to work in.
    pub(super) fn scratch(&mut self, len: usize) -> Region {
        let (area, offset) = self.scratch_start;
        self.reserve(Region { area, offset, len })
    }

    pub(super) fn reserve(&mut self, region: Region) -> Region {
        let len = &mut self.plan.area_lens[region.area as usize];
        *len = region.range().end.max(*len);
        region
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
        Region { area: self.values_area, offset, len: end - offset }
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
        if self.is_non_blocking { self.rank_of(self.rank, root) } else { self.before(root) }
    }

    /// `libnbc` does not rotate a tree: the root and rank 0 trade places.
    pub(super) fn rank_of(&self, node: usize, root: usize) -> usize {
        match node {
            _ if !self.is_non_blocking => (node + root) % self.size,
            0 => root,
            _ if node == root => 0,
            _ => node,
        }
    }

    pub(super) fn start_send(&mut self, peer: usize, from: Region) {
        let (peer, tag, layer) = (self.in_callers(peer), self.tag, self.layer);
        self.plan.actions.push(Action::Send { peer, tag, from, layer });
    }

    pub(super) fn start_receive(&mut self, peer: usize, into: Region) {
        let (peer, tag, layer) = (self.in_callers(peer), self.tag, self.layer);
        self.plan.actions.push(Action::Receive { peer, tag, into, layer });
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

    /// A member's rank in the caller's communicator.
    fn in_callers(&self, rank: usize) -> Rank {
        Rank(self.members.map_or(rank as u32, |members| members[rank]))
    }
}

/// The bytes of `count` items of `width` bytes.
pub(super) fn checked_len(count: usize, width: usize) -> Result<usize, Error> {
    count.checked_mul(width).filter(|&len| len <= MAX_BYTES).ok_or(Error::TooLarge)
}

pub(super) fn expect_length(given: usize, expected: usize) -> Result<(), Error> {
    if given == expected { Ok(()) } else { Err(Error::WrongLength { given, expected }) }
}
