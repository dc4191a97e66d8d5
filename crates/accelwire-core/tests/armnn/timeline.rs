//! Joining under reordering, loss and limits.

use accelwire_core::armnn::device::Layer;
use accelwire_core::armnn::host::Event;
use accelwire_core::armnn::timeline::{Config, Inference, Loss, Stats, Timeline};
use accelwire_core::armnn::wire::{ByteOrder, Guid, Kind, Message, Record, Records, Relationship};
use accelwire_testkit::armnn::{Chain, host_events, packets};

use crate::device::{command, plain_device};

fn packets_of(events: &[Event]) -> Vec<Vec<Record<'_>>> {
    let records = events.iter().filter_map(|event| match event {
        Event::Timeline { packet, .. } => Some(packet.records().collect()),
        _ => None,
    });
    records.collect()
}

fn records_in(stream: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let timeline =
        packets(stream, ByteOrder::Little).filter(|packet| packet.kind == Kind::TIMELINE);
    timeline.flat_map(|p| Records::new(p.body, ByteOrder::Little, Default::default())).flatten()
}

/// Pushes one record at a time, as if each had its own packet.
fn join<'a>(
    config: Config,
    records: impl IntoIterator<Item = Record<'a>>,
) -> (Vec<Inference>, Stats) {
    let (mut timeline, mut inferences) = (Timeline::new(1, config), Vec::new());
    records.into_iter().for_each(|record| inferences.extend(timeline.push([record])));
    inferences.extend(timeline.finish());
    inferences.sort_by_key(|inference| inference.start_ns);
    (inferences, timeline.stats())
}

