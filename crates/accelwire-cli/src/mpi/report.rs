//! The report for a person: the findings, then tables of the traffic, then the stalled sends.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::Message;
use anyhow::Result;
use indicatif::HumanCount;

use super::tally::{Tally, Volume};
use super::words::{self, count};
use super::{AnyCapture, findings};
use crate::output::Output;

/// For how many jobs, the latest first, it shows what each rank did last.
const JOBS_WITH_ACTIVITY: usize = 3;

struct Report<'a> {
    tally: &'a Tally,
    start: Time,
    end: Time,
    jobs: usize,
    output: &'a mut Output,
}

pub fn print(
    capture: &AnyCapture,
    tally: Tally,
    diagnosis: &findings::Diagnosis,
    is_flawless: bool,
    output: &mut Output,
) -> Result<()> {
    let stats = capture.stats();
    let jobs = tally.ranks.iter().map(|name| name.job).collect::<BTreeSet<_>>().len();
    let (is_readable, has_several_jobs) =
        (is_flawless && stats.connections > 0, capture.jobs().nth(1).is_some());
    let has_printed = diagnosis.print(tally.rows, is_readable, has_several_jobs, output)?;
    if stats.connections == 0 {
        return Ok(());
    }
    if has_printed {
        output.text("")?;
    }
    let (start, last) = capture.times().map(|times| times.into_inner()).unwrap_or_default();
    output.text(format_args!(
        "{} ({}) between {} of {}, in {} over {}",
        count(stats.observer.messages, "message"),
        words::bytes(tally.sizes().map(|(_, volume)| volume.bytes).sum()),
        count(tally.ranks.len() as u64, "rank"),
        count(jobs as u64, "job"),
        count(stats.packets, "packet"),
        words::duration(last.since(start)),
    ))?;
    let end = capture.end();
    let mut latest: Vec<_> = capture.jobs().collect();
    latest.sort_by_key(|job| Reverse(job.started()));
    for job in latest.into_iter().take(tally.rows.min(JOBS_WITH_ACTIVITY)) {
        findings::print_activity(job, end, tally.rows, output)?;
    }
    let mut report = Report { tally: &tally, start, end, jobs, output };
    if !tally.traffic().is_empty() {
        report.traffic()?;
    }
    report.one_sided(capture)?;
    if stats.observer.messages > 0 {
        report.sizes()?;
        report.collectives()?;
        report.waits()?;
    }
    report.incomplete(stats.observer.incomplete)?;
    let saw_everything =
        is_flawless && stats.observer.incomplete == 0 && diagnosis.out_of_view.is_empty();
    report.stalled(stats.observer.stalled, saw_everything)
}

