//! One collective under way: its plan, the memory that the plan works on, and its transfers.

use alloc::vec::Vec;

use crate::ompi::collective::{Action, Area, Error, Kind, Op, Plan, Region, Values};
use crate::ompi::communicator::{Agreement, Group};
use crate::ompi::endpoint::requests::Slot;
use crate::ompi::endpoint::{self, Cause, Request};
use crate::ompi::{Context, Envelope, Rank};

/// It is used again for later collectives, so that they need not allocate.
pub(super) struct Run {
    pub request: Slot,
    pub kind: Kind,
    pub context: Context,
    pub phase: Phase,
    /// It is in the queue of runs that may be able to go on.
    pub is_woken: bool,
    pub plan: Plan,
    pub op: Option<Op>,
    pub values: Values,
    /// For a `dup` or a `split`, which take several plans.
    pub agreement: Option<Agreement>,
    pub failure: Option<Error>,
    /// The sends and receives since the last wait.
    pub transfers: Vec<Transfer>,
    /// How many of those have not ended.
    pub unfinished: usize,
    /// A member has gone whose part cannot come, so the run fails rather than wait.
    lost: Option<endpoint::Error>,
    has_sent: bool,
    next_action: usize,
    /// Of `u64`s, so that it is aligned for every element.
    scratch: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Unused,
    /// Behind an earlier collective of its communicator.
    Queued,
    Running,
    /// It has failed and said so, but transfers that cannot be cancelled still use its memory.
    Draining,
}

pub(super) struct Transfer {
    /// With the peer's rank in `MPI_COMM_WORLD`.
    pub envelope: Envelope,
    pub region: Region,
    pub is_send: bool,
    pub has_ended: bool,
    pub request: Option<Request>,
}

/// How far [`Run::advance`] got.
pub(super) enum Progress {
    /// The last of `transfers` must be started.
    Transfer,
    Waiting,
    PlanDone,
    Failed,
}

impl Run {
    pub(super) fn new() -> Self {
        Self {
            request: 0,
            kind: Kind::Barrier,
            context: Context::WORLD,
            phase: Phase::Unused,
            is_woken: false,
            plan: Plan::default(),
            op: None,
            values: Values::default(),
            agreement: None,
            failure: None,
            transfers: Vec::new(),
            unfinished: 0,
            lost: None,
            has_sent: false,
            next_action: 0,
            scratch: Vec::new(),
        }
    }

    /// Makes room for the present plan, and goes to its start.
    pub(super) fn prepare(&mut self) -> Result<(), Error> {
        let words = self.plan.area_len(Area::Scratch).div_ceil(size_of::<u64>());
        if self.scratch.len() < words {
            self.scratch = Vec::new();
            self.scratch = bytemuck::try_zeroed_vec(words).map_err(|()| Error::TooLarge)?;
        }
        self.next_action = 0;
        self.values.resize_bytes(self.plan.area_len(Area::Values))
    }

    /// Forgets its collective, and keeps up to `max_scratch_bytes` of scratch area for the next.
    pub(super) fn reset(&mut self, max_scratch_bytes: usize) {
        (self.phase, self.values, self.agreement) = (Phase::Unused, Values::default(), None);
        (self.failure, self.lost, self.has_sent) = (None, None, false);
        self.transfers.clear();
        if size_of_val(&self.scratch[..]) > max_scratch_bytes {
            self.scratch = Vec::new();
        }
    }

