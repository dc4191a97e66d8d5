//! Standard output, for a person or as JSON Lines, and output files.

mod file;

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;

pub use file::OutputFile;

/// Commands offer both forms of each result, and this prints the one that was asked for.
///
/// A closed pipe, as after `| head`, ends the printing and nothing else: every method still
/// succeeds, so files are finished and the exit status is kept.
pub struct Output {
    json: bool,
    stdout: BufWriter<Stdout>,
    is_closed: bool,
}

/// Ends a command quietly and with success. See [`Output::stop_if_closed`].
#[derive(Debug)]
pub struct ClosedPipe;

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, stdout: BufWriter::with_capacity(1 << 16, io::stdout()), is_closed: false }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// One object, under `--json`.
    pub fn json<T: Into<Value>>(&mut self, object: impl FnOnce() -> T) -> Result<()> {
        if self.json { self.line(object().into()) } else { Ok(()) }
    }

    /// One line for a person, escaped.
    pub fn text(&mut self, line: impl Display) -> Result<()> {
        if self.json { Ok(()) } else { self.line(escape(&line.to_string())) }
    }

    /// A table for a person, escaped. A heading that starts with `>` aligns its column right.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(headings.map(|heading| heading.trim_start_matches('>')));
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| escape(&cell))));
        for (column, heading) in table.column_iter_mut().zip(headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.line(table.trim_fmt())
    }

    /// One line as it is, in either form: for JSON that a hot path has formatted itself.
    pub fn line(&mut self, line: impl Display) -> Result<()> {
        self.write(|stdout| writeln!(stdout, "{line}"))
    }

    /// Whole lines as they are, each with its newline.
    pub fn lines(&mut self, lines: &[u8]) -> Result<()> {
        self.write(|stdout| stdout.write_all(lines))
    }

    /// Live sources call this before they wait.
    pub fn flush(&mut self) -> Result<()> {
        self.write(Write::flush)
    }

    /// Fails with [`ClosedPipe`] once nobody reads. A loop that would print for ever calls this.
    pub fn stop_if_closed(&self) -> Result<()> {
        if self.is_closed { Err(ClosedPipe.into()) } else { Ok(()) }
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>,
    ) -> Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let written = write(&mut self.stdout);
        self.is_closed = written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe);
        if self.is_closed { Ok(()) } else { written.context("cannot write to standard output") }
    }
}

/// One line on standard error, escaped.
pub fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "accelwire: {}", escape(&line.to_string()));
}

/// Spells out control and direction characters, so that a peer's text cannot steer a terminal.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for ClosedPipe {}
