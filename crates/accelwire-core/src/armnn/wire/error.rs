//! Why a packet's body cannot be decoded or encoded.

use super::Kind;

/// Why bytes did not decode, or a value did not encode. `at` counts from the start of the body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The body ends inside a field.
    #[error("the field at byte {at} of the body runs past its end")]
    #[non_exhaustive]
    Truncated {
        /// Where the field starts.
        at: usize,
    },
    /// An offset points outside the body.
    #[error("the offset at byte {at} of the body points outside it")]
    #[non_exhaustive]
    BadOffset {
        /// Where the offset is.
        at: usize,
    },
    /// Offsets lead to the same bytes so often that the result would dwarf the packet.
    #[error("the record at byte {at} of the body is one of too many that overlap")]
    #[non_exhaustive]
    Overlap {
        /// Where the record starts.
        at: usize,
    },
    /// The metadata does not start with the protocol's magic number.
    #[error("the metadata lacks Arm NN's magic number")]
    BadMagic,
    /// No body format is known for this packet.
    #[error("no packet of this family and id is known")]
    #[non_exhaustive]
    UnknownPacket {
        /// Its family and id.
        kind: Kind,
    },
    /// A timeline record of an unknown kind, and so of an unknown length.
    #[error("the timeline record at byte {at} of the body has the unknown id {id}")]
    #[non_exhaustive]
    UnknownRecord {
        /// Where the record starts.
        at: usize,
        /// Its declaration id.
        id: u32,
    },
    /// The timeline directory announces sizes that no known device uses.
    #[error("GUIDs of {guid} bytes with thread ids of {thread_id} are not supported")]
    #[non_exhaustive]
    FieldSizes {
        /// Bytes in a GUID.
        guid: u8,
        /// Bytes in a thread id.
        thread_id: u8,
    },
    /// A timeline header announces a sequence number. Its effect on the length is not specified.
    #[error("timeline sequence numbers are not supported")]
    SequenceNumber,
    /// The caller's value does not fit the format.
    #[error("a list, text or number is too large for its field; send less")]
    TooLarge,
    /// The caller's text holds a NUL, which would end it early.
    #[error("a text contains a NUL; remove it")]
    NulInText,
}
