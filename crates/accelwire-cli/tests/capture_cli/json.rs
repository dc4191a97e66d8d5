//! The JSON lines of `mpi inspect`.

use std::collections::HashSet;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use accelwire_testkit::capture::{self, Format, Sent};
use accelwire_testkit::process::Running;
use accelwire_testkit::{recording, recording_path};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::{command, hung_file, hung_job, inspect, run};

const DEADLINE: Duration = Duration::from_secs(60);

#[test]
fn checksums_agree_with_the_senders_in_every_flow() {
    for name in ["v41-eager", "v41-links-equal", "v50-frags", "v50-links", "v50-mixed-mtu1500"] {
        let run = run(command()
            .arg(recording_path(&capture::file_name(name)))
            .args(["--json", "--checksums"]));
        assert_eq!((run.code, &run.stderr[..]), (Some(0), ""));
        let mut sent: Vec<_> = run.objects("message").iter().map(Sent::from_json).collect();
        sent.sort();
        assert_eq!(sent, capture::listed(name));
        assert_eq!(run.objects("summary")[0]["stalled"], 0);
    }
}

#[test]
fn each_send_is_one_line_and_a_stall_is_no_failure() {
    let run = inspect(&hung_file(), &["--json"]);
    assert_eq!((run.code, run.stdout.lines().count()), (Some(0), 6));
    let start = 1_700_000_000_000_000_000u64;
    let (messages, stalled) = (run.objects("message"), run.objects("stalled"));
    assert_eq!(
        messages[0],
        json!({
            "type": "message", "job": 77, "src": 0, "dst": 1, "context": 0, "comm_src": 0, "tag": 1,
            "seq": 1, "length": 9, "flow": "eager", "start_ns": start + 6000, "wait_ns": null,
            "duration_ns": 0,
        })
    );
    assert_eq!(messages[1]["wait_ns"], 2_500_000);
    let brief =
        |line: &Value| ["src", "dst", "tag", "length", "stage"].map(|key| line[key].clone());
    assert_eq!(json!(brief(&stalled[0])), json!([0, 1, 3, 1 << 20, "unmatched"]));
    assert_eq!(json!(brief(&stalled[1])), json!([1, 0, 1, 70_000, "matched"]));
}

#[test]
fn an_extended_communicator_has_one_context_for_all_ranks() {
    let messages =
        inspect(&recording(&capture::file_name("v50-excid")), &["--json"]).objects("message");
    let own = messages.iter().filter(|line| line["tag"] == 1 || line["tag"] == 2);
    let pairs: HashSet<_> = own.map(|line| (&line["context"], &line["extended_id"])).collect();
    assert_eq!(pairs.len(), 3);
    assert!(pairs.iter().all(|(context, id)| context.as_u64() > Some(0xffff) && id.is_string()));
}

#[test]
fn a_flawed_capture_shows_what_it_can_and_fails_with_the_cause() {
    let (packets, file) = (hung_job().packets, hung_file());
    let one_way = packets.iter().filter(|packet| packet.from == packets[0].from);
    let cases = [
        (file[..file.len() - 5].to_vec(), "cut short"),
        (Format { snap_len: Some(96), ..Format::default() }.file(&packets), "snap length"),
        (Format::default().file(packets[..9].iter().chain(&packets[10..])), "dropped"),
        (Format::default().file(one_way), "one direction"),
    ];
    for (file, cause) in cases {
        let run = inspect(&file, &["--json", "--checksums"]);
        assert!(run.code == Some(1) && run.stderr.contains(cause), "{}", run.stderr);
        assert_eq!(run.objects("message")[0]["crc32"], 0xcbf4_3926u32);
        assert!(run.objects("stalled").is_empty() && !run.objects("incomplete").is_empty());
        assert!(run.objects("summary")[0]["problems"][0].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_live_pipe_is_followed_and_outlives_the_interrupt_that_ends_its_source() {
    let mut inspect = Running::start(command().args(["-", "--json"]).stdin(Stdio::piped()));
    let mut pipe = inspect.child.stdin.take().unwrap();
    pipe.write_all(&hung_file()).unwrap();
    assert!(inspect.line().unwrap().starts_with(r#"{"type":"message""#));
    kill(Pid::from_raw(inspect.child.id().cast_signed()), Signal::SIGINT).unwrap();
    drop(pipe);
    let rest: Vec<_> = std::iter::from_fn(|| inspect.line()).collect();
    assert!(rest.len() == 5 && rest[1].contains("stalled"), "{rest:?}");
    assert!(inspect.wait(DEADLINE).success());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut command = command();
    command.arg(recording_path(&capture::file_name("v50-wrap-reordered"))).arg("--json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn the_trace_has_a_track_for_each_rank_and_an_arrow_for_each_message() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(inspect(&hung_file(), &["--trace", saved.path().to_str().unwrap()]).code, Some(0));
    let trace: Value = serde_json::from_slice(&std::fs::read(&saved).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let pick = |key: &str, value: &str, pointers: &[&str]| -> Value {
        let picked = events.iter().filter(|event| event[key] == value);
        picked
            .map(|event| pointers.iter().map(|at| event.pointer(at).cloned()).collect::<Value>())
            .collect()
    };
    assert_eq!(
        pick("name", "thread_name", &["/tid", "/args/name"]),
        json!([[1, "rank 0"], [2, "rank 1"], [i32::MAX, "findings"]])
    );
    assert_eq!(pick("ph", "s", &["/id", "/tid", "/ts"]), json!([[0, 1, 5.001], [1, 1, 6.001]]));
    assert_eq!(pick("ph", "f", &["/id", "/tid", "/ts"]), json!([[0, 2, 5.003], [1, 2, 2506.003]]));
    assert_eq!(
        pick("cat", "stalled", &["/name", "/tid", "/ts", "/dur"]),
        json!([["stalled tag 3", 1, 2507.0, 2.004], ["stalled tag 1", 2, 2508.0, 1.004]])
    );
}
