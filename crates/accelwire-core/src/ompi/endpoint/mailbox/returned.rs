//! Undoes a receive, as after a timeout or when its future is dropped.
//!
//! MPI cannot tell the sender that a match is undone. So the message goes on arriving, and is
//! *returned*: matched again as if that receive had never been posted. Later receives whose results
//! the caller has not taken move up, each to the message that it would then have had.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use super::Mailbox;
use crate::ompi::endpoint::buffers::{Memory, Target};
use crate::ompi::endpoint::requests::{Receive, Slot, State, Work};
use crate::ompi::endpoint::{Cause, Error, Status};
use crate::ompi::reassembly::Token;
use crate::ompi::{Context, Pattern, Rank};

#[derive(Default)]
pub(super) struct Returned {
    /// By their place in the order of matching.
    messages: BTreeMap<u64, (Status, Body)>,
    /// Some have not been offered to the existing receives. That waits until it matters, so that
    /// dropping many receives costs one pass.
    is_unsettled: bool,
}

enum Body {
    Arriving(Token),
    Whole(Vec<u8>),
    Lost(Cause),
}

impl Returned {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, status: Status) -> bool {
        self.messages.remove(&status.order.0).is_some()
    }

    /// Does nothing to a message that has been dropped.
    pub(super) fn set_whole(&mut self, status: Status, bytes: Vec<u8>) {
        self.messages.entry(status.order.0).and_modify(|(_, body)| *body = Body::Whole(bytes));
    }

    /// Does nothing to a message that has been dropped.
    pub(super) fn set_lost(&mut self, status: Status, cause: Cause) {
        self.messages.entry(status.order.0).and_modify(|(_, body)| *body = Body::Lost(cause));
    }

    /// Takes back a whole message.
    pub(super) fn add_whole(&mut self, status: Status, bytes: Vec<u8>) {
        self.add(status, Body::Whole(bytes));
    }

    fn add(&mut self, status: Status, body: Body) {
        if status.envelope.rank == Rank::NULL {
            return;
        }
        self.messages.insert(status.order.0, (status, body));
        self.is_unsettled = true;
    }

    /// The oldest that `pattern` fits, among those matched before `limit`.
    fn oldest(&self, pattern: Pattern, limit: u64) -> Option<Status> {
        let mut statuses = self.messages.range(..limit).map(|(_, (status, _))| *status);
        statuses.find(|status| pattern.fits(status.envelope))
    }
}

impl Mailbox {
    /// Ends a receive as cancelled, and returns its message if it has one.
    pub(in crate::ompi::endpoint) fn withdraw(&mut self, slot: Slot) {
        self.return_message(slot);
        self.end_receive(slot, State::Failed(Error::Cancelled));
    }

    /// The returned message that `pattern` should get, unless a held one that fits is older.
    #[inline]
    pub(in crate::ompi::endpoint) fn probe_returned(&mut self, pattern: Pattern) -> Option<Status> {
        if self.returned.messages.is_empty() {
            return None;
        }
        self.settle();
        let oldest_held = self.matcher.probe(pattern).map_or(u64::MAX, |(_, held)| held.order.0);
        self.returned.oldest(pattern, oldest_held)
    }

    /// Gives a receive the returned message that `status` describes.
    pub(in crate::ompi::endpoint) fn take_returned(&mut self, status: Status, slot: Slot) {
        match self.returned.messages.remove(&status.order.0).expect("it was found").1 {
            Body::Whole(bytes) => self.end_receive(slot, State::Whole(status, Some(bytes))),
            Body::Lost(cause) => self.end_receive(slot, State::Lost(status, cause)),
            Body::Arriving(token) => {
                self.incoming[token.0 as usize].receive = Some(slot);
                self.set_state(slot, State::Arriving(token));
                self.requests.reopen(slot);
            }
        }
    }

