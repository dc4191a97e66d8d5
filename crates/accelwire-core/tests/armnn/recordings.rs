//! Every recording gives its expected result.

use std::collections::BTreeMap;

use accelwire_core::armnn::host::{Config, Event};
use accelwire_core::armnn::timeline::Inference;
use accelwire_core::armnn::wire::{
    ByteOrder, Capture, Directory, Guid, Message, Metadata, Record, TimelineDirectory,
};
use accelwire_testkit::armnn::{
    RECORDINGS, device_stream, expected, host_events, host_stream, join, packets, run_host,
};
use accelwire_testkit::split;
use serde_json::{Value, json};

pub fn order_of(name: &str) -> ByteOrder {
    if name.ends_with("-be") { ByteOrder::Big } else { ByteOrder::Little }
}

/// How much of the device's stream the host had read when it sent each command.
pub fn command_positions(name: &str) -> Vec<usize> {
    let listed = expected(name.trim_end_matches("-be"));
    let commands = listed["host_packets"].as_array().into_iter().flatten();
    commands.map(|c| c["device_bytes_received_before"].as_u64().unwrap() as usize).collect()
}

fn hex(guid: Guid) -> String {
    format!("{:#018x}", guid.0)
}

fn metadata_json(metadata: &Metadata) -> Value {
    let versions = metadata.packet_versions.iter();
    let versions = versions.map(|(kind, v)| json!([kind.family(), kind.id(), v.to_string()]));
    json!({
        "version": metadata.version.to_string(), "max_data_length": metadata.max_data_length,
        "pid": metadata.pid, "info": metadata.info, "hardware_version": metadata.hardware_version,
        "software_version": metadata.software_version, "process_name": metadata.process_name,
        "packet_versions": versions.collect::<Value>(),
    })
}

fn directory_json(directory: &Directory) -> Value {
    let hardware = directory.hardware.iter();
    let hardware = hardware.map(|h| json!({ "uid": h.uid, "cores": h.cores, "name": h.name }));
    let sets = directory.counter_sets.iter();
    let sets = sets.map(|s| json!({ "uid": s.uid, "count": s.count, "name": s.name }));
    let categories = directory.categories.iter().map(|category| {
        let counters = category.counters.iter().map(|c| {
            json!({
                "uid": c.uid.0, "max_uid": c.max_uid.0, "device_uid": c.hardware,
                "counter_set_uid": c.counter_set, "class": c.class.0,
                "interpolation": c.interpolation.0, "multiplier": c.multiplier, "name": c.name,
                "description": c.description, "units": c.units,
            })
        });
        json!({ "name": category.name, "counters": counters.collect::<Value>() })
    });
    json!({
        "devices": hardware.collect::<Value>(), "counter_sets": sets.collect::<Value>(),
        "categories": categories.collect::<Value>(),
    })
}

fn declarations_json(directory: &TimelineDirectory) -> Value {
    let declarations = directory.declarations.iter().map(|d| {
        json!({ "id": d.id, "name": d.name, "ui_name": d.ui_name, "arg_types": d.arg_types,
                "arg_names": d.arg_names })
    });
    json!({
        "stream_version": directory.stream_version, "pointer_bytes": 8,
        "thread_id_bytes": directory.thread_id_size as u8,
        "bytes_missing_at_end": if directory.cut_short { 4 } else { 0 },
        "declarations": declarations.collect::<Value>(),
    })
}

fn capture_json(capture: &Capture) -> Value {
    let values = capture.values.iter().map(|(id, value)| json!([id.0, value]));
    json!({ "timestamp_ns": capture.timestamp_ns, "values": values.collect::<Value>() })
}

fn inference_json(inference: &Inference) -> Value {
    let workloads = inference.workloads.iter().map(|w| {
        json!({ "layer": w.layer.as_deref(), "layer_guid": w.layer_guid.map(hex),
                "backend": w.backend.as_deref(), "start_ns": w.start_ns, "duration_ns": w.duration_ns })
    });
    json!({
        "guid": hex(inference.guid), "network": inference.network.map(hex),
        "thread_id": inference.thread_id, "start_ns": inference.start_ns,
        "duration_ns": inference.duration_ns, "workloads": workloads.collect::<Value>(),
    })
}

