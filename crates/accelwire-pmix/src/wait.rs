//! A wait for the job's other ranks, which is logged if it is long and ends at the timeout.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::Release;

use crate::Error;
use crate::launcher::Place;

/// When a wait is first logged. Each later report comes after twice as long.
const FIRST_REPORT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Wait {
    us: Rank,
    /// The MPI function that the others must reach.
    call: &'static str,
    start: Instant,
    next_report: Duration,
    timeout: Duration,
    newer_release: Option<Release>,
}

impl Wait {
    pub(crate) fn start(place: &Place, call: &'static str, timeout: Option<Duration>) -> Self {
        let timeout = timeout.unwrap_or(Duration::MAX);
        let newer_release = Some(place.site.release()).filter(|it| it.is_newer_than_known());
        let (us, start) = (place.name.rank, Instant::now());
        Self { us, call, start, next_report: FIRST_REPORT, timeout, newer_release }
    }

    /// The time until the timeout.
    pub(crate) fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }

    /// Call it after each look that has found `whom` missing. Gives the time until it is due again.
    pub(crate) fn check(&mut self, whom: Option<Rank>) -> Result<Duration, Error> {
        let Self { us, call, next_report, timeout, newer_release, .. } = *self;
        let waited = self.start.elapsed();
        if waited >= timeout {
            return Err(Error::TimedOut { call, waited: timeout, newer_release });
        }
        if waited >= next_report {
            let whom = whom.map_or("the other ranks".into(), |rank| format!("rank {rank}"));
            log::warn!("rank {us} has waited {}s for {whom} to reach {call}", waited.as_secs());
            self.next_report = waited.saturating_mul(2);
        }
        Ok(self.next_report.min(timeout).saturating_sub(waited))
    }

    /// Waits for the status of a fence.
    pub(crate) fn status(&mut self, fence: &Receiver<i32>) -> Result<i32, Error> {
        let mut pause = Duration::ZERO;
        loop {
            match fence.recv_timeout(pause) {
                Ok(status) => return Ok(status),
                Err(_) => pause = self.check(None)?,
            }
        }
    }
}
