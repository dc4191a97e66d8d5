//! Works out why a job hangs: from its TCP connections here, and from its messages in the observer.

mod departure;
mod dials;
mod hellos;
mod ports;
mod records;
mod scene;
mod transfers;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Finding, FindingKind, Observer};

pub(crate) use records::{Close, Dial, End, Link, Records, Trouble};

use crate::Config;
use scene::Scene;

/// The findings and suspects of every job. The watch lasted at least until `end`.
pub(crate) fn find(
    records: &Records,
    observer: &Observer,
    config: &Config,
    end: Time,
) -> Vec<Finding> {
    let scenes = records.jobs.iter().filter_map(|(&id, (started, links))| {
        let job = observer.job(id).filter(|job| job.started() == *started)?;
        Some(Scene::new(job, links, records, config, end))
    });
    let mut scenes: Vec<_> = scenes.collect();
    if scenes.is_empty() {
        return dials::without_a_job(records, config);
    }
    // Whoever captures a hang cares about the latest job most.
    scenes.sort_by_key(|scene| std::cmp::Reverse(scene.job.started()));
    let mut findings: Vec<_> = scenes.iter().flat_map(of_job).collect();
    let mut seen = std::collections::HashSet::new();
    // A failed dial has no hello, so two jobs on the same hosts may both claim it.
    findings.retain(|found| found.kind != FindingKind::ConnectFailed || seen.insert(found.address));
    findings
}

/// The likeliest root cause comes first, and what may only follow from it is left out.
fn of_job(scene: &Scene<'_>) -> Vec<Finding> {
    let Scene { job, until, ending, .. } = *scene;
    let in_messages =
        job.findings(until, ending).pop().or_else(|| job.suspects(until, ending).pop());
    let hellos = hellos::Hellos::new(scene);

    let mut in_network = dials::failures(scene);
    in_network.extend(hellos.refused());
    in_network.extend(transfers::unacknowledged(scene));
    // Once a rank has ended, the others find its port closed.
    in_network.retain(|found| scene.first_close.is_none_or(|(close, _)| found.since < close.time));
    let mut outside_mpi = hellos.unanswered(in_messages.as_ref());
    outside_mpi.extend(transfers::not_reading(scene));
    if outside_mpi.is_empty() && in_messages.is_none() {
        outside_mpi.extend(transfers::left_unread(scene));
    }
    let departure = departure::find(scene, in_messages.as_ref());

    let outranks = |cause: &Finding, effect: &Finding| effect.is_suspect || !cause.is_suspect;
    // With the network at fault, a rank that seems absent, or gives up, may only be cut off.
    let is_cause = |found: &Finding| !in_network.iter().any(|fault| outranks(fault, found));
    let in_messages = in_messages.filter(is_cause).filter(|found| {
        let disagrees = |idle: &Finding| found.ranks.iter().any(|rank| !idle.ranks.contains(rank));
        !outside_mpi.iter().any(|idle| outranks(idle, found) && disagrees(idle))
    });
    // A rank that ends in a job which hung before is only its victim, or the user's.
    let hung_before = |left: &Finding| {
        let is_earlier = |found: &Finding| left.since.since(found.since) >= Finding::SHORTEST_WAIT;
        in_messages
            .iter()
            .chain(&outside_mpi)
            .any(|found| is_earlier(found) && found.ranks != left.ranks)
    };
    let departure = departure.filter(is_cause).filter(|left| !hung_before(left));
    let (named, unnamed): (Vec<_>, Vec<_>) =
        departure.into_iter().partition(|left| !left.ranks.is_empty());
    let in_messages = in_messages
        .filter(|found| named.iter().all(|left| left.is_suspect || found.ranks == left.ranks));

    let mut findings =
        [named, in_network, outside_mpi, Vec::from_iter(in_messages), unnamed].concat();
    // A suspect adds nothing to a finding.
    if findings.iter().any(|found| !found.is_suspect) {
        findings.retain(|found| !found.is_suspect);
    }
    findings.iter_mut().for_each(|found| found.job = Some(job.id()));
    findings
}
