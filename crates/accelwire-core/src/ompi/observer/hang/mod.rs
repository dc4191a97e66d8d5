//! Works out from a job's messages why it hangs.
//!
//! First the counts give the *waits*: the collectives and sends that have begun and not ended. Then
//! `trial` supposes each rank in turn to be the only one at fault, and asks whether that accounts
//! for every wait. A rank is named only if the others fail that test.

mod algorithm;
mod blame;
mod first_calls;
mod group;
mod han;
mod non_blocking;
mod receives;
mod rooted;
mod synchronizing;
mod trial;
mod view;
mod wait;
mod words;

use alloc::string::String;
use alloc::vec::Vec;

use super::counts::{ROOTED, SYNCHRONIZING};
use super::{Ending, Finding, Job};
use crate::Time;
use crate::ompi::Rank;
use algorithm::Budget;
use group::Group;
use receives::Receives;
use view::View;
use wait::Wait;

/// The steps for one diagnosis: about a second's work at most.
const STEPS: u64 = 100_000_000;

pub(super) fn out_of_view(job: &Job) -> Option<String> {
    View::new(job).describe()
}

pub(super) fn diagnose(job: &Job, until: Time, ending: Ending) -> Option<Finding> {
    let (view, budget) = (View::new(job), &mut Budget(STEPS));
    let groups = if job.has_gap { Vec::new() } else { group::all(job) };
    let waits = waits(&view, &groups, budget);
    let receives = Receives::new(job, &groups, &waits);
    let is_old = |time| until.since(time) >= Finding::SHORTEST_WAIT;
    // One part of a job can hang while the rest goes on, and so is always in some short wait.
    let old: Vec<_> = waits.iter().filter(|wait| is_old(wait.since)).cloned().collect();
    let verdicts = [(&old, true), (&waits, false)]
        .into_iter()
        .filter_map(|(waits, are_old)| blame::judge(&view, &receives, waits, are_old, budget));
    let mut young = None;
    for verdict in verdicts {
        let last_bytes = |rank: &Rank| job.member(*rank).map(|member| member.last_bytes);
        let concerned = verdict.suspects.iter().chain(&verdict.waiting);
        let since = concerned.filter_map(last_bytes).fold(verdict.wait.since, Time::max);
        let finding = words::finding(&view, &verdict, since..until, ending);
        if !finding.is_suspect {
            return Some(finding);
        }
        young = Some(finding);
    }
    young
}

fn waits<'a>(view: &View<'a>, groups: &[Group<'_>], budget: &mut Budget) -> Vec<Wait<'a>> {
    let mut waits = Vec::new();
    for group in groups {
        let wait = |kind| synchronizing::wait(view, group, kind, budget);
        waits.extend(SYNCHRONIZING.into_iter().filter_map(wait));
    }
    // A tree's missing message may have passed unseen.
    let whole: &[Group<'_>] = if view.is_whole() { groups } else { &[] };
    for group in whole {
        waits.extend(ROOTED.into_iter().filter_map(|kind| rooted::wait(group, kind, budget)));
        waits.extend(non_blocking::wait(group));
    }
    han::add_waits(view, whole, &mut waits, budget);
    waits.extend(first_calls::of_unknown_size(view, groups, &waits));
    waits.extend(view.job.stalled.iter().map(Wait::of_send));
    waits
}
