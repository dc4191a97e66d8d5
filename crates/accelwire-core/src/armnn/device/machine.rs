//! The device's states, commands and reports.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::counters::Sampler;
use super::encoder::Encoder;
use super::network::{Load, Network};
use super::{Config, Error, Event, Layer, Stats, Step};
use crate::armnn::stream::{Stream, driven};
use crate::armnn::wire::{
    ByteOrder, Capture, CounterId, Directory, Guid, Kind, Message, Metadata, Record,
    TimelineDirectory,
};
use crate::support::Timers;
use crate::{Failure, Time};

/// One connection to a host, driven as the [crate's documentation](crate) shows.
///
/// A report that the host has not asked for is dropped and counted, so report regardless.
#[derive(Debug)]
#[doc(alias = "ProfilingService")]
pub struct Device {
    config: Config,
    state: State,
    stream: Stream,
    timers: Timers<Timer>,
    fixed: FixedPackets,
    sampler: Sampler,
    encoder: Encoder,
    networks: BTreeMap<Guid, Network>,
    /// Where the last report ends in the stream. To lose a reply to a host that has left is no loss.
    reports_end: u64,
    stats: Stats,
}

#[derive(Debug, PartialEq)]
enum State {
    Unacknowledged,
    Active,
    Draining,
    Closed(Result<(), Error>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Metadata,
    Sample,
}

/// What never changes, encoded once.
#[derive(Debug)]
struct FixedPackets {
    pid: u32,
    max_packet_size: usize,
    metadata: Vec<u8>,
    directory: Vec<u8>,
    timeline_directory: Vec<u8>,
}

driven!(Device, Step);

impl Device {
    /// A device that has just connected, and offers the counters of `directory`.
    pub fn new(metadata: Metadata, directory: Directory, config: Config) -> Result<Self, Error> {
        let (order, max_packet_size) = (config.byte_order, metadata.max_data_length as usize);
        let sampler = Sampler::new(&directory, config.min_sample_interval)?;
        let encode = |message| encode(&message, order, max_packet_size);
        let mut timers = Timers::new();
        timers.set(Timer::Metadata, Some(Time(0)));
        Ok(Self {
            state: State::Unacknowledged,
            stream: Stream::new(order, config.framing.clone()),
            timers,
            fixed: FixedPackets {
                pid: metadata.pid,
                max_packet_size,
                metadata: encode(Message::Metadata(metadata))?,
                directory: encode(Message::Directory(directory))?,
                timeline_directory: encode(Message::TimelineDirectory(
                    TimelineDirectory::default(),
                ))?,
            },
            sampler,
            encoder: Encoder::new(order, max_packet_size),
            networks: BTreeMap::new(),
            reports_end: 0,
            stats: Stats::default(),
            config,
        })
    }

    /// Does the work, and says what the caller must do next.
    pub fn poll(&mut self, now: Time) -> Step {
        if self.state == State::Unacknowledged && self.timers.expired(now).is_some() {
            self.timers.start(Timer::Metadata, self.config.metadata_interval);
            self.queue(&self.fixed.metadata.clone());
        }
        if let Some(event) = self.read_commands(now) {
            return Step::Event(event);
        }
        if self.timers.expired(now) == Some(Timer::Sample) {
            self.timers.set(Timer::Sample, self.sampler.next_due(now));
            return Step::Event(Event::SampleDue);
        }
        if self.state == State::Draining && self.write_buf().is_empty() {
            self.close(Ok(()));
        }
        match &self.state {
            State::Closed(result) => Step::Close(result.clone()),
            _ if self.stream.announce() => Step::Write,
            _ => Step::Wait(self.timers.next()),
        }
    }

    /// Does nothing, as no timer waits on the host. See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, _now: Time) {}

    /// Where input goes, or `None` if none is wanted now.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        if let State::Closed(_) = self.state { None } else { self.stream.framer.read_buf() }
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.stream.framer.read_done(n);
    }

    /// What waits to be written.
    pub fn write_buf(&self) -> &[u8] {
        self.stream.write_buf()
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.stream.write_done(n);
    }

