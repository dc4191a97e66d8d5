//! Puts the stuck collectives of all communicators together, and names the rank that they wait for.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::group::{Group, STEPS_PER_CHANNEL, View};
use super::rooted::{self, Verdict};
use super::simulation::Budget;
use super::wait::Wait;
use super::{Rest, han, synchronizing, words};
use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::observer::counts::{Count, ROOTED};
use crate::ompi::observer::{Finding, FindingKind, Job, Stage};
use crate::ompi::{Context, Rank};

struct Collectives<'a> {
    view: &'a View<'a>,
    groups: &'a [Group<'a>],
    /// The calls that one or two ranks hold up, and those that a single rank has entered.
    waits: Vec<Wait>,
    lone: Vec<Wait>,
    /// The rooted kinds whose last call completed, with their index in `groups`.
    complete: BTreeSet<(usize, Kind)>,
    is_han: bool,
    until: Time,
}

pub(super) fn explain(job: &Job, until: Time, rest: Rest, budget: &mut Budget) -> Vec<Finding> {
    let contexts: usize = job.channels.iter().map(|channel| 1 + channel.counts.len()).sum();
    if job.has_gap || budget.spend(contexts as u64 * STEPS_PER_CHANNEL).is_none() {
        return Vec::new();
    }
    let view = View::new(job);
    let groups = view.groups();
    let (waits, lone, complete) = Default::default();
    let is_han = groups.iter().any(Group::is_local);
    let mut all =
        Collectives { view: &view, groups: &groups, waits, lone, complete, is_han, until };
    all.find_waits(budget);
    all.findings(rest)
}

