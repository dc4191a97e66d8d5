//! Works out from a job's messages why it hangs.
//!
//! At any moment of a healthy job some rank waits for another, so the first question is whether the
//! job has come to rest. The second is who waits for whom: in stalled sends, and in collectives.

mod collectives;
mod group;
mod han;
mod rooted;
mod simulation;
mod stalls;
mod synchronizing;
mod wait;
mod words;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;

use super::{Ending, Finding, FindingKind, Flow, Job};
use crate::Time;
use crate::ompi::Rank;
use simulation::Budget;

/// The shortest silence that counts as a pause. A hung job's last packets are TCP's delayed
/// acknowledgements, which Linux sends after 40 ms.
pub(super) const PAUSE: Duration = Duration::from_millis(30);
/// After this, no acknowledgement is still to come: Linux delays one by 200 ms at most.
const SETTLING: Duration = Duration::from_millis(250);
/// After this, ranks that have been silent are taken to be stuck, whatever the rest of the job does.
const LONG_SILENCE: Duration = Duration::from_secs(2);

/// How many waits for one rank make a habit.
const HABIT: usize = 3;

/// The steps of simulation for a final verdict: about a second's work at most.
const FINAL_STEPS: u64 = 100_000_000;
/// The steps for all of a job's pauses together: this many, and one for every few sends.
const PAUSE_STEPS: u64 = 100_000;
const SENDS_PER_PAUSE_STEP: u64 = 8;

/// How sure it is that a job, or part of it, has stopped. The surer, the less other proof it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rest {
    /// It has been silent for a [`PAUSE`].
    Paused,
    /// It has been silent for a [`LONG_SILENCE`].
    Long,
}

/// The waits that the job has come through. A rank that is often the last to arrive is only slow.
#[derive(Debug, Default)]
pub(super) struct Habits {
    by_rank: BTreeMap<Rank, Habit>,
    waits: usize,
    steps_spent: u64,
}

#[derive(Debug, Default)]
struct Habit {
    waits: usize,
    longest: Duration,
}

pub(super) fn findings(job: &Job, until: Time, ending: Ending) -> Vec<Finding> {
    let still_for = job.still_for(until);
    let is_silent = |rank: &Rank| {
        job.member(*rank).is_none_or(|member| until.since(member.last_bytes) >= LONG_SILENCE)
    };
    let has_paused = still_for >= if ending == Ending::InFlight { SETTLING } else { PAUSE };
    let mut findings = if has_paused {
        explain(job, until, if still_for >= LONG_SILENCE { Rest::Long } else { Rest::Paused })
    } else if ending == Ending::Closed {
        stalls::explain(job, until, false)
    } else if job.by_rank.keys().filter(|rank| is_silent(rank)).count() >= 2 {
        let mut findings = explain(job, until, Rest::Long);
        findings.retain(|found| found.ranks.iter().chain(&found.waiting).all(is_silent));
        findings
    } else {
        Vec::new()
    };
    // A deadlock's last packets may be acknowledged at once, so that no time shows. In a healthy
    // exchange, some send of the cycle is nearly always answered before all are acknowledged.
    let are_large = job.stalled.iter().all(|send| send.flow == Flow::Rendezvous);
    if findings.is_empty() && ending == Ending::Acknowledged && are_large {
        findings = stalls::explain(job, until, false);
        findings.retain(|found| found.ranks.iter().all(|rank| found.waiting.contains(rank)));
    }
    findings.retain(|found| !job.habits.explain(found, until));
    findings.iter_mut().for_each(|found| found.job = Some(job.id));
    findings
}

/// The job goes on at `now`, after a pause. Whoever it waited for was merely late.
#[cold]
pub(super) fn note_pause(job: &mut Job, now: Time) {
    let sends = job.members.iter().map(|member| member.last_sync).max().unwrap_or(0);
    let allowed =
        (PAUSE_STEPS + sends / SENDS_PER_PAUSE_STEP).saturating_sub(job.habits.steps_spent);
    if allowed < job.channels.len() as u64 * group::STEPS_PER_CHANNEL {
        return;
    }
    let mut budget = Budget(allowed);
    let late = collectives::explain(job, now, Rest::Paused, &mut budget);
    job.habits.steps_spent += allowed - budget.0;
    if let Some(found) = late.first() {
        job.habits.note_wait(&found.ranks, job.still_for(now));
    }
}

fn explain(job: &Job, until: Time, rest: Rest) -> Vec<Finding> {
    let in_collectives = collectives::explain(job, until, rest, &mut Budget(FINAL_STEPS));
    let in_sends = stalls::explain(job, until, !in_collectives.is_empty());
    // A rank that is absent from a collective because its own send is stuck is not the root cause.
    let is_absent = |rank: &Rank| in_collectives.iter().any(|found| found.ranks.contains(rank));
    let (mut findings, later): (Vec<_>, Vec<_>) =
        in_sends.iter().cloned().partition(|found| found.waiting.iter().any(is_absent));
    findings.extend(in_collectives);
    findings.extend(later);
    findings
}

impl Habits {
    pub(super) fn note_wait(&mut self, for_ranks: &[Rank], waited: Duration) {
        self.waits += 1;
        for &rank in for_ranks {
            let habit = self.by_rank.entry(rank).or_default();
            (habit.waits, habit.longest) = (habit.waits + 1, habit.longest.max(waited));
        }
    }

    fn has_waited(&self) -> bool {
        self.waits > 0
    }

    /// Whether the job has mostly waited for this very rank, and for about as long.
    fn explain(&self, finding: &Finding, until: Time) -> bool {
        let is_deadlock = finding.ranks.iter().all(|rank| finding.waiting.contains(rank));
        let habit = finding.ranks.first().and_then(|rank| self.by_rank.get(rank));
        finding.kind != FindingKind::CollectiveMismatch
            && !is_deadlock
            && habit.is_some_and(|habit| {
                habit.waits >= HABIT.max(self.waits / 2)
                    && until.since(finding.since) / 2 < habit.longest
            })
    }
}
