//! `accelwire fabric topology`: the bandwidth between each pair of tiles.

use std::collections::BTreeMap;

use accelwire_core::iaf::client::Listing;
use accelwire_core::iaf::health::{self, Connection, Fault};
use accelwire_core::iaf::wire::{Device, SubdeviceId};
use accelwire_netlink::Fabric;
use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table, presets};
use serde_json::json;

use super::{names, ports};
use crate::output::Output;

/// Stands for every tile that is not ready, or is in another host.
const ELSEWHERE: &str = "other";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a Graphviz graph, for `dot -Tsvg`
    #[arg(long, visible_alias = "graphviz")]
    dot: bool,
}

pub fn run(fabric: &mut Fabric, arguments: &Arguments, output: &mut Output) -> Result<()> {
    ensure!(!(arguments.dot && output.is_json()), "give --dot or --json, not both");
    let listing = fabric.read_health(None)?;
    let links = fabric.links(&listing.ports).context("cannot name the far ends")?;
    let connections = health::connections(&listing.ports, &links);
    if arguments.dot {
        return graph(&listing, &connections, output);
    }
    for connection in &connections {
        output.json(|| {
            json!({
                "type": "connection", "from": names::subdevice_json(connection.from),
                "to": connection.to.map(names::subdevice_json), "links": connection.links,
                "bytes_per_second": connection.bytes_per_second, "fit": connection.is_fit,
            })
        })?;
    }
    if connections.is_empty() {
        output.text("no link is up")?;
    } else if !output.is_json() {
        matrix(&listing, &connections, output)?;
    }
    ports::show_unavailable(&listing, output)
}

fn matrix(listing: &Listing, connections: &[Connection], output: &mut Output) -> Result<()> {
    let tiles = Vec::from_iter(listing.devices.iter().flat_map(Device::subdevices));
    let by_pair: BTreeMap<_, _> = connections.iter().map(|c| ((c.from, c.to), c)).collect();
    let elsewhere = connections.iter().any(|connection| connection.to.is_none()).then_some(None);
    let columns = Vec::from_iter(tiles.iter().copied().map(Some).chain(elsewhere));

    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["GB/s".into()].into_iter().chain(columns.iter().map(|&to| tile_name(to))));
    for &from in &tiles {
        let cell = |&to| by_pair.get(&(from, to)).map_or("-".into(), |c| bandwidth(c));
        table.add_row([from.to_string()].into_iter().chain(columns.iter().map(cell)));
    }
    for (place, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if place > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    output.line(table.trim_fmt())?;
    if connections.iter().any(|connection| !connection.is_fit) {
        output.text("* has a link that is not healthy and routed")?;
    }
    // These include the links that are down, which have no place in the matrix.
    let mut faults = health::faults(listing, None).into_iter();
    faults.try_for_each(|fault| match fault {
        Fault::Port { .. } => output.text(fault),
        _ => Ok(()),
    })
}

/// Each direction has an arrow of its own, since a link can be slower one way.
fn graph(listing: &Listing, connections: &[Connection], output: &mut Output) -> Result<()> {
    output.text("digraph fabric {")?;
    for device in &listing.devices {
        output.text(format_args!("  subgraph \"cluster_{0}\" {{ label=\"{0}\";", device.id))?;
        for tile in device.subdevices() {
            let is_ready = listing.unavailable.iter().all(|out| out.subdevice != tile);
            output.text(format_args!("    \"{tile}\" [shape=box{}];", marked(is_ready)))?;
        }
        output.text("  }")?;
    }
    for connection in connections {
        let (from, to) = (connection.from, tile_name(connection.to));
        let (label, marked) = (gigabytes(connection), marked(connection.is_fit));
        output.text(format_args!("  \"{from}\" -> \"{to}\" [label=\"{label} GB/s\"{marked}];"))?;
    }
    output.text("}")
}

fn marked(is_fit: bool) -> &'static str {
    if is_fit { "" } else { ", color=red, style=dashed" }
}

fn tile_name(tile: Option<SubdeviceId>) -> String {
    tile.map_or(ELSEWHERE.into(), |tile| tile.to_string())
}

fn bandwidth(connection: &Connection) -> String {
    format!("{}{}", if connection.is_fit { "" } else { "*" }, gigabytes(connection))
}

fn gigabytes(connection: &Connection) -> String {
    connection.bytes_per_second.map_or("?".into(), |bytes| format!("{:.1}", bytes as f64 / 1e9))
}
