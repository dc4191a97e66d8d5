//! Finds the steps that have not begun under `han`, the default of 5.0 for a job on several hosts.
//!
//! `han` makes one call into one on each host and one among the hosts' *leaders*, on communicators of
//! their own. A step that nobody has begun has no message. But all hosts take the same steps, so it
//! shows as one host being behind another.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::algorithm::Budget;
use super::group::{Edge, Group};
use super::rooted;
use super::view::View;
use super::wait::{Ranks, Reading, Subject, Wait};
use crate::ompi::collective::Kind;
use crate::ompi::observer::counts::{Count, ROOTED};
use crate::ompi::{Context, Rank};

/// The calls of one kind on one host.
struct Step<'a> {
    group: &'a Group<'a>,
    completed: u64,
    has_open_call: bool,
    /// The edges of the last call, if that has completed.
    last: Vec<(Edge, Count)>,
}

pub(super) fn add_waits(
    view: &View<'_>,
    groups: &[Group<'_>],
    waits: &mut Vec<Wait<'_>>,
    budget: &mut Budget,
) {
    if view.job.major_release() != Some(5) {
        return;
    }
    let mut among_leaders = Vec::new();
    for (hosts, leaders) in communicators(view, groups).filter(|(hosts, _)| hosts.len() > 1) {
        let reduces = !leaders.used(Kind::NonBlocking).is_empty();
        for kind in ROOTED {
            let steps: Vec<_> = hosts.iter().map(|group| Step::new(group, kind)).collect();
            add_hosts_behind(&steps, kind, waits, budget);
            if kind == Kind::Reduce && reduces {
                among_leaders.extend(leaders_wait(&steps, kind));
            }
        }
    }
    if view.job.stalled.is_empty() && !waits.iter().any(Wait::is_evidence) {
        waits.extend(among_leaders);
    }
    add_unseen_steps(view, waits);
}

/// Those that `han` may have made for one of the program's: the hosts', and the leaders'.
pub(super) fn communicators<'g, 'a>(
    view: &View<'_>,
    groups: &'g [Group<'a>],
) -> impl Iterator<Item = (&'g [Group<'a>], &'g Group<'a>)> {
    let is_of_leaders = move |group: &&Group<'_>| {
        let hosts: BTreeSet<_> = group.ranks().map(|rank| view.host(rank)).collect();
        [hosts.len(), group.size() as usize] == [view.hosts.len(); 2]
    };
    let splits = groups.chunk_by(|a, b| a.context == b.context);
    let splits = splits.filter(|hosts| {
        view.job.major_release() == Some(5) && hosts.iter().all(|group| is_one_host(view, group))
    });
    splits.filter_map(move |hosts| {
        // A program's own communicators may be like these. `han` makes the leaders' straight after.
        let later = groups.iter().skip_while(|group| group.context <= hosts[0].context);
        let mut next = later.take_while(|group| group.context.0 <= hosts[0].context.0 + 2);
        Some((hosts, next.find(is_of_leaders)?))
    })
}

/// A leader that is absent from one step of a barrier may be in another, in which no rank has sent
/// yet: on its host, or among the leaders.
fn add_unseen_steps(view: &View<'_>, waits: &mut [Wait<'_>]) {
    let is_tree = |wait: &&Wait<'_>| !wait.blocks_senders;
    let owing = waits.iter().filter(is_tree).flat_map(Wait::absent);
    let senders = waits.iter().flat_map(|wait| &wait.senders).copied();
    let active: BTreeSet<_> = senders.chain(owing).map(|rank| view.host(rank)).collect();
    let is_barrier = |wait: &&mut Wait<'_>| matches!(wait.subject, Subject::Collective(Kind::Barrier, context) if context != Context::WORLD);
    let spans_hosts = |wait: &Wait<'_>| {
        let mut hosts =
            wait.absent().chain(wait.senders.iter().copied()).map(|rank| view.host(rank));
        hosts.next().is_some_and(|first| hosts.any(|host| host != first))
    };
    let has_leaders_begun = waits.iter().any(|wait| wait.blocks_senders && spans_hosts(wait));
    let leaders: BTreeMap<_, _> =
        view.job.by_rank.keys().rev().map(|&rank| (view.host(rank), rank)).collect();
    for wait in waits.iter_mut().filter(is_barrier) {
        let Some(Reading { absent, held }) = wait.readings.first().cloned() else { continue };
        let Some(&leader) = absent.first().filter(|_| absent.len() == 1) else { continue };
        let host = view.host(leader);
        let is_awaited = |rank: &&Rank| match view.host(**rank) == host {
            true => !active.contains(&host),
            false => {
                !has_leaders_begun
                    && leaders[&host] == leader
                    && leaders[&view.host(**rank)] == **rank
            }
        };
        let others = view.job.by_rank.keys().filter(|&&rank| rank != leader).filter(is_awaited);
        let held: Ranks = held.into_iter().chain([leader]).collect();
        wait.readings
            .extend(others.map(|&rank| Reading { absent: [rank].into(), held: held.clone() }));
    }
}

