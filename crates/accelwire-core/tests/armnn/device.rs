//! The device writes what the real runtime wrote.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::armnn::device::{Config, Device, Error, Event, Layer, Step};
use accelwire_core::armnn::host;
use accelwire_core::armnn::wire::*;
use accelwire_testkit::armnn::{
    Chain, RECORDINGS, device_stream, expected, host_events, host_stream, join, packets,
    run_device, run_host, stream_of,
};
use serde_json::Value;

use crate::recordings::{command_positions, order_of};

pub fn plain_device(config: Config) -> Device {
    let counters = vec![Counter::new(CounterId(4), "Runs", "How many ran")];
    let categories = vec![Category { name: "Test".into(), counters }];
    let directory = Directory { categories, ..Directory::default() };
    Device::new(Metadata::default(), directory, config).unwrap()
}

/// Sends the device `commands`, and gives its output.
pub fn command(device: &mut Device, commands: &[Message]) -> Vec<u8> {
    run_device(device, &stream_of(commands), Time(0)).1
}

/// Replays a recording's commands, and leaves the timeline packets to `report`. That is called
/// with the recorded body whenever the device has not yet written that packet by itself.
fn replay(name: &str, mut report: impl FnMut(&mut Device, &[u8])) {
    let (stream, order) = (device_stream(name), order_of(name));
    let [host::Event::Metadata { metadata, .. }, host::Event::Directory { directory, .. }, ..] =
        &host_events(name)[..]
    else {
        panic!("{name} starts with the metadata and the directory");
    };
    let mut config = Config::default();
    (config.byte_order, config.timeline) =
        (order, name != "toggle" && !name.starts_with("backend"));
    let mut device = Device::new(metadata.clone(), directory.clone(), config).unwrap();

    // In file mode, the runtime acknowledges itself after the metadata.
    let commands = host_stream(if name == "file-only" { "late-ack" } else { name });
    let mut commands =
        command_positions(name).into_iter().chain([1]).zip(packets(&commands, order)).peekable();
    let (mut written, mut position, mut now) = (Vec::new(), 0, Time(0));
    for packet in packets(&stream, order) {
        while written.len() <= position {
            let mut input = Vec::new();
            if let Some((_, command)) = commands.next_if(|(due, _)| *due <= position) {
                command.encode(order, &mut input).unwrap();
            } else {
                match Message::decode(packet, order).unwrap() {
                    Message::Metadata(_) => now = now + Duration::from_secs(1),
                    Message::Capture(c) => {
                        device.report_counters(c.timestamp_ns, &c.values).unwrap()
                    }
                    Message::Timeline(body) => report(&mut device, &body),
                    other => panic!("{name}: the device did not send {other:?}"),
                }
                assert!(packet.kind == Kind::METADATA || !device.write_buf().is_empty(), "{name}");
            }
            written.extend(run_device(&mut device, &input, now).1);
        }
        position += Header::SIZE + packet.body.len();
        assert!(written[..position] == stream[..position], "{name}: {packet:?}");
    }
    assert_eq!(written.len(), stream.len());
}

#[test]
fn fed_the_recorded_records_it_writes_every_recording() {
    for name in RECORDINGS {
        replay(name, |device, body| {
            let records = Records::new(body, order_of(name), ThreadIdSize::Four);
            device.report_records(records.map(Result::unwrap)).unwrap();
        });
    }
}

