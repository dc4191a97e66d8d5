//! `armnn report`: feeds recordings to the library's timeline, counters and summarizer, and prints
//! what they work out.

mod json;
mod tables;
mod tracks;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use accelwire_core::armnn::counters::Counters;
use accelwire_core::armnn::host::Event;
use accelwire_core::armnn::summary::{self, Layer, Network, Summarizer, Summary};
use accelwire_core::armnn::timeline::{Inference, Stats, Timeline};
use accelwire_core::armnn::wire::{self, Metadata};
use anyhow::{Result, anyhow, ensure};
pub use tables::{counted, duration};
use tracks::Tracks;

use super::playback::{self, new_timeline};
use super::{Limits, warnings};
use crate::output::{Output, note};
use crate::{input, trace};

/// More skipped packets than this are only counted.
const MAX_SKIPS_NOTED: u64 = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// Recordings, or captures from Arm NN's file mode, to add up; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also write a trace for Perfetto
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    listing: Listing,
}

/// The flags that `report` and `compare` share.
#[derive(clap::Args)]
pub struct Reading {
    /// Leave out the first N inferences after each load of a network, as warm-up
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    #[command(flatten)]
    limits: Limits,
}

/// Which layers are shown, and in what order.
#[derive(Clone, Copy, Default, clap::Args)]
struct Listing {
    /// The order of the layers [default: share, and order in JSON]
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
    /// Show only the first N layers of each network
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SortKey {
    /// The most time in all first
    #[value(aliases = ["total", "time"])]
    Share,
    /// The highest mean first
    Mean,
    /// The highest median first
    #[value(alias = "median")]
    P50,
    /// The highest 99th percentile first
    P99,
    /// By name
    #[value(alias = "layer")]
    Name,
    /// As they run
    #[value(alias = "execution")]
    Order,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let mut report = Report { listing: arguments.listing, ..Report::with(&arguments.reading) };
    let files = &arguments.files;
    if let Some(trace) = &arguments.trace {
        files.iter().try_for_each(|file| input::refuse_to_overwrite(trace, file))?;
        ensure!(
            !playback::is_recording(trace),
            "{} is a recording, and the trace would overwrite it. The order is \
             `report RECORDING --trace OUT.json`",
            trace.display()
        );
        trace::refuse_to_replace_other_file(trace)?;
        report.trace_to_create = Some(trace.clone());
    }
    let mut damage = None;
    for file in files {
        if let Some(fault) = report.read(file, &arguments.reading, output)? {
            damage.replace(fault).into_iter().for_each(|earlier| note(format!("{earlier:#}")));
        }
    }
    report.print(output)?;
    damage.map_or(Ok(()), Err)
}

/// Turns hosts' events into output.
pub struct Report {
    summarizer: Summarizer,
    /// It is created only once the input has proved to be a recording.
    trace_to_create: Option<PathBuf>,
    tracks: Option<Tracks>,
    listing: Listing,
    /// Whether `--json` has a line for each inference.
    pub lists_inferences: bool,
    timeline: Timeline,
    current: Recording,
    /// The first damaged packet of the current recording.
    damage: Option<anyhow::Error>,
    recordings: Vec<Recording>,
}

/// What one file holds besides inferences.
#[derive(Default)]
struct Recording {
    file: Option<String>,
    metadata: Option<Metadata>,
    counters: Counters,
    skipped_packets: u64,
    stats: Stats,
    warnings: Vec<String>,
}

impl Report {
    pub fn new() -> Self {
        let (summarizer, trace_to_create, tracks, listing, current, damage, recordings) =
            Default::default();
        let (timeline, lists_inferences) = (new_timeline(), true);
        Self {
            summarizer,
            trace_to_create,
            tracks,
            listing,
            lists_inferences,
            timeline,
            current,
            damage,
            recordings,
        }
    }

    pub fn with(reading: &Reading) -> Self {
        let mut config = summary::Config::default();
        config.skip = reading.skip;
        Self { summarizer: Summarizer::new(config), ..Self::new() }
    }

    /// Adds a file. One that is no recording is an error. Of a damaged one, what is whole counts,
    /// and the result is the fault.
    pub fn read(
        &mut self,
        file: &Path,
        reading: &Reading,
        output: &mut Output,
    ) -> Result<Option<anyhow::Error>> {
        let name = file.display().to_string();
        self.current.file = Some(name.clone());
        let fault =
            playback::play(playback::open(file)?, reading.limits.host(), |event| match event {
                Some(event) => self.add(event, output),
                None => output.flush(),
            })?;
        let (mut damage, is_recording) = (self.damage.take(), self.current.metadata.is_some());
        if let Some(fault) = fault {
            ensure!(is_recording, fault.context(name));
            damage
                .replace(fault)
                .into_iter()
                .for_each(|earlier| note(format!("{name}: {earlier}")));
        }
        self.end_recording(output)?;
        Ok(damage.map(|damage| damage.context(name)))
    }

