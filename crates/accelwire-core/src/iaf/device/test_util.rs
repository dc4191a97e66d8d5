//! Constructors for testing a handler of the emulator's events.

use super::Event;
use crate::iaf::wire::{Generation, PortId};
use crate::support::constructors;

constructors! { Event:
    switched => Switched { port: PortId, enabled: bool, usage: bool, beacon: bool }
    swept => Swept { generation: Generation }
}
