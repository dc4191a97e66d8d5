//! Constructors for the device's events, to test a handler without a connection.

use super::Event;
use crate::armnn::wire::{Kind, Selection};

impl Event {
    /// An [`Event::Timeline`].
    pub fn timeline(on: bool) -> Self {
        Self::Timeline { on }
    }

    /// An [`Event::Selection`].
    pub fn selection(selection: Selection) -> Self {
        Self::Selection { selection }
    }

    /// An [`Event::Skipped`].
    pub fn skipped(kind: Kind) -> Self {
        Self::Skipped { kind }
    }
}
