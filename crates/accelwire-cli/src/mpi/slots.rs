//! Gives each mark on a track of the trace a time of its own.
//!
//! Perfetto ties an arrow to the slice that encloses its time. Many messages share a time stamp, as
//! when one packet holds several, so each later mark moves on by a few nanoseconds.

use std::collections::BTreeMap;

/// A mark and the space after it, in nanoseconds.
pub const SLOT_NS: u64 = 4;

/// How many runs of marks are remembered.
const REMEMBERED: usize = 4096;
/// A send that began before all of them takes its turn among this many slots, in the second half of
/// its microsecond. Other marks keep to the start of one.
const LATE_SLOTS: u64 = 120;

#[derive(Default)]
pub struct Slots {
    /// The start and end of each run of taken slots.
    runs: BTreeMap<u64, u64>,
    forgotten_until: u64,
    late: u64,
}

impl Slots {
    /// Takes the first free slot at or after `wanted`, and gives its time.
    pub fn take(&mut self, wanted: u64) -> u64 {
        if wanted < self.forgotten_until {
            self.late += 1;
            return wanted.saturating_add(500 + self.late % LATE_SLOTS * SLOT_NS);
        }
        let (mut start, mut time) = (wanted, wanted);
        while let Some((&first, &end)) = self.runs.range(..time.saturating_add(SLOT_NS)).next_back()
            && end > time
        {
            self.runs.remove(&first);
            (start, time) = (start.min(first), end);
        }
        self.runs.insert(start, time.saturating_add(SLOT_NS));
        if self.runs.len() > REMEMBERED
            && let Some((_, end)) = self.runs.pop_first()
        {
            self.forgotten_until = end;
        }
        time
    }

    /// The end of the last slot.
    pub fn end(&self) -> u64 {
        self.runs.last_key_value().map_or(0, |(_, &end)| end)
    }
}
