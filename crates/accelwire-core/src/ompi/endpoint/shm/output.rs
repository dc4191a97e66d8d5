//! Writes a neighbour's queued output, and fetches the large messages that it has offered.

use super::Shared;
use super::direct::{self, Offer, ROUND_LEN};
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::peer::Peer;
use crate::ompi::reassembly::{Offered, Window};
use crate::ompi::wire::Handle;
use crate::ompi::wire::ob1::{self, Encoded, Header};

/// Less than this is copied sooner alone.
const MIN_HELPED_LEN: usize = 48 << 10;

/// A sleeper is woken as soon as this much waits for it, so that it copies while we go on.
const MIN_RUNG_LEN: usize = 16 << 10;

/// Where the output for one neighbour goes.
pub(in crate::ompi::endpoint) struct Outlet<'a> {
    shared: &'a mut Shared,
    to: u32,
}

impl Outlet<'_> {
    /// Says whether there was room. If not, the neighbour is served again when there may be.
    pub(in crate::ompi::endpoint) fn send(&mut self, header: Header, payload: &[u8]) -> bool {
        let Self { shared, to } = self;
        let header = Encoded::new(header, shared.layout).expect("it is not one of TCP's");
        let is_sent = shared.transport.send(*to, [header.bytes(), payload]);
        shared.was_active |= is_sent;
        if !is_sent {
            shared.transport.await_room(*to);
        } else if payload.len() >= MIN_RUNG_LEN {
            shared.transport.ring();
        }
        is_sent
    }

    /// Lets the neighbour read a send's buffer, if it is one of ours. Nothing that a real rank
    /// publishes says whether it would read, ask for fragments, or abort.
    pub(in crate::ompi::endpoint) fn offer(&mut self) -> Option<Offer> {
        let Shared { transport, tickets, single_copy, .. } = &mut *self.shared;
        let is_ours = transport.channels[self.to as usize].neighbour.is_ours;
        (is_ours && *single_copy).then(|| tickets.offer(&transport.segments, None))?
    }
}

impl Shared {
    /// Writes what there is room for. New messages go first, so that in an exchange each end has
    /// the other's offer before it starts to copy.
    pub(in crate::ompi::endpoint) fn write(
        &mut self,
        to: u32,
        peer: &mut Peer,
        mailbox: &mut Mailbox,
    ) {
        let mut has_room = peer.outgoing.start_sends(&mut Outlet { shared: self, to }, mailbox);
        let mut allowance = ROUND_LEN;
        while let Some(ack) = peer.outgoing.next_reply() {
            if let Some(offered) = peer.reassembler.offered(*ack) {
                let Some(is_fetched) = self.fetch(to, offered, &mut allowance, mailbox) else {
                    self.transport.postpone(to);
                    return;
                };
                self.locals[to as usize].fetched = 0;
                peer.reassembler.end_offer(ack, is_fetched);
                peer.apply_pending(mailbox);
            }
            has_room = peer.outgoing.send_reply(&mut Outlet { shared: self, to }, mailbox);
            if !has_room {
                break;
            }
        }
        if has_room {
            peer.outgoing.send_pieces(&mut Outlet { shared: self, to }, mailbox);
        }
    }

    /// Writes a whole message if there is room, and says whether there was.
    #[inline]
    pub(in crate::ompi::endpoint) fn write_match(
        &mut self,
        to: u32,
        envelope: ob1::Envelope,
        payload: &[u8],
    ) -> bool {
        let header = ob1::match_header(envelope, self.layout);
        self.was_active = true;
        self.transport.send(to, [&header[..self.layout.match_len()], payload])
    }

    /// Copies up to `allowance` bytes more of a message. At its end, it says whether that worked.
    fn fetch(
        &mut self,
        from: u32,
        offered: Offered,
        allowance: &mut usize,
        mailbox: &mut Mailbox,
    ) -> Option<bool> {
        let Offered { send, ticket, address, token, len } = offered;
        if !self.reaches(from) {
            return Some(false);
        }
        let start = self.locals[from as usize].fetched;
        let round = (len as usize - start).min(*allowance);
        let window = Window { token, offset: start as u64, len: round as u64 };
        mailbox.stored(token, start + round);
        let into = mailbox.window(window);
        *allowance -= round;
        self.locals[from as usize].fetched += round;

        let ours = into.as_mut_ptr().expose_provenance();
        let middle = direct::middle(ours, round);
        let mut call = None;
        self.transport.ring();
        if round >= MIN_HELPED_LEN {
            let transfer = self.tickets.ask_for_help(&self.transport.segments);
            let (offset, size) = ((start + middle) as u64, (round - middle) as u64);
            let (address, receive) = (Handle((ours + middle) as u64), Handle(0));
            let put = Header::Put { flags: 0, send, transfer, receive, offset, address, size };
            // Without room for that, we copy it all.
            Outlet { shared: self, to: from }.send(put, &[]);
            self.transport.ring();
            call = Some(transfer);
        }
        let (segments, memory) = (&self.transport.segments, self.transport.memory());
        let read = |at: usize, into: &mut [u8]| {
            memory.read_process(from, address.0.wrapping_add((start + at) as u64), into)
        };
        let is_copied = match call {
            Some(call) => {
                let has_front = read(0, &mut into[..middle]);
                let was_helped = direct::was_helped(segments, from, call);
                has_front && (was_helped || read(middle, &mut into[middle..]))
            }
            None => read(0, into),
        };
        let is_sound = is_copied && direct::is_still_offered(memory, from, ticket);
        (!is_sound || (start + round) as u64 == len).then_some(is_sound)
    }
}
