//! The 16-byte message header, and the 4-byte generic header behind it.

use alloc::vec::Vec;

use super::{Attributes, Error, padding, reader, step, take};

/// One message of a datagram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Message<'a> {
    /// A family's id, or one of the types below 16 such as [`Message::ERROR`].
    pub kind: u16,
    /// Bits such as [`Message::REQUEST`]. What the high byte means depends on `kind`.
    pub flags: u16,
    /// Chosen by a request and repeated by its answers.
    pub seq: u32,
    /// The kernel puts the *receiver's* port id here. It never proves who sent a message.
    pub port_id: u32,
    /// What follows the header, without padding.
    pub payload: &'a [u8],
}

impl<'a> Message<'a> {
    pub(crate) const HEADER_BYTES: usize = 16;

    /// Type: means nothing.
    pub const NOOP: u16 = 1;
    /// Type: an error or an acknowledgement; see [`Ack`](super::Ack).
    pub const ERROR: u16 = 2;
    /// Type: the end of a dump; see [`Ack`](super::Ack).
    pub const DONE: u16 = 3;
    /// Type: messages were lost.
    pub const OVERRUN: u16 = 4;

    /// Flag: execute this.
    pub const REQUEST: u16 = 0x1;
    /// Flag: more messages follow, up to a [`Message::DONE`].
    pub const MULTI: u16 = 0x2;
    /// Flag: report success too.
    pub const ACK: u16 = 0x4;
    /// Flag: send the requester the notifications that this causes.
    pub const ECHO: u16 = 0x8;
    /// Flag: what is being dumped changed on the way, so the dump is inconsistent.
    pub const DUMP_INTERRUPTED: u16 = 0x10;
    /// Flags of a request: list everything.
    pub const DUMP: u16 = 0x300;

    /// Takes the first message off `rest`, which an error leaves as it was.
    #[inline]
    pub fn decode(rest: &mut &'a [u8]) -> Result<Self, Error> {
        let header = Self::header(rest)?;
        let payload = take(rest, Self::HEADER_BYTES, reader(rest).u32()?)?;
        Ok(Self { payload, ..header })
    }

    /// Reads a header whatever its length says, to learn whose message was damaged.
    #[inline]
    pub(crate) fn header(bytes: &[u8]) -> Result<Self, Error> {
        let mut fields = reader(bytes).at(size_of::<u32>())?;
        let (kind, flags) = (fields.u16()?, fields.u16()?);
        Ok(Self { kind, flags, seq: fields.u32()?, port_id: fields.u32()?, payload: &[] })
    }

    /// Appends the message and its padding.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_with(out, |_| ());
    }

    /// Like [`encode`](Self::encode), with more payload that `append` writes in place.
    #[inline]
    pub fn encode_with<T>(&self, out: &mut Vec<u8>, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = out.len();
        let mut header = [0; Self::HEADER_BYTES];
        header[4..6].copy_from_slice(&self.kind.to_ne_bytes());
        header[6..8].copy_from_slice(&self.flags.to_ne_bytes());
        header[8..12].copy_from_slice(&self.seq.to_ne_bytes());
        header[12..].copy_from_slice(&self.port_id.to_ne_bytes());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.payload);
        let appended = append(out);
        let length = out.len() - start;
        let declared = u32::try_from(length).unwrap_or(u32::MAX);
        out[start..start + 4].copy_from_slice(&declared.to_ne_bytes());
        out.resize(out.len() + padding(length), 0);
        appended
    }
}

/// The messages of a datagram. An error is the last item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Messages<'a> {
    rest: &'a [u8],
}

impl<'a> Messages<'a> {
    /// Walks `datagram`.
    #[inline]
    pub fn new(datagram: &'a [u8]) -> Self {
        Self { rest: datagram }
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Result<Message<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        step(&mut self.rest, Message::decode)
    }
}

/// The payload of a message to or from a family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Generic<'a> {
    /// What to do, or what this is, by the family's own numbers.
    pub command: u8,
    /// The version of the family's interface.
    pub version: u8,
    /// The kernel refuses anything but 0.
    pub reserved: u16,
    /// The family's own header if it has one, then attributes.
    pub body: &'a [u8],
}

impl<'a> Generic<'a> {
    pub(crate) const HEADER_BYTES: usize = 4;

    /// Reads a [`Message::payload`].
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, Error> {
        let mut fields = reader(payload);
        let (command, version, reserved) = (fields.u8()?, fields.u8()?, fields.u16()?);
        Ok(Self { command, version, reserved, body: fields.rest() })
    }

    /// Appends the header and the body.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let [a, b] = self.reserved.to_ne_bytes();
        out.extend_from_slice(&[self.command, self.version, a, b]);
        out.extend_from_slice(self.body);
    }

    /// The body's attributes, for a family with no header of its own, which is nearly all.
    #[inline]
    pub fn attributes(&self) -> Attributes<'a> {
        Attributes::new(self.body)
    }
}
