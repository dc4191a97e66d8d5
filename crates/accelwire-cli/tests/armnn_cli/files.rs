//! Which files `armnn record` writes, and which it leaves alone.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use accelwire_core::armnn::wire::Message;
use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::{Model, device_stream, stream_of};

use crate::folder_with;
use crate::recording::{Recording, expect};

/// A runtime that loads a network and never runs it.
fn idle_stream() -> Vec<u8> {
    Model::recording(&[&Model::new(&[("Conv2D:0:0", 100)])], 0)
}

fn send(recording: &Recording, stream: &[u8]) {
    let mut device = connect(&recording.socket).unwrap();
    device.write_all(stream).unwrap();
    expect(&mut device, &[Message::Acknowledge, Message::ActivateTimeline]);
}

/// The folder has just these files, besides the log.
fn assert_files(recording: &Recording, files: &[(&str, &[u8])]) {
    for (name, bytes) in files {
        assert!(fs::read(recording.path(name)).unwrap() == *bytes, "{name}");
    }
    assert_eq!(fs::read_dir(&recording.folder).unwrap().count(), files.len() + 1);
}

#[test]
fn only_the_named_file_is_replaced_and_the_new_ones_are_listed() {
    let [basic, toggle, old] = ["basic", "toggle", "late-ack"].map(device_stream);
    let kept = [("run.2.bin", &b"weights"[..]), ("run.3.bin", &old), ("run.3.bin.old", b"notes")];
    let folder = folder_with(&[&kept[..], &[("run.bin", &old)]].concat());
    symlink("elsewhere", folder.path().join("run.4.bin")).unwrap();
    let mut recording = Recording::start(folder, &[]);
    send(&recording, &basic);
    send(&recording, &toggle);
    let (code, log) = recording.succeed();

    fs::remove_file(recording.path("run.4.bin")).unwrap();
    assert_files(&recording, &[&kept[..], &[("run.bin", &basic), ("run.5.bin", &toggle)]].concat());
    assert!(code == Some(0) && log.contains("in run.bin\n") && log.contains("in run.5.bin\n"));
    assert!(log.contains("run.3.bin is not from this run"), "{log}");
}

#[test]
fn a_run_with_no_inference_fails_and_keeps_what_is_there() {
    for old in [device_stream("basic"), b"notes".into()] {
        for new in [idle_stream(), device_stream("backend-counters")] {
            let mut recording = Recording::start(folder_with(&[("run.bin", &old)]), &[]);
            send(&recording, &new);
            let (code, log) = recording.succeed();
            assert!(code == Some(1) && log.contains("run.bin is left as it was"), "{log}");
            assert_files(&recording, &[("run.bin", &old), ("run.2.bin", &new)]);
        }
    }
}

#[test]
fn with_nothing_to_lose_it_gets_the_name_and_only_counters_make_it_a_success() {
    let (idle, counters) = (idle_stream(), device_stream("backend-counters"));
    for old in [&[][..], &[("run.bin", &counters[..])]] {
        for (new, status) in [(&idle, 1), (&counters, 0)] {
            let mut recording = Recording::start(folder_with(old), &[]);
            send(&recording, new);
            assert_eq!(recording.succeed().0, Some(status));
            assert_files(&recording, &[("run.bin", new)]);
        }
    }
}

#[test]
fn the_named_file_gets_the_runtime_that_ran_a_network() {
    let (idle, basic) = (idle_stream(), device_stream("basic"));
    let mut recording = Recording::start(folder_with(&[("run.bin", b"old")]), &[]);
    send(&recording, &idle);
    send(&recording, &basic);
    assert_eq!(recording.succeed().0, Some(0));
    assert_files(&recording, &[("run.bin", &basic), ("run.2.bin", &idle)]);
}

#[test]
fn so_it_does_if_the_first_inference_comes_after_more_than_is_held_back() {
    let model = Model::new(&[("Conv2D:0:0", 100)]);
    let (start, whole) = (idle_stream(), Model::recording(&[&model], 1));
    let mut unknown_packet = stream_of(&[Message::Acknowledge]);
    unknown_packet[2..].copy_from_slice(&[0xff, 0x7c, 0, 0, 0x10, 0]);
    unknown_packet.resize(8 + (1 << 20), 0);
    let stream = [&start, &unknown_packet.repeat(40), &whole[start.len()..]].concat();
    let mut recording = Recording::start(folder_with(&[("run.bin", b"old")]), &[]);
    send(&recording, &stream);
    assert_eq!(recording.succeed().0, Some(0));
    assert_files(&recording, &[("run.bin", &stream)]);
}
