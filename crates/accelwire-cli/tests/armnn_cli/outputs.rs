//! Mistaken arguments and closed pipes destroy nothing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::device_stream;
use serde_json::Value;

use crate::{armnn, folder_with, run_in, unique_name};

fn closed_pipe() -> Stdio {
    io::pipe().unwrap().1.into()
}

/// Runs `record` around a command that prints a line and exits with 7, and plays it one device.
fn record(flags: &[&str], stdout: Stdio) -> Child {
    let (socket, folder) = (unique_name(), folder_with(&[]));
    let mut command = armnn(&["record", "--from", "me", "--socket", &socket]);
    command.args(flags).args(["--", "sh", "-c", "echo started >&2; cat; exit 7"]);
    command.current_dir(&folder).stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let mut device = connect(&socket).unwrap();
    device.write_all(&device_stream("basic")).unwrap();
    device.read_exact(&mut [0; 16]).unwrap();
    child
}

#[test]
fn swapped_arguments_leave_both_files_alone() {
    let (recording, trace) = (device_stream("basic"), br#"{"traceEvents":[]}"#);
    let files = [("run.bin", &recording[..]), ("other.bin", &recording), ("run.json", trace)];
    let folder = folder_with(&files);
    for (input, output, words) in [
        ("run.json", "run.bin", "run.bin is a recording"),
        ("missing.json", "run.bin", "run.bin is a recording"),
        ("other.bin", "run.bin", "run.bin is a recording"),
        ("run.json", "new.json", "is a trace"),
        ("run.json", "/dev/stdout", "is a trace"),
        ("missing.bin", "run.json", "cannot open missing.bin"),
    ] {
        let run = run_in(&folder, &["report", input, "--trace", output]);
        assert!(run.code == Some(1) && run.stderr.contains(words), "{run:?}");
        assert_eq!(run.stdout, "");
    }
    let mut from_itself = armnn(&["report", "-", "--trace", "run.bin"]);
    from_itself.current_dir(&folder).stdin(File::open(folder.path().join("run.bin")).unwrap());
    assert_eq!(from_itself.output().unwrap().status.code(), Some(1));

    assert!(
        files.iter().all(|(name, bytes)| fs::read(folder.path().join(name)).unwrap() == *bytes)
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), files.len());
}

#[test]
fn a_trace_replaces_nothing_but_a_trace() {
    for (old, is_replaced) in [
        (&b"TFL3 weights"[..], false),
        (br#"{"note":"traceEvents"}"#, false),
        (b"", true),
        (b"{\n  \"traceEvents\": [\n  ]\n}", true),
    ] {
        let folder = folder_with(&[("run.bin", &device_stream("basic")), ("out", old)]);
        for _ in 0..2 {
            let run = run_in(&folder, &["report", "run.bin", "--trace", "out"]);
            assert_eq!(run.code, Some((!is_replaced).into()), "{run:?}");
            assert_eq!(run.stderr.contains("out is not a trace"), !is_replaced);
            assert_eq!(fs::read(folder.path().join("out")).unwrap() != old, is_replaced);
        }
    }
}

#[test]
fn a_closed_pipe_leaves_the_trace_whole() {
    let folder = folder_with(&[("run.bin", &device_stream("stalled-host"))]);
    let mut report = armnn(&["report", "--json", "run.bin", "--trace", "run.json"]);
    assert!(report.current_dir(&folder).stdout(closed_pipe()).output().unwrap().status.success());
    let trace: Value =
        serde_json::from_slice(&fs::read(folder.path().join("run.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "inference").count(), 58);
}

#[test]
fn a_closed_pipe_keeps_the_status_of_the_recorded_command() {
    for flags in [&["--json"][..], &["-o", "-"]] {
        let ended = record(flags, closed_pipe()).wait_with_output().unwrap();
        assert_eq!(ended.status.code(), Some(7));
        assert!(!String::from_utf8_lossy(&ended.stderr).contains("cannot"), "{ended:?}");
    }
}

#[test]
fn a_recording_in_a_pipe_is_not_mixed_with_what_the_application_prints() {
    let mut child = record(&["-o", "-"], Stdio::piped());
    child.stdin.as_mut().unwrap().write_all(b"for the user to read").unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.stdout == device_stream("basic"));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("for the user to read"));
}
