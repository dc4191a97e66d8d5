//! The host's states and commands.

use alloc::vec::Vec;

use super::{Config, Error, Event, Stats, Step, TimelinePacket};
use crate::Time;
use crate::armnn::framing::{self, Framer};
use crate::armnn::handshake::{self, take_metadata};
use crate::armnn::wire::{self, ByteOrder, JobSelection, Kind, Message, Selection, ThreadIdSize};
use crate::support::Outbox;

/// The host of one device, driven as the [crate's documentation](crate) shows.
///
/// A device ignores commands until it is acknowledged, so earlier ones wait here until then.
#[derive(Debug)]
pub struct Host {
    config: Config,
    state: State,
    framer: Framer,
    outbox: Outbox,
    /// The commands that wait for the acknowledgement, or `None` once that is queued.
    early_commands: Option<Vec<Message>>,
    thread_id_size: ThreadIdSize,
    /// The second event of a timeline packet with a damaged end.
    next_event: Option<Event>,
    stats: Stats,
}

#[derive(Debug)]
enum State {
    Handshake { deadline: Option<Time> },
    Active,
    Discarding(Error),
    Closed(Result<(), Error>),
}

impl Host {
    /// A host for a connection that has just been accepted.
    pub fn new(config: Config) -> Self {
        Self {
            framer: Framer::new(ByteOrder::Little, config.framing.clone()),
            config,
            state: State::Handshake { deadline: None },
            outbox: Outbox::default(),
            early_commands: Some(Vec::new()),
            thread_id_size: ThreadIdSize::default(),
            next_event: None,
            stats: Stats::default(),
        }
    }

    /// Does the work, and says what the caller must do next.
    pub fn poll(&mut self, now: Time) -> Step {
        let event = self.next_event.take().or_else(|| match self.state {
            State::Handshake { .. } => self.read_metadata(now),
            State::Active => self.read_packets(),
            State::Discarding(_) | State::Closed(_) => None,
        });
        if let Some(event) = event {
            return Step::Event(event);
        }
        if let State::Discarding(error) = &self.state {
            self.stats.dropped_bytes += self.framer.discard() as u64;
            if self.framer.has_ended() {
                self.close(Err(error.clone()));
            }
        }
        match &self.state {
            State::Closed(result) => Step::Close(result.clone()),
            _ if self.outbox.announce() => Step::Write,
            State::Handshake { deadline } => Step::Wait(*deadline),
            State::Active | State::Discarding(_) => Step::Wait(None),
        }
    }

    /// Where input goes, or `None` if none is wanted now.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        if let State::Closed(_) = self.state { None } else { self.framer.read_buf() }
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    pub fn read_done(&mut self, n: usize) {
        self.framer.read_done(n);
    }

    /// Whole commands that wait to be written.
    pub fn write_buf(&self) -> &[u8] {
        self.outbox.data()
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    pub fn write_done(&mut self, n: usize) {
        self.outbox.advance(n);
    }

    /// Accepts the device, if [`Config::acknowledge_at_once`] is off. Calling it early or twice
    /// does no harm.
    pub fn acknowledge(&mut self) {
        self.config.acknowledge_at_once = true;
        if let State::Active = self.state
            && let Some(early_commands) = self.early_commands.take()
        {
            self.send(Message::Acknowledge);
            early_commands.into_iter().for_each(|command| self.send(command));
        }
    }

    /// Asks for both directories again.
    pub fn request_directory(&mut self) {
        self.send(Message::RequestDirectory);
    }

    /// Replaces the periodic selection. `None` stops sampling.
    ///
    /// Select counters only when they are wanted: if Arm NN runs out of buffers while sampling,
    /// it can abort the application.
    pub fn select(&mut self, selection: Option<Selection>) {
        self.send(Message::Selection(selection));
    }

    /// Replaces the selection for a job. `None` stops it. Arm NN ignores this.
    pub fn select_for_job(&mut self, selection: Option<JobSelection>) {
        self.send(Message::JobSelection(selection));
    }

    /// Turns the timeline on or off.
    pub fn set_timeline(&mut self, on: bool) {
        self.send(if on { Message::ActivateTimeline } else { Message::DeactivateTimeline });
    }

    /// Turns the timeline and the counters off: the way to stop without harming the application.
    pub fn quiesce(&mut self) {
        self.set_timeline(false);
        self.select(None);
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        let framing::Stats { packets, bytes } = self.framer.stats();
        Stats { packets, bytes, ..self.stats }
    }

    fn send(&mut self, command: Message) {
        match (&self.state, &mut self.early_commands) {
            (State::Discarding(_) | State::Closed(_), _) => {}
            (_, Some(early_commands)) => early_commands.push(command),
            // Only a selection of two billion counters fails to encode.
            (_, None) => _ = command.encode(self.framer.byte_order(), self.outbox.tail()),
        }
    }

    fn read_metadata(&mut self, now: Time) -> Option<Event> {
        match take_metadata(&mut self.framer) {
            Ok(Some(metadata)) => {
                self.state = State::Active;
                if self.config.acknowledge_at_once {
                    self.acknowledge();
                }
                return Some(Event::Metadata { metadata, byte_order: self.framer.byte_order() });
            }
            // This is no Arm NN, so closing harms nobody.
            Err(error @ (handshake::Error::BadMagic | handshake::Error::Empty)) => {
                self.close(Err(Error::Handshake { error }));
            }
            Err(error) => return Some(self.fail(Error::Handshake { error })),
            Ok(None) => {
                if let State::Handshake { deadline } = &mut self.state
                    && *deadline.get_or_insert(now + self.config.handshake_timeout) <= now
                {
                    self.close(Err(Error::Silent));
                }
            }
        }
        None
    }

    fn read_packets(&mut self) -> Option<Event> {
        loop {
            let (position, order) = (self.framer.stats().bytes, self.framer.byte_order());
            let packet = match self.framer.next_packet() {
                Ok(Some(packet)) => packet,
                Ok(None) => break,
                Err(error) => return Some(self.fail(Error::Framing { error })),
            };
            let kind = packet.kind;
            if kind == Kind::METADATA {
                self.stats.dropped_repeats += 1;
                continue;
            }
            return Some(match Message::decode(packet, order) {
                Ok(message) => self.deliver(position, message),
                Err(error) => self.skip(position, kind, error),
            });
        }
        if self.framer.is_finished() {
            self.close(Ok(()));
        }
        None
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
                let (order, thread_id_size) = (self.framer.byte_order(), self.thread_id_size);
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
        self.quiesce();
        self.state = State::Discarding(error.clone());
        Event::Failed { error }
    }

    fn close(&mut self, result: Result<(), Error>) {
        self.outbox = Outbox::default();
        self.state = State::Closed(result);
    }
}
