//! Finds who is missing from a barrier, allreduce, allgather or alltoall.
//!
//! A completed call leaves the counts *balanced*: two ranks have sent each other equally many
//! messages, or, where data goes round a ring, every rank is equally far ahead of the one at a given
//! distance. So there is no need to know where one call ends and the next begins. If the counts are
//! not balanced, we simulate the call without one rank, take its messages away, and look again.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::group::{Edge, Group, Sight};
use super::simulation::{Algorithm, Budget, Outcome};
use super::wait::Wait;
use crate::ompi::collective::{Call, Component, Kind, Op};
use crate::ompi::observer::counts::SYNCHRONIZING;

/// How many ranks a communicator may have beyond the highest that was seen.
const MOST_UNSEEN: u32 = 16;
/// Up to this size, every two ranks are tried as the absent ones too.
const MOST_FOR_TWO_ABSENT: u32 = 40;

/// The messages of one kind of collective in one communicator.
struct Balance<'a> {
    group: &'a Group<'a>,
    kind: Kind,
    /// For each linked pair, how many more the lower rank has sent than the higher.
    leads: BTreeMap<Edge, i64>,
}

/// The calls that cannot end. One that a single rank has entered has all the others as absent.
pub(super) fn waits(group: &Group<'_>, budget: &mut Budget) -> Vec<Wait> {
    // The others' completed calls may look unbalanced in a part of a communicator.
    let is_safe = |kind| matches!(kind, Kind::Barrier | Kind::Allreduce) || group.is_whole();
    let used =
        SYNCHRONIZING.into_iter().filter(|&kind| group.latest(kind).is_some() && is_safe(kind));
    let mut open: Vec<_> = used.map(|kind| Balance::new(group, kind)).collect();
    open.retain(|balance| !balance.is_balanced(&balance.leads, group.size()));
    let waits: Vec<_> = open.iter().filter_map(|open| open.simulate(budget)).collect();
    if waits.is_empty() && !group.is_reused && group.is_whole() {
        return follow_leads(group, &open, budget);
    }
    waits
}

/// For what no simulation matches: a rank that stopped inside a call, so that some others have gone
/// on to the next, or an algorithm that is not the default. A rank that has sent more than it has
/// received waits for that peer.
fn follow_leads(group: &Group<'_>, open: &[Balance<'_>], budget: &mut Budget) -> Vec<Wait> {
    let ahead: Vec<_> = open.iter().map(|open| (open, open.ahead())).collect();
    let edges = || ahead.iter().flat_map(|(_, edges)| edges);
    let waiting: BTreeSet<_> = edges().map(|edge| edge.0).collect();
    let awaited: BTreeSet<_> = edges().map(|edge| edge.1).collect();
    let is_cycle = awaited.is_subset(&waiting);
    let mut waits = Vec::new();
    for (balance, edges) in ahead.iter().filter(|(_, edges)| !edges.is_empty()) {
        let senders: BTreeSet<_> = edges.iter().map(|edge| edge.0).collect();
        let receivers = edges.iter().map(|edge| edge.1).filter(|to| !senders.contains(to));
        let mut absent = Vec::from_iter(receivers.collect::<BTreeSet<_>>());
        if !is_cycle {
            let algorithms = balance.algorithms(group.size(), budget);
            if !algorithms.iter().all(Algorithm::is_in_full_view) {
                return Vec::new();
            }
            // It may be in the call, and waiting for a message that comes before its first send.
            let may_wait = |rank| {
                let mut heard = algorithms.iter().take(1).flat_map(|first| first.first_heard(rank));
                heard.any(|from| !edges.contains(&(from, rank)))
            };
            absent.retain(|&rank| !waiting.contains(&rank) && !may_wait(rank));
        }
        if absent.len() == 1 || (is_cycle && !absent.is_empty()) {
            waits.push(group.wait(balance.kind, &absent, &Vec::from_iter(senders)));
        }
    }
    waits
}

impl<'a> Balance<'a> {
    fn new(group: &'a Group<'a>, kind: Kind) -> Self {
        let sent = |edge| group.count(edge, kind).messages.cast_signed();
        let leads = group.linked.iter().map(|&(a, b)| ((a, b), sent((a, b)) - sent((b, a))));
        Self { group, kind, leads: leads.collect() }
    }

