//! Copies a large message straight between two of our processes, with both at work.
//!
//! The sender offers its buffer in an RGET. The receiver asks, in a PUT, for the second half to be
//! written while it reads the first. Whoever first claims that half copies it, so a sender that is
//! computing holds nothing up. The receiver's buffer is open only during that one call.
//!
//! In a joint reduction the peer may also write to what is offered. It marks the offer's word for
//! each write, and the owner waits for that to end before it has its buffer back.

use alloc::sync::Arc;

use super::Shared;
use super::layout::{HELP, OFFER_COUNT, OFFERS};
use super::memory::{Location, Memory, Segments};
use crate::ompi::wire::Handle;

/// The most that one call copies, so that a huge message holds up no other, and no timeout.
pub(super) const ROUND_LEN: usize = 4 << 20;

/// The help word is a ticket times 4, plus one of these.
const WANTED: u64 = 0;
const COPYING: u64 = 1;
const COPIED: u64 = 2;
const FAILED: u64 = 3;

/// Added to an offer's word while the peer writes.
const WRITING: u64 = 1 << 63;

/// While this lives, a peer may read a send's buffer. Drop it before the buffer.
///
/// The peer checks its word after the copy. So the sender never waits to have its buffer back, and
/// a copy that overlapped with that is thrown away.
pub(in crate::ompi::endpoint) struct Offer {
    memory: Arc<dyn Memory>,
    word: Location,
    /// The neighbour that may write too.
    writer: Option<u32>,
    pub ticket: Handle,
}

/// Numbers our offers and our calls for help.
#[derive(Default)]
pub(super) struct Tickets(u64);

impl Drop for Offer {
    fn drop(&mut self) {
        let (memory, Self { word, ticket: Handle(ticket), .. }) = (&*self.memory, &*self);
        if let Some(writer) = self.writer {
            // It tries again after a write, since the next may begin at once.
            let is_closed =
                || memory.replace(*word, *ticket, 0) || memory.load(*word) & !WRITING != *ticket;
            wait_for_copy(memory, writer, is_closed);
        }
        memory.store(*word, 0);
        memory.fence();
    }
}

impl Shared {
    pub(in crate::ompi::endpoint) fn is_ours(&self, neighbour: u32) -> bool {
        self.transport.channels[neighbour as usize].neighbour.is_ours
    }

    pub(in crate::ompi::endpoint) fn offer_for_writing(&mut self, to: u32) -> Option<Offer> {
        self.single_copy.then(|| self.tickets.offer(&self.transport.segments, Some(to)))?
    }

    /// Whether we may copy from and to the process of a neighbour.
    pub(super) fn reaches(&self, neighbour: u32) -> bool {
        self.single_copy
            && self.is_ours(neighbour)
            && self.transport.memory().reaches_process(neighbour)
    }

    /// Says whether `into` now has what the neighbour offers at `address`.
    pub(in crate::ompi::endpoint) fn read_offered(
        &self,
        from: u32,
        ticket: Handle,
        address: u64,
        into: &mut [u8],
    ) -> bool {
        let memory = self.transport.memory();
        self.reaches(from)
            && ticket.0 != 0
            && memory.read_process(from, address, into)
            && is_still_offered(memory, from, ticket)
    }

    /// Says whether all of `bytes` are now in the buffer that the neighbour offers for writing.
    pub(in crate::ompi::endpoint) fn write_offered(
        &self,
        to: u32,
        Handle(ticket): Handle,
        address: u64,
        bytes: &[u8],
    ) -> bool {
        let (memory, word) = (self.transport.memory(), offer_word(to, Handle(ticket)));
        memory.replace(word, ticket, ticket | WRITING) && {
            let is_written = memory.write_process(to, address, bytes);
            memory.replace(word, ticket | WRITING, ticket) && is_written
        }
    }
}

impl Tickets {
    fn next(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    /// `None` if every word is in use.
    pub(super) fn offer(&mut self, segments: &Segments, writer: Option<u32>) -> Option<Offer> {
        let mut tickets = (0..OFFER_COUNT).map(|_| Handle(self.next()));
        let ticket = tickets.find(|&t| segments.memory.load(offer_word(segments.own, t)) == 0)?;
        let word = offer_word(segments.own, ticket);
        segments.memory.store(word, ticket.0);
        Some(Offer { memory: segments.memory.clone(), word, writer, ticket })
    }

    /// Opens a call for help, and gives the handle under which to send it.
    pub(super) fn ask_for_help(&mut self, segments: &Segments) -> Handle {
        let call = self.next() << 2;
        segments.memory.store(segments.ours(HELP), call | WANTED);
        Handle(call)
    }
}

/// Whether what was read of an offered buffer so far is the message.
pub(super) fn is_still_offered(memory: &dyn Memory, from: u32, ticket: Handle) -> bool {
    memory.fence();
    ticket.0 != 0 && memory.load(offer_word(from, ticket)) == ticket.0
}

/// Closes a call for help, and says whether the sender has done the copy.
pub(super) fn was_helped(segments: &Segments, from: u32, Handle(call): Handle) -> bool {
    let (memory, word) = (&*segments.memory, segments.ours(HELP));
    if memory.replace(word, call | WANTED, 0) {
        return false;
    }
    wait_for_copy(memory, from, || memory.load(word) != call | COPYING);
    memory.swap(word, 0) == call | COPIED
}

/// Waits until a neighbour's copy into our memory `is_over`, or its process has ended.
fn wait_for_copy(memory: &dyn Memory, from: u32, is_over: impl Fn() -> bool) {
    let mut round = 0;
    while !(is_over() || (round > 0 && round % 1024 == 0 && memory.has_ended(from))) {
        memory.pause(from, round);
        round += 1;
    }
}

/// Answers a call for help, unless the receiver has done that half itself by now.
pub(super) fn help(memory: &dyn Memory, to: u32, Handle(call): Handle, address: u64, bytes: &[u8]) {
    let word = Location { segment: to, offset: HELP };
    if call != 0 && call & 3 == WANTED && memory.replace(word, call, call | COPYING) {
        let is_copied = memory.write_process(to, address, bytes);
        memory.store(word, call | if is_copied { COPIED } else { FAILED });
    }
}

/// Where to part the `len` bytes at `address`, so that no cache line has two writers.
pub(super) fn middle(address: usize, len: usize) -> usize {
    (len / 2).saturating_sub((address + len / 2) % 64)
}

fn offer_word(segment: u32, ticket: Handle) -> Location {
    Location { segment, offset: OFFERS + (ticket.0 % u64::from(OFFER_COUNT)) as u32 * 8 }
}
