//! When a request's future asks to be polled again at once, instead of letting the runtime sleep.
//!
//! Waking a sleeping thread takes longer than a round trip, so this pays when the answer comes
//! soon. Other tasks still run between the polls. As in the blocking endpoint, each spin that finds
//! nothing doubles the number of waits that go without.

use std::time::{Duration, Instant};

use accelwire_core::ompi::endpoint::Request;

const MOST_SKIPPED: u32 = 255;

#[derive(Debug)]
pub(super) struct Spin {
    timeout: Duration,
    /// One future spins at a time, since it makes progress for all. This is its request and start.
    current: Option<(Request, Instant)>,
    penalty: u32,
    skips_left: u32,
}

impl Spin {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, current: None, penalty: 0, skips_left: 0 }
    }

    /// Whether the future of `request`, which has not ended, should look again.
    pub(super) fn goes_on(&mut self, request: Request) -> bool {
        match self.current {
            Some((spinning, start)) if start.elapsed() < self.timeout => {
                return spinning == request;
            }
            Some(_) => {
                (self.current, self.skips_left) = (None, self.penalty);
                self.penalty = (2 * self.penalty + 1).min(MOST_SKIPPED);
            }
            None if self.skips_left > 0 => self.skips_left -= 1,
            None if self.timeout.is_zero() => {}
            None => self.current = Some((request, Instant::now())),
        }
        self.current.is_some()
    }

    /// `request` has ended, or was abandoned.
    pub(super) fn stop(&mut self, request: Request) {
        if self.current.take_if(|(spinning, _)| *spinning == request).is_some() {
            self.penalty /= 2;
        }
    }
}
