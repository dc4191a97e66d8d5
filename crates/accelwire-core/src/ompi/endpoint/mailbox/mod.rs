//! The posted receives and their buffers, the messages that wait for one, and the events that give
//! buffers back. All peers deliver to it.

mod abandoned;

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use slab::Slab;

use self::abandoned::Abandoned;
use super::buffers::{Payload, Target};
use super::collectives::Collectives;
use super::event::{Place, Turn};
use super::unexpected::{Held, Unexpected};
use super::{Config, Error, Event, Link, Rejection, Request, Stage, Stats, Status};
use crate::ompi::matching::{Matcher, Posted};
use crate::ompi::reassembly::{Token, Window};
use crate::ompi::{Context, Envelope, Pattern, Rank};
use crate::support::{KeyedMap, keyed_map};

pub(super) struct Mailbox {
    pub matcher: Matcher<Token, Held>,
    pub unexpected: Unexpected,
    pub collectives: Collectives,
    pub stats: Stats,
    events: VecDeque<Event>,
    receives: Slab<Receive>,
    /// The slots of the receives that wait on each rank, so that its end need not search for them.
    waiting_on: KeyedMap<Rank, Vec<usize>>,
    abandoned: Abandoned,
    turns: u64,
    max_resized_bytes: u64,
}

struct Receive {
    number: u64,
    target: Target,
    state: State,
    /// The list of `waiting_on` that has it, and where.
    listed: Option<(Rank, u32)>,
}

#[derive(Clone, Copy)]
enum State {
    New,
    Posted {
        posted: Posted,
        context: Context,
    },
    /// It ends only once its ack is written, or a peer that never reads could pile acks up.
    Matched {
        status: Status,
        whole: bool,
        owes_ack: bool,
    },
    /// Its message is still arriving in the buffer of an abandoned receive.
    Inheriting {
        status: Status,
        from: Token,
    },
}

impl Mailbox {
    pub(super) fn new(rank: Rank, size: u32, config: &Config, hash_key: u64) -> Self {
        Self {
            matcher: Matcher::new(hash_key),
            unexpected: Unexpected::new(config.total_unexpected_limit(), hash_key),
            collectives: Collectives::new(rank, size, &config.collective),
            stats: Stats::default(),
            events: VecDeque::new(),
            receives: Slab::new(),
            waiting_on: keyed_map(hash_key),
            abandoned: Abandoned::default(),
            turns: 0,
            max_resized_bytes: config.max_resized_bytes,
        }
    }

    pub(super) fn report(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub(super) fn rejected(&mut self, link: Link, reason: Rejection) {
        self.stats.dropped_links += 1;
        self.report(Event::Rejected { link, reason });
    }

    /// Whether the caller or a collective has news, and so may post a receive.
    #[inline]
    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty() || self.collectives.has_work()
    }

    #[inline]
    pub(super) fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Numbers a message whose turn to be matched has come.
    #[inline]
    pub(super) fn next_turn(&mut self) -> Turn {
        self.turns += 1;
        Turn(self.turns)
    }

    /// The bytes that a send reads.
    #[inline]
    pub(super) fn payload<'a>(&'a self, payload: &'a Payload) -> &'a [u8] {
        match payload {
            Payload::Caller(buf) => buf,
            Payload::Collective(loan) => self.collectives.bytes(*loan),
        }
    }

    /// Ends a send.
    #[inline]
    pub(super) fn sent(&mut self, request: Request, payload: Payload, result: Result<(), Error>) {
        if result.is_ok() {
            self.stats.messages_sent += 1;
            self.stats.bytes_sent += payload.len() as u64;
        }
        match payload {
            Payload::Collective(loan) => {
                self.collectives.end_transfer(loan, result.map(|()| loan.len as u64))
            }
            Payload::Caller(_) if self.is_unwanted(request, result.is_err()) => {}
            Payload::Caller(buf) => {
                self.events.push_back(Event::Sent { request, buf: buf.into_vec(), result });
            }
        }
    }