    pub fn add(&mut self, event: Event, output: &mut Output) -> Result<()> {
        match event {
            Event::Metadata { metadata, .. } => {
                if let Some(path) = self.trace_to_create.take() {
                    self.tracks = Some(Tracks::create(&path)?);
                }
                self.tracks.iter_mut().try_for_each(|tracks| tracks.process(&metadata))?;
                self.current.metadata = Some(metadata);
            }
            Event::Directory { directory, .. } => self.current.counters.set_directory(&directory),
            Event::Capture { capture, .. } => self.add_capture(&capture)?,
            Event::JobCapture { capture, .. } => self.add_capture(&capture.capture)?,
            Event::Timeline { packet, .. } => {
                let inferences = self.timeline.push(packet.records()).collect();
                self.add_inferences(inferences, output)?;
            }
            Event::Skipped { position, kind, error, .. } => {
                self.current.skipped_packets += 1;
                let is_damage = !matches!(error, wire::Error::UnknownPacket { .. });
                let fault = anyhow!("skipped packet {kind} at byte {position}: {error}");
                if is_damage && self.damage.is_none() {
                    self.damage = Some(fault);
                } else if self.current.skipped_packets <= MAX_SKIPS_NOTED {
                    note(fault);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Prints the report on the events that were [added](Self::add).
    pub fn finish(mut self, output: &mut Output) -> Result<()> {
        self.end_recording(output)?;
        self.print(output)
    }

    /// Prints only the warnings.
    pub fn into_summary(self) -> Summary {
        let summary = self.summarizer.finish();
        warn(&self.recordings, &summary);
        summary
    }

    fn print(self, output: &mut Output) -> Result<()> {
        self.tracks.map(Tracks::finish).transpose()?;
        let summary = self.summarizer.finish();
        output.json(|| json::summary(&summary, &self.recordings, self.listing))?;
        if !output.is_json() {
            tables::print(&summary, &self.recordings, self.listing, output)?;
        }
        output.flush()?;
        warn(&self.recordings, &summary);
        Ok(())
    }

    fn end_recording(&mut self, output: &mut Output) -> Result<()> {
        let unfinished = self.timeline.finish().collect();
        self.add_inferences(unfinished, output)?;
        self.summarizer.next_recording();
        let timeline = std::mem::replace(&mut self.timeline, new_timeline());
        let (stats, warnings) = (timeline.stats(), warnings::of(&timeline));
        self.recordings.push(Recording { stats, warnings, ..std::mem::take(&mut self.current) });
        Ok(())
    }

    fn add_capture(&mut self, capture: &wire::Capture) -> Result<()> {
        for &(id, raw) in &capture.values {
            let total = self.current.counters.add(id, raw);
            if let Some(tracks) = &mut self.tracks {
                tracks.sample(&total.name(), capture.timestamp_ns, total.scale(raw))?;
            }
        }
        Ok(())
    }

    fn add_inferences(&mut self, inferences: Vec<Inference>, output: &mut Output) -> Result<()> {
        for inference in &inferences {
            if self.lists_inferences {
                output.json(|| json::inference(inference, self.current.file.as_deref()))?;
            }
            self.summarizer.add(inference);
            self.tracks.iter_mut().try_for_each(|tracks| tracks.inference(inference))?;
        }
        Ok(())
    }
}

impl Listing {
    fn layers(self, network: &Network, default: SortKey) -> Vec<&Layer> {
        let mut layers: Vec<_> = network.layers.iter().collect();
        let highest =
            |ns: fn(&summary::Times) -> Option<u64>| move |l: &&Layer| Reverse(ns(&l.times));
        match self.sort.unwrap_or(if self.top.is_some() { SortKey::Share } else { default }) {
            SortKey::Share => layers.sort_by(|a, b| b.share.total_cmp(&a.share)),
            SortKey::Mean => layers.sort_by_cached_key(highest(|times| times.mean_ns())),
            SortKey::P50 => layers.sort_by_cached_key(highest(|times| times.median_ns())),
            SortKey::P99 => layers.sort_by_cached_key(highest(|times| times.percentile_ns(99))),
            SortKey::Name => layers.sort_by(|a, b| a.name.cmp(&b.name)),
            SortKey::Order => {}
        }
        layers.truncate(self.top.unwrap_or(usize::MAX));
        layers
    }
}

fn warn(recordings: &[Recording], summary: &Summary) {
    for Recording { file, warnings, .. } in recordings {
        let file = file.as_deref().unwrap_or("the recording");
        warnings.iter().for_each(|warning| note(format_args!("warning: {file}: {warning}")));
    }
    if summary.inferences == 0 && summary.warm_up > 0 {
        note("warning: --skip leaves no inference; it counts from each load of a network");
    }
}
