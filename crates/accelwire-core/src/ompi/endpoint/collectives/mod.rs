//! Runs collectives, by turning their plans into ordinary sends and receives.
//!
//! This part owns the communicators and each collective's memory, which it *lends* to the transfers.
//! It calls nothing else in the endpoint: it gives [`Command`]s, and is told when a transfer ends.

mod areas;
mod calls;
mod joint;
mod run;
mod straight;
mod strays;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use self::run::{Phase, Progress, Run, Transfer};
use self::straight::KeptPlans;
pub use self::strays::Stray;
use self::strays::StrayWatch;
use super::requests::{Slot, Work};
use super::{Cause, Request};
use crate::ompi::collective::{Call, Config, Error, Form, Kind, Release, Values};
use crate::ompi::communicator::{Agreement, Communicators, Next};
use crate::ompi::{Communicator, Context, Envelope, Rank};

pub(super) struct Collectives {
    pub communicators: Communicators,
    pub strays: StrayWatch,
    config: Config,
    runs: Vec<Run>,
    unused: Vec<u32>,
    kept: KeptPlans,
    /// The slots of the runs that may be able to go on.
    woken: VecDeque<u32>,
    /// The collectives whose wait was cut short, oldest first. Each blocks its communicator.
    interrupted: Vec<(Request, Communicator, Kind)>,
}

/// The result of a collective.
pub(super) struct Collected {
    /// `None` if it was refused.
    pub communicator: Option<Communicator>,
    pub kind: Kind,
    pub values: Values,
    pub result: Result<Option<Communicator>, Error>,
}

/// The region of a collective's memory that one of its transfers reads or fills.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    slot: u32,
    transfer: u32,
    pub len: usize,
}

/// What a collective needs from the endpoint. Ranks in envelopes are the world's.
enum Command {
    Send {
        to: Envelope,
        source: Rank,
        loan: Loan,
    },
    Receive {
        from: Envelope,
        loan: Loan,
    },
    Cancel(Request),
    /// The run in that slot must go on without the memory that its caller has shared.
    Detach(u32),
    AdvanceJoint(u32),
    RestartContext(Context),
    End(Slot, Collected),
}

/// What a caller asks for.
struct Start<'a> {
    request: Slot,
    communicator: Communicator,
    form: Form<'a>,
}

