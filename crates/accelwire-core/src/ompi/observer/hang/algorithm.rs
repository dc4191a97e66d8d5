//! Every rank's [`Plan`] for one collective, to tell from the messages so far whose turn it is.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::group::{Edge, Group};
use super::wait::Reading;
use crate::ompi::Rank;
use crate::ompi::collective::{Action, Call, Caller, Component, Config, Plan};

/// The most steps of all ranks together in one collective, which bounds the memory.
const MOST_STEPS: usize = 1 << 23;
/// Planning a step costs about as much as this many of any other.
const PLANNING_COST: u64 = 8;

/// How many more steps may be spent. Once they have run out, no rank is named.
pub(super) struct Budget(pub u64);

/// The sends and receives of one collective, without lengths or data.
#[derive(PartialEq)]
pub(super) struct Algorithm {
    /// By rank.
    scripts: Vec<Vec<Step>>,
    /// How many messages each edge carries.
    pub edges: BTreeMap<Edge, u64>,
}

/// A send or a receive names its peer, and which message on that edge it is, from 1.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Send(u32, u32),
    Receive(u32, u32),
    Wait,
}

impl Budget {
    pub(super) fn spend(&mut self, steps: u64) -> Option<()> {
        self.0 = self.0.saturating_sub(steps);
        (self.0 > 0).then_some(())
    }
}

impl Algorithm {
    /// Those that `size` ranks may choose for `call`: `tuned`'s for each count and width of `values`,
    /// and then `basic`'s.
    pub(super) fn candidates(
        call: Call<'_>,
        size: u32,
        values: &[(u64, u64)],
        budget: &mut Budget,
    ) -> Vec<Self> {
        let tuned = values.iter().map(|&values| (values, Component::Tuned));
        let mut all = Vec::new();
        for (values, component) in tuned.chain([(values[0], Component::Basic)]) {
            all.extend(
                Self::new(call, size, values, component, budget).filter(|new| !all.contains(new)),
            );
        }
        all
    }

    /// It is `None` if the ranks build the call from others, whose messages have other tags.
    fn new(
        call: Call<'_>,
        size: u32,
        (count, width): (u64, u64),
        component: Component,
        budget: &mut Budget,
    ) -> Option<Self> {
        let (count, width) = (count.try_into().ok()?, width.try_into().ok()?);
        let config = Config { component, ..Config::default() };
        let mut algorithm = Self { scripts: Vec::new(), edges: BTreeMap::new() };
        let (mut plan, mut steps) = (Plan::default(), 0);
        for rank in 0..size {
            plan.rebuild(call, Caller::new(Rank(rank), size, count, width), &config).ok()?;
            budget.spend(PLANNING_COST * (1 + plan.actions().len() as u64))?;
            let (mut script, mut received) = (Vec::new(), BTreeMap::new());
            for action in plan.actions() {
                script.push(match *action {
                    Action::Send { tag, .. } if call.kind().tag() != Some(tag) => return None,
                    Action::Send { peer: Rank(to), .. } => {
                        Step::Send(to, next(algorithm.edges.entry((rank, to)).or_default()))
                    }
                    Action::Receive { peer: Rank(from), .. } => {
                        Step::Receive(from, next(received.entry(from).or_default()))
                    }
                    Action::Wait => Step::Wait,
                    _ => continue,
                });
            }
            steps += script.len();
            if steps > MOST_STEPS {
                return None;
            }
            algorithm.scripts.push(script);
        }
        Some(algorithm)
    }

    /// The ranks that `rank` hears from before it sends anything.
    pub(super) fn first_heard(&self, rank: u32) -> impl Iterator<Item = u32> {
        let rounds = self.scripts[rank as usize].split(|step| *step == Step::Wait);
        let silent =
            rounds.take_while(|round| !round.iter().any(|step| matches!(step, Step::Send(..))));
        silent.flatten().filter_map(|step| match *step {
            Step::Receive(from, _) => Some(from),
            _ => None,
        })
    }

    /// Where the call stands once each edge has carried `sent` messages, if it can come to that.
    pub(super) fn replay(&self, group: &Group<'_>, sent: impl Fn(Edge) -> u64) -> Option<Reading> {
        let (mut absent, mut held) = (Vec::new(), Vec::new());
        for (rank, script) in (0..).zip(&self.scripts) {
            let (mut lacks_message, mut is_blocked, mut owes_message) = (false, false, false);
            for &step in script {
                match step {
                    Step::Send(to, nth) if sent((rank, to)) < nth.into() => {
                        owes_message |= !is_blocked
                    }
                    Step::Send(..) if is_blocked => return None,
                    Step::Send(..) => {}
                    Step::Receive(from, nth) => lacks_message |= sent((from, rank)) < nth.into(),
                    Step::Wait => is_blocked = lacks_message,
                }
            }
            if owes_message {
                absent.push(rank);
            } else if lacks_message {
                held.push(rank);
            }
        }
        Some(Reading { absent: group.world_ranks(absent), held: group.world_ranks(held) })
    }
}

fn next(count: &mut u64) -> u32 {
    *count += 1;
    *count as u32
}
