//! The commonest case, with no request: a short message to or from a neighbour, and nothing queued.

use super::Shared;
use crate::ompi::endpoint::collectives::Loan;
use crate::ompi::endpoint::peer::Peer;
use crate::ompi::endpoint::{Endpoint, Stats, Status};
use crate::ompi::wire::ob1::{self, MATCH};
use crate::ompi::{Envelope, Pattern, Rank, Tag};

impl Endpoint {
    /// Sends `bytes` if that takes no waiting and no `poll`, and says whether it did. That is so for
    /// an eager message through shared memory, if there is room and no other is queued.
    #[inline]
    pub fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let destination = self.mailbox.collectives.communicators.destination(to);
        let (Ok(translated), Some(shared)) = (destination, &mut self.links.shared) else {
            return false;
        };
        let (to, source) = translated.unwrap_or((to, self.name.rank));
        let peer = self.peers.get_mut(to.rank).filter(|_| !self.is_closing);
        let is_sent = peer.is_some_and(|peer| peer.write_now(to, source, bytes, shared));
        if is_sent {
            self.sent_straight(bytes.len());
        }
        is_sent
    }

    /// Receives into the front of `into` if that takes no `poll`. That is so when no request is
    /// under way, and the next thing in shared memory from the rank that `pattern` names is an eager
    /// message that fits. While nothing has come, it looks again if `keep_looking` says so.
    ///
    /// `None` means that it has taken nothing, and that you need a request.
    #[inline]
    pub fn receive_now(
        &mut self,
        pattern: Pattern,
        into: &mut [u8],
        keep_looking: impl FnMut() -> bool,
    ) -> Option<Status> {
        let Self { links, peers, mailbox, .. } = self;
        let (shared, context, rank) = (links.shared.as_mut()?, pattern.context, pattern.source?);
        let pattern = mailbox.collectives.communicators.world_pattern(pattern).ok()?;
        if self.is_closing || mailbox.requests.any_under_way() || mailbox.probe(pattern).is_some() {
            return None;
        }
        let (tag, len) =
            shared.take(peers.get_mut(pattern.source?)?, pattern, into, keep_looking)?;
        count_received(&mut mailbox.stats, len);
        Some(Status::unnumbered(Envelope { context, rank, tag }, len))
    }

    /// Does a collective's send as [`send_now`](Self::send_now) would, and says whether it could.
    #[inline]
    pub(in crate::ompi::endpoint) fn send_loan_now(
        &mut self,
        to: Envelope,
        source: Rank,
        loan: Loan,
    ) -> bool {
        let Some(shared) = self.links.shared.as_mut().filter(|_| !self.peers.is_leaving()) else {
            return false;
        };
        let (peer, bytes) = (self.peers.get_mut(to.rank), self.mailbox.collectives.bytes(loan));
        let is_sent = peer.is_some_and(|peer| peer.write_now(to, source, bytes, shared));
        if is_sent {
            self.sent_straight(loan.len);
            self.mailbox.collectives.end_transfer(loan, Ok(loan.len as u64));
        }
        is_sent
    }

    /// Does a collective's receive if its message is next in shared memory, and no other wants it.
    #[inline]
    pub(in crate::ompi::endpoint) fn receive_loan_now(
        &mut self,
        from: Envelope,
        loan: Loan,
    ) -> Option<()> {
        let Self { links, peers, mailbox, .. } = self;
        let (shared, peer) = (links.shared.as_mut()?, peers.get_mut(from.rank)?);
        if peer.local.is_none() || mailbox.awaits(from.rank) || mailbox.probe(from.into()).is_some()
        {
            return None;
        }
        let (_, len) =
            shared.take(peer, from.into(), mailbox.collectives.bytes_mut(loan), || false)?;
        count_received(&mut mailbox.stats, len);
        mailbox.collectives.end_transfer(loan, Ok(len));
        Some(())
    }

    #[inline]
    fn sent_straight(&mut self, len: usize) {
        if let Some(shared) = &mut self.links.shared {
            shared.transport.ring();
        }
        self.mailbox.stats.messages_sent += 1;
        self.mailbox.stats.bytes_sent += len as u64;
    }
}

#[inline]
fn count_received(stats: &mut Stats, len: u64) {
    stats.messages_received += 1;
    stats.bytes_received += len;
}

impl Shared {
    /// Takes the next thing from `peer`, which `pattern` names, if that is an eager message that
    /// fits both `pattern` and `into`. It gives the tag and the length.
    #[inline(always)]
    fn take(
        &mut self,
        peer: &mut Peer,
        pattern: Pattern,
        into: &mut [u8],
        mut keep_looking: impl FnMut() -> bool,
    ) -> Option<(Tag, u64)> {
        let from = peer.local.filter(|&from| self.locals[from as usize].reading.is_none())?;
        let (rank, transport) = (pattern.source.filter(|_| !self.is_broken)?, &mut self.transport);
        // All that can be checked before the message has come is off the path of its answer.
        let incoming = loop {
            match transport.peek(from).ok()? {
                Some(incoming) => break Some(incoming).filter(|incoming| incoming.tag == MATCH)?,
                None if transport.drain_fifo_for(from) => {}
                None => keep_looking().then_some(())?,
            }
        };
        let (mut head, head_len) = ([0; 16], self.layout.match_len());
        let into = into.get_mut(..(incoming.len as usize).checked_sub(head_len)?)?;
        transport.memory().read(incoming.body, &mut head[..head_len]);
        let (header, _) = ob1::split_match(&head, self.layout)?;
        let envelope = Envelope { context: header.context, rank, tag: header.tag };
        if !(pattern.fits(envelope) && peer.is_next(header)) {
            return None;
        }
        peer.pass(header);
        transport.memory().read(incoming.body.plus(head_len as u32), into);
        transport.release(incoming);
        transport.ring();
        self.was_active = true;
        Some((header.tag, into.len() as u64))
    }
}
