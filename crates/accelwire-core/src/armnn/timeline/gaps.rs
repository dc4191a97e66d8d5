//! Finds lost records, and tells why they were lost.
//!
//! Every entity, event and relationship takes its GUID from one counter in the application. A *gap*
//! is a run of numbers that never arrived.

use alloc::collections::BTreeMap;
use core::ops::Range;

use super::Loss;
use crate::armnn::wire::Guid;

/// With more gaps than this, the oldest is taken as final.
const MAX_OPEN_GAPS: usize = 1024;

#[derive(Debug)]
pub(super) struct Gaps {
    /// Start to end of each gap that a slower thread may still fill.
    open: BTreeMap<u64, u64>,
    next: u64,
    jump_expected: bool,
    pub(super) missing: u64,
    /// The number of gaps of each [`Shape`].
    counts: [u64; 3],
    rhythm: Rhythm,
}

#[derive(Clone, Copy)]
enum Shape {
    /// One GUID: the record for which there was no send buffer. A packet holds more.
    Single,
    /// A few pairs. Unloading a network uses two GUIDs, for records that Arm NN never sends.
    Unloads,
    Other,
}

/// Each inference of a network uses the same number of GUIDs. If packets were dropped, the
/// inferences still ran, and the next that arrives is in step. If they threw, it is out of step.
#[derive(Debug, Default)]
struct Rhythm {
    /// The last inference's GUID, and how many GUIDs were missing then.
    last: Option<(u64, u64)>,
    period: Option<u64>,
    /// Several networks or threads take turns, so steps mean nothing.
    is_irregular: bool,
    in_step: u64,
    out_of_step: u64,
}

impl Gaps {
    pub(super) fn new() -> Self {
        let (open, counts, rhythm) = Default::default();
        Self { open, next: 0, jump_expected: true, missing: 0, counts, rhythm }
    }

    /// Building a network uses up GUIDs, and so does running one while the timeline is off.
    pub(super) fn expect_jump(&mut self) {
        self.jump_expected = true;
        (self.rhythm.last, self.rhythm.period) = (None, None);
    }

    #[inline]
    pub(super) fn note(&mut self, guid: Guid) {
        if guid.is_static() {
            return;
        }
        let Guid(number) = guid;
        if number >= self.next {
            if number > self.next && !self.jump_expected {
                self.add(self.next..number);
            }
            (self.next, self.jump_expected) = (number + 1, false);
        } else if let Some(gap) = self.take(number) {
            self.add(gap.start..number);
            self.add(number + 1..gap.end);
        }
    }

    /// A network or layer got its GUID when it was built, so a gap around that is no loss.
    pub(super) fn excuse_gap_around(&mut self, guid: Guid) {
        self.take(guid.0);
    }

    pub(super) fn note_inference(&mut self, Guid(number): Guid) {
        let rhythm = &mut self.rhythm;
        let Some((last, missing)) = rhythm.last.replace((number, self.missing)) else { return };
        let step = number.saturating_sub(last);
        match rhythm.period {
            _ if missing == self.missing => {
                rhythm.is_irregular |= *rhythm.period.get_or_insert(step) != step;
            }
            Some(period) if step.is_multiple_of(period) => rhythm.in_step += 1,
            Some(_) => rhythm.out_of_step += 1,
            None => {}
        }
    }

    pub(super) fn loss(&self, networks: u64) -> Option<Loss> {
        let [single, unloads, other] = self.counts;
        // An unload leaves a gap only if another network runs after it.
        if single + other == 0 && unloads < networks.max(1) {
            return None;
        }
        let Rhythm { is_irregular, in_step, out_of_step, .. } = self.rhythm;
        Some(match () {
            () if !is_irregular && in_step > out_of_step => Loss::FullSocket,
            () if !is_irregular && out_of_step > in_step => Loss::NoSendBuffers,
            () if single > unloads + other => Loss::NoSendBuffers,
            () => Loss::Unexplained,
        })
    }

    fn add(&mut self, gap: Range<u64>) {
        if gap.is_empty() {
            return;
        }
        self.missing += gap.end - gap.start;
        self.counts[Shape::of(&gap) as usize] += 1;
        self.open.insert(gap.start, gap.end);
        if self.open.len() > MAX_OPEN_GAPS {
            self.open.pop_first();
        }
    }

    /// Removes the open gap that holds `number`.
    fn take(&mut self, number: u64) -> Option<Range<u64>> {
        let before = self.open.range(..=number).next_back().map(|(&start, &end)| start..end);
        let gap = before.filter(|gap| gap.contains(&number))?;
        self.open.remove(&gap.start);
        self.missing -= gap.end - gap.start;
        self.counts[Shape::of(&gap) as usize] -= 1;
        Some(gap)
    }
}

impl Shape {
    fn of(gap: &Range<u64>) -> Self {
        match gap.end - gap.start {
            1 => Self::Single,
            2 | 4 | 6 | 8 => Self::Unloads,
            _ => Self::Other,
        }
    }
}
