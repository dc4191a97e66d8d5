//! The transmitting end: joins the control channel to the send queue.

use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::ops::Range;
use core::time::Duration;

use super::report::Reports;
use super::send_queue::{QueuedSend, SendQueue, Start};
use super::{Config, Error, Message, MessageSize, PeerStats, SendId, Stats, Step, earliest};
use crate::Time;
use crate::cdi::media::Format;
use crate::cdi::probe::{self, Link, Remote, State};
use crate::cdi::stream::{NamedFormats, StreamId};
use crate::cdi::wire::{Gid, Metadata};
use crate::support::{SendBuf, Timers};

/// Sends payloads to one receiver, and reconnects by itself.
#[derive(Debug)]
pub struct Transmitter {
    control: probe::Transmitter,
    config: Config,
    outgoing: Option<Outgoing>,
    formats: NamedFormats,
    reports: Reports,
    sends_made: u64,
    /// Runs while payloads are pending and no message completes. Pings say nothing about the
    /// fabric, and TCP takes many minutes to give up.
    stall: Timers<()>,
    /// An instant, and the time since 1970 that it was.
    utc: Option<(Time, Duration)>,
    shutting_down: bool,
    /// The last link, which stays open until the goodbye has been written. A receiver that saw it
    /// end first would take that for a crash.
    last_link: Option<Link>,
}

