//! Open MPI's `han` component, which 5.0 uses where a communicator spans hosts.
//!
//! It turns a call into calls of `tuned` and `libnbc` on hidden communicators: *low* ones within each
//! host, and *up* ones across the hosts. This file makes those, after `coll_han_subcomms.c` and
//! `coll_han_topo.c`. We know the hosts, so we send what real ranks need and ignore the answers.

mod calls;
mod hosts;

use self::hosts::{Hosts, is_consecutive};
use super::builder::Builder;
use super::{Action, Area, Caller, Layer, Plan, Region};
use crate::ompi::Rank;
use crate::ompi::collective::{Component, Config, Error, Form, Kind};

/// What `han` knows of one communicator, as one of its members.
///
/// A plan depends on the calls before it, since the first ones also set `han` up.
#[derive(Clone, Debug)]
pub struct Han {
    hosts: Hosts,
    pub(super) progress: Progress,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// Whether each [`Set`] has been made.
    made: [bool; 2],
    /// A survey has found the hosts equal.
    has_surveyed: bool,
    /// A bit for each [`Kind`] that `han` has left to `tuned` for good.
    withdrawn: u32,
}

/// A [`Han`] while a plan is built, which may yet be refused.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    hosts: &'a Hosts,
    pub progress: Progress,
}

/// `han` makes its communicators in two sets, each when a call first needs it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Set {
    /// For bcast, reduce, allreduce and scatter. It has a second pair, which carries nothing.
    A,
    /// For barrier, gather and allgather.
    B,
}

/// The low and the up communicator of one call.
#[derive(Clone, Copy)]
pub(super) struct Levels<'a> {
    hosts: &'a Hosts,
    number: u8,
}

impl Han {
    /// `hosts` has a number for the host of each member, of which we are `rank`. If all share one,
    /// `han` has no part.
    pub fn new(hosts: &[u32], rank: Rank) -> Option<Self> {
        Some(Self { hosts: Hosts::new(hosts, rank.0 as usize)?, progress: Progress::default() })
    }

    /// As [`Plan::new`], for the communicator's next call.
    ///
    /// # Panics
    ///
    /// If `caller` is not the member that this was made for.
    pub fn plan<'a>(
        &mut self,
        call: impl Into<Form<'a>>,
        caller: Caller,
        config: &Config,
    ) -> Result<Plan, Error> {
        let Hosts { low, up, places, .. } = &self.hosts;
        let is_ours = [low, up].iter().all(|members| members.contains(&caller.rank.0));
        assert!(is_ours && places.len() == caller.size as usize, "{caller:?} is another member");
        let mut plan = Plan::default();
        plan.build(call.into(), caller, config, Some(self), |_| Ok(())).map(|()| plan)
    }

    /// The members of a hidden communicator, by their ranks in the caller's.
    pub(in crate::ompi) fn members(&self, layer: Layer) -> &[u32] {
        if let Layer::Low(_) = layer { &self.hosts.low } else { &self.hosts.up }
    }

    pub(super) fn view(&self) -> View<'_> {
        View { hosts: &self.hosts, progress: self.progress }
    }
}

impl Set {
    /// The numbers of its layers. Only the first is used.
    fn numbers(self) -> &'static [u8] {
        if self == Self::A { &[0, 1] } else { &[2] }
    }
}

