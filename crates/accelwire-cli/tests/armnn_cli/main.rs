//! `accelwire armnn`, as a user runs it.

mod compare;
mod files;
mod models;
mod outputs;
mod preload;
mod record;
mod recording;
mod report;

use std::fs;
use std::process::Command;

use accelwire_testkit::process::Finished;
use tempfile::TempDir;

fn armnn(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.arg("armnn").args(arguments);
    command
}

/// A folder with these files in it.
fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn run_in(folder: &TempDir, arguments: &[&str]) -> Finished {
    Finished::run(armnn(arguments).current_dir(folder), b"")
}

/// A socket name that no other test or profiler has.
fn unique_name() -> String {
    format!("accelwire-test-{:x}", accelwire_os::random_key())
}
