//! Finds who is missing from a bcast, scatter, reduce or gather.
//!
//! Each passes one message along each edge of a tree, whose root is not on the wire. Ranks run
//! ahead, so several calls can be under way. For each root we simulate the call without one rank,
//! and ask whether the edges that it reaches are exactly those that are ahead of the rest.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::group::{Edge, Group, Sight};
use super::simulation::{Algorithm, Budget};
use super::wait::Wait;
use crate::ompi::Rank;
use crate::ompi::collective::{Call, Component, Kind, Op};
use crate::ompi::observer::counts::Count;

/// What became of the last call of one kind.
pub(super) enum Verdict {
    Complete,
    Stuck(Wait),
    /// It fits no default algorithm, or too little of it is in view.
    Unknown,
}

/// Whether a synchronizing collective lies between the latest edges and all the others.
enum Apart {
    Surely,
    /// With how many other messages lie between. A collective makes a wide gap.
    Likely(u64),
    No,
}

struct Trees<'a> {
    group: &'a Group<'a>,
    kind: Kind,
    /// The edges that have carried it, the latest first.
    used: Vec<(Edge, Count)>,
}

pub(super) fn is_downward(kind: Kind) -> bool {
    matches!(kind, Kind::Bcast | Kind::Scatter)
}

pub(super) fn verdict(group: &Group<'_>, kind: Kind, budget: &mut Budget) -> Verdict {
    let mut trees = Trees { group, kind, used: group.used(kind).collect() };
    trees.used.sort_by_key(|(_, count)| Reverse(count.last));
    if trees.used.is_empty() {
        return Verdict::Complete;
    }
    if !group.is_whole() {
        return Verdict::Unknown;
    }
    // A completed call sends one message for every rank but the root, or three in a `linear_sync`.
    let messages: u64 = trees.used.iter().map(|(_, count)| count.messages).sum();
    let adds_up = messages.is_multiple_of(u64::from(group.size().max(2) - 1));
    let (mut seems_complete, mut seems_stuck, mut widest_gap) = (false, None, 0);
    for root in trees.roots() {
        for algorithm in trees.algorithms(root, budget) {
            let Some(whole) = algorithm.run(|_| false, budget) else { break };
            if trees.fits_by_count(&algorithm, &whole.sent) {
                return Verdict::Complete;
            }
            seems_complete |= trees.fit_by_time(&algorithm, &whole.sent).is_some();
            if !algorithm.is_in_full_view() || (adds_up && !trees.has_only_used(&algorithm)) {
                continue;
            }
            for rank in 0..algorithm.size() {
                let Some(outcome) = algorithm.run(|other| other == rank, budget) else { break };
                let wait = || group.wait(kind, &[rank], &outcome.waiting);
                match trees.fit_by_time(&algorithm, &outcome.sent).filter(|_| !adds_up) {
                    _ if outcome.waiting.is_empty() => {}
                    _ if trees.fits_by_count(&algorithm, &outcome.sent) => {
                        return Verdict::Stuck(wait());
                    }
                    Some(Apart::Surely) => return Verdict::Stuck(wait()),
                    Some(Apart::Likely(gap)) if gap > widest_gap => {
                        (seems_stuck, widest_gap) = (Some(wait()), gap)
                    }
                    _ => {}
                }
            }
        }
        if seems_complete && adds_up {
            break;
        }
    }
    match seems_stuck {
        _ if seems_complete => Verdict::Complete,
        // With no steps left, the root that would have shown it complete may not have been tried.
        Some(wait) if budget.0 > 0 => Verdict::Stuck(wait),
        _ => Verdict::Unknown,
    }
}

