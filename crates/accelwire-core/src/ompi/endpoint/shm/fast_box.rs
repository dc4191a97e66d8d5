//! A fast box: a one-way ring in its sender's segment, in which a short message and the flag that
//! announces it share a cache line.

use super::memory::{Corrupt, Location, Memory, halves, word};

/// The reader's position comes first. Records start here, and are padded to a multiple of this.
pub(super) const ALIGN: u32 = 32;
const HEADER_LEN: u32 = 8;

/// A position has this bit in every other lap.
const LAP: u32 = 1 << 31;

/// The record's body is a reference to a fragment.
pub(super) const REFERENCE: u8 = 0xfe;
/// The record only fills the box up to its end.
const FILLER: u8 = 0xff;

/// One end's place in a box.
#[derive(Clone, Copy)]
struct Cursor {
    start: Location,
    len: u32,
    position: u32,
    count: u16,
}

pub(super) struct Writer {
    cursor: Cursor,
    /// The reader's position when we last looked.
    reader: u32,
    /// That left too little room.
    is_full: bool,
}

pub(super) struct Reader {
    cursor: Cursor,
    /// How much we have read since we last thought of waking the writer.
    freed: u32,
}

/// A record that lies inside its box.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub tag: u8,
    pub body: Location,
    pub len: u32,
}

#[inline]
fn padded(body_len: u32) -> u32 {
    (body_len + HEADER_LEN).next_multiple_of(ALIGN)
}

impl Cursor {
    fn new(start: Location, len: u32) -> Self {
        Self { start, len, position: ALIGN, count: 0 }
    }

    #[inline]
    fn at(&self) -> Location {
        self.start.plus(self.position & !LAP)
    }

    #[inline]
    fn left(&self) -> u32 {
        self.len - (self.position & !LAP)
    }

    #[inline]
    fn pass(&mut self, body_len: u32) {
        self.count = self.count.wrapping_add(1);
        self.position += padded(body_len);
        if self.left() == 0 {
            self.position = (!self.position & LAP) | ALIGN;
        }
    }
}

impl Writer {
    /// The box must be all zeros, and `len` a multiple of [`ALIGN`].
    pub(super) fn new(memory: &dyn Memory, start: Location, len: u32) -> Self {
        memory.store(start, word([ALIGN, 0]));
        Self { cursor: Cursor::new(start, len), reader: ALIGN, is_full: false }
    }

    /// The longest body that goes in the box itself.
    #[inline]
    pub(super) fn max_body(&self) -> usize {
        (self.cursor.len / 4 - HEADER_LEN) as usize
    }

    /// Says whether a body of `len` bytes can be written now.
    #[inline]
    pub(super) fn reserve(&mut self, memory: &dyn Memory, len: u32) -> bool {
        padded(len) <= self.room() || self.make_room(memory, padded(len))
    }

    /// Writes a record for which there is room.
    #[inline]
    pub(super) fn write(&mut self, memory: &dyn Memory, tag: u8, [header, payload]: [&[u8]; 2]) {
        let (at, len) = (self.cursor.at(), (header.len() + payload.len()) as u32);
        // Old payload in the next header's place could pass for a record.
        if padded(len) < self.room() {
            memory.store(at.plus(padded(len)), 0);
        }
        memory.write(at.plus(HEADER_LEN), header);
        if !payload.is_empty() {
            memory.write(at.plus(HEADER_LEN + header.len() as u32), payload);
        }
        self.publish(memory, tag, len);
    }

    /// Whether the reader has moved since [`reserve`](Self::reserve) failed.
    #[inline]
    pub(super) fn has_moved(&self, memory: &dyn Memory) -> bool {
        self.is_full && self.load_reader(memory) != self.reader
    }

    /// Whether the reader has taken all that was written.
    pub(super) fn is_empty(&self, memory: &dyn Memory) -> bool {
        self.load_reader(memory) == self.cursor.position
    }

    #[inline]
    fn load_reader(&self, memory: &dyn Memory) -> u32 {
        halves(memory.load(self.cursor.start))[0]
    }

    /// Whatever the reader claims, this stays inside the box.
    #[inline]
    fn room(&self) -> u32 {
        let Cursor { position, .. } = self.cursor;
        match (position ^ self.reader) & LAP {
            0 => self.cursor.left(),
            _ => (self.reader & !LAP).saturating_sub(position & !LAP).min(self.cursor.left()),
        }
    }

    fn make_room(&mut self, memory: &dyn Memory, wanted: u32) -> bool {
        self.reader = self.load_reader(memory);
        if self.room() < wanted && self.room() == self.cursor.left() {
            self.publish(memory, FILLER, self.cursor.left() - HEADER_LEN);
        }
        self.is_full = self.room() < wanted;
        !self.is_full
    }

    #[inline]
    fn publish(&mut self, memory: &dyn Memory, tag: u8, len: u32) {
        let tag_and_count = bytemuck::cast([u16::from(tag), self.cursor.count]);
        memory.store(self.cursor.at(), word([len, tag_and_count]));
        self.cursor.pass(len);
    }
}

impl Reader {
    pub(super) fn new(start: Location, len: u32) -> Self {
        Self { cursor: Cursor::new(start, len), freed: 0 }
    }

    #[inline]
    pub(super) fn has_input(&self, memory: &dyn Memory) -> bool {
        self.header(memory).is_some()
    }

    /// The next record, which stays in the box.
    #[inline]
    pub(super) fn peek(&mut self, memory: &dyn Memory) -> Result<Option<Record>, Corrupt> {
        loop {
            let Some((tag, len)) = self.header(memory) else { return Ok(None) };
            let tag = u8::try_from(tag).map_err(|_| Corrupt)?;
            let room = self.cursor.left() - HEADER_LEN;
            if len > room || (tag == FILLER && self.cursor.position & !LAP == ALIGN) {
                return Err(Corrupt);
            } else if tag != FILLER {
                return Ok(Some(Record { tag, body: self.cursor.at().plus(HEADER_LEN), len }));
            }
            self.cursor.pass(room);
            self.freed += room;
            memory.store(self.cursor.start, word([self.cursor.position, 0]));
        }
    }

    /// Frees the record whose body had `len` bytes. It says whether a writer that found the box
    /// full is worth waking.
    #[inline]
    pub(super) fn free(&mut self, memory: &dyn Memory, len: u32) -> bool {
        self.cursor.pass(len);
        memory.store(self.cursor.start, word([self.cursor.position, 0]));
        self.freed += padded(len);
        let is_much = self.freed >= self.cursor.len / 4;
        if is_much {
            self.freed = 0;
        }
        is_much
    }

    #[inline]
    fn header(&self, memory: &dyn Memory) -> Option<(u16, u32)> {
        let [len, tag_and_count] = halves(memory.load(self.cursor.at()));
        let [tag, count]: [u16; 2] = bytemuck::cast(tag_and_count);
        (tag != 0 && count == self.cursor.count).then_some((tag, len))
    }
}
