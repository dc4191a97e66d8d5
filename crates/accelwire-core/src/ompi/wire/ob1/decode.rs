//! Reads and checks the headers of an ob1 frame.

use super::*;
use crate::ompi::wire::Error;
use crate::ompi::wire::fields::Fields;

type Decoded = Result<Option<(Frame, usize)>, Error>;

impl Frame {
    /// Reads the frame at the front of `bytes`, and says where its payload starts.
    #[inline]
    pub fn decode(bytes: &[u8], layout: Layout) -> Decoded {
        let Some(transport) = bytes.get(..TRANSPORT_LEN) else { return Ok(None) };
        let (tag, kind) = (transport[0], transport[1]);
        let size = Fields(transport, layout.byte_order).u32(4);
        match kind {
            SEND if (MATCH..=CID).contains(&tag) => decode_ob1(bytes, tag, size, layout),
            SEND => Ok(Some((Self::new(Header::Other { tag }, size), TRANSPORT_LEN))),
            PUT_DATA | GET_DATA => decode_data(Fields(bytes, layout.byte_order), kind, size),
            GOODBYE => Ok(Some((Self::new(Header::Goodbye, 0), TRANSPORT_LEN))),
            _ => Err(Error::UnknownType { kind }),
        }
    }
}

/// A shortcut for the commonest frame: the envelope and the payload of a `Match` that lies whole at
/// the front of `bytes`, and what follows it. For anything else, use [`Frame::decode`].
#[inline]
pub(in crate::ompi) fn whole_match(
    bytes: &[u8],
    layout: Layout,
) -> Option<(Envelope, &[u8], &[u8])> {
    let headers @ [MATCH, SEND, _, _, _, _, _, _, MATCH, ..] =
        bytes.first_chunk::<MATCH_FRAME_LEN>()?
    else {
        return None;
    };
    let size = Fields(headers, layout.byte_order).u32(4);
    let (frame, rest) = bytes[TRANSPORT_LEN..].split_at_checked(size as usize)?;
    let payload = frame.get(layout.header_len(MATCH)?..)?;
    Some((envelope(Fields(&headers[TRANSPORT_LEN..], layout.byte_order)), payload, rest))
}

/// The frame's size leaves out its descriptor.
fn decode_data(fields: Fields<'_>, kind: u8, size: u32) -> Decoded {
    const END: usize = TRANSPORT_LEN + DESCRIPTOR_LEN;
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
fn decode_ob1(bytes: &[u8], tag: u8, size: u32, layout: Layout) -> Decoded {
    let body = &bytes[TRANSPORT_LEN..];
    let (mut kind, mut start) = (tag, 0);
    if tag == CID && size > CID_LEN as u32 {
        let Some(&inner) = body.get(CID_LEN) else { return Ok(None) };
        if !(MATCH..=RGET).contains(&inner) {
            return Err(Error::WrongInnerType { outer: tag, inner });
        }
        (kind, start) = (inner, CID_LEN);
    }
    let end = start + layout.header_len(kind).ok_or(Error::UnknownType { kind })?;
    let payload_len = size.checked_sub(end as u32).ok_or(Error::ShortFrame { kind, size })?;
    let Some(headers) = body.get(..end) else { return Ok(None) };
    if headers[0] != tag {
        return Err(Error::WrongInnerType { outer: tag, inner: headers[0] });
    }
    let header = decode_header(Fields(&headers[start..], layout.byte_order), layout);
    let room = match header {
        Header::Rendezvous { message_len, .. } | Header::Rget { message_len, .. } => message_len,
        Header::Frag { offset, .. } => u64::MAX - offset,
        _ => u64::MAX,
    };
    if u64::from(payload_len) > room {
        return Err(Error::FragmentTooLong);
    }
    let extended = (start > 0).then(|| extended_id(Fields(headers, layout.byte_order)));
    Ok(Some((Frame { header, extended, payload_len }, TRANSPORT_LEN + end)))
}

#[inline]
fn decode_header(f: Fields<'_>, layout: Layout) -> Header {
    let [kind, flags] = f.bytes(0);
    match kind {
        MATCH => Header::Match { envelope: envelope(f) },
        RENDEZVOUS => Header::Rendezvous {
            envelope: envelope(f),
            flags,
            message_len: f.u64(16),
            send: f.handle(24),
        },
        RGET => Header::Rget {
            envelope: envelope(f),
            flags,
            message_len: f.u64(16),
            send: f.handle(24),
            transfer: f.handle(layout.rget_offset()),
            address: f.handle(layout.rget_offset() + 8),
        },
        ACK => Header::Ack {
            flags,
            send: f.handle(8),
            receive: f.handle(16),
            offset: f.u64(24),
            size: f.u64(32),
        },
        FRAG => Header::Frag { offset: f.u64(8), send: f.handle(16), receive: f.handle(24) },
        PUT => Header::Put {
            flags,
            send: f.handle(8),
            transfer: f.handle(16),
            receive: f.handle(24),
            offset: f.u64(32),
            address: f.handle(40),
            size: f.u64(48),
        },
        FIN => Header::Fin { size: f.i64(8), transfer: f.handle(16) },
        _ => Header::Cid { id: extended_id(f) },
    }
}

#[inline]
fn envelope(f: Fields<'_>) -> Envelope {
    Envelope {
        context: Context::from(f.u16(2)),
        source: Rank(f.u32(4)),
        tag: Tag(f.i32(8)),
        sequence: f.u16(12),
    }
}

fn extended_id(f: Fields<'_>) -> ExtendedId {
    ExtendedId {
        base: f.u64(8),
        sub: f.u64(16),
        context: Context::from(f.u16(24)),
        source: Rank(f.u32(28)),
    }
}
