//! Private pieces that more than one protocol needs.

#![cfg_attr(
    not(all(feature = "default", feature = "ompi-observer")),
    allow(dead_code, unused_imports, reason = "one protocol alone uses only some of these")
)]

mod inbox;
mod keyed;
mod outbox;
mod ranges;

pub(crate) use inbox::Inbox;
pub(crate) use keyed::{KeyedMap, keyed_map};
pub(crate) use outbox::Outbox;
pub(crate) use ranges::Ranges;
