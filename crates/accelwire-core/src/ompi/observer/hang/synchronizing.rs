//! Finds a barrier, allreduce, allgather or alltoall that has not ended.
//!
//! A completed call leaves the counts *balanced*: two ranks have sent each other equally many
//! messages, or, where data goes round a ring, every rank is equally far ahead of the one at a given
//! distance. So there is no need to know where one call ends and the next begins. A rank that is
//! further ahead of some peer than that is inside a call.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::algorithm::{Algorithm, Budget};
use super::group::{Edge, Group};
use super::view::View;
use super::wait::{Reading, Wait};
use crate::ompi::collective::{Call, Kind, Op};
use crate::ompi::observer::counts::Count;

/// A barrier of this many ranks goes round rings. One host's part of it has ranks half as far apart.
const FEWEST_FOR_RING_BARRIER: u32 = 64;
/// This is well over the number of ranks that can be named.
const MOST_READINGS: usize = 16;

pub(super) fn wait<'w>(
    view: &View<'_>,
    group: &Group<'_>,
    kind: Kind,
    budget: &mut Budget,
) -> Option<Wait<'w>> {
    let used = group.used(kind);
    let latest = used.first()?.1;
    // How many more messages each rank has sent to a peer than it has had from it.
    let mut leads = BTreeMap::new();
    for &((from, to), count) in &used {
        let lead = count.messages.cast_signed() - group.messages((to, from), kind).cast_signed();
        leads.extend([((from, to), lead), ((to, from), -lead)]);
    }
    let is_whole = view.is_whole() && group.is_known();
    let ahead = if is_whole { ahead } else { surely_ahead }(&leads, kind, group.size());
    let inside: BTreeSet<_> = ahead.keys().map(|edge| edge.0).collect();
    inside.first()?;

    let algorithms = algorithms(kind, group.size(), latest.length, budget);
    let fits = |algorithm: &&Algorithm| {
        ahead.iter().all(|(edge, lead)| algorithm.edges.get(edge) >= Some(lead))
    };
    let algorithm = algorithms.iter().find(fits);
    // A rank that begins with a receive may be in the call, though it has sent nothing.
    let may_be_held = |rank: &u32| {
        algorithm.is_some_and(|algorithm| {
            algorithm.first_heard(*rank).any(|from| !inside.contains(&from))
        })
    };
    let outside = || (0..group.size()).filter(|rank| !inside.contains(rank));
    let absent: Vec<_> = outside().filter(|rank| !may_be_held(rank)).collect();
    // A rank that has never answered a hello is missing from the size, and so from the algorithm.
    let has_dialer = group.job.members.iter().any(|member| member.dials > 0);
    let is_understood = (algorithm.is_some() || !is_whole || has_dialer)
        && !group.world_ranks(absent.iter().copied()).is_empty();

    // A rank whose last message is of this kind may be within the call, though it is not ahead.
    let is_last = |&&((from, _), count): &&(Edge, Count)| {
        group
            .world_rank(from)
            .and_then(|rank| group.job.member(rank))
            .is_some_and(|it| it.last_send == count.last)
    };
    let within: BTreeMap<_, _> =
        used.iter().filter(is_last).map(|((from, _), count)| (*from, count.last)).collect();
    let mut turns = BTreeSet::new();
    // It may have stopped there and let others finish. One that begins by receiving has then sent last.
    let mut awaited = BTreeMap::new();
    for &((_, to), count) in used.iter().rev().filter(|(edge, _)| ahead.contains_key(edge)) {
        awaited.insert(to, count.last);
    }
    for (rank, since) in awaited.into_iter().filter(|(to, _)| !inside.contains(to)) {
        let has_stopped =
            within.get(&rank).is_some_and(|&last| last > since || !may_be_held(&rank));
        turns.extend(has_stopped.then(|| Vec::from([rank])));
    }
    // Ranks that disagree on the count take different steps, so any of them may be the odd one out.
    let lengths =
        || used.iter().filter(|(edge, _)| ahead.contains_key(edge)).map(|(_, count)| count.length);
    if lengths().max().map(|most| most / u64::from(2 * group.size())) > lengths().min() {
        turns.extend(inside.iter().map(|&rank| Vec::from([rank])));
    }
    // Its lead is cancelled if it sends to a rank in one step and hears from that rank in another.
    let strangers: Vec<_> =
        absent.iter().copied().filter(|rank| !within.contains_key(rank)).collect();
    if strangers.is_empty() {
        turns.extend(absent.iter().map(|&rank| [rank].into()));
    } else if kind != Kind::Allreduce {
        turns.insert(strangers);
    }
    turns.remove(&absent);
    let reading = |absent: Vec<u32>| Reading {
        held: group.world_ranks(outside().filter(|rank| absent.binary_search(rank).is_err())),
        absent: group.world_ranks(absent),
    };
    let readings = [absent]
        .into_iter()
        .chain(turns.into_iter().take(MOST_READINGS))
        .filter(|_| is_understood)
        .map(reading)
        .collect();
    let mut calls = BTreeMap::<_, u64>::new();
    for ((from, _), count) in used.iter().filter(|((from, _), _)| inside.contains(from)) {
        calls
            .entry(from)
            .and_modify(|most| *most = count.messages.max(*most))
            .or_insert(count.messages);
    }
    Some(Wait {
        blocks_senders: true,
        is_one_call: calls.values().min() == calls.values().max(),
        ..group.wait(kind, latest, group.world_ranks(inside), readings)
    })
}

