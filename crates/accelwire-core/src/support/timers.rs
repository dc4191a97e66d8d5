//! The timer queue of every machine, and what a long absence of the caller does to it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::time::Duration;

use crate::Time;

/// Keeps a setting of zero from making a machine spin.
pub(crate) const SHORTEST_TIMER: Duration = Duration::from_millis(1);

/// A caller who is later than this for a deadline was not waiting for it. This much of its absence
/// still counts, so that timers end even for a caller who is always late.
const LATENESS: Duration = Duration::from_secs(1);

/// One timer for each key. Only a long absence costs a look at all of them.
#[derive(Clone, Debug)]
pub(crate) struct Timers<K> {
    /// Commands do not know the time, so their timers wait here for the next `poll`.
    starting: BTreeMap<K, Duration>,
    deadlines: BTreeMap<K, Time>,
    in_order: BTreeSet<(Time, K)>,
    last_poll: Time,
}

impl<K: Copy + Ord> Timers<K> {
    pub(crate) fn new() -> Self {
        let (starting, deadlines, in_order) = Default::default();
        Self { starting, deadlines, in_order, last_poll: Time(0) }
    }

    /// Restarts a timer, to run from the next [`expired`](Self::expired).
    pub(crate) fn start(&mut self, key: K, duration: Duration) {
        self.starting.insert(key, duration.max(SHORTEST_TIMER));
    }

    /// Moves a timer, or stops it. A deadline at the end of time is the same as none.
    pub(crate) fn set(&mut self, key: K, deadline: Option<Time>) {
        self.starting.remove(&key);
        if let Some(old) = self.deadlines.remove(&key) {
            self.in_order.remove(&(old, key));
        }
        if let Some(deadline) = deadline.filter(|&deadline| deadline != Time(u64::MAX)) {
            self.deadlines.insert(key, deadline);
            self.in_order.insert((deadline, key));
        }
    }

    pub(crate) fn stop(&mut self, key: K) {
        self.set(key, None);
    }

    /// Stops and names one timer that has run out. Call it until `None` before each `Wait`.
    #[inline]
    pub(crate) fn expired(&mut self, now: Time) -> Option<K> {
        self.last_poll = now;
        // A machine that is busy with traffic mostly has no timer, and asks at every `poll`.
        if self.starting.is_empty() && self.in_order.is_empty() {
            return None;
        }
        self.take_expired(now)
    }

    fn take_expired(&mut self, now: Time) -> Option<K> {
        while let Some((key, duration)) = self.starting.pop_first() {
            self.set(key, Some(now + duration));
        }
        let &(_, key) = self.in_order.first().filter(|(deadline, _)| *deadline <= now)?;
        self.stop(key);
        Some(key)
    }

    pub(crate) fn deadline(&self, key: K) -> Option<Time> {
        self.deadlines.get(&key).copied()
    }

    /// The deadline for `Wait`.
    #[inline]
    pub(crate) fn next(&self) -> Option<Time> {
        if self.in_order.is_empty() { None } else { Some(self.in_order.first()?.0) }
    }

    /// The rule behind [`Driven::resume`](crate::Driven::resume). If the caller was away, it
    /// postpones the timers that wait on a peer, and says by how much. Otherwise it gives zero.
    #[inline]
    pub(crate) fn resume(&mut self, now: Time, waits_on_peer: impl Fn(K) -> bool) -> Duration {
        match self.next() {
            Some(deadline) if now.since(deadline) > LATENESS => {
                // A timer shorter than `LATENESS` must still leave time to read.
                let counted = (deadline.since(self.last_poll) / 2).clamp(SHORTEST_TIMER, LATENESS);
                let excused = now.since(self.last_poll).saturating_sub(counted);
                let timers: Vec<_> = self.in_order.iter().copied().collect();
                for (deadline, key) in timers.into_iter().filter(|&(_, key)| waits_on_peer(key)) {
                    self.set(key, Some(deadline + excused));
                }
                self.last_poll = now;
                excused
            }
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(n: u64) -> Time {
        Time(0) + Duration::from_secs(n)
    }

    fn started(durations: &[Duration]) -> Timers<usize> {
        let mut timers = Timers::new();
        durations.iter().enumerate().for_each(|(key, &duration)| timers.start(key, duration));
        assert_eq!(timers.expired(Time(0)), None);
        timers
    }

    #[test]
    fn zero_lies_ahead_and_the_maximum_never_comes() {
        let mut timers = started(&[Duration::ZERO, Duration::MAX]);
        assert_eq!(timers.next(), Some(Time(0) + SHORTEST_TIMER));
        assert_eq!(timers.expired(Time(u64::MAX)), Some(0));
        assert_eq!((timers.expired(Time(u64::MAX)), timers.next()), (None, None));
    }

    #[test]
    fn an_absence_counts_as_one_second_against_a_peer() {
        let mut timers = started(&[Duration::from_secs(30), Duration::from_secs(40)]);
        assert_eq!(timers.resume(seconds(600), |key| key == 0), Duration::from_secs(599));
        assert_eq!(timers.expired(seconds(600)), Some(1));
        assert_eq!((timers.expired(seconds(600)), timers.next()), (None, Some(seconds(629))));
    }

    #[test]
    fn a_caller_who_slept_until_the_deadline_was_not_away() {
        let mut timers = started(&[Duration::from_secs(30)]);
        assert_eq!(timers.resume(seconds(31), |_| true), Duration::ZERO);
        assert_eq!(timers.expired(seconds(31)), Some(0));
    }

    #[test]
    fn a_short_timer_survives_an_absence_but_not_many() {
        let mut timers = started(&[Duration::from_millis(100)]);
        let expires = |&round: &u64| {
            timers.resume(seconds(60 * round), |_| true);
            timers.expired(seconds(60 * round)).is_some()
        };
        assert_eq!((1..100).find(expires), Some(8));
    }
}
