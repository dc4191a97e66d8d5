//! Estimates how long a layer takes when nothing disturbs it, and how sure that is.
//!
//! Noise only adds time, so the estimate is the fastest execution. Where that is the true floor,
//! others lie close above it. Where the machine never left the layer alone, they are far apart, and
//! the floor is several such gaps lower.

use alloc::vec::Vec;
use core::iter::Sum;

use crate::armnn::summary::Times;

/// The gap is measured from the fastest execution to this one, counting from 1. The second is too
/// often close by chance, and later ones leave a short run on a busy machine without an answer.
const MIN_WITNESS: usize = 3;

/// A layer that outlasts the scheduler's time slice may be held up every time, and a few executions
/// by the same amount. So for each slice of its length, the next slower execution is the witness.
const TIME_SLICE_NS: u64 = 3_000_000;
const MAX_WITNESS: usize = 15;

/// The doubt grows with the square of the gap, and is twice the gap at this fraction.
const DOUBLING_GAP: f64 = 0.03;

/// A recording whose own doubt is a larger fraction than this says nothing of the machine's speed.
const MAX_SETTLED_DOUBT: f64 = 0.1;

/// The undisturbed time of a layer, or of several together.
#[derive(Clone, Copy, Default)]
pub(super) struct Floor {
    pub(super) fastest_ns: u64,
    /// The true one may be this low.
    pub(super) low_ns: u64,
    /// Or this high, in another run of the same program.
    pub(super) high_ns: u64,
}

impl Floor {
    pub(super) fn of(times: &Times) -> Self {
        let all = Self::of_run(times.as_slice());
        // A machine can be faster for a whole run. That shows if no other run comes as low.
        let runs = times.by_recording().map(Self::of_run);
        let mut others = Vec::from_iter(runs.filter(Self::is_settled));
        if let Some(best) = others.iter().position(|run| run.fastest_ns == all.fastest_ns) {
            others.swap_remove(best);
        }
        let runner_up_ns = others.iter().map(|run| run.low_ns).min().unwrap_or(0);
        Self { high_ns: all.fastest_ns.max(runner_up_ns), ..all }
    }

    fn of_run(durations: &[u64]) -> Self {
        let fastest_ns = durations.iter().copied().min().unwrap_or(0);
        let mut low_ns = 0;
        if durations.len() >= MIN_WITNESS && fastest_ns > 0 {
            let slices = (fastest_ns / TIME_SLICE_NS).min(MAX_WITNESS as u64) as usize;
            // The slowest is often the warm-up.
            let last = (durations.len() - 1).clamp(MIN_WITNESS, MAX_WITNESS);
            let witness = (MIN_WITNESS + slices).min(last);
            let witness_ns = *durations.to_vec().select_nth_unstable(witness - 1).1;
            let gap = (witness_ns - fastest_ns) as f64 / fastest_ns as f64;
            let factor = 1.0 + gap + gap * gap / DOUBLING_GAP;
            low_ns = fastest_ns.min((fastest_ns as f64 / factor) as u64);
        }
        Self { fastest_ns, low_ns, high_ns: fastest_ns }
    }

    fn is_settled(&self) -> bool {
        ((self.fastest_ns - self.low_ns) as f64) < MAX_SETTLED_DOUBT * self.fastest_ns as f64
    }
}

impl Sum for Floor {
    fn sum<I: Iterator<Item = Self>>(floors: I) -> Self {
        floors.fold(Self::default(), |sum, floor| Self {
            fastest_ns: sum.fastest_ns.saturating_add(floor.fastest_ns),
            low_ns: sum.low_ns.saturating_add(floor.low_ns),
            high_ns: sum.high_ns.saturating_add(floor.high_ns),
        })
    }
}
