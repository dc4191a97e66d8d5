//! The device's states, commands and reports.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use super::counters::Sampler;
use super::network::{Load, Network};
use super::script::Script;
use super::{Config, Error, Event, Layer, Stats, Step};
use crate::Time;
use crate::armnn::framing::Framer;
use crate::armnn::wire::{
    ByteOrder, Capture, CounterId, Directory, Guid, Kind, Message, Metadata, Record,
    TimelineDirectory,
};
use crate::support::Outbox;

/// One connection to a host, driven as the [crate's documentation](crate) shows.
///
/// A report that the host has not asked for is dropped and counted, so report regardless.
#[derive(Debug)]
pub struct Device {
    config: Config,
    state: State,
    framer: Framer,
    outbox: Outbox,
    fixed: FixedPackets,
    sampler: Sampler,
    script: Script,
    networks: BTreeMap<Guid, Network>,
    stats: Stats,
}

#[derive(Debug, PartialEq)]
enum State {
    Unacknowledged { repeat_at: Time },
    Active,
    Draining,
    Closed(Result<(), Error>),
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

impl Device {
    /// A device that has just connected, and offers the counters of `directory`.
    pub fn new(metadata: Metadata, directory: Directory, config: Config) -> Result<Self, Error> {
        let (order, max_packet_size) = (config.byte_order, metadata.max_data_length as usize);
        let sampler = Sampler::new(&directory, config.min_sample_interval)?;
        let encode = |message| encode(&message, order, max_packet_size);
        Ok(Self {
            state: State::Unacknowledged { repeat_at: Time(0) },
            framer: Framer::new(order, config.framing.clone()),
            outbox: Outbox::default(),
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
            script: Script::new(order, max_packet_size),
            networks: BTreeMap::new(),
            stats: Stats::default(),
            config,
        })
    }

    /// Does the work, and says what the caller must do next.
    pub fn poll(&mut self, now: Time) -> Step {
        if let State::Unacknowledged { repeat_at } = &mut self.state
            && *repeat_at <= now
        {
            *repeat_at = now + self.config.metadata_interval.max(Duration::from_millis(1));
            self.queue(&self.fixed.metadata.clone());
        }
        if let Some(event) = self.read_commands(now) {
            return Step::Event(event);
        }
        if self.state == State::Active && self.sampler.tick(now) {
            return Step::Event(Event::SampleDue);
        }
        if self.state == State::Draining && self.outbox.data().is_empty() {
            self.close(Ok(()));
        }
        match &self.state {
            State::Closed(result) => Step::Close(result.clone()),
            _ if self.outbox.announce() => Step::Write,
            State::Unacknowledged { repeat_at } => Step::Wait(Some(*repeat_at)),
            State::Active => Step::Wait(self.sampler.due()),
            State::Draining => Step::Wait(None),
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

    /// What waits to be written.
    pub fn write_buf(&self) -> &[u8] {
        self.outbox.data()
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    pub fn write_done(&mut self, n: usize) {
        self.outbox.advance(n);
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
        }
        Ok(())
    }

    /// A GUID that is not in use, for a [`Layer`] or for records of your own.
    pub fn new_guid(&mut self) -> Guid {
        self.script.new_guid()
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
        network.describe(Some(load), &mut self.script);
        let packets = self.script.finish()?;
        self.networks.insert(guid, network);
        if self.timeline_is_live() {
            self.queue(&packets);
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
                &mut self.script,
            );
            self.send_script()?;
        }
        Ok(())
    }

    /// Reports records of your own, in as few packets as hold them.
    pub fn report_records<'a>(
        &mut self,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<(), Error> {
        if self.is_wanted(self.config.timeline) {
            records.into_iter().for_each(|record| self.script.record(record));
            self.send_script()?;
        }
        Ok(())
    }

    /// Takes no more reports, and gives [`Step::Close`] once the output is written.
    pub fn shutdown(&mut self) {
        if !matches!(self.state, State::Closed(_)) {
            self.state = State::Draining;
        }
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        Stats { commands: self.framer.stats().packets, ..self.stats }
    }

    fn read_commands(&mut self, now: Time) -> Option<Event> {
        while !matches!(self.state, State::Closed(_)) {
            match self.framer.next_packet() {
                Ok(Some(packet)) => {
                    let kind = packet.kind;
                    let command = Message::decode(packet, self.config.byte_order).ok();
                    if let Some(event) = self.obey(kind, command, now) {
                        return Some(event);
                    }
                }
                Ok(None) => break,
                Err(error) => self.close(Err(Error::Framing { error })),
            }
        }
        if self.framer.is_finished() {
            self.close(Ok(()));
        }
        None
    }

    fn obey(&mut self, kind: Kind, command: Option<Message>, now: Time) -> Option<Event> {
        match (&self.state, command) {
            (State::Unacknowledged { .. }, Some(Message::Acknowledge)) => {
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
            self.script.vocabulary();
            self.networks.values_mut().for_each(|network| network.describe(None, &mut self.script));
            // Each of these records has been encoded before, at its network's load.
            let records = self.script.finish().unwrap_or_default();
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

    fn send_script(&mut self) -> Result<(), Error> {
        let packets = self.script.finish()?;
        self.queue(&packets);
        Ok(())
    }

    /// Whether more output may be queued, counting a drop if not.
    fn has_room(&mut self) -> bool {
        let has_room = self.outbox.data().len() < self.config.max_queued_bytes.max(1);
        self.stats.dropped_queue_full += u64::from(!has_room);
        has_room
    }

    fn queue(&mut self, packets: &[u8]) {
        if self.has_room() {
            self.outbox.tail().extend(packets);
            self.stats.bytes += packets.len() as u64;
        }
    }

    fn close(&mut self, result: Result<(), Error>) {
        if !matches!(self.state, State::Closed(_)) {
            (self.outbox, self.state) = (Outbox::default(), State::Closed(result));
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
