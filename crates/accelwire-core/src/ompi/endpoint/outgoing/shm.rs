//! Output for shared memory leaves one fragment at a time, and counts as written at once. Each call
//! says whether there was room for all that it had.

use super::{Outgoing, Send, Way};
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::shm::Outlet;
use crate::ompi::reassembly::Ack;
use crate::ompi::wire::Handle;
use crate::ompi::wire::ob1::{self, Header};

impl Outgoing {
    pub(in crate::ompi::endpoint) fn start_sends(
        &mut self,
        out: &mut Outlet<'_>,
        mailbox: &mut Mailbox,
    ) -> bool {
        while let Some(&handle) = self.unstarted.front() {
            let send = self.sends.get_mut(handle).expect("it has unwritten frames");
            let payload = mailbox.payload(&send.buf);
            let first = &payload[..self.encoder.first_len(payload.len())];
            let offer = (first.len() < payload.len()).then(|| out.offer()).flatten();
            let ticket = offer.as_ref().map(|offer| offer.ticket);
            if !out.send(send.first_header(handle, payload, ticket), first) {
                return false;
            }
            send.started(first.len());
            (send.was_offered, send.offer) = (offer.is_some(), offer);
            self.unstarted.pop_front();
            self.wrote_frame(handle, mailbox);
        }
        true
    }

    pub(in crate::ompi::endpoint) fn next_reply(&mut self) -> Option<&mut Ack> {
        self.replies.front_mut().map(|(ack, _)| ack)
    }

    /// Sends the [next](Self::next_reply).
    pub(in crate::ompi::endpoint) fn send_reply(
        &mut self,
        out: &mut Outlet<'_>,
        mailbox: &mut Mailbox,
    ) -> bool {
        let header = self.next_reply().and_then(|ack| ack.header());
        let is_sent = header.is_none_or(|header| out.send(header, &[]));
        if is_sent && let Some((_, Some(token))) = self.replies.pop_front() {
            mailbox.set_owes_ack(token, false);
        }
        is_sent
    }

    pub(in crate::ompi::endpoint) fn send_pieces(
        &mut self,
        out: &mut Outlet<'_>,
        mailbox: &mut Mailbox,
    ) -> bool {
        while let Some(piece) = self.pieces.front_mut() {
            let Way::Fragments { receive } = piece.way else { unreachable!("it serves no PUT") };
            let (send, start) = (piece.send, piece.range.start);
            let buf = &self.sends.get(send).expect("it has unwritten frames").buf;
            let len = piece.range.len().min(self.encoder.fragment_len());
            let header = Header::Frag { offset: start as u64, send, receive };
            if !out.send(header, &mailbox.payload(buf)[start..][..len]) {
                return false;
            }
            piece.range.start += len;
            if piece.range.is_empty() {
                self.pieces.pop_front();
                self.wrote_frame(send, mailbox);
            }
        }
        true
    }

    /// A range of a buffer that the peer may read, if it lies inside.
    pub(in crate::ompi::endpoint) fn offered_bytes<'a>(
        &'a self,
        send: Handle,
        offset: u64,
        len: u64,
        mailbox: &'a Mailbox,
    ) -> Option<&'a [u8]> {
        let send = self.sends.get(send).filter(|send| send.offer.is_some())?;
        mailbox.payload(&send.buf).get(offset.try_into().ok()?..)?.get(..len.try_into().ok()?)
    }
}

impl Send {
    fn first_header(&self, send: Handle, payload: &[u8], ticket: Option<Handle>) -> Header {
        let Self { envelope: to, source, sequence, .. } = *self;
        let envelope = ob1::Envelope { context: to.context, source, tag: to.tag, sequence };
        let (flags, message_len) = (0, payload.len() as u64);
        match ticket {
            Some(transfer) => {
                let address = Handle(payload.as_ptr().expose_provenance() as u64);
                Header::Rget { envelope, flags, message_len, send, transfer, address }
            }
            None if self.wants_answer => Header::Rendezvous { envelope, flags, message_len, send },
            None => Header::Match { envelope },
        }
    }
}
