//! Finds who is missing from a reduction under `han`, the default of 5.0 for a job on several hosts.
//!
//! `han` reduces within each host to a *leader*, then among the leaders with a non-blocking
//! collective, and sends the result back down. Each step has a communicator of its own, and one that
//! nobody has begun shows nothing. So this treats all of them as one tree, in which every rank but
//! the root sends once.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::group::{Group, View};
use super::wait::Wait;
use crate::ompi::collective::Kind;
use crate::ompi::observer::counts::{ROOTED, SYNCHRONIZING};
use crate::ompi::{Context, Rank};

/// One rank's part in the tree, in positions of messages.
#[derive(Default)]
struct Part {
    last_upward: u64,
    /// Its last message of any other collective, or the last result that it was sent.
    last_other: u64,
    parent: Option<Rank>,
    /// How many more reductions it has contributed to than it has had results.
    unanswered: i64,
}

pub(super) fn wait(view: &View<'_>, groups: &[Group<'_>]) -> Option<Wait> {
    let local_reductions = groups.iter().filter(|group| group.is_local());
    let latest = local_reductions.filter_map(|group| group.latest(Kind::Reduce));
    let since = latest.map(|count| count.time).max()?;
    let parts = parts(groups);
    let (entered, silent): (Vec<Rank>, Vec<Rank>) =
        parts.keys().partition(|rank| parts[rank].last_upward > parts[rank].last_other);
    let held_up: BTreeSet<_> = silent.iter().filter_map(|rank| parts[rank].parent).collect();
    let absent: Vec<_> = silent.iter().copied().filter(|rank| !held_up.contains(rank)).collect();
    let &[rank] = &absent[..] else { return None };
    // With every contribution in, it may have been an `MPI_Reduce`, which owes no result.
    let owes_result = || {
        let mut locals = parts.values().filter(|part| part.unanswered != 0).peekable();
        locals.peek().is_some()
            && locals.all(|part| part.unanswered == 1)
            && !view.job.members.iter().any(|member| member.said_goodbye)
    };
    if entered.is_empty() || (silent.len() == 1 && !owes_result()) {
        return None;
    }
    let waiting = parts.keys().copied().filter(|&other| other != rank).collect();
    let (kind, context) = (Kind::Allreduce, Context::WORLD);
    Some(Wait { kind, context, absent, is_ambiguous: false, waiting, since })
}

/// The ranks that the watch has seen in the tree.
fn parts(groups: &[Group<'_>]) -> BTreeMap<Rank, Part> {
    let mut parts = BTreeMap::<_, Part>::new();
    for group in groups.iter().filter(|group| group.context != Context::WORLD) {
        let upward = if group.is_local() { Kind::Reduce } else { Kind::NonBlocking };
        let mut used: Vec<_> = group.used(upward).filter(|((from, to), _)| from > to).collect();
        used.sort_by_key(|(_, count)| count.last);
        for ((from, to), count) in used {
            let (Some(from), Some(to)) = (group.world_rank(from), group.world_rank(to)) else {
                continue;
            };
            parts.entry(to).or_default();
            let part = parts.entry(from).or_default();
            if count.last > part.last_upward {
                (part.last_upward, part.parent) = (count.last, Some(to));
            }
            if upward == Kind::Reduce {
                part.unanswered += count.messages.cast_signed();
            }
        }
    }
    for group in groups {
        let is_local = group.is_local();
        for kind in SYNCHRONIZING.into_iter().chain(ROOTED).chain([Kind::NonBlocking]) {
            for ((from, to), count) in group.used(kind) {
                let is_result = kind == Kind::Bcast || (kind == Kind::NonBlocking && from < to);
                let ends = [Some(from), is_result.then_some(to)];
                for number in ends.into_iter().flatten() {
                    let part = group.world_rank(number).and_then(|rank| parts.get_mut(&rank));
                    let Some(part) = part.filter(|part| part.last_upward != count.last) else {
                        continue;
                    };
                    part.last_other = part.last_other.max(count.last);
                    if is_local && kind == Kind::Bcast && number == to {
                        part.unanswered -= count.messages.cast_signed();
                    }
                }
            }
        }
    }
    parts
}
