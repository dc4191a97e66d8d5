//! One other rank: its links, and the way from its frames to our receives.

use alloc::vec::Vec;
use core::mem;

use super::link::LinkState;
use super::mailbox::{Held, Mailbox};
use super::outgoing::Outgoing;
use super::{Cause, Config, Error, Link, Status};
use crate::Time;
use crate::ompi::reassembly::{Arrival, Event, Reassembler, Token};
use crate::ompi::{Context, Envelope, Rank};
use crate::support::{KeyedMap, keyed_map};

/// What keeping a message costs beyond its bytes.
const HELD_OVERHEAD: u64 = 256;

/// A sequence number this far ahead cannot be told from one that is behind.
const HALF_THE_SEQUENCE: u16 = 1 << 15;

pub(super) struct Peer {
    rank: Rank,
    /// The open links. We read them all, and send on the first.
    pub links: Vec<Link>,
    pub deferred: Vec<Link>,
    pub dial: Dial,
    pub failed_dials: usize,
    pub give_up_at: Option<Time>,
    pub outgoing: Outgoing,
    /// The link on which we sent has ended, though others may still bring messages.
    pub unwritable: Option<Cause>,
    /// We are shutting down, so no new message will ever have a receive.
    pub refusing: bool,
    /// It is in the queue of peers to tend.
    pub queued: bool,
    reassembler: Reassembler,
    first_sequence: u16,
    next_sequence: KeyedMap<Context, u16>,
    early: KeyedMap<(Context, u16), Held>,
    budget_left: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dial {
    None,
    Pending(Link),
    RestingUntil(Time),
}

/// Why reading a link stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// A message has no receive, but the caller has events to see and may post one in return.
    Event,
    Drained,
    Paused,
    Goodbye,
}

impl Peer {
    pub(super) fn new(ours: Rank, rank: Rank, config: &Config, hash_key: u64) -> Self {
        Self {
            rank,
            links: Vec::new(),
            deferred: Vec::new(),
            dial: Dial::None,
            failed_dials: 0,
            give_up_at: None,
            outgoing: Outgoing::new(ours, rank, config, hash_key),
            unwritable: None,
            refusing: false,
            queued: false,
            reassembler: Reassembler::new(config.dialect, config.reassembly.clone()),
            first_sequence: config.dialect.first_sequence(),
            next_sequence: keyed_map(hash_key),
            early: keyed_map(hash_key),
            budget_left: config.max_unexpected_bytes as u64,
        }
    }

    /// The link on which we send.
    #[inline]
    pub(super) fn main_link(&self) -> Option<Link> {
        self.links.first().copied().filter(|_| self.unwritable.is_none())
    }

    /// It has neither answered a dial nor made one.
    pub(super) fn is_unheard(&self) -> bool {
        self.links.is_empty() && self.deferred.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outgoing.is_idle() && self.reassembler.is_idle()
    }

    pub(super) fn early_len(&self) -> usize {
        self.early.len()
    }

