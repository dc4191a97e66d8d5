//! A running `armnn record`, for the tests of it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use accelwire_core::armnn::wire::Message;
use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::{device_stream, stream_of};
use accelwire_testkit::process::Running;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{armnn, unique_name};

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// `record` around a command that ends, with status 7 or the one that it is sent, when its
/// standard input does. The test plays the devices.
pub struct Recording {
    pub process: Running,
    pub socket: String,
    pub folder: TempDir,
}

impl Recording {
    pub fn start(folder: TempDir, flags: &[&str]) -> Self {
        Self::start_with(armnn(&[]), folder, &[&["--from", "me"], flags].concat())
    }

    pub fn start_with(mut command: Command, folder: TempDir, flags: &[&str]) -> Self {
        let socket = unique_name();
        command.args(["record", "-o", "run.bin", "--socket", &socket]);
        command.args(flags).args([
            "--",
            "sh",
            "-c",
            "echo started; read status; exit ${status:-7}",
        ]);
        command.current_dir(&folder).stdin(Stdio::piped());
        let mut process =
            Running::start(command.stderr(File::create(folder.path().join("log")).unwrap()));
        assert_eq!(process.line().unwrap(), "started");
        Self { process, socket, folder }
    }

    /// Sends a recording, and checks the commands that come back.
    pub fn play(&self, name: &str, further: &[Message]) -> UnixStream {
        let mut device = connect(&self.socket).unwrap();
        device.write_all(&device_stream(name)).unwrap();
        expect(
            &mut device,
            &[&[Message::Acknowledge, Message::ActivateTimeline], further].concat(),
        );
        device
    }

    pub fn end_command(&mut self) {
        self.process.child.stdin.take();
    }

    pub fn interrupt(&self) {
        kill(Pid::from_raw(self.process.child.id() as i32), Signal::SIGINT).unwrap();
    }

    /// Ends the command, checks that its status is kept, and gives what `record` said.
    pub fn finish(&mut self) -> String {
        self.end_command();
        assert_eq!(self.process.wait(TIMEOUT).code(), Some(7));
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// Lets the command succeed, and gives the status of `record` and what it said.
    pub fn succeed(&mut self) -> (Option<i32>, String) {
        writeln!(self.process.child.stdin.take().unwrap(), "0").unwrap();
        (self.process.wait(TIMEOUT).code(), fs::read_to_string(self.path("log")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

pub fn expect(device: &mut UnixStream, commands: &[Message]) {
    let wanted = stream_of(commands);
    let mut received = vec![0; wanted.len()];
    device.set_read_timeout(Some(TIMEOUT)).unwrap();
    device.read_exact(&mut received).unwrap();
    assert_eq!(received, wanted);
}

pub fn assert_open_and_silent(device: &mut UnixStream) {
    device.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(device.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}
