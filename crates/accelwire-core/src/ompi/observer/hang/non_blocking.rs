//! Finds a non-blocking collective that has not ended. Open MPI also makes communicators with these.
//!
//! Each call has a tag of its own, and nothing says which collective it is. A reduction goes up a
//! binomial tree, in which the root and rank 0 trade places, and only that is followed.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::group::Group;
use super::wait::{Reading, Wait};
use crate::ompi::collective::Kind;

pub(super) fn wait<'w>(group: &Group<'_>) -> Option<Wait<'w>> {
    let mut used = group.used(Kind::NonBlocking);
    let newest = used.iter().map(|(_, count)| count.tag.0).min()?;
    used.retain(|(_, count)| count.tag.0 == newest);
    let (senders, receivers): (BTreeSet<_>, BTreeSet<_>) =
        used.iter().map(|&(edge, _)| edge).unzip();
    let (size, latest) = (group.size(), used[0].1);
    // A completed call has had every rank but the root send, or receive.
    if senders.len().max(receivers.len()) + 1 >= size as usize || group.has_moved_on(latest.last) {
        return None;
    }
    let reading = |root: u32| {
        let place = |rank| {
            if rank == root {
                0
            } else if rank == 0 {
                root
            } else {
                rank
            }
        };
        let parent = |rank| Some(place(place(rank) & place(rank).checked_sub(1)?));
        if !used.iter().all(|&((from, to), _)| parent(from) == Some(to)) {
            return None;
        }
        let silent = || (0..size).filter(|rank| !senders.contains(rank));
        let above: BTreeSet<_> = silent().filter_map(parent).collect();
        let absent = group.world_ranks(silent().filter(|rank| !above.contains(rank)));
        // If it is an allreduce, those that have sent wait for the result.
        let held = group.ranks().filter(|rank| !absent.contains(rank)).collect();
        above.is_disjoint(&senders).then_some(Reading { absent, held })
    };
    let roots = (0..size).filter(|_| group.is_known());
    let mut readings: Vec<_> = roots.filter_map(reading).take(MOST_READINGS + 1).collect();
    if readings.len() > MOST_READINGS {
        readings.clear();
    }
    Some(group.wait(Kind::NonBlocking, latest, group.world_ranks(senders), readings))
}

/// With more possible roots than this, too little of the tree has shown to go by.
const MOST_READINGS: usize = 16;