    /// Reports a failed socket call. See [`Driven::failed`](crate::Driven::failed).
    pub fn failed(&mut self, failure: Failure) {
        self.stream.failed(failure);
    }

    /// Reports a sample. Counters that are not selected are left out.
    pub fn report_counters(
        &mut self,
        timestamp_ns: u64,
        values: &[(CounterId, u32)],
    ) -> Result<(), Error> {
        let selected = values.iter().filter(|(id, _)| self.sampler.is_selected(*id));
        let values: Vec<_> = selected.copied().collect();
        if self.is_wanted(!values.is_empty()) {
            self.send(&Message::Capture(Capture { timestamp_ns, values }))?;
            self.reports_end = self.stats.bytes;
        }
        Ok(())
    }

    /// A GUID that is not in use, for a [`Layer`] or for records of your own.
    pub fn new_guid(&mut self) -> Guid {
        self.encoder.new_guid()
    }

    /// Announces a network, with its layers in execution order, and gives its GUID. The device
    /// describes it again whenever the timeline comes on.
    pub fn load_network(
        &mut self,
        layers: Vec<Layer>,
        thread_id: u32,
        timestamp_ns: u64,
    ) -> Result<Guid, Error> {
        let guid = self.new_guid();
        let mut network = Network::new(guid, layers);
        let load = Load { pid: self.fixed.pid, thread_id, timestamp_ns };
        network.describe(Some(load), &mut self.encoder);
        let packets = self.encoder.finish()?;
        self.networks.insert(guid, network);
        if self.timeline_is_live() {
            self.queue(&packets);
            self.reports_end = self.stats.bytes;
        }
        Ok(guid)
    }

    /// Forgets a network. As with Arm NN, the host is not told.
    pub fn unload_network(&mut self, network: Guid) {
        self.networks.remove(&network);
    }

    /// Reports one run of a network: when it began and ended, and the same for each layer.
    pub fn report_inference(
        &mut self,
        network: Guid,
        thread_id: u32,
        time_ns: Range<u64>,
        layers: &[(Guid, Range<u64>)],
    ) -> Result<(), Error> {
        self.networks
            .get(&network)
            .ok_or(Error::NotLoaded { guid: network })?
            .check_spans(layers)?;
        if self.is_wanted(self.config.timeline) {
            self.networks[&network].describe_inference(
                thread_id,
                time_ns,
                layers,
                &mut self.encoder,
            );
            self.send_records()?;
        }
        Ok(())
    }

    /// Reports records of your own, in as few packets as hold them.
    pub fn report_records<'a>(
        &mut self,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<(), Error> {
        if self.is_wanted(self.config.timeline) {
            records.into_iter().for_each(|record| self.encoder.record(record));
            self.send_records()?;
        }
        Ok(())
    }

    /// Takes no more reports, and gives [`Step::Close`] once the output is written.
    pub fn shutdown(&mut self) {
        if !matches!(self.state, State::Closed(_)) {
            (self.state, self.timers) = (State::Draining, Timers::new());
        }
    }

    /// Throws the output away, and gives [`Step::Close`] at once.
    pub fn abort(&mut self) {
        self.close(Ok(()));
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        let commands = self.stream.framer.stats().packets;
        Stats { commands, dropped_unsent_bytes: self.stream.unsent_bytes, ..self.stats }
    }

    fn read_commands(&mut self, now: Time) -> Option<Event> {
        while !matches!(self.state, State::Closed(_)) {
            match self.stream.framer.next_packet() {
                Ok(Some(packet)) => {
                    let kind = packet.kind;
                    let command = Message::decode(packet, self.config.byte_order).ok();
                    if let Some(event) = self.handle_command(kind, command, now) {
                        return Some(event);
                    }
                }
                Ok(None) => break,
                Err(error) => self.close(Err(Error::Framing { error })),
            }
        }
        if self.stream.framer.is_finished() {
            self.close(Ok(()));
        }
        None
    }

