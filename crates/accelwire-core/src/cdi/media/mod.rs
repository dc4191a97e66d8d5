//! Video, audio and ancillary data: the baseline profiles of an audio, video and metadata (AVM)
//! connection, and when to send each frame.
//!
//! | To | Use |
//! |---|---|
//! | Say what a stream carries, or learn it | [`Format`]: a [`Video`], [`Audio`], [`Ancillary`] or [`Custom`] |
//! | Convert pixels or sound from and to what files and devices have | [`Converter`], [`SampleFormat`] |
//! | Send at a frame rate, with time stamps | [`Pacer`] |
//! | Play clips or live sources in sync, through outages | [`playout`] |
//! | Record in sync, and know what is missing | [`recorder`] |
//! | Hand payloads over at the spacing of their stamps | [`DelayBuffer`] |
//! | Measure the frame rate and the bit rate | [`Meter`] |
//! | Pack or unpack captions, time code and the like | [`AncillaryPayload`] |
//!
//! ```
//! use accelwire_core::cdi::media::{Format, Video};
//!
//! let video = Video::new(1920, 1080, "60000/1001".parse()?);
//! assert_eq!((video.unit_bytes(), video.frame_bytes()), (5, 5_184_000));
//!
//! let config = Format::from(video).encode()?;
//! assert!(config.data.starts_with(b"cdi_profile_version=02.00; sampling=YCbCr-4:2:2; depth=10;"));
//! assert_eq!(Format::decode(&config)?, Format::Video(video));
//! # Ok::<(), accelwire_core::cdi::media::Error>(())
//! ```
//!
//! Formats are written exactly as the SDK writes them. Reading takes every spelling of every SDK
//! release, but refuses what the SDK would guess at, such as a missing width or `depth=10bit`.

mod ancillary;
mod audio;
mod delay;
mod meter;
mod pacing;
mod pcm;
mod pixels;
pub mod playout;
pub mod recorder;
mod text;
mod transit;
mod video;

use alloc::string::{String, ToString};

pub use ancillary::{Ancillary, AncillaryPacket, AncillaryPayload, Field};
pub use audio::{Audio, ChannelGroup, SampleRate};
pub use delay::{DelayBuffer, DelayConfig};
pub use meter::{Meter, Throughput};
pub use pacing::{Pacer, Rate, Timestamp};
pub use pcm::SampleFormat;
pub use pixels::{Converter, Fields, PixelFormat};
pub use video::{Colorimetry, Depth, Range, Rectangle, Sampling, Transfer, Video};

use super::wire::{AvmConfig, Metadata};
use text::{Entries, Writer};

const VIDEO_URI: &str = "https://cdi.elemental.com/specs/baseline-video";
const AUDIO_URI: &str = "https://cdi.elemental.com/specs/baseline-audio";
const ANCILLARY_URI: &str = "https://cdi.elemental.com/specs/baseline-ancillary-data";

/// The wire has room for one byte more, but the SDK refuses a URI that fills it.
const MAX_URI_BYTES: usize = 255;

/// Names one of a connection's streams. The application picks the number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "stream_identifier")]
pub struct StreamId(pub u16);

impl Metadata {
    /// The stream that it names, on an AVM connection.
    pub fn stream(&self) -> Option<StreamId> {
        Some(StreamId(u16::from_le_bytes(*self.extra.first_chunk()?)))
    }
}

/// What a stream's payloads hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiAvmBaselineConfig")]
#[non_exhaustive]
pub enum Format {
    /// One uncompressed frame each.
    Video(Video),
    /// PCM samples.
    Audio(Audio),
    /// One [`AncillaryPayload`] each.
    Ancillary(Ancillary),
    /// Anything else.
    Custom(Custom),
}

impl Format {
    /// Reads a configuration. One with an unknown URI is [`Custom`], and is never an error.
    #[doc(alias = "CdiAvmParseBaselineConfiguration")]
    pub fn decode(config: &AvmConfig) -> Result<Self, Error> {
        let is = |uri: &str| config.uri.eq_ignore_ascii_case(uri);
        let text = String::from_utf8_lossy(crate::support::before_nul(&config.data));
        let entries = Entries(&text);
        Ok(if is(VIDEO_URI) {
            Self::Video(Video::read(entries)?)
        } else if is(AUDIO_URI) {
            Self::Audio(Audio::read(entries)?)
        } else if is(ANCILLARY_URI) {
            Self::Ancillary(Ancillary { version: entries.version()? })
        } else {
            Self::Custom(Custom::new(config.clone()))
        })
    }

    /// Writes the configuration, unless a receiver would refuse or misread it.
    #[doc(alias = "CdiAvmMakeBaselineConfiguration")]
    pub fn encode(&self) -> Result<AvmConfig, Error> {
        let (uri, text) = match self {
            Self::Video(video) => (VIDEO_URI, video.write()?),
            Self::Audio(audio) => (AUDIO_URI, audio.write()?),
            Self::Ancillary(ancillary) => (ANCILLARY_URI, Writer::new(ancillary.version)),
            Self::Custom(Custom { config, .. }) if config.uri.len() > MAX_URI_BYTES => {
                return Err(Error::invalid("URI", &config.uri, "at most 255 bytes"));
            }
            Self::Custom(custom) => return Ok(custom.config.clone()),
        };
        Ok(AvmConfig { uri: uri.into(), data: text.into_bytes() })
    }