#[test]
fn fed_only_layers_and_times_it_writes_the_recordings_too() {
    let number = |value: &Value| value.as_u64().unwrap();
    let guid =
        |value: &Value| Guid(u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap());
    let time = |span: &Value| {
        number(&span["start_ns"])..number(&span["start_ns"]) + number(&span["duration_ns"])
    };
    for name in ["basic", "basic-23.08", "file-only"] {
        let timeline = &expected(name)["timeline"];
        let (network, inferences) = (&timeline["networks"][0], &timeline["inferences"]);
        let thread_id = number(&inferences[0]["thread_id"]) as u32;
        let mut inferences = inferences.as_array().unwrap().iter();
        let mut loaded = None;
        replay(name, |device, _| {
            if let Some(loaded) = loaded {
                let inference = inferences.next().unwrap();
                let workloads = inference["workloads"].as_array().unwrap().iter();
                let spans: Vec<_> = workloads.map(|w| (guid(&w["layer_guid"]), time(w))).collect();
                return device
                    .report_inference(loaded, thread_id, time(inference), &spans)
                    .unwrap();
            }
            let mut layers = Vec::new();
            for layer in network["layers"].as_array().unwrap() {
                let name = layer["name"].as_str().unwrap();
                layers.push(Layer::new(guid(&layer["guid"]), name, "CpuRef"));
                layers.last_mut().unwrap().is_boundary = name == "in" || name == "out";
            }
            for connection in network["connections"].as_array().unwrap() {
                let input = layers[number(&connection[0]) as usize].guid;
                layers[number(&connection[1]) as usize].inputs.push(input);
            }
            // The runtime numbers each layer twice, because it copies them to optimise.
            (0..2 * layers.len()).for_each(|_| _ = device.new_guid());
            loaded = device.load_network(layers, thread_id, number(&network["start_ns"])).ok();
        });
    }
}

#[test]
fn commands_before_the_acknowledgement_are_not_queued() {
    let mut device = plain_device(Config::default());
    let commands = [Message::DeactivateTimeline, Message::Acknowledge, Message::ActivateTimeline];
    let (events, _) = run_device(&mut device, &stream_of(&commands), Time(0));
    let [Event::Skipped { kind: Kind::DEACTIVATE_TIMELINE, .. }, Event::Acknowledged] = events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!((device.stats().commands, device.stats().dropped_commands), (3, 1));
}

#[test]
fn samples_are_due_at_once_and_then_each_period() {
    let mut device = plain_device(Config::default());
    command(&mut device, &[Message::Acknowledge]);
    let select = |period_us, ids: &[u16]| {
        let counters = ids.iter().copied().map(CounterId).collect();
        [Message::Selection(Some(Selection { period_us, counters }))]
    };
    let (events, echo) = run_device(&mut device, &stream_of(&select(1, &[4, 99, 4])), Time(0));
    assert!(matches!(events[..], [Event::Selection { .. }, Event::SampleDue]));
    assert_eq!(echo, stream_of(&select(10_000, &[4, 4])));
    for (now_ms, next_ms) in [(11, 20), (55, 65)] {
        assert_eq!(device.poll(Time(now_ms * 1_000_000)), Step::Event(Event::SampleDue));
        assert_eq!(
            device.poll(Time(now_ms * 1_000_000)),
            Step::Wait(Some(Time(next_ms * 1_000_000)))
        );
    }
    device.report_counters(9, &[(CounterId(3), 1), (CounterId(4), 2)]).unwrap();
    let capture = Capture { timestamp_ns: 9, values: vec![(CounterId(4), 2)] };
    assert_eq!(command(&mut device, &[]), stream_of(&[Message::Capture(capture)]));

    for stop in [select(0, &[4]), select(20_000, &[])] {
        assert_eq!(command(&mut device, &stop), stream_of(&stop));
        device.report_counters(9, &[(CounterId(4), 2)]).unwrap();
        assert_eq!(device.poll(Time(u64::MAX)), Step::Wait(None));
    }
    assert_eq!(device.stats().dropped_unwanted, 2);
}

