//! One other rank: its open links, and the way from its frames to our receives.

mod order;

use alloc::vec::Vec;
use core::mem;

use super::budget::Budget;
use super::buffers::Payload;
use super::encoder::Encoder;
use super::event::MatchOrder;
use super::link::LinkState;
use super::mailbox::Mailbox;
use super::outgoing::{Mode, Outgoing};
use super::requests::Slot;
use super::sequence::Sequences;
use super::shm::Shared;
use super::unexpected::{Held, HeldBytes, cost};
use super::{Cause, Config, Error, Link, Request, Stage, Status};
use crate::ompi::reassembly::{Ack, Answer, Arrival, Connection, Event, Reassembler};
use crate::ompi::wire::ob1;
use crate::ompi::{Context, Dialect, Envelope, Rank};
use crate::support::{KeyedMap, keyed_map};

pub(super) struct Peer {
    rank: Rank,
    is_ourselves: bool,
    dialect: Dialect,
    /// The open links. We read them all, and send on the first.
    pub links: Vec<Link>,
    /// Its local index, if the first link is through shared memory.
    pub local: Option<u32>,
    /// It is a real rank there, whose later messages pass those that wait for room.
    reorders: bool,
    pub outgoing: Outgoing,
    /// It is in the queue of peers with output to prepare.
    pub queued: bool,
    /// The link on which we sent has ended, though there may still be messages to read.
    unwritable: Option<Cause>,
    /// It has closed a link that had carried frames, so it has gone once the others have ended.
    pub is_leaving: bool,
    /// We are shutting down, so no new message will ever have a receive.
    refusing: bool,
    pub reassembler: Reassembler,
    sequences: Sequences,
    /// The messages that came ahead of their turn, over another link.
    early: KeyedMap<(Context, u16), (Arrival, HeldBytes)>,
    pub budget: Budget,
    /// The cost of the held messages that are early or half read, and so not in the mailbox.
    unqueued_cost: u64,
}

/// Why reading a link stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// A message has no receive, but the caller has events to see and may post one in return.
    Event,
    Drained,
    /// A message has no receive, and is over this peer's budget or too far ahead of its turn.
    Paused,
    /// A message has no receive, and is over the budget of all peers together.
    PausedByTotal,
    Goodbye,
}

impl Peer {
    pub(super) fn new(ours: Rank, rank: Rank, config: &Config, hash_key: u64) -> Self {
        Self {
            rank,
            is_ourselves: rank == ours,
            dialect: config.dialect,
            links: Vec::new(),
            local: None,
            reorders: false,
            outgoing: Outgoing::new(rank, config),
            queued: false,
            unwritable: None,
            is_leaving: false,
            refusing: false,
            reassembler: Reassembler::new(config.dialect, config.reassembly.clone()),
            sequences: Sequences::new(config.dialect, hash_key),
            early: keyed_map(hash_key),
            budget: Budget::new(config.max_unexpected_bytes as u64),
            unqueued_cost: 0,
        }
    }

    /// Says that its first link is through shared memory, which has these limits.
    pub(super) fn use_shared_memory(&mut self, index: u32, is_ours: bool, encoder: Encoder) {
        (self.local, self.reorders, self.outgoing.encoder) = (Some(index), !is_ours, encoder);
    }

    /// The link on which we send.
    #[inline]
    pub(super) fn main_link(&self) -> Option<Link> {
        self.links.first().copied().filter(|_| self.unwritable.is_none())
    }

    #[inline]
    pub(super) fn unwritable(&self) -> Option<Cause> {
        self.unwritable
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outgoing.is_idle() && (self.reassembler.is_idle() || self.outgoing.has_stopped_waiting)
    }

    /// Whether a new send could be written at once.
    #[inline]
    pub(super) fn has_idle_link(&self) -> bool {
        self.outgoing.is_quiet() && !self.links.is_empty()
    }

    /// What the oldest transfer with this peer waits for.
    pub(super) fn stage(&self) -> Option<Stage> {
        let reading = (!self.reassembler.is_idle()).then_some(Stage::Reading { peer: self.rank });
        self.outgoing.oldest_stage(!self.links.is_empty()).or(reading)
    }

    #[inline]
    pub(super) fn send(&mut self, request: Request, to: Envelope, buf: Payload, mode: Mode) {
        self.sequences.number(to, |sequence| {
            self.outgoing.send(request, to, sequence, buf, mode);
            true
        });
    }

