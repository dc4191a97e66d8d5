//! What `--trace` does to files that are already there, and what a closed pipe does to it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use accelwire_testkit::{capture, recording_path};
use serde_json::Value;
use tempfile::TempDir;

use crate::{command, hung_file, run};

const OLD_TRACE: &[u8] = br#"{"traceEvents":[]}"#;

fn folder_with_capture() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.pcap"), hung_file()).unwrap();
    folder
}

fn trace(folder: &TempDir, input: &str, output: &str) -> Command {
    let mut command = command();
    command.current_dir(folder).args([input, "--trace", output]);
    command
}

fn is_trace(path: &Path) -> bool {
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["traceEvents"].is_array()
}

#[test]
fn the_input_survives_under_every_name() {
    let folder = folder_with_capture();
    let path = folder.path().join("job.pcap");
    symlink("job.pcap", folder.path().join("soft")).unwrap();
    fs::hard_link(&path, folder.path().join("hard")).unwrap();
    fs::write(folder.path().join("job.json"), "{}").unwrap();
    for input in ["job.pcap", "soft", "-", "/dev/stdin", "job.json"] {
        for output in ["job.pcap", "./soft", "hard", "/dev/stdin"] {
            let run = trace(&folder, input, output).stdin(File::open(&path).unwrap()).output();
            assert_eq!(run.unwrap().status.code(), Some(1), "{input} {output}");
            assert_eq!(fs::read(&path).unwrap(), hung_file());
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
}

#[test]
fn a_file_that_is_no_trace_is_not_replaced() {
    let folder = folder_with_capture();
    fs::write(folder.path().join("job.c"), "int main;").unwrap();
    let run = run(&mut trace(&folder, "job.pcap", "job.c"));
    assert!(run.code == Some(1) && run.stderr.contains("job.c is not a trace"), "{run:?}");
    assert_eq!(fs::read(folder.path().join("job.c")).unwrap(), b"int main;");
}

#[test]
fn a_replaced_trace_keeps_its_permissions_and_the_link_to_it() {
    let folder = folder_with_capture();
    let old = folder.path().join("old.json");
    symlink("old.json", folder.path().join("link")).unwrap();
    assert_eq!(run(&mut trace(&folder, "job.pcap", "link")).code, Some(0));
    fs::write(&old, OLD_TRACE).unwrap();
    fs::set_permissions(&old, Permissions::from_mode(0o640)).unwrap();
    assert_eq!(run(&mut trace(&folder, "job.pcap", "link")).code, Some(0));
    assert!(is_trace(&old) && folder.path().join("link").is_symlink());
    assert_eq!(old.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_run_that_fails_part_way_leaves_the_old_trace() {
    let folder = folder_with_capture();
    fs::write(folder.path().join("old.json"), OLD_TRACE).unwrap();
    let mut command = trace(&folder, "job.pcap", "old.json");
    let run = command.arg("--json").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    assert_eq!(fs::read(folder.path().join("old.json")).unwrap(), OLD_TRACE);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn devices_and_pipes_are_outputs_too() {
    let folder = folder_with_capture();
    assert_eq!(run(&mut trace(&folder, "job.pcap", "/dev/null")).code, Some(0));
    let piped = run(&mut trace(&folder, "job.pcap", "/dev/stdout")).stdout;
    assert!(piped.contains("traceEvents") && piped.contains("Stalled sends"));
    let saved = folder.path().join("saved");
    let mut redirected = trace(&folder, "job.pcap", "/dev/stdout");
    assert!(redirected.stdout(File::create(&saved).unwrap()).status().unwrap().success());
    assert_eq!(fs::read_to_string(saved).unwrap(), piped);
}

#[test]
fn a_closed_pipe_costs_neither_the_trace_nor_the_exit_status() {
    let folder = folder_with_capture();
    let status = |mut command: Command| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        command.arg("--json").stdout(writer).stderr(Stdio::null()).status().unwrap().code()
    };
    let long = recording_path(&capture::file_name("v41-comms"));
    assert_eq!(status(trace(&folder, long.to_str().unwrap(), "long.json")), Some(0));
    assert!(is_trace(&folder.path().join("long.json")));
    fs::write(folder.path().join("cut.pcap"), &hung_file()[..900]).unwrap();
    assert_eq!(status(trace(&folder, "cut.pcap", "/dev/stdout")), Some(1));
}
