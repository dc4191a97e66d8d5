//! The receiving half: from one transmitter's packets to its payloads.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;
use core::{fmt, mem};

use super::partial::Partial;
use super::pool::Pool;
use super::{Config, Error, Event, Loss, Place, Stats, Step};
use crate::Time;
use crate::cdi::stream::ReceivedFormats;
use crate::cdi::wire::{Layout, Packet, PacketKind, Position};

/// Puts one connection's packets together, in whatever order they come, and gives its payloads in
/// number order and never with a hole.
pub struct Reassembler {
    layout: Layout,
    config: Config,
    /// The number of the payload that is due. `None` takes it from the first packet.
    due: Option<u64>,
    open: BTreeMap<u64, Partial>,
    /// The sums of their costs, their footprints and their claims.
    buffered: usize,
    footprint: usize,
    claim: usize,
    /// Why it first gave up on a payload that had begun.
    pub(super) failure: Option<Error>,
    /// It has given up on a payload of which nothing had come.
    pub(super) has_skipped: bool,
    /// Complete payloads that wait for earlier ones, and until when.
    held: VecDeque<(u64, Option<Time>)>,
    /// Each with the time of its payload's first packet.
    events: VecDeque<(Event, Option<Time>)>,
    formats: ReceivedFormats,
    /// Buffers that were recycled, or left by lost payloads.
    pub(super) spare: Pool,
    /// The longest payload so far. A claim of up to this size is believed and reserved at once.
    proven_size: usize,
    stats: Stats,
}

impl Reassembler {
    /// A reassembler that expects payload 0 first.
    pub fn new(layout: Layout, config: Config) -> Self {
        Self { due: Some(0), ..Self::joining(layout, config) }
    }

    /// For a stream that may have begun earlier.
    pub(crate) fn joining(layout: Layout, config: Config) -> Self {
        Self {
            layout,
            config,
            due: None,
            open: BTreeMap::new(),
            buffered: 0,
            footprint: 0,
            claim: 0,
            failure: None,
            has_skipped: false,
            held: VecDeque::new(),
            events: VecDeque::new(),
            formats: ReceivedFormats::default(),
            spare: Pool::for_peers(1),
            proven_size: 0,
            stats: Stats::default(),
        }
    }

    /// Takes one fabric message, with its prefix. On an error the packet is dropped and its payload
    /// can still be completed.
    pub fn push(&mut self, message: &[u8]) -> Result<(), Error> {
        let mut pool = mem::replace(&mut self.spare, Pool::for_peers(0));
        let taken = self.take_packet(message, None, &mut pool);
        self.spare = pool;
        taken.inspect_err(|_| self.stats.dropped_packets += 1)
    }

    /// Gives the next payload or loss. Call it until it gives [`Step::Wait`], and again after any
    /// other call.
    pub fn poll(&mut self, now: Time) -> Step {
        for (_, until) in self.held.iter_mut().rev().take_while(|(_, until)| until.is_none()) {
            *until = Some(now + self.config.hold_timeout);
        }
        loop {
            if let Some((mut event, began)) = self.events.pop_front() {
                match &mut event {
                    Event::Payload { payload } => {
                        let Config { max_streams, .. } = self.config;
                        payload.stream = self.formats.read(&payload.metadata.extra, max_streams);
                        payload.transfer_time = now.since(began.unwrap_or(now));
                        self.stats.payloads += 1;
                    }
                    Event::Lost { loss } => self.stats.dropped_payloads += loss.count,
                }
                return Step::Event(event);
            }
            match self.held.front() {
                None => return Step::Wait(None),
                Some(&(number, until)) if Some(number) >= self.due && until > Some(now) => {
                    return Step::Wait(until.filter(|&until| until < Time(u64::MAX)));
                }
                Some(&(number, _)) => {
                    self.held.pop_front();
                    self.give_up_before(number, &Error::Incomplete);
                }
            }
        }
    }

    /// No more packets will come. `poll` then gives the complete payloads and reports the others.
    pub fn finish(&mut self) {
        while !self.open.is_empty() {
            self.give_up_oldest(&Error::Incomplete);
        }
    }

