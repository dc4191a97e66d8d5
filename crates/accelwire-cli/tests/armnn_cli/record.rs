//! `armnn record`, with devices that the tests play.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use accelwire_core::armnn::wire::{CounterId, Message, Selection};
use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::{device_stream, stream_of};
use accelwire_testkit::process::{Finished, Running};
use nix::sys::stat::Mode;
use nix::unistd::{geteuid, mkfifo};
use tempfile::TempDir;

use crate::recording::{Recording, TIMEOUT, assert_open_and_silent, expect};
use crate::{armnn, folder_with, run_in, unique_name};

#[test]
fn each_runtime_gets_its_own_file_and_other_protocols_get_none() {
    let mut recording = Recording::start(TempDir::new().unwrap(), &["--json"]);
    let _silent: Vec<_> = (0..200).map(|_| connect(&recording.socket).unwrap()).collect();
    connect(&recording.socket).unwrap().write_all(b"GET / HTTP/1.1\r\n").unwrap();
    let mut first = recording.play("basic", &[]);
    drop(recording.play("toggle", &[]));
    recording.end_command();
    assert_open_and_silent(&mut first);
    drop(first);

    assert_eq!(recording.process.wait(TIMEOUT).code(), Some(7));
    assert_eq!(fs::read(recording.path("run.bin")).unwrap(), device_stream("basic"));
    assert_eq!(fs::read(recording.path("run.2.bin")).unwrap(), device_stream("toggle"));
    assert_eq!(std::iter::from_fn(|| recording.process.line()).count(), 2);
}

#[test]
fn counters_are_selected_by_id_or_name() {
    let flags = ["--counters", "4,active cycles,Nothing", "--period-us", "20000", "--echo"];
    let mut recording = Recording::start(TempDir::new().unwrap(), &flags);
    let selection = Selection { period_us: 20_000, counters: (4..=8).map(CounterId).collect() };
    drop(recording.play("backend-counters", &[Message::Selection(Some(selection))]));
    recording.end_command();
    recording.process.wait(TIMEOUT);
    let log = fs::read_to_string(recording.path("log")).unwrap();
    assert!(log.contains("no counter \"Nothing\"") && log.contains("TX Data 14 bytes"), "{log}");
}

#[test]
fn ctrl_c_silences_the_device_and_only_a_second_one_closes() {
    let mut recording = Recording::start(TempDir::new().unwrap(), &[]);
    let mut device = recording.play("basic", &[]);
    recording.interrupt();
    expect(&mut device, &[Message::DeactivateTimeline, Message::Selection(None)]);
    assert_open_and_silent(&mut device);
    recording.interrupt();
    assert_eq!(recording.process.wait(TIMEOUT).code(), Some(1));
    assert_eq!(fs::read(recording.path("run.bin")).unwrap(), device_stream("basic"));
    recording.end_command();
}

#[test]
fn a_stalled_disk_does_not_stop_the_reading() {
    let folder = TempDir::new().unwrap();
    let fifo = folder.path().join("run.bin");
    mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    let opener = std::thread::spawn(|| File::open(fifo).unwrap());
    let mut recording = Recording::start(folder, &[]);
    let mut device = recording.play("basic", &[]);
    device.set_write_timeout(Some(TIMEOUT)).unwrap();
    let more = stream_of(&vec![Message::Timeline(vec![]); 1 << 17]);
    device.write_all(&more).unwrap();
    drop(device);
    recording.end_command();
    let mut saved = Vec::new();
    opener.join().unwrap().read_to_end(&mut saved).unwrap();
    assert!(saved == [device_stream("basic"), more].concat());
}

#[test]
fn a_disk_that_is_full_fails_the_run() {
    let socket = unique_name();
    let mut command = armnn(&["record", "-o", "/dev/full", "--from", "me", "--socket", &socket]);
    command.args(["--", "sh", "-c", "echo started; cat"]).stdin(Stdio::piped());
    let mut process = Running::start(&mut command);
    process.line().unwrap();
    connect(&socket).unwrap().write_all(&device_stream("basic")).unwrap();
    process.child.stdin.take();
    assert_eq!(process.wait(TIMEOUT).code(), Some(1));
}

