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

/// The findings of every job. The watch lasted at least until `end`.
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

/// The likeliest root cause comes first.
fn of_job(scene: &Scene<'_>) -> Vec<Finding> {
    let hellos = hellos::Hellos::new(scene);
    let mut findings = dials::failures(scene);
    findings.extend(hellos.refused());
    findings.extend(transfers::unacknowledged(scene));

    let mut in_messages = scene.job.findings(scene.until, scene.ending);
    let departure = departure::find(scene, &findings);
    if !findings.is_empty() && departure.is_none() {
        // With the network at fault, a rank that seems absent may only be cut off.
        in_messages.retain(|found| found.kind == FindingKind::StalledSend);
    }
    if departure.is_some() {
        // The others find its port closed, which is no news.
        findings.retain(|found| found.kind != FindingKind::ConnectFailed);
    }
    findings.splice(..0, departure);
    findings.extend(hellos.unanswered(&in_messages));
    findings.extend(transfers::not_reading(scene));
    findings.extend(in_messages);
    findings.iter_mut().for_each(|found| found.job = Some(scene.job.id()));
    findings
}