    /// Drops the returned messages of one context, or of all.
    pub(in crate::ompi::endpoint) fn drop_returned(&mut self, context: Option<Context>) {
        self.settle();
        let chosen = |_: &u64, (status, _): &mut (Status, Body)| {
            context.is_none_or(|context| context == status.envelope.context)
        };
        let dropped = self.returned.messages.extract_if(.., chosen).count();
        self.stats.dropped_unreceived_messages += dropped as u64;
    }

    /// Offers newly returned messages to the receives that exist.
    #[inline]
    pub(in crate::ompi::endpoint) fn settle(&mut self) {
        if self.returned.is_unsettled {
            self.match_again();
        }
    }

    #[cold]
    fn match_again(&mut self) {
        let callers =
            self.requests.receives().filter(|(_, r)| matches!(r.target, Target::Caller(_)));
        let mut receives: Vec<_> = callers.map(|(request, r)| (request, r.pattern)).collect();
        receives.sort_unstable_by_key(|&(request, _)| request);
        for (request, pattern) in receives {
            let has = match self.requests.receive(request.slot).state {
                State::Posted(..) | State::Failed(Error::Peer { .. } | Error::NoPeers) => u64::MAX,
                State::Arriving(token) => self.incoming[token.0 as usize].status.order.0,
                State::Whole(status, _) | State::Lost(status, _) => status.order.0,
                State::New | State::Failed(_) => continue,
            };
            if let Some(older) = self.returned.oldest(pattern, has) {
                self.return_message(request.slot);
                self.take_returned(older, request.slot);
            }
        }
        self.returned.is_unsettled = false;
        let left: Vec<Status> =
            self.returned.messages.values().map(|(status, _)| *status).collect();
        left.into_iter().for_each(|status| self.announce(status.envelope, status.len));
    }

    /// Gives a receive that has matched its message another buffer, and says whether it had.
    pub(in crate::ompi::endpoint) fn redirect(&mut self, slot: Slot, memory: Memory) -> bool {
        let is_receive = matches!(self.requests.entry(slot).work, Work::Receive(_));
        let has_message = is_receive && self.spill(slot);
        if has_message {
            self.requests.receive(slot).target = Target::Caller(memory);
        }
        has_message
    }

    /// Parts a receive from its place in the matcher, or from its message.
    fn return_message(&mut self, slot: Slot) {
        self.unpost(slot);
        if let State::Lost(status, cause) = self.requests.receive(slot).state {
            return self.returned.add(status, Body::Lost(cause));
        } else if !self.spill(slot) {
            return;
        }
        match &mut self.requests.receive(slot).state {
            State::Arriving(token) => {
                let incoming = &mut self.incoming[token.0 as usize];
                incoming.receive = None;
                self.returned.add(incoming.status, Body::Arriving(*token));
            }
            State::Whole(status, spill) => {
                self.returned.add_whole(*status, spill.take().unwrap_or_default());
                self.stats.messages_received -= 1;
            }
            _ => {}
        }
    }

    /// Moves a receive's message out of the caller's buffer, and says whether it has one.
    fn spill(&mut self, slot: Slot) -> bool {
        let Receive { target: Target::Caller(memory), state, .. } = self.requests.receive(slot)
        else {
            return false;
        };
        let (status, spill, stored) = match state {
            State::Arriving(token) => {
                let incoming = &mut self.incoming[token.0 as usize];
                (incoming.status, &mut incoming.spill, incoming.stored_end)
            }
            State::Whole(status, spill) => (*status, spill, usize::MAX),
            State::New | State::Posted(..) | State::Lost(..) | State::Failed(_) => return false,
        };
        spill.get_or_insert_with(|| {
            let room = memory.bytes();
            let mut spill = vec![0; status.len.min(room.len() as u64) as usize];
            let stored = stored.min(spill.len());
            spill[..stored].copy_from_slice(&room[..stored]);
            spill
        });
        memory.room_for(0, 0);
        true
    }
}
