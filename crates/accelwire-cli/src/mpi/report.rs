//! The report for a person. Stalled sends come last, where the eye falls.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use accelwire_capture::Stats;
use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::Message;
use anyhow::Result;
use indicatif::HumanCount;

use super::tally::{Tally, Volume};
use super::words::{self, count};
use crate::output::Output;

struct Report<'a> {
    tally: &'a Tally,
    times: &'a RangeInclusive<Time>,
    jobs: usize,
    output: &'a mut Output,
}

pub fn print(
    tally: Tally,
    stats: &Stats,
    times: &RangeInclusive<Time>,
    is_flawless: bool,
    output: &mut Output,
) -> Result<()> {
    let jobs = tally.ranks.iter().map(|name| name.job).collect::<BTreeSet<_>>().len();
    output.text(format_args!(
        "{} ({}) between {} of {}, in {} over {}",
        count(stats.observer.messages, "message"),
        words::bytes(tally.traffic.values().map(|volume| volume.bytes).sum()),
        count(tally.ranks.len() as u64, "rank"),
        count(jobs as u64, "job"),
        count(stats.packets, "packet"),
        words::duration(times.end().since(*times.start())),
    ))?;
    let mut report = Report { tally: &tally, times, jobs, output };
    if stats.observer.messages > 0 {
        report.traffic()?;
        report.sizes()?;
        report.collectives()?;
        report.waits()?;
    }
    report.incomplete(stats.observer.incomplete)?;
    report.stalled(stats.observer.stalled, is_flawless && stats.observer.incomplete == 0)
}

impl Report<'_> {
    fn traffic(&mut self) -> Result<()> {
        let mut pairs: Vec<_> = self.tally.traffic.iter().collect();
        let all = pairs.len();
        pairs.sort_by_key(|(_, volume)| Reverse(volume.bytes));
        pairs.truncate(self.tally.rows);
        pairs.sort_by_key(|&(names, _)| names);
        self.heading("Traffic", "busiest", pairs.len(), all as u64)?;
        let rows = pairs.iter().map(|&(&(from, to), &volume)| {
            let [messages, bytes] = cells(volume);
            [self.rank(Some(from)), self.rank(to), messages, bytes]
        });
        self.output.table([">from", ">to", ">messages", ">bytes"], rows.collect::<Vec<_>>())
    }

    fn sizes(&mut self) -> Result<()> {
        let sizes = self.tally.sizes().map(|(longest, volume)| (words::bytes(longest), volume));
        self.volumes("Message sizes", ">up to", sizes)
    }

    fn collectives(&mut self) -> Result<()> {
        if self.tally.collectives.is_empty() {
            return Ok(());
        }
        let named = self.tally.collectives.iter().map(|(name, &volume)| (name.to_string(), volume));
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
        let (messages, end) = (self.tally.stalled.messages(), *self.times.end());
        self.heading("Stalled sends", "earliest", messages.len(), all)?;
        self.sends(messages, "stage", |message| {
            format!(
                "{}, still for {}",
                progress(message),
                words::duration(end.since(message.ended))
            )
        })?;
        self.output.text("")?;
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
                format!("{:.6}s", message.started.since(*self.times.start()).as_secs_f64()),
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
