//! `accelwire cdi tx`.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::time::Duration;

use accelwire_core::cdi::media::{ProfileVersion, Rate};
use accelwire_core::cdi::payload::Cutter;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::udp::TransmitterConfig;
use accelwire_core::cdi::wire::{Layout, Metadata};
use accelwire_socket::cdi::{Transmitter, UdpTransmitter};
use anyhow::{Context, Result, ensure};
use clap::ArgGroup;

use super::formats::{self, AudioFlags, VideoFlags};
use super::session::{News, Sender, Session};
use super::track::Track;
use super::{Mode, parse_address, pattern, play};
use crate::input::is_standard;
use crate::output::Output;

/// Enough test payloads in flight to keep a link busy, with large ones and with small ones.
const WINDOW_BYTES: usize = 8 << 20;
const MAX_WINDOW: usize = 1024;

const VIDEO_STREAM: StreamId = StreamId(0);
const AUDIO_STREAM: StreamId = StreamId(1);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("media").args(["video", "audio"]).multiple(true))]
#[command(group = ArgGroup::new("content").args(["count", "video", "audio"]).multiple(true))]
#[command(mut_arg("udp", |udp| udp.requires("content")))]
pub struct Arguments {
    /// The receiver's address and UDP port
    #[arg(value_name = "ADDR:PORT", value_parser = parse_address)]
    address: SocketAddrV4,
    /// Send this file's raw frames as stream 0; `-` is standard input
    #[arg(long, value_name = "FILE", requires_all = ["resolution", "rate"])]
    video: Option<PathBuf>,
    /// Send this file's 24-bit big-endian PCM as stream 1; `-` is standard input
    #[arg(long, value_name = "FILE")]
    audio: Option<PathBuf>,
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
    let tracks = arguments.tracks();
    arguments.check(&tracks)?;
    let mut session =
        Session::new(arguments.sender()?, arguments.address, arguments.timeout, output);
    if tracks.is_empty() {
        let count = send_test_payloads(arguments, &mut session)?;
        let fate = session.close()?;
        return output.text(format_args!("{count} payloads of {} bytes {fate}", arguments.size));
    }
    let counts = play::play(&tracks, &mut session)?;
    let fate = session.close()?;
    tracks.iter().zip(counts?).try_for_each(|(track, count)| {
        output.text(format_args!("{count} payloads {fate}: {}", formats::describe(&track.format)))
    })
}

impl Arguments {
    fn tracks(&self) -> Vec<Track> {
        let count = self.count.unwrap_or(u64::MAX);
        let video = self.video.clone().zip(self.video_flags.format(self.profile_version));
        let video = video.map(|(path, video)| Track {
            path,
            stream: VIDEO_STREAM,
            format: video.into(),
            rate: video.rate,
            payload_bytes: video.frame_bytes(),
            limit_bytes: count.saturating_mul(video.frame_bytes()),
        });
        let audio = self.audio.clone().map(|path| {
            let (audio, ms) =
                (self.audio_flags.format(self.profile_version), self.audio_flags.audio_ms);
            let rate = Rate::new(1000, ms).expect("the flag's range starts at 1");
            let length = video.as_ref().map_or(rate, |video| video.rate).duration_of(count);
            let ms_bytes = audio.millisecond_bytes() as u64;
            Track {
                path,
                stream: AUDIO_STREAM,
                format: audio.into(),
                rate,
                payload_bytes: ms_bytes * u64::from(ms),
                limit_bytes: ms_bytes.saturating_mul(length.as_millis() as u64),
            }
        });
        video.into_iter().chain(audio).collect()
    }

    /// Refuses what it can before a buffer is made, and before anybody waits for a connection.
    fn check(&self, tracks: &[Track]) -> Result<()> {
        let check_size = |size| {
            Cutter::new(Layout::V2, self.mode.config().payload).start(Metadata::default(), size)
        };
        if tracks.is_empty() {
            check_size(self.size).context("--size is too large")?;
        }
        let from_stdin = tracks.iter().filter(|track| is_standard(&track.path)).count();
        ensure!(from_stdin < 2, "only one of --video and --audio can read standard input");
        for track in tracks {
            track.format.encode()?;
            let size = track.payload_bytes.try_into().unwrap_or(usize::MAX);
            check_size(size)
                .with_context(|| format!("a payload of {} is too large", track.format.kind()))?;
            track.check()?;
        }
        Ok(())
    }

    fn sender(&self) -> Result<Sender> {
        if self.mode.udp {
            // Our own buffers bound the queue.
            let mut config = TransmitterConfig::default();
            config.max_queued_bytes = usize::MAX;
            return Ok(Sender::Udp(UdpTransmitter::new(self.address, config)?));
        }
        let mut config = self.mode.config();
        config.probe.stream_name.clone_from(&self.name);
        Ok(Sender::Connected(match self.mode.provider()? {
            Some(provider) => provider.transmitter(self.address, config)?,
            None => Transmitter::new(self.address, config)?,
        }))
    }
}

/// Gives how many there were. Without `--count` it only keeps the connection.
fn send_test_payloads(arguments: &Arguments, session: &mut Session<'_>) -> Result<u64> {
    let Some(count) = arguments.count else {
        loop {
            session.work(None)?;
            session.output.stop_if_closed()?;
        }
    };
    let window = (WINDOW_BYTES / arguments.size.max(1)).clamp(2, MAX_WINDOW);
    let (mut sent, mut spare, mut has_connected) = (0, Vec::new(), arguments.mode.udp);
    loop {
        while sent < count && session.unconfirmed() < window && session.is_ready() {
            let (metadata, buf) =
                pattern::payload(sent, arguments.size, spare.pop().unwrap_or_default());
            session.send(None, metadata, buf)?;
            sent += 1;
        }
        if sent == count && session.unconfirmed() == 0 && has_connected {
            return Ok(count);
        }
        match session.work(None)? {
            Some(News::Up) => has_connected = true,
            Some(News::Confirmed(_, buf)) => spare.push(buf),
            None => {}
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
