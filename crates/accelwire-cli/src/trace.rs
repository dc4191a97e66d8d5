//! Chrome trace files, which Perfetto opens. Events go to disk as they come.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Trace {
    file: BufWriter<File>,
    path: PathBuf,
    separator: &'static str,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        let mut trace = Self { file: BufWriter::new(file), path: path.into(), separator: "\n" };
        trace.write(|file| write!(file, r#"{{"displayTimeUnit":"ns","traceEvents":["#))?;
        Ok(trace)
    }

    /// Adds one member of `traceEvents`.
    pub fn event(&mut self, event: &Value) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.write(|file| write!(file, "{separator}{event}"))
    }

    /// Until this is called, the file is not valid JSON.
    pub fn finish(mut self) -> Result<()> {
        self.write(|file| writeln!(file, "\n]}}").and_then(|()| file.flush()))
    }

    fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
        write(&mut self.file).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// A slip of the hand must not replace the only copy of a recording with its trace.
pub fn refuse_to_overwrite(trace: &Path, input: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_input = identity(trace).is_some_and(|trace| Some(trace) == identity(input));
    ensure!(!is_input, "--trace would overwrite the input, {}; name another file", trace.display());
    Ok(())
}

/// The format counts in microseconds, and allows fractions.
pub fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}
