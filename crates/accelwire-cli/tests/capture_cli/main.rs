//! `accelwire mpi inspect`, as a user runs it.

mod findings;
mod json;
mod outputs;
mod report;

use std::process::Command;

use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{ack, eager, put, rendezvous};
use accelwire_testkit::capture::{Conversation, Format};
use accelwire_testkit::process::Finished;

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.args(["mpi", "inspect"]);
    command
}

fn run(command: &mut Command) -> Finished {
    Finished::run(command, b"")
}

fn inspect(file: &[u8], flags: &[&str]) -> Finished {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    run(command().arg(saved.path()).args(flags))
}

/// Whether some line is `words`, apart from its spacing.
fn has_row(run: &Finished, words: &str) -> bool {
    run.stdout.lines().any(|line| line.split_whitespace().eq(words.split_whitespace()))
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
