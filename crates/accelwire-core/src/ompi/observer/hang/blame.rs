//! Decides from the waits whom to suspect, and whether that rules out all the other ranks.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::algorithm::Budget;
use super::receives::Receives;
use super::trial::Trial;
use super::view::View;
use super::wait::{Ranks, Subject, Wait};
use crate::ompi::Rank;
use crate::ompi::collective::Kind;
use crate::ompi::observer::counts::SYNCHRONIZING;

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
    /// The one rank that is known to be outside MPI, if it is waited for.
    pub idle: Option<Rank>,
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
    let waiting: Ranks = held.chain(&trial.inside).chain(&trial.dialers).copied().collect();

    let unseen =
        unseen_listener(view, &trial, &absent).filter(|_| are_old || view.unseen_ranks() > 0);
    let ranks = || view.job.by_rank.keys().copied();
    let mut suspects: Ranks = match unseen {
        Some(rank) => [rank].into(),
        // Nothing says whom a hello is for, but that rank is outside MPI and has no link to the dialer.
        None if !trial.dialers.is_empty() => {
            let is_dialed = |rank| {
                trial.dialers.iter().any(|&from| !view.job.by_ends.contains_key(&(from, rank)))
            };
            ranks().filter(|&rank| !trial.is_in_mpi(rank) && is_dialed(rank)).collect()
        }
        None => ranks().filter(|&rank| trial.accounts_for_all(rank, budget)).collect(),
    };
    let is_explained = !suspects.is_empty();
    if unseen.is_none() {
        suspects.extend(ranks().filter(|&rank| trial.may_account_for_all(rank, budget)));
    }
    let is_all_known = view.sees_all_links()
        && view.unseen_ranks() <= u64::from(unseen.is_some())
        && waits.iter().all(|wait| !wait.readings.is_empty())
        && budget.0 > 0;
    let mut is_conclusive = is_all_known;
    if !is_explained || !is_all_known {
        suspects.extend(absent.difference(&waiting));
        is_conclusive &= suspects == absent && are_two_absentees(&absent, &trial, receives, waits);
    }
    if suspects.is_empty() {
        suspects.extend(&absent);
    }
    // If all that are absent have begun an exchange, any other rank may have skipped it.
    let is_open_exchange = absent.len() > 1
        && view.job.stalled.is_empty()
        && absent.iter().chain(&suspects).all(|&rank| receives.is_exchanging(rank));
    is_conclusive &= suspects.len() <= 2 && !is_open_exchange;

    // Those that wait, seen or unseen, are inside MPI, where they read whatever comes.
    let mut idle = view.job.members.iter().filter(|member| member.is_outside_mpi).map(|it| it.rank);
    let idle = idle.next().filter(|_| idle.next().is_none());
    let is_awaited = |rank: &Rank| suspects.contains(rank) || absent.contains(rank);
    let (idle, stranger) = (idle.filter(is_awaited), idle.filter(|rank| !is_awaited(rank)));
    if let Some(rank) = idle {
        (suspects, is_conclusive) = ([rank].into(), view.is_whole());
    } else if let Some(rank) = stranger {
        // It may be waited for in a way that leaves no trace.
        suspects.insert(rank);
        is_conclusive &= suspects.len() <= 2;
    }

    let last_bytes = |rank| view.job.member(rank).map(|member| member.last_bytes);
    let mut suspects = Vec::from_iter(suspects);
    suspects
        .sort_by_key(|rank| (!absent.contains(rank), waiting.contains(rank), last_bytes(*rank)));
    let (wait, instead) = nearest_waits(*suspects.first()?, waits)?;
    let is_cycle =
        idle.is_none() && !evidence().any(Wait::is_collective) && absent.is_subset(&waiting);
    Some(Verdict { wait, instead, suspects, is_conclusive, waiting, is_cycle, idle })
}

/// If every known rank is in the job's first call or dials, they wait for one that has never answered.
fn unseen_listener(view: &View<'_>, trial: &Trial<'_>, absent: &Ranks) -> Option<Rank> {
    let counts = || view.job.channels.iter().flat_map(|channel| &channel.counts);
    let kinds = SYNCHRONIZING.into_iter().chain([Kind::NonBlocking]);
    let used = kinds.filter(|&kind| counts().any(|(_, counts)| counts.of(kind).messages > 0));
    let is_first_call =
        !trial.inside.is_empty() && absent.is_subset(&trial.dialers) && used.count() == 1;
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
        (awaits_it(wait), wait.is_collective(), wait.senders.len(), Reverse(wait.since))
    })?;
    let is_its_own = |other: &&Wait<'_>| {
        other.is_collective()
            && !core::ptr::eq(*other, wait)
            && other.senders.contains(&rank)
            && (other.blocks_senders || other.senders.len() == 1)
            && other.readings.iter().any(|reading| !reading.absent.contains(&rank))
    };
    Some((wait, evidence().find(is_its_own).filter(|_| wait.is_collective() && awaits_it(wait))))
}
