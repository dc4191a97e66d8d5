//! The transmitting end: joins the control channel to the send queue.

use alloc::string::String;
use core::net::SocketAddrV4;
use core::ops::Range;
use core::time::Duration;

use super::report::Reports;
use super::send_queue::{NamedFormats, QueuedSend, SendQueue, Start};
use super::{
    Config, Confirmation, End, Error, Fabric, Message, MessageSize, Sealed, SendId, Stats, Step,
    earliest,
};
use crate::cdi::probe::{self, Link, Port, Reason, Remote, State};
use crate::cdi::wire::{Gid, Metadata, Version};
use crate::support::Timers;
use crate::{Failure, SendBuf, Time};

/// CDI has no refusal. A receiver that ends this many connections in a row at payloads of one size
/// is taken to refuse them.
const REFUSALS: u32 = 3;

/// A transmitter as its [`Fabric`] sees it: messages to send.
#[derive(Debug)]
pub struct Outgoing {
    pub(super) control: probe::Transmitter,
    /// Plain UDP has no control channel, and one link that is always open.
    is_plain: bool,
    pub(super) config: Config,
    pub(super) confirmation: Confirmation,
    current: Option<Connection>,
    pub(crate) formats: NamedFormats,
    reports: Reports,
    sends_made: u64,
    /// Runs while payloads are pending and no message completes. Pings say nothing about the
    /// fabric, and TCP takes many minutes to give up.
    stall: Timers<()>,
    /// An instant, and the time since 1970 that it was.
    pub(super) utc: Option<(Time, Duration)>,
    pub(super) shutting_down: bool,
    /// The size of the payload at which the receiver ended the latest connections, and how many.
    suspect: Option<(usize, u32)>,
    /// The last link, which stays open until the goodbye has been written. A receiver that saw it
    /// end first would take that for a crash.
    last_link: Option<Link>,
}

#[derive(Debug)]
struct Connection {
    link: Link,
    remote: Remote,
    queue: SendQueue,
    /// The receiver has sent a Reset or has hung up, as opposed to falling silent.
    was_ended_by_peer: bool,
}

impl Outgoing {
    pub(super) fn new(
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
        confirmation: Confirmation,
    ) -> Self {
        Self {
            control: probe::Transmitter::new(local, receiver, config.probe.clone()),
            is_plain: false,
            config,
            confirmation,
            current: None,
            formats: NamedFormats::default(),
            reports: Reports::default(),
            sends_made: 0,
            stall: Timers::new(),
            utc: None,
            shutting_down: false,
            suspect: None,
            last_link: None,
        }
    }

    /// For plain UDP, with `link` open from the start.
    pub(crate) fn plain(link: Link, peer: SocketAddrV4, config: Config) -> Self {
        let (gid, version) = (Gid::default(), Version::new(1, 0, 0));
        let mut queue = SendQueue::new(version.layout(), 0);
        queue.opened(config.payload);
        let remote = Remote { peer, gid, version, stream_name: String::new() };
        let current = Some(Connection { link, remote, queue, was_ended_by_peer: false });
        Self { is_plain: true, current, ..Self::new(peer, peer, config, Confirmation::OnWrite) }
    }

    /// The fabric endpoint is open, with `gid` as its own address.
    pub fn opened(&mut self, link: Link, gid: Gid, size: MessageSize) {
        let config = size.applied_to(self.config.payload);
        if let Some(queue) = self.queue_mut(link) {
            queue.opened(config);
            self.control.opened(link, gid);
        }
    }

