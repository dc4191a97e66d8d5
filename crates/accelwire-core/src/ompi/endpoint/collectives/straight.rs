//! A short collective with no request: its plan is kept from call to call, and is followed through
//! shared memory for as long as each action ends at once. A [`Run`](super::run::Run) does the rest.

use alloc::vec::Vec;
use core::any::TypeId;
use core::mem;

use super::Collectives;
use super::areas::Areas;
use crate::ompi::collective::{
    Action, Area, Call, Caller, Combiner, Config, Element, Form, Plan, Values,
};
use crate::ompi::endpoint::requests::{Interest, Work};
use crate::ompi::endpoint::{Endpoint, Request};
use crate::ompi::{Communicator, Envelope};
use crate::support::resize;

/// A solver's loop has a few different collectives.
const MAX_PLANS: usize = 16;

/// Beyond this, the copying hides the cost of a request.
const MAX_AREA_LEN: usize = 32 << 10;

#[derive(Default)]
pub(super) struct KeptPlans {
    plans: Vec<KeptPlan>,
    last_used: usize,
    last_replaced: usize,
    scratch: Vec<u8>,
}

struct KeptPlan {
    key: Key,
    /// With each wait's receives last, so that its actions can end one by one.
    plan: Plan,
    combiner: Option<Combiner>,
    /// If not, only a run can follow it, or say what is wrong with the call.
    is_short: bool,
}

/// All that a plan depends on.
#[derive(Clone, Copy, PartialEq)]
struct Key {
    count: usize,
    communicator: Communicator,
    element: TypeId,
    is_in_place: bool,
    call: Call<'static>,
}

impl Endpoint {
    /// As [`collective`](Self::collective), but it needs no request if it can end with no `poll`.
    /// That is so for a short blocking call through shared memory, when no request is under way.
    /// While a message has not come, it looks again if `keep_looking` says so.
    ///
    /// `None` means that `values` is the result. Otherwise the request has taken them.
    #[inline]
    pub fn collective_now<T: Element>(
        &mut self,
        communicator: Communicator,
        form: Form<'_>,
        values: &mut Vec<T>,
        mut keep_looking: impl FnMut() -> bool,
    ) -> Option<Request> {
        let (Some(plain), Some(at)) =
            (T::plain(), self.kept_plan::<T>(communicator, form, values.len()))
        else {
            return Some(self.collective(communicator, form, mem::take(values).into()));
        };
        let plan = &self.mailbox.collectives.kept.plans[at].plan;
        let [room, result] = [plan.area_len(Area::Values), plan.result_len()].map(|n| n / T::SIZE);
        if room != values.len() && resize(values, room, (plain.zeroed)()).is_none() {
            return Some(self.collective(communicator, form, mem::take(values).into()));
        }
        match self.follow(at, (plain.bytes_mut)(values), &mut keep_looking) {
            Ok(()) => values.truncate(result),
            Err(done) => return Some(self.hand_over(at, done, mem::take(values).into())),
        }
        None
    }

    /// Where the call's plan is kept, if it may be followed now.
    #[inline]
    fn kept_plan<T: Element>(
        &mut self,
        communicator: Communicator,
        form: Form<'_>,
        count: usize,
    ) -> Option<usize> {
        let Collectives { communicators, interrupted, kept, config, .. } =
            &mut self.mailbox.collectives;
        let is_quiet = self.links.shared.is_some()
            && !(self.is_closing || form.is_non_blocking || self.mailbox.requests.any_under_way())
            && interrupted.is_empty();
        let entry = communicators.live(communicator).ok().filter(|_| is_quiet)?;
        if entry.han.is_some() || entry.lost.is_some() || entry.broken.is_some() {
            return None;
        }
        let (call, is_in_place) = (without_lists(form.call)?, form.is_in_place);
        let key = Key { count, communicator, element: TypeId::of::<T>(), is_in_place, call };
        if kept.plans.get(kept.last_used).is_none_or(|plan| plan.key != key) {
            kept.find_or_make::<T>(key, config);
        }
        kept.plans[kept.last_used].is_short.then_some(kept.last_used)
    }