/// The link to the receiver.
#[derive(Debug)]
struct Outgoing {
    link: Link,
    remote: Remote,
    queue: SendQueue,
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    #[doc(alias = "CdiRawTxCreate", alias = "CdiAvmTxCreate")]
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        Self {
            control: probe::Transmitter::new(local, receiver, config.probe.clone()),
            config,
            outgoing: None,
            formats: NamedFormats::default(),
            reports: Reports::default(),
            sends_made: 0,
            stall: Timers::new(),
            utc: None,
            shutting_down: false,
            last_link: None,
        }
    }

    /// Queues a payload. `buf` comes back in exactly one [`Event::Sent`](super::Event::Sent).
    ///
    /// Nothing waits for a connection, because late media is of no use: while the transmitter is
    /// down, sends fail. The queue is made of your own buffers and has no limit, so watch
    /// [`has_room`](Self::has_room) or set [`Config::stale_after`].
    #[doc(alias = "CdiRawTxPayload", alias = "CdiAvmTxPayload")]
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> SendId {
        self.queue(metadata, buf.into())
    }

    /// Queues a payload that stays where it is, such as an `Arc<[u8]>`, a `Bytes` or a pool's guard.
    /// It is dropped when the send ends, and the event's `buf` is empty.
    pub fn send_shared(
        &mut self,
        metadata: Metadata,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> SendId {
        self.queue(metadata, SendBuf::shared(buf))
    }

    /// Names the format of a [stream](crate::cdi::stream), for the sends that follow.
    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<(), Error> {
        self.formats.set(stream, format)
    }

    /// Says what the wall clock shows at `now`. From then on a payload whose `tx_start_us` is 0
    /// gets the time at which its first packet is cut.
    pub fn set_utc(&mut self, now: Time, since_1970: Duration) {
        self.utc = Some((now, since_1970));
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(step) = self.reports.steps.pop_front() {
                return step;
            }
            // What has completed comes first, so that the end of the link does not fail it.
            if let Some(send) = self.outgoing.as_mut().and_then(|out| out.queue.pop_finished(now)) {
                self.reports.event(send.into_event(now), now);
                continue;
            }
            match self.control.poll(now) {
                probe::Step::Event(event) => {
                    let remote = self.outgoing.as_ref().map(|outgoing| &outgoing.remote);
                    self.reports.control_event(event, remote);
                }
                probe::Step::Write => return Step::Write,
                probe::Step::Open { link, remote } => {
                    let queue = SendQueue::new(remote.version.layout(), self.config.probe.probes());
                    self.outgoing = Some(Outgoing { link, remote: remote.clone(), queue });
                    return Step::Open { link, remote };
                }
                // They are the first thing that a link sends.
                probe::Step::SendProbes(_) => {}
                probe::Step::Close(link) => self.end_link(link, now),
                probe::Step::Wait(deadline) => {
                    if let Some(link) = self.last_link.take() {
                        return Step::Close(link);
                    } else if !self.end_if_due(now) {
                        let deadlines = [deadline, self.stall.next(), self.goodbye_time()];
                        return Step::Wait(earliest(deadlines));
                    }
                }
            }
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.control.resume(now);
        self.stall.resume(now, |()| true);
    }

    /// Room for one datagram, or `None` until `poll` has taken the last one.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.control.read_buf()
    }

    /// A datagram of `n` bytes was read from `from`.
    #[track_caller]
    pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        self.control.read_done(n, from);
    }

    /// The next datagram to send, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.control.write_buf()
    }

    /// Where that datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.control.write_to()
    }

    /// That datagram was sent. If sending failed, call this with 0: it counts as lost.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.control.write_done(n);
    }

    /// The fabric endpoint is open, with `gid` as its own address.
    pub fn opened(&mut self, link: Link, gid: Gid, size: MessageSize) {
        let config = size.applied_to(self.config.payload);
        if let Some(outgoing) = self.outgoing_mut(link) {
            outgoing.queue.opened(config);
            self.control.opened(link, gid);
        }
    }

    /// Lends the next message, which then counts as sent. Ask only when the fabric has room for it,
    /// since a payload that has begun is no longer dropped as stale.
    pub fn next_message(&mut self, link: Link, now: Time) -> Option<Message<'_>> {
        if self.shutting_down {
            return None;
        }
        let utc = self.utc.map(|(then, since_1970)| since_1970.saturating_add(now.since(then)));
        let utc_us = utc.map_or(0, |utc| utc.as_micros() as u64);
        let start = Start { now, utc_us, stale_after: self.config.stale_after };
        self.outgoing_mut(link)?.queue.next_message(&start)
    }

    /// The message with this [`number`](Message::number) has reached the receiver. Messages may
    /// complete in any order.
    ///
    /// # Panics
    ///
    /// If the link has not sent that message, or it has completed before.
    #[track_caller]
    pub fn completed(&mut self, link: Link, number: u64) {
        self.completed_all(link, number..number.saturating_add(1));
    }

    /// The fabric endpoint broke or could not be opened. A [`Step::Close`] follows.
    pub fn link_lost(&mut self, link: Link) {
        self.control.failed(link);
    }

    /// Sends no more, and [`close`](Self::close)s once [`Config::close_pause`] has passed since the
    /// last payload was confirmed. Go on driving it until [`is_closed`](Self::is_closed).
    ///
    /// Payloads that are still pending then fail, so first wait for those that matter.
    #[doc(alias = "CdiCoreConnectionDestroy")]
    pub fn shutdown(&mut self) {
        self.shutting_down = true;
    }

    /// Ends for good, at once. `poll` then gives back pending payloads, has a goodbye written,
    /// closes the link and gives `Wait(None)`. With an SDK peer, prefer [`shutdown`](Self::shutdown).
    pub fn close(&mut self) {
        self.control.close();
    }

    /// Whether it has ended, so that its next `Wait` is the last.
    pub fn is_closed(&self) -> bool {
        self.state() == State::Closed
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.outgoing.as_ref().map_or(0, |outgoing| outgoing.queue.pending())
    }

    /// Whether the queue is below [`Config::max_queued_payloads`] and [`Config::max_queued_bytes`].
    /// `send` does not ask.
    pub fn has_room(&self) -> bool {
        let Config { max_queued_payloads: payloads, max_queued_bytes: bytes, .. } = self.config;
        self.outgoing.as_ref().is_none_or(|outgoing| outgoing.queue.is_below(payloads, bytes))
    }

    /// The present state of the control channel.
    pub fn state(&self) -> State {
        self.control.state()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    /// The queue and the lateness of the present connection. All is zero while there is none.
    pub fn peer_stats(&self) -> PeerStats {
        self.outgoing.as_ref().map(|outgoing| outgoing.queue.stats()).unwrap_or_default()
    }

    /// Begins a new period for the latencies in [`peer_stats`](Self::peer_stats).
    pub fn restart_latencies(&mut self) {
        self.outgoing.iter_mut().for_each(|outgoing| outgoing.queue.meter.restart_latencies());
    }

    #[track_caller]
    pub(crate) fn completed_all(&mut self, link: Link, numbers: Range<u64>) {
        if let Some(outgoing) = self.outgoing_mut(link) {
            outgoing.queue.completed(numbers.clone());
            self.stall.stop(());
            self.control.probes_completed(link, (numbers.end - numbers.start) as usize);
        }
    }

    /// Ends a link that cannot go on, and says why.
    pub(crate) fn link_broke(&mut self, link: Link, error: Error) {
        if let Some(peer) = self.outgoing_mut(link).map(|outgoing| outgoing.remote.peer) {
            self.reports.broken_link(peer, error);
            self.control.failed(link);
        }
    }

    pub(crate) fn has_link(&self, link: Link) -> bool {
        self.outgoing.as_ref().is_some_and(|outgoing| outgoing.link == link)
    }

    /// The bytes of a pending payload.
    pub(crate) fn payload(&self, id: SendId) -> Option<&[u8]> {
        Some(&self.outgoing.as_ref()?.queue.get(id)?.buf)
    }

    fn queue(&mut self, metadata: Metadata, buf: SendBuf) -> SendId {
        let id = SendId(self.sends_made);
        self.sends_made += 1;
        let send = QueuedSend::new(id, metadata, buf, &self.formats);
        match &mut self.outgoing {
            // Even if the link is about to close: it gives the buffers back in order.
            Some(outgoing) if self.control.state().is_up() || outgoing.queue.pending() > 0 => {
                outgoing.queue.push(send);
            }
            _ => self.reports.event(send.fail(Error::NotConnected).into_event(Time(0)), Time(0)),
        }
        id
    }

    fn end_link(&mut self, link: Link, now: Time) {
        if let Some(Outgoing { mut queue, .. }) = self.outgoing.take() {
            queue.interrupt().for_each(|send| self.reports.event(send.into_event(now), now));
            if self.is_closed() {
                self.last_link = Some(link);
            } else {
                self.reports.steps.push_back(Step::Close(link));
            }
        }
        self.stall.stop(());
        self.control.closed(link);
    }

    /// Acts on a stalled fabric or the end of a shutdown's pause, and gives whether there was one.
    fn end_if_due(&mut self, now: Time) -> bool {
        if self.goodbye_time().is_some_and(|time| time <= now) {
            self.close();
            return true;
        }
        let Some(outgoing) = self.outgoing.as_ref().filter(|outgoing| outgoing.queue.pending() > 0)
        else {
            self.stall.stop(());
            return false;
        };
        if self.stall.next().is_none() {
            self.stall.start((), self.config.probe.silence_timeout);
        }
        self.stall.expired(now).map(|()| self.control.failed(outgoing.link)).is_some()
    }

    fn goodbye_time(&self) -> Option<Time> {
        let last_payload = self.reports.last_payload.filter(|_| self.state().is_up());
        let time = last_payload.map_or(Time(0), |time| time + self.config.close_pause);
        Some(time).filter(|_| self.shutting_down && !self.is_closed())
    }

    fn outgoing_mut(&mut self, link: Link) -> Option<&mut Outgoing> {
        self.outgoing.as_mut().filter(|outgoing| outgoing.link == link)
    }
}
