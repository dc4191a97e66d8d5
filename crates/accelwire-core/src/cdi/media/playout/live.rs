//! Keeps a live track on the clock, by moving it along the grid in whole frames.
//!
//! A source that was silent has either paused or been held up, and only what follows tells which.
//! So the track moves forward at once, and moves back if a backlog then comes faster than the clock.

use core::time::Duration;

use super::track::{Grid, Track};
use crate::Time;

/// A source that stays behind or ahead for this long has a clock that differs from ours.
const DRIFT_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Drift {
    Behind,
    Ahead,
}

/// Looks at the payload that `tracks[index]` has just been given.
pub(super) fn follow_clock(
    tracks: &mut [Track],
    index: usize,
    grid: Grid,
    now: Time,
    stale_after: Duration,
) {
    let track = &mut tracks[index];
    let Some(due) = track.queue.back().and_then(|last| track.due(grid, last)) else { return };
    let (behind, ahead) = (now.since(due), due.since(now));
    let frames = |time| i64::try_from(grid.rate.count_covering(time)).unwrap_or(i64::MAX);

    // A file fills its queue to twice `stale_after`, and a fast camera only creeps up to that.
    let creeps_ahead = stale_after < ahead && ahead < stale_after.saturating_mul(2);
    let drift = (behind > grid.period()).then_some(Drift::Behind);
    let drift = drift.or(creeps_ahead.then_some(Drift::Ahead));
    let earlier = track.drift.filter(|&(earlier, _)| Some(earlier) == drift);
    track.drift = earlier.or(drift.map(|drift| (drift, now)));
    let lasting = track.drift.take_if(|(_, since)| now.since(*since) >= DRIFT_AFTER);
    let lasting = lasting.map(|(drift, _)| drift);

    let owed = track.shift.saturating_sub(track.least_shift);
    if behind >= stale_after || lasting == Some(Drift::Behind) {
        let (old, needed) = (track.shift, track.shift.saturating_add(frames(behind)));
        // Tracks that paused together move by the same amount, and so stay in sync.
        let near = frames(stale_after).unsigned_abs();
        let paused_too = |it: &Track| it.shift > old && it.shift.abs_diff(needed) <= near;
        let shift = tracks.iter().filter(|it| paused_too(it)).fold(needed, |a, it| a.max(it.shift));
        tracks.iter_mut().filter(|it| paused_too(it)).for_each(|it| it.shift = shift);
        (tracks[index].shift, tracks[index].drift) = (shift, None);
    } else if owed > 0 && ahead >= grid.rate.duration_of(owed.unsigned_abs()) {
        track.shift = track.least_shift;
    } else if owed > 0 && ahead >= stale_after.max(grid.period()) {
        track.shift -= (frames(ahead) - 1).clamp(1, owed);
    } else if lasting == Some(Drift::Ahead) && ahead > grid.period() {
        track.shift -= 1;
        track.least_shift = track.least_shift.min(track.shift);
    }
}
