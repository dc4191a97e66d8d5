//! Media formats as flags, as a line of text and as JSON.

use accelwire_core::cdi::media::{
    Audio, ChannelGroup, Colorimetry, Depth, Error, Format, ProfileVersion, Range, Rate, Rectangle,
    SampleRate, Sampling, Transfer, Video,
};
use serde_json::{Value, json};

#[derive(clap::Args)]
#[command(next_help_heading = "Video format")]
#[group(requires = "video")]
pub struct VideoFlags {
    /// The size of the whole frame, such as 1920x1080
    #[arg(long, value_name = "WxH", value_parser = |text: &str| parse_pair(text, 'x'))]
    resolution: Option<(u16, u16)>,
    /// Frames a second, such as 25 or 60000/1001
    #[arg(long, value_name = "N")]
    rate: Option<Rate>,
    /// 4:2:2, 4:4:4 or RGB
    #[arg(long, default_value = "4:2:2", value_parser = parse_sampling)]
    sampling: Sampling,
    /// Bits in a sample: 8, 10 or 12
    #[arg(long, value_name = "BITS", default_value = "10")]
    depth: Depth,
    /// BT601, BT709, BT2020, BT2100, ST2065-1, ST2065-3 or XYZ
    #[arg(long, default_value = "BT709")]
    colorimetry: Colorimetry,
    /// The transfer characteristic, such as SDR, PQ or HLG
    #[arg(long, default_value = "SDR")]
    tcs: Transfer,
    /// NARROW, FULLPROTECT or FULL
    #[arg(long, default_value = "NARROW")]
    range: Range,
    /// The shape of a pixel
    #[arg(long, value_name = "W:H", default_value = "1:1")]
    #[arg(value_parser = |text: &str| parse_pair(text, ':'))]
    par: (u16, u16),
    /// Each frame is its first field and then its second
    #[arg(long)]
    interlace: bool,
    /// Those fields are the halves of a progressive picture
    #[arg(long, requires = "interlace")]
    segmented: bool,
    /// An alpha plane follows each frame's colour
    #[arg(long)]
    alpha: bool,
    /// The file holds only this part of each frame
    #[arg(long, value_name = "WxH+X+Y")]
    partial_frame: Option<Rectangle>,
}

impl VideoFlags {
    /// The format, if `--video` was given.
    pub fn format(&self, version: ProfileVersion) -> Option<Video> {
        let (width, height) = self.resolution?;
        let mut video = Video::new(width, height, self.rate?);
        (video.version, video.sampling, video.depth) = (version, self.sampling, self.depth);
        (video.colorimetry, video.transfer, video.range) = (self.colorimetry, self.tcs, self.range);
        (video.interlace, video.segmented) = (self.interlace, self.segmented);
        (video.pixel_aspect, video.alpha) = (self.par, self.alpha);
        video.partial_frame = self.partial_frame;
        Some(video)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Audio format")]
#[group(requires = "audio")]
pub struct AudioFlags {
    /// A count (1, 2, 4, 6, 8 or 24), or a group: M, DM, ST, LtRt, 51, 71, 222 or SGRP
    #[arg(long, default_value = "2", value_parser = parse_channels)]
    channels: ChannelGroup,
    /// 48000 or 96000
    #[arg(long, value_name = "HZ", default_value = "48000")]
    sample_rate: SampleRate,
    /// A code of two or three letters
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// How much sound each payload holds
    #[arg(long, value_name = "MS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=50))]
    pub audio_ms: u32,
}

impl AudioFlags {
    pub fn format(&self, version: ProfileVersion) -> Audio {
        let mut audio = Audio::new(self.channels);
        (audio.version, audio.rate) = (version, self.sample_rate);
        audio.language.clone_from(&self.language);
        audio
    }
}

fn parse_pair(text: &str, separator: char) -> Result<(u16, u16), String> {
    let number = |text: &str| text.parse().ok().filter(|&number| number > 0);
    let text = text.to_ascii_lowercase();
    let pair = text.split_once(separator).and_then(|(a, b)| number(a).zip(number(b)));
    pair.ok_or_else(|| format!("expected two numbers from 1 to 65535, with `{separator}` between"))
}

fn parse_sampling(text: &str) -> Result<Sampling, Error> {
    format!("YCbCr{}", text.replace(':', "")).parse().or_else(|_| text.parse())
}

fn parse_channels(text: &str) -> Result<ChannelGroup, Error> {
    text.parse().ok().and_then(ChannelGroup::with_channels).map_or_else(|| text.parse(), Ok)
}

/// The main facts, such as `video 1920x1080 at 25, YCbCr-4:2:2 10-bit, BT709`.
pub fn describe(format: &Format) -> String {
    match format {
        Format::Video(video) => {
            let Video { width, height, rate, sampling, depth, colorimetry, .. } = video;
            let scan = if video.interlace { " interlaced" } else { "" };
            format!("video {width}x{height}{scan} at {rate}, {sampling} {depth}-bit, {colorimetry}")
        }
        Format::Audio(Audio { group, rate, .. }) => {
            format!("audio at {rate}, 24-bit, channel group {group} of {}", group.channels())
        }
        Format::Custom(custom) => format!("custom {}", custom.config.uri),
        _ => format.kind().into(),
    }
}

/// `kind`, `unit_bytes` and that kind's own fields.
pub fn fields(format: &Format) -> Value {
    let own = match format {
        Format::Video(video) => json!({
            "version": video.version.to_string(),
            "width": video.width,
            "height": video.height,
            "depth": video.depth.bits(),
            "sampling": video.sampling.to_string(),
            "rate": video.rate.to_string(),
            "colorimetry": video.colorimetry.to_string(),
            "interlace": video.interlace,
            "segmented": video.segmented,
            "tcs": video.transfer.to_string(),
            "range": video.range.to_string(),
            "par": format!("{}:{}", video.pixel_aspect.0, video.pixel_aspect.1),
            "alpha": video.alpha,
            "partial_frame": video.partial_frame.map(|part| part.to_string()),
            "frame_bytes": video.frame_bytes(),
        }),
        Format::Audio(audio) => json!({
            "version": audio.version.to_string(),
            "group": audio.group.to_string(),
            "channels": audio.group.channels(),
            "sample_rate": audio.rate.hertz(),
            "language": audio.language,
        }),
        Format::Ancillary(ancillary) => json!({ "version": ancillary.version.to_string() }),
        Format::Custom(custom) => json!({
            "uri": custom.config.uri,
            "data": String::from_utf8_lossy(&custom.config.data),
        }),
        _ => json!({}),
    };
    joined(json!({ "kind": format.kind(), "unit_bytes": format.unit_bytes() }), own)
}

/// One object with the fields of both.
pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
