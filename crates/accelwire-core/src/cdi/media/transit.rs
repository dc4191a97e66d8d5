//! Relates a sender's stamps to the receiver's clock, which need not agree with it.

use core::time::Duration;

use super::Timestamp;
use crate::Time;

/// Two free-running clocks are taken to drift apart by no more than one part in this many.
const DRIFT: u32 = 5_000;

/// The least that arrival has been after stamp: the clocks' offset plus the quickest trip.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transit {
    least_nanos: i128,
    measured: Time,
}

impl Transit {
    pub(super) fn new(now: Time, stamp: Timestamp) -> Self {
        Self { least_nanos: i128::from(now.0) - stamp.nanos(), measured: now }
    }

    /// Takes note of an arrival, and gives how much longer it took than the quickest.
    pub(super) fn observe(&mut self, now: Time, stamp: Timestamp) -> Duration {
        let drift = (now.since(self.measured) / DRIFT).as_nanos() as i128;
        let least_nanos = Self::new(now, stamp).least_nanos.min(self.least_nanos + drift);
        *self = Self { least_nanos, measured: now };
        now.since(self.expected(stamp))
    }

    /// When a payload with this stamp comes, at the quickest.
    pub(super) fn expected(&self, stamp: Timestamp) -> Time {
        Time((stamp.nanos() + self.least_nanos).clamp(0, u64::MAX.into()) as u64)
    }
}