#[test]
fn a_large_network_loaded_early_is_described_rightly_at_each_activation() {
    let names: Vec<String> = (0..300).map(|index| format!("layer {index}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut device = plain_device(Config::default());
    let chain = Chain::load(&mut device, &names);
    let unloaded = device.load_network(Vec::new(), 1, 0).unwrap();
    device.unload_network(unloaded);
    let mut stream = command(&mut device, &[Message::Acknowledge]);
    for toggle in [Message::DeactivateTimeline, Message::ActivateTimeline, Message::Acknowledge] {
        chain.run(&mut device, 0);
        stream.extend(command(&mut device, &[toggle]));
    }
    assert!(packets(&stream, ByteOrder::Little).all(|packet| packet.body.len() <= 4088));
    let (inferences, stats) =
        join(Default::default(), &run_host(Default::default(), [&stream[..]]).events);
    assert_eq!((inferences.len(), stats.missing_guids, device.stats().dropped_unwanted), (2, 0, 1));
    for inference in inferences {
        assert!(inference.workloads.iter().map(|w| w.layer.as_deref().unwrap()).eq(names.clone()));
    }
}

#[test]
fn a_host_that_never_reads_cannot_fill_memory() {
    let mut config = Config::default();
    config.max_queued_bytes = 10_000;
    let mut device = plain_device(config);
    command(&mut device, &[Message::Acknowledge]);
    let requests = stream_of(&vec![Message::RequestDirectory; 100]);
    device.read_buf().unwrap()[..requests.len()].copy_from_slice(&requests);
    device.read_done(requests.len());
    assert_eq!(device.poll(Time(0)), Step::Write);
    let answered = packets(device.write_buf(), ByteOrder::Little).count() as u64 / 2;
    assert!(device.write_buf().len() < 11_000);
    assert_eq!(answered + device.stats().dropped_queue_full, 100);

    device.shutdown();
    assert_eq!(device.poll(Time(0)), Step::Wait(None));
    device.write_done(device.write_buf().len());
    assert!(matches!(
        device.poll(Time(0)),
        Step::Close(Err(Error::Undelivered { dropped: 82, .. }))
    ));
}

#[test]
fn a_huge_command_is_refused_and_the_end_of_the_stream_is_no_failure() {
    let mut device = plain_device(Config::default());
    run_device(&mut device, &[0, 0, 4, 0, 0xff, 0xff, 0xff, 0xff], Time(0));
    assert!(matches!(device.poll(Time(0)), Step::Close(Err(Error::Framing { .. }))));
    assert!(device.read_buf().is_none());
    let mut device = plain_device(Config::default());
    device.read_done(0);
    assert_eq!(device.poll(Time(0)), Step::Close(Ok(())));
}

#[test]
fn mistakes_of_the_caller_are_errors_and_send_nothing() {
    let mut device = plain_device(Config::default());
    command(&mut device, &[Message::Acknowledge]);
    let mut load = |name: &str| device.load_network(vec![Layer::new(Guid(0), name, "x")], 1, 0);
    assert!(matches!(load(&"x".repeat(4072)), Err(Error::PacketTooLarge { size: 4100, .. })));
    assert!(matches!(load("a\0"), Err(Error::Encode { .. })));
    assert!(device.write_buf().is_empty());
    let network = device.load_network(Vec::new(), 1, 0).unwrap();
    for (network, layer) in [(Guid(999), Guid(0)), (network, Guid(999))] {
        let reported = device.report_inference(network, 1, 0..1, &[(layer, 0..1)]);
        assert!(matches!(reported, Err(Error::NotLoaded { guid: Guid(999), .. })));
    }

    let counter = |uid, name| Counter::new(CounterId(uid), name, "");
    let orphan = Counter { hardware: 3, ..counter(2, "b") };
    for second in [counter(1, "b"), counter(2, "a"), orphan] {
        let categories =
            vec![Category { name: "C".into(), counters: vec![counter(1, "a"), second] }];
        let directory = Directory { categories, ..Directory::default() };
        let refused = Device::new(Metadata::default(), directory, Config::default());
        assert!(matches!(refused, Err(Error::BadCounter { .. })));
    }
}

#[test]
fn the_metadata_timer_may_be_zero_or_endless() {
    for (interval, deadline) in [(Duration::ZERO, Some(Time(1_000_000))), (Duration::MAX, None)] {
        let mut config = Config::default();
        config.metadata_interval = interval;
        let mut device = plain_device(config);
        let output = command(&mut device, &[]);
        assert_eq!(packets(&output, ByteOrder::Little).count(), 1);
        assert_eq!(device.poll(Time(0)), Step::Wait(deadline));
    }
}
