//! A transmitter's queue for one connection: the probe and then the payloads, cut into messages as
//! the fabric has room, and given back in order when those have completed.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use core::{fmt, mem};

use super::stats::Meter;
use super::{Config, Error, Event, Message, PeerStats, SendId};
use crate::cdi::media::Format;
use crate::cdi::payload::{self, Cutter, is_late};
use crate::cdi::stream::StreamId;
use crate::cdi::wire::{Avm, Layout, Metadata, encode_probe};
use crate::support::Ranges;
use crate::{SendBuf, Time};

/// A format that a transmitter was given for a stream.
#[derive(Debug, PartialEq, Eq)]
struct NamedFormat {
    stream: StreamId,
    format: Format,
    /// The extra data of a payload that carries the format.
    extra: Vec<u8>,
}

/// A transmitter's streams.
#[derive(Debug, Default)]
pub(crate) struct NamedFormats(BTreeMap<StreamId, Arc<NamedFormat>>);

impl NamedFormats {
    pub(super) fn set(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        let mut extra = Vec::new();
        let avm = Avm { stream_id: stream.0, config: Some(format.encode()?) };
        avm.encode(&mut extra).map_err(payload::Error::from)?;
        self.0.insert(stream, Arc::new(NamedFormat { stream, format: format.clone(), extra }));
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Format> {
        self.0.values().map(|named| &named.format)
    }

    /// The format of the stream that `metadata` names, unless it carries a format of its own.
    fn of(&self, metadata: &Metadata) -> Option<&Arc<NamedFormat>> {
        self.0.get(&StreamId(u16::from_le_bytes(metadata.extra[..].try_into().ok()?)))
    }
}

pub(crate) struct SendQueue {
    layout: Layout,
    probe_count: u16,
    pub(super) meter: Meter,
    /// `None` until the fabric is open and has said how long its messages are.
    cutter: Option<Cutter>,
    prefix_bytes: usize,
    probe: Vec<u8>,
    messages_sent: u64,
    completions: Ranges,
    /// In the order of their ids, with no gap. None of the first `begun_count` is waiting.
    sends: VecDeque<QueuedSend>,
    begun_count: usize,
    /// The audio payloads that are waiting.
    sounds: VecDeque<SendId>,
    /// Each stream's latest payload that is not audio. No stream may overtake itself.
    latest_others: BTreeMap<StreamId, SendId>,
    /// The payloads that have begun and are not confirmed, in the order of the wire, each with the
    /// count of messages that completes it. The last may not be all cut.
    in_flight: VecDeque<(SendId, u64)>,
    queued_bytes: usize,
    /// The format that the receiver has for each stream.
    announced: BTreeMap<StreamId, Arc<NamedFormat>>,
}

/// One payload, from the call that sends it until its [`Event::Sent`].
pub(crate) struct QueuedSend {
    id: SendId,
    pub(crate) buf: SendBuf,
    pub(crate) metadata: Metadata,
    format: Option<Arc<NamedFormat>>,
    /// A command does not know the time, so this is set by the next call that does.
    queued_at: Option<Time>,
    has_begun: bool,
    /// How it ended, and how long that took.
    outcome: Option<(Result<(), Error>, Duration)>,
}

/// What holds for a payload that begins now.
pub(super) struct Start {
    pub(super) now: Time,
    /// An instant, and the time since 1970 that it was.
    pub(super) utc: Option<(Time, Duration)>,
    pub(super) stale_after: Option<Duration>,
}

impl SendQueue {
    pub(super) fn new(layout: Layout, probe_count: u16) -> Self {
        Self {
            layout,
            probe_count,
            meter: Meter::default(),
            cutter: None,
            prefix_bytes: 0,
            probe: Vec::new(),
            messages_sent: 0,
            completions: Ranges::default(),
            sends: VecDeque::new(),
            begun_count: 0,
            sounds: VecDeque::new(),
            latest_others: BTreeMap::new(),
            in_flight: VecDeque::new(),
            queued_bytes: 0,
            announced: BTreeMap::new(),
        }
    }

    pub(super) fn opened(&mut self, config: payload::Config) {
        if self.cutter.is_none() {
            self.prefix_bytes = config.prefix_bytes;
            self.cutter = Some(Cutter::new(self.layout, config));
        }
    }

