//! When a blocking call spins before it sleeps.
//!
//! Waking a sleeping thread takes longer than a round trip, so a short spin pays when the answer
//! comes soon. It is a loss when the peer is computing, or is waiting for this very core. Both show
//! as spins that find nothing, and each of those doubles the number of waits that go without.

use std::time::Duration;

/// One spin in this many waits costs next to nothing, and notices when spinning pays again.
const MOST_SKIPPED: u32 = 255;

#[derive(Debug)]
pub(super) struct Spin {
    timeout: Duration,
    /// How many waits are to go without a spin after the next failure.
    penalty: u32,
    skips_left: u32,
}

impl Spin {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, penalty: 0, skips_left: 0 }
    }

    /// How long the next wait should spin.
    #[inline]
    pub(super) fn allowance(&mut self) -> Duration {
        if self.skips_left == 0 {
            return self.timeout;
        }
        self.skips_left -= 1;
        Duration::ZERO
    }

    #[inline]
    pub(super) fn succeeded(&mut self) {
        self.penalty /= 2;
    }

    pub(super) fn ran_out(&mut self) {
        self.skips_left = self.penalty;
        self.penalty = (2 * self.penalty + 1).min(MOST_SKIPPED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fruitless_spins_become_rare_and_fruitful_ones_resume() {
        let mut spin = Spin::new(Duration::from_micros(100));
        let mut count_spins = |outcome: fn(&mut Spin)| {
            (0..10_000)
                .filter_map(|_| (!spin.allowance().is_zero()).then(|| outcome(&mut spin)))
                .count()
        };
        assert!(count_spins(Spin::ran_out) < 50);
        assert!(count_spins(Spin::succeeded) >= 10_000 - MOST_SKIPPED as usize);
    }
}