    /// Carries out actions up to the next transfer, or the next wait that is not over.
    #[inline]
    pub(super) fn advance(&mut self, group: &Group, avx: bool) -> Progress {
        if self.failure.is_some() {
            return Progress::Failed;
        }
        while let Some(&action) = self.plan.actions().get(self.next_action) {
            if self.unfinished > 0 && action == Action::Wait {
                self.failure = self.lost.map(Error::from);
                return if self.lost.is_some() { Progress::Failed } else { Progress::Waiting };
            }
            self.next_action += 1;
            match action {
                Action::Send { peer, tag, from: region }
                | Action::Receive { peer, tag, into: region } => {
                    let rank = group.world_rank(peer).expect("a plan names only members");
                    let envelope = Envelope { context: self.context, rank, tag };
                    let (is_send, has_ended) = (matches!(action, Action::Send { .. }), false);
                    self.transfers.push(Transfer {
                        envelope,
                        region,
                        is_send,
                        has_ended,
                        request: None,
                    });
                    self.unfinished += 1;
                    self.has_sent |= is_send;
                    return Progress::Transfer;
                }
                Action::Wait => self.transfers.clear(),
                Action::Copy { from, into } if from.area == into.area => {
                    self.area_mut(from.area).copy_within(from.range(), into.offset);
                }
                Action::Copy { from, into } => {
                    let (from, into) = self.disjoint(from, into);
                    into.copy_from_slice(from);
                }
                Action::Combine { from, into, swapped } => {
                    let (combine, op) =
                        (self.values.combiner(), self.op.expect("it is a reduction"));
                    let (from, into) = self.disjoint(from, into);
                    combine(op, from, into, swapped, avx);
                }
                Action::Store { value, into } => {
                    self.area_mut(into.area)[into.range()].copy_from_slice(&value.to_ne_bytes());
                }
            }
        }
        self.values.truncate_bytes(self.plan.result_len());
        Progress::PlanDone
    }

    /// `result` has the length of the message. It says whether the run may be able to go on.
    #[inline]
    pub(super) fn end_transfer(&mut self, at: usize, result: Result<u64, endpoint::Error>) -> bool {
        let transfer = &mut self.transfers[at];
        (transfer.has_ended, transfer.request) = (true, None);
        self.unfinished -= 1;
        let (peer, expected) = (transfer.envelope.rank, transfer.region.len as u64);
        let failure = match result {
            Ok(len) if len == expected => return self.unfinished == 0,
            Ok(sent) => Error::Mismatch { peer, sent, expected },
            // If a peer left because another had died, the first to go is the one to name.
            Err(error) => self.lost.unwrap_or(error).into(),
        };
        self.failure.get_or_insert(failure);
        true
    }

    /// A member of its communicator has gone.
    ///
    /// One that closed its links may just have finished before us. But nobody can finish a barrier,
    /// or any call that needs every rank's values, before we have sent something.
    pub(super) fn lose_member(&mut self, peer: Rank, cause: Cause) {
        use Kind::{Allgather, Allreduce, Alltoall, Barrier, CommDup, CommSplit};
        let needs_all =
            matches!(self.kind, Barrier | Allreduce | Allgather | Alltoall | CommDup | CommSplit);
        if cause != Cause::Closed || (needs_all && !self.has_sent) {
            self.lost.get_or_insert(endpoint::Error::Peer { peer, cause });
        }
    }

    /// Whether its plan has yet to post a receive for a message, whose source is a world rank.
    pub(super) fn expects(&self, message: Envelope, group: &Group) -> bool {
        let fits = |action: &Action| match *action {
            Action::Receive { peer, tag, .. } => {
                tag == message.tag && group.world_rank(peer) == Some(message.rank)
            }
            _ => false,
        };
        (self.agreement.is_some() && Kind::of_tag(message.tag) == Some(Kind::NonBlocking))
            || self.plan.actions()[self.next_action..].iter().any(fits)
    }

    #[inline]
    pub(super) fn area(&self, area: Area) -> &[u8] {
        match area {
            Area::Values => self.values.as_bytes(),
            Area::Scratch => bytemuck::cast_slice(&self.scratch),
        }
    }

    #[inline]
    pub(super) fn area_mut(&mut self, area: Area) -> &mut [u8] {
        match area {
            Area::Values => self.values.as_bytes_mut(),
            Area::Scratch => bytemuck::cast_slice_mut(&mut self.scratch),
        }
    }

    fn disjoint(&mut self, from: Region, into: Region) -> (&[u8], &mut [u8]) {
        let (values, scratch) =
            (self.values.as_bytes_mut(), bytemuck::cast_slice_mut(&mut self.scratch));
        let (source, other) =
            if from.area == Area::Values { (values, scratch) } else { (scratch, values) };
        if from.area != into.area {
            return (&source[from.range()], &mut other[into.range()]);
        }
        let regions = source.get_disjoint_mut([from.range(), into.range()]);
        let [from, into] = regions.expect("a plan combines only regions that do not overlap");
        (from, into)
    }
}
