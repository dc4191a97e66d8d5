//! One connection of a `record` run: turns the timeline and counters on, and passes the bytes to a file.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_core::armnn::wire::{CounterId, Directory, Metadata, Selection};
use accelwire_os::Watch;
use accelwire_socket::armnn::{Error, Profiler};

use super::files::Files;
use super::saving::finishes_inference;
use super::spool::{Drain, Spool, spool};
use crate::armnn::playback::new_timeline;
use crate::output::note;

/// So that one busy device cannot starve the others.
const EVENTS_PER_TURN: usize = 256;

/// A stream that is this long before its first inference goes to a file without waiting for one.
const MAX_UNSAVED_BYTES: usize = 16 << 20;

/// The flags that choose counters.
#[derive(clap::Args)]
pub struct Sampling {
    /// Counters to sample: ids, names or `all`. Without --preload, that can abort a busy application
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    counters: Vec<String>,
    /// Microseconds between samples; Arm NN allows no fewer than 10000
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    period_us: u32,
}

pub struct Session {
    profiler: Profiler,
    accepted_at: Instant,
    is_device: bool,
    metadata: Option<Metadata>,
    /// The stream so far and what it shows, until it gets a file.
    unsaved: Option<(Drain, Timeline)>,
    may_select: bool,
    pub lost_data: bool,
}

#[derive(PartialEq)]
pub enum Turn {
    Idle,
    Busy,
    Closed,
}

impl Session {
    pub fn new(socket: UnixStream, host: Host, echo: Option<Spool>) -> Self {
        let mut profiler = Profiler::new(socket, host);
        profiler.machine_mut().set_timeline(true);
        let (copy, unsaved) = spool();
        profiler.copy_to(copy);
        echo.into_iter().for_each(|echo| profiler.echo_to(echo));
        Self {
            profiler,
            accepted_at: Instant::now(),
            is_device: false,
            metadata: None,
            unsaved: Some((unsaved, new_timeline())),
            may_select: true,
            lost_data: false,
        }
    }

    /// Closes the socket at once, which a drop does not.
    pub fn cut_off(self) {
        drop(self.profiler.into_parts());
    }

    pub fn is_device(&self) -> bool {
        self.is_device
    }

    /// Such as `camera (pid 4242)`.
    pub fn process(&self) -> Option<String> {
        self.metadata.as_ref().map(|it| format!("{} (pid {})", it.process_name, it.pid))
    }

    pub fn age(&self) -> Duration {
        self.accepted_at.elapsed()
    }

    pub fn watch(&self) -> Watch<'_> {
        Watch::new(self.profiler.as_fd(), true, false)
    }

    pub fn quiesce(&mut self) {
        self.may_select = false;
        self.profiler.machine_mut().quiesce();
    }

    /// Handles what has arrived, without waiting.
    pub fn serve(&mut self, sampling: &Sampling, files: &mut Files) -> Turn {
        let turn = self.read(sampling, files);
        let is_long = self.unsaved.as_ref().is_some_and(|it| it.0.backlog() > MAX_UNSAVED_BYTES);
        if turn == Turn::Closed || is_long || !files.waits_for_inference() {
            self.save(files, false);
        }
        turn
    }

    /// Gives a device's stream a file, unless it has one.
    pub fn save(&mut self, files: &mut Files, has_inference: bool) {
        if let Some((stream, _)) = self.unsaved.take_if(|_| self.is_device) {
            files.add(stream, self.metadata.clone(), has_inference);
        }
    }

    fn read(&mut self, sampling: &Sampling, files: &mut Files) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            match self.profiler.next_event(Some(Duration::ZERO)) {
                Ok(Some(Event::Metadata { metadata, .. })) => {
                    (self.is_device, self.metadata) = (true, Some(metadata));
                }
                Ok(Some(Event::Directory { directory, .. })) => self.select(&directory, sampling),
                Ok(Some(Event::Failed { error, .. })) => {
                    note(format_args!("{error}; saving the rest as it comes"));
                    self.is_device = true;
                    self.save(files, false);
                }
                Ok(Some(event)) => {
                    if let Some((_, timeline)) = &mut self.unsaved
                        && finishes_inference(timeline, &event)
                    {
                        self.save(files, true);
                    }
                }
                Ok(None) if self.profiler.is_closed() => return Turn::Closed,
                Ok(None) => return Turn::Idle,
                Err(error @ Error::Writer { .. }) => {
                    note(format_args!("{:#}", anyhow::Error::new(error)));
                    self.lost_data = true;
                    self.quiesce();
                }
                // `Event::Failed` has told of it.
                Err(Error::Host { .. }) if self.is_device() => return Turn::Closed,
                Err(error) => {
                    note(format_args!("dropped a connection: {:#}", anyhow::Error::new(error)));
                    return Turn::Closed;
                }
            }
        }
        Turn::Busy
    }

    fn select(&mut self, directory: &Directory, sampling: &Sampling) {
        if !std::mem::take(&mut self.may_select) || sampling.counters.is_empty() {
            return;
        }
        let mut chosen = vec![false; 1 << 16];
        for wanted in &sampling.counters {
            let ids = matching(directory, wanted.trim());
            if ids.is_empty() {
                let names = directory.counters().map(|c| format!("{} ({})", c.name, c.uid.0));
                let offered = names.collect::<Vec<_>>().join(", ");
                note(format_args!("the device has no counter {wanted:?}; it offers {offered}"));
            }
            ids.iter().for_each(|range| chosen[range.clone()].fill(true));
        }
        let counters =
            (0..=u16::MAX).filter(|&id| chosen[usize::from(id)]).map(CounterId).collect();
        let selection = Selection { period_us: sampling.period_us, counters };
        self.profiler.machine_mut().select(Some(selection));
    }
}

/// The ids that `all`, a counter's name or one id stands for.
fn matching(directory: &Directory, wanted: &str) -> Vec<std::ops::Range<usize>> {
    let ranges = directory.counters().filter_map(|counter| {
        let first = usize::from(counter.uid.0);
        let ids = first..first + counter.ids().len();
        match wanted.parse() {
            Ok(id) => ids.contains(&id).then(|| id..id + 1),
            Err(_) => {
                (wanted == "all" || wanted.eq_ignore_ascii_case(&counter.name)).then_some(ids)
            }
        }
    });
    ranges.collect()
}
