//! Queues payloads and paces their datagrams. UDP has no flow control, so a frame that goes out in
//! one burst overflows the receiver's socket or a switch on the way.

use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;
use core::{fmt, mem};

use crate::cdi::connection::{
    self, Error, Event, PeerStats, QueuedSend, Reports, SendId, SendQueue, Start, Stats, earliest,
};
use crate::cdi::media::Format;
use crate::cdi::stream::{NamedFormats, StreamId};
use crate::cdi::wire::{Layout, Metadata};
use crate::support::{SendBuf, check_offered};
use crate::{Failure, Time};

/// A transmitter's settings.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct TransmitterConfig {
    /// The pace. A payload with a `max_latency_us` goes faster if it must, so that it takes at most
    /// three quarters of that time. `u64::MAX` turns pacing off. Default 1 Gb/s.
    pub bits_per_second: u64,
    /// After a rest or a late wake-up, this much time's worth goes out at once. Default 1 ms.
    pub max_burst: Duration,
    /// How often each stream's format is sent again, for a receiver that has joined late or lost
    /// it. Default 500 ms.
    pub format_interval: Duration,
    /// See [`connection::Config::stale_after`].
    pub stale_after: Option<Duration>,
    /// See [`connection::Config::max_queued_payloads`].
    pub max_queued_payloads: usize,
    /// See [`connection::Config::max_queued_bytes`].
    pub max_queued_bytes: usize,
}

impl Default for TransmitterConfig {
    fn default() -> Self {
        let connection::Config { stale_after, max_queued_payloads, max_queued_bytes, .. } =
            connection::Config::default();
        Self {
            bits_per_second: 1_000_000_000,
            max_burst: Duration::from_millis(1),
            format_interval: Duration::from_millis(500),
            stale_after,
            max_queued_payloads,
            max_queued_bytes,
        }
    }
}

/// What [`Transmitter::poll`] gives. A transmitter never reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransmitStep {
    /// An [`Event::Sent`].
    Event(Event),
    /// Send `write_buf` to `write_to` as one datagram.
    Write,
    /// There is nothing to do until room to write, a command or this time.
    Wait(Option<Time>),
}

/// Sends payloads as paced datagrams. It cannot know whether they arrive.
pub struct Transmitter {
    receiver: SocketAddrV4,
    config: TransmitterConfig,
    queue: SendQueue,
    formats: NamedFormats,
    reports: Reports,
    sends_made: u64,
    datagram: Vec<u8>,
    /// The number of the message in `datagram`, and its payload.
    offered: Option<(u64, SendId)>,
    announced: bool,
    next_datagram: Time,
    next_formats: Time,
    closed: bool,
}

impl Transmitter {
    /// A transmitter with nothing to send.
    pub fn new(receiver: SocketAddrV4, config: TransmitterConfig) -> Self {
        let mut queue = SendQueue::new(Layout::V1, 0);
        queue.opened(super::sizes());
        Self {
            receiver,
            config,
            queue,
            formats: NamedFormats::default(),
            reports: Reports::default(),
            sends_made: 0,
            datagram: Vec::new(),
            offered: None,
            announced: false,
            next_datagram: Time(0),
            next_formats: Time(0),
            closed: false,
        }
    }

    /// Queues a payload. `buf` comes back in exactly one [`Event::Sent`].
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> SendId {
        self.push(metadata, buf.into())
    }