    /// Writes an eager message into shared memory, if nothing is ahead of it and there is room.
    #[inline]
    pub(super) fn write_now(
        &mut self,
        to: Envelope,
        source: Rank,
        bytes: &[u8],
        shared: &mut Shared,
    ) -> bool {
        let is_next = self.unwritable.is_none() && self.outgoing.is_next_if_eager(bytes.len());
        let Some(index) = self.local.filter(|_| is_next) else { return false };
        let Envelope { context, tag, .. } = to;
        self.sequences.number(to, |sequence| {
            shared.write_match(index, ob1::Envelope { context, source, tag, sequence }, bytes)
        })
    }

    /// From now on, drops each message that no receive has matched.
    pub(super) fn refuse_new_messages(&mut self) {
        self.refusing = true;
    }

    /// Fails the sends, and lets receives end without their acks. If there is `more_input`, a
    /// send that lacks only its ack is spared, since the ack may be part of that input.
    pub(super) fn stop_writing(&mut self, cause: Cause, more_input: bool, mailbox: &mut Mailbox) {
        self.unwritable.get_or_insert(cause);
        self.outgoing.fail(Error::Peer { peer: self.rank, cause }, more_input, mailbox);
    }

    /// Fails the sends, and drops the messages whose turn has not come.
    pub(super) fn end(mut self, error: Error, mailbox: &mut Mailbox) {
        self.outgoing.fail(error, false, mailbox);
        mailbox.stats.dropped_unreceived_messages += self.early.len() as u64;
        mailbox.unexpected.refund(self.unqueued_cost);
    }

    pub(super) fn restart_context(&mut self, context: Context, mailbox: &mut Mailbox) {
        self.sequences.restart(context);
        let early: Vec<_> = self.early.extract_if(|key, _| key.0 == context).collect();
        for (_, (arrival, bytes)) in early {
            self.unqueued_cost -= cost(arrival);
            let held = mailbox.unexpected.hold(arrival, bytes, MatchOrder::default());
            self.discard(held, mailbox);
        }
    }

    /// Works through the input that `link` holds.
    #[inline]
    pub(super) fn read(
        &mut self,
        link: &mut LinkState,
        mailbox: &mut Mailbox,
    ) -> Result<Stop, Cause> {
        let LinkState { inbox, connection, holding, .. } = link;
        let mut input = inbox.data();
        let stop = loop {
            while let Some((envelope, payload, rest)) =
                self.reassembler.peek_eager(connection, input)
                && self.deliver_eager(envelope, payload, mailbox)
            {
                input = rest;
            }
            match self.reassembler.read(connection, &mut input)? {
                None => break Stop::Drained,
                Some(Event::Goodbye) => break Stop::Goodbye,
                Some(Event::Arrived { .. }) if self.refusing => self.reassembler.hold(connection),
                Some(Event::HeldData { .. }) if self.refusing => {}
                Some(Event::Held { arrival }) if self.refusing => {
                    self.refuse(Some(arrival), mailbox)
                }
                Some(Event::Arrived { arrival }) => {
                    let ahead = self.check(arrival)?;
                    let envelope = self.status(arrival).envelope;
                    let receive = (ahead == 0).then(|| mailbox.matcher.match_message(envelope));
                    let has_given_way = self.budget.has_given_way(cost(arrival));
                    if let Some(slot) = receive.flatten() {
                        self.place(connection, arrival, slot, mailbox);
                    } else if mailbox.has_events() {
                        break Stop::Event;
                    } else if self.is_too_far(ahead)
                        || !(has_given_way || self.budget.allows(cost(arrival)))
                    {
                        break Stop::Paused;
                    } else if has_given_way || mailbox.unexpected.allows(cost(arrival)) {
                        *holding = mailbox.unexpected.reserve(arrival)?;
                        self.budget.charge(cost(arrival));
                        self.unqueued_cost += cost(arrival);
                        self.reassembler.hold(connection);
                    } else {
                        break Stop::PausedByTotal;
                    }
                }
                Some(Event::HeldData { bytes }) => holding.extend_from_slice(bytes),
                Some(Event::Held { arrival }) => {
                    self.put_in_sequence(arrival, mem::take(holding), mailbox)?;
                }
                Some(Event::Answered { send, answer }) => {
                    match self.outgoing.answered(send, answer, mailbox) {
                        // It may answer a send that we have already failed.
                        Err(_)
                            if self.unwritable.is_some() || self.outgoing.has_stopped_waiting => {}
                        result => result?,
                    }
                }
                Some(event) => self.apply(event, mailbox),
            }
        };
        let taken = inbox.data().len() - input.len();
        link.consume(taken);
        self.apply_pending(mailbox);
        Ok(stop)
    }

    /// Gives a receive the message whose header `connection` has just read.
    #[inline]
    pub(super) fn place(
        &mut self,
        connection: &mut Connection,
        arrival: Arrival,
        slot: Slot,
        mailbox: &mut Mailbox,
    ) {
        let status = Status { order: mailbox.next_in_order(), ..self.status(arrival) };
        let (token, capacity) = mailbox.assign(slot, status);
        self.reassembler.place(connection, token, capacity);
        self.advance(arrival, mailbox);
    }

