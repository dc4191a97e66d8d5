//! Standard output, for a person or as JSON Lines.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;

/// Commands offer both forms of each result, and this prints the one that was asked for.
pub struct Output {
    json: bool,
    stdout: BufWriter<Stdout>,
}

/// The reader of standard output has gone, as after `| head`. That is no failure.
#[derive(Debug)]
pub struct ClosedPipe;

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, stdout: BufWriter::with_capacity(1 << 16, io::stdout()) }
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
        writeln!(self.stdout, "{line}").map_err(explain)
    }

    /// Live sources call this before they wait.
    pub fn flush(&mut self) -> Result<()> {
        self.stdout.flush().map_err(explain)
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

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for ClosedPipe {}