#[test]
fn when_nothing_connects_it_says_how_and_keeps_an_older_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("old.bin"), "precious").unwrap();
    for (file, script, code) in [("old.bin", "true", 1), ("new.bin", "kill -9 $$", 137)] {
        let mut command = armnn(&["record", "-o", file, "--socket", &unique_name()]);
        let run = Finished::run(command.args(["--", "sh", "-c", script]).current_dir(&folder), b"");
        assert_eq!(run.code, Some(code));
        assert!(run.stderr.contains("m_EnableProfiling") && run.stderr.contains("--preload"));
    }
    assert_eq!(fs::read(folder.path().join("old.bin")).unwrap(), b"precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_process_that_the_command_did_not_start_is_not_recorded_awaited_or_cut_off() {
    let other_user = (geteuid().as_raw() + 1).to_string();
    for flags in [&[][..], &["--from", &other_user]] {
        let mut recording = Recording::start_with(armnn(&[]), TempDir::new().unwrap(), flags);
        let mut stranger = connect(&recording.socket).unwrap();
        stranger.write_all(&device_stream("basic")).unwrap();
        let (code, log) = recording.succeed();
        assert!(code == Some(1) && !recording.path("run.bin").exists(), "{log}");
        assert!(log.contains(&format!("pid {}", std::process::id())) && log.contains("--from me"));
        assert_open_and_silent(&mut stranger);
    }
}

#[test]
fn a_runtime_that_outlasts_the_command_is_named() {
    let mut recording = Recording::start(TempDir::new().unwrap(), &[]);
    let device = recording.play("basic", &[]);
    recording.end_command();
    let start = std::time::Instant::now();
    while !fs::read_to_string(recording.path("log")).unwrap().contains("waiting for tiny_device") {
        assert!(start.elapsed() < TIMEOUT);
        std::thread::sleep(TIMEOUT / 1000);
    }
    drop(device);
    recording.finish();
}

#[test]
fn it_says_what_a_recording_lacks() {
    let mut recording = Recording::start(TempDir::new().unwrap(), &[]);
    drop(recording.play("basic", &[]));
    drop(recording.play("backend-counters", &[]));
    let log = recording.finish();
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("warning")));
    assert!(matches!(warnings[..], [only] if only.contains("run.2.bin: it holds no inference")));
    assert!(log.contains("exited with status 7") && !log.contains("buffers"), "{log}");
}

#[test]
fn a_crash_is_called_one() {
    for (script, code, words) in [
        ("kill -SEGV $$", 139, "the application crashed (SIGSEGV)"),
        ("exit 134", 134, "crashed (SIGABRT)"),
        ("kill -TERM $$", 143, "was killed by SIGTERM"),
    ] {
        let arguments = ["record", "--socket", &unique_name(), "--", "sh", "-c", script];
        let run = run_in(&folder_with(&[]), &arguments);
        assert!(run.code == Some(code) && run.stderr.contains(words), "{run:?}");
    }
}

#[test]
fn running_out_of_descriptors_loses_no_device() {
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 16; exec \"$0\" armnn \"$@\"", env!("CARGO_BIN_EXE_accelwire")]);
    let mut recording = Recording::start_with(limited, TempDir::new().unwrap(), &["--from", "me"]);
    let _silent: Vec<_> = (0..20).map(|_| connect(&recording.socket).unwrap()).collect();
    let mut devices: Vec<_> = (0..30).map(|_| connect(&recording.socket).unwrap()).collect();
    devices.iter_mut().for_each(|device| device.write_all(&device_stream("basic")).unwrap());
    for mut device in devices {
        expect(&mut device, &[Message::Acknowledge, Message::ActivateTimeline]);
    }
    let log = recording.finish();
    assert!(log.contains("ulimit -n"), "{log}");
    for number in 2..=30 {
        let saved = fs::read(recording.path(&format!("run.{number}.bin"))).unwrap();
        assert!(saved == device_stream("basic"), "file {number}");
    }
}
