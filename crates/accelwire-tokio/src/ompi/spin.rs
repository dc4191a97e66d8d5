//! When a request's future asks to be polled again at once, instead of letting the runtime sleep.
//!
//! Waking a sleeping thread takes longer than a round trip, so this pays when the answer comes
//! soon. One poll looks at the sockets a few times, and other tasks run between the polls. As in the
//! blocking endpoint, each spin that finds nothing doubles the number of waits that go without.

use std::iter;
use std::time::{Duration, Instant};

use accelwire_core::ompi::endpoint::Request;
use accelwire_os::Backoff;

/// This many take about 10 µs, which is about what a turn of the runtime costs another socket.
const MOST_LOOKS_PER_POLL: u32 = 8;

#[derive(Debug)]
pub(super) struct Spin {
    timeout: Duration,
    /// One future spins at a time, since it makes progress for all. This is its request and start.
    current: Option<(Request, Instant)>,
    backoff: Backoff,
    looks_per_poll: u32,
    has_paid: bool,
}

impl Spin {
    pub(super) fn new(timeout: Duration) -> Self {
        let backoff = Backoff::default();
        Self { timeout, current: None, backoff, looks_per_poll: 0, has_paid: false }
    }

    /// Calls `look` until it finds the end of `request`, or it is time to let other tasks run.
    pub(super) fn run<T>(
        &mut self,
        request: Request,
        look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        self.has_paid = false;
        if !self.goes_on(request) {
            return None;
        }
        self.looks_per_poll = (2 * self.looks_per_poll).clamp(1, MOST_LOOKS_PER_POLL);
        let found = iter::repeat_with(look).take(self.looks_per_poll as usize).flatten().next()?;
        self.end(true);
        self.has_paid = true;
        Some(found)
    }

    /// Whether the latest spin found its answer, which must then have come from another thread.
    pub(super) fn pays(&self) -> bool {
        self.has_paid
    }

    /// Whether the future of `request` should be polled again at once.
    pub(super) fn is_for(&self, request: Request) -> bool {
        self.current.is_some_and(|(spinning, _)| spinning == request)
    }

    fn goes_on(&mut self, request: Request) -> bool {
        match self.current {
            Some((spinning, start)) if start.elapsed() < self.timeout => {
                return spinning == request;
            }
            Some(_) => self.end(false),
            None if self.timeout.is_zero() || !self.backoff.may_spin() => {}
            None => self.current = Some((request, Instant::now())),
        }
        self.current.is_some()
    }

    fn end(&mut self, found: bool) {
        self.current = None;
        self.backoff.ended(found);
    }

    /// `request` has ended between two polls, or was abandoned. Its peer may be another task on this
    /// thread, which more looks would only hold up.
    #[inline]
    pub(super) fn stop(&mut self, request: Request) {
        if self.is_for(request) {
            self.end(true);
            self.looks_per_poll /= 8;
        }
    }
}
