//! Puts one peer's messages in the order of their sequence numbers.

use super::Peer;
use crate::ompi::endpoint::Cause;
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::sequence::HALF_THE_SEQUENCE;
use crate::ompi::endpoint::unexpected::HeldBytes;
use crate::ompi::reassembly::Arrival;
use crate::ompi::{Context, Envelope};

impl Peer {
    /// Checks a header, and says how far ahead of its turn the message is.
    #[inline]
    pub(super) fn check(&mut self, arrival: Arrival) -> Result<u16, Cause> {
        let Envelope { context, rank: claimed, .. } = arrival.envelope();
        if context == Context::WORLD && claimed != self.rank {
            return Err(Cause::WrongSource { claimed });
        }
        if arrival.sequence() == 0 {
            self.sequences.detect_overtaking(context, self.links.len() > 1 || self.reorders);
        }
        match self.ahead(arrival) {
            // Only another link could bring what lies between.
            ahead if self.is_too_far(ahead) && self.links.len() == 1 => {
                Err(self.out_of_sequence(arrival))
            }
            ahead => Ok(ahead),
        }
    }

    /// Files a held message whose first fragment is whole.
    pub(super) fn put_in_sequence(
        &mut self,
        arrival: Arrival,
        bytes: HeldBytes,
        mailbox: &mut Mailbox,
    ) -> Result<(), Cause> {
        let key = (arrival.envelope().context, arrival.sequence());
        match self.ahead(arrival) {
            0 => {
                self.match_or_queue(arrival, bytes, mailbox);
                self.advance(arrival, mailbox);
            }
            ahead if !self.is_too_far(ahead) && !self.early.contains_key(&key) => {
                mailbox.stats.early_messages += 1;
                self.early.insert(key, (arrival, bytes));
            }
            _ => return Err(self.out_of_sequence(arrival)),
        }
        Ok(())
    }

    /// Matches a held message whose turn has come, or leaves it for a later receive.
    fn match_or_queue(&mut self, arrival: Arrival, bytes: HeldBytes, mailbox: &mut Mailbox) {
        let order = mailbox.next_in_order();
        let held = mailbox.unexpected.hold(arrival, bytes, order);
        self.unqueued_cost -= held.cost();
        let envelope = self.status(arrival).envelope;
        match mailbox.matcher.match_message(envelope) {
            Some(slot) => self.deliver(envelope, held, slot, mailbox),
            None => {
                mailbox.stats.unexpected_messages += 1;
                mailbox.matcher.queue_message(envelope, held);
                mailbox.announce(envelope, arrival.message_len());
                if envelope.tag.0 < 0 {
                    mailbox.collectives.strays.watch();
                }
            }
        }
    }

    /// Moves the sequence past `arrival`, and past the early messages that waited for it.
    #[inline]
    pub(super) fn advance(&mut self, arrival: Arrival, mailbox: &mut Mailbox) {
        let context = arrival.envelope().context;
        let mut next = arrival.sequence().wrapping_add(1);
        while !self.early.is_empty()
            && let Some((arrival, bytes)) = self.early.remove(&(context, next))
        {
            self.match_or_queue(arrival, bytes, mailbox);
            next = next.wrapping_add(1);
        }
        self.sequences.expect(context, next);
    }

    #[inline]
    pub(super) fn ahead(&self, arrival: Arrival) -> u16 {
        self.sequences.ahead(arrival.envelope().context, arrival.sequence())
    }

    /// In shared memory nothing bounds how many messages one may pass, and no other link can bring
    /// them while this one is paused.
    #[inline]
    pub(super) fn is_too_far(&self, ahead: u16) -> bool {
        ahead >= HALF_THE_SEQUENCE && !self.reorders
    }

    fn out_of_sequence(&self, arrival: Arrival) -> Cause {
        let sequence = arrival.sequence();
        Cause::OutOfSequence { sequence, expected: sequence.wrapping_sub(self.ahead(arrival)) }
    }
}
