//! `accelwire cdi rx`.

mod encoder;
mod session;
mod sink;
mod writer;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use accelwire_core::cdi::media::recorder::{self, Recorder};
use accelwire_core::cdi::media::{PixelFormat, StreamId};
use accelwire_core::cdi::udp;
use accelwire_socket::cdi::{Receiver, UdpReceiver};
use anyhow::{Result, ensure};
use clap::ArgGroup;
use serde_json::json;
use signal_hook::consts::SIGXFSZ;

use super::progress::Progress;
use super::wake::Sleeper;
use super::{Mode, parse_address, parse_seconds};
use crate::output::Output;
use encoder::Kind;
use session::Session;
use sink::{Existing, Sink};
use writer::{Shared, Writer};

/// Whoever names such a file expects an encoder, and would get Y4M or WAV under that name.
const ENCODED: [&str; 12] =
    ["aac", "aif", "aiff", "avi", "flac", "m4a", "mkv", "mov", "mp3", "mp4", "mxf", "ts"];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("files").args(["video_out", "audio_out", "data_out", "output"]).multiple(true))]
pub struct Arguments {
    /// The address and UDP port to listen on; with port 0 the system picks one
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// Record video as Y4M. Any one output may be `-`; all that is printed then goes to standard error
    #[arg(long, value_name = "FILE")]
    video_out: Option<PathBuf>,
    /// Record sound as WAV, in sync with the video
    #[arg(long, value_name = "FILE")]
    audio_out: Option<PathBuf>,
    /// Record ancillary and custom payloads as JSON Lines, with their lengths and stamps
    #[arg(long, value_name = "FILE")]
    data_out: Option<PathBuf>,
    /// Write one stream's payloads back to back, as they come
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write --video-out with no header, in this layout: ffmpeg's name, such as v210 or rgb24, or cdi
    #[arg(long, value_name = "NAME", requires = "video_out", value_parser = parse_pixels)]
    pix_fmt: Option<PixelFormat>,
    /// The stream for --video-out [default: the first video]
    #[arg(long, value_name = "ID", requires = "video_out")]
    video_stream: Option<u16>,
    /// The stream for --audio-out [default: the first sound]
    #[arg(long, value_name = "ID", requires = "audio_out")]
    audio_stream: Option<u16>,
    /// The stream for -o, or with no output the one to count: a number, or video, audio, ancillary or
    /// custom [default: write the first that comes, or count all]
    #[arg(long, value_parser = parse_stream)]
    stream: Option<Choice>,
    /// Replace files that exist
    #[arg(long, requires = "files")]
    force: bool,
    /// Add to files that exist
    #[arg(long, requires = "files", conflicts_with = "force")]
    append: bool,
    /// Print the streams' formats, and check each payload's size against them
    #[arg(long)]
    avm: bool,
    /// End after this many payloads; with several outputs, those of the first in this list
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// End when the first transmitter says goodbye, which an SDK's never does
    #[arg(long, conflicts_with = "udp")]
    once: bool,
    /// Fail after this long without a payload [default: keep waiting]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Hold payloads for this long, and pass them on in the order and at the spacing of their stamps
    #[arg(long, value_name = "MS")]
    delay_ms: Option<u64>,
    /// Hear only these addresses
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    allow: Option<Vec<Ipv4Addr>>,
    /// How many transmitters to serve at once
    #[arg(long, value_name = "N", default_value_t = udp::Config::default().max_peers)]
    max_peers: usize,
    /// The TCP ports to receive payloads on [default: any]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_ports, conflicts_with = "udp")]
    fabric_ports: Option<RangeInclusive<u16>>,
    #[command(flatten)]
    mode: Mode,
}

#[derive(Clone, Copy, Default)]
struct Choice {
    id: Option<StreamId>,
    kind: Option<&'static str>,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let (sleeper, receiver) = (Sleeper::new()?, arguments.receiver()?);
    // Past `ulimit -f`, a write then fails as on a full disk, instead of ending us inside a frame.
    signal_hook::flag::register(SIGXFSZ, Arc::<AtomicBool>::default())?;
    let recording = arguments.recording(&sleeper)?;
    let address = receiver.local_addr();
    // A script needs to be told the address only if it left the port to the system.
    if arguments.address.port() == 0 {
        output.json(|| json!({ "type": "listening", "address": address.to_string() }))?;
    }
    output.text(format_args!("listening on {address}"))?;
    output.flush()?;
    let progress = Progress::new(output, sleeper.clock.now(), arguments.mode.stats);
    Session::new(arguments, receiver, recording, sleeper, progress).run()
}

