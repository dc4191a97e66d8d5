//! `accelwire armnn`, as a user runs it.

mod record;
mod report;

use std::process::Command;

fn armnn(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.arg("armnn").args(arguments);
    command
}
