//! `armnn report`: drives a host over a saved stream.

use std::io::Read;
use std::path::PathBuf;

use accelwire_core::Time;
use accelwire_core::armnn::host::{Event, Host, Step};
use accelwire_core::armnn::timeline::{Inference, Timeline};
use accelwire_core::armnn::wire;
use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::Limits;
use super::summary::{Losses, Summary};
use super::tracks::Tracks;
use crate::input;
use crate::output::{Output, note};

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, or a capture from Arm NN's file mode; `-` is standard input
    file: PathBuf,
    /// Also write a trace for Perfetto
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let name = arguments.file.display();
    let (stream, _) = niffler::get_reader(input::open(&arguments.file)?)
        .with_context(|| format!("cannot read {name} as an Arm NN recording"))?;
    let tracks = arguments.trace.as_deref().map(|path| Tracks::create(path, &arguments.file));
    let mut report = Report { tracks: tracks.transpose()?, ..Report::new() };
    report.read(stream, arguments.limits.host(), output)?;
    let damage = report.damage.take();
    report.finish(output)?;
    damage.map_or(Ok(()), |damage| Err(damage.context(name.to_string())))
}

/// Turns a host's events into output.
pub struct Report {
    timeline: Timeline,
    summary: Summary,
    tracks: Option<Tracks>,
    /// The first thing that was wrong with the stream.
    damage: Option<anyhow::Error>,
    skipped: u64,
}

impl Report {
    pub fn new() -> Self {
        let timeline = Timeline::new(accelwire_os::random_key(), Default::default());
        Self { timeline, summary: Summary::default(), tracks: None, damage: None, skipped: 0 }
    }

    pub fn add(&mut self, event: Event, output: &mut Output) -> Result<()> {
        match event {
            Event::Metadata { metadata, .. } => {
                self.tracks.iter_mut().try_for_each(|tracks| tracks.process(&metadata))?;
                self.summary.metadata = Some(metadata);
            }
            Event::Directory { directory, .. } => self.summary.set_directory(&directory),
            Event::Capture { capture, .. } => self.add_capture(&capture)?,
            Event::JobCapture { capture, .. } => self.add_capture(&capture.capture)?,
            Event::Timeline { packet, .. } => {
                let inferences = self.timeline.push(packet.records()).collect();
                self.add_inferences(inferences, output)?;
            }
            Event::Skipped { position, kind, error, .. } => {
                self.skipped += 1;
                let is_damage = !matches!(error, wire::Error::UnknownPacket { .. });
                let fault = anyhow!("skipped packet {kind} at byte {position}: {error}");
                if is_damage && self.damage.is_none() {
                    self.damage = Some(fault);
                } else if self.skipped <= 10 {
                    note(fault);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Prints the tables or the summary, and any warning.
    pub fn finish(mut self, output: &mut Output) -> Result<()> {
        let unfinished = self.timeline.finish().collect();
        self.add_inferences(unfinished, output)?;
        self.tracks.take().map(Tracks::finish).transpose()?;
        if self.summary.metadata.is_none() {
            return Ok(());
        }
        let stats = self.timeline.stats();
        let (missing, unused) =
            (stats.missing_guids, stats.dropped_incomplete + stats.dropped_over_limit);
        self.summary.print(
            Losses {
                missing_guids: missing,
                skipped_packets: self.skipped,
                unused_records: unused,
            },
            output,
        )?;
        output.flush()?;
        if unused > 0 {
            note(format_args!(
                "warning: {unused} timeline records were left out, since those that they refer to \
                 are missing or were too long ago"
            ));
        }
        if missing > 0 {
            note(format_args!(
                "warning: the device dropped packets ({missing} GUIDs are missing), so inferences \
                 are lost. Arm NN does that when its host reads too slowly. A second runtime in \
                 the same process also leaves such gaps"
            ));
        }
        Ok(())
    }

    fn read(&mut self, mut stream: impl Read, mut host: Host, output: &mut Output) -> Result<()> {
        let mut position = 0;
        let fault = loop {
            match host.poll(Time(0)) {
                Step::Event(Event::Failed { error, .. }) | Step::Close(Err(error)) => {
                    break anyhow!(error);
                }
                Step::Event(event) => self.add(event, output)?,
                Step::Write => host.write_done(host.write_buf().len()),
                Step::Wait(_) => {
                    output.flush()?;
                    match stream.read(host.read_buf().context("the host reads while it waits")?) {
                        Ok(n) => {
                            position += n as u64;
                            host.read_done(n);
                        }
                        Err(error) => break anyhow!("cut or damaged at byte {position}: {error}"),
                    }
                }
                Step::Close(Ok(())) => return Ok(()),
            }
        };
        self.damage.replace(fault).into_iter().for_each(note);
        Ok(())
    }

    fn add_capture(&mut self, capture: &wire::Capture) -> Result<()> {
        for &(id, raw) in &capture.values {
            let (name, value) = self.summary.add_sample(id, raw);
            if let Some(tracks) = &mut self.tracks {
                tracks.sample(name, capture.timestamp_ns, value)?;
            }
        }
        Ok(())
    }

    fn add_inferences(&mut self, inferences: Vec<Inference>, output: &mut Output) -> Result<()> {
        for inference in &inferences {
            output.json(|| to_json(inference))?;
            self.summary.add_inference(inference);
            self.tracks.iter_mut().try_for_each(|tracks| tracks.inference(inference))?;
        }
        Ok(())
    }
}

fn to_json(inference: &Inference) -> Value {
    let workloads = inference.workloads.iter().map(|workload| {
        json!({
            "layer": workload.layer.as_deref(),
            "backend": workload.backend.as_deref(),
            "start_ns": workload.start_ns,
            "duration_ns": workload.duration_ns,
        })
    });
    json!({
        "type": "inference",
        "network": inference.network.map(|guid| guid.0),
        "thread_id": inference.thread_id,
        "start_ns": inference.start_ns,
        "duration_ns": inference.duration_ns,
        "workloads": workloads.collect::<Value>(),
    })
}
