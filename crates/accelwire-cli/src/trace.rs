//! Chrome trace files, which Perfetto opens. Events go to disk as they come.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::input::{is_same_file, metadata_of};
use crate::output::OutputFile;

/// What closes the list of events, and the object around it.
const END: &str = "]}";

/// The named file changes only in [`finish`](Self::finish); see [`OutputFile`].
pub struct Trace {
    file: OutputFile,
    path: PathBuf,
    separator: &'static str,
}

impl Trace {
    /// Fails if `path` is one of `inputs`, or holds anything but a trace. Call it once the inputs
    /// have been recognised.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let mut file = OutputFile::create(path, inputs)?;
        refuse_to_replace_other_file(path)?;
        file.write_all(opening(&empty()).as_bytes())?;
        Ok(Self { file, path: path.into(), separator: "\n" })
    }

    /// Adds one member of `traceEvents`.
    pub fn event(&mut self, event: &Value) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        Ok(write!(self.file, "{separator}{event}")?)
    }

    pub fn finish(mut self) -> Result<()> {
        writeln!(self.file, "\n{END}")?;
        // A live capture can last for hours, and the name may have been used meanwhile.
        refuse_to_replace_other_file(&self.path)?;
        self.file.finish()
    }
}

/// Fails if `path` holds anything but a trace, as when `--trace *` takes the first file for its name.
pub fn refuse_to_replace_other_file(path: &Path) -> Result<()> {
    let Ok(file) = path.metadata() else { return Ok(()) };
    let holds_data = file.is_file() && file.len() > 0 || file.file_type().is_block_device();
    // Our own output is added to, and not replaced.
    let is_own_output = [io::stdout().as_fd(), io::stderr().as_fd()]
        .into_iter()
        .any(|stream| metadata_of(stream).is_ok_and(|stream| is_same_file(&stream, &file)));
    ensure!(
        !holds_data || is_own_output || starts_as_trace(path).unwrap_or(false),
        "{} is not a trace, and --trace replaces nothing else; name another file, or remove it",
        path.display()
    );
    Ok(())
}

fn starts_as_trace(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(256).read_to_end(&mut start)?;
    start.retain(|byte| !byte.is_ascii_whitespace());
    let forms = [empty(), json!({ "traceEvents": [] })];
    Ok(forms.iter().any(|form| start.starts_with(opening(form).as_bytes())))
}

fn empty() -> Value {
    json!({ "displayTimeUnit": "ns", "traceEvents": [] })
}

/// A trace with no events, up to where the first would go.
fn opening(trace: &Value) -> String {
    trace.to_string().trim_end_matches(END).into()
}

/// The format counts in microseconds, and allows fractions.
pub fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}