impl Collectives {
    pub(super) fn new(rank: Rank, size: u32, config: &Config) -> Self {
        Self {
            communicators: Communicators::new(rank, size, config),
            strays: StrayWatch::new(config.stray_timeout),
            config: config.clone(),
            runs: Vec::new(),
            unused: Vec::new(),
            kept: KeptPlans::default(),
            woken: VecDeque::new(),
            interrupted: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(super) fn unknown_release(&self) -> Option<Release> {
        Some(self.config.release).filter(|release| release.is_newer_than_known())
    }

    /// Whether none is queued or running.
    pub(super) fn is_idle(&self) -> bool {
        self.runs.iter().all(|run| matches!(run.phase, Phase::Unused | Phase::Draining))
    }

    /// Makes a collective's communicator refuse new ones until it is [`resumed`](Self::resumed).
    pub(super) fn interrupt(&mut self, request: Request, work: &Work) {
        let (communicator, kind) = match *work {
            Work::Collected(Collected { communicator: Some(communicator), kind, .. }) => {
                (communicator, kind)
            }
            Work::Collective(slot) => {
                let run = &self.runs[slot as usize];
                (self.communicators.entry(run.context).handle, run.kind)
            }
            _ => return,
        };
        if let Err(at) = self.interrupted.binary_search_by_key(&request, |entry| entry.0) {
            self.interrupted.insert(at, (request, communicator, kind));
        }
    }

    #[inline]
    pub(super) fn resumed(&mut self, request: Request) {
        self.interrupted.retain(|entry| entry.0 != request);
    }

    #[inline]
    pub(super) fn bytes(&self, loan: Loan) -> &[u8] {
        let run = &self.runs[loan.slot as usize];
        let region = run.transfers[loan.transfer as usize].region;
        &run.area(region.area)[region.range()]
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self, loan: Loan) -> &mut [u8] {
        let run = &mut self.runs[loan.slot as usize];
        let region = run.transfers[loan.transfer as usize].region;
        run.areas().region(region)
    }

    /// `result` has the length of the message.
    #[inline]
    pub(super) fn end_transfer(&mut self, loan: Loan, result: Result<u64, super::Error>) {
        if self.runs[loan.slot as usize].end_transfer(loan.transfer as usize, result) {
            self.wake(loan.slot);
        }
    }

    pub(super) fn lose_peer(&mut self, peer: Rank, cause: Cause) {
        for entry in self.communicators.with_member(peer) {
            entry.lost.get_or_insert((peer, cause));
        }
        for slot in 0..self.runs.len() {
            let run = &mut self.runs[slot];
            if run.is_active()
                && self.communicators.entry(run.context).group.own_rank(peer).is_some()
            {
                run.lose_member(peer, cause);
                if run.phase == Phase::Running {
                    self.wake(slot as u32);
                }
            }
        }
    }

    /// Queues a collective and gives its slot. If it is refused, it leaves `values` as they were.
    fn start(&mut self, start: Start<'_>, values: &mut Values) -> Result<u32, Error> {
        let slot = self.vacant_run();
        mem::swap(&mut self.runs[slot as usize].task.values, values);
        self.fill(slot, start).map(|()| slot).inspect_err(|_| {
            *values = self.runs[slot as usize].take_values();
            self.release(slot);
        })
    }

    fn vacant_run(&mut self) -> u32 {
        self.unused.pop().unwrap_or_else(|| {
            self.runs.push(Run::new());
            self.runs.len() as u32 - 1
        })
    }

    fn fill(&mut self, slot: u32, start: Start<'_>) -> Result<(), Error> {
        let Start { request, communicator, form } = start;
        let (run, entry) = (&mut self.runs[slot as usize], self.communicators.live(communicator)?);
        if let Some(&(_, _, kind)) = self.interrupted.iter().find(|entry| entry.1 == communicator) {
            return Err(Error::Interrupted { kind });
        }
        let agreement = Agreement::for_call(form.call, (communicator, &entry.group), &self.config)?;
        run.plan(form, entry, &self.config)?;
        run.is_non_blocking = form.is_non_blocking && agreement.is_none();
        (run.request, run.kind, run.context) = (request, form.call.kind(), run.task.on);
        if agreement.is_some() {
            run.untouched = Some(mem::replace(&mut run.task.values, Vec::<i32>::new().into()));
            run.task.agreement = agreement;
        }
        // `han` needs its communicator's plans in order, so a split's first cannot wait its turn.
        if matches!(form.call, Call::Split { .. } | Call::SplitByHost { .. }) {
            self.plan_agreement(slot)?;
        }
        self.queue(slot);
        Ok(())
    }

    fn queue(&mut self, slot: u32) {
        let run = &mut self.runs[slot as usize];
        let (context, entry) = (run.context, self.communicators.entry(run.context));
        run.phase = Phase::Queued;
        if let Some((peer, cause)) = entry.lost {
            run.lose_member(peer, cause);
        }
        entry.unfinished += 1;
        entry.queue.push_back(slot);
        self.strays.note_collective();
        self.run_next(context);
    }

    /// Begins a communicator's collectives, up to its first blocking one.
    ///
    /// Each takes its tag as it begins. Runs go on in the order that they were woken, so the tags
    /// are in the order of the calls.
    fn run_next(&mut self, context: Context) {
        loop {
            let entry = self.communicators.entry(context);
            let Some(&slot) = entry.queue.front() else { return };
            let run = &mut self.runs[slot as usize];
            if run.phase != Phase::Queued {
                return;
            }
            (run.phase, run.failure) = (Phase::Running, entry.broken.clone());
            if run.is_non_blocking {
                entry.queue.pop_front();
            }
            self.wake(slot);
        }
    }

    #[inline]
    fn wake(&mut self, slot: u32) {
        if !mem::replace(&mut self.runs[slot as usize].is_woken, true) {
            self.woken.push_back(slot);
        }
    }

    #[inline]
    fn next_command(&mut self) -> Option<Command> {
        loop {
            let slot = *self.woken.front()?;
            if let Some(command) = self.advance(slot) {
                return Some(command);
            }
            self.woken.pop_front();
            self.runs[slot as usize].is_woken = false;
        }
    }

    /// Notes the request of a transfer that a command has started.
    #[inline]
    fn started(&mut self, loan: Loan, request: Request) {
        let transfer = &mut self.runs[loan.slot as usize].transfers[loan.transfer as usize];
        transfer.request = (!transfer.has_ended).then_some(request);
    }

    #[inline]
    fn advance(&mut self, slot: u32) -> Option<Command> {
        loop {
            let run = &mut self.runs[slot as usize];
            if run.phase != Phase::Running {
                if run.phase == Phase::Draining && run.unfinished == 0 {
                    self.release(slot);
                }
                return None;
            }
            let command = match run.advance(&mut self.communicators, &self.config) {
                Progress::Waiting => return None,
                Progress::Joint => Some(Command::AdvanceJoint(slot)),
                Progress::Transfer => {
                    let at = run.transfers.len() - 1;
                    let transfer @ &Transfer { source, .. } = &run.transfers[at];
                    let loan = Loan { slot, transfer: at as u32, len: transfer.region.len };
                    Some(if transfer.is_send {
                        Command::Send { to: transfer.envelope, source, loan }
                    } else {
                        Command::Receive { from: transfer.envelope, loan }
                    })
                }
                Progress::PlanDone if run.task.agreement.is_some() => {
                    self.advance_cid_allocation(slot)
                }
                Progress::PlanDone => {
                    let result = run.task.values.unpack().map(|()| None);
                    Some(self.end(slot, result))
                }
                Progress::Failed => Some(self.cancel_and_fail(slot)),
            };
            if command.is_some() {
                return command;
            }
        }
    }

    /// Gives the making of a communicator its next plan, or ends it.
    fn advance_cid_allocation(&mut self, slot: u32) -> Option<Command> {
        let next = self.plan_agreement(slot);
        let run = &mut self.runs[slot as usize];
        match (next, run.suspended.take()) {
            (Ok(Next::Done(made)), None) => return Some(self.end(slot, Ok(made))),
            (Ok(Next::Done(made)), Some(suspended)) => {
                let (task, layer) = *suspended;
                self.communicators.entry(task.on).hidden.extend(made.map(|made| (layer, made)));
                run.task = task;
            }
            (Ok(Next::Run { fresh, .. }), suspended) => {
                run.suspended = suspended;
                return fresh.map(Command::RestartContext);
            }
            // All ranks find this out together, so no message is left over.
            (Err(Error::NoContext), None) => {
                run.task.agreement.as_mut()?.give_up(&mut self.communicators);
                return Some(self.end(slot, Err(Error::NoContext)));
            }
            (Err(error), suspended) => (run.failure, run.suspended) = (Some(error), suspended),
        }
        None
    }

    fn plan_agreement(&mut self, slot: u32) -> Result<Next, Error> {
        let parent = self.runs[slot as usize].task.on;
        let is_rival = |run: &&Run| {
            run.phase == Phase::Running && run.task.agreement.is_some() && run.task.on < parent
        };
        let rivals = self.runs.iter().filter(is_rival).count();
        let Self { runs, communicators, config, .. } = self;
        let run = &mut runs[slot as usize];
        let (agreement, values) = (run.task.agreement.as_mut(), run.task.values.get_mut::<i32>());
        let (agreement, values) = agreement.zip(values).expect("it is making a communicator");
        let next = agreement.advance(values, rivals, communicators, config)?;
        if let Next::Run { on, form, .. } = next {
            run.plan(form, communicators.entry(on), config)?;
        }
        Ok(next)
    }

    /// Cancels a failed run's receives, one at a time, and then ends it.
    #[cold]
    fn cancel_and_fail(&mut self, slot: u32) -> Command {
        let run = &mut self.runs[slot as usize];
        let mut receives = run.transfers.iter_mut().filter(|transfer| !transfer.is_send);
        if let Some(request) = receives.find_map(|transfer| transfer.request.take()) {
            return Command::Cancel(request);
        } else if run.unfinished > 0 && run.callers_task().values.is_shared() {
            return Command::Detach(slot);
        }
        let error = run.failure.take().expect("it has failed");
        let broken = || Error::Broken { kind: run.kind, cause: Box::new(error.clone()) };
        self.communicators.entry(run.context).broken.get_or_insert_with(broken);
        let suspended = run.suspended.as_mut().map(|suspended| &mut suspended.0);
        for task in [&mut run.task].into_iter().chain(suspended) {
            task.agreement
                .iter_mut()
                .for_each(|agreement| agreement.give_up(&mut self.communicators));
        }
        self.end(slot, Err(error))
    }

    fn end(&mut self, slot: u32, result: Result<Option<Communicator>, Error>) -> Command {
        let run = &mut self.runs[slot as usize];
        let values = run.take_values();
        let (request, kind, context) = (run.request, run.kind, run.context);
        run.phase = Phase::Draining;
        let entry = self.communicators.entry(context);
        let communicator = Some(entry.handle);
        if !run.is_non_blocking {
            entry.queue.pop_front();
        }
        entry.unfinished -= 1;
        self.strays.note_collective();
        self.run_next(context);
        Command::End(request, Collected { communicator, kind, values, result })
    }

    fn release(&mut self, slot: u32) {
        self.runs[slot as usize].reset(self.config.max_kept_bytes);
        self.unused.push(slot);
    }

    /// The run that a collective waits for: its own, or the one that it is queued behind.
    fn awaited(&self, slot: u32) -> Option<&Run> {
        let run = &self.runs[slot as usize];
        let first = match run.phase {
            Phase::Running => return Some(run),
            Phase::Queued => *self.communicators.get(run.context)?.queue.front()?,
            Phase::Unused | Phase::Draining => return None,
        };
        Some(&self.runs[first as usize])
    }

    /// Whether a collective that has been started will receive this message.
    fn expects(&self, message: Envelope) -> bool {
        self.runs.iter().any(|run| run.is_active() && run.expects(message, &self.communicators))
    }
}
