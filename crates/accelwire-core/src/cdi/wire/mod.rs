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
//!
//! # Layouts
//!
//! Integers are little-endian, with no padding.
//!
//! | Control datagram | Bytes | Notes |
//! |---|---|---|
//! | version, major, probe | 3 | |
//! | command | 4 | 1 Reset, 2 Ping, 3 Connected, 4 Ack, 5 ProtocolVersion |
//! | sender's IP address, GID, stream name | 64, 32, 138 | Text is padded with NULs |
//! | stream id | 4 | Layout 1 only |
//! | `control_port`, number | 2, 2 | Every datagram has a new number, retries too |
//! | checksum | 2 | The Internet checksum with this field zero. It lies at an odd offset, so it has to be recomputed |
//! | requires ack; or an Ack's command and number | 1; or 4, 2 | The length has to be exact |
//!
//! | Data packet | Bytes | Notes |
//! |---|---|---|
//! | type, sequence | 1, 2 | 0 data, 1 data with offset, 2 probe, 3 keep-alive |
//! | payload number | 1 in layout 1, else 2 | |
//! | packet id | 4 | Layout 2 only |
//! | At sequence 0: total size, latency, PTP seconds and nanoseconds, user data, extra size | 4, 8, 4, 4, 8, 2 | Then 8 bytes of start time in layout 2, and the extra data |
//! | Later, for type 1: offset | 4 | Nothing marks the last packet |
//!
//! RAW connections have no extra data. AVM's is a 2-byte stream id, alone or followed by a 257-byte
//! URI, 1024 bytes of configuration, 3 of padding and a 4-byte length. A probe message is a packet
//! of type 2, filled to 1024 bytes with 0x41. Releases up to 2.0.2 put a 16-bit index in front, and
//! 2.2.0 sends empty ones.
//!
//! Under libfabric's `sockets` provider the GID is a `sockaddr_in`, which the transmitter dials.
//! Each frame starts with 24 **big-endian** bytes: version 2, operation, 2 zeros, a 16-bit id, 2
//! zeros, 64-bit flags and a 64-bit length that includes the header. Operation 12 is a greeting, 0
//! a message, and 2 the completion that flag `1 << 27` asks for. This format is private to
//! libfabric.
//!
//! We send no greeting and accept one of any length. Its body has 32 bytes up to libfabric 1.10 and
//! 48 after, each can fail on the other's, and both work without one.
//!
//! Our own receiver says so with `accelwire tcp 1` in the last 16 bytes of its GID. To it, every
//! frame of a payload but the last also has the flag `1 << 38`: the sender goes on without that
//! frame's completion, so many can share a write.
//!
//! Plain UDP mode sends layout 1 packets of up to 1458 bytes, one in each datagram, and nothing
//! else.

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