fn plain(packets: &[Vec<Record<'_>>]) -> (Vec<Inference>, Stats) {
    join(Config::default(), packets.concat())
}

#[test]
fn another_builds_hashes_give_the_same_inferences() {
    let events = host_events("toggle");
    let packets = packets_of(&events);
    // A 32-bit build's hashes, roughly.
    let rehash = |guid: Guid| Guid(if guid.is_static() { guid.0 >> 32 | 1 << 63 } else { guid.0 });
    let rehashed = packets.concat().into_iter().map(|record| match record {
        Record::Label { guid, text } => Record::Label { guid: rehash(guid), text },
        Record::EventClass { guid, name } => {
            Record::EventClass { guid: rehash(guid), name: rehash(name) }
        }
        Record::Relationship(link) => {
            let (tail, attribute) = (rehash(link.tail), rehash(link.attribute));
            Record::Relationship(Relationship { tail, attribute, ..link })
        }
        other => other,
    });
    assert_eq!(join(Config::default(), rehashed), plain(&packets));
}

#[test]
fn records_may_overtake_the_well_known_labels() {
    let events = host_events("basic");
    let mut packets = packets_of(&events);
    let in_order = plain(&packets);
    packets[..5].rotate_left(1);
    assert_eq!(plain(&packets), in_order);
}

#[test]
fn threads_may_interleave_at_any_record() {
    let events = host_events("basic");
    let packets = packets_of(&events);
    let (first, second) = (packets[2..5].concat(), packets[5..8].concat());
    for cut in 0..first.len() {
        let (early, late) = first.split_at(cut);
        let mixed = [&packets[..2].concat(), early, &second, late, &packets[8..].concat()].concat();
        assert_eq!(join(Config::default(), mixed), plain(&packets), "cut at {cut}");
    }
}

#[test]
fn a_lost_end_leaves_spans_unfinished_and_a_lost_start_is_counted() {
    let events = host_events("basic");
    let mut packets = packets_of(&events);
    let length = packets[4].len();
    packets[4].truncate(length - 4);
    packets[7].drain(..5);
    let (inferences, stats) = plain(&packets);
    let durations = inferences[0].workloads.iter().map(|workload| workload.duration_ns.is_some());
    assert_eq!(Vec::from_iter(durations), [true, true, true, true, false]);
    assert_eq!(Vec::from_iter(inferences.iter().map(|i| i.duration_ns.is_some())), [false, true]);
    assert_eq!((stats.missing_guids, stats.dropped_incomplete), (9, 10));
}

#[test]
fn late_activation_gives_each_layer_its_own_backend() {
    let events = host_events("toggle");
    let mut packets = packets_of(&events);
    packets.truncate(5);
    // Each of `relu`'s three links now says that the workload runs elsewhere.
    let (cpu, npu) = (Guid::of_text("CpuRef"), Guid::of_text("Npu"));
    packets[0].push(Record::Label { guid: npu, text: b"Npu" });
    let labels = packets[1].iter_mut().filter_map(|record| match record {
        Record::Relationship(link) if link.tail == cpu => Some(link),
        _ => None,
    });
    labels.skip(3).take(3).for_each(|link| link.tail = npu);
    let workloads = plain(&packets).0.remove(0).workloads;
    let backends = Vec::from_iter(workloads.iter().map(|w| w.backend.as_deref().unwrap()));
    assert_eq!(backends, ["CpuRef", "CpuRef", "Npu", "CpuRef", "CpuRef"]);
}

#[test]
fn an_incomplete_late_description_names_no_layer_wrongly() {
    let events = host_events("toggle");
    let truth = ["in", "fc", "relu", "softmax", "out"];
    for length in 0..packets_of(&events)[1].len() {
        let mut packets = packets_of(&events);
        packets.truncate(8);
        packets[1].truncate(length);
        for inference in plain(&packets).0 {
            let names = inference.workloads.iter().map(|workload| workload.layer.as_deref());
            assert!(names.zip(truth).all(|(name, truth)| name.is_none_or(|name| name == truth)));
        }
    }
}

#[test]
fn memory_is_flat_and_an_idle_network_is_remembered() {
    let mut device = plain_device(Default::default());
    let idle = Chain::load(&mut device, &["a", "b", "c"]);
    let busy = Chain::load(&mut device, &["x", "y", "z"]);
    let mut config = Config::default();
    (config.max_loose_workloads, config.max_described) = (100, 100);
    let mut timeline = Timeline::new(1, config);
    assert_eq!(
        timeline.push(records_in(&command(&mut device, &[Message::Acknowledge]))).count(),
        0
    );
    let mut run = |chain: &Chain| {
        chain.run(&mut device, 0);
        let stream = command(&mut device, &[]);
        let inference = timeline.push(records_in(&stream)).next().unwrap();
        String::from_iter(inference.workloads.iter().map(|w| w.layer.as_deref().unwrap()))
    };
    assert_eq!(run(&idle), "abc");
    (0..200).for_each(|_| assert_eq!(run(&busy), "xyz"));
    let later = allocation_counter::measure(|| (0..2000).for_each(|_| _ = run(&busy)));
    assert_eq!(later.bytes_current, 0);
    assert_eq!(run(&idle), "abc");
}

#[test]
fn inferences_that_never_end_are_given_out_at_the_limit() {
    let mut device = plain_device(Default::default());
    let chain = Chain::load(&mut device, &["in", "out"]);
    let mut config = Config::default();
    (config.max_open_inferences, config.max_open_records, config.max_label_bytes) = (4, 64, 20);
    let mut timeline = Timeline::new(1, config);
    assert_eq!(
        timeline.push(records_in(&command(&mut device, &[Message::Acknowledge]))).count(),
        0
    );
    let mut given = 0;
    for _ in 0..2000 {
        chain.run(&mut device, 0);
        let stream = command(&mut device, &[]);
        let all_but_the_last = records_in(&stream).take(records_in(&stream).count() - 1);
        given += timeline.push(all_but_the_last).filter(|i| i.duration_ns.is_none()).count();
    }
    assert_eq!((given, timeline.finish().count()), (1996, 4));
    assert_eq!(timeline.stats().missing_guids, 1999);
    let over_limit = timeline.stats().dropped_over_limit;
    assert_eq!(timeline.push([Record::Label { guid: Guid(0), text: &[b'x'; 21] }]).count(), 0);
    assert!(over_limit > 1800 && timeline.stats().dropped_over_limit == over_limit + 1);
}

fn loss_in<'a>(records: impl IntoIterator<Item = Record<'a>>) -> Option<Loss> {
    let mut timeline = Timeline::new(1, Config::default());
    timeline.push(records).for_each(drop);
    timeline.loss()
}

#[test]
fn real_losses_are_told_apart_by_their_cause() {
    let loss = |name| loss_in(packets_of(&host_events(name)).concat());
    assert_eq!(loss("stalled-host"), Some(Loss::FullSocket));
    assert_eq!(loss("no-buffers"), Some(Loss::NoSendBuffers));
    assert_eq!(["basic", "basic-23.08", "toggle", "late-ack"].map(loss), [None; 4]);
}

#[test]
fn building_or_unloading_a_network_while_another_runs_is_no_loss() {
    let mut device = plain_device(Default::default());
    let mut stream = command(&mut device, &[Message::Acknowledge]);
    let running = Chain::load(&mut device, &["in", "out"]);
    running.run(&mut device, 0);
    // The optimiser removes two of the three layers that are built here.
    let built = [(); 3].map(|()| device.new_guid());
    running.run(&mut device, 100);
    device.load_network(vec![Layer::new(built[1], "kept", "CpuRef")], 1, 200).unwrap();
    running.run(&mut device, 300);
    let _unload_event = [(); 2].map(|()| device.new_guid());
    running.run(&mut device, 400);
    stream.extend(command(&mut device, &[]));
    assert_eq!(loss_in(records_in(&stream)), None);
}
