//! The syntax of a parameter file, such as `~/.openmpi/mca-params.conf` or one for `--tune`.
//!
//! This follows Open MPI's lexer (`keyval_lex.l`) even where that surprises, because we must end up
//! with the real ranks' values. So a value runs to the end of its line, with any quotes, comment or
//! carriage return. And after text that makes no sense, reading goes on in the same line.

/// What Open MPI counts as white space. A carriage return is not.
const BLANK: [char; 4] = [' ', '\t', '\x0b', '\x0c'];

/// One thing that a file says.
pub(super) enum Item<'a> {
    /// `NAME = VALUE`, or `--mca NAME VALUE`.
    Setting { name: &'a str, value: &'a str },
    /// Text that Open MPI skips with a complaint.
    Nonsense,
}

/// Calls `found` with each item and the number of its line, from 1.
pub(super) fn parse<'a>(text: &'a str, mut found: impl FnMut(usize, Item<'a>)) {
    let mut in_block_comment = false;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        // Open MPI takes `#` for a comment only if a line feed follows.
        let is_terminated = line.ends_with('\n');
        let mut rest = line.trim_end_matches('\n');
        loop {
            if in_block_comment {
                let Some((_, after)) = rest.split_once("*/") else { break };
                (in_block_comment, rest) = (false, after);
            }
            // Open MPI complains of a byte order mark or a lone carriage return, and skips it.
            rest = rest.trim_start_matches(|c| BLANK.contains(&c) || c == '\r' || c == '\u{feff}');
            let is_comment = rest.starts_with('#') || rest.starts_with("//");
            if rest.is_empty() || (is_comment && is_terminated) {
                break;
            }
            if let Some(after) = rest.strip_prefix("/*") {
                (in_block_comment, rest) = (true, after);
            } else if let Some((name, after)) = option(rest, "-mca") {
                let (value, after) = argument(after);
                found(
                    number,
                    if value.is_empty() { Item::Nonsense } else { Item::Setting { name, value } },
                );
                rest = after;
            } else if let Some((_, after)) = option(rest, "-x") {
                // `mpirun` has put this variable in the environment already.
                rest =
                    after.strip_prefix('=').map_or(after, |value| argument(skip_blanks(value)).1);
            } else {
                let (item, after) = assignment(rest);
                found(number, item);
                rest = after;
            }
        }
    }
}

/// Reads `NAME = VALUE`, or skips as much as Open MPI does when it finds something else.
fn assignment(text: &str) -> (Item<'_>, &str) {
    let (name, after) = word(text);
    match skip_blanks(after).strip_prefix('=') {
        Some(_) if name.is_empty() => (Item::Nonsense, ""),
        Some(value) => {
            let value = skip_blanks(value).trim_end_matches([' ', '\t']);
            (Item::Setting { name, value }, "")
        }
        None if name.is_empty() => (Item::Nonsense, &text[text.ceil_char_boundary(1)..]),
        None => (Item::Nonsense, word(skip_blanks(after)).1),
    }
}

/// Reads `-FLAG NAME` or `--FLAG NAME`, and gives the name and what follows it.
fn option<'a>(text: &'a str, flag: &str) -> Option<(&'a str, &'a str)> {
    let after = text.strip_prefix(flag).or_else(|| text.strip_prefix('-')?.strip_prefix(flag))?;
    let (name, after) = word(skip_blanks(after.strip_prefix(BLANK)?));
    (!name.is_empty()).then(|| (name, skip_blanks(after)))
}

/// Reads an option's value, which ends at a blank unless it is in quotes.
fn argument(text: &str) -> (&str, &str) {
    let quoted = |quote| text.strip_prefix(quote)?.split_once(quote);
    quoted('"').or_else(|| quoted('\'')).or_else(|| text.split_once(BLANK)).unwrap_or((text, ""))
}

fn word(text: &str) -> (&str, &str) {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()))
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(BLANK)
}
