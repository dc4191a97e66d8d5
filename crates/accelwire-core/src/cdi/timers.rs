use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

use crate::Time;

/// Keeps a setting of zero from making a machine spin.
pub(super) const SHORTEST: Duration = Duration::from_millis(1);

/// One timer for each key. No operation looks at all of them.
#[derive(Debug)]
pub(super) struct Timers<K> {
    /// Commands do not know the time, so their timers wait here for the next `poll`.
    starting: BTreeMap<K, Duration>,
    deadlines: BTreeMap<K, Time>,
    in_order: BTreeSet<(Time, K)>,
}

impl<K: Copy + Ord> Timers<K> {
    pub(super) fn new() -> Self {
        Self { starting: BTreeMap::new(), deadlines: BTreeMap::new(), in_order: BTreeSet::new() }
    }

    /// Restarts a timer, to run from the next [`expired`](Self::expired).
    pub(super) fn start(&mut self, key: K, duration: Duration) {
        self.starting.insert(key, duration.max(SHORTEST));
    }

    /// Moves a timer, or stops it.
    pub(super) fn set(&mut self, key: K, deadline: Option<Time>) {
        self.starting.remove(&key);
        if let Some(old) = self.deadlines.remove(&key) {
            self.in_order.remove(&(old, key));
        }
        if let Some(deadline) = deadline.filter(|&deadline| deadline != Time(u64::MAX)) {
            self.deadlines.insert(key, deadline);
            self.in_order.insert((deadline, key));
        }
    }

    /// Stops and names one timer that has run out.
    pub(super) fn expired(&mut self, now: Time) -> Option<K> {
        while let Some((key, duration)) = self.starting.pop_first() {
            self.set(key, Some(now + duration));
        }
        let &(_, key) = self.in_order.first().filter(|(deadline, _)| *deadline <= now)?;
        self.set(key, None);
        Some(key)
    }

    pub(super) fn deadline(&self, key: K) -> Option<Time> {
        self.deadlines.get(&key).copied()
    }

    pub(super) fn next(&self) -> Option<Time> {
        self.in_order.first().map(|&(deadline, _)| deadline)
    }
}