    /// Whether completed calls of the default algorithms among `size` ranks can leave `leads`.
    fn is_balanced(&self, leads: &BTreeMap<Edge, i64>, size: u32) -> bool {
        let goes_round = |distance: u32| match self.kind {
            Kind::Allreduce => distance == 1,
            Kind::Barrier => size >= 64 && distance.is_power_of_two(),
            Kind::Alltoall => size >= 16 && distance.is_power_of_two(),
            _ => distance.is_power_of_two(),
        };
        let mut by_distance = BTreeMap::new();
        leads.iter().all(|(&(a, b), &lead)| {
            let (forward, back) = (b - a, size - (b - a));
            if !goes_round(forward) && !goes_round(back) {
                return lead == 0;
            }
            let mut agrees = |distance, lead| *by_distance.entry(distance).or_insert(lead) == lead;
            agrees(forward, lead) && agrees(back, -lead)
        })
    }

    /// The edges whose sender is further ahead than completed calls of any algorithm explain.
    fn ahead(&self) -> BTreeSet<Edge> {
        let size = self.group.size();
        let both_ways = || self.leads.iter().flat_map(|(&(a, b), &n)| [((a, b), n), ((b, a), -n)]);
        let distance = |(from, to): Edge| (size + to - from) % size;
        let mut least = BTreeMap::new();
        for (edge, lead) in both_ways() {
            let least = least.entry(distance(edge)).or_insert(lead);
            *least = lead.min(*least);
        }
        let is_ahead = |&(edge, lead): &(Edge, i64)| lead > least[&distance(edge)].max(0);
        both_ways().filter(is_ahead).map(|(edge, _)| edge).collect()
    }

    /// The smallest communicator in which the absence of some ranks explains the counts.
    fn simulate(&self, budget: &mut Budget) -> Option<Wait> {
        let known = self.group.size();
        let algorithms = self.algorithms(known, budget);
        let found = self.one_absent(&algorithms, budget);
        let found = found.or_else(|| self.one_present(&algorithms, budget));
        let found = found.or_else(|| self.two_absent(&algorithms, budget));
        let mut larger = known + 1..=known + known.min(MOST_UNSEEN);
        found.or_else(|| {
            if larger.clone().any(|size| self.is_balanced(&self.leads, size)) {
                return None;
            }
            larger.find_map(|size| self.one_absent(&self.algorithms(size, budget), budget))
        })
    }

    fn one_absent(&self, algorithms: &[Algorithm], budget: &mut Budget) -> Option<Wait> {
        let mut fits = Vec::new();
        for algorithm in algorithms {
            let is_in_full_view = algorithm.is_in_full_view();
            for rank in self.likeliest_first(algorithm.size()) {
                let Some(outcome) = algorithm.run(|other| other == rank, budget) else { break };
                if let Some(unknown) = self.fit(algorithm, &outcome, budget) {
                    fits.push((unknown, rank, outcome.waiting));
                    if is_in_full_view {
                        break;
                    }
                }
            }
            if is_in_full_view && !fits.is_empty() {
                break;
            }
        }
        let fewest_unknown = fits.iter().map(|fit| fit.0).min()?;
        fits.retain(|fit| fit.0 == fewest_unknown);
        let absent: Vec<_> = fits.iter().map(|fit| fit.1).collect();
        let mut waiting = fits.swap_remove(0).2;
        waiting.retain(|rank| !absent.contains(rank));
        let wait = self.group.wait(self.kind, &absent, &waiting);
        Some(Wait { is_ambiguous: wait.absent.len() > 1, ..wait })
    }

    fn one_present(&self, algorithms: &[Algorithm], budget: &mut Budget) -> Option<Wait> {
        let size = self.group.size();
        let rank = *self.likeliest_first(size).last()?;
        algorithms.iter().filter(|algorithm| algorithm.is_in_full_view()).find_map(|algorithm| {
            self.fit(algorithm, &algorithm.run(|other| other != rank, budget)?, budget)?;
            let absent: Vec<_> = (0..size).filter(|&other| other != rank).collect();
            Some(self.group.wait(self.kind, &absent, &[rank]))
        })
    }