    /// Queues a payload that stays where it is. It is dropped when the send ends.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> SendId {
        self.push(metadata, SendBuf::shared(buf))
    }

    /// Names the format of a [stream](crate::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.formats.set(stream, format)
    }

    /// Does all the work. Call it until it gives `Wait`, and again after any other call.
    pub fn poll(&mut self, now: Time) -> TransmitStep {
        if self.offered.is_none() && self.next_datagram <= now && !self.closed {
            self.cut_datagram(now);
        }
        while let Some(send) = self.queue.pop_finished(now) {
            self.reports.event(send.into_event(now), now);
        }
        if self.closed {
            self.queue.interrupt().for_each(|send| self.reports.event(send.into_event(now), now));
        }
        match (self.reports.steps.pop_front(), self.offered) {
            (Some(connection::Step::Event(event)), _) => TransmitStep::Event(event),
            (_, Some(_)) if !mem::replace(&mut self.announced, true) => TransmitStep::Write,
            (_, Some(_)) => TransmitStep::Wait(None),
            (_, None) => {
                TransmitStep::Wait(earliest([(self.pending() > 0).then_some(self.next_datagram)]))
            }
        }
    }

    /// The next datagram to send, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        &self.datagram
    }

    /// Where that datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.offered.map(|_| self.receiver)
    }

    /// That datagram was sent.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.datagram.len());
        if let Some((number, _)) = self.offered.take() {
            self.queue.completed(number..number + 1);
        }
        self.datagram.clear();
        self.announced = false;
    }

    /// That datagram could not be sent. Its payload fails with [`Error::Socket`].
    pub fn write_failed(&mut self, failure: Failure) {
        if let Some((_, id)) = self.offered {
            self.queue.abandon(id, Error::Socket { source: failure });
            self.write_done(0);
        }
    }

    /// Ends for good. `poll` then gives back the payloads that are pending.
    pub fn close(&mut self) {
        (self.closed, self.offered) = (true, None);
        self.datagram.clear();
    }

    /// How many payloads are queued.
    pub fn pending(&self) -> usize {
        self.queue.pending()
    }

    /// Whether the queue is below its two limits. `send` does not ask.
    pub fn has_room(&self) -> bool {
        self.queue.is_below(self.config.max_queued_payloads, self.config.max_queued_bytes)
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.reports.stats(Default::default())
    }

    /// The queue, and how long payloads took from the send to their last datagram.
    pub fn peer_stats(&self) -> PeerStats {
        self.queue.stats()
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.queue.meter.restart_latencies();
    }

    /// A cutter that goes on with this transmitter's payload numbers. Pending payloads are dropped.
    pub fn into_cutter(self) -> crate::cdi::payload::Cutter {
        self.queue.into_cutter().unwrap_or_else(super::cutter)
    }

    fn push(&mut self, metadata: Metadata, buf: SendBuf) -> SendId {
        let id = SendId(self.sends_made);
        self.sends_made += 1;
        let send = QueuedSend::new(id, metadata, buf, &self.formats);
        self.queue.push(if self.closed { send.fail(Error::NotConnected) } else { send });
        id
    }

    fn cut_datagram(&mut self, now: Time) {
        if self.next_formats <= now {
            self.queue.repeat_formats();
            self.next_formats = now + self.config.format_interval;
        }
        let start = Start { now, utc_us: 0, stale_after: self.config.stale_after };
        let Some(message) = self.queue.next_message(&start) else { return };
        self.datagram.extend_from_slice(message.header);
        self.datagram.extend_from_slice(message.data);
        let (id, share) = (message.place.0, message.data.len());
        self.offered = Some((message.number, id));

        let behind = now.since(self.next_datagram).saturating_sub(self.config.max_burst);
        self.next_datagram = self.next_datagram + behind + self.gap_after(id, share);
    }

    /// The time that `datagram` takes up, if it holds `share` bytes of payload `id`.
    fn gap_after(&self, id: SendId, share: usize) -> Duration {
        let bits = 8 * self.datagram.len() as u128;
        let mut nanos = bits * 1_000_000_000 / u128::from(self.config.bits_per_second.max(1));
        if let Some(send) = self.queue.get(id).filter(|send| send.metadata.max_latency_us > 0) {
            let allowed_nanos = u128::from(send.metadata.max_latency_us) * 750;
            nanos = nanos.min(allowed_nanos * share as u128 / send.buf.len().max(1) as u128);
        }
        Duration::from_nanos(nanos as u64)
    }
}

impl fmt::Debug for Transmitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transmitter(to {}, {} payloads pending)", self.receiver, self.pending())
    }
}
