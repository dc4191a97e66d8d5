//! The typed host: decodes the packets of a [`RawHost`] into events, and encodes commands.

use alloc::vec::Vec;
use core::mem;

use super::{Config, Error, Event, RawHost, Stats, Step, TimelinePacket};
use crate::armnn::stream::driven;
use crate::armnn::wire::{self, JobSelection, Kind, Message, Selection, ThreadIdSize};
use crate::armnn::{framing, handshake};
use crate::support::Timers;
use crate::{Failure, Time};

/// Arm NN repeats its metadata every second, and lets the application go on without us after three.
const REPEATS_WHEN_LATE: u64 = 3;

/// The host of one device, driven as the [crate's documentation](crate) shows.
///
/// A device ignores commands until it is acknowledged, so earlier ones wait here until then.
#[derive(Debug)]
#[doc(alias("gatord", "GatordMockService"))]
pub struct Host {
    config: Config,
    state: State,
    raw: RawHost,
    handshake_timer: Timers<()>,
    /// The commands that wait for the acknowledgement, or `None` once that is queued.
    early_commands: Option<Vec<Message>>,
    wants_timeline: bool,
    /// The application may have loaded networks before the acknowledgement, and not described them.
    was_late: bool,
    is_shut_down: bool,
    thread_id_size: ThreadIdSize,
    /// The second event of a timeline packet with a damaged end.
    next_event: Option<Event>,
    stats: Stats,
}

#[derive(Debug)]
enum State {
    Handshake,
    Active,
    Discarding(Error),
    Closed(Result<(), Error>),
}

driven!(Host, Step);

impl Host {
    /// A host for a connection that has just been accepted.
    pub fn new(config: Config) -> Self {
        let mut handshake_timer = Timers::new();
        handshake_timer.start((), config.handshake_timeout);
        Self {
            raw: RawHost::new(config.framing.clone()),
            config,
            state: State::Handshake,
            handshake_timer,
            early_commands: Some(Vec::new()),
            wants_timeline: false,
            was_late: false,
            is_shut_down: false,
            thread_id_size: ThreadIdSize::default(),
            next_event: None,
            stats: Stats::default(),
        }
    }

    /// Does the work, and says what the caller must do next.
    pub fn poll(&mut self, now: Time) -> Step {
        let event = self.next_event.take().or_else(|| match self.state {
            State::Handshake => self.read_metadata(now),
            State::Active => self.read_packets(),
            State::Discarding(_) | State::Closed(_) => None,
        });
        if let Some(event) = event {
            return Step::Event(event);
        }
        match (&self.state, self.raw.poll(now)) {
            (State::Closed(result), _) => Step::Close(result.clone()),
            (State::Discarding(error), Step::Close(_)) => self.close(Err(error.clone())),
            (_, Step::Close(result)) => self.close(result),
            (State::Handshake, Step::Wait(_)) => Step::Wait(self.handshake_timer.next()),
            (_, step) => step,
        }
    }

