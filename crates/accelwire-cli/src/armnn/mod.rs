//! `accelwire armnn`: record an application's profile, report on it, and compare two.

mod compare;
mod playback;
mod record;
mod report;
mod warnings;

use std::process::ExitCode;

use accelwire_core::armnn::host::{Config, Host};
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
    /// Show the time per layer, kind of layer and backend, and the counters, of recordings
    Report(report::Arguments),
    /// Show what got slower or faster between two recordings, or two sets of them
    Compare(compare::Arguments),
}

#[derive(Clone, Copy, clap::Args)]
struct Limits {
    /// The largest packet accepted
    #[arg(long, value_name = "BYTES", default_value_t = Config::default().framing.max_body_bytes)]
    max_body_bytes: u32,
}

impl Limits {
    fn host(&self) -> Host {
        let mut config = Config::default();
        config.framing.max_body_bytes = self.max_body_bytes;
        Host::new(config)
    }
}

pub fn run(arguments: Arguments, output: &mut Output) -> Result<ExitCode> {
    match arguments.command {
        Command::Record(arguments) => record::run(&arguments, output),
        Command::Report(arguments) => report::run(&arguments, output).map(|()| ExitCode::SUCCESS),
        Command::Compare(arguments) => Ok(compare::run(&arguments, output)),
    }
}
