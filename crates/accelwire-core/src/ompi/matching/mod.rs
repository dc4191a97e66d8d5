//! Pairs messages with receives in MPI's order, at a cost that does not grow with how many wait.
//!
//! - A message takes the earliest-posted receive that fits, wildcard or not.
//! - A receive takes the oldest waiting message that fits.
//!
//! Each side first tries to match, and is queued only if that fails. Present each sender's messages
//! in the order that they were sent. The matcher stores whatever you queue, and sets no limit.
//!
//! Every pattern has a list, found by hash. A receive is in one list. An unexpected message is in four:
//! exact, any source, any tag, and both. So a match looks at the heads of at most four lists.
//!
//! ```
//! use accelwire_core::ompi::matching::Matcher;
//! use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};
//!
//! let mut matcher = Matcher::new(0x5eed);
//! let envelope = Envelope::new(Rank(1), Tag(7));
//! matcher.queue_receive(Pattern::ANY, "first");
//! let second = matcher.queue_receive(Pattern::new(Rank(1), Tag(7)), "second");
//! assert_eq!(matcher.match_message(envelope), Some("first"));
//! assert_eq!(matcher.cancel(second), Some("second"));
//!
//! assert_eq!(matcher.match_message(envelope), None);
//! matcher.queue_message(envelope, b"unexpected");
//! assert_eq!(matcher.match_receive(Pattern::ANY), Some((envelope, b"unexpected")));
//! ```

mod lists;

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::fmt;

use self::lists::{Key, Lists};
use super::{Context, Envelope, Pattern};

/// Receives, of type `R`, and messages, of type `M`, that wait for each other.
pub struct Matcher<R, M> {
    /// Each receive is in the one list of its own pattern.
    receives: Lists<Receive<R>, 1>,
    /// Except the newest, oldest first: while messages come in the order of their receives, those
    /// need no list.
    unlisted: VecDeque<u32>,
    /// Each message is in the list of every pattern that it fits.
    messages: Lists<(Envelope, M), SHAPES>,
    /// Most programs use few shapes, and a message need not look at the others.
    receives_by_shape: [usize; SHAPES],
    posted: u64,
}

/// Names a queued receive, for [`Matcher::cancel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Posted {
    slot: u32,
    number: u64,
}

struct Receive<R> {
    key: Key,
    number: u64,
    value: R,
}

/// Exact, any source, any tag, and both.
const SHAPES: usize = 4;

impl<R, M> Matcher<R, M> {
    /// An empty matcher. Peers choose the tags, so `hash_key` should be one that they cannot guess.
    pub fn new(hash_key: u64) -> Self {
        Self {
            receives: Lists::new(hash_key),
            unlisted: VecDeque::new(),
            messages: Lists::new(hash_key),
            receives_by_shape: [0; SHAPES],
            posted: 0,
        }
    }

    /// Removes the earliest-posted receive that an arriving message fits.
    #[inline]
    pub fn match_message(&mut self, envelope: Envelope) -> Option<R> {
        if self.receives.len() > self.unlisted.len()
            && let Some(receive) = self.match_listed(envelope)
        {
            return Some(receive);
        }
        let slot = *self.unlisted.front()?;
        let key = self.receives.get(slot)?.key;
        if Key::fitting(envelope, key.shape()) == Some(key) {
            self.unlisted.pop_front();
            return Some(self.receives.remove(slot, [None]).value);
        }
        self.list_receives();
        self.match_listed(envelope)
    }

    fn match_listed(&mut self, envelope: Envelope) -> Option<R> {
        let mut earliest: Option<(u32, &Receive<R>)> = None;
        for shape in 0..SHAPES {
            if self.receives_by_shape[shape] > 0
                && let Some(key) = Key::fitting(envelope, shape)
                && let Some(head) = self.receives.head(key)
                && earliest.is_none_or(|(_, other)| head.1.number < other.number)
            {
                earliest = Some(head);
            }
        }
        let (slot, receive) = earliest?;
        Some(self.remove_receive(slot, receive.key))
    }

    /// Queues a message for which [`match_message`](Self::match_message) found nothing.
    pub fn queue_message(&mut self, envelope: Envelope, message: M) {
        self.push_message(envelope, message);
    }

    /// Removes the oldest queued message that a new receive wants.
    #[inline]
    pub fn match_receive(&mut self, pattern: Pattern) -> Option<(Envelope, M)> {
        let (slot, &(envelope, _)) = self.messages.head(Key::from(pattern))?;
        Some(self.messages.remove(slot, Key::all_fitting(envelope)))
    }

    /// Queues a receive for which [`match_receive`](Self::match_receive) found nothing.
    #[inline]
    pub fn queue_receive(&mut self, pattern: Pattern, receive: R) -> Posted {
        let (key, number) = (Key::from(pattern), self.posted);
        self.posted += 1;
        let slot = self.receives.add(Receive { key, number, value: receive });
        self.unlisted.push_back(slot);
        Posted { slot, number }
    }

    /// The message that [`match_receive`](Self::match_receive) would remove.
    pub fn probe(&self, pattern: Pattern) -> Option<(Envelope, &M)> {
        let (_, (envelope, message)) = self.messages.head(Key::from(pattern))?;
        Some((*envelope, message))
    }

    /// Removes a receive, unless it has been matched or cancelled.
    pub fn cancel(&mut self, posted: Posted) -> Option<R> {
        self.list_receives();
        let receive = self.receives.get(posted.slot).filter(|r| r.number == posted.number)?;
        Some(self.remove_receive(posted.slot, receive.key))
    }

    /// Removes every queued message, in no particular order.
    pub fn drain_messages(&mut self) -> impl Iterator<Item = (Envelope, M)> + use<R, M> {
        self.messages.drain()
    }

    #[inline]
    pub(super) fn has_messages(&self) -> bool {
        self.messages.len() > 0
    }

    /// Queues a message, and gives its slot for [`remove_message`](Self::remove_message).
    pub(super) fn push_message(&mut self, envelope: Envelope, message: M) -> u32 {
        self.messages.push(Key::all_fitting(envelope), (envelope, message))
    }

    pub(super) fn remove_message(&mut self, slot: u32) -> Option<(Envelope, M)> {
        let &(envelope, _) = self.messages.get(slot)?;
        Some(self.messages.remove(slot, Key::all_fitting(envelope)))
    }

    /// Removes the queued messages of one context, in no particular order.
    pub(super) fn take_messages(&mut self, context: Context) -> Vec<(Envelope, M)> {
        let chosen = self.messages.iter().filter(|(_, (envelope, _))| envelope.context == context);
        let slots: Vec<u32> = chosen.map(|(slot, _)| slot).collect();
        slots.into_iter().filter_map(|slot| self.remove_message(slot)).collect()
    }

    /// The envelopes of the queued messages, in no particular order.
    pub(super) fn envelopes(&self) -> impl Iterator<Item = Envelope> {
        self.messages.iter().map(|(_, (envelope, _))| *envelope)
    }

    fn list_receives(&mut self) {
        while let Some(slot) = self.unlisted.pop_front() {
            let key = self.receives.get(slot).expect("it is queued").key;
            self.receives_by_shape[key.shape()] += 1;
            self.receives.link(slot, [Some(key)]);
        }
    }

    #[inline]
    fn remove_receive(&mut self, slot: u32, key: Key) -> R {
        self.receives_by_shape[key.shape()] -= 1;
        self.receives.remove(slot, [Some(key)]).value
    }
}

impl<R, M> fmt::Debug for Matcher<R, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matcher({} receives, {} messages)", self.receives.len(), self.messages.len())
    }
}