    #[inline]
    pub(super) fn add(&mut self, number: u64, target: Target) -> (Request, Token) {
        let slot =
            self.receives.insert(Receive { number, target, state: State::New, listed: None });
        (Request { number, place: Place::Receive(slot) }, Token(slot as u64))
    }

    #[inline]
    pub(super) fn post(&mut self, token: Token, pattern: Pattern) {
        let posted = self.matcher.queue_receive(pattern, token);
        self.receive(token).state = State::Posted { posted, context: pattern.context };
        if let Some(source) = pattern.source {
            self.list(token, source);
        }
    }

    /// Gives a receive its message, and returns its capacity.
    #[inline]
    pub(super) fn assign(&mut self, token: Token, status: Status) -> u64 {
        let receive = &mut self.receives[token.0 as usize];
        receive.state = State::Matched { status, whole: false, owes_ack: false };
        receive.target.fit(status.len, self.max_resized_bytes);
        if receive.listed.is_none() {
            self.list(token, status.envelope.rank);
        }
        self.buffer(token).len() as u64
    }

    /// Gives a receive all of its message at once, which ends it.
    #[inline]
    pub(super) fn deliver_whole(&mut self, token: Token, envelope: Envelope, payload: &[u8]) {
        let status = Status { envelope, len: payload.len() as u64, turn: self.next_turn() };
        self.receives[token.0 as usize].target.fit(status.len, self.max_resized_bytes);
        self.store(token, 0, payload);
        self.finish(token, status);
    }

    /// Stores what fits.
    #[inline]
    pub(super) fn store(&mut self, token: Token, offset: u64, bytes: &[u8]) {
        let room = &mut self.buffer(token)[offset as usize..];
        let len = room.len().min(bytes.len());
        room[..len].copy_from_slice(&bytes[..len]);
    }