impl Trees<'_> {
    /// The root of a last call is at the top of the latest edges, or else has not been reached.
    fn roots(&self) -> Vec<u32> {
        let mut parents = BTreeMap::new();
        for &((from, to), _) in self.used.iter().rev() {
            let (parent, child) = if is_downward(self.kind) { (from, to) } else { (to, from) };
            parents.insert(child, parent);
        }
        let ((from, to), _) = self.used[0];
        let latest = if is_downward(self.kind) { from } else { to };
        let above = core::iter::successors(Some(latest), |child| parents.get(child).copied());
        let mut roots: Vec<_> = above.take(parents.len() + 1).collect();
        roots.reverse();
        if !is_downward(self.kind) {
            roots.extend(0..self.group.size());
        }
        let mut seen = alloc::collections::BTreeSet::new();
        roots.retain(|&root| seen.insert(root));
        roots
    }

    /// A scatter's or a gather's message has the shares of a whole subtree.
    fn algorithms(&self, root: u32, budget: &mut Budget) -> Vec<Algorithm> {
        let (root, size) = (Rank(root), self.group.size());
        let recent = self.used.iter().take(size as usize - 1).map(|(_, count)| count.length);
        let length = self.used[0].1.length.clamp(1, 1 << 32);
        let share = recent.filter(|&length| length > 0).min().unwrap_or(1).min(length);
        let (call, values) = match self.kind {
            Kind::Bcast => (Call::Bcast { root }, (1, length)),
            Kind::Reduce => (Call::Reduce { op: Op::Sum, root }, (1, length)),
            Kind::Gather => (Call::Gather { root }, (1, share)),
            _ => (Call::Scatter { count: 1, root }, (size.into(), share)),
        };
        let plan = |component| Algorithm::new(self.group, call, size, values, component, budget);
        let mut algorithms: Vec<_> =
            [Component::Tuned, Component::Basic].into_iter().filter_map(plan).collect();
        algorithms.dedup();
        algorithms
    }

    fn has_only_used(&self, algorithm: &Algorithm) -> bool {
        let used = algorithm
            .edges
            .iter()
            .filter(|(edge, _)| self.group.count(*edge, self.kind).messages > 0);
        used.count() == self.used.len()
    }

    /// For a job that always uses this tree: the edges with `sent` messages have all had one number
    /// of calls, and the tree's other edges a lower one.
    fn fits_by_count(&self, algorithm: &Algorithm, sent: &[u64]) -> bool {
        let (mut ahead, mut behind, mut in_tree) = (None, None, 0);
        for (&(edge, sight), &sent) in algorithm.edges.iter().zip(sent) {
            if matches!(sight, Sight::Linked | Sight::Unlinked) {
                let messages = self.group.count(edge, self.kind).messages;
                let (level, calls) = match messages.checked_div(sent) {
                    Some(calls) => (&mut ahead, calls),
                    None => (&mut behind, messages),
                };
                if *level.get_or_insert(calls) != calls {
                    return false;
                }
                in_tree += usize::from(messages > 0);
            }
        }
        in_tree == self.used.len() && ahead > behind.or(Some(0))
    }

    /// For a job that has used other trees before: the edges with `sent` messages are the latest.
    fn fit_by_time(&self, algorithm: &Algorithm, sent: &[u64]) -> Option<Apart> {
        let reached = algorithm.edges.iter().zip(sent).filter(|(_, sent)| **sent > 0);
        let seen =
            reached.filter(|((_, sight), _)| matches!(sight, Sight::Linked | Sight::Unlinked));
        let counts: Vec<_> =
            seen.map(|(&(edge, _), _)| self.group.count(edge, self.kind)).collect();
        let earlier = self.used.get(counts.len()).map(|&(_, count)| count).unwrap_or_default();
        let gap = counts
            .iter()
            .map(|count| count.last)
            .min()?
            .checked_sub(earlier.last)
            .filter(|&gap| gap > 0)?;
        Some(match counts.iter().map(|count| count.after_sync).min()? {
            sync if sync >= earlier.last => Apart::Surely,
            _ if counts.iter().any(|count| count.after_sync > earlier.after_sync) => {
                Apart::Likely(gap)
            }
            _ => Apart::No,
        })
    }
}
