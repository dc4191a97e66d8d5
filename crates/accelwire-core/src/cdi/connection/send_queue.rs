//! A transmitter's queue for one connection: the probe and then the payloads, cut into messages as
//! the fabric has room, and given back when those have completed.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use core::{fmt, mem};

use super::stats::Meter;
use super::{Error, Event, Message, PeerStats, SendId};
use crate::Time;
use crate::cdi::payload::{self, Cutter, is_late};
use crate::cdi::stream::{NamedFormat, NamedFormats, StreamId};
use crate::cdi::wire::{Layout, Metadata, encode_probe};
use crate::support::{Ranges, SendBuf};

pub(crate) struct SendQueue {
    layout: Layout,
    probe_count: u16,
    pub(crate) meter: Meter,
    /// `None` until the fabric is open and has said how long its messages are.
    cutter: Option<Cutter>,
    prefix_bytes: usize,
    probe: Vec<u8>,
    messages_sent: u64,
    completions: Ranges,
    /// Sends in order: first the `cut_count` that are all cut, then the others.
    sends: VecDeque<QueuedSend>,
    cut_count: usize,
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
    /// How many messages have to complete for it, once it is cut; or why it was refused.
    outcome: Result<u64, Error>,
}

/// What holds for a payload that begins now.
pub(crate) struct Start {
    pub(crate) now: Time,
    pub(crate) utc_us: u64,
    pub(crate) stale_after: Option<Duration>,
}

impl SendQueue {
    pub(crate) fn new(layout: Layout, probe_count: u16) -> Self {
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
            cut_count: 0,
            queued_bytes: 0,
            announced: BTreeMap::new(),
        }
    }

    pub(crate) fn opened(&mut self, config: payload::Config) {
        if self.cutter.is_none() {
            self.prefix_bytes = config.prefix_bytes;
            self.cutter = Some(Cutter::new(self.layout, config));
        }
    }

    pub(crate) fn push(&mut self, send: QueuedSend) {
        self.queued_bytes += send.buf.len();
        self.sends.push_back(send);
    }

    pub(crate) fn pending(&self) -> usize {
        self.sends.len()
    }

    pub(crate) fn stats(&self) -> PeerStats {
        self.meter.stats(self.sends.len(), self.queued_bytes)
    }

    pub(crate) fn is_below(&self, max_payloads: usize, max_bytes: usize) -> bool {
        self.sends.is_empty() || self.sends.len() < max_payloads && self.queued_bytes < max_bytes
    }

    pub(crate) fn get(&self, id: SendId) -> Option<&QueuedSend> {
        self.sends.get(id.0.checked_sub(self.sends.front()?.id.0)? as usize)
    }

    /// Has each stream's next payload carry its format again.
    pub(crate) fn repeat_formats(&mut self) {
        self.announced.clear();
    }

    /// Fails a payload whose latest message could not be sent, and cuts no more of it.
    pub(crate) fn abandon(&mut self, id: SendId, error: Error) {
        let Some(index) = self.sends.iter().position(|send| send.id == id) else { return };
        self.sends[index].outcome = Err(error);
        self.cut_count = index + 1;
        self.cutter.iter_mut().for_each(Cutter::abandon);
        self.repeat_formats();
    }

    pub(crate) fn next_message(&mut self, start: &Start) -> Option<Message<'_>> {
        let number = self.messages_sent;
        if self.cutter.is_some() && number < self.probe_count.into() {
            self.probe.clear();
            self.probe.resize(self.prefix_bytes, 0);
            encode_probe(number as u16, self.layout, &mut self.probe);
            self.messages_sent += 1;
            let place = (SendId(0), 0..0);
            return Some(Message { number, header: &self.probe, data: &[], place });
        }
        self.note_time(start.now);
        let cutter = self.cutter.as_mut()?;
        while cutter.is_done() {
            let send = self.sends.get_mut(self.cut_count)?;
            if let Err(error) = send.begin(cutter, &mut self.announced, start) {
                send.outcome = Err(error);
                self.cut_count += 1;
            }
        }
        let send = &mut self.sends[self.cut_count];
        let (header, range) = cutter.next_packet()?;
        self.messages_sent += 1;
        if range.end == send.buf.len() {
            send.outcome = Ok(self.messages_sent);
            self.cut_count += 1;
        }
        Some(Message { number, header, data: &send.buf[range.clone()], place: (send.id, range) })
    }

    #[track_caller]
    pub(crate) fn completed(&mut self, numbers: Range<u64>) {
        let last = numbers.end - 1;
        assert!(last < self.messages_sent, "message {last} was completed, but never sent");
        assert!(self.completions.insert(numbers).is_ok(), "message {last} was completed twice");
    }

    /// Takes the first send, if its fate is known.
    pub(crate) fn pop_finished(&mut self, now: Time) -> Option<QueuedSend> {
        self.note_time(now);
        let completed = self.completions.prefix();
        let is_open = |send: &QueuedSend| send.outcome.as_ref().is_ok_and(|&last| last > completed);
        let send = self.sends.pop_front_if(|send| self.cut_count > 0 && !is_open(send))?;
        self.cut_count -= 1;
        self.queued_bytes -= send.buf.len();
        if send.outcome.is_ok() {
            self.meter.record(send.age(now), send.metadata.max_latency_us);
        }
        Some(send)
    }

    /// Fails the sends that are left.
    pub(crate) fn interrupt(&mut self) -> impl Iterator<Item = QueuedSend> {
        (self.cut_count, self.queued_bytes) = (0, 0);
        self.sends.drain(..).map(|send| send.fail(Error::Interrupted))
    }

    pub(crate) fn into_cutter(self) -> Option<Cutter> {
        self.cutter.map(|mut cutter| {
            cutter.abandon();
            cutter
        })
    }

    fn note_time(&mut self, now: Time) {
        for send in self.sends.iter_mut().rev().take_while(|send| send.queued_at.is_none()) {
            send.queued_at = Some(now);
        }
    }
}

impl QueuedSend {
    pub(crate) fn new(
        id: SendId,
        metadata: Metadata,
        buf: SendBuf,
        formats: &NamedFormats,
    ) -> Self {
        let format = formats.of(&metadata).cloned();
        Self { id, buf, metadata, format, queued_at: None, outcome: Ok(u64::MAX) }
    }

    /// An earlier failure stands.
    pub(crate) fn fail(self, error: Error) -> Self {
        Self { outcome: self.outcome.and(Err(error)), ..self }
    }

    pub(crate) fn into_event(self, now: Time) -> Event {
        let (id, length, transfer_time) = (self.id, self.buf.len(), self.age(now));
        let result = self.outcome.map(drop);
        let late = result.is_ok() && is_late(transfer_time, self.metadata.max_latency_us);
        Event::Sent { id, buf: self.buf.into_vec(), result, length, transfer_time, late }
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
        if metadata.tx_start_us == 0 {
            metadata.tx_start_us = start.utc_us;
        }
        let Some(named) = self.format.take() else {
            return Ok(cutter.start(metadata, self.buf.len())?);
        };
        named.format.check_size(self.buf.len())?;
        if announced.get(&named.stream) != Some(&named) {
            metadata.extra.clone_from(&named.extra);
        }
        cutter.start_in_units(metadata, self.buf.len(), named.format.unit_bytes())?;
        announced.insert(named.stream, named);
        Ok(())
    }
}

impl fmt::Debug for SendQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SendQueue({} payloads, {} bytes)", self.sends.len(), self.queued_bytes)
    }
}
