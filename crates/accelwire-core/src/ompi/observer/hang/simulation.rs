//! Runs every rank's [`Plan`] for one collective, to see how far it gets without some of them.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use super::group::{Edge, Group, Sight};
use crate::ompi::Rank;
use crate::ompi::collective::{Action, Call, Caller, Component, Config, Plan};

/// The most steps of all ranks together in one collective, which bounds the memory.
const MOST_STEPS: usize = 1 << 23;
/// Planning a step costs about as much as running this many.
const PLANNING_COST: u64 = 8;

/// How many more steps may be spent. When they run out, an analysis finds nothing further.
pub(super) struct Budget(pub u64);

/// The sends and receives of one collective, without lengths or data.
#[derive(PartialEq)]
pub(super) struct Algorithm {
    /// By rank.
    scripts: Vec<Vec<Step>>,
    pub edges: Vec<(Edge, Sight)>,
    steps: u64,
}

/// A send or a receive names an index into `edges`.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Send(u32),
    /// With how many messages must have taken that edge by the time it ends.
    Receive(u32, u32),
    Wait,
}

/// Where a collective comes to rest.
pub(super) struct Outcome {
    /// How many messages took each of the algorithm's `edges`.
    pub sent: Vec<u64>,
    /// The ranks that entered and cannot finish.
    pub waiting: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    next: usize,
    /// The steps before this one have ended.
    ended: usize,
    is_dialing: bool,
}

impl Budget {
    pub(super) fn spend(&mut self, steps: u64) -> Option<()> {
        let left = self.0.checked_sub(steps);
        self.0 = left.unwrap_or(0);
        left.map(drop)
    }
}

impl Algorithm {
    /// The one that `size` ranks choose for `count` values of `width` bytes each. It is `None` if
    /// they build the call from others, whose messages have other tags.
    pub(super) fn new(
        group: &Group<'_>,
        call: Call<'_>,
        size: u32,
        (count, width): (u64, u64),
        component: Component,
        budget: &mut Budget,
    ) -> Option<Self> {
        let (count, width) = (count.try_into().ok()?, width.try_into().ok()?);
        let config = Config { component, ..Config::default() };
        let mut algorithm = Self { scripts: Vec::new(), edges: Vec::new(), steps: 0 };
        // Each edge's index, and the receives on it so far.
        let (mut plan, mut known) = (Plan::default(), BTreeMap::new());
        for rank in 0..size {
            plan.rebuild(call, Caller::new(Rank(rank), size, count, width), &config).ok()?;
            budget.spend(PLANNING_COST * (1 + plan.actions().len() as u64))?;
            let mut script = Vec::new();
            for action in plan.actions() {
                let (edge, tag) = match *action {
                    Action::Send { peer, tag, .. } => ((rank, peer.0), tag),
                    Action::Receive { peer, tag, .. } => ((peer.0, rank), tag),
                    Action::Wait => {
                        script.push(Step::Wait);
                        continue;
                    }
                    _ => continue,
                };
                call.kind().tag().filter(|&own| own == tag)?;
                let (index, receives) = known.entry(edge).or_insert_with(|| {
                    algorithm.edges.push((edge, group.sight(edge)));
                    (algorithm.edges.len() as u32 - 1, 0)
                });
                *receives += u32::from(edge.1 == rank);
                let is_send = edge.0 == rank;
                script.push(if is_send {
                    Step::Send(*index)
                } else {
                    Step::Receive(*index, *receives)
                });
            }
            algorithm.steps += script.len() as u64;
            algorithm.scripts.push(script);
            if algorithm.steps > MOST_STEPS as u64 {
                return None;
            }
        }
        Some(algorithm)
    }

    pub(super) fn size(&self) -> u32 {
        self.scripts.len() as u32
    }

    /// Whether the watch would see each of its messages.
    pub(super) fn is_in_full_view(&self) -> bool {
        self.edges.iter().all(|(_, sight)| matches!(sight, Sight::Linked | Sight::Unlinked))
    }

    /// The ranks that `rank` hears from before it sends anything.
    pub(super) fn first_heard(&self, rank: u32) -> Vec<u32> {
        let script = self.scripts.get(rank as usize).map_or(&[][..], Vec::as_slice);
        let rounds = script.split(|step| *step == Step::Wait);
        let silent =
            rounds.take_while(|round| !round.iter().any(|step| matches!(step, Step::Send(_))));
        let sender = |step: &Step| match *step {
            Step::Receive(edge, _) => Some(self.edges[edge as usize].0.0),
            _ => None,
        };
        silent.flatten().filter_map(sender).collect()
    }

    /// Lets every rank but the absent ones go as far as it can.
    pub(super) fn run(
        &self,
        is_absent: impl Fn(u32) -> bool,
        budget: &mut Budget,
    ) -> Option<Outcome> {
        budget.spend(self.steps + u64::from(self.size()))?;
        let mut sent = vec![0; self.edges.len()];
        let mut progress = vec![Progress::default(); self.scripts.len()];
        let mut runnable: Vec<_> = (0..self.size()).filter(|&rank| !is_absent(rank)).collect();
        while let Some(rank) = runnable.pop() {
            let (script, at) = (&self.scripts[rank as usize], &mut progress[rank as usize]);
            while let Some(&step) = script.get(at.next) {
                if let Step::Send(edge) = step {
                    let ((_, to), sight) = self.edges[edge as usize];
                    // A first send waits for a hello, which a rank outside MPI does not answer.
                    if is_absent(to) && matches!(sight, Sight::Unlinked | Sight::Unknown) {
                        at.is_dialing = true;
                    } else {
                        sent[edge as usize] += 1;
                        runnable.extend((!is_absent(to)).then_some(to));
                    }
                } else if step == Step::Wait {
                    let has_ended = |step: &&Step| match **step {
                        Step::Receive(edge, needed) => sent[edge as usize] >= needed.into(),
                        _ => true,
                    };
                    at.ended += script[at.ended..at.next].iter().take_while(has_ended).count();
                    if at.ended < at.next || at.is_dialing {
                        break;
                    }
                }
                at.next += 1;
            }
        }
        let is_waiting = |&rank: &u32| {
            !is_absent(rank) && progress[rank as usize].next < self.scripts[rank as usize].len()
        };
        Some(Outcome { waiting: (0..self.size()).filter(is_waiting).collect(), sent })
    }
}
