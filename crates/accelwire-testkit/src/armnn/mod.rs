//! Arm NN recordings, and drivers that feed the machines from memory.

mod model;

use accelwire_core::Time;
use accelwire_core::armnn::device::{self, Device, Layer};
use accelwire_core::armnn::host::{self, Host};
use accelwire_core::armnn::timeline::{self, Inference, Timeline};
use accelwire_core::armnn::wire::{ByteOrder, Guid, Header, Message, Packet};
pub use model::Model;
use serde_json::Value;

/// The names of the recordings that say what they decode to.
pub const RECORDINGS: [&str; 8] = [
    "basic",
    "basic-23.08",
    "toggle",
    "late-ack",
    "stalled-host",
    "backend-counters",
    "backend-counters-be",
    "file-only",
];

/// All that the device sent in a recording.
pub fn device_stream(name: &str) -> Vec<u8> {
    crate::recording(&format!("armnn/{name}.device.bin.gz"))
}

/// All that the host sent in a recording.
pub fn host_stream(name: &str) -> Vec<u8> {
    crate::recording(&format!("armnn/{name}.host.bin"))
}

/// What a recording decodes to.
pub fn expected(name: &str) -> Value {
    crate::recording_json(&format!("armnn/{name}.expected.json.gz"))
}

/// The whole packets at the start of a stream, found without the framer.
pub fn packets(mut stream: &[u8], order: ByteOrder) -> impl Iterator<Item = Packet<'_>> {
    std::iter::from_fn(move || {
        let (header, rest) = stream.split_first_chunk()?;
        let Header { kind, length } = Header::decode(header, order).ok()?;
        let (body, rest) = rest.split_at_checked(length as usize)?;
        stream = rest;
        Some(Packet { kind, body })
    })
}

/// A little-endian stream of `messages`.
pub fn stream_of(messages: &[Message]) -> Vec<u8> {
    let mut stream = Vec::new();
    for message in messages {
        message.encode(ByteOrder::Little, &mut stream).expect("the message fits");
    }
    stream
}

/// All that a host did with one stream.
#[derive(Debug, PartialEq)]
pub struct Hosted {
    /// Its events.
    pub events: Vec<host::Event>,
    /// How it closed.
    pub result: Result<(), host::Error>,
    /// Its counts at the end.
    pub stats: host::Stats,
}

/// Feeds a host the `pieces` of a stream, and then the stream's end.
pub fn run_host<'a>(config: host::Config, pieces: impl IntoIterator<Item = &'a [u8]>) -> Hosted {
    let (mut host, mut events) = (Host::new(config), Vec::new());
    let mut stream = crate::Pieces::new(pieces);
    loop {
        match host.poll(Time(1)) {
            host::Step::Event(event) => events.push(event),
            host::Step::Write => host.write_done(host.write_buf().len()),
            host::Step::Wait(deadline) => {
                assert!(deadline.is_none_or(|deadline| deadline > Time(1)));
                let n = stream.read(host.read_buf().expect("a waiting host reads"));
                host.read_done(n);
            }
            host::Step::Close(result) => return Hosted { events, result, stats: host.stats() },
        }
    }
}

/// The events that a recording gives.
pub fn host_events(name: &str) -> Vec<host::Event> {
    let hosted = run_host(host::Config::default(), [&device_stream(name)[..]]);
    assert_eq!(hosted.result, Ok(()));
    hosted.events
}

/// The inferences in a host's events.
pub fn join(config: timeline::Config, events: &[host::Event]) -> (Vec<Inference>, timeline::Stats) {
    let (mut timeline, mut inferences) = (Timeline::new(1, config), Vec::new());
    for event in events {
        if let host::Event::Timeline { packet, .. } = event {
            inferences.extend(timeline.push(packet.records()));
        }
    }
    inferences.extend(timeline.finish());
    (inferences, timeline.stats())
}

/// Gives a device `input` at `now`, and collects its events and output until it waits or closes.
pub fn run_device(device: &mut Device, input: &[u8], now: Time) -> (Vec<device::Event>, Vec<u8>) {
    let (mut events, mut output, mut input) = (Vec::new(), Vec::new(), input);
    loop {
        match device.poll(now) {
            device::Step::Event(event) => events.push(event),
            device::Step::Write => {
                output.extend(device.write_buf());
                device.write_done(device.write_buf().len());
            }
            device::Step::Wait(deadline) if !input.is_empty() => {
                assert!(deadline.is_none_or(|deadline| deadline > now));
                let buffer = device.read_buf().expect("a waiting device reads");
                let n = std::io::Read::read(&mut input, buffer).expect("a slice reads");
                device.read_done(n);
            }
            device::Step::Wait(_) | device::Step::Close(_) => return (events, output),
        }
    }
}

/// A chain of layers on a device, whose first and last are its input and output.
#[derive(Debug)]
pub struct Chain {
    network: Guid,
    layers: Vec<Guid>,
}

impl Chain {
    /// Loads it.
    pub fn load(device: &mut Device, names: &[&str]) -> Self {
        let guids: Vec<Guid> = names.iter().map(|_| device.new_guid()).collect();
        let layers = names.iter().enumerate().map(|(index, name)| {
            let mut layer = Layer::new(guids[index], name, "CpuRef");
            layer.inputs.extend(guids[..index].last());
            layer.is_boundary = index == 0 || index == names.len() - 1;
            layer
        });
        let network = device.load_network(layers.collect(), 1, 0).expect("the names fit");
        Self { network, layers: guids }
    }

    /// Reports an inference in which each layer takes 10 ns.
    pub fn run(&self, device: &mut Device, start_ns: u64) {
        let starts = (start_ns..).step_by(10);
        let spans: Vec<_> =
            self.layers.iter().zip(starts).map(|(&l, at)| (l, at..at + 10)).collect();
        let time = start_ns..start_ns + 10 * spans.len() as u64;
        device.report_inference(self.network, 1, time, &spans).expect("it is loaded");
    }
}
