//! Watches whether one direction's bytes get through: retransmissions, holes and a zero window.

use std::ops::Range;
use std::time::Duration;

use accelwire_core::Time;

/// A copy that comes sooner than this is the same packet, seen on another interface or host. Linux
/// waits at least 200 ms before it retransmits on a timeout.
const SOONEST_RETRANSMISSION: Duration = Duration::from_millis(150);

/// Positions are those of a `Half`.
#[derive(Clone, Default)]
pub(crate) struct Delivery {
    /// When it last sent new data.
    pub last_data: Time,
    /// Since when its oldest unacknowledged byte has waited.
    pub waiting_since: Time,
    /// How often that byte has been sent again, and in how long a segment.
    pub repeats: u32,
    pub repeated_len: u64,
    last_repeat: Time,
    /// The longest segment that is known to have arrived, and a longer one that is on its way.
    pub longest_delivered: u64,
    longer: Range<u64>,
    /// The receiver's latest acknowledgement, and since when its window has been zero.
    pub last_acknowledgement: Time,
    pub window_zero_since: Option<Time>,
    /// A position beyond which a segment was seen, with none seen at it, and when.
    pub hole: Option<(u64, Time)>,
}

impl Delivery {
    /// The segment `range` passes, when all before `sent` had been sent and `acknowledged` had come.
    #[inline]
    pub(super) fn note_data(&mut self, range: Range<u64>, sent: u64, acknowledged: u64, now: Time) {
        if range.end > sent {
            self.last_data = now;
            if acknowledged >= sent {
                self.waiting_since = now;
            }
            if range.end - range.start > self.longest_delivered && self.longer.is_empty() {
                self.longer = range;
            }
        } else if range.contains(&acknowledged)
            && now.since(self.last_repeat.max(self.waiting_since)) >= SOONEST_RETRANSMISSION
        {
            (self.repeats, self.last_repeat) = (self.repeats.saturating_add(1), now);
            self.repeated_len = range.end - range.start;
        }
    }

    /// The receiver acknowledges `position`, where it had acknowledged `before`.
    #[inline]
    pub(super) fn note_acknowledgement(
        &mut self,
        position: u64,
        before: u64,
        is_full: bool,
        now: Time,
    ) {
        if position < before {
            return;
        }
        self.last_acknowledgement = now;
        if position > before {
            (self.waiting_since, self.repeats, self.window_zero_since) = (now, 0, None);
            if !self.longer.is_empty() {
                let arrived = position.min(self.longer.end).saturating_sub(self.longer.start);
                self.longest_delivered = self.longest_delivered.max(arrived);
                if position >= self.longer.end {
                    self.longer = 0..0;
                }
            }
        }
        self.window_zero_since = is_full.then(|| self.window_zero_since.unwrap_or(now));
    }

    /// A segment begins beyond `next`, the first byte that has not been seen.
    pub(super) fn note_hole(&mut self, next: u64, now: Time) {
        if self.hole.is_none_or(|(known, _)| known != next) {
            self.hole = Some((next, now));
        }
    }
}
