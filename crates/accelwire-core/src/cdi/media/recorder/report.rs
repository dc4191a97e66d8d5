//! What a recorder asks for, warns of and counts.

use alloc::sync::Arc;
use core::fmt;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::OutputId;
use crate::Time;
use crate::cdi::media::{Error, Format, StreamId};
use crate::cdi::wire::Metadata;

/// A payload as it came. `B` is any cheap handle to its bytes, such as an `Arc<[u8]>`.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arrival<B> {
    /// What travelled with it.
    pub metadata: Metadata,
    /// Its stream's format, if that is known.
    pub format: Option<Arc<Format>>,
    /// Its bytes.
    pub data: B,
}

impl<B> Arrival<B> {
    /// With each field as given.
    pub fn new(metadata: Metadata, format: Option<Arc<Format>>, data: B) -> Self {
        Self { metadata, format, data }
    }
}

impl<B> fmt::Debug for Arrival<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arrival")
            .field("metadata", &self.metadata)
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}

/// What [`Recorder::poll`](super::Recorder::poll) asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<B> {
    /// Write a payload.
    Write(Write<B>),
    /// Tell the user.
    Notice(Notice),
    /// There is nothing to do until the next call or this time.
    Wait(Option<Time>),
}

/// A payload to write, and what goes before it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Write<B> {
    /// Where to.
    pub output: OutputId,
    /// Which of that output's files, from 0. When it grows, end the file and begin another.
    pub part: u32,
    /// For video, how often to repeat the last frame first, or this one if it begins the file. For
    /// audio, how many samples of silence.
    pub fill: u64,
    /// For data, its place after the start of the recording.
    pub position: Duration,
    /// The payload. Its size fits its format.
    pub arrival: Arrival<B>,
}

/// Something that the user did not ask for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// It comes once for each connection of another sender.
    #[error("{peer} is not recorded, because {keeper} came first")]
    #[non_exhaustive]
    OtherSender {
        /// Who is left out.
        peer: SocketAddrV4,
        /// Who is recorded.
        keeper: SocketAddrV4,
    },
    /// The recording has passed to another sender.
    #[error("{previous} has gone, so {peer} is recorded from here on")]
    #[non_exhaustive]
    NewSender {
        /// Who is recorded now.
        peer: SocketAddrV4,
        /// Who was.
        previous: SocketAddrV4,
    },
    /// It comes once for each output.
    #[error("stream {} is not recorded, because stream {} came first", .stream.0, .recorded.0)]
    #[non_exhaustive]
    OtherStream {
        /// What is left out.
        stream: StreamId,
        /// What is recorded.
        recorded: StreamId,
    },
    /// It comes for the first of a run of such payloads.
    #[error("a payload is left out, because it would shift all later ones: {error}")]
    #[non_exhaustive]
    WrongSize {
        /// How it does not fit.
        error: Error,
    },
    /// A stream's format has changed.
    #[error("the format has changed, so the recording goes on in part {}", .part + 1)]
    #[non_exhaustive]
    NewPart {
        /// The new [`Write::part`].
        part: u32,
    },
    /// The stamps went back, or forward by more than [`max_gap`](super::Config::max_gap), or the
    /// streams are stamped by different clocks.
    #[error("the time stamps do not follow on, so the recording is joined here without a gap")]
    Jump,
}

/// Why a recording is not all that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Shortfall {
    /// An output has had nothing.
    #[error("no {} came{}", .kind.unwrap_or("payload"), InStream(*.stream))]
    #[non_exhaustive]
    Nothing {
        /// The kind of payload that it wanted, if only one.
        kind: Option<&'static str>,
        /// The stream that it wanted, if only one.
        stream: Option<StreamId>,
    },
    /// It ended before [`count`](super::Config::count).
    #[error("only {taken} of {count} payloads came")]
    #[non_exhaustive]
    Short {
        /// What came.
        taken: u64,
        /// What was asked for.
        count: u64,
    },
    /// Payloads are missing.
    #[error("payloads were lost on the way or did not fit their format: {count}")]
    #[non_exhaustive]
    Lost {
        /// How many.
        count: u64,
    },
    /// It was to last until a goodbye.
    #[error("{peer} never said goodbye, so the end may be missing")]
    #[non_exhaustive]
    NoGoodbye {
        /// The sender.
        peer: SocketAddrV4,
    },
    /// Nothing is missing, but it is not in one file.
    #[error("the format changed, so the recording is in {parts} parts")]
    #[non_exhaustive]
    Split {
        /// How many.
        parts: u32,
    },
}

struct InStream(Option<StreamId>);

impl fmt::Display for InStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |StreamId(id)| write!(f, " in stream {id}"))
    }
}

/// A recorder's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payloads that it was given.
    pub received: u64,
    /// Those that an output took.
    pub taken: u64,
    /// Payloads that never came: the gaps in the stamps, or the transport's count if that is more.
    pub lost: u64,
    /// Payloads that were taken, but came late: by their `max_latency_us`, or by their stamps.
    pub late: u64,
    /// Frames that were repeated to keep the time.
    pub repeated_frames: u64,
    /// Samples of silence, in each channel, that were added to keep the time.
    pub silent_samples: u64,
    /// Payloads that did not fit their format.
    pub dropped_wrong_size: u64,
    /// Payloads of senders that did not have the recording.
    pub dropped_other_senders: u64,
    /// Payloads for the first output that came after its [`count`](super::Config::count).
    pub dropped_past_count: u64,
}
