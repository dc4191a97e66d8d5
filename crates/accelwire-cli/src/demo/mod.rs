//! `accelwire demo`: every protocol over real sockets, with built-in peers.

mod armnn;
mod cdi;
mod fabric;
mod fence;
mod ompi;

use anyhow::{Context, Result};
use serde_json::json;

use crate::output::Output;

type Part = fn(&mut Output) -> Result<()>;

const PARTS: [(&str, Part); 5] = [
    ("Arm NN profiling", armnn::run),
    ("Open MPI over TCP", ompi::run),
    ("AWS CDI", cdi::run),
    ("Intel Xe Link over netlink", fabric::run),
    ("Sync fences", fence::run),
];

pub fn run(output: &mut Output) -> Result<()> {
    for (title, part) in PARTS {
        output.text(format_args!("== {title} =="))?;
        output.json(|| json!({ "type": "demo", "part": title }))?;
        output.flush()?;
        part(output).with_context(|| format!("the demo of {title} failed"))?;
        output.text("")?;
    }
    Ok(())
}
