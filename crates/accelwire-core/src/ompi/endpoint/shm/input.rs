//! The way from a neighbour's fragments to the receive path that all transports share.
//!
//! A header is copied out before it is decoded, so its sender cannot change it between the check
//! and the use. A payload goes straight into its receive.

use super::Shared;
use super::direct;
use super::memory::Corrupt;
use super::transport::{Farewell, Incoming};
use crate::ompi::endpoint::Cause;
use crate::ompi::endpoint::link::{End, LinkState};
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::peer::{Peer, Stop};
use crate::ompi::reassembly;
use crate::ompi::wire::ob1::{self, Header, MATCH};

/// It holds any header, and the whole of a short message.
const HEAD_LEN: usize = 128;

/// After so many, the other links and the caller have their turn.
const FRAGMENTS_PER_READ: usize = 1024;

/// While no request is under way, a message with no receive counts as this many. It is cheaper left
/// where it is, as its receive may be the next call.
const UNEXPECTED_WEIGHT: usize = 128;

/// A body whose header has been decoded.
pub(super) struct Reading {
    incoming: Incoming,
    done: u32,
}

impl Shared {
    /// Works through what the neighbour `from` has sent.
    #[inline]
    pub(in crate::ompi::endpoint) fn read(
        &mut self,
        from: u32,
        peer: &mut Peer,
        link: &mut LinkState,
        mailbox: &mut Mailbox,
    ) -> Result<Stop, Cause> {
        match self.transport.channels[from as usize].farewell {
            Some(Farewell::Goodbye) => link.end = Some(End::Closed),
            Some(Farewell::Abort) => link.end = Some(End::Died),
            None => {}
        }
        let stop = self.read_fragments(from, peer, link, mailbox);
        let is_paused = matches!(stop, Ok(Stop::Paused | Stop::PausedByTotal));
        self.transport.channels[from as usize].paused = is_paused;
        stop
    }

    /// Returns what a neighbour sends after its link has closed, and says how much that was.
    pub(super) fn discard_input(&mut self, from: u32) -> u64 {
        let mut dropped = 0;
        self.locals[from as usize].reading = None;
        for _ in 0..FRAGMENTS_PER_READ {
            let next = self.transport.peek(from).inspect_err(|_| self.transport.distrust(from));
            let Ok(Some(incoming)) = next else { return dropped };
            dropped += u64::from(incoming.len);
            self.transport.release(incoming);
        }
        self.transport.postpone(from);
        dropped
    }

    #[inline]
    fn read_fragments(
        &mut self,
        from: u32,
        peer: &mut Peer,
        link: &mut LinkState,
        mailbox: &mut Mailbox,
    ) -> Result<Stop, Cause> {
        let (mut head, mut count) = ([0; HEAD_LEN], 0);
        loop {
            if self.locals[from as usize].reading.is_some() {
                match self.read_payload(from, peer, link, mailbox)? {
                    Stop::Drained => {}
                    stop => return Ok(stop),
                }
            }
            let Some(incoming) = self.transport.peek(from)? else { return Ok(Stop::Drained) };
            count += 1;
            if count > FRAGMENTS_PER_READ && link.end.is_none() {
                self.transport.postpone(from);
                return Ok(Stop::Drained);
            }
            let head = &mut head[..HEAD_LEN.min(incoming.len as usize)];
            self.transport.memory().read(incoming.body, head);
            if incoming.tag == MATCH
                && head.len() == incoming.len as usize
                && let Some((envelope, payload)) = ob1::split_match(head, self.layout)
                && peer.deliver_eager(envelope, payload, mailbox)
            {
                self.transport.release(incoming);
            } else {
                if incoming.tag == MATCH && !mailbox.requests.any_under_way() {
                    count += UNEXPECTED_WEIGHT;
                }
                self.begin(incoming, head, peer, link, mailbox)?;
            }
        }
    }

    /// Acts on the header at the front of `head`.
    fn begin(
        &mut self,
        incoming: Incoming,
        head: &[u8],
        peer: &mut Peer,
        link: &mut LinkState,
        mailbox: &Mailbox,
    ) -> Result<(), Cause> {
        let from = incoming.body.segment;
        let decoded = ob1::decode_fragment(head, incoming.tag, incoming.len, self.layout);
        let (frame, used) = decoded.map_err(reassembly::Error::from)?.ok_or(Corrupt)?;
        if let Header::Put { send, transfer, offset, address, size, .. } = frame.header
            && self.transport.channels[from as usize].neighbour.is_ours
        {
            if let Some(bytes) = peer.outgoing.offered_bytes(send, offset, size, mailbox) {
                direct::help(self.transport.memory(), from, transfer, address.0, bytes);
            }
            self.transport.release(incoming);
            return Ok(());
        }
        peer.reassembler.begin_fragment(&mut link.connection, frame)?;
        self.locals[from as usize].reading = Some(Reading { incoming, done: used as u32 });
        Ok(())
    }

    /// `Stop::Drained` means that the body is finished, and given back.
    fn read_payload(
        &mut self,
        from: u32,
        peer: &mut Peer,
        link: &mut LinkState,
        mailbox: &mut Mailbox,
    ) -> Result<Stop, Cause> {
        let reading = &mut self.locals[from as usize].reading;
        while let Some(Reading { incoming, done }) = reading {
            match peer.read(link, mailbox)? {
                Stop::Drained => {}
                stop => return Ok(stop),
            }
            let (at, left) = (incoming.body.plus(*done), (incoming.len - *done) as usize);
            if left == 0 {
                self.transport.release(*incoming);
                *reading = None;
            } else if let Some(window) = link.connection.window() {
                self.transport.memory().read(at, mailbox.window(window));
                mailbox.stored(window.token, (window.offset + window.len) as usize);
                link.connection.filled(window.len);
                *done += window.len as u32;
            } else {
                let room = link.inbox.space(0).expect("it was drained");
                let len = room.len().min(left);
                self.transport.memory().read(at, &mut room[..len]);
                link.inbox.fill(len);
                *done += len as u32;
            }
        }
        Ok(Stop::Drained)
    }
}
