//! `accelwire cdi tx`.

mod audio;
mod input;
mod player;
mod source;
mod video;

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use accelwire_core::cdi::media::playout::{self, Playout};
use accelwire_core::cdi::media::{ProfileVersion, StreamId};
use accelwire_core::cdi::udp::TransmitterConfig;
use accelwire_socket::cdi::{Transmitter, UdpTransmitter};
use anyhow::{Context, Result, ensure};
use clap::ArgGroup;

use super::progress::Progress;
use super::wake::Sleeper;
use super::{Mode, parse_address, parse_seconds};
use crate::input::is_standard;
use crate::output::Output;
use audio::AudioFlags;
use player::{Player, Track};
use source::{Common, DataSource, Feed};
use video::VideoFlags;

/// Enough test payloads in flight to keep a link busy.
const PATTERN_WINDOW_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("media").args(["video", "audio", "data"]).multiple(true))]
#[command(group = ArgGroup::new("content").args(["count", "video", "audio", "data"]).multiple(true))]
#[command(mut_arg("udp", |udp| udp.requires("content")))]
pub struct Arguments {
    /// The receiver's address and UDP port
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// Send this Y4M file, or raw frames with --pix-fmt; `-` is standard input
    #[arg(long, value_name = "FILE")]
    video: Option<PathBuf>,
    /// Send this WAV or RF64 file, or raw samples with --sample-fmt; `-` is standard input
    #[arg(long, value_name = "FILE")]
    audio: Option<PathBuf>,
    /// Send ancillary and custom payloads, as `cdi rx --data-out` saves them; `-` is standard input
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The source runs by its own clock: drop what is stale, and stamp by the time of day [default:
    /// send everything, with the clip's own time]
    #[arg(long, requires = "media")]
    live: bool,
    /// How far behind a live payload may be
    #[arg(long, value_name = "MS", requires = "live")]
    #[arg(default_value_t = playout::Config::default().stale_after.as_millis() as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10_000))]
    stale_ms: u64,
    /// The version of the baseline profiles to write: 01.00 or 02.00
    #[arg(long, value_name = "VERSION", default_value_t, requires = "media")]
    profile_version: ProfileVersion,
    /// Send this many test payloads, or no more than this many frames of a file; with neither this
    /// nor a file, stay connected and idle
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The length of each test payload; the default is a 1080p frame in 10-bit 4:2:2
    #[arg(long, value_name = "BYTES", default_value_t = 5_184_000, conflicts_with = "media")]
    size: usize,
    /// Fail after this long without a connection [default: keep calling]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, conflicts_with = "udp")]
    timeout: Option<Duration>,
    /// A name for the stream, which the receiver is told
    #[arg(long, default_value = "", hide_default_value = true, conflicts_with = "udp")]
    name: String,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    video_flags: VideoFlags,
    #[command(flatten)]
    audio_flags: AudioFlags,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<()> {
    let sleeper = Sleeper::new()?;
    let feeds = arguments.feeds(&sleeper)?;
    let mut config = playout::Config::default();
    (config.live, config.stale_after) = (arguments.live, Duration::from_millis(arguments.stale_ms));
    if matches!(feeds[..], [Feed::Pattern { .. }]) {
        config.max_track_bytes = PATTERN_WINDOW_BYTES;
    }
    let mut playout = Playout::new(config);
    let tracks =
        feeds.into_iter().map(|feed| Track { id: playout.add_track(), feed, description: None });
    let tracks = tracks.collect();
    let player = Player {
        transmitter: arguments.transmitter(config.live.then_some(config.stale_after))?,
        address: arguments.address,
        timeout: arguments.timeout,
        is_endless: arguments.live,
        tracks,
        playout,
        progress: Progress::new(output, sleeper.clock.now(), arguments.mode.stats),
        sleeper,
        state: Default::default(),
    };
    player.run()
}

impl Arguments {
    /// Refuses what it can before anybody waits for a connection.
    fn feeds(&self, sleeper: &Sleeper) -> Result<Vec<Feed>> {
        let common = Common {
            version: self.profile_version,
            limits: self.mode.config().payload,
            count: self.count,
            length: Arc::new(if self.video.is_some() { OnceLock::new() } else { None.into() }),
        };
        let paths: Vec<_> = [&self.video, &self.audio, &self.data].into_iter().flatten().collect();
        if paths.is_empty() {
            common.check_size(self.size).context("--size is too large")?;
            let pattern =
                |count| Feed::Pattern { size: self.size, next: 0, count, spare: Vec::new() };
            return Ok(self.count.map(pattern).into_iter().collect());
        }
        let from_stdin = paths.iter().filter(|path| is_standard(path)).count();
        ensure!(from_stdin < 2, "only one of --video, --audio and --data can read standard input");

        let (mut feeds, mut streams) = (Vec::new(), Vec::new());
        if let Some(path) = &self.video {
            let (flags, common) = (self.video_flags.clone(), common.clone());
            streams.push(StreamId(flags.video_stream));
            feeds
                .push(Feed::start(path, sleeper.waker(), move |input| flags.open(input, &common))?);
        }
        if let Some(path) = &self.audio {
            let (flags, common) = (self.audio_flags.clone(), common.clone());
            let stream = StreamId(flags.audio_stream);
            ensure!(
                !streams.contains(&stream),
                "video and audio are both stream {}; set --audio-stream",
                stream.0
            );
            streams.push(stream);
            feeds
                .push(Feed::start(path, sleeper.waker(), move |input| flags.open(input, &common))?);
        }
        if let Some(path) = &self.data {
            let open = move |input| DataSource::open(input, &common, &streams);
            feeds.push(Feed::start(path, sleeper.waker(), open)?);
        }
        Ok(feeds)
    }

    /// The playout bounds the queue, so a send never waits.
    fn transmitter(&self, stale_after: Option<Duration>) -> Result<Transmitter> {
        if self.mode.udp {
            let mut config = TransmitterConfig::default();
            (config.max_queued_bytes, config.max_queued_payloads) = (usize::MAX, usize::MAX);
            config.stale_after = stale_after;
            return Ok(UdpTransmitter::new(self.address, config)?.into());
        }
        let mut config = self.mode.config();
        (config.max_queued_bytes, config.max_queued_payloads) = (usize::MAX, usize::MAX);
        config.stale_after = stale_after;
        config.probe.stream_name.clone_from(&self.name);
        Ok(match self.mode.provider()? {
            Some(provider) => provider.transmitter(self.address, config)?,
            None => Transmitter::new(self.address, config)?,
        })
    }
}
