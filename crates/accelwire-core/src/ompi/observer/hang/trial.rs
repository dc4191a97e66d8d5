//! Tests whether one rank, alone, can account for every wait.
//!
//! The rank on trial may have done anything. Every other must have a reason for each absence: it is
//! held up in a wait, or in a receive, that goes back to the rank on trial.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::algorithm::Budget;
use super::receives::Receives;
use super::view::View;
use super::wait::{Ranks, Reading, Subject, Wait};
use crate::ompi::Rank;

/// What a step of a trial costs, in steps of a [`Budget`].
const TRIAL_COST: u64 = 8;

pub(super) struct Trial<'a> {
    waits: &'a [Wait<'a>],
    /// By rank: the wait that it cannot have left, and the readings from which it is absent.
    pub inside: BTreeMap<Rank, usize>,
    absences: BTreeMap<Rank, Vec<(usize, usize)>>,
    /// How many waits are evidence, and in how many of those each rank is the only sender.
    evidence: usize,
    alone_in: BTreeMap<Rank, usize>,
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
        let (inside, absences, evidence, alone_in) = Default::default();
        let mut trial = Self { waits, inside, absences, evidence, alone_in, dialers, receives };
        for (index, wait) in waits.iter().enumerate() {
            for (nth, reading) in wait.readings.iter().enumerate() {
                reading
                    .absent
                    .iter()
                    .for_each(|&rank| trial.absences.entry(rank).or_default().push((index, nth)));
            }
            if wait.is_evidence() {
                trial.evidence += 1;
                trial.inside.extend(
                    wait.senders.iter().filter(|_| wait.blocks_senders).map(|&rank| (rank, index)),
                );
                only_sender(wait)
                    .into_iter()
                    .for_each(|rank| *trial.alone_in.entry(rank).or_default() += 1);
            }
        }
        trial
    }

    /// The rank that is the only sender in every wait, if there is one.
    pub(super) fn lone_rank(&self) -> Option<Rank> {
        self.alone_in.iter().find(|&(_, &waits)| waits == self.evidence).map(|(&rank, _)| rank)
    }

    /// Whether it is seen to be inside an MPI call.
    pub(super) fn is_in_mpi(&self, rank: Rank) -> bool {
        self.inside.contains_key(&rank) || self.dialers.contains(&rank)
    }

    /// Whether a fault of `culprit` alone accounts for every wait, from which `absent` ranks are
    /// missing in all. It is `None` if the budget has run out.
    pub(super) fn accounts_for_all(
        &self,
        culprit: Rank,
        absent: usize,
        budget: &mut Budget,
    ) -> Option<bool> {
        // A call that only the culprit has made needs no other reason.
        let mut unexplained = self.evidence - self.alone_in.get(&culprit).unwrap_or(&0);
        if unexplained == 0 {
            // But if many have stayed away, it is as likely that they wait in receives for one of them.
            return Some(absent == 1);
        }
        let (mut stuck, mut queue) = (Ranks::new(), Vec::from([culprit]));
        let (mut excused, mut explained) = (BTreeMap::new(), BTreeSet::new());
        while let Some(rank) = queue.pop() {
            // The culprit comes up a second time if its own fault holds it up.
            let (is_again, is_free) =
                (rank == culprit && stuck.contains(&rank), !self.inside.contains_key(&rank));
            let may_be_in_exchange =
                is_free && (stuck.contains(&rank) || self.receives.is_in_debt(rank));
            let receivers = self.receives.waiting_for(rank, may_be_in_exchange);
            let mut behind: Vec<_> =
                receivers.filter(|rank| !self.inside.contains_key(rank)).collect();
            for &(index, nth) in
                self.absences.get(&rank).filter(|_| !is_again).into_iter().flatten()
            {
                let (wait, count) = (&self.waits[index], excused.entry((index, nth)).or_insert(0));
                let reading = &wait.readings[nth];
                *count += 1;
                budget.spend(TRIAL_COST)?;
                if *count == reading.absent.len() && self.is_in_order(index, reading, culprit) {
                    behind.extend(
                        reading
                            .held
                            .iter()
                            .chain(wait.senders.iter().filter(|_| wait.blocks_senders)),
                    );
                    let is_counted = wait.is_evidence() && only_sender(wait) != Some(culprit);
                    unexplained -= usize::from(explained.insert(index) && is_counted);
                }
            }
            budget.spend(TRIAL_COST * (1 + behind.len() as u64))?;
            queue.extend(behind.into_iter().filter(|&rank| stuck.insert(rank)));
        }
        Some(unexplained == 0)
    }

    /// A rank that is inside a later call, which others have entered after their part in this one, has
    /// not been held up. It has skipped this one.
    fn is_in_order(&self, index: usize, reading: &Reading, culprit: Rank) -> bool {
        let calls = |ranks: &Ranks| -> BTreeSet<usize> {
            let others = ranks.iter().filter(|&&rank| rank != culprit);
            others
                .filter_map(|rank| self.inside.get(rank).copied())
                .filter(|&call| call != index)
                .collect()
        };
        let wait = &self.waits[index];
        matches!(wait.subject, Subject::Send(_))
            || calls(&wait.senders).is_disjoint(&calls(&reading.absent))
    }
}

fn only_sender(wait: &Wait<'_>) -> Option<Rank> {
    wait.senders.first().copied().filter(|_| wait.senders.len() == 1)
}
