//! Finds the calls whose communicator may have more ranks than have been seen in it.
//!
//! The wire does not give a communicator's size, and its first call shows only the ranks that it has
//! reached. Such a call cannot be read, so while it may be open nobody is named.

use alloc::vec::Vec;

use super::group::Group;
use super::han;
use super::view::View;
use super::wait::{Ranks, Subject, Wait};
use crate::ompi::Context;
use crate::ompi::observer::counts::ROOTED;

pub(super) fn of_unknown_size<'w>(
    view: &View<'_>,
    groups: &[Group<'_>],
    waits: &[Wait<'w>],
) -> Vec<Wait<'w>> {
    let job = view.job;
    // `han`'s go by the hosts, so their sizes are known once each shared host has shown.
    let shared_hosts = view.hosts.values().filter(|&&ranks| ranks > 1).count();
    let known = han::communicators(view, groups).filter(|(hosts, _)| hosts.len() == shared_hosts);
    let known: Vec<_> =
        known.flat_map(|(hosts, leaders)| [hosts[0].context, leaders.context]).collect();
    let oldest = job.members.iter().map(|member| member.last_collective).min();
    let is_new = |group: &&Group<'_>| {
        let all = || group.counts.values();
        let has_one_round = all().all(|counts| counts.sequence <= 1);
        // A slow rank may end its last call after the first messages of the next.
        let late = all().filter(|counts| Some(counts.first) > oldest).count();
        !group.is_known() || late == group.counts.len() || (has_one_round && late > 0)
    };
    let talkers = job.channels.iter().filter(|channel| channel.traffic.sends > 0);
    let talkers: Ranks = talkers.map(|channel| channel.traffic.source).collect();
    let is_mute =
        |rank| !talkers.contains(&rank) && job.member(rank).is_some_and(|member| member.dials == 0);

    let mut unread = Vec::new();
    for parts in groups.chunk_by(|a, b| a.context == b.context) {
        let is_here = |wait: &&Wait<'_>| matches!(wait.subject, Subject::Collective(_, context) if context == parts[0].context);
        let mut here = waits.iter().filter(is_here);
        let open = if parts[0].context == Context::WORLD {
            // A rank that has only ever answered hellos may be waiting for one that is not known.
            here.find(|wait| wait.absent().any(is_mute)).cloned()
        } else if parts.iter().flat_map(Group::ranks).count() < job.members.len()
            && !known.contains(&parts[0].context)
        {
            // A tree that has reached only some ranks looks like a whole one of fewer.
            let tree = |group: &Group<'_>| {
                let (kind, latest) = ROOTED
                    .into_iter()
                    .find_map(|kind| Some((kind, group.used(kind).first()?.1)))?;
                Some(group.wait(kind, latest, Ranks::new(), Vec::new()))
            };
            let open = here.next();
            parts.iter().filter(is_new).find_map(|group| open.cloned().or_else(|| tree(group)))
        } else {
            None
        };
        unread.extend(open.map(|wait| Wait { readings: Vec::new(), ..wait }));
    }
    unread
}
