//! `accelwire netlink`: questions about generic netlink itself.

mod monitor;

use anyhow::{Context, Result};
use serde_json::json;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the kernel's generic netlink families
    Families,
    /// Print each notification of a family's multicast groups as it comes
    Monitor(monitor::Arguments),
}

pub fn run(Arguments { command }: Arguments, output: &mut Output) -> Result<()> {
    match command {
        Command::Families => families(output),
        Command::Monitor(arguments) => monitor::run(&arguments, output),
    }
}

fn families(output: &mut Output) -> Result<()> {
    let families = accelwire_netlink::families().context("cannot list the netlink families")?;
    let mut rows = Vec::new();
    for family in &families {
        let commands: Vec<u32> = family.operations.iter().map(|op| op.command).collect();
        let groups: Vec<&str> = family.groups.iter().map(|group| group.name.as_str()).collect();
        output.json(|| {
            json!({
                "type": "family", "name": family.name, "id": family.id, "version": family.version,
                "commands": commands, "groups": groups,
            })
        })?;
        let [id, version] = [family.id.into(), family.version].map(|number| number.to_string());
        rows.push([family.name.clone(), id, version, commands.len().to_string(), groups.join(" ")]);
    }
    output.table(["NAME", ">ID", ">VERSION", ">COMMANDS", "GROUPS"], rows)
}
