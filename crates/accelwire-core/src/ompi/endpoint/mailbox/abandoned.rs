//! Requests whose caller has lost interest, as when a future is dropped.
//!
//! MPI cannot undo a match. So an abandoned receive goes on filling its buffer, and its message is
//! *returned*: offered to other receives again, in its old place in the order. The receive that
//! takes it is its *heir*, and gets a copy once it is whole.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::{Mailbox, State};
use crate::ompi::endpoint::{Error, Event, Request, Status};
use crate::ompi::reassembly::Token;
use crate::ompi::{Context, Pattern};

#[derive(Default)]
pub(super) struct Abandoned {
    /// The returned messages that have no heir, by their place in the order.
    returned: BTreeMap<u64, (Status, Body)>,
    /// The abandoned receives that are still being filled, each with its message and its heir.
    filling: BTreeMap<Token, (Status, Option<Token>)>,
    /// The numbers of the other requests that are to end without an event.
    unwanted: BTreeSet<u64>,
}

enum Body {
    Arriving(Token),
    /// The error says why the buffer does not hold all of it.
    Arrived(Vec<u8>, Option<Error>),
}

impl Abandoned {
    #[inline]
    pub(super) fn is_filling(&self, token: Token) -> bool {
        !self.filling.is_empty() && self.filling.contains_key(&token)
    }
}

impl Mailbox {
    /// Lets a request that is under way end without an event.
    pub(in crate::ompi::endpoint) fn discard_result(&mut self, request: Request) {
        self.abandoned.unwanted.insert(request.number);
    }

    /// Whether a request that is ending was abandoned. If so its failure is counted.
    #[inline]
    pub(in crate::ompi::endpoint) fn is_unwanted(
        &mut self,
        request: Request,
        failed: bool,
    ) -> bool {
        let unwanted = &mut self.abandoned.unwanted;
        let found = !unwanted.is_empty() && unwanted.remove(&request.number);
        self.stats.dropped_failures += u64::from(found && failed);
        found
    }

    pub(in crate::ompi::endpoint) fn was_abandoned(&self, request: Request) -> bool {
        self.abandoned.unwanted.contains(&request.number)
    }

    /// Removes the event that ends `request`, if it waits to be polled.
    pub(in crate::ompi::endpoint) fn take_event(&mut self, request: Request) -> Option<Event> {
        let at = self.events.iter().position(|event| event.request() == Some(request))?;
        self.events.remove(at)
    }

    /// Abandons a receive that has not ended.
    pub(in crate::ompi::endpoint) fn abandon_receive(&mut self, token: Token) {
        match self.receive(token).state {
            State::New => _ = self.remove(token),
            State::Posted { posted, .. } => {
                self.matcher.cancel(posted);
                self.remove(token);
            }
            State::Matched { status, .. } => {
                let receive = self.receive(token);
                // No request has this number, so the old one no longer finds the slot.
                receive.number = 0;
                receive.target.detach();
                self.offer_again(status, Body::Arriving(token));
            }
            State::Inheriting { status, from } => {
                self.remove(token);
                self.offer_again(status, Body::Arriving(from));
            }
        }
    }

    /// Undoes the event that ended a request.
    pub(in crate::ompi::endpoint) fn put_back(&mut self, event: Event) {
        match event {
            Event::Received { mut buf, result, .. } => {
                let result = self.collectives.communicators.for_mailbox(result);
                match message_in(&mut buf, result) {
                    Some(status) => self.return_arrived(status, buf, result.err()),
                    // The next receive from that rank meets the same error.
                    None => self.stats.dropped_failures += u64::from(result.is_err()),
                }
            }
            Event::Collective { result: Ok(Some(made)), .. } => {
                _ = self.collectives.communicators.free(made)
            }
            Event::Sent { result: Err(_), .. } | Event::Collective { result: Err(_), .. } => {
                self.stats.dropped_failures += 1
            }
            _ => {}
        }
    }

    /// The returned message that `pattern` should get, unless a held one that fits is older.
    #[inline]
    pub(in crate::ompi::endpoint) fn probe_returned(&self, pattern: Pattern) -> Option<Status> {
        if self.abandoned.returned.is_empty() {
            return None;
        }
        let mut statuses = self.abandoned.returned.values().map(|(status, _)| *status);
        let oldest = statuses.find(|status| pattern.fits(status.envelope))?;
        let held = self.matcher.probe(pattern);
        held.is_none_or(|(_, held)| oldest.turn.0 < held.turn.0).then_some(oldest)
    }

