//! Copies a large message straight between two of our processes, with both at work.
//!
//! The sender offers its buffer in an RGET. The receiver asks, in a PUT, for the second half to be
//! written while it reads the first. Whoever first claims that half copies it, so a sender that is
//! computing holds nothing up. The receiver's buffer is open only during that one call.

use alloc::sync::Arc;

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

/// While this lives, a peer may read a send's buffer. Drop it before the buffer.
///
/// The peer checks its word after the copy. So the sender never waits to have its buffer back, and
/// a copy that overlapped with that is thrown away.
pub(in crate::ompi::endpoint) struct Offer {
    memory: Arc<dyn Memory>,
    word: Location,
    pub ticket: Handle,
}

/// Numbers our offers and our calls for help.
#[derive(Default)]
pub(super) struct Tickets(u64);

impl Drop for Offer {
    fn drop(&mut self) {
        self.memory.store(self.word, 0);
        self.memory.fence();
    }
}

impl Tickets {
    fn next(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    /// `None` if every word is in use.
    pub(super) fn offer(&mut self, segments: &Segments) -> Option<Offer> {
        let mut tickets = (0..OFFER_COUNT).map(|_| Handle(self.next()));
        let ticket = tickets.find(|&t| segments.memory.load(offer_word(segments.own, t)) == 0)?;
        let word = offer_word(segments.own, ticket);
        segments.memory.store(word, ticket.0);
        Some(Offer { memory: segments.memory.clone(), word, ticket })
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
    let mut round = 0;
    while memory.load(word) == call | COPYING
        && !(round > 0 && round % 1024 == 0 && memory.has_ended(from))
    {
        memory.pause(from, round);
        round += 1;
    }
    memory.swap(word, 0) == call | COPIED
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
