//! The clock from which adapters tell their machines the time.

use std::time::{Duration, Instant};

use accelwire_core::Time;

/// A monotonic clock that starts at `Time(0)`.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Instant,
}

impl Clock {
    /// Starts a clock.
    pub fn new() -> Self {
        Self { origin: Instant::now() }
    }

    /// The time to give to a machine's `poll`.
    #[inline]
    pub fn now(&self) -> Time {
        Time(0) + self.origin.elapsed()
    }

    /// How long until `deadline`, or zero if it has passed.
    pub fn until(&self, deadline: Time) -> Duration {
        deadline.since(self.now())
    }

    /// The deadline for a timeout that starts now. `None` means "never" in both.
    #[inline]
    pub fn after(&self, timeout: Option<Duration>) -> Option<Time> {
        timeout.map(|timeout| self.now() + timeout)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

/// The sooner of two deadlines, where `None` means "never".
#[inline]
pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}
