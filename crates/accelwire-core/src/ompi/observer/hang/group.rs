//! Gathers a job's counts by communicator, and knows which pairs of ranks the watch can see.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;
use core::net::IpAddr;

use super::wait::Wait;
use crate::ompi::collective::Kind;
use crate::ompi::observer::Job;
use crate::ompi::observer::counts::{Count, Counts};
use crate::ompi::{Context, Rank};

/// What it costs to gather one channel, in steps of a `Budget`.
pub(super) const STEPS_PER_CHANNEL: u64 = 32;

/// A communicator is not followed if fewer than one in this many of its ranks have been seen.
const SPARSEST: usize = 64;

/// A sender and a receiver, by their ranks in a communicator.
pub(super) type Edge = (u32, u32);

/// Which hosts' traffic with which is seen. Shared memory is not, nor are other hosts' networks.
pub(super) struct View<'a> {
    pub job: &'a Job,
    linked_hosts: BTreeSet<(Option<IpAddr>, Option<IpAddr>)>,
    /// How many ranks each host has.
    hosts: BTreeMap<Option<IpAddr>, usize>,
}

/// One communicator.
pub(super) struct Group<'a> {
    pub view: &'a View<'a>,
    pub context: Context,
    /// The world rank of each of its ranks that has been seen. It may have more beyond these.
    pub members: Vec<Option<Rank>>,
    pub counts: BTreeMap<Edge, &'a Counts>,
    /// The pairs of members that have a link, the lower first.
    pub linked: Vec<Edge>,
    /// Whether an earlier communicator had its context, and so may have left some counts.
    pub is_reused: bool,
}

/// What the watch can tell about an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sight {
    Linked,
    /// A link would have been seen, and there is none.
    Unlinked,
    Hidden,
    /// One end has never been seen at all.
    Unknown,
}

type Entry<'a> = (Rank, Rank, &'a Counts);

impl<'a> View<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        let mut view = Self { job, linked_hosts: BTreeSet::new(), hosts: BTreeMap::new() };
        job.members.iter().for_each(|member| *view.hosts.entry(member.host).or_default() += 1);
        view.linked_hosts =
            job.by_ends.keys().map(|&(a, b)| (view.host(a), view.host(b))).collect();
        view
    }

    pub(super) fn host(&self, rank: Rank) -> Option<IpAddr> {
        self.job.member(rank)?.host
    }

    pub(super) fn sees_between(&self, a: Rank, b: Rank) -> bool {
        self.linked_hosts.contains(&(self.host(a), self.host(b)))
    }

    /// Whether it has seen a link between every two hosts, and within each that has several ranks.
    fn sees_all(&self) -> bool {
        let (all, alone) =
            (self.hosts.len(), self.hosts.values().filter(|&&ranks| ranks == 1).count());
        self.linked_hosts.len() >= all * all - alone
    }

    pub(super) fn groups(&'a self) -> Vec<Group<'a>> {
        let mut by_context = BTreeMap::<_, Vec<Entry<'_>>>::new();
        for channel in &self.job.channels {
            let (from, to) = (channel.traffic.source, channel.traffic.destination);
            for (context, counts) in channel.counts.iter().filter(|_| from != to) {
                by_context.entry(*context).or_default().push((from, to, counts));
            }
        }
        let mut groups = Vec::new();
        for (context, entries) in by_context {
            if context == Context::WORLD {
                let numbers = self.job.by_rank.keys().map(|&rank| (rank, rank.0)).collect();
                groups.extend(self.group(context, numbers, &entries, false));
                continue;
            }
            let reused_after = entries.iter().map(|entry| entry.2.reused_after).max().unwrap_or(0);
            let current = entries.into_iter().filter(|entry| entry.2.first > reused_after);
            for entries in connected_parts(current.collect()) {
                let numbers = number_members(&entries);
                groups.extend(
                    numbers.and_then(|n| self.group(context, n, &entries, reused_after > 0)),
                );
            }
        }
        groups
    }

    /// `numbers` has each member's rank in the communicator.
    fn group(
        &'a self,
        context: Context,
        numbers: BTreeMap<Rank, u32>,
        entries: &[Entry<'a>],
        is_reused: bool,
    ) -> Option<Group<'a>> {
        let highest = *numbers.values().max()? as usize;
        if highest / SPARSEST >= numbers.len() {
            return None;
        }
        let mut members = vec![None; highest + 1];
        let mut linked = Vec::new();
        for (&rank, &number) in &numbers {
            // The two groups of an intercommunicator have the same numbers.
            if members[number as usize].replace(rank).is_some() {
                return None;
            }
            let peers = self.job.by_ends.range((rank, Rank(0))..=(rank, Rank(u32::MAX)));
            let peers = peers.filter_map(|((_, peer), _)| numbers.get(peer));
            linked.extend(peers.filter(|&&peer| number < peer).map(|&peer| (number, peer)));
        }
        let edge = |&(from, to, counts): &Entry<'a>| ((numbers[&from], numbers[&to]), counts);
        let counts = entries.iter().map(edge).collect();
        Some(Group { view: self, context, members, counts, linked, is_reused })
    }
}

