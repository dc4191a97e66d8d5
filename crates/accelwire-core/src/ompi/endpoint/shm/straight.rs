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
        peer.is_some_and(|peer| shared.give(peer, to, source, bytes, &mut self.mailbox.stats))
    }

    /// Receives a message if that takes no `poll`. That is so when no request is under way, the next
    /// thing in shared memory from the rank that `pattern` names is an eager message that fits it, and
    /// `room` gives a place of that length. While nothing has come, it looks again if `keep_looking`.
    ///
    /// `None` means that it has taken nothing, and that you need a request.
    #[inline]
    pub fn receive_now<'a>(
        &mut self,
        pattern: Pattern,
        room: impl FnOnce(usize) -> Option<&'a mut [u8]>,
        keep_looking: impl FnMut() -> bool,
    ) -> Option<Status> {
        let Self { links, peers, mailbox, .. } = self;
        let (shared, context, rank) = (links.shared.as_mut()?, pattern.context, pattern.source?);
        let pattern = mailbox.collectives.communicators.world_pattern(pattern).ok()?;
        if self.is_closing || mailbox.requests.any_under_way() || mailbox.probe(pattern).is_some() {
            return None;
        }
        let (peer, limit) = (peers.get_mut(pattern.source?)?, mailbox.max_resized_bytes);
        let room = |len| (len as u64 <= limit).then(|| room(len))?;
        let (tag, len) = shared.take(peer, pattern, room, &mut mailbox.stats, keep_looking)?;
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
        let stats = &mut self.mailbox.stats;
        let is_sent = peer.is_some_and(|peer| shared.give(peer, to, source, bytes, stats));
        if is_sent {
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
        let into = mailbox.collectives.bytes_mut(loan);
        let room = |_| Some(into);
        let (_, len) = shared.take(peer, from.into(), room, &mut mailbox.stats, || false)?;
        mailbox.collectives.end_transfer(loan, Ok(len));
        Some(())
    }
}

impl Shared {
    /// Writes an eager message if nothing is ahead of it and there is room, and says whether it did.
    #[inline(always)]
    pub(in crate::ompi::endpoint) fn give(
        &mut self,
        peer: &mut Peer,
        to: Envelope,
        source: Rank,
        bytes: &[u8],
        stats: &mut Stats,
    ) -> bool {
        let is_sent = peer.write_now(to, source, bytes, self);
        if is_sent {
            self.transport.ring();
            stats.messages_sent += 1;
            stats.bytes_sent += bytes.len() as u64;
        }
        is_sent
    }

    /// Takes the next thing from `peer`, which `pattern` names, if that is an eager message that
    /// fits `pattern` and finds `room`. It gives the tag and the length.
    #[inline(always)]
    pub(in crate::ompi::endpoint) fn take<'a>(
        &mut self,
        peer: &mut Peer,
        pattern: Pattern,
        room: impl FnOnce(usize) -> Option<&'a mut [u8]>,
        stats: &mut Stats,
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
        let len = (incoming.len as usize).checked_sub(head_len)?;
        transport.memory().read(incoming.body, &mut head[..head_len]);
        let (header, _) = ob1::split_match(&head, self.layout)?;
        let envelope = Envelope { context: header.context, rank, tag: header.tag };
        if !(pattern.fits(envelope) && peer.is_next(header)) {
            return None;
        }
        let into = room(len).filter(|into| into.len() == len)?;
        peer.pass(header);
        if len > 0 {
            transport.memory().read(incoming.body.plus(head_len as u32), into);
        }
        transport.release(incoming);
        transport.ring();
        self.was_active = true;
        stats.messages_received += 1;
        stats.bytes_received += len as u64;
        Some((header.tag, len as u64))
    }
}
