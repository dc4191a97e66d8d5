//! The events that wait for the caller, who may never take them.

use std::collections::VecDeque;

use accelwire_core::cdi::endpoint::{Error, Event};

#[derive(Debug)]
pub(super) struct Events {
    queue: VecDeque<Event>,
    /// The memory of the buffers in `Sent` events. At the limit, later ones come without theirs.
    held_bytes: usize,
    max_bytes: usize,
    /// At this many, the oldest is dropped.
    max_count: usize,
    /// The first failure among those that were dropped.
    pub(super) untold: Option<Error>,
}

impl Events {
    /// For a queue with these limits. A caller who takes events as they come loses nothing, even if
    /// a full queue fails at once.
    pub(super) fn new(max_queued_payloads: usize, max_queued_bytes: usize) -> Self {
        let max_count = max_queued_payloads.saturating_mul(16).max(1 << 16);
        let max_bytes = max_queued_bytes.saturating_mul(2).max(128 << 20);
        Self { queue: VecDeque::new(), held_bytes: 0, max_bytes, max_count, untold: None }
    }

    pub(super) fn push(&mut self, mut event: Event) {
        if let Event::Sent { buf, .. } = &mut event {
            if self.held_bytes >= self.max_bytes {
                *buf = Vec::new();
            }
            self.held_bytes += buf.capacity();
        }
        if self.queue.len() >= self.max_count
            && let Some(Event::Sent { result: Err(error), .. }) = self.pop()
        {
            self.untold.get_or_insert(error);
        }
        self.queue.push_back(event);
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        let event = self.queue.pop_front()?;
        if let Event::Sent { buf, .. } = &event {
            self.held_bytes -= buf.capacity();
        }
        Some(event)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Event> {
        self.queue.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The failures that the caller has not been told of.
    pub(super) fn failures(&self) -> impl Iterator<Item = &Error> {
        self.untold.iter().chain(self.iter().filter_map(|event| match event {
            Event::Sent { result, .. } => result.as_ref().err(),
            _ => None,
        }))
    }
}