    /// Takes back a delivered payload's `data`, to build a later one in it without allocating.
    pub fn recycle(&mut self, buf: Vec<u8>) {
        self.spare.recycle(buf);
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// How many payloads have begun and are not delivered, and their bytes.
    pub(super) fn backlog(&self) -> (usize, usize) {
        (self.open.len(), self.buffered)
    }

    /// The memory that those hold now, and will hold when they are complete.
    pub(super) fn memory(&self) -> (usize, usize) {
        (self.footprint, self.claim)
    }

    /// Whether it holds no more than its first packet has asked room for.
    pub(super) fn is_in_order(&self) -> bool {
        self.open.len() <= 1 && self.open.values().all(Partial::is_in_order)
    }

    /// Makes complete payloads wait that much longer for earlier ones.
    pub(super) fn extend_holds(&mut self, extra: Duration) {
        for until in self.held.iter_mut().filter_map(|(_, until)| until.as_mut()) {
            *until = *until + extra;
        }
    }

    /// Takes one message. A payload that it begins is built in a buffer from `pool`.
    pub(super) fn take_packet(
        &mut self,
        message: &[u8],
        now: Option<Time>,
        pool: &mut Pool,
    ) -> Result<(), Error> {
        let packet = message.get(self.config.prefix_bytes..).unwrap_or_default();
        let packet = Packet::decode(packet, self.layout)?;
        self.check(&packet)?;
        let number = self.widen(packet.payload_number)?;

        let believed = if Some(number) == self.due { self.proven_size } else { 0 };
        let partial = self.open.entry(number).or_default();
        self.buffered -= partial.cost;
        self.footprint -= partial.footprint();
        self.claim -= partial.claim();
        partial.began = partial.began.or(now);
        let placed = Self::place(&self.config, believed, partial, packet, pool);
        self.footprint += partial.footprint();
        self.claim += partial.claim();
        self.failure = self.failure.take().or(partial.doomed.clone());
        self.buffered += partial.cost;
        if placed.is_ok() && partial.is_complete() && Some(number) != self.due {
            self.held.push_back((number, None));
        }

        self.deliver();
        self.give_up_before((number + 1).saturating_sub(self.window()), &Error::Crowded);
        while self.buffered > self.config.max_buffered_bytes {
            self.give_up_oldest(&Error::Crowded);
        }
        placed
    }

    /// Where the next `count` packets go, if they continue the payload that is due.
    pub(super) fn next_place(&mut self, count: usize) -> Option<Place<'_>> {
        let (numbers, layout) = (self.numbers(), self.layout);
        let (&number, partial) =
            self.open.iter_mut().next().filter(|it| Some(*it.0) == self.due)?;
        let (offset, stride, bytes) = partial.next_place(count)?;
        Some(Place { layout, payload_number: (number % numbers) as u16, offset, stride, bytes })
    }

    /// `length` bytes of packets are in that place.
    pub(super) fn placed(&mut self, length: usize, regular: bool) {
        if let Some(partial) = self.open.values_mut().next() {
            // The place was reserved already, so the footprint and the claim stay as they are.
            partial.placed(length, regular);
            self.buffered += length;
            self.deliver();
        }
    }

    /// Refuses what can be refused from the packet alone.
    fn check(&self, packet: &Packet<'_>) -> Result<(), Error> {
        if !matches!(packet.kind, PacketKind::Data | PacketKind::DataWithOffset) {
            return Err(Error::NotData);
        }
        let length = packet.data.len() as u64;
        match packet.position {
            Position::Unstated => Err(Error::NotData),
            Position::First { total_size, .. } if length > total_size.into() => {
                Err(Error::OutOfBounds)
            }
            Position::Offset(offset) if u64::from(offset) + length > u32::MAX.into() => {
                Err(Error::OutOfBounds)
            }
            _ => Ok(()),
        }
    }

