//! The `accelwire` command.

mod armnn;
mod cdi;
mod demo;
mod fabric;
mod input;
mod mpi;
mod netlink;
mod output;
mod trace;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::{ClosedPipe, Output, escape, note};

/// Profile Arm NN, inspect MPI captures, test CDI links and read Xe Link fabrics.
#[derive(Parser)]
#[command(name = "accelwire", version)]
struct Arguments {
    /// Print JSON Lines instead of tables
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run every protocol over real sockets, with built-in peers
    Demo,
    /// Record and report Arm NN profiles
    Armnn(armnn::Arguments),
    /// Find the messages of an Open MPI job in a packet capture
    Mpi(mpi::Arguments),
    /// Send and receive AWS CDI payloads
    Cdi(cdi::Arguments),
    /// Read and control an Intel Xe Link fabric
    Fabric(fabric::Arguments),
    /// Ask the kernel about generic netlink
    Netlink(netlink::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("warn"))
        .format(|out, record| writeln!(out, "accelwire: {}", escape(&record.args().to_string())))
        .init();

    let mut output = Output::new(arguments.json);
    let result = run(arguments.command, &mut output);
    let flushed = output.flush();
    match result.and_then(|status| flushed.map(|()| status)) {
        Ok(status) => status,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, output: &mut Output) -> anyhow::Result<ExitCode> {
    match command {
        Command::Armnn(arguments) => return armnn::run(arguments, output),
        Command::Demo => demo::run(output)?,
        Command::Mpi(arguments) => mpi::run(arguments, output)?,
        Command::Cdi(arguments) => cdi::run(arguments, output)?,
        Command::Fabric(arguments) => fabric::run(arguments, output)?,
        Command::Netlink(arguments) => netlink::run(arguments, output)?,
    }
    Ok(ExitCode::SUCCESS)
}
