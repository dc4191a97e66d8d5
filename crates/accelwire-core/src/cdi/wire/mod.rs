//! CDI's byte formats.
//!
//! | Format | Type | Travels in |
//! |---|---|---|
//! | Control datagram | [`Datagram`] | UDP |
//! | Data packet | [`Packet`] | one fabric message, or one UDP datagram in plain mode |
//! | Extra data of an AVM payload | [`Avm`] | a payload's first packet |
//! | Probe message | [`encode_probe`], [`is_probe`] | one fabric message |
//! | libfabric's `sockets` framing | [`Frame`] | TCP |
//!
//! ```
//! use accelwire_core::cdi::wire::{Body, Command, Datagram, Error, Gid, Version};
//!
//! let ping = Datagram {
//!     version: Version::LATEST,
//!     senders_ip: b"10.0.0.1".to_vec(),
//!     gid: Gid::default(),
//!     stream_name: b"camera 1".to_vec(),
//!     stream_id: -1,
//!     control_port: 40000,
//!     number: 3,
//!     body: Body::Command { command: Command::Ping, requires_ack: true },
//! };
//! let mut bytes = Vec::new();
//! ping.encode(&mut bytes);
//! assert_eq!(Datagram::decode(&bytes), Ok(ping));
//!
//! bytes[100] ^= 1;
//! assert_eq!(Datagram::decode(&bytes), Err(Error::Checksum));
//! ```

mod avm;
mod control;
mod fields;
mod frame;
mod gid;
mod packet;
mod probe;
mod version;

pub use avm::{Avm, AvmConfig};
pub use control::{Body, Command, Datagram, checksum};
pub use frame::Frame;
pub use gid::Gid;
pub use packet::{Metadata, Packet, PacketKind, Position};
pub use probe::{PROBE_COUNT, PROBE_SIZE, encode_probe, is_probe};
pub use version::{Layout, Version};

pub(super) use probe::LONGEST_PROBE;

/// Why bytes are not a valid message, or a value does not fit its format.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message ends inside a field.
    #[error("the sender's message is cut short")]
    Truncated,
    /// The message's length is not one that its format has.
    #[error("the sender's message has {length} bytes, which is wrong for its kind")]
    #[non_exhaustive]
    Length {
        /// The length that it has, or claims to have.
        length: u64,
    },
    /// A control datagram was damaged.
    #[error("the checksum is wrong: the datagram was damaged, or is not CDI")]
    Checksum,
    /// The sender is SDK 2.0.0, which mislabels its datagrams.
    #[error("the sender runs SDK 2.0.0, which no other release accepts; upgrade it")]
    RefusedVersion,
    /// A field has a value that the format does not define.
    #[error("the sender's message has an unknown {field}, {value}")]
    #[non_exhaustive]
    Unknown {
        /// The field's name.
        field: &'static str,
        /// What it holds.
        value: u32,
    },
    /// A field is longer than the format allows.
    #[error("the {field} has {length} bytes, but CDI has room for {limit}")]
    #[non_exhaustive]
    TooLong {
        /// The field's name.
        field: &'static str,
        /// Its length.
        length: usize,
        /// The most that fits.
        limit: usize,
    },
    /// An AVM URI is not UTF-8, or has a NUL in it.
    #[error("the AVM URI is not text")]
    Uri,
}

/// Refuses a `field` of more than `limit` bytes.
fn check_length(field: &'static str, length: usize, limit: usize) -> Result<(), Error> {
    if length > limit { Err(Error::TooLong { field, length, limit }) } else { Ok(()) }
}
