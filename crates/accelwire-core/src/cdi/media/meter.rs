//! Measures a connection's frame rate and bit rate.

use super::Format;
use crate::Time;

/// Counts payloads from one [`take`](Self::take) to the next.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    since: Time,
    payloads: u64,
    video_frames: u64,
    bytes: u64,
}

/// What a [`Meter`] saw in one period.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Throughput {
    /// Video frames a second. If there was no video, every payload counts as a frame.
    pub frames_per_second: f64,
    /// Payload bits a second, in all streams.
    pub bits_per_second: f64,
}

impl Meter {
    /// Starts the first period.
    pub fn new(now: Time) -> Self {
        Self { since: now, ..Self::default() }
    }

    /// Counts a payload of `length` bytes, with its stream's format if it has one.
    pub fn record(&mut self, format: Option<&Format>, length: usize) {
        self.payloads += 1;
        self.video_frames += u64::from(matches!(format, Some(Format::Video(_))));
        self.bytes += length as u64;
    }

    /// Ends the period, and starts the next.
    pub fn take(&mut self, now: Time) -> Throughput {
        let Self { since, payloads, video_frames, bytes } =
            core::mem::replace(self, Self::new(now));
        if now <= since {
            return Throughput::default();
        }
        let frames = if video_frames > 0 { video_frames } else { payloads };
        let seconds = now.since(since).as_secs_f64();
        Throughput {
            frames_per_second: frames as f64 / seconds,
            bits_per_second: 8.0 * bytes as f64 / seconds,
        }
    }
}
