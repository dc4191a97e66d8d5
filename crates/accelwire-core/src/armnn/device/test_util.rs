//! Constructors for the device's events, to test a handler without a connection.

use super::Event;
use crate::armnn::wire::{Kind, Selection};
use crate::support::constructors;

constructors! { Event:
    timeline => Timeline { on: bool }
    selection => Selection { selection: Selection }
    skipped => Skipped { kind: Kind }
}
