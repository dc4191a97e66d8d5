//! Logging that a peer cannot flood.

use std::fmt::Display;

use log::Level;

/// Logs drops. Anybody can cause them, so only the 1st, 2nd, 4th, 8th and so on is a warning, and
/// the others are at the debug level.
#[derive(Debug, Default)]
pub struct DropLog {
    count: u64,
}

impl DropLog {
    /// Logs one, with the count so far.
    pub fn note(&mut self, what: impl Display) {
        self.count += 1;
        let level = if self.count.is_power_of_two() { Level::Warn } else { Level::Debug };
        log::log!(level, "{what} ({} so far)", self.count);
    }
}
