//! Not written yet.

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments, _: &mut Output) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
