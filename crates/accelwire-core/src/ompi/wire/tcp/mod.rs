//! The TCP transport's framing around ob1's headers, and the few frames that are its own.

mod hello;

use alloc::vec::Vec;

pub use self::hello::Hello;
use super::fields::{Fields, Writer};
use super::ob1::{self, Decoded, Encoded, Envelope, Frame, Header, Layout, MATCH, MATCH_LEN};
use super::{ByteOrder, Error, Handle};

const SEND: u8 = 1;
const PUT_DATA: u8 = 2;
const GET_DATA: u8 = 3;
const GOODBYE: u8 = 4;

/// The tag of the transport's own data frames.
const DATA_TAG: u8 = 0x20;

const FRAMING_LEN: usize = 8;
const DESCRIPTOR_LEN: usize = 16;

impl Frame {
    /// Reads the frame at the front of a TCP stream's `bytes`, and says where its payload starts.
    #[inline]
    pub fn decode(bytes: &[u8], layout: Layout) -> Result<Option<(Self, usize)>, Error> {
        let Some((framing, body)) = bytes.split_at_checked(FRAMING_LEN) else { return Ok(None) };
        let (tag, kind) = (framing[0], framing[1]);
        let size = Fields(framing, layout.byte_order).u32(4);
        match kind {
            SEND => Ok(ob1::decode_fragment(body, tag, size, layout)?
                .map(|(frame, used)| (frame, FRAMING_LEN + used))),
            PUT_DATA | GET_DATA => decode_data(Fields(bytes, layout.byte_order), kind, size),
            GOODBYE => Ok(Some((Self::new(Header::Goodbye, 0), FRAMING_LEN))),
            _ => Err(Error::UnknownType { kind }),
        }
    }

    /// Appends the headers to `out`, as TCP carries them. The caller then appends the payload.
    #[inline]
    pub fn encode(&self, layout: Layout, out: &mut Vec<u8>) {
        let (order, size) = (layout.byte_order, self.payload_len);
        let Some(header) = Encoded::new(self.header, layout) else {
            return match self.header {
                Header::PutData { address } => {
                    data(PUT_DATA, size, address, size.into(), order, out);
                }
                Header::GetData { address, size } => data(GET_DATA, 0, address, size, order, out),
                Header::Other { tag } => framing([tag, SEND], size, order, out),
                _ => framing([0, GOODBYE], 0, order, out),
            };
        };
        let id = self.extended.and_then(|id| Encoded::new(Header::Cid { id }, layout));
        let (id, header) = (id.as_ref().map_or(&[][..], Encoded::bytes), header.bytes());
        let tag = *id.first().unwrap_or(&header[0]);
        framing([tag, SEND], size.wrapping_add((id.len() + header.len()) as u32), order, out);
        out.extend_from_slice(id);
        out.extend_from_slice(header);
    }
}

/// A shortcut for the commonest frame: the envelope and the payload of a `Match` that lies whole at
/// the front of `bytes`, and what follows it. For anything else, use [`Frame::decode`].
#[inline]
pub(in crate::ompi) fn whole_match(
    bytes: &[u8],
    layout: Layout,
) -> Option<(Envelope, &[u8], &[u8])> {
    let (framing @ [MATCH, SEND, ..], rest) = bytes.split_first_chunk::<FRAMING_LEN>()? else {
        return None;
    };
    let (body, rest) = rest.split_at_checked(Fields(framing, layout.byte_order).u32(4) as usize)?;
    let (envelope, payload) = ob1::split_match(body, layout)?;
    Some((envelope, payload, rest))
}

/// A shortcut for the commonest frame: what [`Frame::encode`] appends for a `Match`.
#[inline]
pub(in crate::ompi) fn match_headers(
    envelope: Envelope,
    payload_len: u32,
    layout: Layout,
    out: &mut Vec<u8>,
) {
    let mut headers = [0; FRAMING_LEN + MATCH_LEN];
    Writer(&mut headers, layout.byte_order)
        .bytes(0, &[MATCH, SEND])
        .u32(4, payload_len + layout.match_len() as u32)
        .bytes(FRAMING_LEN, &ob1::match_header(envelope, layout)[..MATCH_LEN]);
    out.extend_from_slice(&headers);
    if layout.padded {
        out.extend_from_slice(&[0; 2]);
    }
}

/// The frame's size leaves out its descriptor.
fn decode_data(fields: Fields<'_>, kind: u8, size: u32) -> Decoded {
    const END: usize = FRAMING_LEN + DESCRIPTOR_LEN;
    if fields.u16(2) != 1 {
        return Err(Error::BadDescriptor);
    }
    if fields.0.len() < END {
        return Ok(None);
    }
    let (address, described) = (fields.handle(8), fields.u64(16));
    let header = match kind {
        GET_DATA if size == 0 => Header::GetData { address, size: described },
        PUT_DATA if described == u64::from(size) => Header::PutData { address },
        _ => return Err(Error::BadDescriptor),
    };
    Ok(Some((Frame::new(header, size), END)))
}

#[inline]
fn framing(tag_and_type: [u8; 2], size: u32, order: ByteOrder, out: &mut Vec<u8>) {
    Writer::append(out, FRAMING_LEN, order).bytes(0, &tag_and_type).u32(4, size);
}

fn data(kind: u8, size: u32, address: Handle, described: u64, order: ByteOrder, out: &mut Vec<u8>) {
    let mut f = Writer::append(out, FRAMING_LEN + DESCRIPTOR_LEN, order);
    f.bytes(0, &[DATA_TAG, kind]).u16(2, 1).u32(4, size).handle(8, address).u64(16, described);
}
