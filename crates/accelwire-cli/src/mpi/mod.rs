//! `accelwire mpi`: the messages of an Open MPI job, from a packet capture.

mod checksums;
mod json;
mod report;
mod tally;
mod tracks;
mod words;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use accelwire_capture::{Capture, Config, Stats};
use accelwire_core::ompi::observer::Event;
use accelwire_core::ompi::wire::ByteOrder;
use anyhow::{Context, Result, bail};
use signal_hook::consts::SIGINT;

use crate::input;
use crate::output::Output;
use json::Lines;
use tally::Tally;
use tracks::Tracks;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show who sent what to whom, and which sends never completed
    #[command(after_help = HOW_TO_CAPTURE)]
    Inspect(Inspect),
}

const HOW_TO_CAPTURE: &str = "Start the capture before the job, and make the job use TCP:
  tcpdump -i any -B 524288 -w job.pcap tcp
  mpirun --mca pml ob1 --mca btl tcp,self ./program";

#[derive(clap::Args)]
struct Inspect {
    /// A pcap or pcapng file, which may be gzipped, or - for standard input
    capture: PathBuf,
    /// Also write a trace for Perfetto, with a track for each rank
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    /// The most rows of a table to show; 0 shows all the traffic and all the stalled sends
    #[arg(long, value_name = "N", default_value_t = 20)]
    rows: usize,
    /// The job ran a debug build of Open MPI 5.0, whose headers are longer
    #[arg(long, help_heading = "Unusual jobs")]
    padded_headers: bool,
    /// The job ran on big-endian hosts
    #[arg(long, help_heading = "Unusual jobs")]
    big_endian: bool,
    /// Memory for segments that wait for a retransmission
    #[arg(long, help_heading = "Limits", value_name = "BYTES")]
    #[arg(default_value_t = Config::default().max_reorder_bytes)]
    max_reorder_bytes: usize,
    /// The longest packet or block in the file
    #[arg(long, help_heading = "Limits", value_name = "BYTES")]
    #[arg(default_value_t = Config::default().max_record_bytes)]
    max_record_bytes: usize,
    /// The most connections open at once
    #[arg(long, help_heading = "Limits", value_name = "N")]
    #[arg(default_value_t = Config::default().max_connections)]
    max_connections: usize,
    /// The most sends under way at once
    #[arg(long, help_heading = "Limits", value_name = "N")]
    #[arg(default_value_t = Config::default().observer.max_open_sends)]
    max_open_sends: usize,
    /// The most separate ranges in which one message is under way
    #[arg(long, help_heading = "Limits", value_name = "N")]
    #[arg(default_value_t = Config::default().observer.max_pieces)]
    max_pieces: usize,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let Command::Inspect(inspect) = arguments.command;
    inspect.run(output)
}

impl Inspect {
    fn run(&self, output: &mut Output) -> Result<()> {
        let name = self.capture.display();
        let mut capture = self.open()?;
        let start = capture.times().map(|times| *times.start()).unwrap_or_default();
        let trace = self.trace.as_deref().map(|path| Tracks::create(path, &[&self.capture], start));
        let mut tracks = trace.transpose()?;
        let mut lines = output.is_json().then(Lines::default);
        let mut tally = (!output.is_json()).then(|| Tally::new(self.rows));

        let broke = loop {
            let mut written = Ok(());
            let more = capture.read(|event| {
                tally.iter_mut().for_each(|tally| tally.note(event));
                if let Err(error) = write(event, &mut lines, &mut tracks, output) {
                    written = Err(error);
                }
            });
            written?;
            // The next read may wait for a live source.
            lines.iter_mut().try_for_each(|lines| lines.flush(output))?;
            if tracks.is_none() && !self.capture.is_file() {
                output.stop_if_closed()?;
            }
            if !matches!(more, Ok(true)) {
                break more.err();
            }
        };

        let (stats, times) = (capture.stats(), capture.times().unwrap_or(start..=start));
        let broke = broke.map(|error| format!("{:#}", anyhow::Error::new(error)));
        let flaws = capture.flaws().into_iter().map(|flaw| flaw.to_string());
        let problems: Vec<_> = broke.into_iter().chain(flaws).collect();
        // The progress bar goes with it.
        drop(capture);
        tracks.map_or(Ok(()), |tracks| tracks.finish(*times.end()))?;
        output.json(|| json::summary(&stats, &times, &problems))?;
        if let Some(tally) = tally.filter(|_| stats.connections > 0) {
            report::print(tally, &stats, &times, problems.is_empty(), output)?;
        }
        output.flush()?;
        warn_of_the_unseen(&stats);
        let Some((last, others)) = problems.split_last() else { return Ok(()) };
        others.iter().for_each(|problem| log::error!("{name}: {problem}"));
        bail!("{name}: {last}")
    }

    fn open(&self) -> Result<Capture<Box<dyn Read>>> {
        let mut config = Config::default();
        config.observer.layout.padded = self.padded_headers;
        if self.big_endian {
            config.observer.layout.byte_order = ByteOrder::Big;
        }
        config.max_reorder_bytes = self.max_reorder_bytes;
        config.max_record_bytes = self.max_record_bytes;
        config.max_connections = self.max_connections;
        config.observer.max_open_sends = self.max_open_sends;
        config.observer.max_pieces = self.max_pieces;

        let source = input::open(&self.capture)?;
        if self.capture == Path::new("-") {
            outlive_one_interrupt()?;
        }
        Capture::unpack(source, config).with_context(|| self.capture.display().to_string())
    }
}

#[inline]
fn write(
    event: Event<'_>,
    lines: &mut Option<Lines>,
    tracks: &mut Option<Tracks>,
    output: &mut Output,
) -> Result<()> {
    lines.as_mut().map_or(Ok(()), |lines| lines.note(event, output))?;
    tracks.as_mut().map_or(Ok(()), |tracks| tracks.note(event))
}

/// Ctrl-C reaches all of `tcpdump -w - | accelwire`. It should end tcpdump, and so bring the report.
fn outlive_one_interrupt() -> io::Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
    signal_hook::flag::register(SIGINT, interrupted).map(drop)
}

/// These may be some other job's, or none of the user's interest, so they are no failure.
fn warn_of_the_unseen(stats: &Stats) {
    if stats.dropped_late_connections > 0 {
        log::warn!(
            "{} left out for having begun before the capture did; start the capture before the job",
            words::count(stats.dropped_late_connections, "Open MPI connection")
        );
    }
    if stats.observer.unseen_sends > 0 {
        log::warn!(
            "sequence numbers show {} that the capture lacks; if the job used several \
             interfaces, capture them all with `-i any`",
            words::count(stats.observer.unseen_sends, "send")
        );
    }
    if stats.observer.dropped_other_frames > 0 {
        log::warn!(
            "{} of other layers, such as one-sided communication, left out",
            words::count(stats.observer.dropped_other_frames, "frame")
        );
    }
}
