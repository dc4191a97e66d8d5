//! The requests that have ended and that nobody has waited for yet.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use accelwire_core::ompi::endpoint::{Event, Request};

#[derive(Default)]
pub(super) struct Ended {
    events: HashMap<Request, Event>,
    /// Oldest first. It may still list some that were taken by name.
    order: VecDeque<Request>,
    /// How many have yet to end.
    under_way: usize,
}

impl Ended {
    pub(super) fn expect_one(&mut self) {
        self.under_way += 1;
    }

    pub(super) fn expects_any(&self) -> bool {
        self.under_way > 0 || !self.events.is_empty()
    }

    pub(super) fn add(&mut self, request: Request, event: Event) {
        self.under_way -= 1;
        if self.order.len() > 2 * self.events.len() {
            self.order.retain(|request| self.events.contains_key(request));
        }
        self.events.insert(request, event);
        self.order.push_back(request);
    }

    pub(super) fn take(&mut self, request: Request) -> Option<Event> {
        self.order.pop_front_if(|oldest| *oldest == request);
        self.events.remove(&request)
    }

    pub(super) fn take_oldest(&mut self) -> Option<Event> {
        std::iter::from_fn(|| self.order.pop_front())
            .find_map(|request| self.events.remove(&request))
    }
}

impl fmt::Debug for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ended({} requests)", self.events.len())
    }
}