    /// Lends the next message, which then counts as sent. Ask only when the fabric has room for it,
    /// since a payload that has begun is neither dropped as stale nor overtaken by sound.
    pub fn next_message(&mut self, link: Link, now: Time) -> Option<Message<'_>> {
        if self.is_closed() {
            return None;
        }
        let start = Start { now, utc: self.utc, stale_after: self.config.stale_after };
        self.queue_mut(link)?.next_message(&start)
    }

    /// The message with this [`number`](Message::number) has completed. Messages may complete in
    /// any order.
    ///
    /// # Panics
    ///
    /// If the link has not sent that message, or it has completed before.
    #[track_caller]
    pub fn completed(&mut self, link: Link, number: u64) {
        self.completed_all(link, number..number.saturating_add(1));
    }

    #[track_caller]
    pub(crate) fn completed_all(&mut self, link: Link, numbers: Range<u64>) {
        if let Some(queue) = self.queue_mut(link) {
            queue.completed(numbers.clone());
            self.stall.stop(());
            self.control.probes_completed(link, (numbers.end - numbers.start) as usize);
        }
    }

    /// Ends a link that cannot go on. With no `error`, the receiver has hung up.
    pub(crate) fn link_broke(&mut self, link: Link, error: Option<Error>) {
        if let Some(current) = self.current.as_mut().filter(|current| current.link == link) {
            match error {
                Some(error) => self.reports.dropped(current.remote.peer, error),
                None => current.was_ended_by_peer = true,
            }
            self.control.failed(link);
        }
    }

    pub(crate) fn queue(&self) -> Option<&SendQueue> {
        self.current.as_ref().map(|current| &current.queue)
    }

    pub(crate) fn queue_mut(&mut self, link: Link) -> Option<&mut SendQueue> {
        self.current.as_mut().filter(|current| current.link == link).map(|it| &mut it.queue)
    }

    pub(super) fn send(&mut self, metadata: Metadata, buf: SendBuf) -> SendId {
        let id = SendId(self.sends_made);
        self.sends_made += 1;
        let mut send = QueuedSend::new(id, metadata, buf, &self.formats);
        if self.shutting_down || !self.is_up() {
            send.end(Err(Error::NotConnected), Time(0));
        }
        match &mut self.current {
            // Even one that has failed: buffers come back in order.
            Some(current) => current.queue.push(send),
            None => self.reports.event(send.into_event(), Time(0)),
        }
        id
    }

    pub(super) fn is_up(&self) -> bool {
        if self.is_plain { !self.is_closed() } else { self.control.state().is_up() }
    }

    /// Fails what is pending. `reason` is `None` if the connection was not up.
    fn end_link(&mut self, reason: Option<Reason>, now: Time) {
        let Some(Connection { link, mut queue, was_ended_by_peer, .. }) = self.current.take()
        else {
            return;
        };
        let by_peer = was_ended_by_peer || reason == Some(Reason::PeerReset);
        if let Some(send) = queue.oldest_unconfirmed().filter(|_| by_peer) {
            let length = send.buf.len();
            let earlier = self.suspect.filter(|&(size, _)| size == length);
            let connections = earlier.map_or(1, |(_, count)| count.saturating_add(1));
            self.suspect = Some((length, connections));
            if connections >= REFUSALS {
                send.end(Err(Error::Refused { length, connections }), now);
            }
        }
        queue.interrupt(now).for_each(|send| self.reports.event(send.into_event(), now));
        if self.is_closed() {
            self.last_link = Some(link);
        } else {
            self.reports.steps.push_back(Step::Close(link));
        }
        self.stall.stop(());
    }

    /// Acts on a stalled fabric or the end of a shutdown, and gives whether there was one.
    fn end_if_due(&mut self, now: Time) -> bool {
        if self.goodbye_time().is_some_and(|time| time <= now) {
            self.abort();
            return true;
        }
        let busy = self.current.as_ref().filter(|it| it.queue.pending() > 0 && !self.is_plain);
        let Some(current) = busy else {
            self.stall.stop(());
            return false;
        };
        if self.stall.next().is_none() {
            self.stall.start((), self.config.probe.silence_timeout);
        }
        self.stall.expired(now).map(|()| self.control.failed(current.link)).is_some()
    }

    fn goodbye_time(&self) -> Option<Time> {
        if !self.shutting_down || self.is_closed() || self.queue().is_some_and(|q| q.pending() > 0)
        {
            return None;
        }
        let last_payload = self.reports.last_payload.filter(|_| self.control.state().is_up());
        Some(last_payload.map_or(Time(0), |time| time + self.config.close_pause))
    }
}

impl End for Outgoing {
    fn failed(&mut self, link: Link, failure: Failure) {
        self.link_broke(link, Error::unless_hang_up(failure));
    }
}

impl Sealed for Outgoing {
    fn take_step(&mut self) -> Option<Step> {
        self.reports.steps.pop_front()
    }

    fn poll<F: Fabric<Self> + ?Sized>(&mut self, _: &mut F, now: Time) -> Step {
        loop {
            // What has completed comes first, so that the end of the link does not fail it.
            while let Some(send) = self.current.as_mut().and_then(|it| it.queue.pop_ended(now)) {
                self.suspect.take_if(|(size, _)| send.is_ok() && send.buf.len() >= *size);
                self.reports.event(send.into_event(), now);
            }
            if self.is_plain && self.is_closed() {
                self.end_link(None, now);
            }
            if let Some(step) = self.take_step() {
                return step;
            }
            match if self.is_plain { probe::Step::Wait(None) } else { self.control.poll(now) } {
                probe::Step::Event(event) => {
                    let remote = self.current.as_ref().map(|current| &current.remote);
                    self.reports.control_event(event, remote);
                }
                probe::Step::Write => return Step::Write,
                probe::Step::Open { link, remote } => {
                    let queue = SendQueue::new(remote.version.layout(), self.config.probe.probes());
                    let step = Step::Open { link, remote: remote.clone() };
                    self.current =
                        Some(Connection { link, remote, queue, was_ended_by_peer: false });
                    return step;
                }
                // They are the first thing that a link sends.
                probe::Step::SendProbes(_) => {}
                probe::Step::Close(link) => {
                    self.end_link(self.port().next_down(), now);
                    self.control.closed(link);
                }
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

    fn resume(&mut self, now: Time) {
        self.control.resume(now);
        self.stall.resume(now, |()| true);
    }

    fn port(&self) -> &Port {
        self.control.port()
    }

    fn port_mut(&mut self) -> &mut Port {
        self.control.port_mut()
    }

    fn abort(&mut self) {
        self.control.abort();
    }

    fn is_closed(&self) -> bool {
        self.control.state() == State::Closed
    }

    fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    fn restart_latencies(&mut self) {
        self.current.iter_mut().for_each(|current| current.queue.meter.restart_latencies());
    }
}
