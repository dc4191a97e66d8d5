//! File arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Opens `path`, or standard input for `-`. Reading a file shows progress on a terminal.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(file.metadata()?.len());
    Ok(Box::new(bar.with_style(style).with_finish(ProgressFinish::AndClear).wrap_read(file)))
}
