//! The receives and their buffers, the messages that wait for one, and the results that wait for
//! the caller. All peers deliver to it.

mod incoming;
mod results;
mod returned;
mod waiting;

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use slab::Slab;

use self::incoming::Incoming;
use self::results::Untold;
use self::returned::Returned;
use self::waiting::Waiting;
use super::buffers::{Payload, Target};
use super::collectives::{Collectives, Loan};
use super::event::MatchOrder;
use super::requests::{Interest, Receive, Requests, Slot, State, Work};
use super::unexpected::{Held, Unexpected};
use super::{Config, Error, Event, Link, Rejection, Request, Stage, Stats, Status};
use crate::ompi::matching::Matcher;
use crate::ompi::{Envelope, Pattern, Rank};

pub(super) struct Mailbox {
    pub requests: Requests,
    pub matcher: Matcher<Slot, Held>,
    pub unexpected: Unexpected,
    pub collectives: Collectives,
    pub stats: Stats,
    /// The caller takes results itself, so `poll` gives none.
    pub keeps_results: bool,
    /// The news that ends no request.
    events: VecDeque<Event>,
    probes: Matcher<Slot, ()>,
    waiting: Waiting,
    incoming: Slab<Incoming>,
    returned: Returned,
    untold: Untold,
    matched: u64,
    pub max_resized_bytes: u64,
}

