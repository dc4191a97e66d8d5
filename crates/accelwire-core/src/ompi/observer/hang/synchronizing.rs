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
    let outside = (0..group.size()).filter(|rank| !inside.contains(rank));
    let (held, absent): (Vec<_>, Vec<_>) = outside.partition(may_be_held);
    let reading = Reading { absent: group.world_ranks(absent), held: group.world_ranks(held) };
    // A rank that has never answered a hello is missing from the size, and so from the algorithm.
    let has_dialer = group.job.members.iter().any(|member| member.dials > 0);
    let is_understood =
        (algorithm.is_some() || !is_whole || has_dialer) && !reading.absent.is_empty();
    let mut readings = Vec::from_iter(is_understood.then_some(reading));
    if let Some(rank) = stopped_within(&used, &ahead, &inside).filter(|_| is_understood) {
        let others = (0..group.size()).filter(|other| *other != rank && !inside.contains(other));
        readings
            .push(Reading { absent: group.world_ranks([rank]), held: group.world_ranks(others) });
    }
    Some(Wait {
        blocks_senders: true,
        ..group.wait(kind, latest, group.world_ranks(inside), readings)
    })
}

/// A rank that stops in mid-call lets some others finish, which then look absent. It is the one that
/// all are ahead of, if one of those others has taken part in the call.
fn stopped_within(
    used: &[(Edge, Count)],
    ahead: &BTreeMap<Edge, u64>,
    inside: &BTreeSet<u32>,
) -> Option<u32> {
    let awaited: BTreeSet<_> =
        ahead.keys().map(|edge| edge.1).filter(|to| !inside.contains(to)).collect();
    let rank = *awaited.first().filter(|_| awaited.len() == 1)?;
    let waits =
        || used.iter().filter(|(edge, _)| ahead.contains_key(edge)).map(|(_, count)| count.last);
    let (first, last) = (waits().min()?, waits().max()?);
    let is_other = |other| other != rank && !inside.contains(&other);
    let is_active = |&((from, to), count): &(Edge, Count)| {
        (is_other(from) && count.last > first)
            || (is_other(to) && count.last > last && last > first)
    };
    used.iter().any(is_active).then_some(rank)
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
            (lead + lead.signum()) / round * round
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
