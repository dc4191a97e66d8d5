//! What lies where in our own segment, and which of its fragments are free.
//!
//! | From | Holds |
//! |---|---|
//! | 0 | The FIFO, as Open MPI has it |
//! | 128 | The words that only our ranks know: sleep, help and offers |
//! | 4,096 | A goodbye for each rank, so that leaving never waits for room |
//! | Then | Fast boxes, and fragments of three sizes |

use alloc::vec;
use alloc::vec::Vec;

use super::Config;
use super::fifo::BODY;

/// What the owner sleeps for, if it does.
pub(super) const SLEEP: u32 = 128;
/// Who copies the second half of the message that the owner is fetching.
pub(super) const HELP: u32 = 256;
/// A word for each buffer that the owner lets another rank read.
pub(super) const OFFERS: u32 = 2048;
pub(super) const OFFER_COUNT: u32 = 256;
pub(super) const GOODBYES: u32 = 4096;

/// Between two of our ranks. A message of 8,000 bytes still fits.
pub(super) const OUR_BOX_LEN: u32 = 32 << 10;

const CACHE_LINE: u32 = 64;
const MAX_BOX_BYTES: u64 = 256 << 20;
const MAX_PRIVATE_BYTES: u64 = 2 << 30;

pub(super) struct Layout {
    pub len: u32,
    /// Where the boxes start and end.
    boxes: [u32; 2],
    /// Shortest first. The first fragments of the last are the neighbours' own, in order.
    classes: [Class; 3],
    private: u32,
}

#[derive(Clone, Copy)]
struct Class {
    start: u32,
    len: u32,
    count: u32,
}

pub(super) struct Pool {
    layout: Layout,
    /// The fragment that came back last is on top, as it may still be in the cache.
    free: [Vec<u32>; 3],
    /// Which neighbour has each fragment.
    holders: [Vec<Option<u32>>; 3],
}

impl Layout {
    pub(super) fn new(config: &Config, ranks: usize) -> Self {
        let ranks = ranks.min(1 << 16) as u32;
        let box_len = config.real_box_len().map_or(0, |len| len.max(OUR_BOX_LEN) + CACHE_LINE);
        let box_bytes =
            u64::from(config.fbox_max.min(ranks.saturating_sub(1))) * u64::from(box_len);
        let first_box = GOODBYES + ranks * CACHE_LINE;
        let mut end = first_box + box_bytes.min(MAX_BOX_BYTES) as u32;
        let boxes = [first_box, end];

        let [eager, piece] = config.limits();
        let largest = (BODY + eager.max(piece).max(8 << 10) as u32).next_multiple_of(CACHE_LINE);
        let private = ranks.min((MAX_PRIVATE_BYTES / u64::from(largest)) as u32);
        let sixteenth = config.segment_size.min(1 << 30) as u32 / 16;
        let classes =
            [(512, 1, 0), (4352, 3, 0), (largest, 12, private)].map(|(len, share, more)| {
                let (start, count) =
                    (end.next_multiple_of(CACHE_LINE), share * sixteenth / len + more);
                end = start + len * count;
                Class { start, len, count }
            });
        Self { len: end, boxes, classes, private }
    }
}

pub(super) fn goodbye(to: u32) -> u32 {
    GOODBYES + to * CACHE_LINE
}

impl Pool {
    pub(super) fn new(layout: Layout) -> Self {
        let shared = |class: usize| if class == 2 { layout.private } else { 0 };
        let free = [0, 1, 2].map(|n| (shared(n)..layout.classes[n].count).rev().collect());
        let holders = layout.classes.map(|class| vec![None; class.count as usize]);
        Self { layout, free, holders }
    }

    /// The offset of a box that has never been used, so is all zeros.
    pub(super) fn take_box(&mut self, len: u32) -> Option<u32> {
        let [start, end] = self.layout.boxes;
        let next = (start + len).next_multiple_of(CACHE_LINE);
        (next <= end).then(|| self.layout.boxes[0] = next).map(|()| start)
    }

    /// The offset of a fragment for the neighbour `to`, with room for `body_len` bytes.
    #[inline]
    pub(super) fn take(&mut self, to: u32, body_len: usize) -> Option<u32> {
        let classes = &self.layout.classes;
        let fits = |&class: &usize| body_len <= (classes[class].len - BODY) as usize;
        let shared = (0..3).filter(fits).find_map(|class| Some((class, self.free[class].pop()?)));
        let (class, index) = shared.or_else(|| {
            let is_free = to < self.layout.private && self.holders[2][to as usize].is_none();
            (is_free && fits(&2)).then_some((2, to))
        })?;
        self.holders[class][index as usize] = Some(to);
        Some(classes[class].start + index * classes[class].len)
    }

    /// Frees a fragment and says who had it, or `None` if nobody did.
    #[inline]
    pub(super) fn give_back(&mut self, offset: u32) -> Option<u32> {
        let class = self.layout.classes.iter().rposition(|class| class.start <= offset)?;
        let Class { start, len, .. } = self.layout.classes[class];
        let index = Some((offset - start) / len).filter(|index| start + index * len == offset)?;
        let holder = self.holders[class].get_mut(index as usize)?.take()?;
        if class < 2 || index >= self.layout.private {
            self.free[class].push(index);
        }
        Some(holder)
    }

    /// The fragments that a neighbour has not returned.
    pub(super) fn held_by(&self, holder: u32) -> impl Iterator<Item = u32> {
        self.layout.classes.iter().zip(&self.holders).flat_map(move |(class, holders)| {
            let held = (0..).zip(holders).filter(move |(_, other)| **other == Some(holder));
            held.map(|(index, _)| class.start + index * class.len)
        })
    }
}
