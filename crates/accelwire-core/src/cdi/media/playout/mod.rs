//! Plays tracks of video, sound and data: when each payload goes, with which stamp, and what
//! becomes of it when the source or the connection falls behind.
//!
//! The tracks start together, on the frame grid of SMPTE ST 2059-1. A payload is late if it arrives
//! more than a frame after it was *due*, whatever held it up.
//!
//! | After an outage, a pause or a slow spell | Stamps | Payloads |
//! |---|---|---|
//! | A clip, which is the default | Keep the clip's own time | All go, at once, and count as late |
//! | [`Config::live`] | Follow the clock | Stale ones are dropped |
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::media::playout::{Config, Cue, Outcome, Playout, Step};
//! use accelwire_core::cdi::media::{Format, StreamId, Timestamp, Video};
//! use accelwire_core::cdi::wire::Metadata;
//! use std::{sync::Arc, time::Duration};
//!
//! let format = Arc::new(Format::from(Video::new(2, 2, "25".parse()?)));
//! let mut playout = Playout::new(Config::default());
//! let track = playout.add_track();
//! playout.push(Time(0), track, Cue::new(Metadata::for_stream(StreamId(1)), Some(format), vec![0; 10]));
//! playout.end(track);
//! playout.connected();
//!
//! // It is 1000.01 s TAI, so the next frame begins in 30 ms.
//! let tai = Timestamp(Duration::from_millis(1_000_010));
//! let Step::Wait(Some(due)) = playout.poll(Time(0), tai) else { panic!() };
//! let Step::Send { cue, .. } = playout.poll(due, tai) else { panic!() };
//! assert_eq!(cue.metadata.timestamp().0, Duration::from_millis(1_000_040));
//!
//! // Give it to a transmitter, and tell what its `Event::Sent` says.
//! playout.sent(cue.data, Outcome::OnTime);
//! assert!(playout.is_done());
//! # Ok::<(), accelwire_core::cdi::media::Error>(())
//! ```

mod live;
mod track;

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use core::{fmt, mem};

use super::pacing::OVERDUE_US;
use super::{Format, Rate, Timestamp};
use crate::Time;
use crate::cdi::wire::Metadata;
use crate::support::Len;
use track::{Grid, Queued, Track};

/// The grid where there is no video. Its points are whole samples apart.
const SOUND_GRID: Rate = Rate::new(100, 1).expect("neither is 0");

/// Settings of a [`Playout`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Whether the sources run by their own clocks, as cameras do. Default off.
    pub live: bool,
    /// When live: how far behind the clock a payload may be before it is dropped. It has to be more
    /// than the bursts in which a source delivers. Give the transmitter's `stale_after` the same
    /// value. Default 200 ms.
    pub stale_after: Duration,
    /// How long the first track that is ready waits for the others. One program may feed them all
    /// and be blocked on the first, so the wait has to end. Default 1 s.
    pub start_timeout: Duration,
    /// How many bytes a track of a clip holds, sent or not, before [`Playout::has_room`] is false.
    /// It always has room for four payloads. Default 64 MiB.
    pub max_track_bytes: usize,
    /// How many payloads any track holds. Default 1024.
    pub max_track_payloads: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            live: false,
            stale_after: Duration::from_millis(200),
            start_timeout: Duration::from_secs(1),
            max_track_bytes: 64 << 20,
            max_track_payloads: 1024,
        }
    }
}

/// Names a source of payloads. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId(pub usize);

/// A payload to play.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cue {
    /// What travels with it. The stamp and `max_latency_us` are filled in when it goes.
    pub metadata: Metadata,
    /// Its stream's format.
    pub format: Option<Arc<Format>>,
    /// Its place after the start. Without one, video and sound follow the track's last payload, and
    /// anything else goes as soon as it can, with its metadata as it is.
    pub position: Option<Duration>,
    /// Its bytes.
    pub data: Vec<u8>,
}

impl Cue {
    /// With no `position`.
    pub fn new(metadata: Metadata, format: Option<Arc<Format>>, data: Vec<u8>) -> Self {
        Self { metadata, format, position: None, data }
    }
}

impl fmt::Debug for Cue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cue")
            .field("metadata", &self.metadata)
            .field("format", &self.format)
            .field("position", &self.position)
            .field("data", &Len(&self.data))
            .finish()
    }
}

