//! Constructors for testing a handler of the emulator's events.

use super::Event;
use crate::iaf::wire::{Generation, PortId};

impl Event {
    /// An [`Event::Switched`].
    pub fn switched(port: PortId, enabled: bool, usage: bool, beacon: bool) -> Self {
        Self::Switched { port, enabled, usage, beacon }
    }

    /// An [`Event::Swept`].
    pub fn swept(generation: Generation) -> Self {
        Self::Swept { generation }
    }
}
