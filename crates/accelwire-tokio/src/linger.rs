//! How long a close may go on once nobody waits for it, like `SO_LINGER`.

use std::fmt::Display;

use accelwire_os::{LINGER, Wake};
use tokio::time::Instant;

use crate::background::Turn;

#[derive(Debug, Default)]
pub(crate) struct Linger {
    deadline: Option<Instant>,
}

impl Linger {
    pub(crate) fn start(&mut self) {
        self.deadline.get_or_insert_with(|| Instant::now() + LINGER);
    }

    pub(crate) fn has_started(&self) -> bool {
        self.deadline.is_some()
    }

    /// Waits as `wake` says, or gives the close up and logs the `reason` for the delay.
    pub(crate) fn limit<D: Display>(&self, wake: Wake, reason: impl FnOnce() -> D) -> Turn {
        let Some(deadline) = self.deadline else { return Turn::Wait(wake) };
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            log::warn!("a dropped handle gave up closing after {LINGER:?}: {}", reason());
            return Turn::Done;
        }
        Turn::Wait(Wake::new(wake.writable, Some(wake.timeout.map_or(left, |t| t.min(left)))))
    }
}
