//! The first lines of the report: what is wrong with the job, or that the wire shows nothing wrong.

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Finding, Job, LastSend};
use anyhow::Result;

use super::words;
use crate::output::Output;

pub fn print(
    findings: &[Finding],
    rows: usize,
    has_several_jobs: bool,
    output: &mut Output,
) -> Result<()> {
    for (index, finding) in findings.iter().take(rows).enumerate() {
        let job = finding.job.filter(|_| has_several_jobs).map(|job| format!("job {job}: "));
        let lead = if index == 0 { "Finding" } else { "Also" };
        output.text(format_args!("{lead}: {}{finding}", job.unwrap_or_default()))?;
        output.text(format_args!("  Try: {}", finding.advice))?;
    }
    match findings.len().checked_sub(rows) {
        Some(more @ 1..) => output.text(format_args!("... and {more} more; --rows 0 shows all")),
        _ if findings.is_empty() => output.text(
            "No finding: the wire shows nothing wrong. If the job hangs, its ranks wait for something \
             that was never sent, as with a wrong tag: see what each did last, below. Or the capture \
             ended too soon to tell: let the job hang, and end it before tcpdump.",
        ),
        _ => Ok(()),
    }
}

/// The ranks that have been silent for longest come first, if not all fit.
pub fn print_activity(job: &Job, end: Time, rows: usize, output: &mut Output) -> Result<()> {
    let mut ranks = job.activity();
    let all = ranks.len();
    ranks.sort_by_key(|rank| rank.sent.map(|send| send.time));
    ranks.truncate(rows);
    ranks.sort_by_key(|rank| rank.rank);
    let part = match ranks.len() {
        shown if shown < all => {
            format!(" (the {shown} longest silent of {all}; --rows 0 shows all)")
        }
        _ => String::new(),
    };
    output.text("")?;
    output.text(format_args!("What each rank of job {} did last{part}", job.id()))?;
    let cells = |send: Option<LastSend>, direction: &str| match send {
        Some(LastSend { peer, tag, length, time, .. }) => [
            format!("{} {direction} {peer}, tag {}", words::bytes(length), words::tag(tag)),
            words::duration(end.since(time)),
        ],
        None => ["nothing".into(), String::new()],
    };
    let rows = ranks.iter().map(|rank| {
        let ([sent, sent_ago], [received, received_ago]) =
            (cells(rank.sent, "to"), cells(rank.received, "from"));
        let host = rank.host.map(|host| host.to_string()).unwrap_or_default();
        [rank.rank.to_string(), host, sent, sent_ago, received, received_ago]
    });
    output.table([">rank", "host", "sent", ">ago", "was sent", ">ago"], rows)
}