impl<'a> Builder<'a> {
    /// Adds whatever `han` must do first, and gives its communicators if it then runs the call.
    #[inline]
    pub(super) fn han_for(&mut self, kind: Kind) -> Option<Levels<'a>> {
        let mut view = self.han.filter(|view| view.progress.withdrawn & (1 << kind as u32) == 0)?;
        if !self.commutes && matches!(kind, Kind::Reduce | Kind::Allreduce) {
            return None;
        }
        let levels = self.set_han_up(&mut view, kind);
        self.han = Some(view);
        levels
    }

    fn set_han_up(&mut self, view: &mut View<'a>, kind: Kind) -> Option<Levels<'a>> {
        let View { hosts, ref mut progress } = *view;
        let is_b = matches!(kind, Kind::Barrier | Kind::Gather | Kind::Allgather);
        let set = if is_b { Set::B } else { Set::A };
        if !progress.made[set as usize] {
            self.with_numbers(None, [hosts.low.len() as i32]).allreduce_input();
            if hosts.is_sparse {
                progress.withdrawn = u32::MAX;
                return None;
            }
            self.make_set(hosts, set);
            progress.made[set as usize] = true;
        }
        if !progress.has_surveyed && !matches!(kind, Kind::Allreduce | Kind::Barrier) {
            let first_made = if progress.made[Set::A as usize] { Set::A } else { Set::B };
            self.survey(Levels { hosts, number: first_made.numbers()[0] });
            if hosts.is_unequal {
                let is_wrapped = kind == Kind::Reduce && self.config.coll_cuda;
                progress.withdrawn |= u32::from(!is_wrapped) << kind as u32;
                return None;
            }
            progress.has_surveyed = true;
        }
        Some(Levels { hosts, number: set.numbers()[0] })
    }

    /// A `split_type` for each low communicator, a `split` for each up one, and an allgather.
    fn make_set(&mut self, hosts: &Hosts, set: Set) {
        self.need_tags();
        if self.config.component != Component::Tuned {
            self.refusal = Some(Error::Han);
        }
        for &number in set.numbers() {
            // The type and the key are both 0, and so are their negatives.
            self.with_numbers(None, [0; 6]).allreduce_input();
            self.plan.actions.push(Action::Agree { layer: Layer::Low(number) });
        }
        let (rank, place) = (self.rank as u32, hosts.places[self.rank] as i32);
        for &number in set.numbers() {
            self.with_numbers(None, [place, rank as i32]).allgather_input();
            self.plan.actions.push(Action::Agree { layer: Layer::Up(number) });
        }
        let up_rank = hosts.up.partition_point(|&member| member < rank);
        self.with_numbers(None, [(hosts.low.len() * up_rank) as i32 + place]).allgather_input();
    }

    /// The leaders find out how the members lie, and tell their hosts.
    fn survey(&mut self, levels: Levels<'_>) {
        let (hosts, low, up) = (levels.hosts, Some(levels.low()), Some(levels.up()));
        let low_size = hosts.low.len() as i32;
        if hosts.places[self.rank] == 0 {
            let has_gaps = !is_consecutive(&hosts.low);
            self.with_numbers(up, [has_gaps.into(), low_size, -low_size]).allreduce_input();
            if hosts.is_scattered && !hosts.is_unequal {
                let mut leaders = self.with_numbers(up, hosts.low.iter().map(|&rank| rank as i32));
                leaders.is_non_blocking = true;
                leaders.allgather_input();
            }
        }
        self.with_numbers(low, [hosts.is_unequal, hosts.is_scattered].map(i32::from)).bcast_input();
        if !hosts.is_unequal {
            let pairs = (0..).zip(hosts.order.chunks(hosts.low.len())).flat_map(|(index, host)| {
                let name = if hosts.is_scattered { host[0] as i32 } else { index };
                host.iter().flat_map(move |&rank| [name, rank as i32])
            });
            self.with_numbers(low, pairs).bcast_input();
        }
    }

    /// A builder whose values are these, in [`Area::Setup`], on a hidden communicator or else ours.
    fn with_numbers<'b>(
        &'b mut self,
        on: Option<(Layer, &'b [u32])>,
        numbers: impl IntoIterator<Item = i32>,
    ) -> Builder<'b> {
        const WIDTH: usize = size_of::<i32>();
        // The longest results have two numbers for each member, or six in all.
        let room = WIDTH * (2 * self.size).max(6);
        let mut inner = self.inner(on.map_or(Layer::Own, |on| on.0), on.map(|on| on.1));
        (inner.values_area, inner.scratch_start) = (Area::Setup, (Area::Setup, room));
        (inner.width, inner.count) = (WIDTH, 0);
        for value in numbers {
            let offset = inner.count * WIDTH;
            let into = inner.reserve(Region { area: Area::Setup, offset, len: WIDTH });
            inner.plan.actions.push(Action::Store { value, into });
            inner.count += 1;
        }
        inner
    }

    fn allreduce_input(mut self) {
        self.allreduce(self.input());
    }

    fn bcast_input(mut self) {
        self.bcast(self.input(), self.count, 0);
    }

    fn allgather_input(mut self) {
        self.allgather().expect("a few numbers for each rank are not too many");
    }
}

impl<'a> Levels<'a> {
    fn low(self) -> (Layer, &'a [u32]) {
        (Layer::Low(self.number), &self.hosts.low)
    }

    fn up(self) -> (Layer, &'a [u32]) {
        (Layer::Up(self.number), &self.hosts.up)
    }
}
