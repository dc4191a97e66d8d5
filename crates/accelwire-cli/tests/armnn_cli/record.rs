//! `armnn record`, with devices that the tests play.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use accelwire_core::armnn::wire::{CounterId, Message, Selection};
use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::{device_stream, stream_of};
use accelwire_testkit::process::{Finished, Running};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use tempfile::TempDir;

use crate::{armnn, folder_with, run_in, unique_name};

const TIMEOUT: Duration = Duration::from_secs(60);

/// `record` around a command that ends, with status 7, when its standard input does.
struct Recording {
    process: Running,
    socket: String,
    folder: TempDir,
}

impl Recording {
    fn start(folder: TempDir, flags: &[&str]) -> Self {
        Self::start_with(armnn(&[]), folder, flags)
    }

    fn start_with(mut command: Command, folder: TempDir, flags: &[&str]) -> Self {
        let socket = unique_name();
        command.args(["record", "-o", "run.bin", "--socket", &socket]);
        command.args(flags).args(["--", "sh", "-c", "echo started; cat; exit 7"]);
        command.current_dir(&folder).stdin(Stdio::piped());
        let mut process =
            Running::start(command.stderr(File::create(folder.path().join("log")).unwrap()));
        assert_eq!(process.line().unwrap(), "started");
        Self { process, socket, folder }
    }

    /// Sends a recording, and checks the commands that come back.
    fn play(&self, name: &str, further: &[Message]) -> UnixStream {
        let mut device = connect(&self.socket).unwrap();
        device.write_all(&device_stream(name)).unwrap();
        expect(
            &mut device,
            &[&[Message::Acknowledge, Message::ActivateTimeline], further].concat(),
        );
        device
    }

    fn end_command(&mut self) {
        self.process.child.stdin.take();
    }

    fn interrupt(&self) {
        kill(Pid::from_raw(self.process.child.id() as i32), Signal::SIGINT).unwrap();
    }

    /// Ends the command, checks that its status is kept, and gives what `record` said.
    fn finish(&mut self) -> String {
        self.end_command();
        assert_eq!(self.process.wait(TIMEOUT).code(), Some(7));
        fs::read_to_string(self.path("log")).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn expect(device: &mut UnixStream, commands: &[Message]) {
    let wanted = stream_of(commands);
    let mut received = vec![0; wanted.len()];
    device.set_read_timeout(Some(TIMEOUT)).unwrap();
    device.read_exact(&mut received).unwrap();
    assert_eq!(received, wanted);
}

fn assert_open_and_silent(device: &mut UnixStream) {
    device.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(device.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn each_runtime_gets_its_own_file_and_strangers_get_none() {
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
    let mut command = armnn(&["record", "-o", "/dev/full", "--socket", &socket]);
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
    for (file, script, code) in [("old.bin", "true", 0), ("new.bin", "kill -9 $$", 137)] {
        let mut command = armnn(&["record", "-o", file, "--socket", &unique_name()]);
        let run = Finished::run(command.args(["--", "sh", "-c", script]).current_dir(&folder), b"");
        assert_eq!(run.code, Some(code));
        assert!(run.stderr.contains("m_EnableProfiling") && run.stderr.contains("--preload"));
    }
    assert_eq!(fs::read(folder.path().join("old.bin")).unwrap(), b"precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn recordings_of_an_earlier_run_are_set_aside_and_other_files_are_not() {
    let old = device_stream("toggle");
    let files = [("run.bin", &old[..]), ("run.2.bin", &old), ("run.3.bin", b"my own notes")];
    let mut recording = Recording::start(folder_with(&files), &[]);
    drop(recording.play("basic", &[]));
    assert!(recording.finish().contains("run.2.bin was from an earlier run"));
    assert!(!recording.path("run.2.bin").exists() && recording.path("run.3.bin").exists());
    assert_eq!(fs::read(recording.path("run.2.bin.old")).unwrap(), old);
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
    let mut recording = Recording::start_with(limited, TempDir::new().unwrap(), &[]);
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
