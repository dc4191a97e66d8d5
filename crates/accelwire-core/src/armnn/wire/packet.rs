//! The eight bytes in front of every packet.

use alloc::vec::Vec;
use core::fmt;

use super::cursor::Writer;
use super::{ByteOrder, Error};

const TIMELINE_FAMILY: u8 = 1;
const SEQUENCE_FLAG: u32 = 1 << 24;

/// A packet's family and id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Kind(u16);

impl Kind {
    /// 0/0, from the device.
    pub const METADATA: Kind = Kind(0);
    /// 0/1, from the host.
    pub const ACKNOWLEDGE: Kind = Kind(1);
    /// 0/2, from the device.
    pub const DIRECTORY: Kind = Kind(2);
    /// 0/3, from the host.
    pub const REQUEST_DIRECTORY: Kind = Kind(3);
    /// 0/4, from the host and echoed by the device.
    pub const SELECTION: Kind = Kind(4);
    /// 0/5, from the host.
    pub const JOB_SELECTION: Kind = Kind(5);
    /// 0/6, from the host.
    pub const ACTIVATE_TIMELINE: Kind = Kind(6);
    /// 0/7, from the host.
    pub const DEACTIVATE_TIMELINE: Kind = Kind(7);
    /// 1/0, from the device.
    pub const TIMELINE_DIRECTORY: Kind = Kind(1 << 10);
    /// 1/1, from the device.
    pub const TIMELINE: Kind = Kind(1 << 10 | 1);
    /// 3/0, from the device.
    pub const CAPTURE: Kind = Kind(3 << 10);
    /// 3/8, from the device.
    pub const CAPTURE_BEFORE_JOB: Kind = Kind(3 << 10 | 8);
    /// 3/9, from the device.
    pub const CAPTURE_AFTER_JOB: Kind = Kind(3 << 10 | 9);

    /// `None` if the family exceeds 63 or the id 1023, which the header cannot hold.
    pub const fn new(family: u8, id: u16) -> Option<Kind> {
        if family < 1 << 6 && id < 1 << 10 { Some(Kind((family as u16) << 10 | id)) } else { None }
    }

    /// 0 for control, 1 for the timeline and 3 for counters.
    #[inline]
    pub const fn family(self) -> u8 {
        (self.0 >> 10) as u8
    }

    /// The packet within its family. Upstream's class and type are `id / 8` and `id % 8`.
    #[inline]
    pub const fn id(self) -> u16 {
        self.0 & 0x3ff
    }

    /// The low half of the word is reserved, and Arm NN ignores it.
    #[inline]
    pub(super) fn from_word(word: u32) -> Kind {
        Kind((word >> 16) as u16)
    }

    pub(super) fn word(self) -> u32 {
        u32::from(self.0) << 16
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.family(), self.id())
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kind({self})")
    }
}

/// What follows, and how much of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Header {
    /// The family and id.
    pub kind: Kind,
    /// Bytes in the body, as the peer claims.
    pub length: u32,
}

impl Header {
    /// Bytes in a header.
    pub const SIZE: usize = 8;

    /// Reads a header.
    #[inline]
    pub fn decode(bytes: &[u8; Self::SIZE], order: ByteOrder) -> Result<Header, Error> {
        let kind = Kind::from_word(order.read_u32(&bytes[..4]));
        let length = order.read_u32(&bytes[4..]);
        if length & SEQUENCE_FLAG != 0 && kind.family() == TIMELINE_FAMILY {
            return Err(Error::SequenceNumber);
        }
        Ok(Header { kind, length })
    }

    /// Appends the header to `out`.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) {
        let mut writer = Writer { out, order };
        writer.u32(self.kind.word());
        writer.u32(self.length);
    }
}

/// A whole packet, with its body borrowed and not decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Packet<'a> {
    /// The family and id.
    pub kind: Kind,
    /// The bytes after the header. It may be empty.
    pub body: &'a [u8],
}

impl Packet<'_> {
    /// Appends header and body to `out`, or nothing on an error.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) -> Result<(), Error> {
        frame(self.kind, order, out, |writer| {
            writer.out.extend(self.body);
            Ok(())
        })
    }
}

/// Appends a packet whose body `write_body` writes.
pub(super) fn frame(
    kind: Kind,
    order: ByteOrder,
    out: &mut Vec<u8>,
    write_body: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    Writer::whole(out, order, |writer| {
        writer.u32(kind.word());
        let length = writer.slots(1);
        let body = writer.at();
        write_body(writer)?;
        if kind.family() == TIMELINE_FAMILY && writer.at() - body >= SEQUENCE_FLAG as usize {
            return Err(Error::TooLarge);
        }
        writer.point(length, body)
    })
}
