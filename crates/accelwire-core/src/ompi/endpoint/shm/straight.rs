//! The commonest case, with no request: a short message to or from a neighbour, and nothing queued.

use crate::ompi::endpoint::{Endpoint, Status};
use crate::ompi::wire::ob1::{self, MATCH};
use crate::ompi::{Envelope, Pattern, Rank, Tag};

impl Endpoint {
    /// Sends `bytes` if that takes no waiting and no `poll`, and says whether it did. That is so for
    /// an eager message through shared memory, if there is room and no other is queued.
    #[inline]
    pub fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let Ok(translated) = self.mailbox.collectives.communicators.destination(to) else {
            return false;
        };
        let (to, source) = translated.unwrap_or((to, self.name.rank));
        let is_sent = !self.is_closing && self.write_now(to, source, bytes);
        if let Some(shared) = self.links.shared.as_mut().filter(|_| is_sent) {
            shared.transport.ring();
            self.mailbox.stats.messages_sent += 1;
            self.mailbox.stats.bytes_sent += bytes.len() as u64;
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
        mut keep_looking: impl FnMut() -> bool,
    ) -> Option<Status> {
        let Self { links, peers, mailbox, .. } = self;
        let shared = links.shared.as_mut().filter(|shared| !shared.is_broken)?;
        let callers_envelope =
            Envelope { context: pattern.context, rank: pattern.source?, tag: Tag(0) };
        let pattern = mailbox.collectives.communicators.world_pattern(pattern).ok()?;
        if self.is_closing || mailbox.requests.any_under_way() || mailbox.probe(pattern).is_some() {
            return None;
        }
        let (rank, transport) = (pattern.source?, &mut shared.transport);
        let peer = peers.get_mut(rank)?;
        let from = peer.local.filter(|&from| shared.locals[from as usize].reading.is_none())?;
        // All that can be checked before the message has come is off the path of its answer.
        let incoming = loop {
            match transport.peek(from).ok()? {
                Some(incoming) => break Some(incoming).filter(|incoming| incoming.tag == MATCH)?,
                None if transport.drain_fifo_for(from) => {}
                None => keep_looking().then_some(())?,
            }
        };
        let (mut head, head_len) = ([0; 16], shared.layout.match_len());
        let into = into.get_mut(..(incoming.len as usize).checked_sub(head_len)?)?;
        transport.memory().read(incoming.body, &mut head[..head_len]);
        let (header, _) = ob1::split_match(&head, shared.layout)?;
        let envelope = Envelope { context: header.context, rank, tag: header.tag };
        if !(pattern.fits(envelope) && peer.is_next(header)) {
            return None;
        }
        let status =
            Status::unnumbered(Envelope { tag: header.tag, ..callers_envelope }, into.len() as u64);
        peer.pass(header);
        transport.memory().read(incoming.body.plus(head_len as u32), into);
        transport.release(incoming);
        transport.ring();
        shared.was_active = true;
        mailbox.stats.messages_received += 1;
        mailbox.stats.bytes_received += status.len;
        Some(status)
    }

    /// `to` has the destination's rank in `MPI_COMM_WORLD`, and `source` is ours in its communicator.
    #[inline]
    fn write_now(&mut self, to: Envelope, source: Rank, bytes: &[u8]) -> bool {
        let Some(shared) = &mut self.links.shared else { return false };
        self.peers.get_mut(to.rank).is_some_and(|peer| peer.write_now(to, source, bytes, shared))
    }
}
