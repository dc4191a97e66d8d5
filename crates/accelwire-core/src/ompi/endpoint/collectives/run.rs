//! One collective under way: its plan, the memory that the plan works on, and its transfers.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use super::areas::Areas;
use super::joint::Joint;
use crate::ompi::collective::{
    Action, Area, Caller, Combiner, Config, Error, Form, Kind, Layer, Plan, Region, Values,
};
use crate::ompi::communicator::{Agreement, Communicators, Entry};
use crate::ompi::endpoint::requests::Slot;
use crate::ompi::endpoint::{self, Cause, Request};
use crate::ompi::{Communicator, Context, Envelope, Rank, Tag};

/// It is used again for later collectives, so that they need not allocate.
pub(super) struct Run {
    pub request: Slot,
    pub kind: Kind,
    /// The communicator that it was started on.
    pub context: Context,
    pub is_non_blocking: bool,
    pub phase: Phase,
    /// It is in the queue of runs that may be able to go on.
    pub is_woken: bool,
    /// It comes before `task`, so that its offer ends before the values are dropped.
    pub joint: Option<Joint>,
    pub task: Task,
    /// What it goes back to once one of `han`'s communicators has been made, and which that is.
    pub suspended: Option<Box<(Task, Layer)>>,
    /// The caller's values, if the call makes a communicator and so has no use for them.
    pub untouched: Option<Values>,
    pub failure: Option<Error>,
    /// The sends and receives since the last wait.
    pub transfers: Vec<Transfer>,
    /// How many of those have not ended.
    pub unfinished: usize,
    /// A member has gone whose part cannot come, so the run fails rather than wait.
    lost: Option<endpoint::Error>,
    has_sent: bool,
    scratch: Vec<u8>,
    setup: Vec<u8>,
}

