//! `accelwire armnn`: record an application's profile, and report on it.

mod record;
mod recording;
mod report;
mod session;
mod spool;
mod summary;
mod tracks;

use std::process::ExitCode;

use anyhow::Result;
pub use report::Report;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Save what Arm NN applications report, while COMMAND runs or until Ctrl-C
    Record(record::Arguments),
    /// Show the time per layer, and the counters, of a recording
    Report(report::Arguments),
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<ExitCode> {
    match arguments.command {
        Command::Record(arguments) => record::run(&arguments, output),
        Command::Report(arguments) => report::run(&arguments, output).map(|()| ExitCode::SUCCESS),
    }
}