fn is_one_host(view: &View<'_>, group: &Group<'_>) -> bool {
    let hosts: BTreeSet<_> = group.ranks().map(|rank| view.host(rank)).collect();
    group.context != Context::WORLD
        && group.is_known()
        && hosts.len() == 1
        && hosts.iter().all(|host| view.hosts[host] == group.size() as usize)
}

fn add_hosts_behind(
    steps: &[Step<'_>],
    kind: Kind,
    waits: &mut Vec<Wait<'_>>,
    budget: &mut Budget,
) -> Option<()> {
    let first = steps.iter().max_by_key(|step| (step.completed, !step.has_open_call))?;
    let (ahead, behind): (Vec<_>, Vec<_>) =
        steps.iter().partition(|step| step.completed == first.completed);
    let senders: Ranks = ahead.iter().flat_map(|step| step.senders()).collect();
    // After a step up, the hosts that are ahead may wait for the result.
    let held: Ranks = ahead
        .iter()
        .filter(|_| !rooted::is_downward(kind))
        .flat_map(|step| step.group.ranks())
        .collect();
    // A long gather begins with an empty message, and has three for each rank, which upsets the count.
    let is_long_gather = |step: &Step<'_>| {
        kind == Kind::Gather && step.group.used(kind).iter().any(|(_, count)| count.length == 0)
    };
    if !behind.is_empty() && steps.iter().any(is_long_gather) {
        let latest = first.last.first()?.1;
        let is_over = steps.iter().all(|step| step.group.has_moved_on(latest.last));
        waits.extend((!is_over).then(|| first.group.wait(kind, latest, senders, Vec::new())));
        return None;
    }
    for Step { group, has_open_call, .. } in behind {
        if !has_open_call {
            let algorithms =
                rooted::algorithms(kind, first.root(kind)?, group.size(), &first.last, budget);
            let reading = algorithms.first()?.replay(group, |_| 0)?;
            let wait = group.wait(kind, first.last[0].1, Ranks::new(), [reading].into());
            waits.push(wait);
        }
        let is_this_step = |wait: &&mut Wait<'_>| {
            wait.is_call((kind, group.context))
                && wait
                    .absent()
                    .next()
                    .is_some_and(|absent| group.ranks().any(|rank| rank == absent))
        };
        for wait in waits.iter_mut().filter(is_this_step) {
            budget.spend((senders.len() + held.len()) as u64)?;
            wait.senders.extend(&senders);
            wait.readings.iter_mut().for_each(|reading| reading.held.extend(&held));
        }
    }
    Some(())
}

/// After a reduce on every host, each leader but the root passes its result on. The root may be any.
fn leaders_wait<'w>(steps: &[Step<'_>], kind: Kind) -> Option<Wait<'w>> {
    let mut silent = Ranks::new();
    for step in steps {
        if step.has_open_call || step.completed != steps[0].completed {
            return None;
        }
        let leader = *step.group.world_ranks(step.root(kind)).first()?;
        let has_sent = step.group.job.member(leader)?.last_collective > step.last.first()?.1.last;
        silent.extend((!has_sent).then_some(leader));
    }
    let reading = |&leader| Reading {
        absent: [leader].into(),
        held: silent.iter().copied().filter(|&other| other != leader).collect(),
    };
    let latest = steps.iter().map(|step| step.last[0].1).max_by_key(|count| count.last)?;
    let senders = steps.iter().flat_map(Step::senders).collect();
    (silent.len() > 1)
        .then(|| steps[0].group.wait(kind, latest, senders, silent.iter().map(reading).collect()))
}

impl<'a> Step<'a> {
    fn new(group: &'a Group<'a>, kind: Kind) -> Self {
        let (mut last, edges) = (group.used(kind), u64::from(group.size() - 1));
        let messages = rooted::messages(&last);
        last.truncate(edges as usize);
        Self {
            group,
            completed: messages / edges,
            has_open_call: !messages.is_multiple_of(edges),
            last,
        }
    }

    fn senders(&self) -> Ranks {
        self.group.world_ranks(self.last.iter().map(|((from, _), _)| *from))
    }

    /// It is the same on every host.
    fn root(&self, kind: Kind) -> Option<u32> {
        let child =
            |&((from, to), _): &(Edge, Count)| if rooted::is_downward(kind) { to } else { from };
        let children: BTreeSet<_> = self.last.iter().map(child).collect();
        (0..self.group.size()).find(|rank| !children.contains(rank))
    }
}
