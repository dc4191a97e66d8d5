//! Keeps events for a user who is busy with something else, such as waiting for one reply.

use alloc::collections::VecDeque;

use super::{Config, Event, Loss, Notification};

/// A queue of [`Event`]s with a bound on its notifications.
///
/// The socket must be read while a request is under way, whether or not anyone takes the
/// notifications that come between the replies. Past [`Config::max_backlog_bytes`] they are
/// dropped, and one [`Event::NotificationsLost`] marks the gap.
#[derive(Debug)]
pub struct Backlog {
    events: VecDeque<Event>,
    bytes: usize,
    max_bytes: usize,
    /// The queue holds a mark, and no notification behind it.
    ends_in_gap: bool,
    dropped: u64,
    results: usize,
}

impl Backlog {
    /// An empty queue.
    pub fn new(config: &Config) -> Self {
        let (events, max_bytes) = (VecDeque::new(), config.max_backlog_bytes);
        Self { events, bytes: 0, max_bytes, ends_in_gap: false, dropped: 0, results: 0 }
    }

    /// Adds an event at the back.
    pub fn push(&mut self, event: Event) {
        let bytes = self.bytes + size(&event);
        if bytes > self.max_bytes {
            self.dropped += 1;
            return self.push(Event::NotificationsLost { cause: Loss::Overrun });
        }
        match event {
            Event::NotificationsLost { .. } if self.ends_in_gap => return,
            Event::NotificationsLost { .. } => self.ends_in_gap = true,
            Event::Notification { .. } => self.ends_in_gap = false,
            Event::Done { .. } => self.results += 1,
            _ => {}
        }
        self.bytes = bytes;
        self.events.push_back(event);
    }

    /// Takes the oldest event.
    #[inline]
    pub fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.bytes -= size(&event);
        self.results -= usize::from(matches!(event, Event::Done { .. }));
        // Once the user has seen a mark, a later loss needs one of its own.
        self.ends_in_gap &= !matches!(event, Event::NotificationsLost { .. });
        Some(event)
    }

    /// Whether it holds no event.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// How many of its events are an [`Event::Done`]. Those are never dropped.
    pub fn results(&self) -> usize {
        self.results
    }

    /// How many notifications it has dropped.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}

fn size(event: &Event) -> usize {
    match event {
        Event::Notification { notification: Notification { header, body, .. } } => {
            size_of::<Event>() + header.len() + body.len()
        }
        _ => 0,
    }
}
