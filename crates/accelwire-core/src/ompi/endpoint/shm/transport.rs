//! Carries tagged fragments to and from the other ranks of this host. It knows nothing of ob1.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use super::fast_box::{self, REFERENCE};
use super::fifo::{self, BODY, Description, Fifo, OFFERED_BOX, OFFERS_BOX, RETURNED};
use super::layout::{self, GOODBYES, Layout, OUR_BOX_LEN, Pool, SLEEP};
use super::memory::{Corrupt, Location, Memory, Segments, halves, word};
use super::{Config, Neighbour};

/// How many fragments one look takes from the FIFO, so that a flood cannot keep us there.
const POPS_PER_LOOK: usize = 256;

/// The last fragment from one of our ranks to another. Its tag is one that Open MPI leaves free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Farewell {
    Goodbye = 0x80,
    Abort = 0x81,
}

/// What we have for a neighbour. It is rung if its sleep word is at least this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum News {
    Input = 1,
    Room = 2,
}

pub(super) struct Transport {
    pub segments: Segments,
    /// By local index. Our own is not used.
    pub channels: Vec<Channel>,
    /// The neighbours that have something for us to act on.
    ready: VecDeque<u32>,
    /// Those that the next look makes ready, whatever it finds.
    postponed: Vec<u32>,
    is_fifo_corrupt: bool,
    fifo: Fifo,
    pool: Pool,
    /// The neighbours whose boxes we read.
    boxed: Vec<u32>,
    /// The neighbours for which we have found no room.
    blocked: Vec<u32>,
    /// A fragment has come back since we last looked at those.
    has_returns: bool,
    to_ring: Vec<u32>,
    config: Config,
}

pub(super) struct Channel {
    pub neighbour: Neighbour,
    pub farewell: Option<Farewell>,
    /// We take none of its input for now, so that is no news.
    pub paused: bool,
    /// Its fragments that have left the FIFO and are not returned, oldest first.
    queue: VecDeque<u32>,
    reader: Option<fast_box::Reader>,
    writer: Option<fast_box::Writer>,
    fragments_sent: u32,
    is_ready: bool,
    is_blocked: bool,
    told_farewell: bool,
    /// Its segment makes no sense, so we neither read nor write.
    is_corrupt: bool,
    owed: Option<News>,
}

