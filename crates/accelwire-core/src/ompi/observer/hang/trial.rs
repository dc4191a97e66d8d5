//! Tests whether one rank, alone, can account for every wait.
//!
//! The rank on trial may have done anything. Every other must have a reason for each absence: it is
//! held up in a wait, or in a receive, that goes back to the rank on trial.
//!
//! There are two standards. A rank is named only if one passes on what the traffic shows, but a rank is
//! ruled out only if it also fails when given the benefit of the doubt.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::algorithm::Budget;
use super::receives::Receives;
use super::view::View;
use super::wait::{Ranks, Reading, Wait};
use crate::ompi::{Rank, Tag};

/// What a step of a trial costs, in steps of a [`Budget`].
const TRIAL_COST: u64 = 8;

pub(super) struct Trial<'a> {
    waits: &'a [Wait<'a>],
    /// The ranks that have sent in a collective, and those of them that cannot have left it.
    callers: Ranks,
    pub inside: Ranks,
    /// By rank: the wait that it is inside, if that is one call.
    calls: BTreeMap<Rank, usize>,
    /// By rank: each wait and reading from which it is absent.
    absences: BTreeMap<Rank, Vec<(usize, usize)>>,
    /// How many waits are evidence, and those in which each rank is the only sender.
    evidence: usize,
    alone_in: BTreeMap<Rank, Vec<usize>>,
    /// By the tag of a collective: the ranks that have sent in one, on any communicator.
    by_kind: BTreeMap<Option<Tag>, Ranks>,
    /// The ranks whose hello is unanswered. They wait for some rank that is outside MPI.
    pub dialers: Ranks,
    receives: &'a Receives,
}

impl<'a> Trial<'a> {
    pub(super) fn new(view: &View<'_>, receives: &'a Receives, waits: &'a [Wait<'a>]) -> Self {
        let dialers = view
            .job
            .members
            .iter()
            .filter(|member| member.dials > 0)
            .map(|member| member.rank)
            .collect();
        let (inside, calls, callers, absences, evidence, alone_in, by_kind) = Default::default();
        let mut trial = Self {
            waits,
            inside,
            calls,
            callers,
            absences,
            evidence,
            alone_in,
            by_kind,
            dialers,
            receives,
        };
        for (index, wait) in waits.iter().enumerate() {
            for (nth, reading) in wait.readings.iter().enumerate() {
                for &rank in &reading.absent {
                    trial.absences.entry(rank).or_default().push((index, nth));
                }
            }
            if let Some(kind) = wait.kind() {
                trial.by_kind.entry(kind.tag()).or_default().extend(&wait.senders);
            }
            if wait.is_evidence() {
                trial.evidence += 1;
                trial.inside.extend(wait.senders.iter().filter(|_| wait.blocks_senders));
                trial.calls.extend(
                    wait.senders.iter().filter(|_| wait.is_one_call).map(|&rank| (rank, index)),
                );
                trial.callers.extend(wait.senders.iter().filter(|_| wait.is_collective()));
                for &rank in wait.senders.iter().filter(|_| wait.senders.len() == 1) {
                    trial.alone_in.entry(rank).or_default().push(index);
                }
            }
        }
        trial
    }

    /// Whether it is seen to be inside an MPI call.
    pub(super) fn is_in_mpi(&self, rank: Rank) -> bool {
        self.inside.contains(&rank) || self.dialers.contains(&rank)
    }

    /// Whether a fault of `culprit` alone accounts for every wait, as far as the traffic shows.
    pub(super) fn accounts_for_all(&self, culprit: Rank, budget: &mut Budget) -> bool {
        self.own_waits(culprit).len() < self.evidence
            && self.follow(culprit, None, budget) == Some(true)
    }

    /// Whether it would, if ranks were waiting for it of which the traffic shows no sign.
    pub(super) fn may_account_for_all(&self, culprit: Rank, budget: &mut Budget) -> bool {
        let own = self.own_waits(culprit);
        if own.len() == self.evidence {
            return !self.receives.has_exchange_without(culprit);
        }
        // Those that are absent from a call that only it has made may be in the right one.
        let is_odd =
            |wait: &&Wait<'_>| wait.kind().is_some_and(|kind| self.by_kind[&kind.tag()].len() == 1);
        let mut unseen: Ranks = own
            .iter()
            .map(|&index| &self.waits[index])
            .filter(is_odd)
            .flat_map(Wait::absent)
            .collect();
        // Its peers may be in an exchange that it has not come to.
        if !self.receives.is_exchanging(culprit) && !self.callers.contains(&culprit) {
            unseen.extend(self.receives.waiting_for(culprit, true));
        }
        unseen.retain(|rank| !self.inside.contains(rank));
        self.follow(culprit, Some(unseen), budget) == Some(true)
    }

    /// A rank that is absent from a tree, and is in a call that others have entered after their part of
    /// the tree, has not been held up.
    fn has_skipped(&self, wait: &Wait<'_>, reading: &Reading, culprit: Rank) -> bool {
        let calls = |ranks: &Ranks| -> BTreeSet<_> {
            ranks
                .iter()
                .filter(|&&rank| rank != culprit)
                .filter_map(|rank| self.calls.get(rank))
                .collect()
        };
        wait.is_collective()
            && !wait.blocks_senders
            && !calls(&wait.senders).is_disjoint(&calls(&reading.absent))
    }

    fn own_waits(&self, rank: Rank) -> &[usize] {
        self.alone_in.get(&rank).map_or(&[], Vec::as_slice)
    }

    /// Follows the waits outwards from `culprit`, and says whether they reach all. If ranks may be waiting
    /// `unseen`, so may those that a rank inside a call owes a message. It is `None` once the budget is spent.
    fn follow(&self, culprit: Rank, unseen: Option<Ranks>, budget: &mut Budget) -> Option<bool> {
        let (is_lenient, mut stuck) = (unseen.is_some(), unseen.unwrap_or_default());
        // A call that only the culprit has made needs no other reason.
        let mut explained = BTreeSet::from_iter(self.own_waits(culprit).iter().copied());
        stuck.insert(culprit);
        let (mut queue, mut excused) = (Vec::from_iter(stuck.iter().copied()), BTreeMap::new());
        while let Some(rank) = queue.pop() {
            let mut behind = Vec::new();
            if is_lenient || rank == culprit || !self.inside.contains(&rank) {
                behind.extend(self.receives.waiting_for(rank, rank != culprit));
                behind.retain(|rank| !self.inside.contains(rank));
            }
            for &(index, nth) in self.absences.get(&rank).into_iter().flatten() {
                let (wait, count) = (&self.waits[index], excused.entry((index, nth)).or_insert(0));
                let reading = &wait.readings[nth];
                *count += 1;
                budget.spend(TRIAL_COST)?;
                if *count == reading.absent.len() && !self.has_skipped(wait, reading, culprit) {
                    behind.extend(&reading.held);
                    behind.extend(wait.senders.iter().filter(|_| wait.blocks_senders));
                    explained.extend(wait.is_evidence().then_some(index));
                }
            }
            budget.spend(TRIAL_COST * (1 + self.receives.peers(rank) + behind.len()) as u64)?;
            queue.extend(behind.into_iter().filter(|&rank| stuck.insert(rank)));
        }
        Some(explained.len() == self.evidence)
    }
}
