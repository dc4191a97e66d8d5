//! Standard output, for a person or as JSON Lines, and output files.

mod file;

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::Formatter;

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

/// JSON that also escapes what the standard leaves raw: DEL, the C1 controls and the bidi marks.
struct TerminalSafe;

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, stdout: BufWriter::with_capacity(1 << 16, io::stdout()), is_closed: false }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// One object, under `--json`, escaped.
    pub fn json<T: Serialize>(&mut self, object: impl FnOnce() -> T) -> Result<()> {
        if !self.json {
            return Ok(());
        }
        self.write(|stdout| {
            object().serialize(&mut Serializer::with_formatter(&mut *stdout, TerminalSafe))?;
            writeln!(stdout)
        })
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

    /// One line as it is, in either form. It must hold no text from a peer or a file.
    pub fn line(&mut self, line: impl Display) -> Result<()> {
        self.write(|stdout| writeln!(stdout, "{line}"))
    }

    /// As [`line`](Self::line), for whole lines that each have their newline.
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
        if steers_a_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The controls, the line and paragraph separators, and all of Unicode's `Bidi_Control`.
fn steers_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| steers_a_terminal(c)) {
            write!(writer, "{}\\u{:04x}", &text[written..at], u32::from(c))?;
            written = at + c.len_utf8();
        }
        writer.write_all(&text.as_bytes()[written..])
    }
}

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for ClosedPipe {}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn json_escapes_controls_and_bidi_marks_and_keeps_its_meaning() {
        let text = "é\u{1b}\u{7f}\u{85}\u{9b}31m\u{61c}\u{200e}\u{200f}\u{202e}\u{2066}\u{2069}ü";
        let (object, mut line) = (json!({ text: [text] }), Vec::new());
        object.serialize(&mut Serializer::with_formatter(&mut line, TerminalSafe)).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), object);
        for shown in [String::from_utf8(line).unwrap(), escape(text)] {
            assert!(shown.chars().all(|c| c.is_ascii_graphic() || "éü".contains(c)), "{shown:?}");
        }
    }
}
