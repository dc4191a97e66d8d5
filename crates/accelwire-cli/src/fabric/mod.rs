//! `accelwire fabric`: reading and controlling an Intel Xe Link fabric.

mod check;
mod control;
pub mod emulate;
mod faults;
mod names;
pub mod ports;
mod throughput;
mod topology;
mod watch;

use std::time::Duration;

use accelwire_core::iaf::client::{self, Client, Config};
use accelwire_core::iaf::wire::PortId;
use accelwire_core::netlink;
use accelwire_netlink::{Error, Fabric, Socket};
use anyhow::{Context, Result, anyhow};

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Talk to the emulator that has this NETLINK_USERSOCK port id, instead of the driver
    #[arg(long, global = true, value_name = "PORT_ID")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    usersock: Option<u32>,
    /// How long to wait for each answer [default: 10], and each routing sweep [default: 60]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = names::seconds)]
    timeout: Option<Duration>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Exit with 0 only if this node is fit for a job, and print each fault
    Check(check::Arguments),
    /// List the connected ports, with their health, speed and far end
    Ports(ports::Arguments),
    /// Show the bandwidth between each pair of tiles
    Topology(topology::Arguments),
    /// Print a line for each change of health
    Watch(watch::Arguments),
    /// Measure what each port carries
    Throughput(throughput::Arguments),
    /// Put a port into service, and wait until it carries traffic
    Enable(PortArgument),
    /// Move traffic off a port and disable it, and wait for routing to follow
    Disable(PortArgument),
    /// Show or switch the blinking of a port's light
    Beacon {
        #[command(flatten)]
        port: PortArgument,
        /// What to switch it to
        state: Option<control::State>,
    },
    /// Serve an emulated fabric on NETLINK_USERSOCK, and print its port id
    Emulate(emulate::Arguments),
}

#[derive(clap::Args)]
struct PortArgument {
    /// FABRIC_ID.SUBDEVICE.PORT, such as 0x10000.0.1
    #[arg(value_parser = names::port)]
    port: PortId,
}

pub fn run(Arguments { usersock, timeout, command }: Arguments, output: &mut Output) -> Result<()> {
    let open = || connect(usersock, timeout);
    let result = match command {
        Command::Check(arguments) => check::run(open(), &arguments, output),
        Command::Ports(arguments) => {
            ports::run(&mut open()?, &arguments, usersock.is_some(), output)
        }
        Command::Topology(arguments) => topology::run(&mut open()?, &arguments, output),
        Command::Watch(arguments) => watch::run(&mut open()?, &arguments, output),
        Command::Throughput(arguments) => throughput::run(&mut open()?, &arguments, output),
        Command::Enable(PortArgument { port }) => control::enable(&mut open()?, port, output),
        Command::Disable(PortArgument { port }) => control::disable(&mut open()?, port, output),
        Command::Beacon { port, state } => control::beacon(&mut open()?, port.port, state, output),
        Command::Emulate(arguments) => emulate::run(&arguments, usersock, output),
    };
    result.map_err(|error| advise(error, usersock))
}

fn connect(usersock: Option<u32>, timeout: Option<Duration>) -> Result<Fabric> {
    let socket = usersock.map_or_else(Socket::kernel, Socket::connect_usersock);
    let mut config = Config::default();
    if let Some(timeout) = timeout {
        (config.netlink.request_timeout, config.sweep_timeout) = (timeout, timeout);
    }
    Ok(Fabric::new(socket.context("cannot open a netlink socket")?, Client::new(config))?)
}

/// Adds what only the command can suggest.
fn advise(error: anyhow::Error, usersock: Option<u32>) -> anyhow::Error {
    use client::Error::{Netlink, NoDriver};
    match (error.downcast_ref(), usersock) {
        (Some(Error::Fabric { source: NoDriver, .. }), _) => anyhow!(
            "{error:#}. To try the commands without it, run `accelwire fabric emulate` and pass \
             its port id with --usersock"
        ),
        (
            Some(Error::Fabric {
                source: Netlink { error: netlink::client::Error::PeerLost, .. },
                ..
            }),
            Some(port_id),
        ) => anyhow!(
            "no emulator has the port id {port_id} in this network namespace; \
             `accelwire fabric emulate` starts one"
        ),
        _ => error,
    }
}
