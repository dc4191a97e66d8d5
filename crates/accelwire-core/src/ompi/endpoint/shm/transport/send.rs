//! Writes a body into a fast box or a fragment, and sets a box up when it is time to.

use super::{Channel, News, Transport};
use crate::ompi::endpoint::shm::fast_box::{self, REFERENCE};
use crate::ompi::endpoint::shm::fifo::{self, BODY, Description, OFFERED_BOX, OFFERS_BOX};
use crate::ompi::endpoint::shm::memory::{Location, halves, word};

impl Transport {
    /// Sends one body, whose first byte is its tag, and says whether there was room.
    #[inline]
    pub(in crate::ompi::endpoint::shm) fn send(&mut self, to: u32, body: [&[u8]; 2]) -> bool {
        let (memory, len) = (&*self.segments.memory, body[0].len() + body[1].len());
        let is_sent = match &mut self.channels[to as usize].writer {
            Some(writer) if len <= writer.max_body() => {
                let has_room = writer.reserve(memory, len as u32);
                has_room.then(|| writer.write(memory, body[0][0], body)).is_some()
            }
            _ => self.send_fragment(to, body),
        };
        if is_sent {
            // The box no longer counts as full, so it will not wake the output that waits.
            self.has_seen_room |= self.channels[to as usize].is_blocked;
            self.owe(to, News::Input);
        }
        is_sent
    }

    fn send_fragment(&mut self, to: u32, [header, payload]: [&[u8]; 2]) -> bool {
        let Channel { writer, is_corrupt, .. } = &mut self.channels[to as usize];
        if *is_corrupt || writer.as_mut().is_some_and(|w| !w.reserve(&*self.segments.memory, 8)) {
            return false;
        }
        let len = header.len() + payload.len();
        let Some(offset) = self.pool.take(to, len) else { return false };
        let (fragment, offered) = (self.segments.ours(offset), self.make_box(to));
        let (segments, memory) = (&self.segments, &*self.segments.memory);
        memory.write(fragment.plus(BODY), header);
        memory.write(fragment.plus(BODY + header.len() as u32), payload);
        let flags = if offered.is_some() { OFFERS_BOX } else { 0 };
        Description { tag: header[0], flags, len: len as u32 }.store(segments, fragment);
        let writer = &mut self.channels[to as usize].writer;
        if let Some(writer) = writer {
            writer.write(memory, REFERENCE, [&segments.reference(fragment).to_ne_bytes(), &[]]);
            return true;
        } else if let Some((start, len)) = offered {
            *writer = Some(fast_box::Writer::new(memory, start, len));
            memory.store(fragment.plus(OFFERED_BOX), segments.reference(start));
        }
        self.push(to, fragment)
    }

    /// A new box and its length, if this is the fragment with which to offer one.
    fn make_box(&mut self, to: u32) -> Option<(Location, u32)> {
        let sent = &mut self.channels[to as usize].fragments_sent;
        *sent = sent.checked_add(1)?;
        (*sent == self.config.fbox_threshold).then_some(())?;
        let (len, memory) = (self.box_len(to)?, &*self.segments.memory);
        let at = Location { segment: to, offset: self.segments.base + fifo::BOXES_LEFT };
        let takes_one = |_| {
            let old = memory.load(at);
            let [left, spare] = halves(old);
            let is_any = left.cast_signed() > 0;
            (!is_any || memory.replace(at, old, word([left - 1, spare]))).then_some(is_any)
        };
        // Each failure is another neighbour's success.
        (0..self.channels.len()).find_map(takes_one)?.then_some(())?;
        Some((self.segments.ours(self.pool.take_box(len)?), len))
    }
}
