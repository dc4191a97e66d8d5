//! Findings in the report, the JSON and the trace, and several files in one command.

use std::fs;
use std::process::Stdio;

use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{eager, rendezvous};
use accelwire_testkit::capture::{self, Conversation, Format, Pcap};
use accelwire_testkit::process::Finished;
use accelwire_testkit::recording_path;
use serde_json::{Value, json};

use crate::{command, has_row, inspect, run};

fn trace_events(file: &[u8]) -> Vec<Value> {
    let saved = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(inspect(file, &["--trace", saved.path().to_str().unwrap()]).code, Some(0));
    let trace: Value = serde_json::from_slice(&fs::read(&saved).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn the_report_opens_with_the_cause_and_what_to_try() {
    let [first, second] = ["h1", "h2"]
        .map(|host| recording_path(&format!("blame/v41-stuck-iallreduce-4.{host}.pcap.gz")));
    let both = run(command().args([&first, &second]));
    let lines: Vec<_> = both.stdout.lines().collect();
    assert!(
        lines[0].starts_with("Finding: absent_from_collective: ")
            && lines[0].contains("for rank 2")
    );
    assert!(
        lines[0].contains("slow or stuck")
            && lines[1].starts_with("  Try: ")
            && both.code == Some(0)
    );

    let alone = run(command().arg(&first)).stdout;
    assert!(
        alone.lines().next().unwrap().contains("out of view: nothing is seen between the ranks on")
    );
    assert!(alone.contains("capture on every host") && alone.contains("says nothing of the rest"));
    let summary = &run(command().arg(&first).arg("--json")).objects("summary")[0];
    assert!(summary["out_of_view"][0]["text"].is_string());
}

#[test]
fn a_wait_at_the_end_of_a_capture_is_a_suspect() {
    let file = Pcap::hang("v41-skip-allreduce").file();
    let suspect = "Suspect: absent_from_collective: the capture ends while ranks 0, 1, 3 wait in \
                   MPI_Allreduce on MPI_COMM_WORLD for rank 2; if the job hung, look there.";
    assert!(has_row(&inspect(&file, &[]), suspect));
    let run = inspect(&file, &["--json"]);
    assert!(run.objects("finding").is_empty() && run.objects("summary")[0]["suspects"] == 1);
    assert_eq!(run.objects("suspect")[0]["ranks"], json!([2]));
}

#[test]
fn a_job_that_never_connected_has_a_finding_and_no_flaw() {
    let file = Pcap::hang("v41-firewall-rejects").file();
    let run = inspect(&file, &["--json"]);
    assert_eq!((run.code, &run.stderr[..]), (Some(0), ""));
    let found = &run.objects("finding")[0];
    let fields = ["kind", "ranks", "address"].map(|key| found[key].clone());
    assert_eq!(json!(fields), json!(["connect_failed", [], "10.9.0.2:1024"]));
    assert!(inspect(&file, &[]).stdout.starts_with("Finding: connect_failed"));
    assert_eq!(inspect(&file, &["--listen-ports", "2000-2100"]).code, Some(1));
}

#[test]
fn where_the_wire_shows_nothing_each_ranks_last_send_is_shown() {
    let file = Pcap::hang("v41-wrong-tag").file();
    let report = inspect(&file, &[]).stdout;
    assert!(report.starts_with("No finding") && report.contains("4 B to 2, tag 7"), "{report}");
    let last = &inspect(&file, &["--json"]).objects("summary")[0]["ranks"][2]["last_received"];
    assert!(last["tag"] == 7 && last["ago_ns"].as_u64() > Some(30_000_000));
}

#[test]
fn headers_alone_give_totals() {
    let packets = capture::packets("v50-frags");
    let [whole, snapped] =
        [None, Some(128)].map(|snap_len| Format { snap_len, ..Format::default() }.file(&packets));
    let pairs = inspect(&whole, &["--json", "--pairs"]).objects("pair");
    assert!(pairs.len() == 2 && inspect(&snapped, &["--json"]).objects("pair") == pairs);
    let report = inspect(&whole, &[]).stdout;
    let row = report.lines().skip_while(|line| *line != "Traffic").nth(2).unwrap();
    assert!(has_row(&inspect(&snapped, &[]), row), "{row}");
}

#[test]
fn several_files_are_one_capture_and_none_is_written_over() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [0, 1].map(|host| Pcap::hang(&format!("v50-han-skip.host{host}")));
    let second = second.shifted(130).file();
    fs::write(folder.path().join("a"), first.file()).unwrap();
    fs::write(folder.path().join("b"), &second).unwrap();
    fs::write(folder.path().join("old.json"), r#"{"traceEvents":[]}"#).unwrap();
    let with = |arguments: &str| {
        let mut command = command();
        command.current_dir(&folder).args(arguments.split(' '));
        command
    };
    let both = run(&mut with("a b --json"));
    assert_eq!((both.code, &both.objects("suspect")[0]["ranks"][0]), (Some(0), &json!(3)));
    assert_eq!(Finished::run(&mut with("a - --json"), &second).stdout, both.stdout);

    assert!(run(&mut with("a b --trace b")).stderr.contains("would overwrite the input"));
    assert!(run(&mut with("a old.json --trace b")).stderr.contains("old.json: this is not a pcap"));
    // The shell has expanded `--trace *`, or the trace's name was forgotten.
    assert!(run(&mut with("--trace b a")).stderr.contains("is a capture"));
    assert_eq!(fs::read(folder.path().join("b")).unwrap(), second);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        with("a b --json --trace old.json")
            .stdout(writer)
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
    serde_json::from_slice::<Value>(&fs::read(folder.path().join("old.json")).unwrap()).unwrap()["traceEvents"]
        .as_array()
        .unwrap();
}

#[test]
fn each_arrow_lies_within_one_mark_which_is_its_own() {
    let mut job = Conversation::greeted(5000, 1);
    let burst: Vec<_> = (1..=40).map(|sequence| eager(sequence, b"x")).collect();
    job.send(A, &burst.concat());
    job.time -= 1000;
    job.send(B, &[burst.concat(), rendezvous(41, 1, 1 << 20, &[])].concat());
    let events = trace_events(&Format::default().file(&job.packets));
    let nanoseconds = |value: &Value| (value.as_f64().unwrap() * 1e3).round() as u64;
    let arrows: Vec<_> = events.iter().filter(|event| event["name"] == "message").collect();
    assert_eq!(arrows.len(), 160);
    for arrow in arrows {
        let encloses = |slice: &&Value| {
            let start = nanoseconds(&slice["ts"]);
            slice["tid"] == arrow["tid"]
                && (start..=start + nanoseconds(&slice["dur"])).contains(&nanoseconds(&arrow["ts"]))
        };
        let marks =
            events.iter().filter(|event| event["cat"] == "send" || event["cat"] == "receive");
        let [mark] = marks.filter(encloses).collect::<Vec<_>>()[..] else { panic!("{arrow}") };
        assert_eq!(mark["cat"], if arrow["ph"] == "s" { "send" } else { "receive" });
        assert_eq!(mark["args"]["tag"], arrow["id"].as_u64().unwrap() % 40 + 1);
    }
}

#[test]
fn the_trace_has_the_findings() {
    for (name, kind) in [("v41-killed", "rank_left"), ("v41-firewall-rejects", "connect_failed")] {
        let events = trace_events(&Pcap::hang(name).file());
        let first = events.iter().find(|event| event["cat"] == "finding").unwrap();
        assert!(first["name"] == kind && first["args"]["advice"].is_string());
    }
}