/// A plan, how far it has got, and its values.
#[derive(Default)]
pub(super) struct Task {
    pub plan: Plan,
    pub next_action: usize,
    /// The communicator that the plan is for.
    pub on: Context,
    taken_tag: Tag,
    pub combiner: Option<Combiner>,
    pub values: Values,
    /// For the making of a communicator, which takes several plans.
    pub agreement: Option<Agreement>,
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
    /// Our rank in the communicator that carries it.
    pub source: Rank,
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
    /// It has come to its plan's joint.
    Joint,
    /// The plan has ended, or needs an agreement first.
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
            is_non_blocking: false,
            joint: None,
            task: Task::default(),
            suspended: None,
            untouched: None,
            failure: None,
            transfers: Vec::new(),
            unfinished: 0,
            lost: None,
            has_sent: false,
            scratch: Vec::new(),
            setup: Vec::new(),
        }
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Running)
    }

    /// Plans a call on the present values, makes room for it, and goes to its start.
    pub(super) fn plan(
        &mut self,
        form: Form<'_>,
        entry: &mut Entry,
        config: &Config,
    ) -> Result<(), Error> {
        let Self { task, scratch, setup, .. } = self;
        let (on, values) = (entry.handle, &mut task.values);
        let combiner = form.call.op().map(|op| values.combiner(op, config.avx_reductions));
        task.combiner = combiner.transpose()?;
        let caller = Caller::new(on.rank(), on.size(), values.len(), values.element_size());
        (task.on, task.next_action) = (on.context().id().into(), 0);
        task.plan.build(form, caller, config, entry.han.as_mut(), |plan| {
            for (area, memory) in [(Area::Scratch, scratch), (Area::Setup, setup)] {
                if memory.len() < plan.area_len(area) {
                    *memory = Vec::new();
                    let zeroed = bytemuck::try_zeroed_vec(plan.area_len(area));
                    *memory = zeroed.or(Err(Error::TooLarge))?;
                }
            }
            values.pack();
            values.resize_bytes(plan.area_len(Area::Values))
        })
    }

    /// Goes on with a blocking call's plan, of which the first actions have been `done`.
    pub(super) fn take_over(
        &mut self,
        on: Communicator,
        (plan, done): (&Plan, usize),
        combiner: Option<Combiner>,
        values: Values,
        scratch: &[u8],
    ) {
        let task = &mut self.task;
        task.plan.copy_from(plan);
        (task.on, task.next_action) = (on.context().id().into(), done);
        (task.combiner, task.values) = (combiner, values);
        (self.context, self.is_non_blocking) = (task.on, false);
        self.has_sent = plan.actions()[..done].iter().any(|a| matches!(a, Action::Send { .. }));
        let len = plan.area_len(Area::Scratch);
        self.scratch.resize(self.scratch.len().max(len), 0);
        self.scratch[..len].copy_from_slice(&scratch[..len]);
    }

    /// The values to give back. They are a copy if transfers still use them.
    pub(super) fn take_values(&mut self) -> Values {
        match self.untouched.take() {
            Some(untouched) => untouched,
            None if self.unfinished > 0 => self.callers_task().values.clone(),
            None => mem::take(&mut self.callers_task().values),
        }
    }

    /// The task that has the caller's values, into which no peer writes from now on.
    pub(super) fn callers_task(&mut self) -> &mut Task {
        if let Some(joint) = &mut self.joint {
            joint.offer = None;
        }
        self.suspended.as_mut().map_or(&mut self.task, |suspended| &mut suspended.0)
    }

    /// Forgets its collective, and keeps up to `max_scratch_bytes` of scratch area for the next.
    pub(super) fn reset(&mut self, max_scratch_bytes: usize) {
        self.joint = None;
        (self.task.values, self.task.agreement) = (Values::default(), None);
        (self.phase, self.suspended) = (Phase::Unused, None);
        (self.failure, self.lost, self.has_sent) = (None, None, false);
        self.transfers.clear();
        if self.scratch.len() > max_scratch_bytes {
            self.scratch = Vec::new();
        }
    }

    /// Carries out actions up to the next transfer, or the next wait that is not over.
    #[inline]
    pub(super) fn advance(&mut self, table: &mut Communicators, config: &Config) -> Progress {
        if self.failure.is_some() {
            return Progress::Failed;
        }
        while let Some(&action) = self.task.plan.actions().get(self.task.next_action) {
            if self.unfinished > 0 && matches!(action, Action::Wait) {
                self.failure = self.lost.map(Error::from);
                return if self.lost.is_some() { Progress::Failed } else { Progress::Waiting };
            } else if self.task.plan.joint == Some(self.task.next_action) {
                return Progress::Joint;
            }
            self.task.next_action += 1;
            match action {
                Action::Send { peer, tag, from: region, layer }
                | Action::Receive { peer, tag, into: region, layer } => {
                    let entry = table.entry(self.task.on);
                    let carrier = entry.carrier(layer).expect("a plan first makes what it uses");
                    let envelope = Envelope {
                        context: carrier.context().id().into(),
                        rank: entry.group.world_rank(peer).expect("a plan names only members"),
                        tag: if tag == Action::TAKEN_TAG { self.task.taken_tag } else { tag },
                    };
                    let (source, is_send) = (carrier.rank(), matches!(action, Action::Send { .. }));
                    let (has_ended, request) = (false, None);
                    let transfer =
                        Transfer { envelope, source, region, is_send, has_ended, request };
                    self.transfers.push(transfer);
                    self.unfinished += 1;
                    self.has_sent |= is_send;
                    return Progress::Transfer;
                }
                Action::Wait => self.transfers.clear(),
                Action::Copy { from, into } => self.areas().copy(from, into),
                Action::Combine { from, into, swapped } => {
                    let combiner = self.task.combiner;
                    self.areas().combine(combiner, from, into, swapped);
                }
                Action::Store { value, into } => {
                    self.areas().region(into).copy_from_slice(&value.to_ne_bytes());
                }
                Action::TakeTag { layer } => {
                    let carrier = table.entry(self.task.on).carrier(layer);
                    let carrier = carrier.expect("a plan first makes what it uses");
                    self.task.taken_tag = table.entry(carrier.context()).take_tag(config);
                }
                Action::Agree { layer } => {
                    let agreement = Some(Agreement::for_layer(self.task.on, layer, table));
                    let values = Vec::<i32>::new().into();
                    let task = Task { on: self.task.on, agreement, values, ..Task::default() };
                    self.suspended = Some(Box::new((mem::replace(&mut self.task, task), layer)));
                    return Progress::PlanDone;
                }
            }
        }
        let Task { values, plan, .. } = &mut self.task;
        values.resize_bytes(plan.result_len()).expect("they only get shorter");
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
        use Kind::{Allgather, Allreduce, Alltoall, Barrier, ReduceScatterBlock};
        let needs_all = self.kind.tag().is_none()
            || matches!(self.kind, Barrier | Allreduce | Allgather | Alltoall | ReduceScatterBlock);
        if cause != Cause::Closed || (needs_all && !self.has_sent) {
            self.lost.get_or_insert(endpoint::Error::Peer { peer, cause });
        }
    }

    /// Whether its plans have yet to post a receive for a message, whose source is a world rank.
    pub(super) fn expects(&self, message: Envelope, table: &Communicators) -> bool {
        let suspended = self.suspended.as_ref().map(|suspended| &suspended.0);
        [&self.task].into_iter().chain(suspended).any(|task| task.expects(message, table))
    }

    #[inline]
    pub(super) fn area(&self, area: Area) -> &[u8] {
        match area {
            Area::Values => self.task.values.as_bytes(),
            Area::Scratch => &self.scratch,
            Area::Setup => &self.setup,
        }
    }

    #[inline]
    pub(super) fn areas(&mut self) -> Areas<'_> {
        Areas([self.task.values.as_bytes_mut(), &mut self.scratch, &mut self.setup])
    }
}

impl Task {
    fn expects(&self, message: Envelope, table: &Communicators) -> bool {
        let Some(entry) = table.get(self.on) else { return false };
        let is_non_blocking = Kind::of_tag(message.tag) == Some(Kind::NonBlocking);
        let is_in = |layer| {
            entry.carrier(layer).is_some_and(|on| on.context().id() == message.context.id())
        };
        let fits = |action: &Action| match *action {
            Action::Receive { peer, tag, layer, .. } => {
                (tag == message.tag || (tag == Action::TAKEN_TAG && is_non_blocking))
                    && entry.group.world_rank(peer) == Some(message.rank)
                    && is_in(layer)
            }
            Action::Agree { .. } => is_non_blocking && is_in(Layer::Own),
            _ => false,
        };
        (self.agreement.is_some() && is_non_blocking && is_in(Layer::Own))
            || self.plan.actions()[self.next_action..].iter().any(fits)
    }
}
