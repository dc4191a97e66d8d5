//! The bounded queue in which events wait for the user, and the `Stream` that takes from it.

use std::collections::VecDeque;
use std::fmt;

use accelwire_os::DropLog;

/// It has room again as soon as it is within its limit. Waiting for more would silence the source
/// for so long, behind a slow consumer, that its peer gives up.
pub(crate) struct Events<E, F> {
    /// Each with the memory that it takes.
    queue: VecDeque<(Result<E, F>, usize)>,
    bytes: usize,
    max_bytes: usize,
    has_ended: bool,
    drops: DropLog,
}

impl<E, F> Events<E, F> {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let (queue, drops) = Default::default();
        Self { queue, bytes: 0, max_bytes, has_ended: false, drops }
    }

    pub(crate) fn set_max_bytes(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    /// Adds an event that owns `heap_bytes`. The caller stops its source once the queue is full.
    pub(crate) fn push(&mut self, event: Result<E, F>, heap_bytes: usize) {
        let bytes = size_of_val(&event) + heap_bytes;
        self.queue.push_back((event, bytes));
        self.bytes += bytes;
    }

    /// Adds a small event whose source cannot be stopped. Far past the limit, it is dropped.
    pub(crate) fn push_or_drop(&mut self, event: Result<E, F>) {
        const SPARE_EVENTS: usize = 1024;
        if self.is_full() && self.queue.len() > SPARE_EVENTS + self.max_bytes / size_of_val(&event)
        {
            return self.drops.note("dropped an event, because earlier ones were never taken");
        }
        self.push(event, 0);
    }

    /// No more will come.
    pub(crate) fn end(&mut self) {
        self.has_ended = true;
    }

    /// `None` means "not yet", and `Some(None)` that the last one has been taken.
    pub(crate) fn take(&mut self) -> Option<Option<Result<E, F>>> {
        let Some((event, bytes)) = self.queue.pop_front() else {
            return self.has_ended.then_some(None);
        };
        self.bytes -= bytes;
        Some(Some(event))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &E> {
        self.queue.iter().filter_map(|(event, _)| event.as_ref().ok())
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn clear(&mut self) {
        self.queue.clear();
        self.bytes = 0;
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes > self.max_bytes
    }

    /// Whether [`take`](Self::take) has something to say.
    pub(crate) fn has_news(&self) -> bool {
        self.has_ended || !self.queue.is_empty()
    }
}

impl<E, F> fmt::Debug for Events<E, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} events in {} bytes]", self.queue.len(), self.bytes)
    }
}

/// Implements `Stream` for a handle with a field `stream`, which is a `Waiter` for its events.
macro_rules! event_stream {
    ($handle:ty, $event:ty, $error:ty, $take:expr) => {
        /// The events of [`next_event`](Self::next_event). Each goes to one clone only.
        impl futures_core::Stream for $handle {
            type Item = Result<$event, $error>;

            fn poll_next(
                mut self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Option<Self::Item>> {
                let taken = self.stream.poll(cx, $take);
                taken.map(|taken| taken.unwrap_or_else(|error| Some(Err(error.into()))))
            }
        }
    };
}

pub(crate) use event_stream;
