//! Private pieces that more than one protocol needs.

#![cfg_attr(
    not(all(
        feature = "armnn",
        feature = "cdi",
        feature = "fence",
        feature = "netlink",
        feature = "ompi"
    )),
    allow(unused, reason = "the protocols that are off use the rest")
)]

mod any_vec;
mod element;
#[cfg(any(feature = "fence", feature = "netlink"))]
pub(crate) mod errno;
mod inbox;
mod keyed;
mod macros;
mod outbox;
mod ranges;
mod reader;
mod send_buf;
mod timers;

pub(crate) use any_vec::{AnyVec, ElementType, bytes_as, resize, set_len};
pub use element::{Element, Plain, Verbatim};
pub(crate) use inbox::Inbox;
pub(crate) use keyed::{KeyedMap, keyed_map};
pub(crate) use macros::constructors;
pub(crate) use macros::forward;
pub(crate) use outbox::Outbox;
pub(crate) use ranges::Ranges;
pub(crate) use reader::{Reader, Truncated, before_nul};
pub use send_buf::SendBuf;
pub(crate) use send_buf::{Len, SendKind};
pub(crate) use timers::{SHORTEST_TIMER, Timers};

/// Stops a driver that reports more bytes than it was offered, at the call that does so.
#[inline]
#[track_caller]
pub(crate) fn check_offered(call: &str, n: usize, offered: usize) {
    assert!(n <= offered, "`{call}` was given {n} bytes, but only {offered} were offered");
}