#[test]
fn every_packet_decodes_to_what_is_listed() {
    for name in RECORDINGS {
        let expected = expected(name);
        let (mut echoes, mut captures) = (Vec::new(), Vec::new());
        let (mut counts, mut labels) = (BTreeMap::new(), BTreeMap::new());
        let events = host_events(name);
        assert!(matches!(events[..2], [Event::Metadata { .. }, Event::Directory { .. }]));
        for event in &events {
            match event {
                Event::Metadata { metadata, byte_order, .. } => {
                    assert_eq!(metadata_json(metadata), expected["metadata"], "{name}");
                    assert_eq!(*byte_order, order_of(name));
                }
                Event::Directory { directory, .. } => {
                    assert_eq!(directory_json(directory), expected["counter_directory"], "{name}");
                }
                Event::TimelineDirectory { directory, .. } => {
                    assert_eq!(declarations_json(directory), expected["timeline_directory"]);
                }
                Event::Selection { selection, .. } => {
                    let uids: Value = selection.counters.iter().map(|id| id.0).collect();
                    echoes.push(json!({ "period_us": selection.period_us, "uids": uids }));
                }
                Event::Capture { capture, .. } => captures.push(capture_json(capture)),
                Event::Timeline { packet, .. } => packet.records().for_each(|record| {
                    let kind = match record {
                        Record::Label { guid, text } => {
                            labels.insert(hex(guid), str::from_utf8(text).unwrap());
                            "label"
                        }
                        Record::Entity { .. } => "entity",
                        Record::EventClass { .. } => "event_class",
                        Record::Relationship(_) => "relationship",
                        _ => "event",
                    };
                    *counts.entry(kind).or_insert(0) += 1;
                }),
                other => panic!("{name}: {other:?}"),
            }
        }
        assert_eq!(json!(echoes), expected["selection_echoes"], "{name}");
        assert_eq!(json!(captures), expected["captures"], "{name}");
        if let Some(timeline) = expected.get("timeline").filter(|timeline| !timeline.is_null()) {
            assert_eq!(json!(counts), timeline["record_counts"], "{name}");
            assert_eq!(json!(labels), timeline["labels"], "{name}");
            assert!(labels.iter().all(|(guid, text)| hex(Guid::of_text(text)) == *guid));
        }
    }
}

#[test]
fn inferences_are_the_listed_ones_and_only_the_stalled_host_lost_any() {
    for name in RECORDINGS {
        let (inferences, stats) = join(Default::default(), &host_events(name));
        let listed = expected(name)["timeline"]["inferences"].as_array().cloned();
        assert_eq!(
            Vec::from_iter(inferences.iter().map(inference_json)),
            listed.unwrap_or_default()
        );
        // Each of the 43 lost inferences took 55 GUIDs.
        assert_eq!(stats.missing_guids, if name == "stalled-host" { 43 * 55 } else { 0 }, "{name}");
        assert_eq!((stats.dropped_incomplete, stats.dropped_over_limit), (0, 0), "{name}");
    }
}

#[test]
fn any_split_gives_the_same_events() {
    for name in RECORDINGS {
        let stream = device_stream(name);
        let whole = run_host(Config::default(), [&stream[..]]);
        let listed = &expected(name);
        assert_eq!(whole.stats.packets, listed["device_packets"].as_array().unwrap().len() as u64);
        assert_eq!(whole.stats.dropped_repeats + 1, listed["packet_counts"]["stream_metadata"]);
        for longest in [1, 13, 5000] {
            assert_eq!(run_host(Config::default(), split(&stream, longest, 1)), whole, "{name}");
        }
    }
}

#[test]
fn every_packet_of_both_directions_encodes_back() {
    for name in RECORDINGS {
        let commands = (name != "file-only").then(|| host_stream(name));
        for stream in commands.into_iter().chain([device_stream(name)]) {
            let (order, mut again) = (order_of(name), Vec::new());
            for packet in packets(&stream, order) {
                Message::decode(packet, order).unwrap().encode(order, &mut again).unwrap();
            }
            assert!(again == stream, "{name}");
        }
    }
}
