//! A rank's one inbox: a linked list of fragments, each in its sender's segment. Any rank pushes,
//! and only the owner pops.

use super::memory::{Corrupt, Location, NONE, Segments, halves, word};

/// From the segment's base.
const HEAD: u32 = 0;
const TAIL: u32 = 8;
pub(super) const BOXES_LEFT: u32 = 16;
pub(super) const FIFO_LEN: u32 = 24;

/// A fragment starts with the reference to the next. These are its other fields.
const DESCRIPTION: u32 = 16;
pub(super) const OFFERED_BOX: u32 = 40;
pub(super) const BODY: u32 = 48;

pub(super) const RETURNED: u8 = 2;
pub(super) const OFFERS_BOX: u8 = 4;

/// What a fragment says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Description {
    pub tag: u8,
    pub flags: u8,
    pub len: u32,
}

/// The owner's end.
#[derive(Default)]
pub(super) struct Fifo {
    /// It has left the head, but a sender has yet to link the next fragment to it. Upstream spins
    /// here, which would hang us if that sender had died.
    unlinked: Option<Location>,
}

impl Description {
    #[inline]
    pub(super) fn load(segments: &Segments, fragment: Location) -> Self {
        let [first, len] = halves(segments.memory.load(fragment.plus(DESCRIPTION)));
        let [tag, flags, ..] = first.to_ne_bytes();
        Self { tag, flags, len }
    }

    #[inline]
    pub(super) fn store(self, segments: &Segments, fragment: Location) {
        let first = u32::from_ne_bytes([self.tag, self.flags, 0, 0]);
        segments.memory.store(fragment.plus(DESCRIPTION), word([first, self.len]));
    }
}

/// The first words of a segment that will accept `boxes` fast boxes.
pub(super) fn empty(boxes: u32) -> [u64; 3] {
    [NONE, NONE, word([boxes, 0])]
}

/// Appends `fragment` to the FIFO of the segment `to`.
#[inline]
pub(super) fn push(segments: &Segments, to: u32, fragment: Location) -> Result<(), Corrupt> {
    let (memory, reference) = (&*segments.memory, segments.reference(fragment));
    let fifo = Location { segment: to, offset: segments.base };
    memory.store(fragment, NONE);
    let link = match memory.swap(fifo.plus(TAIL), reference) {
        NONE => fifo.plus(HEAD),
        previous => segments.resolve(previous, BODY)?,
    };
    memory.store(link, reference);
    Ok(())
}

impl Fifo {
    #[inline]
    pub(super) fn has_input(&self, segments: &Segments) -> bool {
        segments.memory.load(self.unlinked.unwrap_or(segments.ours(segments.base + HEAD))) != NONE
    }

    /// Whether nothing is in it, not even behind a push that is half done.
    pub(super) fn is_empty(&self, segments: &Segments) -> bool {
        self.unlinked.is_none() && segments.memory.load(segments.ours(segments.base + TAIL)) == NONE
    }

    #[inline]
    pub(super) fn pop(&mut self, segments: &Segments) -> Result<Option<Location>, Corrupt> {
        let (memory, fifo) = (&*segments.memory, segments.ours(segments.base));
        let fragment = match self.unlinked.take() {
            Some(fragment) => fragment,
            None => match memory.load(fifo.plus(HEAD)) {
                NONE => return Ok(None),
                head => {
                    memory.store(fifo.plus(HEAD), NONE);
                    segments.resolve(head, BODY)?
                }
            },
        };
        match memory.load(fragment) {
            NONE if memory.replace(fifo.plus(TAIL), segments.reference(fragment), NONE) => {}
            NONE => {
                self.unlinked = Some(fragment);
                return Ok(None);
            }
            next => memory.store(fifo.plus(HEAD), next),
        }
        Ok(Some(fragment))
    }
}