/// The next body from a neighbour. It lies inside that neighbour's segment.
#[derive(Clone, Copy)]
pub(super) struct Incoming {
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
    pub(super) fn new(
        memory: Arc<dyn Memory>,
        all: &[Neighbour],
        own: u32,
        config: Config,
    ) -> Self {
        let segments = Segments::new(memory, all.len() as u32, own, config.base());
        let layout = Layout::new(&config, all.len());
        for (segment, neighbour) in (0..).zip(all) {
            let least = match neighbour.is_ours {
                _ if segment == own => layout.len,
                true => GOODBYES,
                false => config.base() + fifo::FIFO_LEN,
            };
            let fits = segments.holds(Location { segment, offset: 0 }, least);
            assert!(fits, "the segment of rank {} is shorter than {least} bytes", neighbour.rank);
        }
        Self {
            segments,
            channels: all.iter().copied().map(Channel::new).collect(),
            ready: VecDeque::new(),
            postponed: Vec::new(),
            is_fifo_corrupt: false,
            fifo: Fifo::default(),
            pool: Pool::new(layout),
            boxed: Vec::new(),
            blocked: Vec::new(),
            has_returns: false,
            to_ring: Vec::new(),
            config,
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> &dyn Memory {
        &*self.segments.memory
    }

    /// Sends one body, whose first byte is its tag, and says whether there was room.
    #[inline]
    pub(super) fn send(&mut self, to: u32, body: [&[u8]; 2]) -> bool {
        let (memory, len) = (&*self.segments.memory, body[0].len() + body[1].len());
        let is_sent = match &mut self.channels[to as usize].writer {
            Some(writer) if len <= writer.max_body() => {
                let has_room = writer.reserve(memory, len as u32);
                has_room.then(|| writer.write(memory, body[0][0], body)).is_some()
            }
            _ => self.send_fragment(to, body),
        };
        if is_sent {
            self.owe(to, News::Input);
        }
        is_sent
    }

    /// Has `to` become ready when there may be room again.
    pub(super) fn await_room(&mut self, to: u32) {
        if !mem::replace(&mut self.channels[to as usize].is_blocked, true) {
            self.blocked.push(to);
        }
    }

    /// Tells one of our ranks, once, that nothing more will come.
    pub(super) fn say(&mut self, to: u32, farewell: Farewell) {
        let channel = &mut self.channels[to as usize];
        if channel.neighbour.is_ours && !mem::replace(&mut channel.told_farewell, true) {
            let fragment = self.segments.ours(layout::goodbye(to));
            Description { tag: farewell as u8, flags: 0, len: 0 }.store(&self.segments, fragment);
            self.push(to, fragment);
            self.owe(to, News::Input);
        }
    }

    /// Whether a neighbour has taken all that we have sent it.
    pub(super) fn has_taken_all(&self, to: u32) -> bool {
        let (segments, writer) = (&self.segments, &self.channels[to as usize].writer);
        let is_returned = |at| Description::load(segments, segments.ours(at)).flags & RETURNED != 0;
        writer.as_ref().is_none_or(|writer| writer.is_empty(self.memory()))
            && self.pool.held_by(to).all(is_returned)
    }

    /// The next body from a neighbour. It stays the next until it is [released](Self::release).
    #[inline]
    pub(super) fn peek(&mut self, from: u32) -> Result<Option<Incoming>, Corrupt> {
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
    #[inline]
    pub(super) fn release(&mut self, incoming: Incoming) {
        let from = incoming.body.segment;
        match incoming.carrier {
            Carrier::Record => return self.free_record(from, incoming.len),
            Carrier::Reference(len) => self.free_record(from, len),
            Carrier::Fifo { .. } => _ = self.channels[from as usize].queue.pop_front(),
        }
        self.return_fragment(incoming);
    }

    /// Whether a [`look`](Self::look) would find anything.
    #[inline]
    pub(super) fn has_news(&self) -> bool {
        !(self.ready.is_empty() && self.postponed.is_empty())
            || self.is_fifo_corrupt
            || self.fifo.has_input(&self.segments)
            || self.boxed.iter().any(|&from| self.has_record(from))
            || self.blocked.iter().any(|&to| self.may_have_room(to))
    }

    /// Makes ready the neighbours that have sent something or made room.
    #[inline]
    pub(super) fn look(&mut self) -> Result<(), Corrupt> {
        self.drain_fifo();
        while let Some(neighbour) = self.postponed.pop() {
            self.set_ready(neighbour);
        }
        for at in 0..self.boxed.len() {
            if self.has_record(self.boxed[at]) {
                self.set_ready(self.boxed[at]);
            }
        }
        for at in (0..self.blocked.len()).rev() {
            if self.may_have_room(self.blocked[at]) {
                let to = self.blocked.remove(at);
                self.channels[to as usize].is_blocked = false;
                self.set_ready(to);
            }
        }
        self.has_returns = false;
        if self.is_fifo_corrupt { Err(Corrupt) } else { Ok(()) }
    }

    /// Sorts what is in the FIFO by sender, so that one who must wait holds up no other.
    #[inline]
    pub(super) fn drain_fifo(&mut self) {
        for _ in 0..POPS_PER_LOOK {
            match self.fifo.pop(&self.segments).transpose().filter(|_| !self.is_fifo_corrupt) {
                Some(popped) => self.is_fifo_corrupt = popped.and_then(|f| self.sort(f)).is_err(),
                None => return,
            }
        }
    }

    /// Has the next look make a neighbour ready, since we have left some of its work undone.
    pub(super) fn postpone(&mut self, neighbour: u32) {
        self.postponed.push(neighbour);
    }

    pub(super) fn is_fifo_empty(&self) -> bool {
        self.fifo.is_empty(&self.segments)
    }

    #[inline]
    fn set_ready(&mut self, neighbour: u32) {
        if !mem::replace(&mut self.channels[neighbour as usize].is_ready, true) {
            self.ready.push_back(neighbour);
        }
    }

    #[inline]
    pub(super) fn next_ready(&mut self) -> Option<u32> {
        let neighbour = self.ready.pop_front()?;
        self.channels[neighbour as usize].is_ready = false;
        Some(neighbour)
    }

    /// Stops using a neighbour whose segment makes no sense. The next `peek` says so.
    #[cold]
    pub(super) fn distrust(&mut self, neighbour: u32) {
        self.boxed.retain(|&other| other != neighbour);
        let channel = &mut self.channels[neighbour as usize];
        (channel.reader, channel.writer, channel.queue) = (None, None, VecDeque::new());
        if !mem::replace(&mut channel.is_corrupt, true) {
            self.postpone(neighbour);
        }
    }

    #[inline]
    pub(super) fn rings_owed(&self) -> usize {
        self.to_ring.len()
    }

    /// Wakes the neighbours that sleep for what we have done since the last call.
    #[inline]
    pub(super) fn ring(&mut self) {
        if self.to_ring.is_empty() {
            return;
        }
        // The sleeper sets its word, fences and looks. So one of us sees what the other wrote.
        let memory = &*self.segments.memory;
        memory.fence();
        for segment in self.to_ring.drain(..) {
            let news = self.channels[segment as usize].owed.take().unwrap_or(News::Input);
            let sleep = Location { segment, offset: SLEEP };
            if memory.load(sleep) >= news as u64 && memory.swap(sleep, 0) != 0 {
                memory.ring(segment);
            }
        }
    }

    /// Asks our ranks to ring, and says whether there is still no news, so that we may sleep.
    pub(super) fn fall_asleep(&self) -> bool {
        let sleeps_for = |news: News| {
            self.memory().store(self.segments.ours(SLEEP), news as u64);
            self.memory().fence();
        };
        sleeps_for(News::Input);
        // Input may be stuck behind a returned fragment whose push is half done.
        if !self.blocked.is_empty() || !self.is_fifo_empty() {
            sleeps_for(News::Room);
        }
        !self.has_news()
    }

    pub(super) fn wake_up(&self) {
        self.memory().store(self.segments.ours(SLEEP), 0);
    }

    #[inline]
    fn owe(&mut self, to: u32, news: News) {
        let channel = &mut self.channels[to as usize];
        match &mut channel.owed {
            Some(owed) => *owed = news.min(*owed),
            None if channel.neighbour.rings => {
                channel.owed = Some(news);
                self.to_ring.push(to);
            }
            None => {}
        }
    }

    #[inline]
    fn has_record(&self, from: u32) -> bool {
        let channel = &self.channels[from as usize];
        !channel.paused && channel.reader.as_ref().is_some_and(|r| r.has_input(self.memory()))
    }

    fn may_have_room(&self, to: u32) -> bool {
        let writer = self.channels[to as usize].writer.as_ref();
        self.has_returns || writer.is_some_and(|writer| writer.has_moved(self.memory()))
    }

    #[inline]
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

    fn push(&mut self, to: u32, fragment: Location) -> bool {
        fifo::push(&self.segments, to, fragment).inspect_err(|_| self.distrust(to)).is_ok()
    }

    fn sort(&mut self, fragment: Location) -> Result<(), Corrupt> {
        let from = fragment.segment;
        if from == self.segments.own {
            self.has_returns = true;
            return self.pool.give_back(fragment.offset).map(drop).ok_or(Corrupt);
        }
        let channel = &mut self.channels[from as usize];
        let tag = Description::load(&self.segments, fragment).tag;
        let farewell = [Farewell::Goodbye, Farewell::Abort].into_iter().find(|f| *f as u8 == tag);
        let queued = u32::try_from(channel.queue.len()).ok().and_then(|n| n.checked_mul(BODY));
        if farewell.is_some() && channel.neighbour.is_ours {
            channel.farewell = farewell;
        } else if channel.is_corrupt {
            return Ok(());
        } else if self.segments.holds(Location { offset: 0, ..fragment }, queued.ok_or(Corrupt)?) {
            channel.queue.push_back(fragment.offset);
        } else {
            // More fragments than its segment has room for: the list is a loop.
            return Err(Corrupt);
        }
        self.set_ready(from);
        Ok(())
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

    fn box_len(&self, neighbour: u32) -> Option<u32> {
        let is_ours = self.channels[neighbour as usize].neighbour.is_ours;
        self.config.real_box_len().map(|len| if is_ours { OUR_BOX_LEN } else { len })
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

impl Channel {
    fn new(neighbour: Neighbour) -> Self {
        Self {
            neighbour,
            farewell: None,
            paused: false,
            queue: VecDeque::new(),
            reader: None,
            writer: None,
            fragments_sent: 0,
            is_ready: false,
            is_blocked: false,
            told_farewell: false,
            is_corrupt: false,
            owed: None,
        }
    }
}
