use crate::armnn::wire::Guid;
use crate::support::Ranges;

/// With more gaps than this, the old ones are taken as final.
const MAX_OPEN_GAPS: usize = 1024;

/// Finds lost packets. Every entity, event and relationship takes its GUID from one counter, so a
/// number that never arrives was in a packet that the device dropped.
#[derive(Debug)]
pub(super) struct Gaps {
    seen: Ranges,
    next: u64,
    jump_expected: bool,
    pub(super) missing: u64,
}

impl Gaps {
    pub(super) fn new() -> Self {
        Self { seen: Ranges::default(), next: 0, jump_expected: true, missing: 0 }
    }

    /// Building a network uses up GUIDs, and so does running one while the timeline is off.
    pub(super) fn expect_jump(&mut self) {
        self.jump_expected = true;
    }

    pub(super) fn note(&mut self, guid: Guid) {
        if guid.is_static() {
            return;
        }
        let Guid(number) = guid;
        let from = if self.jump_expected { number.min(self.next) } else { number };
        let is_new = self.seen.insert(from..number + 1).is_ok();
        if number >= self.next {
            self.missing += from - self.next;
            (self.next, self.jump_expected) = (number + 1, false);
        } else if is_new {
            self.missing -= 1;
        }
        if self.seen.islands() > MAX_OPEN_GAPS {
            self.seen = Ranges::default();
            _ = self.seen.insert(0..self.next);
        }
    }
}