    /// Gives a new receive the message that [`probe_returned`](Self::probe_returned) found.
    pub(in crate::ompi::endpoint) fn take_returned(&mut self, status: Status, heir: Token) {
        let (status, body) = self.abandoned.returned.remove(&status.turn.0).expect("it was found");
        self.inherit(heir, status, body);
    }

    /// Drops the returned messages of one context, or of all.
    pub(in crate::ompi::endpoint) fn drop_returned(&mut self, context: Option<Context>) {
        let chosen = |_: &u64, (status, _): &mut (Status, Body)| {
            context.is_none_or(|context| context == status.envelope.context)
        };
        let dropped = self.abandoned.returned.extract_if(.., chosen).count();
        self.stats.dropped_unreceived_messages += dropped as u64;
    }

    /// An abandoned receive has all of its message, or never will.
    #[cold]
    pub(super) fn filled(&mut self, token: Token, mut buf: Vec<u8>, result: Result<Status, Error>) {
        let (status, heir) = self.abandoned.filling.remove(&token).expect("it was being filled");
        let is_on_offer = self.abandoned.returned.remove(&status.turn.0).is_some();
        match (message_in(&mut buf, result), heir, result) {
            (Some(_), Some(heir), _) => {
                self.uncount(status, &buf);
                self.inherit(heir, status, Body::Arrived(buf, result.err()));
            }
            (Some(_), None, _) if is_on_offer => self.return_arrived(status, buf, result.err()),
            (Some(_), None, _) => self.uncount(status, &buf),
            (None, Some(heir), Err(error)) => self.fail(heir, error),
            (None, ..) => self.stats.dropped_unreceived_messages += u64::from(is_on_offer),
        }
    }

    fn return_arrived(&mut self, status: Status, buf: Vec<u8>, error: Option<Error>) {
        self.uncount(status, &buf);
        self.offer_again(status, Body::Arrived(buf, error));
    }

    fn offer_again(&mut self, status: Status, body: Body) {
        if let Some(heir) = self.matcher.match_message(status.envelope) {
            return self.inherit(heir, status, body);
        }
        if let Body::Arriving(token) = body {
            self.abandoned.filling.insert(token, (status, None));
        }
        self.abandoned.returned.insert(status.turn.0, (status, body));
    }

    fn inherit(&mut self, heir: Token, status: Status, body: Body) {
        match body {
            Body::Arriving(from) => {
                // If the sender fails, the heir ends through the receive that it waits for.
                self.unlist(heir);
                self.receive(heir).state = State::Inheriting { status, from };
                self.abandoned.filling.insert(from, (status, Some(heir)));
            }
            Body::Arrived(buf, error) => {
                let capacity = self.assign(heir, status);
                self.store(heir, 0, &buf);
                match error {
                    Some(error) if capacity > buf.len() as u64 => {
                        self.count(status, buf.len());
                        self.fail(heir, error);
                    }
                    _ => self.set_whole(heir),
                }
            }
        }
    }

    /// A returned message is counted when it is received again.
    fn uncount(&mut self, status: Status, buf: &[u8]) {
        let (stats, stored) = (&mut self.stats, buf.len() as u64);
        stats.messages_received = stats.messages_received.saturating_sub(1);
        stats.bytes_received = stats.bytes_received.saturating_sub(stored);
        stats.dropped_truncated_bytes =
            stats.dropped_truncated_bytes.saturating_sub(status.len - stored);
    }
}

/// Cuts `buf` down to what was stored of the message that a receive took. `None` means that it
/// took none, or left it in a shared buffer.
fn message_in(buf: &mut Vec<u8>, result: Result<Status, Error>) -> Option<Status> {
    let (status, stored) = match result {
        Ok(status) => (status, status.len as usize),
        Err(Error::Truncated { status, capacity }) => (status, capacity),
        Err(Error::TooLong { status }) => (status, 0),
        Err(_) => return None,
    };
    buf.truncate(stored);
    (buf.len() == stored).then_some(status)
}