impl Arguments {
    fn receiver(&self) -> Result<Receiver> {
        let mut config = self.mode.config();
        if self.mode.udp {
            let mut plain = udp::Config::default();
            (plain.payload, plain.max_peers) = (config.payload, self.max_peers);
            plain.allowed.clone_from(&self.allow);
            return Ok(UdpReceiver::bind(self.address, plain)?.into());
        }
        config.probe.allowed.clone_from(&self.allow);
        config.probe.max_peers = self.max_peers;
        let mut receiver = match self.mode.provider()? {
            Some(provider) => provider.receiver(self.address, config)?,
            None => Receiver::bind(self.address, config)?,
        };
        if let Some(ports) = &self.fabric_ports {
            receiver.set_fabric_ports(ports.clone());
        }
        Ok(receiver)
    }

    fn recording(&self, sleeper: &Sleeper) -> Result<(Recorder<Shared>, Vec<Writer>)> {
        use recorder::Output::{Audio, BackToBack, Count, Data, Video};
        let Choice { id, kind } = self.stream.unwrap_or_default();
        let frames = self.pix_fmt.map_or(Kind::Y4m, Kind::RawFrames);
        let outputs = [
            (&self.video_out, Video, self.video_stream.map(StreamId), frames),
            (&self.audio_out, Audio, self.audio_stream.map(StreamId), Kind::Wav),
            (&self.data_out, Data, None, Kind::DataLines),
            (&self.output, BackToBack { kind }, id, Kind::BackToBack),
        ];
        let paths: Vec<_> = outputs.iter().filter_map(|(path, ..)| path.as_deref()).collect();
        let to_stdout = paths.iter().filter(|path| Sink::is_standard_output(path)).count();
        ensure!(to_stdout < 2, "only one output can be standard output");
        ensure!(
            self.stream.is_none() || self.output.is_some() || paths.is_empty(),
            "--stream is for -o; use --video-stream or --audio-stream"
        );
        for path in [&self.video_out, &self.audio_out].into_iter().flatten() {
            let end = path.extension().unwrap_or_default();
            ensure!(
                !ENCODED.iter().any(|it| end.eq_ignore_ascii_case(it)),
                "{} cannot be written; name a .y4m or .wav file, or pipe `-` into ffmpeg",
                path.display()
            );
        }
        let has_others = self.audio_out.is_some() || self.data_out.is_some();
        ensure!(
            !(self.append && self.pix_fmt.is_some() && has_others),
            "frames with no header do not say how long they play, so --append cannot keep them in sync"
        );
        let existing = match (self.force, self.append) {
            (true, _) => Existing::Replace,
            (_, true) => Existing::Append,
            _ => Existing::Refuse,
        };
        // Every file is checked before a thread owns one, so that a refusal leaves none behind.
        let named = |path: &&std::path::Path| {
            (!Sink::is_standard_output(path)).then(|| Sink::open(path, existing))
        };
        let sinks: Vec<_> =
            paths.iter().map(|path| named(path).transpose()).collect::<Result<_>>()?;

        let mut config = recorder::Config::default();
        (config.count, config.once) = (self.count, self.once);
        let (mut recorder, mut writers) = (Recorder::new(config), Vec::new());
        let wanted = outputs.into_iter().filter(|(path, ..)| path.is_some());
        for ((_, output, stream, file_kind), sink) in wanted.zip(sinks) {
            let sink = sink.map_or_else(Sink::take_standard_output, Ok)?;
            let (writer, length) = Writer::start(sink, file_kind, sleeper.waker())?;
            recorder.add_output(output, stream, length);
            writers.push(writer);
        }
        if writers.is_empty() {
            recorder.add_output(Count { kind }, id, Duration::ZERO);
        }
        Ok((recorder, writers))
    }
}

fn parse_pixels(text: &str) -> Result<PixelFormat> {
    let format: PixelFormat = text.parse()?;
    ensure!(format.can_unpack(), "4:2:0 would lose half of the colour; choose 4:2:2 or 4:4:4");
    Ok(format)
}

fn parse_stream(text: &str) -> Result<Choice, &'static str> {
    let kind = ["video", "audio", "ancillary", "custom"].into_iter().find(|&kind| kind == text);
    match (kind, text.parse().ok().map(StreamId)) {
        (None, None) => Err("expected 0 to 65535, or a kind such as video"),
        (kind, id) => Ok(Choice { id, kind }),
    }
}

fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a port, or a rising range such as 5001-5005"),
    }
}