    /// Undoes the wrap. Half of the numbers lie ahead of the payload that is due, and half behind.
    fn widen(&mut self, number: u16) -> Result<u64, Error> {
        let due = *self.due.get_or_insert(number.into());
        let ahead = u64::from(number).wrapping_sub(due) % self.numbers();
        if ahead < self.numbers() / 2 { Ok(due + ahead) } else { Err(Error::Late) }
    }

    fn numbers(&self) -> u64 {
        match self.layout {
            Layout::V1 => 1 << 8,
            Layout::V2 => 1 << 16,
        }
    }

    fn window(&self) -> u64 {
        (self.config.max_open_payloads as u64).clamp(1, self.numbers() / 4)
    }

    /// A first packet gets room for up to `believed` bytes at once.
    fn place(
        config: &Config,
        believed: usize,
        partial: &mut Partial,
        packet: Packet<'_>,
        pool: &mut Pool,
    ) -> Result<(), Error> {
        if partial.doomed.is_some() {
            return Err(Error::Late);
        }
        if partial.is_complete() {
            return Err(Error::Duplicate);
        }
        let limit = config.max_payload_bytes as u64;
        let size = match packet.position {
            Position::First { .. } if partial.has_head() => return Err(Error::Duplicate),
            Position::First { total_size, metadata } if u64::from(total_size) <= limit => {
                let size = total_size as usize;
                let mut buf = pool.take(size);
                let believed = size.min(believed);
                if buf.capacity() < believed {
                    buf = Vec::with_capacity(believed);
                }
                return partial.begin(size, metadata, packet.data, buf);
            }
            Position::First { total_size, .. } => total_size.into(),
            Position::Offset(offset) => {
                let end = u64::from(offset) + packet.data.len() as u64;
                if end <= limit || partial.has_head() {
                    return partial.place(offset as usize, packet.data);
                }
                end
            }
            Position::Unstated => return Err(Error::NotData),
        };
        *partial = Partial::doomed_by(Error::TooLarge { size, limit });
        Ok(())
    }

    /// Hands over the payloads at the front whose fate is known.
    fn deliver(&mut self) {
        while let Some((&number, partial)) = self.open.first_key_value()
            && Some(number) == self.due
            && (partial.is_complete() || partial.doomed.is_some())
        {
            self.settle_due(&Error::Incomplete);
        }
    }

    pub(super) fn give_up_oldest(&mut self, error: &Error) {
        if let Some((&oldest, _)) = self.open.first_key_value() {
            self.give_up_before(oldest, error);
            if self.open.contains_key(&oldest) {
                self.give_up_before(oldest + 1, error);
            }
        }
    }

    fn give_up_before(&mut self, end: u64, error: &Error) {
        while let Some(due) = self.due.filter(|&due| due < end) {
            let next_seen = self.open.first_key_value().map_or(end, |(&number, _)| number.min(end));
            if next_seen > due {
                let loss = Loss { number: due, count: next_seen - due, error: error.clone() };
                self.events.push_back((Event::Lost { loss }, None));
                self.due = Some(next_seen);
                self.has_skipped = true;
            } else {
                self.settle_due(error);
            }
            self.deliver();
        }
    }

    /// Delivers the first open payload, or reports it lost with its own error or else `error`.
    fn settle_due(&mut self, error: &Error) {
        let Some((number, partial)) = self.open.pop_first() else { return };
        self.buffered -= partial.cost;
        self.footprint -= partial.footprint();
        self.claim -= partial.claim();
        self.due = Some(number + 1);
        let began = partial.began;
        let event = match partial.finish(number) {
            Ok(payload) => {
                self.proven_size = self.proven_size.max(payload.data.len());
                Event::Payload { payload }
            }
            Err((own, buf)) => {
                self.spare.recycle(buf);
                let error = own.unwrap_or_else(|| error.clone());
                self.failure.get_or_insert(error.clone());
                Event::Lost { loss: Loss { number, count: 1, error } }
            }
        };
        self.events.push_back((event, began));
    }
}

impl fmt::Debug for Reassembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Reassembler");
        fields.field("due", &self.due).field("open", &self.open).finish_non_exhaustive()
    }
}
