//! Decides from the waits whom to suspect, and whether that rules out all the other ranks.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::algorithm::Budget;
use super::receives::Receives;
use super::trial::Trial;
use super::view::View;
use super::wait::{Ranks, Subject, Wait};
use crate::ompi::Rank;

pub(super) struct Verdict<'a> {
    /// The wait that is nearest to the cause.
    pub wait: &'a Wait<'a>,
    /// Another call, which a rank that is absent from `wait` has made in its place.
    pub instead: Option<&'a Wait<'a>>,
    /// The ranks to look at, the likeliest first.
    pub suspects: Vec<Rank>,
    /// Whether the traffic rules out all others, and leaves no more than two.
    pub is_conclusive: bool,
    pub waiting: Ranks,
    /// Whether the waits are all sends, and each waits for a rank that waits in another.
    pub is_cycle: bool,
}

/// Only if the waits `are_old` has every rank that is inside MPI had time to answer a hello.
pub(super) fn judge<'a>(
    view: &View<'_>,
    receives: &'a Receives,
    waits: &'a [Wait<'a>],
    are_old: bool,
    budget: &mut Budget,
) -> Option<Verdict<'a>> {
    let evidence = || waits.iter().filter(|wait| wait.is_evidence());
    evidence().next()?;
    let trial = Trial::new(view, receives, waits);
    let absent: Ranks = evidence().flat_map(Wait::absent).collect();
    let held = evidence().flat_map(|wait| &wait.readings).flat_map(|reading| &reading.held);
    let waiting: Ranks = held.chain(trial.inside.keys()).chain(&trial.dialers).copied().collect();

    let unseen =
        unseen_listener(view, &trial, &absent).filter(|_| are_old || view.unseen_ranks() > 0);
    let mut suspects: Ranks = match unseen {
        Some(rank) => [rank].into(),
        // Nothing says whom a hello is for, but that rank is outside MPI.
        None if !trial.dialers.is_empty() => {
            view.job.by_rank.keys().copied().filter(|&rank| !trial.is_in_mpi(rank)).collect()
        }
        None => view
            .job
            .by_rank
            .keys()
            .copied()
            .filter(|&rank| trial.accounts_for_all(rank, absent.len(), budget) == Some(true))
            .collect(),
    };
    let is_all_known = view.sees_all_links()
        && view.unseen_ranks() <= u64::from(unseen.is_some())
        && waits.iter().all(|wait| !wait.readings.is_empty())
        && budget.0 > 0;
    let mut is_conclusive = is_all_known;
    if suspects.is_empty() || !is_all_known {
        suspects.extend(absent.difference(&waiting));
        is_conclusive &= are_two_absentees(&suspects, &trial, receives, waits);
    }
    if suspects.is_empty() {
        suspects.extend(&absent);
    }
    // A rank that is alone in a call is ruled out only by an exchange that the others have not finished.
    if unseen.is_none() && !suspects.iter().any(|&rank| receives.owes_a_message(rank)) {
        suspects.extend(trial.lone_rank());
    }
    // That a rank within the only call has left many others without a message is no more than a guess.
    let is_guess = evidence().count() == 1
        && absent.len() > 2
        && suspects.iter().all(|&rank| trial.is_in_mpi(rank));
    is_conclusive &= suspects.len() <= 2 && !is_guess;

    let last_bytes = |rank| view.job.member(rank).map(|member| member.last_bytes);
    let mut suspects = Vec::from_iter(suspects);
    suspects
        .sort_by_key(|rank| (!absent.contains(rank), waiting.contains(rank), last_bytes(*rank)));
    let (wait, instead) = nearest_waits(*suspects.first()?, waits)?;
    let is_cycle = !evidence().any(is_collective) && absent.is_subset(&waiting);
    Some(Verdict { wait, instead, suspects, is_conclusive, waiting, is_cycle })
}

/// If every known rank is in the job's first call or dials, they wait for one that has never answered.
fn unseen_listener(view: &View<'_>, trial: &Trial<'_>, absent: &Ranks) -> Option<Rank> {
    let is_first_call = !trial.inside.is_empty() && absent.is_subset(&trial.dialers);
    (is_first_call && view.job.by_rank.keys().all(|&rank| trial.is_in_mpi(rank)))
        .then(|| view.lowest_unseen_rank())
}

/// Whether just two ranks have stayed away from a call that the others are in, with nothing to suggest
/// that they wait for a third.
fn are_two_absentees(
    absent: &Ranks,
    trial: &Trial<'_>,
    receives: &Receives,
    waits: &[Wait<'_>],
) -> bool {
    let is_of_that_call = |wait: &Wait<'_>| {
        wait.blocks_senders || matches!(wait.subject, Subject::Send(send) if send.tag.0 < 0)
    };
    absent.len() == 2
        && trial.inside.len() >= 2
        && trial.dialers.is_empty()
        && waits.iter().filter(|wait| wait.is_evidence()).all(is_of_that_call)
        && !absent.iter().any(|&rank| receives.is_expectant(rank))
}

/// The wait that says most about `rank`, and a call that it has made in place of that one.
fn nearest_waits<'a>(
    rank: Rank,
    waits: &'a [Wait<'a>],
) -> Option<(&'a Wait<'a>, Option<&'a Wait<'a>>)> {
    let evidence = || waits.iter().filter(|wait| wait.is_evidence());
    let awaits_it = |wait: &Wait<'_>| wait.absent().any(|absent| absent == rank);
    let wait = evidence().max_by_key(|wait| {
        (awaits_it(wait), is_collective(wait), wait.senders.len(), Reverse(wait.since))
    })?;
    let is_its_own = |other: &&Wait<'_>| {
        is_collective(other)
            && !core::ptr::eq(*other, wait)
            && other.senders.contains(&rank)
            && (other.blocks_senders || other.senders.len() == 1)
            && other.readings.iter().any(|reading| !reading.absent.contains(&rank))
    };
    Some((wait, evidence().find(is_its_own).filter(|_| is_collective(wait) && awaits_it(wait))))
}

fn is_collective(wait: &Wait<'_>) -> bool {
    matches!(wait.subject, Subject::Collective(..))
}