impl Report<'_> {
    fn traffic(&mut self) -> Result<()> {
        let mut pairs = self.tally.traffic();
        let all = pairs.len();
        pairs.sort_by_key(|&(names, volume)| (Reverse(volume.bytes), names));
        pairs.truncate(self.tally.rows);
        pairs.sort_by_key(|&(names, _)| names);
        let title = if self.tally.incomplete.messages().len() == 0 {
            "Traffic"
        } else {
            "Traffic, with the sends that are not shown whole"
        };
        self.heading(title, "busiest", pairs.len(), all as u64)?;
        let rows = pairs.iter().map(|&((from, to), volume)| {
            let [messages, bytes] = cells(volume);
            [self.rank(Some(from)), self.rank(to), messages, bytes]
        });
        self.output.table([">from", ">to", ">messages", ">bytes"], rows.collect::<Vec<_>>())
    }

    fn one_sided(&mut self, capture: &AnyCapture) -> Result<()> {
        let counted = capture.stats().observer;
        if counted.one_sided_frames == 0 {
            return Ok(());
        }
        self.title(&format!(
            "Beside the messages, one-sided communication took {} ({}).",
            count(counted.one_sided_frames, "frame"),
            words::bytes(counted.one_sided_bytes)
        ))
    }

    fn sizes(&mut self) -> Result<()> {
        let sizes = self.tally.sizes().map(|(longest, volume)| (words::bytes(longest), volume));
        self.volumes("Message sizes", ">up to", sizes)
    }

    fn collectives(&mut self) -> Result<()> {
        let collectives = self.tally.collectives();
        if collectives.is_empty() {
            return Ok(());
        }
        let named = collectives.iter().map(|(name, &volume)| (name.to_string(), volume));
        self.volumes("Collectives", "name", named)
    }

    fn waits(&mut self) -> Result<()> {
        if self.tally.waits.messages().len() == 0 {
            return Ok(());
        }
        self.title("Longest waits for a receiver")?;
        self.sends(self.tally.waits.messages(), ">waited", |message| {
            words::duration(message.matched.unwrap_or_default().since(message.started))
        })
    }

    fn incomplete(&mut self, all: u64) -> Result<()> {
        let messages = self.tally.incomplete.messages();
        if all == 0 {
            return Ok(());
        }
        let shown = messages.len() as u64;
        let part = if shown < all { format!(" (the last {shown})") } else { String::new() };
        self.title(&format!("{} that the capture does not show whole{part}", count(all, "send")))?;
        self.sends(messages.rev(), "last seen", progress)
    }

    fn stalled(&mut self, all: u64, saw_everything: bool) -> Result<()> {
        match (all, saw_everything) {
            (0, true) => return self.title("Nothing stalled."),
            (0, false) => return self.title("Nothing stalled in what the capture shows whole."),
            _ => {}
        }
        let (messages, end) = (self.tally.stalled.messages(), self.end);
        self.heading("Stalled sends", "earliest", messages.len(), all)?;
        self.sends(messages, "stage", |message| {
            format!(
                "{}, still for {}",
                progress(message),
                words::duration(end.since(message.ended))
            )
        })?;
        self.title(
            "\"Still for\" ends at the capture's last packet, and a hung job sends none. A send that was \
             merely under way then is listed too.",
        )?;
        self.tally.stalled_stages.iter().try_for_each(|&stage| {
            self.output.text(format_args!("{}: {}.", words::stage(stage), words::diagnosis(stage)))
        })
    }

    fn volumes(
        &mut self,
        title: &str,
        heading: &str,
        volumes: impl Iterator<Item = (String, Volume)>,
    ) -> Result<()> {
        self.title(title)?;
        let rows = volumes.map(|(name, volume)| {
            let [messages, bytes] = cells(volume);
            [name, messages, bytes]
        });
        self.output.table([heading, ">messages", ">bytes"], rows)
    }

    fn sends<'m>(
        &mut self,
        messages: impl Iterator<Item = &'m Message>,
        heading: &str,
        describe: impl Fn(&Message) -> String,
    ) -> Result<()> {
        let rows = messages.map(|message| {
            [
                self.rank(Some(message.source)),
                self.rank(message.destination),
                words::communicator(message),
                words::tag(message.tag),
                message.length.to_string(),
                format!("{:.6}s", message.started.since(self.start).as_secs_f64()),
                describe(message),
            ]
        });
        let headings = [">from", ">to", ">context", ">tag", ">bytes", ">began at", heading];
        self.output.table(headings, rows.collect::<Vec<_>>())
    }

    fn heading(&mut self, title: &str, which: &str, shown: usize, all: u64) -> Result<()> {
        if shown as u64 == all {
            return self.title(title);
        }
        self.title(&format!("{title} (the {which} {shown} of {all}; --rows 0 shows all)"))
    }

    fn title(&mut self, title: &str) -> Result<()> {
        self.output.text("")?;
        self.output.text(title)
    }

    fn rank(&self, name: Option<Name>) -> String {
        match name {
            None => "?".into(),
            Some(name) if self.jobs > 1 => format!("job {} rank {}", name.job, name.rank),
            Some(name) => name.rank.to_string(),
        }
    }
}

fn cells(volume: Volume) -> [String; 2] {
    [HumanCount(volume.messages).to_string(), words::bytes(volume.bytes)]
}

fn progress(message: &Message) -> String {
    match (words::stage(message.stage), message.transferred) {
        (stage, 0) => stage.into(),
        (stage, bytes) => format!("{stage} with {} seen", count(bytes, "byte")),
    }
}
