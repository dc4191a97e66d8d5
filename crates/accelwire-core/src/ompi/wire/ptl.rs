//! What Open MPI sent in 2005: the TCP point-to-point transport layer, on a 64-bit host.
//!
//! Each direction of a connection is one [`Hello`], then [`Header`]s, each followed by its payload.
//!
//! The hello is cell, job and rank as three u64 in host order. Each header is 48 bytes, in a byte order
//! that is a setting. The sequence number counts from 0, and there is no goodbye.
//!
//! | Type | Fields after type u8 and flags u8, at their offsets |
//! |---|---|
//! | 1 MATCH, 2 RNDV | context u16 2, source i32 4, destination i32 8, tag i32 12, length u64 16, sequence u16 24, payload length u64 32, send handle 40 |
//! | 3 FRAG | payload length u64 8, offset u64 16, send handle 24, receive handle 32 |
//! | 4 ACK, 5 NACK | send handle 8, receive handle 16, address 24, size u64 32 |
//!
//! The first frame holds up to 65,536 bytes. A longer or synchronous message sets flag `0x01` and uses
//! type 1, gets an ACK once matched, and sends the rest as FRAGs. Others use type 2, despite its name.
//! We send a NACK for such a message if we shut down without receiving it.
//!
//! ```
//! use accelwire_core::ompi::wire::ptl::Header;
//! use accelwire_core::ompi::wire::{ByteOrder, Handle};
//!
//! let header = Header::Frag { payload_len: 5, offset: 1 << 32, send: Handle(1), receive: Handle(2) };
//! let mut bytes = Vec::new();
//! header.encode(ByteOrder::Big, &mut bytes);
//! assert_eq!(Header::decode(&bytes, ByteOrder::Big), Ok(Some(header)));
//! ```

use alloc::vec::Vec;

use super::fields::{Fields, Writer};
use super::{ByteOrder, Error, Handle};
use crate::ompi::{Context, Rank, Tag};

const MATCH: u8 = 1;
const RENDEZVOUS: u8 = 2;
const FRAG: u8 = 3;
const ACK: u8 = 4;
const NACK: u8 = 5;

const ACK_WANTED: u8 = 0x01;

/// The first bytes in each direction: the sender's name, with no magic number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Hello {
    /// The cluster.
    pub cell: u64,
    /// The job.
    pub job: u64,
    /// The rank in `MPI_COMM_WORLD`.
    pub rank: u64,
}

/// A frame's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Header {
    /// The start of a message. Despite its name, senders use it when they want an `Ack`.
    Match(First),
    /// The start of a message. Despite its name, senders use it when they want no `Ack`.
    Rendezvous(First),
    /// A later piece of a message.
    Frag {
        /// How many bytes follow.
        payload_len: u64,
        /// Where in the message they belong.
        offset: u64,
        /// The sender's own name for the message.
        send: Handle,
        /// From the `Ack`.
        receive: Handle,
    },
    /// The message is matched, and the rest of it may come.
    Ack(Reply),
    /// The message is refused.
    Nack(Reply),
}

/// The fields of a message's first fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct First {
    /// Receivers go by this, and not by the frame's type.
    pub ack_wanted: bool,
    /// The communicator.
    pub context: Context,
    /// The sender's rank in it.
    pub source: Rank,
    /// The receiver's rank in it, which plays no part in matching.
    pub destination: Rank,
    /// The message's tag.
    pub tag: Tag,
    /// The length of the whole message.
    pub message_len: u64,
    /// Counts messages from 0 for each communicator, sender and receiver, and wraps.
    pub sequence: u16,
    /// How many bytes follow.
    pub payload_len: u64,
    /// Names the message in the answer.
    pub send: Handle,
}

/// The fields of an answer to a first fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Reply {
    /// From the first fragment.
    pub send: Handle,
    /// Names the message in each `Frag`.
    pub receive: Handle,
    /// The receiver's buffer, which senders ignore.
    pub address: Handle,
    /// Its size, which they ignore too.
    pub size: u64,
}

impl Hello {
    /// Its size on the wire.
    pub const LEN: usize = 24;

    /// Reads the hello at the front of `bytes`. `order` is the host's, even if the frames' is not.
    pub fn decode(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let f = Fields(bytes.get(..Self::LEN)?, order);
        Some(Self { cell: f.u64(0), job: f.u64(8), rank: f.u64(16) })
    }

    /// Appends it to `out`.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) {
        Writer::append(out, Self::LEN, order).u64(0, self.cell).u64(8, self.job).u64(16, self.rank);
    }
}

impl Header {
    /// Its size on the wire, whatever its type.
    pub const LEN: usize = 48;

    /// Reads the header at the front of `bytes`.
    pub fn decode(bytes: &[u8], order: ByteOrder) -> Result<Option<Self>, Error> {
        let Some(bytes) = bytes.get(..Self::LEN) else { return Ok(None) };
        let f = Fields(bytes, order);
        Ok(Some(match bytes[0] {
            MATCH => Self::Match(First::decode(f)?),
            RENDEZVOUS => Self::Rendezvous(First::decode(f)?),
            FRAG => {
                let (payload_len, offset) = (f.u64(8), f.u64(16));
                offset.checked_add(payload_len).ok_or(Error::FragmentTooLong)?;
                Self::Frag { payload_len, offset, send: f.handle(24), receive: f.handle(32) }
            }
            ACK => Self::Ack(Reply::decode(f)),
            NACK => Self::Nack(Reply::decode(f)),
            kind => return Err(Error::UnknownType { kind }),
        }))
    }

    /// Appends it to `out`. The caller then appends the payload.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) {
        let mut f = Writer::append(out, Self::LEN, order);
        match *self {
            Self::Match(first) => first.encode(f.bytes(0, &[MATCH])),
            Self::Rendezvous(first) => first.encode(f.bytes(0, &[RENDEZVOUS])),
            Self::Frag { payload_len, offset, send, receive } => {
                f.bytes(0, &[FRAG]).u64(8, payload_len).u64(16, offset);
                f.handle(24, send).handle(32, receive);
            }
            Self::Ack(reply) => reply.encode(f.bytes(0, &[ACK])),
            Self::Nack(reply) => reply.encode(f.bytes(0, &[NACK])),
        }
    }
}

impl First {
    fn decode(f: Fields<'_>) -> Result<Self, Error> {
        let first = Self {
            ack_wanted: f.0[1] & ACK_WANTED != 0,
            context: Context::from(f.u16(2)),
            source: Rank(f.u32(4)),
            destination: Rank(f.u32(8)),
            tag: Tag(f.i32(12)),
            message_len: f.u64(16),
            sequence: f.u16(24),
            payload_len: f.u64(32),
            send: f.handle(40),
        };
        if first.payload_len > first.message_len {
            return Err(Error::FragmentTooLong);
        }
        Ok(first)
    }

    fn encode(self, f: &mut Writer<'_>) {
        f.bytes(1, &[if self.ack_wanted { ACK_WANTED } else { 0 }]).u16(2, self.context.id());
        f.u32(4, self.source.0).u32(8, self.destination.0).i32(12, self.tag.0);
        f.u64(16, self.message_len).u16(24, self.sequence);
        f.u64(32, self.payload_len).handle(40, self.send);
    }
}

impl Reply {
    fn decode(f: Fields<'_>) -> Self {
        Self { send: f.handle(8), receive: f.handle(16), address: f.handle(24), size: f.u64(32) }
    }

    fn encode(self, f: &mut Writer<'_>) {
        f.handle(8, self.send).handle(16, self.receive).handle(24, self.address).u64(32, self.size);
    }
}
