//! One MCA parameter, and how Open MPI turns its text into a number, a flag or a list.

use alloc::string::String;
use core::fmt;

/// A parameter that has been set. It displays as `NAME = "VALUE" (where it was set)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// Such as `btl_tcp_if_include`.
    pub name: String,
    /// Exactly the text that Open MPI sees.
    pub value: String,
    /// Where it was set.
    pub origin: Origin,
}

/// Where a parameter was set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// An `OMPI_MCA_*` variable. `mpirun` sets one for each `--mca`, and in 5.0 also for each line
    /// of the user's parameter file.
    Environment,
    /// A parameter file.
    #[non_exhaustive]
    File {
        /// The file.
        path: String,
        /// The line, from 1.
        line: usize,
        /// Whether it is the administrator's override file, which not even `--mca` can beat.
        is_override: bool,
    },
}

impl Param {
    /// The value as a number: decimal, octal after `0` or hexadecimal after `0x`, then perhaps `k`,
    /// `m` or `g` for a power of 1,024. As in Open MPI, the rest is ignored, and no digits mean 0.
    pub fn number(&self) -> i64 {
        let (sign, text) = split_sign(&self.value);
        let (radix, text) = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            Some(digits) => (16, digits),
            None => (if text.starts_with('0') { 8 } else { 10 }, text),
        };
        let end = text.find(|c: char| !c.is_digit(radix)).unwrap_or(text.len());
        let (digits, suffix) = text.split_at(end);
        let unit = match suffix.chars().next() {
            Some('k' | 'K') => 1 << 10,
            Some('m' | 'M') => 1 << 20,
            Some('g' | 'G') => 1 << 30,
            _ => 1,
        };
        let number = if end == 0 { Ok(0) } else { i64::from_str_radix(digits, radix) };
        sign * number.unwrap_or(i64::MAX).saturating_mul(unit)
    }

    /// The value as a flag. For `None`, Open MPI complains and keeps its default.
    pub fn flag(&self) -> Option<bool> {
        match self.value.trim_ascii_start() {
            "true" | "t" | "enabled" | "yes" | "y" => Some(true),
            "false" | "f" | "disabled" | "no" | "n" | "" => Some(false),
            number => number.parse::<i64>().ok().map(|number| number != 0),
        }
    }

    /// The entries of a list. Open MPI trims none of them.
    pub(super) fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').filter(|entry| !entry.is_empty())
    }

    /// The first name of a choice of components, unless that only leaves some out.
    pub(super) fn first(&self) -> Option<&str> {
        self.list().next().filter(|name| !name.starts_with('^'))
    }

    /// Whether a choice of components, `a,b` or `^a,b`, lets Open MPI use `component`.
    pub(super) fn allows(&self, component: &str) -> bool {
        let names = self.value.trim_start_matches('^');
        let is_listed = names.split(',').any(|name| name == component);
        names.is_empty() || is_listed != self.value.starts_with('^')
    }

    /// Why the value is probably not what its author meant.
    pub(super) fn pitfall(&self) -> Option<&'static str> {
        if self.value.ends_with('\r') {
            Some("Open MPI keeps the carriage return, so save the file with Unix line ends")
        } else if self.value.starts_with(['"', '\'', '\u{201c}', '\u{2018}']) {
            Some("Open MPI keeps the quotes, so leave them out")
        } else if self.value.contains(" #") || self.value.contains("\t#") {
            Some("Open MPI keeps the comment, so give that a line of its own")
        } else if self.value.contains(", ") || self.value.contains(" ,") {
            Some("Open MPI keeps the spaces in a list, so leave them out")
        } else if self.value.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            Some("Open MPI keeps the no-break space, so type a plain one")
        } else {
            None
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:?} (", self.name.escape_debug(), self.value)?;
        match &self.origin {
            Origin::Environment => f.write_str("from mpirun or the environment")?,
            Origin::File { path, line, .. } => write!(f, "line {line} of {path:?}")?,
        }
        self.pitfall().map_or(Ok(()), |pitfall| write!(f, "; {pitfall}"))?;
        f.write_str(")")
    }
}

fn split_sign(text: &str) -> (i64, &str) {
    let text = text.trim_ascii_start();
    match text.strip_prefix('-') {
        Some(magnitude) => (-1, magnitude),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}
