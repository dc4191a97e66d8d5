//! The byte formats. A [`Packet`] is a header and an opaque body, a [`Message`] is a packet with
//! its body decoded, and [`Records`] reads the body of a timeline packet.
//!
//! ```
//! use accelwire_core::armnn::wire::{ByteOrder, CounterId, Kind, Message, Packet, Selection};
//!
//! let selection = Selection { period_us: 10_000, counters: vec![CounterId(4)] };
//! let message = Message::Selection(Some(selection));
//! let mut bytes = Vec::new();
//! message.encode(ByteOrder::Little, &mut bytes)?;
//! assert_eq!(bytes, [0, 0, 4, 0, 6, 0, 0, 0, 0x10, 0x27, 0, 0, 4, 0]);
//!
//! let packet = Packet { kind: Kind::SELECTION, body: &bytes[8..] };
//! assert_eq!(Message::decode(packet, ByteOrder::Little)?, message);
//! # Ok::<(), accelwire_core::armnn::wire::Error>(())
//! ```
//!
#![doc = include_str!("format.md")]

mod counters;
mod cursor;
mod declarations;
mod directory;
mod error;
mod message;
mod metadata;
mod packet;
mod records;

pub use counters::{Capture, CounterId, JobCapture, JobSelection, Selection};
pub use cursor::ByteOrder;
pub use declarations::{Declaration, TimelineDirectory};
pub use directory::{
    Category, Counter, CounterClass, CounterSet, Directory, Hardware, Interpolation,
};
pub use error::Error;
pub use message::Message;
pub use metadata::{Metadata, Version};
pub use packet::{Header, Kind, Packet};
pub use records::{Guid, Record, Records, Relation, Relationship, ThreadIdSize};
