//! Chrome trace files, which Perfetto opens. Events go to disk as they come.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::output::OutputFile;

/// The named file changes only in [`finish`](Self::finish); see [`OutputFile`].
pub struct Trace {
    file: OutputFile,
    separator: &'static str,
}

impl Trace {
    /// Fails if `path` is one of `inputs`. Call it once they have been recognised.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let mut file = OutputFile::create(path, inputs)?;
        write!(file, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { file, separator: "\n" })
    }

    /// Adds one member of `traceEvents`.
    pub fn event(&mut self, event: &Value) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        Ok(write!(self.file, "{separator}{event}")?)
    }

    pub fn finish(mut self) -> Result<()> {
        writeln!(self.file, "\n]}}")?;
        self.file.finish()
    }
}

/// The format counts in microseconds, and allows fractions.
pub fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}