/// The edges that are further ahead than completed calls explain, and by how much.
fn ahead(leads: &BTreeMap<Edge, i64>, kind: Kind, size: u32) -> BTreeMap<Edge, u64> {
    let distance = |(from, to): Edge| (size + to - from) % size;
    let mut by_distance = BTreeMap::new();
    for (&edge, &lead) in leads {
        let (edges, least, most) = by_distance.entry(distance(edge)).or_insert((0, lead, lead));
        (*edges, *least, *most) = (*edges + 1, lead.min(*least), lead.max(*most));
    }
    let completed = |edge| {
        let (edges, least, most) = by_distance[&distance(edge)];
        let lead = if edges < size { 0 } else { 0.clamp(least, most) };
        // An allreduce's ring takes whole rounds, and a smaller call may have taken one message off.
        let round = i64::from(size - 1);
        if kind == Kind::Allreduce && size > 2 {
            let whole = lead + lead.signum();
            // Among three ranks every odd lead is one short of a round, so both rounds must fit.
            let is_short = least < most && (size > 3 || whole % (2 * round) == 0);
            (if is_short { whole } else { lead }) / round * round
        } else {
            lead
        }
    };
    let excess = leads.iter().map(|(&edge, &lead)| (edge, lead - completed(edge)));
    excess
        .filter(|&(_, excess)| excess > 0)
        .map(|(edge, excess)| (edge, excess.unsigned_abs()))
        .collect()
}

/// As [`ahead`], when the size is unknown and edges are hidden, so that no ring can be followed. That
/// leaves the calls in which no ring can have left a lead of one.
fn surely_ahead(leads: &BTreeMap<Edge, i64>, kind: Kind, size: u32) -> BTreeMap<Edge, u64> {
    let is_safe =
        kind == Kind::Allreduce || (kind == Kind::Barrier && size <= FEWEST_FOR_RING_BARRIER / 2);
    leads.iter().filter(|&(_, &lead)| is_safe && lead == 1).map(|(&edge, _)| (edge, 1)).collect()
}

/// The algorithms that could have sent a message of this `length`. The call's own length is not on
/// the wire: a message has all of it, one of its halves, or a share for one rank or for several.
fn algorithms(kind: Kind, size: u32, length: u64, budget: &mut Budget) -> Vec<Algorithm> {
    let (length, ranks) = (length.clamp(1, 1 << 32), u64::from(size));
    let (call, values): (_, &[_]) = match kind {
        Kind::Barrier => (Call::Barrier, &[(0, 1)]),
        Kind::Allreduce => (
            Call::Allreduce { op: Op::Sum },
            &[(1, length), (length, 1), (ranks, length), (2 * ranks, length)],
        ),
        Kind::Allgather => (Call::Allgather, &[(length, 1), (length.div_ceil(2), 1), (1, 1)]),
        _ => (Call::Alltoall, &[(ranks, length), (ranks, 4)]),
    };
    Algorithm::candidates(call, size, values, budget)
}
