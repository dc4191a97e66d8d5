//! The first lines of the report: what is out of view, and what is or may be wrong with the job.

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Finding, FindingKind, Job, LastSend};
use anyhow::Result;

use super::{AnyCapture, words};
use crate::output::Output;

const NO_FINDING: &str = "No finding: no send or collective is seen to be stuck. A receive does not show \
                          on the wire, so if the job hangs, see what each rank did last, below.";
const ONLY_SUSPECTS: &str = "No finding: the capture ends too soon to tell. If the job hangs, let it sit \
                             for a few seconds, and end it before tcpdump.";

/// What a capture that has been read says about its jobs.
pub struct Diagnosis {
    /// By job id: which of its traffic the capture lacks, and how to see it.
    pub out_of_view: Vec<(u32, String)>,
    pub findings: Vec<Finding>,
    pub suspects: Vec<Finding>,
}

impl Diagnosis {
    pub fn new(capture: &AnyCapture) -> Self {
        let out_of_view = capture.jobs().filter_map(|job| Some((job.id(), job.out_of_view()?)));
        Self {
            out_of_view: out_of_view.collect(),
            findings: capture.findings(),
            suspects: capture.suspects(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.suspects)
    }

    /// Says whether it has printed anything. Only a capture that `is_readable` can have no finding.
    pub fn print(
        &self,
        rows: usize,
        is_readable: bool,
        has_several_jobs: bool,
        output: &mut Output,
    ) -> Result<bool> {
        let label = |job: Option<u32>| {
            job.filter(|_| has_several_jobs).map(|job| format!("job {job}: ")).unwrap_or_default()
        };
        for (job, text) in self.out_of_view.iter().take(rows) {
            output.text(format_args!(
                "Part of the job may be out of view: {}{text}",
                label(Some(*job))
            ))?;
        }
        if self.findings.is_empty() && is_readable {
            let is_wait = |it: &Finding| match it.kind {
                FindingKind::RankLeft => false,
                FindingKind::NotReading => !it.waiting.is_empty(),
                _ => true,
            };
            let has_no_wait = !self.suspects.iter().any(is_wait);
            output.text(match (has_no_wait, self.out_of_view.is_empty()) {
                (false, _) => ONLY_SUSPECTS,
                (true, true) => NO_FINDING,
                (true, false) => {
                    "No finding in the part that is in view, which says nothing of the rest."
                }
            })?;
        }
        for (index, finding) in self.all().take(rows).enumerate() {
            let lead = if finding.is_suspect {
                "Suspect"
            } else if index == 0 {
                "Finding"
            } else {
                "Also"
            };
            output.text(format_args!("{lead}: {}{finding}", label(finding.job)))?;
            output.text(format_args!("  Try: {}", finding.advice))?;
        }
        if let Some(more @ 1..) = self.all().count().checked_sub(rows) {
            output.text(format_args!("... and {more} more; --rows 0 shows all"))?;
        }
        Ok(is_readable || !self.out_of_view.is_empty() || self.all().next().is_some())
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
