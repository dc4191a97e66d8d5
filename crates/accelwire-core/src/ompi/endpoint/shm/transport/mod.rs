//! Carries tagged fragments to and from the other ranks of this host. It knows nothing of ob1.

mod receive;
mod send;

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

pub(super) use self::receive::Incoming;
use super::fast_box;
use super::fifo::{self, BODY, Description, Fifo, RETURNED};
use super::layout::{self, GOODBYES, Layout, OUR_BOX_LEN, Pool, SLEEP};
use super::memory::{Corrupt, Location, Memory, Segments};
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
    /// Since we last looked at those, a fragment has come back or a write has found room.
    has_seen_room: bool,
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
            has_seen_room: false,
            to_ring: Vec::new(),
            config,
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> &dyn Memory {
        &*self.segments.memory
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
        self.has_seen_room = false;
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

    /// Drains the FIFO, and says whether that has brought a fragment from the neighbour `from`.
    #[inline]
    pub(super) fn drain_fifo_for(&mut self, from: u32) -> bool {
        self.fifo.has_input(&self.segments) && {
            self.drain_fifo();
            !self.channels[from as usize].queue.is_empty()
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
        if !self.to_ring.is_empty() {
            self.ring_sleepers();
        }
    }

    fn ring_sleepers(&mut self) {
        // The sleeper sets its word, fences and looks. So one of us sees what the other wrote.
        let memory = &*self.segments.memory;
        memory.fence();
        while let Some(segment) = self.to_ring.pop() {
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
        self.has_seen_room || writer.is_some_and(|writer| writer.has_moved(self.memory()))
    }

    fn push(&mut self, to: u32, fragment: Location) -> bool {
        fifo::push(&self.segments, to, fragment).inspect_err(|_| self.distrust(to)).is_ok()
    }

    fn sort(&mut self, fragment: Location) -> Result<(), Corrupt> {
        let from = fragment.segment;
        if from == self.segments.own {
            self.has_seen_room = true;
            return self.pool.give_back(fragment.offset).map(drop).ok_or(Corrupt);
        }
        let channel = &mut self.channels[from as usize];
        let tag = Description::load(&self.segments, fragment).tag;
        let farewell = [Farewell::Goodbye, Farewell::Abort].into_iter().find(|f| *f as u8 == tag);
        let queued = u32::try_from(channel.queue.len()).ok().and_then(|n| n.checked_mul(BODY));
        if farewell.is_some() && channel.neighbour.is_ours {
            // There is only one, so a second shows that the list is a loop.
            mem::replace(&mut channel.farewell, farewell).map_or(Ok(()), |_| Err(Corrupt))?;
        } else if self.segments.holds(Location { offset: 0, ..fragment }, queued.ok_or(Corrupt)?) {
            channel.queue.push_back(fragment.offset);
            if channel.is_corrupt {
                return Ok(());
            }
        } else {
            // More fragments than its segment has room for: the list is a loop.
            return Err(Corrupt);
        }
        self.set_ready(from);
        Ok(())
    }

    fn box_len(&self, neighbour: u32) -> Option<u32> {
        let is_ours = self.channels[neighbour as usize].neighbour.is_ours;
        self.config.real_box_len().map(|len| if is_ours { OUR_BOX_LEN } else { len })
    }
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
