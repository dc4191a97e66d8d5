//! Netlink messages and attributes, as views that borrow a datagram.
//!
//! Integers are in the host's byte order. Nothing here recurses: a nest is opened only when its
//! reader asks, so the depth of an input costs nothing.
//!
//! ```
//! use accelwire_core::netlink::wire::{Attributes, write_attributes};
//!
//! let mut bytes = Vec::new();
//! write_attributes(&mut bytes, |w| {
//!     w.text(1, "eth0");
//!     w.nest(2, |w| w.u32(1, 1500));
//! })?;
//!
//! assert_eq!(Attributes::new(&bytes).require(1)?.text()?, "eth0");
//! assert_eq!(Attributes::new(&bytes).require(2)?.children().require(1)?.u32()?, 1500);
//! # Ok::<(), accelwire_core::netlink::wire::Error>(())
//! ```

mod ack;
mod attribute;
pub mod control;
mod guess;
mod message;
mod writer;

pub(crate) use crate::support::errno;
pub use ack::Ack;
pub use attribute::{Attribute, Attributes};
pub use guess::Guess;
pub use message::{Generic, Message, Messages};
pub use writer::{Writer, write_attributes};

use crate::support::{Reader, Truncated};

/// Why bytes are not netlink, or a value cannot be written as netlink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes end inside a header.
    #[error("the bytes end inside a header")]
    Truncated,
    /// A length field is below the size of its header, or passes the end of its container.
    #[error("a length of {declared} bytes is impossible where {available} remain")]
    #[non_exhaustive]
    Length {
        /// The length field.
        declared: u32,
        /// What was left of the container.
        available: usize,
    },
    /// An attribute is not as wide as its type.
    #[error("attribute {attribute} has {actual} bytes instead of {expected}")]
    #[non_exhaustive]
    Width {
        /// The attribute's number.
        attribute: u16,
        /// The width of its type.
        expected: usize,
        /// The width of its payload.
        actual: usize,
    },
    /// An attribute's value is not one that it can have.
    #[error("attribute {attribute} has an impossible value")]
    #[non_exhaustive]
    Value {
        /// The attribute's number.
        attribute: u16,
    },
    /// An attribute that must be there is not.
    #[error("attribute {attribute} is missing")]
    #[non_exhaustive]
    Missing {
        /// The attribute's number.
        attribute: u16,
    },
    /// The message is of another type, or an error message has an impossible code.
    #[error("a message of type {kind} is not what it should be")]
    #[non_exhaustive]
    Unexpected {
        /// The message's type.
        kind: u16,
    },
    /// An attribute to be written has a number over 16,383 or a payload over 65,531 bytes.
    #[error("attribute {attribute} does not fit netlink's 14-bit number and 16-bit length")]
    #[non_exhaustive]
    Oversized {
        /// The attribute's number.
        attribute: u16,
    },
}

impl From<Truncated> for Error {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

/// Netlink is in the host's byte order.
#[inline]
fn reader(bytes: &[u8]) -> Reader<'_> {
    Reader::new(bytes, cfg!(target_endian = "big"))
}

/// The bytes of padding that follow `length` bytes.
#[inline]
fn padding(length: usize) -> usize {
    length.wrapping_neg() % 4
}

/// Cuts a record of `declared` bytes and its padding off `rest`, and gives what follows its header.
#[inline]
fn take<'a>(rest: &mut &'a [u8], header: usize, declared: u32) -> Result<&'a [u8], Error> {
    let length = usize::try_from(declared).unwrap_or(usize::MAX);
    let payload = rest.get(header..length);
    let payload = payload.ok_or(Error::Length { declared, available: rest.len() })?;
    // The last record of a container may come without its padding.
    *rest = rest.get(length + padding(length)..).unwrap_or_default();
    Ok(payload)
}

/// Takes one record off `rest`. Nothing after a bad one can be found, so an error ends the walk.
#[inline]
fn step<'a, T>(
    rest: &mut &'a [u8],
    decode: impl FnOnce(&mut &'a [u8]) -> Result<T, Error>,
) -> Option<Result<T, Error>> {
    (!rest.is_empty()).then(|| decode(rest).inspect_err(|_| *rest = &[]))
}
