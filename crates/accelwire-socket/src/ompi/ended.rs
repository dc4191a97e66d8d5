//! The requests that have ended and that nobody has waited for yet.

use std::collections::{HashMap, VecDeque};
use std::{fmt, mem};

use accelwire_core::ompi::endpoint::{Event, Request};

#[derive(Default)]
pub(super) struct Ended {
    /// Oldest first. Callers mostly wait in this order, which then costs no lookup.
    recent: VecDeque<Event>,
    /// Those that a search has passed over. All are older than `recent`.
    passed: HashMap<Request, Event>,
    /// Their order, each with how many had ended before it. It may list some that have been taken.
    passed_order: VecDeque<(u64, Request)>,
    /// How many have ever ended, and how many of those [`Self::unannounced`] has covered.
    total: u64,
    announced: u64,
    /// How many have yet to end.
    under_way: usize,
}

impl Ended {
    #[inline]
    pub(super) fn expect_one(&mut self) {
        self.under_way += 1;
    }

    pub(super) fn expect_one_fewer(&mut self) {
        self.under_way -= 1;
    }

    pub(super) fn expects_any(&self) -> bool {
        self.under_way + self.len() > 0
    }

    #[inline]
    pub(super) fn add(&mut self, event: Event) {
        self.total += 1;
        self.under_way -= 1;
        self.recent.push_back(event);
    }

    #[inline]
    fn is_next(&self, wanted: Request) -> bool {
        self.recent.front().and_then(Event::request) == Some(wanted)
    }

    /// The oldest, if that is the one wanted.
    #[inline]
    pub(super) fn take_next(&mut self, wanted: Request) -> Option<Event> {
        if self.is_next(wanted) { self.recent.pop_front() } else { None }
    }

    #[inline]
    pub(super) fn take(&mut self, wanted: Request) -> Option<Event> {
        if self.is_next(wanted) { self.recent.pop_front() } else { self.search(wanted) }
    }

    /// Those that have come since the last call, oldest first.
    pub(super) fn unannounced(&mut self) -> impl Iterator<Item = Request> {
        let from = mem::replace(&mut self.announced, self.total);
        let first_passed = self.passed_order.partition_point(|&(number, _)| number < from);
        let passed = self.passed_order.range(first_passed..).map(|&(_, request)| request);
        let first_recent = self.recent.len().saturating_sub((self.total - from) as usize);
        let recent = self.recent.range(first_recent..).filter_map(Event::request);
        passed.filter(|request| self.passed.contains_key(request)).chain(recent)
    }

    fn search(&mut self, wanted: Request) -> Option<Event> {
        if self.passed_order.len() > 2 * self.passed.len() {
            self.passed_order.retain(|(_, request)| self.passed.contains_key(request));
        }
        if !self.passed.is_empty()
            && let Some(event) = self.passed.remove(&wanted)
        {
            return Some(event);
        }
        loop {
            let event = self.recent.pop_front()?;
            let request = event.request()?;
            if request == wanted {
                return Some(event);
            }
            self.passed.insert(request, event);
            self.passed_order.push_back((self.total - 1 - self.recent.len() as u64, request));
        }
    }

    pub(super) fn take_oldest(&mut self) -> Option<Event> {
        let mut passed = std::iter::from_fn(|| self.passed_order.pop_front());
        let oldest = passed.find_map(|(_, request)| self.passed.remove(&request));
        oldest.or_else(|| self.recent.pop_front())
    }

    fn len(&self) -> usize {
        self.recent.len() + self.passed.len()
    }
}

impl fmt::Debug for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ended({} requests)", self.len())
    }
}
