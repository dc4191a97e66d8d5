//! The requests that have ended and that nobody has waited for yet.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use accelwire_core::ompi::endpoint::{Event, Request};

#[derive(Default)]
pub(super) struct Ended {
    /// Oldest first. Callers mostly wait in this order, which then costs no lookup.
    recent: VecDeque<(Request, Event)>,
    /// Those that a search has passed over. All are older than `recent`.
    passed: HashMap<Request, Event>,
    /// Their order. It may still list some that have been taken.
    passed_order: VecDeque<Request>,
    /// How many have yet to end.
    under_way: usize,
}

impl Ended {
    pub(super) fn expect_one(&mut self) {
        self.under_way += 1;
    }

    pub(super) fn expects_any(&self) -> bool {
        self.under_way + self.len() > 0
    }

    pub(super) fn add(&mut self, request: Request, event: Event) {
        self.under_way -= 1;
        self.recent.push_back((request, event));
    }

    pub(super) fn take(&mut self, wanted: Request) -> Option<Event> {
        if self.passed_order.len() > 2 * self.passed.len() {
            self.passed_order.retain(|request| self.passed.contains_key(request));
        }
        if !self.passed.is_empty()
            && let Some(event) = self.passed.remove(&wanted)
        {
            return Some(event);
        }
        loop {
            let (request, event) = self.recent.pop_front()?;
            if request == wanted {
                return Some(event);
            }
            self.passed.insert(request, event);
            self.passed_order.push_back(request);
        }
    }

    pub(super) fn take_oldest(&mut self) -> Option<Event> {
        let mut passed = std::iter::from_fn(|| self.passed_order.pop_front());
        let oldest = passed.find_map(|request| self.passed.remove(&request));
        oldest.or_else(|| Some(self.recent.pop_front()?.1))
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
