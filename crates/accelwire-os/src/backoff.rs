//! When a wait should spin before it sleeps.

/// One spin in this many waits costs next to nothing, and notices when spinning pays again.
const MOST_SKIPPED: u32 = 255;

/// Leaves out spins while they find nothing: each failure doubles the number of waits that go
/// straight to sleep, and each success halves it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    /// How many waits are to go without a spin after the next failure.
    penalty: u32,
    skips_left: u32,
}

impl Backoff {
    /// Whether the wait that begins now should spin.
    #[inline]
    pub fn may_spin(&mut self) -> bool {
        let may_spin = self.skips_left == 0;
        self.skips_left = self.skips_left.saturating_sub(1);
        may_spin
    }

    /// Notes whether a spin `found` what it waited for.
    #[inline]
    pub fn ended(&mut self, found: bool) {
        if found {
            self.penalty /= 2;
        } else {
            self.skips_left = self.penalty;
            self.penalty = (2 * self.penalty + 1).min(MOST_SKIPPED);
        }
    }
}
