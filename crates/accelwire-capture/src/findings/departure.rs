//! `rank_left`: one rank's connections end while the others go on.
//!
//! Some rank is always the first to close, also in `MPI_Finalize` and on Ctrl-C. So it has left only
//! if the others outlive it. When a rank dies, 4.1 ends the others a second later, and 5.0 sooner than
//! that, which leaves only a suspect.

use std::time::Duration;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Ending, Finding, FindingKind};

use super::records::{End, Link};
use super::scene::{PROMPTLY, SHUTDOWN, Scene};

/// A rank has left if it ends this long before all the others.
const OUTLIVED: Duration = Duration::from_millis(500);

/// `in_messages` is the wait in which the job's messages leave it, if any.
pub(super) fn find(scene: &Scene<'_>, in_messages: Option<&Finding>) -> Option<Finding> {
    let (close, first) = scene.first_close?;
    let (rank, host) = (first.rank()?, first.address.ip());
    let ends = || scene.links.iter().filter(|link| link.was_used()).flat_map(Link::directions);
    let own = || ends().filter(|(end, _)| end.name == first.name);
    let has_gone = own().all(|(end, peer)| {
        end.closed_first.or(peer.closed_first).is_some()
            && end.last_data.since(close.time) < PROMPTLY
    });
    let activity = scene.job.activity();
    if !has_gone || activity.iter().any(|found| found.rank == rank && found.said_goodbye) {
        return None;
    }

    // Only a link between two others shows that they live on.
    let others = || ends().filter(|(end, _)| end.name != first.name);
    let survivors = || others().filter(|(_, peer)| peer.name != first.name).map(|(end, _)| end);
    let next_close = others().filter_map(|(end, _)| Some(end.closed_first?.time)).min();
    let outlived_by = next_close.unwrap_or(scene.end).since(close.time);
    // On Ctrl-C, 4.1 ends the ranks on `mpirun`'s host, which gets rank 0, a second before the rest.
    let is_beside = |end: &End| end.address.ip() == host;
    let is_alone_elsewhere = !others().any(|(end, _)| is_beside(end))
        && others().any(|(end, _)| end.rank() == Some(Rank(0)));
    let is_no_shutdown =
        survivors().any(is_beside) || is_alone_elsewhere || outlived_by >= SHUTDOWN;
    let has_left = survivors().next().is_some() && outlived_by >= OUTLIVED && is_no_shutdown;

    let who = first.describe();
    let advice =
        format!("Look at its output, and at `dmesg` on {host} for a segfault or the OOM killer.");
    let mut finding = Finding::new(FindingKind::RankLeft, close.time, String::new(), advice);
    let awaited = in_messages.filter(|found| found.ranks.contains(&rank));
    finding
        .waiting
        .extend(awaited.iter().flat_map(|found| &found.waiting).filter(|&&other| other != rank));
    if has_left {
        finding.evidence = format!(
            "{who} closed all its connections, and the others went on for {outlived_by:.1?}."
        );
        finding.advice = format!(
            "Rank {rank} crashed, was killed, or exited without MPI_Finalize. {}",
            finding.advice
        );
        finding.ranks.push(rank);
        return Some(finding);
    }

    // Only 5.0 says goodbye. In 4.1, `MPI_Finalize` differs from a crash in leaving nothing undone.
    let went_on = others().any(|(end, _)| end.last_data > close.time);
    let is_unfinished = scene.job.major_release() == Some(5) || in_messages.is_some() || went_on;
    let what = match scene.ending {
        Ending::Closed if outlived_by < OUTLIVED => format!("all ranks ended at once, {who} first"),
        _ => format!("{who} was the first to end"),
    };
    finding.evidence = format!("{what}, as on Ctrl-C; if the job died by itself, look there.");
    finding.is_suspect = true;
    // After `MPI_Abort`, or after a hang, it is `mpirun` that picks the first.
    let was_busy = scene.links.iter().any(|link| close.time.since(link.last_data()) < PROMPTLY);
    let is_uncontested = in_messages.is_none_or(|found| found.ranks.is_empty() && went_on);
    finding.ranks.extend((awaited.is_some() || (was_busy && is_uncontested)).then_some(rank));
    is_unfinished.then_some(finding)
}