    /// Gives a held message to a receive.
    pub(super) fn deliver(
        &mut self,
        envelope: Envelope,
        held: Held,
        slot: Slot,
        mailbox: &mut Mailbox,
    ) {
        self.budget.refund(held.cost());
        let status =
            Status { envelope, len: mailbox.unexpected.message_len(&held), order: held.order };
        if let Some(arrival) = mailbox.unexpected.rendezvous(&held) {
            let (token, capacity) = mailbox.assign(slot, status);
            mailbox.store(token, 0, &held.bytes);
            self.reassembler.place_held(arrival, token, capacity);
        } else {
            mailbox.deliver_whole(slot, status, &held.bytes);
        }
        mailbox.unexpected.release(held);
        self.apply_pending(mailbox);
    }

    /// Drops a held message that no receive will take.
    pub(super) fn discard(&mut self, held: Held, mailbox: &mut Mailbox) {
        self.budget.refund(held.cost());
        self.refuse(mailbox.unexpected.rendezvous(&held), mailbox);
        mailbox.unexpected.release(held);
    }

    /// What a probe would say of `arrival`, if its turn has come.
    pub(super) fn due(&self, arrival: Arrival) -> Option<Status> {
        (self.ahead(arrival) == 0).then(|| self.status(arrival))
    }

    /// The short way for a whole message that is in turn and has its receive. It says whether that
    /// was so; if not, nothing has changed.
    #[inline]
    pub(super) fn deliver_eager(
        &mut self,
        header: ob1::Envelope,
        payload: &[u8],
        to: &mut Mailbox,
    ) -> bool {
        let envelope = Envelope { context: header.context, rank: self.rank, tag: header.tag };
        if self.is_next(header)
            && let Some(slot) = to.matcher.match_message(envelope)
        {
            self.pass(header);
            let status = Status { envelope, len: payload.len() as u64, order: to.next_in_order() };
            to.deliver_whole(slot, status, payload);
            return true;
        }
        false
    }

    /// Whether a message may be matched now, and nothing waits for it.
    #[inline]
    pub(super) fn is_next(&self, header: ob1::Envelope) -> bool {
        (header.source == self.rank || header.context != Context::WORLD)
            && self.early.is_empty()
            && self.sequences.ahead(header.context, header.sequence) == 0
            && !self.refusing
    }

    /// Moves the sequence past a message that was [next](Self::is_next).
    #[inline(always)]
    pub(super) fn pass(&mut self, header: ob1::Envelope) {
        self.sequences.expect(header.context, header.sequence.wrapping_add(1));
    }

    /// Counts a dropped message, and tells a sender that waits for it, where that can be done.
    fn refuse(&mut self, header: Option<Arrival>, mailbox: &mut Mailbox) {
        mailbox.stats.dropped_unreceived_messages += 1;
        let Some((arrival, send)) = header.zip(header.and_then(|header| header.waiting_send()))
        else {
            return;
        };
        // Otherwise our goodbye tells it. But two ranks that leave could each wait for the other.
        let may_deadlock = self.refusing && self.outgoing.awaits_a_match();
        let revoking = || Ack::revoking(self.dialect, send).filter(|_| may_deadlock);
        if self.is_ourselves {
            _ = self.outgoing.answered(send, Answer::Refused, mailbox);
        } else if let Some(nack) = self.reassembler.refuse(arrival).or_else(revoking)
            && self.unwritable.is_none()
        {
            self.outgoing.refuse(nack);
        }
    }

    #[inline]
    pub(super) fn apply_pending(&mut self, mailbox: &mut Mailbox) {
        while let Some(event) = self.reassembler.pending() {
            self.apply(event, mailbox);
        }
    }

    #[inline]
    fn apply(&mut self, event: Event<'_>, mailbox: &mut Mailbox) {
        match event {
            Event::Data { token, offset, bytes } => mailbox.store(token, offset, bytes),
            Event::Complete { token, .. } => mailbox.set_whole(token),
            Event::AckDue { token, ack } if self.unwritable.is_none() => {
                mailbox.set_owes_ack(token, true);
                self.outgoing.reply(ack, token);
            }
            Event::Skipped { .. } => mailbox.stats.dropped_foreign_frames += 1,
            _ => {}
        }
    }

    /// The hello names the sender. The header's rank is only that within the communicator.
    #[inline]
    fn status(&self, arrival: Arrival) -> Status {
        let envelope = Envelope { rank: self.rank, ..arrival.envelope() };
        Status::unnumbered(envelope, arrival.message_len())
    }
}