    pub(super) fn push(&mut self, send: QueuedSend) {
        match send.format.as_deref().filter(|_| send.is_waiting()) {
            Some(NamedFormat { format: Format::Audio(_), .. }) => self.sounds.push_back(send.id),
            Some(other) => _ = self.latest_others.insert(other.stream, send.id),
            None => {}
        }
        self.queued_bytes += send.buf.len();
        self.sends.push_back(send);
    }

    pub(crate) fn pending(&self) -> usize {
        self.sends.len()
    }

    pub(super) fn stats(&self) -> PeerStats {
        self.meter.stats(self.sends.len(), self.queued_bytes)
    }

    pub(super) fn has_room(&self, config: &Config) -> bool {
        let (payloads, bytes) = (self.sends.len(), self.queued_bytes);
        payloads == 0 || payloads < config.max_queued_payloads && bytes < config.max_queued_bytes
    }

    pub(crate) fn get(&self, id: SendId) -> Option<&QueuedSend> {
        self.sends.get(self.index_of(id)?)
    }

    pub(super) fn oldest_unconfirmed(&mut self) -> Option<&mut QueuedSend> {
        let index = self.index_of(self.in_flight.front()?.0)?;
        self.sends.get_mut(index)
    }

    /// Has each stream's next payload carry its format again.
    pub(crate) fn repeat_formats(&mut self) {
        self.announced.clear();
    }

    /// Fails the payload whose latest message could not be sent, and cuts no more of it.
    pub(crate) fn abandon_latest(&mut self, error: Error, now: Time) {
        let Some(index) = self.in_flight.pop_back().and_then(|(id, _)| self.index_of(id)) else {
            return;
        };
        self.sends[index].end(Err(error), now);
        self.cutter.iter_mut().for_each(Cutter::abandon);
        self.repeat_formats();
    }

    pub(super) fn next_message(&mut self, start: &Start) -> Option<Message<'_>> {
        let number = self.messages_sent;
        self.cutter.as_ref()?;
        if number < self.probe_count.into() {
            self.probe.clear();
            self.probe.resize(self.prefix_bytes, 0);
            encode_probe(number as u16, self.layout, &mut self.probe);
            self.messages_sent += 1;
            let place = (SendId(0), 0..0);
            return Some(Message {
                number,
                header: &self.probe,
                data: &[],
                place,
                has_more: false,
            });
        }
        self.note_time(start.now);
        while self.cutter.as_ref()?.is_done() {
            let index = self.take_waiting()?;
            let send = &mut self.sends[index];
            match send.begin(self.cutter.as_mut()?, &mut self.announced, start) {
                Ok(()) => self.in_flight.push_back((send.id, u64::MAX)),
                Err(error) => send.end(Err(error), start.now),
            }
        }
        let send = &self.sends[self.index_of(self.in_flight.back()?.0)?];
        let (header, range) = self.cutter.as_mut()?.next_packet()?;
        self.messages_sent += 1;
        let has_more = range.end < send.buf.len();
        if !has_more {
            self.in_flight.back_mut()?.1 = self.messages_sent;
        }
        Some(Message {
            number,
            header,
            data: &send.buf[range.clone()],
            place: (send.id, range),
            has_more,
        })
    }

    #[track_caller]
    pub(super) fn completed(&mut self, numbers: Range<u64>) {
        let last = numbers.end - 1;
        assert!(last < self.messages_sent, "message {last} was completed, but never sent");
        assert!(self.completions.insert(numbers).is_ok(), "message {last} was completed twice");
    }

    /// Takes the first send, if its fate is known.
    pub(super) fn pop_ended(&mut self, now: Time) -> Option<QueuedSend> {
        self.note_time(now);
        let completed = self.completions.prefix();
        while let Some((id, _)) = self.in_flight.pop_front_if(|(_, count)| *count <= completed) {
            let index = self.index_of(id)?;
            let send = &mut self.sends[index];
            send.end(Ok(()), now);
            self.meter.record(send.age(now), send.metadata.max_latency_us);
        }
        let send = self.sends.pop_front_if(|send| send.outcome.is_some())?;
        self.begun_count = self.begun_count.saturating_sub(1);
        self.queued_bytes -= send.buf.len();
        Some(send)
    }