    fn two_absent(&self, algorithms: &[Algorithm], budget: &mut Budget) -> Option<Wait> {
        let size =
            Some(self.group.size()).filter(|size| (4..=MOST_FOR_TWO_ABSENT).contains(size))?;
        let pairs = || (0..size).flat_map(|b| (0..b).map(move |a| [a, b]));
        let mut fits = Vec::new();
        for algorithm in algorithms.iter().filter(|algorithm| algorithm.is_in_full_view()) {
            for absent in pairs() {
                let outcome = algorithm.run(|rank| absent.contains(&rank), budget)?;
                if self.fit(algorithm, &outcome, budget).is_some() {
                    fits.push((absent, outcome.waiting));
                }
            }
        }
        let (absent, waiting) = fits.first()?;
        fits.iter().all(|fit| fit.0 == *absent).then(|| self.group.wait(self.kind, absent, waiting))
    }

    /// If the counts are completed calls and then `outcome`: how many of its edges involve a rank
    /// that has never been seen.
    fn fit(&self, algorithm: &Algorithm, outcome: &Outcome, budget: &mut Budget) -> Option<usize> {
        let used = || algorithm.edges.iter().zip(&outcome.sent).filter(|(_, sent)| **sent > 0);
        let is_possible = used().all(|(&(edge, sight), &sent)| match sight {
            Sight::Linked => self.group.count(edge, self.kind).messages >= sent,
            Sight::Unlinked => false,
            Sight::Hidden | Sight::Unknown => true,
        });
        is_possible.then(|| budget.spend(4 * self.leads.len() as u64)).flatten()?;
        let mut leads = self.leads.clone();
        for (&((from, to), _), &sent) in used() {
            if let Some(lead) = leads.get_mut(&(from.min(to), from.max(to))) {
                *lead += if from < to { -sent.cast_signed() } else { sent.cast_signed() };
            }
        }
        let unknown = used().filter(|((_, sight), _)| *sight == Sight::Unknown).count();
        self.is_balanced(&leads, algorithm.size()).then_some(unknown)
    }

    /// An absent rank has been sent more than it has sent.
    fn likeliest_first(&self, size: u32) -> Vec<u32> {
        let mut surplus = alloc::vec![0; size as usize];
        for (&(a, b), &lead) in &self.leads {
            surplus[a as usize] += lead;
            surplus[b as usize] -= lead;
        }
        let mut ranks: Vec<_> = (0..size).collect();
        ranks.sort_by_key(|&rank| surplus[rank as usize]);
        ranks
    }

    /// The algorithms that could have sent the last message. The call's own length is not on the
    /// wire: a message has all of it, one of its halves, or a share for one rank or for several.
    fn algorithms(&self, size: u32, budget: &mut Budget) -> Vec<Algorithm> {
        let length = self.group.latest(self.kind).unwrap_or_default().length.clamp(1, 1 << 32);
        let ranks = u64::from(size);
        let (call, values) = match self.kind {
            Kind::Barrier => (Call::Barrier, [(0, 1); 4]),
            Kind::Allreduce => (
                Call::Allreduce { op: Op::Sum },
                [(1, length), (length, 1), (ranks, length), (2 * ranks, length)],
            ),
            Kind::Allgather => {
                (Call::Allgather, [(1, 1), (length.div_ceil(2), 1), (length, 1), (1, 1)])
            }
            _ => (Call::Alltoall, [(ranks, length), (ranks, 4), (ranks, 4), (ranks, 4)]),
        };
        let tuned = values.into_iter().map(|values| (values, Component::Tuned));
        let mut choices: Vec<_> = tuned.chain([(values[0], Component::Basic)]).collect();
        choices.dedup();
        let mut algorithms = Vec::new();
        for (values, component) in choices {
            let algorithm = Algorithm::new(self.group, call, size, values, component, budget);
            algorithms.extend(algorithm.filter(|algorithm| !algorithms.contains(algorithm)));
        }
        algorithms
    }
}
