//! Statistics of a series of durations.

use alloc::vec::Vec;
use core::fmt;

/// The durations of something that ran many times. It keeps them all, at 8 bytes each.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Times {
    in_order: Vec<u64>,
    /// Where in `in_order` each recording but the first starts.
    starts: Vec<usize>,
}

impl Times {
    /// Takes nanoseconds, in the order in which they were measured.
    pub fn new(in_order: Vec<u64>) -> Self {
        Self { in_order, starts: Vec::new() }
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
        let rank = (self.count() as u64 * u64::from(percent)).div_ceil(100) as usize;
        let index = rank.saturating_sub(1).min(self.count().checked_sub(1)?);
        Some(*self.in_order.clone().select_nth_unstable(index).1)
    }

    /// The nanoseconds, in the order in which they were measured.
    pub fn as_slice(&self) -> &[u64] {
        &self.in_order
    }

    /// The durations from each recording.
    pub(in crate::armnn) fn by_recording(&self) -> impl Iterator<Item = &[u64]> {
        let starts = self.starts.iter().copied();
        let bounds = [0].into_iter().chain(starts.clone()).zip(starts.chain([self.count()]));
        bounds.map(|(start, end)| &self.in_order[start..end])
    }

    pub(super) fn push(&mut self, nanoseconds: Option<u64>) {
        self.in_order.extend(nanoseconds);
    }

    /// Adds those of one later load.
    pub(super) fn append(&mut self, load: Self, is_next_recording: bool) {
        self.starts.extend(is_next_recording.then_some(self.count()));
        self.in_order.extend(load.in_order);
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