    pub(super) fn window(&mut self, window: Window) -> &mut [u8] {
        &mut self.buffer(window.token)[window.offset as usize..][..window.len as usize]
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

    pub(super) fn stage(&self, number: u64, slot: usize) -> Option<Stage> {
        Some(match self.receives.get(slot).filter(|r| r.number == number)?.state {
            State::New | State::Posted { .. } => Stage::AwaitingMessage,
            State::Matched { status, owes_ack: true, .. } => {
                Stage::Writing { peer: status.envelope.rank }
            }
            State::Matched { status, .. } | State::Inheriting { status, .. } => {
                Stage::Reading { peer: status.envelope.rank }
            }
        })
    }

    pub(super) fn detach(&mut self, number: u64, slot: usize) {
        if let Some(receive) = self.receives.get_mut(slot).filter(|r| r.number == number) {
            receive.target.detach();
        }
    }

    /// The context of each receive that has yet to end.
    pub(super) fn receiving_contexts(&self) -> impl Iterator<Item = Context> {
        self.receives.iter().filter_map(|(_, receive)| match receive.state {
            State::New => None,
            State::Posted { context, .. } => Some(context),
            State::Matched { status, .. } | State::Inheriting { status, .. } => {
                Some(status.envelope.context)
            }
        })
    }

    pub(super) fn fail(&mut self, token: Token, error: Error) {
        if let State::Posted { posted, .. } = self.receive(token).state {
            self.matcher.cancel(posted);
        }
        self.received(token, Err(error));
    }

    /// Fails the receives that have no message yet.
    pub(super) fn fail_posted(&mut self, error: Error) {
        let posted = self.receives.iter().filter(|(_, r)| matches!(r.state, State::Posted { .. }));
        self.fail_each(posted.map(|(slot, _)| slot).collect(), error);
    }

    /// Fails the receives from any source that have no message yet.
    pub(super) fn fail_posted_from_any(&mut self, error: Error) {
        let unlisted = self.receives.iter().filter(|(_, receive)| {
            receive.listed.is_none() && matches!(receive.state, State::Posted { .. })
        });
        self.fail_each(unlisted.map(|(slot, _)| slot).collect(), error);
    }

    /// Fails every receive that waits on `peer`.
    pub(super) fn fail_waiting_on(&mut self, peer: Rank, error: Error) {
        let slots = self.waiting_on.remove(&peer).unwrap_or_default();
        slots.iter().for_each(|&slot| self.receives[slot].listed = None);
        self.fail_each(slots, error);
    }

    /// Fails them in the order that they were posted.
    fn fail_each(&mut self, mut slots: Vec<usize>, error: Error) {
        slots.sort_unstable_by_key(|&slot| self.receives[slot].number);
        slots.into_iter().for_each(|slot| self.fail(Token(slot as u64), error));
    }

    #[inline]
    fn finish_if_done(&mut self, token: Token) {
        if let State::Matched { status, whole: true, owes_ack: false } = self.receive(token).state {
            self.finish(token, status);
        }
    }

    /// Ends a receive that has got its message.
    #[inline]
    fn finish(&mut self, token: Token, status: Status) {
        let capacity = self.buffer(token).len();
        self.count(status, capacity);
        let result = match self.receive(token).target {
            _ if status.len <= capacity as u64 => Ok(status),
            Target::Resizing(_) => Err(Error::TooLong { status }),
            _ => Err(Error::Truncated { status, capacity }),
        };
        self.received(token, result);
    }

    #[inline]
    fn count(&mut self, status: Status, capacity: usize) {
        let stored = status.len.min(capacity as u64);
        self.stats.messages_received += 1;
        self.stats.bytes_received += stored;
        self.stats.dropped_truncated_bytes += status.len - stored;
    }

    /// Ends a receive.
    #[inline]
    fn received(&mut self, token: Token, result: Result<Status, Error>) {
        let Receive { number, target, .. } = self.remove(token);
        let buf = match target {
            Target::Vec(buf) | Target::Resizing(buf) => buf,
            Target::Shared(_) => Vec::new(),
            Target::Collective(loan) => {
                return self.collectives.end_transfer(loan, result.map(|status| status.len));
            }
        };
        if self.abandoned.is_filling(token) {
            return self.filled(token, buf, result);
        }
        let request = Request { number, place: Place::Receive(token.0 as usize) };
        let result = self.collectives.communicators.for_caller(result);
        self.events.push_back(Event::Received { request, buf, result });
    }

    #[inline]
    fn remove(&mut self, token: Token) -> Receive {
        self.unlist(token);
        self.receives.remove(token.0 as usize)
    }

    #[inline]
    fn list(&mut self, token: Token, rank: Rank) {
        let list = self.waiting_on.entry(rank).or_default();
        self.receives[token.0 as usize].listed = Some((rank, list.len() as u32));
        list.push(token.0 as usize);
    }

    #[inline]
    fn unlist(&mut self, token: Token) {
        let Some((rank, at)) = self.receive(token).listed.take() else { return };
        let list = self.waiting_on.get_mut(&rank).expect("a listed receive has its list");
        list.swap_remove(at as usize);
        if let Some(&moved) = list.get(at as usize) {
            self.receives[moved].listed = Some((rank, at));
        }
    }

    /// The bytes that a receive fills.
    #[inline]
    fn buffer(&mut self, token: Token) -> &mut [u8] {
        match &mut self.receives[token.0 as usize].target {
            Target::Vec(buf) | Target::Resizing(buf) => buf,
            Target::Shared(buf) => (*buf.0).as_mut(),
            Target::Collective(loan) => self.collectives.bytes_mut(*loan),
        }
    }

    #[inline]
    fn receive(&mut self, token: Token) -> &mut Receive {
        &mut self.receives[token.0 as usize]
    }
}