    /// The error is how many actions it has done.
    fn follow(
        &mut self,
        at: usize,
        values: &mut [u8],
        keep_looking: &mut dyn FnMut() -> bool,
    ) -> Result<(), usize> {
        let Self { links, peers, mailbox, .. } = self;
        let may_be_held = mailbox.holds_messages();
        let Collectives { communicators, kept, strays, .. } = &mut mailbox.collectives;
        let KeptPlan { key, plan, combiner, .. } = &kept.plans[at];
        let shared = links.shared.as_mut().ok_or(0_usize)?;
        let group = &communicators.entry(key.communicator.context()).group;
        let context = key.communicator.context().id().into();
        let envelope = |peer, tag| Some(Envelope { context, rank: group.world_rank(peer)?, tag });
        strays.note_collective();
        for (done, action) in plan.actions().iter().enumerate() {
            let areas = Areas([values, &mut kept.scratch, &mut []]);
            match *action {
                Action::Send { peer, tag, from, .. } => {
                    let (to, source) = (envelope(peer, tag).ok_or(done)?, key.communicator.rank());
                    let peer = peers.get_mut(to.rank).ok_or(done)?;
                    let (bytes, stats) = (areas.region(from), &mut mailbox.stats);
                    shared.give(peer, to, source, bytes, stats).then_some(()).ok_or(done)?;
                }
                Action::Receive { peer, tag, into, .. } => {
                    let from = envelope(peer, tag).ok_or(done)?;
                    let peer = peers.get_mut(from.rank).ok_or(done)?;
                    if may_be_held
                        && (mailbox.unexpected.has_pauses()
                            || mailbox.matcher.probe(from.into()).is_some())
                    {
                        return Err(done);
                    }
                    let (room, stats) = (|_| Some(areas.region(into)), &mut mailbox.stats);
                    shared.take(peer, from.into(), room, stats, &mut *keep_looking).ok_or(done)?;
                }
                Action::Wait => {}
                Action::Copy { from, into } => areas.copy(from, into),
                Action::Combine { from, into, swapped } => {
                    areas.combine(*combiner, from, into, swapped);
                }
                _ => return Err(done),
            }
        }
        Ok(())
    }

    /// Has a run go on from where [`follow`](Self::follow) stopped.
    #[inline(never)]
    fn hand_over(&mut self, at: usize, done: usize, values: Values) -> Request {
        let request = self.mailbox.requests.add(Work::New, Interest::Wanted);
        let collectives = &mut self.mailbox.collectives;
        let slot = collectives.vacant_run();
        let KeptPlans { plans, scratch, .. } = &collectives.kept;
        let (KeptPlan { key, plan, combiner, .. }, run) =
            (&plans[at], &mut collectives.runs[slot as usize]);
        run.take_over(key.communicator, (plan, done), *combiner, values, scratch);
        (run.request, run.kind) = (request.slot, key.call.kind());
        collectives.queue(slot);
        self.mailbox.requests.entry(request.slot).work = Work::Collective(slot);
        self.run_collectives();
        request
    }
}

impl KeptPlans {
    /// Makes `last_used` the plan for `key`.
    #[inline(never)]
    fn find_or_make<T: Element>(&mut self, key: Key, config: &Config) {
        if let Some(at) = self.plans.iter().position(|plan| plan.key == key) {
            self.last_used = at;
            return;
        } else if self.plans.len() < MAX_PLANS {
            self.last_replaced = self.plans.len();
            self.plans.push(KeptPlan {
                key,
                plan: Plan::default(),
                combiner: None,
                is_short: false,
            });
        } else {
            self.last_replaced = (self.last_replaced + 1) % MAX_PLANS;
        }
        self.last_used = self.last_replaced;
        let Key { count, communicator: on, call, is_in_place, .. } = key;
        let (kept, caller) =
            (&mut self.plans[self.last_used], Caller::new(on.rank(), on.size(), count, T::SIZE));
        kept.key = key;
        kept.combiner = call.op().and_then(|op| op.combiner::<T>(config.avx_reductions));
        kept.is_short = count <= MAX_AREA_LEN / T::SIZE
            && kept.combiner.is_some() == call.op().is_some()
            && kept.plan.rebuild(Form { is_in_place, ..call.into() }, caller, config).is_ok()
            && kept.plan.area_len(Area::Values).max(kept.plan.area_len(Area::Scratch))
                <= MAX_AREA_LEN;
        if kept.is_short {
            kept.plan.put_receives_last();
            self.scratch.resize(self.scratch.len().max(kept.plan.area_len(Area::Scratch)), 0);
        }
    }
}

/// The call, unless it has lists of counts or makes a communicator.
#[inline]
fn without_lists(call: Call<'_>) -> Option<Call<'static>> {
    Some(match call {
        Call::Barrier => Call::Barrier,
        Call::Bcast { root } => Call::Bcast { root },
        Call::Reduce { op, root } => Call::Reduce { op, root },
        Call::Allreduce { op } => Call::Allreduce { op },
        Call::Gather { root } => Call::Gather { root },
        Call::Scatter { count, root } => Call::Scatter { count, root },
        Call::Allgather => Call::Allgather,
        Call::Alltoall => Call::Alltoall,
        Call::Scan { op } => Call::Scan { op },
        Call::Exscan { op } => Call::Exscan { op },
        Call::ReduceScatterBlock { op } => Call::ReduceScatterBlock { op },
        _ => return None,
    })
}
