//! The line that both roles keep up to date on a terminal, and the timer of `--stats`.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::{Format, Meter};
use accelwire_os::earliest;
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::Output;

const PERIOD: Duration = Duration::from_secs(1);

pub struct Progress<'a> {
    pub output: &'a mut Output,
    bar: ProgressBar,
    meter: Meter,
    next_line: Option<Time>,
    summary_interval: Option<Duration>,
    next_summary: Option<Time>,
}

/// What the line shows beside the rates.
pub struct Health {
    pub payloads: u64,
    /// The 99th percentile since the last update.
    pub latency: Duration,
    pub late: u64,
    pub lost: u64,
}

impl<'a> Progress<'a> {
    pub fn new(output: &'a mut Output, now: Time, summary_interval: Option<Duration>) -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let next_line = (!bar.is_hidden()).then_some(now);
        let next_summary = summary_interval.map(|interval| now + interval);
        Self { output, bar, meter: Meter::new(now), next_line, summary_interval, next_summary }
    }

    pub fn is_shown(&self) -> bool {
        self.next_line.is_some()
    }

    pub fn record(&mut self, format: Option<&Format>, length: usize) {
        self.meter.record(format, length);
    }

    /// Redraws the line if that is due, and gives whether a summary is.
    pub fn update(&mut self, now: Time, health: impl FnOnce() -> Health) -> bool {
        if self.next_line.is_some_and(|time| time <= now) {
            let (rates, Health { payloads, latency, late, lost }) =
                (self.meter.take(now), health());
            self.bar.set_message(format!(
                "{:.1} frames/s, {:.1} Mb/s, latency {:.1} ms, {late} late, {lost} lost, {payloads} done",
                rates.frames_per_second,
                rates.bits_per_second / 1e6,
                latency.as_secs_f64() * 1e3,
            ));
            self.next_line = Some(now + PERIOD);
        }
        let is_due = self.next_summary.is_some_and(|time| time <= now);
        if is_due {
            self.next_summary = self.summary_interval.map(|interval| now + interval);
        }
        is_due
    }

    pub fn next_update(&self) -> Option<Time> {
        earliest(self.next_line, self.next_summary)
    }

    /// Takes the line away while something else is printed.
    pub fn print(&mut self, print: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        self.bar.suspend(|| print(self.output).and(self.output.flush()))
    }

    pub fn warn(&self, warning: impl std::fmt::Display) {
        self.bar.suspend(|| log::warn!("{warning}"));
    }
}
