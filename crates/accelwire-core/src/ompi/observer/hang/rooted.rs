//! Finds a bcast, scatter, reduce or gather that has not ended.
//!
//! Each passes one message along each edge of a tree, whose root is not on the wire. So completed
//! calls leave a multiple of one less than the size, and the remainder, if any, are the latest
//! messages. Every root and algorithm that can have sent just those gives a reading.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::algorithm::{Algorithm, Budget};
use super::group::{Edge, Group};
use super::wait::{Ranks, Wait};
use crate::ompi::Rank;
use crate::ompi::collective::{Call, Kind, Op};
use crate::ompi::observer::counts::Count;

/// A gather of shares this long first sends each rank an empty message.
const LONG_SHARE: u64 = 1 << 20;

pub(super) fn is_downward(kind: Kind) -> bool {
    matches!(kind, Kind::Bcast | Kind::Scatter)
}

pub(super) fn messages(used: &[(Edge, Count)]) -> u64 {
    used.iter().map(|(_, count)| count.messages).sum()
}

pub(super) fn wait<'w>(group: &Group<'_>, kind: Kind, budget: &mut Budget) -> Option<Wait<'w>> {
    let (used, edges) = (group.used(kind), group.size() as usize - 1);
    let latest = used.first()?.1;
    let remainder = (messages(&used) % edges as u64) as usize;
    let leaves_whole_calls = are_whole_calls(kind, &used, remainder, edges as u64);
    let is_doubtful = group.has_moved_on(latest.last);
    let may_be_whole = remainder == 0 && leaves_whole_calls;
    if may_be_whole && (is_doubtful || used.len() > 2 * edges) {
        return None;
    }
    let last_edges: BTreeMap<_, _> =
        used.iter().take(remainder).map(|&(edge, _)| (edge, 1)).collect();
    let roots: BTreeSet<_> = match is_downward(kind) {
        true => used.iter().map(|((from, _), _)| *from).collect(),
        false => (0..group.size()).collect(),
    };
    let (mut readings, mut senders) = (Vec::new(), Ranks::new());
    for root in roots.into_iter().filter(|_| group.is_known()) {
        for algorithm in algorithms(kind, root, group.size(), &used, budget) {
            let by_counts = beyond_whole_calls(group, kind, &algorithm, &used);
            let is_last_call = may_be_whole
                && used.iter().take(edges).all(|(edge, _)| algorithm.edges.contains_key(edge));
            if by_counts.as_ref().map_or(is_last_call, BTreeMap::is_empty) {
                return None;
            }
            let has_last_edges = remainder > 0
                && leaves_whole_calls
                && last_edges.keys().all(|edge| algorithm.edges.contains_key(edge));
            let Some(sent) = by_counts.as_ref().or(has_last_edges.then_some(&last_edges)) else {
                continue;
            };
            let reading = algorithm.replay(group, |edge| sent.get(&edge).copied().unwrap_or(0));
            if let Some(reading) =
                reading.filter(|new| !new.absent.is_empty() && !readings.contains(new))
            {
                readings.push(reading);
                senders.extend(group.world_ranks(sent.keys().map(|edge| edge.0)));
            }
        }
    }
    // Other algorithms than trees leave a remainder for good.
    if readings.is_empty() && is_doubtful {
        return None;
    }
    Some(Wait { is_doubtful, ..group.wait(kind, latest, senders, readings) })
}

/// Whether all but the last message of the `latest` edges can be whole trees, in each of which a rank
/// has one parent at most.
fn are_whole_calls(kind: Kind, used: &[(Edge, Count)], latest: usize, edges: u64) -> bool {
    let mut by_child = BTreeMap::<_, u64>::new();
    for (index, &((from, to), count)) in used.iter().enumerate() {
        *by_child.entry(if is_downward(kind) { to } else { from }).or_default() +=
            count.messages - u64::from(index < latest);
    }
    by_child.into_values().max() <= Some(messages(used) / edges)
}

/// A scatter's or a gather's message has the shares of a whole subtree.
pub(super) fn algorithms(
    kind: Kind,
    root: u32,
    size: u32,
    used: &[(Edge, Count)],
    budget: &mut Budget,
) -> Vec<Algorithm> {
    let (root, ranks) = (Rank(root), u64::from(size));
    let length = used.first().map_or(1, |(_, count)| count.length.clamp(1, 1 << 32));
    let share = (2 * length / ranks).max(1);
    let (call, values): (_, &[_]) = match kind {
        Kind::Bcast => (Call::Bcast { root }, &[(1, length)]),
        Kind::Reduce => (Call::Reduce { op: Op::Sum, root }, &[(1, length)]),
        Kind::Gather => (Call::Gather { root }, &[(1, length), (1, share), (1, LONG_SHARE)]),
        _ => (Call::Scatter { count: 1, root }, &[(ranks, length), (ranks, share)]),
    };
    Algorithm::candidates(call, size, values, budget)
}

/// For a job that has only ever used this tree: what each edge has carried of the first call that has
/// not ended. Some ranks may have run several calls ahead.
fn beyond_whole_calls(
    group: &Group<'_>,
    kind: Kind,
    algorithm: &Algorithm,
    used: &[(Edge, Count)],
) -> Option<BTreeMap<Edge, u64>> {
    if !used.iter().all(|(edge, _)| algorithm.edges.contains_key(edge)) {
        return None;
    }
    let edges =
        || algorithm.edges.iter().map(|(&edge, &each)| (edge, each, group.messages(edge, kind)));
    let calls = edges().map(|(_, each, messages)| messages / each).min()?;
    let beyond = edges().map(|(edge, each, messages)| (edge, each.min(messages - calls * each)));
    Some(beyond.filter(|&(_, messages)| messages > 0).collect())
}