impl Mailbox {
    pub(super) fn new(rank: Rank, size: u32, config: &Config, hash_key: u64) -> Self {
        Self {
            requests: Requests::default(),
            matcher: Matcher::new(hash_key),
            unexpected: Unexpected::new(config, hash_key),
            collectives: Collectives::new(rank, size, &config.collective),
            stats: Stats::default(),
            keeps_results: false,
            events: VecDeque::new(),
            probes: Matcher::new(hash_key),
            waiting: Waiting::new(hash_key),
            incoming: Slab::new(),
            returned: Returned::default(),
            untold: Untold::new(config.max_interrupted_sends),
            matched: 0,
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

    /// Whether the caller or a collective is about to get news, and so may post a receive.
    #[inline]
    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty()
            || (!self.keeps_results && self.requests.results() > 0)
            || self.collectives.has_work()
    }

    /// Results come first, so that a peer's messages precede the news that it has gone.
    #[inline]
    pub(super) fn next_event(&mut self) -> Option<Event> {
        self.settle();
        if !self.keeps_results && self.requests.results() > 0 {
            return self.take_oldest();
        }
        self.events.pop_front()
    }

    /// Numbers a message that is next to be matched.
    #[inline]
    pub(super) fn next_in_order(&mut self) -> MatchOrder {
        self.matched += 1;
        MatchOrder(self.matched)
    }

    /// The bytes that a send reads.
    #[inline]
    pub(super) fn payload<'a>(&'a self, payload: &'a Payload) -> &'a [u8] {
        match payload {
            Payload::Caller(buf) => buf,
            Payload::Collective(loan) => self.collectives.bytes(*loan),
        }
    }

    #[inline(always)]
    pub(super) fn add_receive(&mut self, pattern: Pattern, target: Target) -> Request {
        let interest = match target {
            Target::Collective(_) => Interest::None,
            _ => Interest::Wanted,
        };
        self.requests.add(Work::Receive(Receive { target, pattern, state: State::New }), interest)
    }

    /// Lets a receive or a probe wait for its message.
    #[inline]
    pub(super) fn post(&mut self, slot: Slot) {
        let receive = self.requests.receive(slot);
        let posted = match receive.target {
            Target::Probe => self.probes.queue_receive(receive.pattern, slot),
            _ => self.matcher.queue_receive(receive.pattern, slot),
        };
        let list = self.waiting.list(receive.pattern.source);
        receive.state = State::Posted(posted, list.len() as u32);
        list.push(slot);
    }

    /// Whether a posted receive or probe could take a message from `rank`.
    pub(super) fn awaits(&self, rank: Rank) -> bool {
        !(self.waiting.on_any_source().is_empty() && self.waiting.on(rank).is_empty())
    }

    /// The ranks that posted receives and probes name, in no order.
    pub(super) fn awaited_senders(&self) -> impl Iterator<Item = Rank> {
        self.waiting.sources()
    }

    /// The message that a receive would get now.
    #[inline]
    pub(super) fn probe(&mut self, pattern: Pattern) -> Option<Status> {
        if self.holds_messages() { self.search(pattern) } else { None }
    }

    /// Whether any message waits for its receive.
    #[inline]
    pub(super) fn holds_messages(&self) -> bool {
        self.matcher.has_messages() || !self.returned.is_empty() || self.unexpected.has_pauses()
    }

    fn search(&mut self, pattern: Pattern) -> Option<Status> {
        let held = |mailbox: &Self| {
            let (envelope, held) = mailbox.matcher.probe(pattern)?;
            Some(Status::unnumbered(envelope, mailbox.unexpected.message_len(held)))
        };
        let found = self.probe_returned(pattern).or_else(|| held(self));
        found.or_else(|| Some(self.unexpected.blocking(pattern)?.1))
    }

    /// Ends the probes that wait for a message which has found no receive.
    #[inline]
    pub(super) fn announce(&mut self, envelope: Envelope, len: u64) {
        while let Some(slot) = self.probes.match_message(envelope) {
            self.end_receive(slot, State::Whole(Status::unnumbered(envelope, len), None));
        }
    }

    /// What a receive that has not ended waits for.
    pub(super) fn stage(&self, receive: &Receive) -> Stage {
        match receive.state {
            State::Arriving(token) => self.incoming[token.0 as usize].stage(),
            _ => Stage::AwaitingMessage,
        }
    }

    pub(super) fn fail(&mut self, slot: Slot, error: Error) {
        self.unpost(slot);
        self.end_receive(slot, State::Failed(error));
    }

    /// Fails the receives and probes that have no message yet, if `is_chosen`.
    pub(super) fn fail_posted(&mut self, error: Error, is_chosen: impl Fn(&Receive) -> bool) {
        self.settle();
        let posted = self.requests.receives().filter(|(_, r)| matches!(r.state, State::Posted(..)));
        let chosen = posted.filter(|(_, receive)| is_chosen(receive));
        self.fail_each(chosen.map(|(request, _)| request.slot).collect(), error);
    }

    /// Fails every receive that waits on `peer`.
    pub(super) fn fail_waiting_on(&mut self, peer: Rank, error: Error) {
        self.settle();
        self.lose_incoming(peer, error);
        self.fail_each(self.waiting.on(peer).to_vec(), error);
        self.waiting.forget(peer);
    }

    /// Gives a receive its last state. That of a collective's ends its transfer.
    #[inline(always)]
    pub(super) fn end_receive(&mut self, slot: Slot, state: State) {
        let has_message = matches!(state, State::Whole(..));
        match self.set_state(slot, state).target {
            Target::Caller(_) => self.requests.end(slot),
            Target::Probe => return self.requests.end(slot),
            Target::Collective(loan) => self.end_transfer(slot, loan),
        }
        self.stats.messages_received += u64::from(has_message);
    }

    fn end_transfer(&mut self, slot: Slot, loan: Loan) {
        let result = match self.requests.receive(slot).state {
            State::Whole(status, _) => Ok(status.len),
            ref state => Err(state.error()),
        };
        if let Ok(len) = result {
            self.count_stored(len, loan.len);
        }
        self.requests.remove(slot);
        self.collectives.end_transfer(loan, result);
    }

    /// Fails them in the order that they were posted.
    fn fail_each(&mut self, mut slots: Vec<Slot>, error: Error) {
        slots.sort_unstable_by_key(|&slot| self.requests.entry(slot).number);
        slots.into_iter().for_each(|slot| self.fail(slot, error));
    }

    /// Takes a receive out of its matcher, if it is there.
    fn unpost(&mut self, slot: Slot) {
        match self.requests.receive(slot) {
            Receive { target: Target::Probe, state: State::Posted(posted, _), .. } => {
                self.probes.cancel(*posted)
            }
            Receive { state: State::Posted(posted, _), .. } => self.matcher.cancel(*posted),
            _ => None,
        };
    }

    /// A receive that was posted must have left its matcher.
    #[inline(always)]
    fn set_state(&mut self, slot: Slot, state: State) -> &mut Receive {
        if let Receive { state: State::Posted(_, at), pattern, .. } = *self.requests.receive(slot) {
            self.unlist(pattern.source, at);
        }
        let receive = self.requests.receive(slot);
        receive.state = state;
        receive
    }

    #[inline(always)]
    fn unlist(&mut self, source: Option<Rank>, at: u32) {
        let list = self.waiting.list(source);
        list.swap_remove(at as usize);
        if let Some(&moved) = list.get(at as usize)
            && let State::Posted(_, place) = &mut self.requests.receive(moved).state
        {
            *place = at;
        }
    }

    #[inline]
    fn count_stored(&mut self, len: u64, capacity: usize) {
        let stored = len.min(capacity as u64);
        self.stats.bytes_received += stored;
        self.stats.dropped_truncated_bytes += len - stored;
    }
}