/// What [`Playout::poll`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send this now, and call [`Playout::sent`] when that has ended.
    Send {
        /// Where it came from.
        track: TrackId,
        /// The payload, stamped.
        cue: Cue,
    },
    /// A live payload went stale. Its buffer is free.
    Dropped {
        /// Where it came from.
        track: TrackId,
        /// The payload.
        cue: Cue,
    },
    /// There is nothing to do until the next call or this time.
    Wait(Option<Time>),
}

/// How a send ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Outcome {
    /// It went within its `max_latency_us`.
    OnTime,
    /// It went, but took longer.
    Late,
    /// The connection ended first. A clip's payload goes again after [`Playout::connected`].
    Interrupted,
    /// The transmitter dropped it as stale.
    Stale,
}

/// One track's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Payloads whose turn has come. One that went again counts once.
    pub played: u64,
    /// Those that the transmitter completed.
    pub completed: u64,
    /// Those of them that were late, counted from when they were due.
    pub late: u64,
    /// Live payloads that fell too far behind the clock.
    pub dropped_stale: u64,
    /// Payloads that a connection's end cut off, and that did not go again.
    pub dropped_interrupted: u64,
}

#[derive(Debug)]
struct InFlight {
    track: TrackId,
    /// As it was queued, but without its data.
    queued: Queued,
    since: Time,
    was_overdue: bool,
}

/// The schedule of one transmitter. See [the module](self).
#[derive(Debug)]
pub struct Playout {
    config: Config,
    tracks: Vec<Track>,
    in_flight: VecDeque<InFlight>,
    is_connected: bool,
    is_stopped: bool,
    start_by: Option<Time>,
    grid: Option<Grid>,
}

impl Playout {
    /// It has no tracks, and sends nothing before [`connected`](Self::connected).
    pub fn new(config: Config) -> Self {
        let (tracks, in_flight, is_connected, is_stopped, start_by, grid) = Default::default();
        Self { config, tracks, in_flight, is_connected, is_stopped, start_by, grid }
    }

    /// Adds a source. The first that has video at the start sets the frame grid. The other methods
    /// panic for an id that this has not given.
    pub fn add_track(&mut self) -> TrackId {
        self.tracks.push(Track::default());
        TrackId(self.tracks.len() - 1)
    }

    /// Whether to read the track's next payload. A live track has room whether or not it is being
    /// sent, so that its source is never held up.
    pub fn has_room(&self, now: Time, track: TrackId) -> bool {
        let (track, config) = (&self.tracks[track.0], &self.config);
        let held = track.queue.len() + track.in_flight;
        let last_if_live = self.grid.zip(track.queue.back()).filter(|_| config.live);
        !track.has_ended
            && match last_if_live.and_then(|(grid, last)| track.due(grid, last)) {
                Some(due) => {
                    due.since(now) < config.stale_after.saturating_mul(2)
                        && track.queue.len() < config.max_track_payloads
                }
                None if config.live && track.queue.is_empty() => true,
                None => {
                    held < 4
                        || held < config.max_track_payloads && track.bytes < config.max_track_bytes
                }
            }
    }

    /// Takes a track's next payload, which its source has given at `now`.
    pub fn push(&mut self, now: Time, track: TrackId, cue: Cue) {
        if !self.is_stopped {
            self.tracks[track.0].push(cue);
            if let Some(grid) = self.grid.filter(|_| self.config.live) {
                live::follow_clock(&mut self.tracks, track.0, grid, now, self.config.stale_after);
            }
        }
    }

    /// The track's source has no more.
    pub fn end(&mut self, track: TrackId) {
        self.tracks[track.0].has_ended = true;
    }

    /// Ends every track here. Only the sends under way are still finished.
    pub fn stop(&mut self) {
        self.is_stopped = true;
        for track in &mut self.tracks {
            track.has_ended = true;
            let interrupted = track.queue.drain(..).filter(|it| it.has_played).count();
            track.stats.dropped_interrupted += interrupted as u64;
        }
    }

    /// The connection is up. Call it for each `Event::Up`, and once in plain UDP mode.
    pub fn connected(&mut self) {
        self.is_connected = true;
    }

    /// The connection has ended.
    pub fn disconnected(&mut self) {
        self.is_connected = false;
    }

