//! `armnn report` on real recordings: its tables, JSON and trace.

use std::fs;

use accelwire_testkit::armnn::{RECORDINGS, device_stream, expected};
use accelwire_testkit::process::Finished;
use accelwire_testkit::recording_path;
use serde_json::{Value, json};

use crate::armnn;

fn report(flags: &[&str], input: &[u8]) -> Finished {
    Finished::run(armnn(&["report", "-"]).args(flags), input)
}

#[test]
fn every_gzipped_recording_gives_its_inferences_and_counter_totals() {
    for name in RECORDINGS {
        let path = recording_path(&format!("armnn/{name}.device.bin.gz"));
        let run = Finished::run(armnn(&["report", "--json"]).arg(path), b"");
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        assert_eq!(run.stderr.contains("dropped packets"), name == "stalled-host", "{name}");

        let expected = expected(name);
        let listed = expected["timeline"]["inferences"].as_array().cloned().unwrap_or_default();
        let inferences = run.objects("inference");
        assert_eq!(inferences.len(), listed.len());
        for (inference, mut listed) in inferences.iter().zip(listed) {
            for workload in listed["workloads"].as_array_mut().unwrap() {
                workload.as_object_mut().unwrap().remove("layer_guid");
            }
            for field in ["thread_id", "start_ns", "duration_ns", "workloads"] {
                assert_eq!(inference[field], listed[field], "{name}");
            }
        }
        for counter in run.objects("summary")[0]["counters"].as_array().unwrap() {
            let sum = expected["counter_sums"][counter["uid"].to_string()].as_f64().unwrap();
            let value = match counter["name"].as_str().unwrap() {
                "Temperature" => 5005.0 * 0.125,
                "Bursts" => sum * 64.0,
                _ => sum,
            };
            assert_eq!(counter["value"], value, "{name}");
        }
    }
}

#[test]
fn the_table_has_each_layers_statistics() {
    let run = report(&[], &device_stream("toggle"));
    let row = run.stdout.lines().find(|line| line.starts_with("fc")).unwrap();
    // The three took 146,158, 182,972 and 95,192 ns, and all layers together 493,434.
    let cells = ["fc", "CpuRef", "3", "141.4µs", "146.2µs", "183.0µs", "86.0%"];
    assert_eq!(Vec::from_iter(row.split_whitespace()), cells);
    assert!(report(&[], &device_stream("backend-counters")).stdout.contains("cycles (core 3)"));
}

#[test]
fn the_trace_nests_layers_in_inferences_and_has_counter_tracks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    report(&["--trace", path.to_str().unwrap()], &device_stream("toggle"));
    let trace: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    assert_eq!(
        *named("fc").next().unwrap(),
        json!({ "ph": "X", "name": "fc", "pid": 29323, "tid": 29323, "ts": 867_797_193.886,
                "dur": 146.158, "args": { "backend": "CpuRef" } })
    );
    assert_eq!(named("inference").count(), 3);
    assert_eq!(named("Inferences run").filter(|event| event["ph"] == "C").count(), 11);

    let onto_itself = Finished::run(armnn(&["report", "--trace"]).args([&path, &path]), b"");
    assert!(onto_itself.stderr.contains("would overwrite the input"));
}

#[test]
fn a_cut_or_damaged_file_shows_what_is_whole_and_where_it_broke() {
    let stream = device_stream("toggle");
    let mut bad_record = stream.clone();
    bad_record[12_931 + 1456] = 99;
    let packed = fs::read(recording_path("armnn/toggle.device.bin.gz")).unwrap();
    for (input, durations, place) in [
        (&stream[..13_000], &[true, true][..], "byte 12923"),
        (&bad_record, &[true, true, false], "byte 12923"),
        (&packed[..packed.len() - 4], &[true, true, true], "byte 14451"),
    ] {
        let run = report(&["--json"], input);
        let finished = run.objects("inference").into_iter().map(|i| !i["duration_ns"].is_null());
        assert_eq!(Vec::from_iter(finished), durations);
        assert_eq!((run.code, run.objects("summary").len()), (Some(1), 1));
        assert!(run.stderr.contains(place), "{}", run.stderr);
    }
}

#[test]
fn another_kind_of_file_is_named_as_such() {
    for input in [&b""[..], b"{\"traceEvents\": []}"] {
        let run = report(&[], input);
        assert_eq!((run.code, &*run.stdout), (Some(1), ""));
        assert!(run.stderr.contains("Arm NN"), "{}", run.stderr);
    }
}

#[test]
fn an_unknown_packet_is_told_of_and_no_failure() {
    let run =
        report(&["--json"], &[&device_stream("basic")[..], &[0, 0, 0, 0xf0, 0, 0, 0, 0]].concat());
    assert_eq!((run.code, run.objects("inference").len()), (Some(0), 3));
    assert!(run.stderr.contains("60/0 at byte 9625"), "{}", run.stderr);
}

#[test]
fn names_cannot_steer_a_terminal() {
    let mut stream = device_stream("basic");
    for name in [&b"softmax"[..], b"tiny_device"] {
        let at = stream.windows(name.len()).position(|window| window == name).unwrap();
        stream[at..at + 4].copy_from_slice(b"\x1b[2J");
    }
    let shown = report(&[], &stream).stdout;
    assert!(!shown.contains('\x1b') && shown.contains("\\u{1b}[2Jmax"));
    assert_eq!(
        report(&["--json"], &stream).objects("inference")[0]["workloads"][3]["layer"],
        "\x1b[2Jmax"
    );
}

#[test]
fn a_packet_over_the_limit_is_refused_with_its_position() {
    let run = report(&["--max-body-bytes", "2000"], &device_stream("toggle"));
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("byte 1749 claims 2384 bytes"), "{}", run.stderr);
}

#[test]
fn records_that_join_nothing_are_told_of() {
    let mut stream = device_stream("toggle");
    // The last inference is never said to be one. Its network link, its five child links and
    // its five executions then belong to nothing.
    stream[12_931 + 44] ^= 1;
    let run = report(&["--json"], &stream);
    assert_eq!(
        (run.objects("inference").len(), &run.objects("summary")[0]["unused_records"]),
        (2, &json!(11))
    );
    assert!(run.stderr.contains("11 timeline records were left out"), "{}", run.stderr);
}
