//! The lines of `--json` that follow those of the sends: pairs, findings, suspects and a summary.

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Finding, LastSend};
use anyhow::Result;
use serde_json::{Value, json};

use super::findings::Diagnosis;
use super::{AnyCapture, words};
use crate::output::Output;

pub fn print_ending(
    capture: &AnyCapture,
    diagnosis: &Diagnosis,
    problems: &[String],
    with_pairs: bool,
    output: &mut Output,
) -> Result<()> {
    for job in capture.jobs().filter(|_| with_pairs) {
        for traffic in job.traffic() {
            output.json(|| {
                json!({
                    "type": "pair",
                    "job": job.id(),
                    "src": traffic.source.0,
                    "dst": traffic.destination.0,
                    "sends": traffic.sends,
                    "bytes": traffic.bytes,
                    "stream_bytes": traffic.stream_bytes,
                    "one_sided_bytes": traffic.one_sided_bytes,
                })
            })?;
        }
    }
    diagnosis.all().try_for_each(|found| output.json(|| finding(found)))?;
    output.json(|| summary(capture, diagnosis, problems))
}

pub fn finding(finding: &Finding) -> Value {
    let numbers = |ranks: &[Rank]| ranks.iter().map(|rank| rank.0).collect::<Vec<_>>();
    json!({
        "type": words::standing(finding),
        "kind": finding.kind.to_string(),
        "job": finding.job,
        "ranks": numbers(&finding.ranks),
        "address": finding.address.map(|address| address.to_string()),
        "waiting": numbers(&finding.waiting),
        "since_ns": finding.since.0,
        "evidence": finding.evidence,
        "advice": finding.advice,
    })
}

fn summary(capture: &AnyCapture, diagnosis: &Diagnosis, problems: &[String]) -> Value {
    let (stats, end) = (capture.stats(), capture.end());
    let (first, last) = capture.times().map(|times| times.into_inner()).unwrap_or_default();
    let ranks = capture.jobs().flat_map(|job| {
        job.activity().into_iter().map(move |rank| {
            json!({
                "job": job.id(),
                "rank": rank.rank.0,
                "host": rank.host.map(|host| host.to_string()),
                "last_sent": rank.sent.map(|send| last_send(send, end)),
                "last_received": rank.received.map(|send| last_send(send, end)),
            })
        })
    });
    let out_of_view =
        diagnosis.out_of_view.iter().map(|(job, text)| json!({ "job": job, "text": text }));
    json!({
        "type": "summary",
        "messages": stats.observer.messages,
        "stalled": stats.observer.stalled,
        "incomplete": stats.observer.incomplete,
        "unseen_sends": stats.observer.unseen_sends,
        "connections": stats.connections,
        "late_connections": stats.dropped_late_connections,
        "packets": stats.packets,
        "other_packets": stats.dropped_other_packets,
        "unreadable_packets": stats.dropped_unreadable_packets,
        "duplicate_packets": stats.dropped_duplicate_packets,
        "start_ns": first.0,
        "duration_ns": last.0 - first.0,
        "problems": problems,
        "findings": diagnosis.findings.len(),
        "suspects": diagnosis.suspects.len(),
        "out_of_view": out_of_view.collect::<Vec<_>>(),
        "one_sided_frames": stats.observer.one_sided_frames,
        "one_sided_bytes": stats.observer.one_sided_bytes,
        "ranks": ranks.collect::<Vec<_>>(),
    })
}

fn last_send(send: LastSend, end: Time) -> Value {
    let ago = end.0.saturating_sub(send.time.0);
    json!({ "peer": send.peer.0, "tag": send.tag.0, "length": send.length, "ago_ns": ago })
}