    /// Fails the sends, and lets receives end without their acks.
    pub(super) fn stop_writing(&mut self, cause: Cause, mailbox: &mut Mailbox) {
        self.unwritable.get_or_insert(cause);
        self.outgoing.abandon(Error::Peer { peer: self.rank, cause }, mailbox);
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
            match self.reassembler.read(connection, &mut input)? {
                None => break Stop::Drained,
                Some(Event::Goodbye) => break Stop::Goodbye,
                Some(Event::Arrived { .. }) if self.refusing => self.reassembler.hold(connection),
                Some(Event::HeldData { .. }) if self.refusing => {}
                Some(Event::Held { arrival }) if self.refusing => self.refuse(arrival, mailbox),
                Some(Event::Arrived { arrival }) => {
                    let ahead = self.check(arrival)?;
                    let status = self.status(arrival);
                    let receive =
                        (ahead == 0).then(|| mailbox.matcher.match_message(status.envelope));
                    if let Some(token) = receive.flatten() {
                        self.reassembler.place(connection, token, mailbox.assign(token, status));
                        self.advance(arrival, mailbox);
                    } else if !mailbox.events.is_empty() {
                        break Stop::Event;
                    } else if ahead < HALF_THE_SEQUENCE && cost(arrival) <= self.budget_left {
                        self.budget_left -= cost(arrival);
                        holding.reserve_exact(arrival.first_len() as usize);
                        self.reassembler.hold(connection);
                    } else {
                        break Stop::Paused;
                    }
                }
                Some(Event::HeldData { bytes }) => holding.extend_from_slice(bytes),
                Some(Event::Held { arrival }) => {
                    self.admit(Held { arrival, bytes: mem::take(holding).into() }, mailbox)?;
                }
                Some(Event::Answered { send, answer }) if self.unwritable.is_none() => {
                    self.outgoing.answered(send, answer, mailbox)?;
                }
                Some(event) => self.apply(event, mailbox),
            }
        };
        let taken = inbox.data().len() - input.len();
        inbox.take(taken);
        link.used |= taken > 0;
        self.apply_pending(mailbox);
        Ok(stop)
    }

    /// Gives a held message to a receive.
    pub(super) fn deliver(&mut self, held: Held, token: Token, mailbox: &mut Mailbox) {
        self.budget_left += cost(held.arrival);
        let capacity = mailbox.assign(token, self.status(held.arrival));
        mailbox.store(token, 0, &held.bytes);
        self.reassembler.place_held(held.arrival, token, capacity);
        self.apply_pending(mailbox);
    }

    /// Drops a message, and tells the sender if the dialect can.
    pub(super) fn refuse(&mut self, arrival: Arrival, mailbox: &mut Mailbox) {
        mailbox.stats.dropped_unreceived_messages += 1;
        if let Some(nack) = self.reassembler.refuse(arrival)
            && self.unwritable.is_none()
        {
            self.outgoing.refuse(nack);
        }
    }

    /// What a probe would say of `arrival`, if its turn has come.
    pub(super) fn due(&self, arrival: Arrival) -> Option<Status> {
        (self.ahead(arrival) == 0).then(|| self.status(arrival))
    }

    #[inline]
    fn apply_pending(&mut self, mailbox: &mut Mailbox) {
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

    /// Checks a header, and says how far ahead of its turn the message is.
    #[inline]
    fn check(&self, arrival: Arrival) -> Result<u16, Cause> {
        let Envelope { context, rank: claimed, .. } = arrival.envelope();
        if context == Context::WORLD && claimed != self.rank {
            return Err(Cause::WrongSource { claimed });
        }
        match self.ahead(arrival) {
            // Only another link could bring what lies between.
            HALF_THE_SEQUENCE.. if self.links.len() == 1 => Err(self.out_of_sequence(arrival)),
            ahead => Ok(ahead),
        }
    }

    /// Files a held message whose first fragment is whole.
    fn admit(&mut self, held: Held, mailbox: &mut Mailbox) -> Result<(), Cause> {
        let arrival = held.arrival;
        let key = (arrival.envelope().context, arrival.sequence());
        match self.ahead(arrival) {
            0 => {
                self.offer(held, mailbox);
                self.advance(arrival, mailbox);
            }
            1..HALF_THE_SEQUENCE if !self.early.contains_key(&key) => {
                mailbox.stats.early_messages += 1;
                self.early.insert(key, held);
            }
            _ => return Err(self.out_of_sequence(arrival)),
        }
        Ok(())
    }

    /// Matches a held message whose turn has come, or leaves it for a later receive.
    fn offer(&mut self, held: Held, mailbox: &mut Mailbox) {
        let envelope = self.status(held.arrival).envelope;
        match mailbox.matcher.match_message(envelope) {
            Some(token) => self.deliver(held, token, mailbox),
            None => {
                mailbox.stats.unexpected_messages += 1;
                mailbox.matcher.queue_message(envelope, held);
            }
        }
    }

    /// Moves the sequence past `arrival`, and past the early messages that waited for it.
    #[inline]
    fn advance(&mut self, arrival: Arrival, mailbox: &mut Mailbox) {
        let context = arrival.envelope().context;
        let mut next = arrival.sequence().wrapping_add(1);
        while !self.early.is_empty()
            && let Some(held) = self.early.remove(&(context, next))
        {
            self.offer(held, mailbox);
            next = next.wrapping_add(1);
        }
        self.next_sequence.insert(context, next);
    }

    #[inline]
    fn ahead(&self, arrival: Arrival) -> u16 {
        let next = self.next_sequence.get(&arrival.envelope().context);
        arrival.sequence().wrapping_sub(*next.unwrap_or(&self.first_sequence))
    }

    fn out_of_sequence(&self, arrival: Arrival) -> Cause {
        let sequence = arrival.sequence();
        Cause::OutOfSequence { sequence, expected: sequence.wrapping_sub(self.ahead(arrival)) }
    }

    /// The hello names the sender. The header's rank is only that within the communicator.
    #[inline]
    fn status(&self, arrival: Arrival) -> Status {
        let envelope = Envelope { rank: self.rank, ..arrival.envelope() };
        Status { envelope, len: arrival.message_len() }
    }
}

fn cost(arrival: Arrival) -> u64 {
    arrival.first_len().saturating_add(HELD_OVERHEAD)
}