    /// `"video"`, `"audio"`, `"ancillary"` or `"custom"`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Video(_) => "video",
            Self::Audio(_) => "audio",
            Self::Ancillary(_) => "ancillary",
            Self::Custom(_) => "custom",
        }
    }

    /// The size of the pieces that a packet must not split: a pixel group, one sample of every
    /// channel, or a word. It is at least 1.
    #[doc(alias = "CdiAvmGetBaselineUnitSize")]
    pub fn unit_bytes(&self) -> usize {
        match self {
            Self::Video(video) => video.unit_bytes(),
            Self::Audio(audio) => audio.unit_bytes(),
            Self::Ancillary(_) => ancillary::WORD_BYTES,
            Self::Custom(custom) => custom.unit_bytes.max(1),
        }
    }

    /// For video and audio: frames or samples a second, and how many a payload of `size` holds.
    fn timing(&self, size: usize) -> Option<(Rate, u64)> {
        match self {
            Self::Video(video) => Some((video.rate, 1)),
            Self::Audio(audio) => {
                Some((Rate::new(audio.rate.hertz(), 1)?, (size / audio.unit_bytes()) as u64))
            }
            _ => None,
        }
    }

    /// Whether a payload of `size` bytes fits: exactly a frame of video, and whole units of audio
    /// or ancillary data. Any size fits a custom format, or video with alpha, whose padding the
    /// profile leaves open.
    pub fn check_size(&self, size: usize) -> Result<(), Error> {
        let unit_bytes = self.unit_bytes();
        match self {
            Self::Video(video) if !video.alpha && size as u64 != video.frame_bytes() => {
                Err(Error::FrameSize { size, frame_bytes: video.frame_bytes() })
            }
            Self::Audio(_) | Self::Ancillary(_) => check_units(size, unit_bytes),
            Self::Video(_) | Self::Custom(_) => Ok(()),
        }
    }
}

fn check_units(size: usize, unit_bytes: usize) -> Result<(), Error> {
    let whole = size != 0 && size.is_multiple_of(unit_bytes);
    whole.then_some(()).ok_or(Error::PartialUnit { size, unit_bytes })
}

macro_rules! format_from {
    ($($kind:ident)*) => {$(
        impl From<$kind> for Format {
            fn from(format: $kind) -> Self {
                Self::$kind(format)
            }
        }
    )*};
}

format_from!(Video Audio Ancillary Custom);

/// A format outside the baseline profiles, such as compressed video. It passes through untouched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Custom {
    /// Its URI and its bytes.
    pub config: AvmConfig,
    /// The size of the pieces that a packet must not split. It does not travel, so a receiver
    /// always sees the default, 1.
    pub unit_bytes: usize,
}

impl Custom {
    /// A format whose payloads may be cut anywhere.
    pub fn new(config: AvmConfig) -> Self {
        Self { config, unit_bytes: 1 }
    }
}

/// A version of the baseline profiles. They differ only in spelling, and SDK 2.0 and later read
/// both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "cdi_profile_version")]
#[non_exhaustive]
pub enum ProfileVersion {
    /// `01.00`
    V1,
    /// `02.00`
    #[default]
    V2,
}

/// Why a format or a payload was refused. On reading, the transmitter is at fault; on writing, the
/// caller is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A required key is not in the configuration.
    #[error("the format has no `{key}`")]
    #[non_exhaustive]
    Missing {
        /// The key.
        key: &'static str,
    },
    /// A value is not one that the baseline profiles allow.
    #[error("{key} cannot be {value:?}; it must be {expected}")]
    #[non_exhaustive]
    Invalid {
        /// The configuration's key, or the field's name.
        key: &'static str,
        /// What it held.
        value: String,
        /// What it may hold.
        expected: &'static str,
    },
    /// A video payload is not one frame.
    #[error("the payload has {size} bytes, but a frame of its format has {frame_bytes}")]
    #[non_exhaustive]
    FrameSize {
        /// The payload's length.
        size: usize,
        /// What [`Video::frame_bytes`] gives.
        frame_bytes: u64,
    },
    /// An audio or ancillary payload is empty, or ends inside a unit.
    #[error("the payload has {size} bytes, but its format needs whole units of {unit_bytes}")]
    #[non_exhaustive]
    PartialUnit {
        /// The payload's length.
        size: usize,
        /// What [`Format::unit_bytes`] gives.
        unit_bytes: usize,
    },
    /// An ancillary payload's packets do not end where it does.
    #[error("the ancillary payload's {size} bytes are not the {count} packets that it announces")]
    #[non_exhaustive]
    PacketCount {
        /// The payload's length.
        size: usize,
        /// The count in its first word.
        count: u16,
    },
    /// A plane is missing, too short, or has a stride that is shorter than its lines.
    #[error("plane {plane} needs {lines} lines of {line_bytes} bytes, each within its stride")]
    #[non_exhaustive]
    PlaneSize {
        /// Which one, from 0.
        plane: usize,
        /// The size of one of its lines, without padding.
        line_bytes: usize,
        /// How many it has.
        lines: usize,
    },
    /// A sample has bits above its depth, so the frame is probably in another pixel format.
    #[error("the frame has samples that are too large for {format}; check its pixel format")]
    #[non_exhaustive]
    SampleTooWide {
        /// What it was said to be.
        format: PixelFormat,
    },
}

impl Error {
    fn invalid(key: &'static str, value: impl ToString, expected: &'static str) -> Self {
        Self::Invalid { key, value: value.to_string(), expected }
    }
}
