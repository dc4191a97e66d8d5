//! The line that both roles keep up to date on a terminal.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::{Format, Meter};
use accelwire_os::Clock;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const PERIOD: Duration = Duration::from_secs(1);

pub struct LiveLine {
    bar: ProgressBar,
    clock: Clock,
    meter: Meter,
    next_update: Time,
}

/// What an adapter's statistics say.
pub struct Health {
    pub payloads: u64,
    /// The 99th percentile since the last update.
    pub latency: Duration,
    pub late: u64,
    pub lost: u64,
}

impl LiveLine {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, clock: Clock::new(), meter: Meter::new(Time(0)), next_update: Time(0) }
    }

    pub fn is_shown(&self) -> bool {
        !self.bar.is_hidden()
    }

    pub fn record(&mut self, format: Option<&Format>, length: usize) {
        self.meter.record(format, length);
    }

    /// Redraws the line if that is due, and gives how long until it is due again.
    pub fn update(&mut self, health: impl FnOnce() -> Health) -> Option<Duration> {
        if !self.is_shown() {
            return None;
        }
        let now = self.clock.now();
        if self.next_update <= now {
            let (rates, Health { payloads, latency, late, lost }) =
                (self.meter.take(now), health());
            self.bar.set_message(format!(
                "{:.1} frames/s, {:.1} Mb/s, latency {:.1} ms, {late} late, {lost} lost, {payloads} done",
                rates.frames_per_second,
                rates.bits_per_second / 1e6,
                latency.as_secs_f64() * 1e3,
            ));
            self.next_update = now + PERIOD;
        }
        Some(self.next_update.since(now))
    }

    /// Takes the line away while something else is printed.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

/// The shortest of some timeouts, where `None` means "never".
pub fn shortest(timeouts: impl IntoIterator<Item = Option<Duration>>) -> Option<Duration> {
    timeouts.into_iter().flatten().min()
}