    /// Keeps a long absence of the caller from counting against
    /// [`Config::handshake_timeout`]. See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.handshake_timer.resume(now, |()| true);
    }

    /// Where input goes, or `None` if none is wanted now.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        if let State::Closed(_) = self.state { None } else { self.raw.read_buf() }
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.raw.read_done(n);
    }

    /// Whole commands that wait to be written.
    pub fn write_buf(&self) -> &[u8] {
        self.raw.write_buf()
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.raw.write_done(n);
    }

    /// Reports a failed socket call. After a failed write, go on reading: what the device had sent
    /// is still there.
    pub fn failed(&mut self, failure: Failure) {
        self.raw.failed(failure);
    }

    /// Accepts the device, if [`Config::acknowledge_at_once`] is off. Calling it early or twice
    /// does no harm.
    #[doc(alias = "SendConnectionAck")]
    pub fn acknowledge(&mut self) {
        self.config.acknowledge_at_once = true;
        if let State::Active = self.state
            && let Some(early_commands) = self.early_commands.take()
        {
            self.raw.send_message(&Message::Acknowledge);
            early_commands.iter().for_each(|command| self.raw.send_message(command));
        }
    }

    /// Asks for both directories again.
    #[doc(alias = "SendRequestCounterDir")]
    pub fn request_directory(&mut self) {
        self.send(Message::RequestDirectory);
    }

    /// Replaces the periodic selection. `None` stops sampling.
    ///
    /// Select counters only when they are wanted: if Arm NN runs out of buffers while sampling,
    /// it can abort the application.
    #[doc(alias = "SendPeriodicCounterSelectionList")]
    pub fn select(&mut self, selection: Option<Selection>) {
        self.send(Message::Selection(selection));
    }

    /// Replaces the selection for a job. `None` stops it. Arm NN ignores this.
    pub fn select_for_job(&mut self, selection: Option<JobSelection>) {
        self.send(Message::JobSelection(selection));
    }

    /// Turns the timeline on or off.
    ///
    /// A network that was loaded before a late acknowledgement is described only when the timeline
    /// goes from off to on. So in that case, this first turns it off.
    #[doc(alias("SendActivateTimelinePacket", "SendDeactivateTimelinePacket"))]
    pub fn set_timeline(&mut self, on: bool) {
        self.wants_timeline = on;
        if on && mem::take(&mut self.was_late) {
            self.send(Message::DeactivateTimeline);
        }
        self.send(if on { Message::ActivateTimeline } else { Message::DeactivateTimeline });
    }

    /// Turns the timeline and the counters off, until they are turned on again.
    pub fn quiesce(&mut self) {
        self.set_timeline(false);
        self.select(None);
    }

    /// Stops for good, without harming the application: it [quiesces](Self::quiesce), and ignores
    /// later commands. Go on driving until [`Step::Close`], which comes when the device closes.
    /// Events that were under way still come. Calling it twice does no harm.
    pub fn shutdown(&mut self) {
        self.quiesce();
        self.is_shut_down = true;
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        let framing::Stats { packets, bytes } = self.raw.stats();
        let (dropped_bytes, dropped_unsent_bytes) =
            (self.raw.discarded_bytes, self.raw.stream.unsent_bytes);
        Stats { packets, bytes, dropped_bytes, dropped_unsent_bytes, ..self.stats }
    }

    fn send(&mut self, command: Message) {
        match &mut self.early_commands {
            _ if self.is_shut_down => {}
            Some(early_commands) => early_commands.push(command),
            None => self.raw.send_message(&command),
        }
    }

    fn read_metadata(&mut self, now: Time) -> Option<Event> {
        match self.raw.metadata() {
            Ok(Some(metadata)) => {
                let (metadata, byte_order) = (metadata.clone(), self.byte_order());
                self.state = State::Active;
                if self.config.acknowledge_at_once {
                    self.acknowledge();
                }
                return Some(Event::Metadata { metadata, byte_order });
            }
            // This is no Arm NN, so closing harms nobody.
            Err(error @ (handshake::Error::BadMagic | handshake::Error::Empty)) => {
                self.close(self.raw.outcome().unwrap_or(Err(Error::Handshake { error })));
            }
            Err(error) => return Some(self.fail(Error::Handshake { error })),
            Ok(None) if self.handshake_timer.expired(now).is_some() => {
                self.close(Err(Error::Silent));
            }
            Ok(None) => {}
        }
        None
    }

    fn read_packets(&mut self) -> Option<Event> {
        loop {
            let (position, order) = (self.raw.stats().bytes, self.byte_order());
            let packet = match self.raw.next_packet() {
                Ok(packet) => packet?,
                Err(error) => return Some(self.fail(Error::Framing { error })),
            };
            let kind = packet.kind;
            if kind == Kind::METADATA {
                self.note_repeat();
                continue;
            }
            return Some(match Message::decode(packet, order) {
                Ok(message) => self.deliver(position, message),
                Err(error) => self.skip(position, kind, error),
            });
        }
    }

    fn note_repeat(&mut self) {
        self.stats.dropped_repeats += 1;
        self.was_late |= self.stats.dropped_repeats == REPEATS_WHEN_LATE;
        if self.was_late && self.wants_timeline {
            self.set_timeline(true);
        }
    }

    fn deliver(&mut self, position: u64, message: Message) -> Event {
        let kind = message.kind();
        match message {
            Message::Directory(directory) => Event::Directory { directory },
            Message::Selection(echo) => Event::Selection { selection: echo.unwrap_or_default() },
            Message::Capture(capture) => Event::Capture { capture },
            Message::JobSelection(selection) => Event::JobSelection { selection },
            Message::JobCapture(capture) => Event::JobCapture { capture },
            Message::TimelineDirectory(directory) => {
                self.thread_id_size = directory.thread_id_size;
                Event::TimelineDirectory { directory }
            }
            Message::Timeline(body) => {
                let (order, thread_id_size) = (self.byte_order(), self.thread_id_size);
                let packet = TimelinePacket { body, order, thread_id_size };
                let damage = packet.results().find_map(Result::err);
                self.next_event = damage.map(|error| self.skip(position, kind, error));
                Event::Timeline { packet }
            }
            _ => self.skip(position, kind, wire::Error::UnknownPacket { kind }),
        }
    }

    fn skip(&mut self, position: u64, kind: Kind, error: wire::Error) -> Event {
        match error {
            wire::Error::UnknownPacket { .. } => self.stats.dropped_unknown += 1,
            _ => self.stats.dropped_damaged += 1,
        }
        Event::Skipped { position, kind, error }
    }

    fn fail(&mut self, error: Error) -> Event {
        self.shutdown();
        self.raw.discard_input();
        let failure = self.raw.stream.failure.map(|failure| Error::Socket { failure });
        let error = failure.unwrap_or(error);
        self.state = State::Discarding(error.clone());
        Event::Failed { error }
    }

    fn close(&mut self, result: Result<(), Error>) -> Step {
        self.raw.stream.stop_writing();
        (self.state, self.is_shut_down) = (State::Closed(result.clone()), true);
        Step::Close(result)
    }

    fn byte_order(&self) -> wire::ByteOrder {
        self.raw.stream.framer.byte_order()
    }
}
