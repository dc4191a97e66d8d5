//! Byte ranges that may arrive in any order.

use alloc::collections::BTreeMap;
use core::ops::Range;

/// Which bytes of a message have arrived. Data that comes in order allocates nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges {
    prefix: u64,
    /// Start to end of each run beyond the prefix. Runs that touch are merged.
    islands: BTreeMap<u64, u64>,
}

/// Some of a range had arrived before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Overlap;

impl Ranges {
    /// Everything below this offset has arrived.
    #[inline]
    pub(crate) fn prefix(&self) -> u64 {
        self.prefix
    }

    /// How many separate runs lie beyond the prefix. The peer decides, so callers limit it.
    pub(crate) fn islands(&self) -> usize {
        self.islands.len()
    }

    /// Adds `range`, or changes nothing if it overlaps.
    pub(crate) fn insert(&mut self, range: Range<u64>) -> Result<(), Overlap> {
        if range.is_empty() {
            return Ok(());
        }
        let before = self.islands.range(..range.end).next_back().map(|(&start, &end)| start..end);
        if range.start < before.as_ref().map_or(self.prefix, |run| run.end) {
            return Err(Overlap);
        }
        let end = self.islands.remove(&range.end).unwrap_or(range.end);
        match before {
            None if range.start == self.prefix => self.prefix = end,
            Some(run) if run.end == range.start => _ = self.islands.insert(run.start, end),
            _ => _ = self.islands.insert(range.start, end),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_bitmap() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut ranges, mut seen) = (Ranges::default(), [false; 40]);
            for _ in 0..40 {
                let start = rng.usize(..32);
                let end = start + rng.usize(..6);
                let overlaps = seen[start..end].contains(&true);
                assert_eq!(ranges.insert(start as u64..end as u64).is_err(), overlaps);
                if !overlaps {
                    seen[start..end].fill(true);
                }
                assert_eq!(ranges.prefix(), seen.iter().take_while(|&&s| s).count() as u64);
                assert_eq!(ranges.islands(), seen.windows(2).filter(|w| !w[0] && w[1]).count());
            }
        }
    }
}
