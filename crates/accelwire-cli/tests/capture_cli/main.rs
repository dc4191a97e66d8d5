//! `accelwire mpi inspect`, as a user runs it.

mod json;
mod report;

use std::process::Command;

use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{ack, eager, put, rendezvous};
use accelwire_testkit::capture::{Conversation, Format};
use serde_json::Value;

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.args(["mpi", "inspect"]);
    command
}

fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

fn inspect(file: &[u8], flags: &[&str]) -> Run {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    run(command().arg(saved.path()).args(flags))
}

impl Run {
    fn lines(&self, kind: &str) -> Vec<Value> {
        let all = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|line| line["type"] == kind).collect()
    }

    /// Whether some line is `words`, apart from its spacing.
    fn has_row(&self, words: &str) -> bool {
        self.stdout.lines().any(|line| line.split_whitespace().eq(words.split_whitespace()))
    }
}

/// Two messages that pass, one of them after a wait, and two sends that are stuck.
fn hung_job() -> Conversation {
    let mut job = Conversation::greeted(5000, 77);
    job.send(A, &eager(1, b"123456789")).send(A, &rendezvous(2, 1, 4, b"sync"));
    job.time += 2_499_000;
    job.send(B, &ack(1, 1, 4)).send(A, &rendezvous(3, 1, 1 << 20, &[]));
    job.send(B, &rendezvous(1, 1, 70_000, &[])).send(A, &put(1, 1, 64, 0..70_000));
    job
}

fn hung_file() -> Vec<u8> {
    Format::default().file(&hung_job().packets)
}
