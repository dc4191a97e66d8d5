//! What an event loop must wait for on behalf of an adapter.

use std::time::Duration;

/// When an adapter that lends its own socket must next be called, besides when that is readable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wake {
    /// Output is waiting, so also call when the socket has room to write.
    pub writable: bool,
    /// Call after this long at the latest. Zero means that there is work now.
    pub timeout: Option<Duration>,
}

impl Wake {
    /// With each field as given.
    pub fn new(writable: bool, timeout: Option<Duration>) -> Self {
        Self { writable, timeout }
    }
}
