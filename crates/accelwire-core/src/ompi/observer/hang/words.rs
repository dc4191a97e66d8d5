//! Puts a verdict into words.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use super::blame::Verdict;
use super::view::View;
use super::wait::{Ranks, Subject, Wait};
use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::observer::{Ending, Finding, FindingKind, Message, Stage};
use crate::ompi::{Context, Rank};

/// The most runs of ranks that a sentence lists.
const MOST_RUNS: usize = 8;

const WHERE: &str = "`gdb -p PID -batch -ex bt` shows where a rank is: it may have skipped the call, be \
                     stuck before it, wait in a receive, or still be computing.";
const SAME_ORDER: &str = "Look for a branch on the rank around these calls. All ranks of a communicator \
                          must call its collectives in the same order, with counts and roots that agree.";
const SEND_FIRST: &str = "A large or synchronous send waits for its receive, and each of these ranks \
                          sends first. Use MPI_Sendrecv, or post MPI_Irecv before the send.";

pub(super) fn finding(
    view: &View<'_>,
    verdict: &Verdict<'_>,
    during: Range<Time>,
    ending: Ending,
) -> Finding {
    let Verdict { wait, suspects, waiting, .. } = verdict;
    let absent: Ranks = wait.absent().collect();
    let (kind, clause, advice) = match (wait.subject, verdict.instead) {
        (Subject::Send(send), _) if verdict.is_cycle => {
            let clause = format!(
                "{} each have a send that waits for another of them, such as {}",
                ranks(waiting),
                describe(send)
            );
            (FindingKind::StalledSend, clause, SEND_FIRST.into())
        }
        (Subject::Send(send), _) => {
            let (what, advice) = stall(send);
            (FindingKind::StalledSend, format!("{} {what}", describe(send)), advice)
        }
        (_, Some(instead)) => {
            let (theirs, others) = (call(view, instead), call(view, wait));
            let clause = format!(
                "rank {} is absent from {others}, which {} called, and has called {theirs}",
                suspects[0],
                ranks(&wait.senders)
            );
            (FindingKind::CollectiveMismatch, clause, SAME_ORDER.into())
        }
        _ if wait.blocks_senders
            && wait.senders.len() == 1
            && suspects.len() > 2
            && view.is_whole() =>
        {
            let clause = format!("only {} is in {}", ranks(&wait.senders), call(view, wait));
            let advice = format!(
                "Either {} alone makes this call, or the others have not come to it. {WHERE}",
                ranks(&wait.senders)
            );
            (FindingKind::CollectiveMismatch, clause, advice)
        }
        _ => (FindingKind::AbsentFromCollective, absence(view, wait, &absent), WHERE.into()),
    };
    let mut finding = Finding::of_wait(kind, during, ending, &clause, advice);
    let listed = Ranks::from_iter(suspects.iter().copied());
    if verdict.is_cycle && !finding.is_suspect {
        finding.evidence += " It is a deadlock, unless the sends are non-blocking.";
    }
    finding.evidence += &match (verdict.is_conclusive, &suspects[..]) {
        (true, [only]) if verdict.idle.is_some() => {
            format!(" Rank {only} was outside MPI, as it left messages unread.")
        }
        (true, [_]) if listed == absent => String::new(),
        (true, [only]) => format!(" All the waits go back to rank {only}."),
        (true, [first, second]) => format!(
            " The cause lies with rank {first} or rank {second}; the traffic does not tell which."
        ),
        _ if !view.is_whole() => {
            format!(" Look at {} first, but the cause may lie out of view.", ranks(&listed))
        }
        _ => format!(
            " The traffic does not tell whose fault it is. Look at {} first.",
            ranks(&listed)
        ),
    };
    finding.job = Some(view.job.id);
    finding.ranks.extend(suspects.iter().filter(|_| verdict.is_conclusive));
    let is_blamed = |rank: &Rank| !verdict.is_cycle && finding.ranks.first() == Some(rank);
    finding.waiting = waiting.iter().copied().filter(|rank| !is_blamed(rank)).collect();
    finding
}

fn absence(view: &View<'_>, wait: &Wait<'_>, absent: &Ranks) -> String {
    let call = call(view, wait);
    match (wait.blocks_senders, wait.readings.len()) {
        (true, _) => {
            let absent = &wait.readings[0].absent;
            let verb = if wait.senders.len() == 1 { "waits" } else { "wait" };
            let whom =
                if view.is_whole() { format!(" for {}", ranks(absent)) } else { String::new() };
            format!("{} {verb} in {call}{whom}", ranks(&wait.senders))
        }
        (false, 1) => format!("{call} waits for {}", ranks(absent)),
        (false, _) => format!("{call} waits for some of {}", ranks(absent)),
    }
}

fn call(view: &View<'_>, wait: &Wait<'_>) -> String {
    match wait.subject {
        Subject::Send(send) => describe(send),
        Subject::Collective(kind, Context::WORLD) => format!("{kind} on MPI_COMM_WORLD"),
        Subject::Collective(kind, context)
            if view.job.major_release() == Some(5) && view.hosts.len() > 1 =>
        {
            format!("{kind} on communicator {context} (perhaps a step of a larger collective)")
        }
        Subject::Collective(kind, context) => format!("{kind} on communicator {context}"),
    }
}

/// What has become of a send, and what to try.
fn stall(send: &Message) -> (String, String) {
    let (from, to) = (send.source.rank, send.destination.unwrap_or(send.source).rank);
    match send.stage {
        Stage::Unmatched => (
            "is unanswered".into(),
            format!(
                "Rank {to} has posted no receive with this source, tag and communicator, or has made no \
                 MPI call since. Compare the two calls."
            ),
        ),
        Stage::Matched => (
            "is matched, and its data has not followed".into(),
            format!(
                "Rank {from} has made no MPI call since: MPI_Isend needs MPI_Wait or MPI_Test."
            ),
        ),
        _ => (
            format!("stands at {} bytes", send.transferred),
            format!(
                "See whether ranks {from} and {to} are still inside MPI, and whether their hosts are up."
            ),
        ),
    }
}

fn describe(send: &Message) -> String {
    let label = match Kind::of_tag(send.tag) {
        Some(kind) => format!("for {kind}"),
        None => format!("with tag {}", send.tag),
    };
    let (from, to) = (send.source.rank, send.destination.unwrap_or(send.source).rank);
    format!("rank {from}'s send of {} bytes to rank {to} {label}", send.length)
}

/// Such as "rank 2" or "ranks 0-3, 7".
fn ranks(ranks: &Ranks) -> String {
    let ranks = Vec::from_iter(ranks.iter().copied());
    let runs = ranks.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0));
    let mut listed: Vec<_> = runs
        .take(MOST_RUNS + 1)
        .map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => run.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
        })
        .collect();
    if let Some(excess) = listed.get_mut(MOST_RUNS) {
        *excess = format!("... ({} in all)", ranks.len());
    }
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, listed.join(", "))
}