    fn handle_command(&mut self, kind: Kind, command: Option<Message>, now: Time) -> Option<Event> {
        match (&self.state, command) {
            (State::Unacknowledged, Some(Message::Acknowledge)) => {
                self.timers.stop(Timer::Metadata);
                self.state = State::Active;
                self.queue(&self.fixed.directory.clone());
                if self.config.timeline {
                    self.start_timeline();
                }
                Some(Event::Acknowledged)
            }
            (State::Active, Some(Message::RequestDirectory)) => {
                self.queue(&[&self.fixed.directory[..], &self.fixed.timeline_directory].concat());
                None
            }
            (State::Active, Some(Message::Selection(wanted))) => {
                let selection = self.sampler.select(wanted.unwrap_or_default(), now).clone();
                self.timers.set(Timer::Sample, self.sampler.due());
                // A host that repeats one counter can make the echo too large for a packet.
                if self.send(&Message::Selection(Some(selection.clone()))).is_err() {
                    self.stats.dropped_commands += 1;
                }
                Some(Event::Selection { selection })
            }
            (State::Active, Some(Message::ActivateTimeline)) => self.set_timeline(true),
            (State::Active, Some(Message::DeactivateTimeline)) => self.set_timeline(false),
            _ => {
                self.stats.dropped_commands += 1;
                Some(Event::Skipped { kind })
            }
        }
    }

    fn set_timeline(&mut self, on: bool) -> Option<Event> {
        if self.config.timeline == on {
            return None;
        }
        self.config.timeline = on;
        if on {
            self.start_timeline();
        }
        Some(Event::Timeline { on })
    }

    fn start_timeline(&mut self) {
        if self.has_room() {
            self.encoder.well_known_labels();
            self.networks
                .values_mut()
                .for_each(|network| network.describe(None, &mut self.encoder));
            // Each of these records has been encoded before, at its network's load.
            let records = self.encoder.finish().unwrap_or_default();
            self.queue(&[&self.fixed.timeline_directory[..], &records].concat());
        }
    }

    fn timeline_is_live(&self) -> bool {
        self.state == State::Active && self.config.timeline
    }

    /// Whether a report should be made, counting it if not.
    fn is_wanted(&mut self, asked_for: bool) -> bool {
        let wanted = asked_for && self.state == State::Active;
        self.stats.dropped_unwanted += u64::from(!wanted);
        wanted
    }

    fn send(&mut self, message: &Message) -> Result<(), Error> {
        self.queue(&encode(message, self.config.byte_order, self.fixed.max_packet_size)?);
        Ok(())
    }

    fn send_records(&mut self) -> Result<(), Error> {
        let packets = self.encoder.finish()?;
        self.queue(&packets);
        self.reports_end = self.stats.bytes;
        Ok(())
    }

    /// Whether more output may be queued, counting a drop if not.
    fn has_room(&mut self) -> bool {
        let has_room = self.write_buf().len() < self.config.max_queued_bytes.max(1);
        self.stats.dropped_queue_full += u64::from(!has_room);
        has_room
    }

    fn queue(&mut self, packets: &[u8]) {
        if self.has_room() {
            self.stream.queue(|out| out.extend(packets));
            self.stats.bytes += packets.len() as u64;
        }
    }

    fn close(&mut self, result: Result<(), Error>) {
        if !matches!(self.state, State::Closed(_)) {
            self.stream.stop_writing();
            let (dropped, unsent_bytes) = (self.stats.dropped_queue_full, self.stream.unsent_bytes);
            let result = match self.stream.failure {
                Some(failure) => Err(Error::Socket { failure }),
                None if dropped > 0 || self.reports_end + unsent_bytes > self.stats.bytes => {
                    result.and(Err(Error::Undelivered { dropped, unsent_bytes }))
                }
                None => result,
            };
            (self.state, self.timers) = (State::Closed(result), Timers::new());
        }
    }
}

fn encode(message: &Message, order: ByteOrder, max_size: usize) -> Result<Vec<u8>, Error> {
    let mut packet = Vec::new();
    message.encode(order, &mut packet).map_err(|error| Error::Encode { error })?;
    if packet.len() > max_size {
        return Err(Error::PacketTooLarge { size: packet.len() });
    }
    Ok(packet)
}
