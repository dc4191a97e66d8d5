//! `accelwire mpi inspect`: the messages of an Open MPI job and why it hangs, from packet captures.

mod checksums;
mod findings;
mod json;
mod lines;
mod report;
mod slots;
mod sources;
mod tally;
mod tracks;
mod words;

use std::io::Read;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use accelwire_capture::{Capture, Config, Flaw, Stats};
use accelwire_core::ompi::observer::Event;
use accelwire_core::ompi::wire::ByteOrder;
use anyhow::{Result, bail, ensure};

use crate::output::Output;
use findings::Diagnosis;
use lines::Lines;
use tally::Tally;
use tracks::Tracks;

/// tcpdump holds packets back for up to this long, so only a longer silence of a pipe is the job's.
const TCPDUMP_DELAY: Duration = Duration::from_secs(1);

type AnyCapture = Capture<Box<dyn Read>>;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say why a job hangs, and show who sent what to whom
    #[command(after_help = HOW_TO_CAPTURE)]
    Inspect(Inspect),
}

const HOW_TO_CAPTURE: &str = "Start the capture before the job, and make the job use TCP:
  tcpdump -i any -B 524288 -w job.pcap \\
    'tcp portrange 1024-1279 or icmp[28] = 4 or icmp[30] = 4 or icmp6[48] = 4 or icmp6[50] = 4'
  mpirun --mca pml ob1 --mca btl tcp,self ./program
If the job hangs, let it sit for a few seconds. Then end it, and only then tcpdump.
The filter keeps the ranks' ports, and leaves out mpirun's, on which the environment passes in clear.";

#[derive(clap::Args)]
struct Inspect {
    /// A pcap or pcapng file, which may be compressed, or - for standard input. Give several in any
    /// order: one from each host, or the pieces of `tcpdump -C`
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Also write a trace for Perfetto, with a track for each rank
    #[arg(long, value_name = "OUT.json")]
    trace: Option<PathBuf>,
    /// The most rows of a table to show; 0 shows all the findings, ranks, traffic and stalled sends
    #[arg(long, value_name = "N", default_value_t = 20)]
    rows: usize,
    /// With --json, also print the totals from each rank to each other
    #[arg(long)]
    pairs: bool,
    /// With --json, also print each message's CRC-32, from which a short payload can be worked out
    #[arg(long)]
    checksums: bool,
    /// The ports on which the ranks listen, if a failed connection is missed or is not the job's
    #[arg(long, help_heading = "Unusual jobs", value_name = "FIRST-LAST", value_parser = port_range)]
    listen_ports: Option<RangeInclusive<u16>>,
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
    /// The most jobs to remember once they have ended
    #[arg(long, help_heading = "Limits", value_name = "N")]
    #[arg(default_value_t = Config::default().observer.max_ended_jobs)]
    max_ended_jobs: usize,
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<()> {
    let Command::Inspect(inspect) = arguments.command;
    inspect.run(output)
}

impl Inspect {
    fn run(&self, output: &mut Output) -> Result<()> {
        let mut capture = sources::open(&self.captures, self.config())?;
        let start = capture.times().map(|times| *times.start()).unwrap_or_default();
        let inputs: Vec<_> = self.captures.iter().map(PathBuf::as_path).collect();
        self.trace.as_deref().map_or(Ok(()), |path| sources::refuse_a_capture(path, &inputs))?;
        let trace = self.trace.as_deref().map(|path| Tracks::create(path, &inputs, start));
        let mut tracks = trace.transpose()?;
        let mut tally = (!output.is_json()).then(|| Tally::new(self.rows));
        let broke = self.read(&mut capture, &mut tally, &mut tracks, output)?;

        let (stats, diagnosis, flaws) =
            (capture.stats(), Diagnosis::new(&capture), capture.flaws());
        let problems: Vec<_> = broke.into_iter().chain(flaws.iter().map(Flaw::to_string)).collect();
        tracks.map_or(Ok(()), |tracks| tracks.finish(&diagnosis, capture.end()))?;
        // With headers only, the totals are most of what there is to show.
        let is_snapped = flaws.iter().any(|flaw| matches!(flaw, Flaw::SnapLength { .. }));
        match tally {
            Some(tally) => report::print(&capture, tally, &diagnosis, problems.is_empty(), output)?,
            None => json::print_ending(
                &capture,
                &diagnosis,
                &problems,
                self.pairs || is_snapped,
                output,
            )?,
        }
        output.flush()?;
        warn_of_the_unseen(&stats);
        let Some((last, others)) = problems.split_last() else { return Ok(()) };
        let name = sources::name(&self.captures);
        others.iter().for_each(|problem| log::error!("{name}: {problem}"));
        bail!("{name}: {last}")
    }

    /// Reads to the end, and gives the reason if the capture broke off before.
    fn read(
        &self,
        capture: &mut AnyCapture,
        tally: &mut Option<Tally>,
        tracks: &mut Option<Tracks>,
        output: &mut Output,
    ) -> Result<Option<String>> {
        let mut lines = output.is_json().then(|| Lines::new(self.checksums)).transpose()?;
        let is_live = sources::is_live(&self.captures);
        loop {
            let (mut written, began) = (Ok(()), Instant::now());
            let mut first_event = None;
            // Most events are payloads and whole messages, and the report alone needs little of those.
            let more = match tally {
                Some(tally) if !is_live && tracks.is_none() => {
                    capture.read(|event| tally.note(event))
                }
                _ => capture.read(|event| {
                    if is_live && first_event.is_none() {
                        first_event = Some(Instant::now());
                    }
                    if matches!(event, Event::Payload { .. }) && !self.checksums {
                        return;
                    }
                    tally.iter_mut().for_each(|tally| tally.note(event));
                    if let Err(error) = write(event, &mut lines, tracks, output) {
                        written = Err(error);
                    }
                }),
            };
            let silence = first_event.unwrap_or_else(Instant::now) - began;
            written?;
            // The next read may wait for a live source.
            if is_live || !matches!(more, Ok(true)) {
                lines.iter_mut().try_for_each(|lines| lines.flush(output))?;
            }
            if is_live && tracks.is_none() {
                output.stop_if_closed()?;
            }
            if !matches!(more, Ok(true)) {
                if is_live && silence > TCPDUMP_DELAY {
                    capture.watched_until(capture.end() + silence);
                }
                return Ok(more.err().map(|error| sources::explain(error, &self.captures)));
            }
        }
    }

    fn config(&self) -> Config {
        let mut config = Config::default();
        config.observer.layout.padded = self.padded_headers;
        if self.big_endian {
            config.observer.layout.byte_order = ByteOrder::Big;
        }
        config.listen_ports = self.listen_ports.clone();
        config.max_reorder_bytes = self.max_reorder_bytes;
        config.max_record_bytes = self.max_record_bytes;
        config.max_connections = self.max_connections;
        config.observer.max_open_sends = self.max_open_sends;
        config.observer.max_pieces = self.max_pieces;
        config.observer.max_ended_jobs = self.max_ended_jobs;
        config
    }
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse()?..=last.trim().parse()?;
    ensure!(!range.is_empty(), "the lower port comes first");
    Ok(range)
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
    if stats.observer.dropped_jobs > 0 {
        log::warn!(
            "{} left out of the findings; raise --max-ended-jobs",
            words::count(stats.observer.dropped_jobs, "earlier job")
        );
    }
    let unknown_frames = stats.observer.dropped_other_frames - stats.observer.one_sided_frames;
    if unknown_frames > 0 {
        log::warn!(
            "{} of other layers, such as fault tolerance, left out",
            words::count(unknown_frames, "frame")
        );
    }
}
