//! `rank_left`: one rank's connections end while the others go on.
//!
//! Some rank is always the first to close, also in `MPI_Finalize` and when `mpirun` ends a job. And
//! when a rank dies, `mpirun` ends the others within milliseconds (5.0) or a second (4.1). So it
//! takes a sign that the others still had work to do with the first.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Ending, Finding, FindingKind};

use super::scene::{LONG_WAIT, PROMPTLY, Scene, in_order};
use super::{Close, End, Link};

/// A frame that passes this long after a close was sent after it, whatever the clocks' error.
const CLEARLY_AFTER: Duration = Duration::from_millis(5);
/// The ranks of a job that is ended as a whole close within this of each other.
const TOGETHER: Duration = Duration::from_millis(750);

/// `earlier` are the faults of the network. A rank that ends after one is only its victim.
pub(super) fn find(scene: &Scene<'_>, earlier: &[Finding]) -> Option<Finding> {
    let used = |link: &&Link| link.has_both_hellos() && link.dialer.sent_frames;
    let ends = || scene.links.iter().filter(used).flat_map(Link::directions);
    let closers = || ends().filter_map(|(end, _)| Some((end.closed_first?, end)));
    let (close, first) = closers().min_by_key(|(close, _)| close.time)?;
    let rank = first.rank()?;
    let own = || ends().filter(|(end, _)| end.name == first.name);

    let has_gone = own().all(|(end, peer)| {
        end.closed_first.or(peer.closed_first).is_some()
            && end.last_data.since(close.time) < PROMPTLY
    });
    let activity = scene.job.activity();
    let said_goodbye = |rank| {
        activity
            .binary_search_by_key(&rank, |found| found.rank)
            .is_ok_and(|at| activity[at].said_goodbye)
    };
    if !has_gone || said_goodbye(rank) || earlier.iter().any(|found| found.since < close.time) {
        return None;
    }

    let others = || ends().filter(|(end, _)| end.name != first.name);
    let next_close = others().filter_map(|(end, _)| end.closed_first).map(|close| close.time).min();
    let has_other_links = others().any(|(_, peer)| peer.name != first.name);
    let outlived_by = next_close.unwrap_or(scene.until).since(close.time);
    let was_outlived = has_other_links && outlived_by >= TOGETHER;
    let went_on = |(end, peer): (&End, &End)| {
        let margin = if peer.name == first.name { Duration::ZERO } else { CLEARLY_AFTER };
        let closed = peer.closed_first.filter(|_| margin.is_zero()).unwrap_or(close);
        end.last_data > closed.time + margin && end.rank().is_some_and(|rank| !said_goodbye(rank))
    };
    // However long the others are given, whom do they wait for?
    let in_messages = scene.job.findings(scene.until + LONG_WAIT, Ending::Closed);
    let awaited = in_messages.first().filter(|found| found.ranks.first() == Some(&rank));

    let sign = if was_still_before(scene, close) {
        // The job hung first, so this may be the user's Ctrl-C.
        // That ends one host's ranks before another's, so it takes a survivor on the same host.
        let has_neighbour = others().any(|(end, _)| end.address.ip() == first.address.ip());
        (was_outlived && (awaited.is_some() || (in_messages.is_empty() && has_neighbour)))
            .then(|| format!("the others went on for {outlived_by:.1?}"))
    } else if others().any(went_on) {
        Some("the others went on sending".into())
    } else if was_dialed_after(scene, rank, close.time) {
        Some("another rank then tried to reach it".into())
    } else if was_outlived {
        Some(format!("the others went on for {outlived_by:.1?}"))
    } else if awaited.is_some() {
        Some("others were waiting for it".into())
    } else if scene.job.major_release() == Some(5) {
        Some("sent none of the goodbyes of MPI_Finalize".into())
    } else {
        let has_unread = own().any(|(end, _)| end.closed_first.is_some_and(|close| close.is_reset));
        has_unread.then(|| "it left messages unread".into())
    }?;

    let evidence =
        format!("{} closed all its connections in mid-job, and {sign}.", first.describe());
    let caveat = if was_outlived {
        ""
    } else {
        " If you ended the job yourself, it was only the first to go."
    };
    let advice = format!(
        "Rank {rank} crashed, was killed, or exited without MPI_Finalize.{caveat} Look at its output, and at \
         `dmesg` on {} for a segfault or the OOM killer.",
        first.address.ip()
    );
    let mut finding = Finding::new(FindingKind::RankLeft, close.time, evidence, advice);
    finding.ranks.push(rank);
    finding.waiting = in_order(awaited.into_iter().flat_map(|found| found.waiting.iter().copied()));
    Some(finding)
}

fn was_still_before(scene: &Scene<'_>, close: Close) -> bool {
    scene.links.iter().all(|link| close.time.since(link.last_data()) >= PROMPTLY)
}

fn was_dialed_after(scene: &Scene<'_>, rank: Rank, time: Time) -> bool {
    let is_after = |dial: &&&super::Dial| dial.first_syn >= time && dial.was_reset;
    scene
        .dials
        .iter()
        .filter(is_after)
        .any(|dial| scene.listener(dial.to).is_none_or(|at| at == rank))
}
