//! Statistics of a series of durations.

use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;

/// A series is cut into this many stretches, to see how far its median wanders.
const STRETCHES: usize = 10;

/// The range of fewer medians than this misses the true one too often: that of five does in 6%.
const MIN_STRETCHES: usize = 5;

/// From this many stretches on, the fastest and the slowest can be ignored at no greater risk.
const MIN_STRETCHES_TO_TRIM: usize = 8;

/// A stretch is an outlier if it lies this many median absolute deviations from the middle one,
/// which for a normal distribution is 3.4 standard deviations. So few values can make that
/// deviation tiny by chance, so it must also be off by a quarter.
const OUTLIER_DEVIATIONS: u64 = 5;

/// Of ten stretches, at most this many at each end are outliers. More are the machine's other speed.
const MAX_OUTLIERS: usize = 3;

/// The durations of something that ran many times. It keeps them all, at 8 bytes each.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Times {
    in_order: Vec<u64>,
}

impl Times {
    /// Takes nanoseconds, in the order in which they were measured.
    pub fn new(in_order: Vec<u64>) -> Self {
        Self { in_order }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.in_order.len()
    }

    /// Their sum.
    pub fn total_ns(&self) -> u64 {
        self.sum().try_into().unwrap_or(u64::MAX)
    }

    /// Their mean, rounded down.
    pub fn mean_ns(&self) -> Option<u64> {
        self.sum().checked_div(self.count() as u128).map(|mean| mean as u64)
    }

    /// Their 50th [percentile](Self::percentile_ns).
    pub fn median_ns(&self) -> Option<u64> {
        self.percentile_ns(50)
    }

    /// The shortest one that `percent` of them do not exceed (the nearest rank). 0 gives the
    /// minimum, and 100 or more the maximum. It takes time in proportion to their number.
    pub fn percentile_ns(&self, percent: u8) -> Option<u64> {
        percentile(&self.in_order, percent)
    }

    /// Where the median of a longer run would probably lie. `None` with fewer than five durations.
    ///
    /// The series is cut into ten stretches, and this is the range of their medians without the
    /// lowest and the highest, or without up to three at an end if they lie far out. Unlike an
    /// interval from single durations, it stays wide when the machine's speed drifts.
    pub fn median_range_ns(&self) -> Option<RangeInclusive<u64>> {
        let (count, stretches) = (self.count(), self.count().min(STRETCHES));
        if stretches < MIN_STRETCHES {
            return None;
        }
        let stretch = |n: usize| &self.in_order[n * count / stretches..(n + 1) * count / stretches];
        let mut medians: Vec<_> =
            (0..stretches).filter_map(|n| percentile(stretch(n), 50)).collect();
        medians.sort_unstable();
        let middle = medians[(stretches - 1) / 2];
        let deviations: Vec<_> = medians.iter().map(|median| median.abs_diff(middle)).collect();
        let limit = percentile(&deviations, 50)?.saturating_mul(OUTLIER_DEVIATIONS).max(middle / 4);
        let [low, high] =
            [&deviations[..stretches / 2], &deviations[stretches / 2..]].map(|half| {
                let outliers = half.iter().filter(|&&deviation| deviation > limit).count();
                let at_least = usize::from(stretches >= MIN_STRETCHES_TO_TRIM);
                outliers.clamp(at_least, stretches * MAX_OUTLIERS / STRETCHES)
            });
        Some(medians[low]..=medians[stretches - 1 - high])
    }

    /// The nanoseconds, in the order in which they were measured.
    pub fn as_slice(&self) -> &[u64] {
        &self.in_order
    }

    pub(super) fn into_vec(self) -> Vec<u64> {
        self.in_order
    }

    fn sum(&self) -> u128 {
        self.in_order.iter().map(|&nanoseconds| u128::from(nanoseconds)).sum()
    }
}

impl fmt::Debug for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Times");
        fields.field("count", &self.count()).field("mean_ns", &self.mean_ns()).finish()
    }
}

fn percentile(durations: &[u64], percent: u8) -> Option<u64> {
    let rank = (durations.len() as u64 * u64::from(percent)).div_ceil(100) as usize;
    let index = rank.saturating_sub(1).min(durations.len().checked_sub(1)?);
    Some(*durations.to_vec().select_nth_unstable(index).1)
}