    /// Fails the sends whose fate is not known, and gives them all.
    pub(super) fn interrupt(mut self, now: Time) -> impl Iterator<Item = QueuedSend> {
        self.sends.iter_mut().for_each(|send| send.end(Err(Error::Interrupted), now));
        self.sends.into_iter()
    }

    /// The payload to begin next: the oldest, but sound goes ahead of a picture.
    fn take_waiting(&mut self) -> Option<usize> {
        while !self.sends.get(self.begun_count)?.is_waiting() {
            self.begun_count += 1;
        }
        let sound = self.sounds.front().and_then(|&id| self.index_of(id));
        let may_overtake = |&sound: &usize| {
            let own = self.sends[sound].format.as_ref().map(|named| named.stream);
            let rival = own.and_then(|stream| self.get(*self.latest_others.get(&stream)?));
            let is_picture =
                matches!(self.sends[self.begun_count].format(), Some(Format::Video(_)));
            is_picture && !rival.is_some_and(QueuedSend::is_waiting)
        };
        let index = sound.filter(may_overtake).unwrap_or(self.begun_count);
        self.sounds.pop_front_if(|_| sound == Some(index));
        self.sends[index].has_begun = true;
        Some(index)
    }

    fn index_of(&self, id: SendId) -> Option<usize> {
        Some(id.0.checked_sub(self.sends.front()?.id.0)? as usize)
    }

    fn note_time(&mut self, now: Time) {
        for send in self.sends.iter_mut().rev().take_while(|send| send.queued_at.is_none()) {
            send.queued_at = Some(now);
        }
    }
}

impl QueuedSend {
    pub(super) fn new(id: SendId, metadata: Metadata, buf: SendBuf, all: &NamedFormats) -> Self {
        let format = all.of(&metadata).cloned();
        Self { id, buf, metadata, format, queued_at: None, has_begun: false, outcome: None }
    }

    pub(crate) fn format(&self) -> Option<&Format> {
        self.format.as_ref().map(|named| &named.format)
    }

    /// An earlier outcome stands.
    pub(super) fn end(&mut self, result: Result<(), Error>, now: Time) {
        let age = self.age(now);
        self.outcome.get_or_insert((result, age));
    }

    pub(super) fn is_ok(&self) -> bool {
        matches!(self.outcome, Some((Ok(()), _)))
    }

    pub(super) fn into_event(self) -> Event {
        let (result, transfer_time) = self.outcome.expect("only a send that has ended is reported");
        let late = result.is_ok() && is_late(transfer_time, self.metadata.max_latency_us);
        let (id, length) = (self.id, self.buf.len());
        Event::Sent { id, buf: self.buf.into_vec(), result, length, transfer_time, late }
    }

    fn is_waiting(&self) -> bool {
        !self.has_begun && self.outcome.is_none()
    }

    fn age(&self, now: Time) -> Duration {
        now.since(self.queued_at.unwrap_or(now))
    }

    /// Hands the payload to the cutter, with its stream's format if the receiver lacks that.
    fn begin(
        &mut self,
        cutter: &mut Cutter,
        announced: &mut BTreeMap<StreamId, Arc<NamedFormat>>,
        start: &Start,
    ) -> Result<(), Error> {
        if start.stale_after.is_some_and(|limit| self.age(start.now) > limit) {
            return Err(Error::Stale);
        }
        let mut metadata = Metadata { extra: mem::take(&mut self.metadata.extra), ..self.metadata };
        if let Some((then, utc)) = start.utc.filter(|_| metadata.tx_start_us == 0) {
            metadata.tx_start_us = utc.saturating_add(start.now.since(then)).as_micros() as u64;
        }
        let Some(named) = &self.format else {
            return Ok(cutter.start(metadata, self.buf.len())?);
        };
        named.format.check_size(self.buf.len())?;
        let is_news = announced.get(&named.stream) != Some(named);
        if is_news {
            metadata.extra.clone_from(&named.extra);
        }
        cutter.start_in_units(metadata, self.buf.len(), named.format.unit_bytes())?;
        if is_news {
            announced.insert(named.stream, named.clone());
        }
        Ok(())
    }
}

impl fmt::Debug for SendQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SendQueue({} payloads, {} bytes)", self.sends.len(), self.queued_bytes)
    }
}
