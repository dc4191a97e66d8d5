//! How much of one peer's unexpected messages we hold, and when that limit gives way.
//!
//! The protocol has no flow control, so the only way to slow a sender is to stop reading it. That
//! also holds up everything behind the unexpected message, for which the caller may be waiting. So
//! while the caller waits and takes none of what is held, the budget doubles at each check.

use core::time::Duration;

/// How often paused links are checked while a request is under way.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// A request for some other rank may depend on this peer too, but more often does not. So then it
/// takes this many checks in which no request at all has ended.
const CHECKS_FOR_OTHER_RANKS: u32 = 50;

/// So that a small budget need not double many times.
const LEAST_OVERDRAFT: u64 = 1 << 20;

pub(super) struct Budget {
    limit: u64,
    held: u64,
    /// How much more is let in whatever the limits say. It is not refilled, so a backlog shrinks
    /// back to the limit.
    overdraft: u64,
    /// The caller has taken one of the peer's messages since the last check.
    is_relieved: bool,
    stalled_checks: u32,
}

/// What the caller has been waiting for since the last check.
#[derive(Clone, Copy)]
pub(super) enum Awaited {
    ThisPeer,
    OtherRanks,
    Nothing,
}

impl Budget {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, held: 0, overdraft: 0, is_relieved: false, stalled_checks: 0 }
    }

    #[inline]
    pub(super) fn allows(&self, cost: u64) -> bool {
        self.held.saturating_add(cost) <= self.limit
    }

    #[inline]
    pub(super) fn has_given_way(&self, cost: u64) -> bool {
        cost <= self.overdraft
    }

    #[inline]
    pub(super) fn charge(&mut self, cost: u64) {
        self.held += cost;
        self.overdraft = self.overdraft.saturating_sub(cost);
    }

    /// The caller has taken a message that cost this much.
    #[inline]
    pub(super) fn refund(&mut self, cost: u64) {
        self.held -= cost;
        self.is_relieved = true;
        if self.held == 0 {
            self.overdraft = 0;
        }
    }

    /// For a peer that is paused at a message of this `cost`. It says whether the budget gives way.
    pub(super) fn check(&mut self, awaited: Awaited, cost: u64) -> bool {
        self.stalled_checks = match awaited {
            _ if core::mem::take(&mut self.is_relieved) => 0,
            Awaited::Nothing => 0,
            Awaited::OtherRanks => self.stalled_checks.saturating_add(1),
            Awaited::ThisPeer => CHECKS_FOR_OTHER_RANKS,
        };
        let gives_way = self.stalled_checks >= CHECKS_FOR_OTHER_RANKS;
        if gives_way {
            self.overdraft = self.held.max(cost).max(LEAST_OVERDRAFT);
        }
        gives_way
    }
}
