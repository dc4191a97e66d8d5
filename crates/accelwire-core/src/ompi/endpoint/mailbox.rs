//! The receives and their buffers, and the events that give buffers back.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use slab::Slab;

use super::event::Place;
use super::{Error, Event, Request, Stage, Stats, Status};
use crate::ompi::matching::{Matcher, Posted};
use crate::ompi::reassembly::{Arrival, Token, Window};
use crate::ompi::{Pattern, Rank};

/// What all peers deliver to.
pub(super) struct Mailbox {
    pub matcher: Matcher<Token, Held>,
    pub events: VecDeque<Event>,
    pub stats: Stats,
    receives: Slab<Receive>,
}

/// A message without a receive, as far as it has come.
pub(super) struct Held {
    pub arrival: Arrival,
    pub bytes: Box<[u8]>,
}

struct Receive {
    request: Request,
    buf: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    New,
    Posted {
        posted: Posted,
        source: Option<Rank>,
    },
    /// It ends only once its ack is written, or a peer that never reads could pile acks up.
    Matched {
        status: Status,
        whole: bool,
        owes_ack: bool,
    },
}

impl Mailbox {
    pub(super) fn new(hash_key: u64) -> Self {
        Self {
            matcher: Matcher::new(hash_key),
            events: VecDeque::new(),
            stats: Stats::default(),
            receives: Slab::new(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, number: u64, buf: Vec<u8>) -> (Request, Token) {
        let slot = self.receives.vacant_key();
        let request = Request { number, place: Place::Receive(slot) };
        self.receives.insert(Receive { request, buf, state: State::New });
        (request, Token(slot as u64))
    }

    #[inline]
    pub(super) fn post(&mut self, token: Token, pattern: Pattern) {
        let posted = self.matcher.queue_receive(pattern, token);
        self.receive(token).state = State::Posted { posted, source: pattern.source };
    }

    /// Gives a receive its message, and returns its capacity.
    #[inline]
    pub(super) fn assign(&mut self, token: Token, status: Status) -> u64 {
        let receive = self.receive(token);
        receive.state = State::Matched { status, whole: false, owes_ack: false };
        receive.buf.len() as u64
    }

    /// Stores what fits.
    #[inline]
    pub(super) fn store(&mut self, token: Token, offset: u64, bytes: &[u8]) {
        let room = &mut self.receive(token).buf[offset as usize..];
        let len = room.len().min(bytes.len());
        room[..len].copy_from_slice(&bytes[..len]);
    }

    pub(super) fn window(&mut self, window: Window) -> &mut [u8] {
        &mut self.receive(window.token).buf[window.offset as usize..][..window.len as usize]
    }

    pub(super) fn set_owes_ack(&mut self, token: Token, owes: bool) {
        if let State::Matched { owes_ack, .. } = &mut self.receive(token).state {
            *owes_ack = owes;
        }
        self.finish_if_done(token);
    }

    #[inline]
    pub(super) fn set_whole(&mut self, token: Token) {
        if let State::Matched { whole, .. } = &mut self.receive(token).state {
            *whole = true;
        }
        self.finish_if_done(token);
    }

    pub(super) fn stage(&self, request: Request, slot: usize) -> Option<Stage> {
        Some(match self.receives.get(slot).filter(|r| r.request == request)?.state {
            State::New | State::Posted { .. } => Stage::AwaitingMessage,
            State::Matched { status, owes_ack: true, .. } => {
                Stage::Writing { peer: status.envelope.rank }
            }
            State::Matched { status, .. } => Stage::Reading { peer: status.envelope.rank },
        })
    }

    pub(super) fn fail(&mut self, token: Token, error: Error) {
        let Receive { request, buf, state } = self.receives.remove(token.0 as usize);
        if let State::Posted { posted, .. } = state {
            self.matcher.cancel(posted);
        }
        self.events.push_back(Event::Received { request, buf, result: Err(error) });
    }

    /// Fails the unmatched receives whose source `chosen` picks.
    pub(super) fn fail_posted(&mut self, chosen: impl Fn(Option<Rank>) -> bool, error: Error) {
        self.fail_each(
            |state| matches!(state, State::Posted { source, .. } if chosen(source)),
            error,
        );
    }

    /// Fails every receive that waits on `peer`.
    pub(super) fn fail_waiting_on(&mut self, peer: Rank, error: Error) {
        let waits = |state| match state {
            State::New => false,
            State::Posted { source, .. } => source == Some(peer),
            State::Matched { status, .. } => status.envelope.rank == peer,
        };
        self.fail_each(waits, error);
    }

    #[inline]
    pub(super) fn sent(&mut self, request: Request, buf: Vec<u8>, result: Result<(), Error>) {
        if result.is_ok() {
            self.stats.messages_sent += 1;
            self.stats.bytes_sent += buf.len() as u64;
        }
        self.events.push_back(Event::Sent { request, buf, result });
    }

    fn fail_each(&mut self, chosen: impl Fn(State) -> bool, error: Error) {
        let failing = self.receives.iter().filter(|(_, receive)| chosen(receive.state));
        let mut failing: Vec<_> = failing.map(|(slot, receive)| (receive.request, slot)).collect();
        failing.sort_unstable();
        for (_, slot) in failing {
            self.fail(Token(slot as u64), error);
        }
    }

    #[inline]
    fn finish_if_done(&mut self, token: Token) {
        let State::Matched { status, whole: true, owes_ack: false } = self.receive(token).state
        else {
            return;
        };
        let Receive { request, buf, .. } = self.receives.remove(token.0 as usize);
        let (capacity, stored) = (buf.len(), status.len.min(buf.len() as u64));
        self.stats.messages_received += 1;
        self.stats.bytes_received += stored;
        self.stats.dropped_truncated_bytes += status.len - stored;
        let result = if stored == status.len {
            Ok(status)
        } else {
            Err(Error::Truncated { status, capacity })
        };
        self.events.push_back(Event::Received { request, buf, result });
    }

    #[inline]
    fn receive(&mut self, token: Token) -> &mut Receive {
        &mut self.receives[token.0 as usize]
    }
}