impl Collectives<'_> {
    fn find_waits(&mut self, budget: &mut Budget) {
        for wait in self.groups.iter().flat_map(|group| synchronizing::waits(group, budget)) {
            let is_lone = wait.waiting.len() == 1 && wait.absent.len() > 1 && !wait.is_ambiguous;
            if is_lone { self.lone.push(wait) } else { self.waits.push(wait) }
        }
        for (index, group) in self.groups.iter().enumerate() {
            for kind in ROOTED {
                match rooted::verdict(group, kind, budget) {
                    Verdict::Complete => _ = self.complete.insert((index, kind)),
                    Verdict::Stuck(wait) => self.waits.push(wait),
                    Verdict::Unknown => {}
                }
            }
        }
        self.waits.retain(|wait| !wait.absent.is_empty() && !wait.waiting.is_empty());
        // The leaders choose a bcast's algorithm with an allreduce, which may be all that shows of it.
        let is_of_leaders =
            |wait: &Wait| wait.kind == Kind::Allreduce && wait.context != Context::WORLD;
        if self.is_han && self.waits.iter().all(is_of_leaders) {
            self.waits.extend(han::wait(self.view, self.groups));
        }
        if self.waits.is_empty() && self.lone.is_empty() {
            self.waits = self.unmatched_sends();
        }
    }

    /// A large message of any collective shows for itself that its receiver has not asked for it.
    fn unmatched_sends(&self) -> Vec<Wait> {
        let mut waits = BTreeMap::new();
        for send in self.view.job.stalled.iter().filter(|send| send.stage == Stage::Unmatched) {
            let (Some(kind), Some(to)) = (Kind::of_tag(send.tag), send.destination) else {
                continue;
            };
            let wait = waits.entry((to.rank, kind)).or_insert_with(|| Wait {
                kind,
                context: send.context.unwrap_or_default(),
                absent: [to.rank].into(),
                is_ambiguous: false,
                waiting: Vec::new(),
                since: send.started,
            });
            if let Err(at) = wait.waiting.binary_search(&send.source.rank) {
                wait.waiting.insert(at, send.source.rank);
            }
        }
        waits.into_values().collect()
    }

    fn findings(&self, rest: Rest) -> Vec<Finding> {
        if self.waits.is_empty() {
            return self.lone_findings(rest);
        }
        // A rank that is absent from one call because it is stuck in another is not at fault.
        let waiting: BTreeSet<_> = self.waits.iter().flat_map(|wait| &wait.waiting).collect();
        let mut roots = self.waits.clone();
        roots.iter_mut().for_each(|wait| wait.absent.retain(|rank| !waiting.contains(rank)));
        roots.retain(|wait| !wait.absent.is_empty());
        if roots.is_empty() {
            return self.cycle().into_iter().collect();
        }
        roots.sort_by_key(|wait| (wait.absent.len(), core::cmp::Reverse(wait.waiting.len())));
        let mut blamed = BTreeSet::new();
        roots.retain(|wait| blamed.insert(wait.absent[0]));
        let finding = |wait: &Wait| match self.other_call(wait) {
            Some(other) => self.mismatch(&wait.absent, other, &wait.waiting, wait),
            None => self.absent(wait),
        };
        roots.iter().map(finding).collect()
    }

    /// Every rank that is waited for waits itself, in another call.
    fn cycle(&self) -> Option<Finding> {
        let is_rooted = |wait: &Wait| ROOTED.contains(&wait.kind);
        // Those who skip a rooted call run on into the next, so there the few are the victims.
        let first = self.waits.iter().max_by_key(|wait| (is_rooted(wait), wait.waiting.len()))?;
        let holds_absent = |other: &&Wait| other.waiting.contains(&first.absent[0]);
        let other = self.waits.iter().find(holds_absent)?;
        if (other.kind, other.context) == (first.kind, first.context) {
            return None;
        }
        let at_fault = if first.absent.len() > 2 { &other.waiting } else { &first.absent };
        let mut finding = self.mismatch(at_fault, other.kind, &first.waiting, first);
        if let ([_], [only]) = (&other.waiting[..], &first.waiting[..]) {
            finding.ranks.push(*only);
        }
        Some(finding)
    }

    /// One rank is in a call that no other has entered. The rest may well be computing, unless
    /// that has gone on for long, or never happened before, or they have just made another call.
    fn lone_findings(&self, rest: Rest) -> Vec<Finding> {
        let [wait] = &self.lone[..] else { return Vec::new() };
        let rank = wait.waiting[0];
        let theirs = self.rooted_sends().find(|&(_, kind, from, to, count)| {
            let is_latest = self.view.job.member(from).is_some_and(|m| m.last_sync < count.last);
            rooted::is_downward(kind) && to == rank && count.messages == 1 && is_latest
        });
        if let Some((_, kind, ..)) = theirs {
            let others = Wait { kind, ..wait.clone() };
            return [self.mismatch(&wait.waiting, wait.kind, &wait.absent, &others)].into();
        }
        let evidence = format!(
            "rank {rank} is in {}, and no other rank has entered it. {}",
            self.call(wait),
            words::still_for(wait.since, self.until)
        );
        let advice = format!("Look for a collective that only rank {rank} calls. {SAME_ORDER}");
        let finding = Finding::new(FindingKind::CollectiveMismatch, wait.since, evidence, advice);
        let finding = Finding { ranks: [rank].into(), waiting: [rank].into(), ..finding };
        let is_unusual = !self.view.job.habits.has_waited();
        (rest == Rest::Long || is_unusual).then_some(finding).into_iter().collect()
    }

    /// The collective that the absent rank has called in place of the one that waits for it.
    fn other_call(&self, wait: &Wait) -> Option<Kind> {
        let &[rank] = &wait.absent[..] else { return None };
        if let Some(lone) = self.lone.iter().find(|lone| lone.waiting == [rank]) {
            return Some(lone.kind);
        }
        let last_sync = |rank| self.view.job.member(rank).map_or(0, |member| member.last_sync);
        let own =
            self.rooted_sends().filter(|send| send.2 == rank && send.4.last > last_sync(rank));
        let (index, kind, _, to, count) = own.max_by_key(|send| send.4.last)?;
        let group = &self.groups[index];
        if kind == wait.kind || group.context != wait.context || ROOTED.contains(&wait.kind) {
            return None;
        }
        // If the call completed, the others may have made it too. Not so if its receiver had already
        // entered the next; and it is unlikely of a job's very first such call.
        let is_first = || {
            group.used(kind).all(|((from, _), count)| {
                count.messages == 1 && group.world_rank(from) == Some(rank)
            })
        };
        let came_late = count.after_sync < last_sync(to) && last_sync(to) < count.last;
        let is_alone =
            rooted::is_downward(kind) && (is_first() || (came_late && count.messages == 1));
        (!self.complete.contains(&(index, kind)) || is_alone).then_some(kind)
    }

    /// The last message of each rooted kind on each edge, with its group's index and world ranks.
    fn rooted_sends(&self) -> impl Iterator<Item = (usize, Kind, Rank, Rank, Count)> {
        self.groups.iter().enumerate().flat_map(|(index, group)| {
            let sends =
                ROOTED.into_iter().flat_map(|kind| group.used(kind).map(move |used| (kind, used)));
            sends.filter_map(move |(kind, ((from, to), count))| {
                Some((index, kind, group.world_rank(from)?, group.world_rank(to)?, count))
            })
        })
    }

    fn absent(&self, wait: &Wait) -> Finding {
        let (mut absent, mut is_ambiguous) = (wait.absent.clone(), wait.is_ambiguous);
        // Under `han`, a host's leader speaks for the ranks beside it.
        // With shared memory, the communicators on each host are not seen either.
        let may_be_han = wait.context != Context::WORLD && self.view.job.major_release() == Some(5);
        if let (&[leader], true) = (&absent[..], self.is_han || may_be_han)
            && !self.view.sees_between(leader, leader)
            && self.view.job.member(leader).is_some()
        {
            let is_beside = |rank: &Rank| self.view.host(*rank) == self.view.host(leader);
            absent = self.view.job.by_rank.keys().copied().filter(is_beside).collect();
            is_ambiguous = true;
        }
        let (who, caveat) = match is_ambiguous && absent.len() > 1 {
            true => (format!("one of {}", words::ranks(&absent)), UNSEEN),
            false => (words::ranks(&absent), ""),
        };
        let mut waiting = wait.waiting.clone();
        waiting.retain(|rank| !absent.contains(rank));
        let evidence = format!(
            "{who} {} missing from {}, and {} cannot go on.{caveat} {}",
            if absent.len() > 1 && !is_ambiguous { "are" } else { "is" },
            self.call(wait),
            words::ranks(&waiting),
            words::still_for(wait.since, self.until)
        );
        let advice = format!(
            "See where {who} is, with `gdb -p PID -batch -ex bt`: it skipped the call, is stuck or \
             stopped before it, or is still computing. {SAME_ORDER}"
        );
        let finding = Finding::new(FindingKind::AbsentFromCollective, wait.since, evidence, advice);
        Finding { ranks: if absent.len() <= 2 { absent } else { Vec::new() }, waiting, ..finding }
    }

    /// `few` have called `theirs`, where `many` are in the call of `wait`.
    fn mismatch(&self, few: &[Rank], theirs: Kind, many: &[Rank], wait: &Wait) -> Finding {
        let theirs =
            if theirs == wait.kind { "another collective".into() } else { theirs.to_string() };
        let evidence = format!(
            "{} called {theirs} where {} called {}. {}",
            words::ranks(few),
            words::ranks(many),
            self.call(wait),
            words::still_for(wait.since, self.until)
        );
        let advice = format!("Look for a branch on the rank around these calls. {SAME_ORDER}");
        let finding = Finding::new(FindingKind::CollectiveMismatch, wait.since, evidence, advice);
        Finding { ranks: few.iter().copied().take(2).collect(), waiting: many.into(), ..finding }
    }

    fn call(&self, wait: &Wait) -> String {
        let communicator = words::communicator(wait.context);
        match self.is_han && wait.context != Context::WORLD {
            true => {
                format!("{} on {communicator} (perhaps a step of a larger collective)", wait.kind)
            }
            false => format!("{} on {communicator}", wait.kind),
        }
    }
}

const SAME_ORDER: &str = "All ranks of a communicator must call its collectives in the same order.";
const UNSEEN: &str = " The messages between them are not in view: to tell which, capture on their \
                      host too, with `--mca btl tcp,self`.";
