//! Gathers a job's counts by communicator.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::wait::{Ranks, Reading, Subject, Wait};
use crate::ompi::collective::Kind;
use crate::ompi::observer::Job;
use crate::ompi::observer::counts::{Count, Counts};
use crate::ompi::{Context, Rank};

/// A communicator is not followed if fewer than one in this many of its ranks have been seen.
const SPARSEST: usize = 64;

/// A sender and a receiver, by their ranks in a communicator.
pub(super) type Edge = (u32, u32);

/// One communicator.
pub(super) struct Group<'a> {
    pub job: &'a Job,
    pub context: Context,
    /// The world rank of each of its ranks that has been seen. It may have more beyond these.
    members: Vec<Option<Rank>>,
    pub counts: BTreeMap<Edge, &'a Counts>,
}

type Entry<'a> = (Rank, Rank, &'a Counts);

pub(super) fn all(job: &Job) -> Vec<Group<'_>> {
    let mut by_context = BTreeMap::<_, Vec<Entry<'_>>>::new();
    for channel in &job.channels {
        let (from, to) = (channel.traffic.source, channel.traffic.destination);
        for (context, counts) in channel.counts.iter().filter(|_| from != to) {
            by_context.entry(*context).or_default().push((from, to, counts));
        }
    }
    let mut groups = Vec::new();
    for (context, entries) in by_context {
        if context == Context::WORLD {
            let numbers = job.by_rank.keys().map(|&rank| (rank, rank.0)).collect();
            groups.extend(Group::new(job, context, numbers, &entries));
            continue;
        }
        let reused_after = entries.iter().map(|entry| entry.2.reused_after).max().unwrap_or(0);
        let current = entries.into_iter().filter(|entry| entry.2.first > reused_after);
        for entries in connected_parts(current.collect()) {
            groups.extend(
                number_members(&entries).and_then(|n| Group::new(job, context, n, &entries)),
            );
        }
    }
    groups
}

impl<'a> Group<'a> {
    /// `numbers` has each member's rank in the communicator.
    fn new(
        job: &'a Job,
        context: Context,
        numbers: BTreeMap<Rank, u32>,
        entries: &[Entry<'a>],
    ) -> Option<Self> {
        let highest = *numbers.values().max()? as usize;
        if highest / SPARSEST >= numbers.len() {
            return None;
        }
        let mut members = vec![None; highest + 1];
        for (&rank, &number) in &numbers {
            // The two groups of an intercommunicator have the same numbers.
            if members[number as usize].replace(rank).is_some() {
                return None;
            }
        }
        let edge = |&(from, to, counts): &Entry<'a>| ((numbers[&from], numbers[&to]), counts);
        Some(Self { job, context, members, counts: entries.iter().map(edge).collect() })
    }

    /// The least number of ranks that it can have. That is 2 or more.
    pub(super) fn size(&self) -> u32 {
        self.members.len() as u32
    }

    pub(super) fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.members.iter().flatten().copied()
    }

    /// Whether it is known which world rank each of its ranks is.
    pub(super) fn is_known(&self) -> bool {
        !self.members.contains(&None)
    }

    pub(super) fn world_rank(&self, number: u32) -> Option<Rank> {
        *self.members.get(number as usize)?
    }

    pub(super) fn world_ranks(&self, numbers: impl IntoIterator<Item = u32>) -> Ranks {
        numbers.into_iter().filter_map(|number| self.world_rank(number)).collect()
    }

    pub(super) fn messages(&self, edge: Edge, kind: Kind) -> u64 {
        self.counts.get(&edge).map_or(0, |counts| counts.of(kind).messages)
    }

    /// The edges that have carried `kind`, the latest first.
    pub(super) fn used(&self, kind: Kind) -> Vec<(Edge, Count)> {
        let all = self.counts.iter().map(|(&edge, counts)| (edge, counts.of(kind)));
        let mut used: Vec<_> = all.filter(|(_, count)| count.messages > 0).collect();
        used.sort_by_key(|(_, count)| Reverse(count.last));
        used
    }

    /// Whether every member has sent something in a collective since the message at `position`.
    pub(super) fn has_moved_on(&self, position: u64) -> bool {
        self.ranks()
            .filter_map(|rank| self.job.member(rank))
            .all(|member| member.last_collective > position)
    }

    /// `latest` is the call's last message.
    pub(super) fn wait<'w>(
        &self,
        kind: Kind,
        latest: Count,
        senders: Ranks,
        readings: Vec<Reading>,
    ) -> Wait<'w> {
        let (subject, since) = (Subject::Collective(kind, self.context), latest.time);
        let (blocks_senders, is_one_call, is_doubtful) = Default::default();
        Wait { subject, senders, blocks_senders, is_one_call, readings, is_doubtful, since }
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
