//! The framing of libfabric's `sockets` provider. Unlike CDI's own formats it is big-endian.

use alloc::vec::Vec;

use super::fields::put_padded;
use super::{Error, Gid};
use crate::support::Reader;

const WIRE_VERSION: u8 = 2;
const SEND: u8 = 0;
const COMPLETE: u8 = 2;
const HELLO: u8 = 12;

/// libfabric's `FI_TRANSMIT_COMPLETE`.
const WANTS_COMPLETION: u64 = 1 << 27;

/// Our own flag, which goes only to our own receiver: more of this payload follows without waiting
/// for this frame's completion. libfabric gives the bit no meaning.
const MORE_FOLLOWS: u64 = 1 << 38;

/// The provider numbers its operations downward from here.
const FIRST_ID: u16 = 0x7f;

const HEADER_SIZE: usize = 24;
const HELLO_SIZE: usize = 48;
const COMPLETE_SIZE: usize = 16;

/// One frame of the TCP stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Frame<'a> {
    /// A greeting, which the dialling end may send first. It has no answer, and its length differs
    /// between releases of libfabric.
    Hello {
        /// That end's own fabric address.
        gid: Gid,
    },
    /// One fabric message.
    Send {
        /// Names it until its completion comes.
        id: u16,
        /// Whether the sender waits for a [`Frame::Complete`].
        wants_completion: bool,
        /// A probe message or a data packet.
        message: &'a [u8],
    },
    /// The answer to a [`Frame::Send`].
    Complete {
        /// The `id` of that frame.
        id: u16,
    },
}

impl<'a> Frame<'a> {
    /// The length of a [`Frame::Complete`].
    pub(crate) const COMPLETE_LENGTH: usize = HEADER_SIZE + COMPLETE_SIZE;

    /// The length of what every frame starts with.
    pub(crate) const HEADER_LENGTH: usize = HEADER_SIZE;

    /// The length of the frame that `stream` starts with, or `None` if its header is not all
    /// there. A frame with more than `max_message_bytes` bytes in it is refused.
    pub fn length(stream: &[u8], max_message_bytes: usize) -> Result<Option<usize>, Error> {
        let Some(header) = stream.get(..HEADER_SIZE) else { return Ok(None) };
        let Header { length, .. } = Header::decode(&mut Reader::new(header, true))?;
        let allowed = HEADER_SIZE..=max_message_bytes.max(HELLO_SIZE).saturating_add(HEADER_SIZE);
        match usize::try_from(length) {
            Ok(length) if allowed.contains(&length) => Ok(Some(length)),
            _ => Err(Error::Length { length }),
        }
    }

    /// Reads one whole frame, as [`length`](Self::length) has measured it.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Reader::new(bytes, true);
        let Header { operation, id, flags, length } = Header::decode(&mut fields)?;
        if length != bytes.len() as u64 {
            return Err(Error::Length { length });
        }
        match operation {
            HELLO => {
                let mut gid = Gid::default();
                gid.0.iter_mut().zip(fields.rest()).for_each(|(place, &byte)| *place = byte);
                Ok(Self::Hello { gid })
            }
            COMPLETE => Ok(Self::Complete { id: fields.u16()? }),
            SEND => {
                let wants_completion = flags & WANTS_COMPLETION != 0;
                Ok(Self::Send { id, wants_completion, message: fields.rest() })
            }
            _ => Err(Error::Unknown { field: "fabric operation", value: operation.into() }),
        }
    }

    /// If `header` starts a [`Frame::Send`] of `length` bytes in all: its id, and whether it wants a
    /// completion.
    pub(crate) fn decode_send_header(header: &[u8], length: usize) -> Option<(u16, bool)> {
        let header = Header::decode(&mut Reader::new(header, true)).ok()?;
        let is_expected = header.operation == SEND && header.length == length as u64;
        is_expected.then_some((header.id, header.flags & WANTS_COMPLETION != 0))
    }

    /// Whether the sender of the frame that `header` starts goes on without its completion.
    pub(crate) fn more_follows(header: &[u8]) -> bool {
        Header::decode(&mut Reader::new(header, true)).is_ok_and(|it| it.flags & MORE_FOLLOWS != 0)
    }

    /// Appends the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Hello { gid } => {
                put_header(HELLO, FIRST_ID, 0, HELLO_SIZE, out);
                put_padded(out, &gid.0, HELLO_SIZE);
            }
            Self::Send { id, wants_completion, message } => {
                let flags = if wants_completion { WANTS_COMPLETION } else { 0 };
                put_header(SEND, id, flags, message.len(), out);
                out.extend_from_slice(message);
            }
            Self::Complete { id } => {
                put_header(COMPLETE, 0, 0, COMPLETE_SIZE, out);
                put_padded(out, &id.to_be_bytes(), COMPLETE_SIZE);
            }
        }
    }

    /// Starts a [`Frame::Send`] that wants a completion, and whose message the caller appends in parts.
    pub(crate) fn encode_send_header(id: u16, more_follows: bool, size: usize, out: &mut Vec<u8>) {
        put_header(
            SEND,
            id,
            WANTS_COMPLETION | if more_follows { MORE_FOLLOWS } else { 0 },
            size,
            out,
        );
    }
}

struct Header {
    operation: u8,
    id: u16,
    flags: u64,
    length: u64,
}

impl Header {
    fn decode(fields: &mut Reader<'_>) -> Result<Self, Error> {
        let [version, operation, _, _, id_0, id_1, _, _] = fields.array()?;
        if version != WIRE_VERSION {
            return Err(Error::Unknown { field: "fabric wire version", value: version.into() });
        }
        let flags = fields.u64()?;
        let length = fields.u64()?;
        Ok(Self { operation, id: u16::from_be_bytes([id_0, id_1]), flags, length })
    }
}

fn put_header(operation: u8, id: u16, flags: u64, body_size: usize, out: &mut Vec<u8>) {
    let [id_0, id_1] = id.to_be_bytes();
    out.extend([WIRE_VERSION, operation, 0, 0, id_0, id_1, 0, 0]);
    out.extend(flags.to_be_bytes());
    out.extend(((HEADER_SIZE + body_size) as u64).to_be_bytes());
}
