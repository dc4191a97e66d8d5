//! Finds a neighbour's next body, checks it, and gives its memory back.

use super::{News, Transport};
use crate::ompi::endpoint::shm::fast_box::{self, REFERENCE};
use crate::ompi::endpoint::shm::fifo::{BODY, Description, OFFERED_BOX, OFFERS_BOX, RETURNED};
use crate::ompi::endpoint::shm::memory::{Corrupt, Location, Segments};

/// The next body from a neighbour. It lies inside that neighbour's segment.
#[derive(Clone, Copy)]
pub(in crate::ompi::endpoint::shm) struct Incoming {
    pub tag: u8,
    pub body: Location,
    pub len: u32,
    carrier: Carrier,
}

#[derive(Clone, Copy)]
enum Carrier {
    Record,
    /// A fragment, and the length of the record that referred to it.
    Reference(u32),
    Fifo {
        offers_box: bool,
    },
}

impl Transport {
    /// The next body from a neighbour. It stays the next until it is [released](Self::release).
    #[inline(always)]
    pub(in crate::ompi::endpoint::shm) fn peek(
        &mut self,
        from: u32,
    ) -> Result<Option<Incoming>, Corrupt> {
        let (segments, channel) = (&self.segments, &mut self.channels[from as usize]);
        if channel.is_corrupt {
            return Err(Corrupt);
        } else if let Some(&offset) = channel.queue.front() {
            return open(segments, Location { segment: from, offset }, None).map(Some);
        }
        let Some(reader) = &mut channel.reader else { return Ok(None) };
        match reader.peek(&*segments.memory)? {
            None => Ok(None),
            Some(fast_box::Record { tag: REFERENCE, body, len }) => {
                let fragment = segments.resolve(segments.memory.load(body), BODY)?;
                let is_theirs = fragment.segment == from;
                if is_theirs { open(segments, fragment, Some(len)).map(Some) } else { Err(Corrupt) }
            }
            Some(fast_box::Record { tag, body, len }) => {
                Ok(Some(Incoming { tag, body, len, carrier: Carrier::Record }))
            }
        }
    }

    /// Gives a body's memory back to its sender.
    #[inline(always)]
    pub(in crate::ompi::endpoint::shm) fn release(&mut self, incoming: Incoming) {
        let from = incoming.body.segment;
        match incoming.carrier {
            Carrier::Record => return self.free_record(from, incoming.len),
            Carrier::Reference(len) => self.free_record(from, len),
            Carrier::Fifo { .. } => _ = self.channels[from as usize].queue.pop_front(),
        }
        self.return_fragment(incoming);
    }

    #[inline(always)]
    fn free_record(&mut self, from: u32, len: u32) {
        let reader = self.channels[from as usize].reader.as_mut();
        if reader.is_some_and(|reader| reader.free(&*self.segments.memory, len)) {
            self.owe(from, News::Room);
        }
    }

    fn return_fragment(&mut self, incoming: Incoming) {
        let Incoming { tag, body, len, carrier } = incoming;
        let (from, fragment) = (body.segment, Location { offset: body.offset - BODY, ..body });
        if matches!(carrier, Carrier::Fifo { offers_box: true })
            && self.accept_box(fragment).is_err()
        {
            self.distrust(from);
        }
        Description { tag, flags: RETURNED, len }.store(&self.segments, fragment);
        self.owe(from, News::Room);
        self.push(from, fragment);
    }

    fn accept_box(&mut self, fragment: Location) -> Result<(), Corrupt> {
        let (from, segments) = (fragment.segment, &self.segments);
        let len = self.box_len(from).ok_or(Corrupt)?;
        let start = segments.resolve(segments.memory.load(fragment.plus(OFFERED_BOX)), len)?;
        let reader = &mut self.channels[from as usize].reader;
        if start.segment != from || reader.is_some() {
            return Err(Corrupt);
        }
        *reader = Some(fast_box::Reader::new(start, len));
        self.boxed.push(from);
        Ok(())
    }
}

/// Checks a fragment that came by the FIFO, or by a record of that length.
fn open(segments: &Segments, fragment: Location, record: Option<u32>) -> Result<Incoming, Corrupt> {
    let Description { tag, flags, len } = Description::load(segments, fragment);
    let (body, offers_box) = (fragment.plus(BODY), flags == OFFERS_BOX);
    // The other flags say that it is returned, or that its payload is mapped by XPMEM.
    if !(flags == 0 || offers_box) || !segments.holds(body, len) {
        return Err(Corrupt);
    }
    let carrier = record.map_or(Carrier::Fifo { offers_box }, Carrier::Reference);
    Ok(Incoming { tag, body, len, carrier })
}