impl Group<'_> {
    /// The least number of ranks that it can have.
    pub(super) fn size(&self) -> u32 {
        self.members.len() as u32
    }

    /// Whether it consists of the ranks on one of several hosts, as one that `han` has made does.
    pub(super) fn is_local(&self) -> bool {
        let mut hosts = self.members.iter().map(|rank| rank.map(|rank| self.view.host(rank)));
        let Some(Some(host)) = hosts.next() else { return false };
        self.context != Context::WORLD
            && self.view.hosts.len() > 1
            && self.view.hosts.get(&host) == Some(&self.members.len())
            && hosts.all(|other| other == Some(host))
    }

    /// If not, it may be only part of a communicator whose other parts are joined to it unseen.
    pub(super) fn is_whole(&self) -> bool {
        self.context == Context::WORLD || self.is_local() || self.view.sees_all()
    }

    pub(super) fn count(&self, edge: Edge, kind: Kind) -> Count {
        self.counts.get(&edge).map(|counts| counts.of(kind)).unwrap_or_default()
    }

    /// The edges that have carried `kind`.
    pub(super) fn used(&self, kind: Kind) -> impl Iterator<Item = (Edge, Count)> {
        let all = self.counts.iter().map(move |(&edge, counts)| (edge, counts.of(kind)));
        all.filter(|(_, count)| count.messages > 0)
    }

    pub(super) fn latest(&self, kind: Kind) -> Option<Count> {
        self.used(kind).map(|(_, count)| count).max_by_key(|count| count.last)
    }

    pub(super) fn sight(&self, (from, to): Edge) -> Sight {
        let member = |number: u32| self.members.get(number as usize).copied().flatten();
        match member(from).zip(member(to)) {
            None => Sight::Unknown,
            Some(ends) if self.view.job.by_ends.contains_key(&ends) => Sight::Linked,
            Some((from, to)) if self.view.sees_between(from, to) => Sight::Unlinked,
            Some(_) => Sight::Hidden,
        }
    }

    pub(super) fn world_rank(&self, number: u32) -> Option<Rank> {
        match self.context {
            Context::WORLD => Some(Rank(number)),
            _ => self.members.get(number as usize).copied().flatten(),
        }
    }

    /// `absent` and `waiting` are ranks in this communicator.
    pub(super) fn wait(&self, kind: Kind, absent: &[u32], waiting: &[u32]) -> Wait {
        let [absent, waiting] = [absent, waiting].map(|numbers| {
            let ranks = numbers.iter().filter_map(|&number| self.world_rank(number));
            Vec::from_iter(ranks.collect::<BTreeSet<_>>())
        });
        let since = self.latest(kind).unwrap_or_default().time;
        Wait { kind, context: self.context, absent, is_ambiguous: false, waiting, since }
    }
}

/// The communicators of one `MPI_Comm_split` share a context, but no message.
fn connected_parts(entries: Vec<Entry<'_>>) -> Vec<Vec<Entry<'_>>> {
    let mut neighbours = BTreeMap::<_, Vec<_>>::new();
    for &(from, to, _) in &entries {
        neighbours.entry(from).or_default().push(to);
        neighbours.entry(to).or_default().push(from);
    }
    let (mut part_of, mut parts) = (BTreeMap::new(), Vec::new());
    while let Some((&first, _)) = neighbours.first_key_value() {
        let mut reached = vec![first];
        while let Some(rank) = reached.pop() {
            part_of.insert(rank, parts.len());
            reached.extend(neighbours.remove(&rank).unwrap_or_default());
        }
        parts.push(Vec::new());
    }
    entries.into_iter().for_each(|entry| parts[part_of[&entry.0]].push(entry));
    parts
}

/// A header gives only its sender's rank in the communicator. Ranks that have never sent get the
/// free numbers in the world's order, which is how most programs split.
fn number_members(entries: &[Entry<'_>]) -> Option<BTreeMap<Rank, u32>> {
    let mut numbers = BTreeMap::new();
    for &(from, _, counts) in entries {
        if numbers.insert(from, counts.sender).is_some_and(|other| other != counts.sender) {
            return None;
        }
    }
    let taken: BTreeSet<_> = numbers.values().copied().collect();
    let silent: BTreeSet<_> =
        entries.iter().map(|entry| entry.1).filter(|to| !numbers.contains_key(to)).collect();
    numbers.extend(silent.into_iter().zip((0..).filter(|number| !taken.contains(number))));
    Some(numbers)
}
