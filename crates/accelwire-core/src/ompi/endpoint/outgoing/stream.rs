//! Output for a TCP stream leaves in batches: replies, then new messages, then one piece of a large
//! message. Small payloads are copied into the batch, and that piece is written from the caller's
//! own buffer.

use alloc::vec::Vec;
use core::mem;

use super::{Outgoing, Piece, Send, Waiter, Way};
use crate::ompi::endpoint::encoder::First;
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::wire::Handle;

/// A batch takes no further message once it is this long.
const BATCH_LEN: usize = 128 << 10;

/// A first fragment of this size is not copied if it would end the batch anyway.
const MIN_UNCOPIED_LEN: usize = 32 << 10;

impl Outgoing {
    /// Adds to the batch in `out`, unless a body already ends it.
    #[inline]
    pub(in crate::ompi::endpoint) fn fill(&mut self, out: &mut Vec<u8>, mailbox: &Mailbox) {
        if self.body.is_some() {
            return;
        }
        // A PUT's FIN follows its data directly.
        if let Some(&Piece { way: Way::PutDone { .. }, .. }) = self.pieces.front() {
            self.add_piece(out);
        }
        for (ack, receive) in self.replies.drain(..) {
            ack.encode(out);
            self.batch.extend(receive.map(Waiter::Receive));
        }
        while out.len() < BATCH_LEN
            && let Some(handle) = self.unstarted.pop_front()
        {
            self.add_first(handle, out, mailbox);
        }
        self.add_piece(out);
    }

    /// The part of a caller's buffer that follows the batch's own bytes.
    #[inline]
    pub(in crate::ompi::endpoint) fn body<'a>(&'a self, mailbox: &'a Mailbox) -> &'a [u8] {
        let Some((handle, range)) = &self.body else { return &[] };
        self.sends.get(*handle).map_or(&[], |send| &mailbox.payload(&send.buf)[range.clone()])
    }

    /// Notes that `n` more bytes of the body were written. Unless some of the batch `is_left`, it
    /// ends what waited only for that. It says whether that let a send succeed.
    #[inline]
    pub(in crate::ompi::endpoint) fn written(
        &mut self,
        n: usize,
        is_left: bool,
        mailbox: &mut Mailbox,
    ) -> bool {
        if let Some((_, range)) = &mut self.body {
            range.start += n;
        }
        if is_left {
            return false;
        }
        let sent_before = mailbox.stats.messages_sent;
        self.body = None;
        let mut batch = mem::take(&mut self.batch);
        for waiter in batch.drain(..) {
            match waiter {
                Waiter::Receive(token) => mailbox.set_owes_ack(token, false),
                Waiter::Send(handle) => self.wrote_frame(handle, mailbox),
            }
        }
        self.batch = batch;
        mailbox.stats.messages_sent > sent_before
    }

    #[inline]
    fn add_first(&mut self, handle: Handle, out: &mut Vec<u8>, mailbox: &Mailbox) {
        let send = self.sends.get_mut(handle).expect("it has unwritten frames");
        let Send { envelope, source, sequence, wants_answer, .. } = *send;
        let payload = mailbox.payload(&send.buf);
        let (len, first_len) = (payload.len(), self.encoder.first_len(payload.len()));
        self.encoder
            .first(First { envelope, source, sequence, send: handle, len, wants_answer }, out);
        if first_len >= MIN_UNCOPIED_LEN && self.unstarted.is_empty() && self.pieces.is_empty() {
            self.body = Some((handle, 0..first_len));
        } else {
            out.extend_from_slice(&payload[..first_len]);
        }
        send.started(first_len);
        self.batch.push(Waiter::Send(handle));
    }

    /// Adds one frame of the oldest piece. Its send hears of the batch only after the last one.
    fn add_piece(&mut self, out: &mut Vec<u8>) {
        let Some(piece) = self.pieces.front_mut() else { return };
        let (send, range) = (piece.send, piece.range.clone());
        match piece.way {
            Way::Put { address, transfer } => {
                self.encoder.put_data(address, range.len(), out);
                self.body = Some((send, range));
                piece.way = Way::PutDone { transfer };
                return;
            }
            Way::PutDone { transfer } => self.encoder.put_done(transfer, range.len(), out),
            Way::Fragments { receive } => {
                let len = range.len().min(self.encoder.fragment_len());
                self.encoder.fragment((send, receive), range.start, len, out);
                piece.range.start += len;
                self.body = Some((send, range.start..piece.range.start));
                if !piece.range.is_empty() {
                    return;
                }
            }
        }
        self.pieces.pop_front();
        self.batch.push(Waiter::Send(send));
    }
}
