//! One source's queue, and where its payloads lie on the frame grid.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::live::Drift;
use super::{Cue, Stats};
use crate::Time;
use crate::cdi::media::{Rate, Timestamp};

/// The frame grid, with the point at which the tracks started.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub(super) rate: Rate,
    first_frame: u64,
    /// One instant on both clocks.
    clock: (Time, Timestamp),
}

impl Grid {
    pub(super) fn new(rate: Rate, now: Time, tai: Timestamp) -> Self {
        Self { rate, first_frame: rate.count_covering(tai.0), clock: (now, tai) }
    }

    pub(super) fn period(self) -> Duration {
        self.rate.duration_of(1)
    }
}

#[derive(Debug)]
pub(super) struct Queued {
    pub(super) cue: Cue,
    pub(super) number: u64,
    pub(super) length: usize,
    pub(super) duration: Duration,
    pub(super) has_played: bool,
    place: Option<Place>,
}

/// So many frames or samples after an offset from the start. Kept apart, they are rounded once.
#[derive(Clone, Copy, Debug)]
struct Place {
    offset: Duration,
    units: Option<(Rate, u64)>,
}

impl Place {
    fn position(self) -> Duration {
        let run = self.units.map_or(Duration::ZERO, |(rate, units)| rate.duration_of(units));
        self.offset.saturating_add(run)
    }
}

#[derive(Debug, Default)]
pub(super) struct Track {
    pub(super) queue: VecDeque<Queued>,
    pub(super) in_flight: usize,
    /// Of the queue and of what is in flight.
    pub(super) bytes: usize,
    pub(super) has_ended: bool,
    pub(super) stats: Stats,
    /// Frames by which a live track has been moved to follow the clock.
    pub(super) shift: i64,
    /// The least that `shift` returns to when a source catches up.
    pub(super) least_shift: i64,
    pub(super) drift: Option<(Drift, Time)>,
    /// The middle of the last payload that was sent.
    pub(super) played_until: Timestamp,
    pushed: u64,
    next_place: Option<Place>,
}

impl Track {
    pub(super) fn push(&mut self, cue: Cue) {
        let length = cue.data.len();
        let timing = cue.format.as_ref().and_then(|format| format.timing(length));
        let from = |offset| Place { offset, units: timing.map(|(rate, _)| (rate, 0)) };
        let place = match (cue.position, timing, self.next_place) {
            (Some(position), ..) => Some(from(position)),
            (None, None, _) => None,
            (None, Some((rate, _)), Some(next @ Place { units: Some((same, _)), .. }))
                if rate == same =>
            {
                Some(next)
            }
            (None, Some(_), next) => Some(from(next.map_or(Duration::ZERO, Place::position))),
        };
        if let Some(Place { offset, units }) = place {
            let units = units.zip(timing).map(|((rate, before), (_, own))| (rate, before + own));
            self.next_place = Some(Place { offset, units });
        }
        let duration = timing.map_or(Duration::ZERO, |(rate, units)| rate.duration_of(units));
        let number = self.pushed;
        self.queue.push_back(Queued { cue, number, length, duration, has_played: false, place });
        self.bytes += length;
        self.pushed += 1;
    }

    /// The queue is not empty.
    pub(super) fn take_head(&mut self) -> Queued {
        let queued = self.queue.pop_front().expect("it was the earliest head");
        self.stats.played += u64::from(!queued.has_played);
        Queued { has_played: true, ..queued }
    }

    /// Whether the track has been moved back, so that its head lies before what has been sent.
    pub(super) fn head_is_overtaken(&self, grid: Grid) -> bool {
        let stamp = self.queue.front().and_then(|head| self.stamp(grid, head));
        stamp.is_some_and(|stamp| stamp < self.played_until)
    }

    pub(super) fn stamp(&self, grid: Grid, queued: &Queued) -> Option<Timestamp> {
        let (place, start) = (queued.place?, grid.first_frame.saturating_add_signed(self.shift));
        let (frames, rest) = match place.units {
            Some((rate, frames)) if rate == grid.rate => (frames, place.offset),
            _ => (0, place.position()),
        };
        Some(Timestamp(grid.rate.duration_of(start.saturating_add(frames)).saturating_add(rest)))
    }

    pub(super) fn due(&self, grid: Grid, queued: &Queued) -> Option<Time> {
        let (time, tai) = grid.clock;
        Some(time + self.stamp(grid, queued)?.0.saturating_sub(tai.0))
    }
}