    /// The oldest send under way has ended. It gives the buffer back, unless that is to go again.
    ///
    /// # Panics
    ///
    /// If no send is under way.
    pub fn sent(&mut self, data: Vec<u8>, outcome: Outcome) -> Option<(TrackId, Vec<u8>)> {
        let InFlight { track: id, mut queued, was_overdue, .. } =
            self.in_flight.pop_front().expect("each `Step::Send` has one outcome");
        let track = &mut self.tracks[id.0];
        track.in_flight -= 1;
        self.is_connected &= outcome != Outcome::Interrupted;
        match outcome {
            Outcome::Interrupted if !self.config.live && !self.is_stopped => {
                queued.cue.data = data;
                let place = track.queue.partition_point(|it| it.number < queued.number);
                track.queue.insert(place, queued);
                return None;
            }
            Outcome::Interrupted => track.stats.dropped_interrupted += 1,
            Outcome::Stale => track.stats.dropped_stale += 1,
            Outcome::OnTime | Outcome::Late => {
                track.stats.completed += 1;
                track.stats.late += u64::from(was_overdue || outcome == Outcome::Late);
            }
        }
        track.bytes -= queued.length;
        Some((id, data))
    }

    /// The next thing to do. `tai` is `now` on the TAI clock, and is read only at the start.
    pub fn poll(&mut self, now: Time, tai: Timestamp) -> Step {
        let Some(grid) = self.grid.or_else(|| self.start(now, tai)) else {
            return Step::Wait(self.start_by.filter(|&time| now < time));
        };
        let Config { live, stale_after, .. } = self.config;
        let heads = self.tracks.iter().zip(0..).filter_map(|(track, index)| {
            Some((track.due(grid, track.queue.front()?), TrackId(index)))
        });
        let Some((due, id)) = heads.min() else { return Step::Wait(None) };
        let track = &mut self.tracks[id.0];
        let stale_at = due.filter(|_| live).map(|due| due + stale_after);
        if stale_at.is_some_and(|time| time <= now || track.head_is_overtaken(grid)) {
            let queued = track.take_head();
            track.bytes -= queued.length;
            track.stats.dropped_stale += 1;
            return Step::Dropped { track: id, cue: queued.cue };
        }
        // Live payloads that pile up in a stalled transmitter would take memory without end.
        let is_stalled =
            |oldest: &InFlight| now.since(oldest.since) > stale_after.saturating_mul(5);
        if !self.is_connected || live && self.in_flight.front().is_some_and(is_stalled) {
            return Step::Wait(stale_at);
        }
        if due.is_some_and(|due| now < due) {
            return Step::Wait(due);
        }

        let mut queued = track.take_head();
        let data = mem::take(&mut queued.cue.data);
        let mut cue = Cue { data, ..queued.cue.clone() };
        if let Some((due, stamp)) = due.zip(track.stamp(grid, &queued)) {
            cue.metadata.set_timestamp(stamp);
            // Sound that queues behind a frame is not late until that frame is.
            cue.metadata.allow(queued.duration.max(grid.period()), now.since(due));
            track.played_until = Timestamp(stamp.0.saturating_add(queued.duration / 2));
        }
        track.in_flight += 1;
        let was_overdue = cue.metadata.max_latency_us == OVERDUE_US;
        self.in_flight.push_back(InFlight { track: id, queued, since: now, was_overdue });
        Step::Send { track: id, cue }
    }

    /// Whether every track has ended, and nothing of it is queued or under way.
    pub fn is_done(&self) -> bool {
        self.in_flight.is_empty()
            && self.tracks.iter().all(|it| it.has_ended && it.queue.is_empty())
    }

    /// A track's counts since the start.
    pub fn stats(&self, track: TrackId) -> Stats {
        self.tracks[track.0].stats
    }

    /// A live source does not wait for a connection.
    fn start(&mut self, now: Time, tai: Timestamp) -> Option<Grid> {
        let mut heads = self.tracks.iter().filter_map(|track| track.queue.front()).peekable();
        heads.peek().filter(|_| self.is_connected || self.config.live)?;
        let start_by = *self.start_by.get_or_insert(now + self.config.start_timeout);
        if now < start_by && self.tracks.iter().any(|it| it.queue.is_empty() && !it.has_ended) {
            return None;
        }
        let video_rate = |queued: &Queued| match queued.cue.format.as_deref() {
            Some(Format::Video(video)) => Some(video.rate),
            _ => None,
        };
        self.grid = Some(Grid::new(heads.find_map(video_rate).unwrap_or(SOUND_GRID), now, tai));
        self.grid
    }
}
