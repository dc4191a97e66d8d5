//! Reads and checks ob1's headers, whichever transport has carried them.

use super::*;
use crate::ompi::wire::Error;
use crate::ompi::wire::fields::Fields;

/// A frame and where its payload starts, or `None` while more bytes are needed.
pub(in crate::ompi) type Decoded = Result<Option<(Frame, usize)>, Error>;

/// A shortcut for the commonest fragment: if `body` starts with a `Match`, its envelope and the rest.
#[inline]
pub(in crate::ompi) fn split_match(body: &[u8], layout: Layout) -> Option<(Envelope, &[u8])> {
    let header @ [MATCH, ..] = body.first_chunk::<MATCH_LEN>()? else { return None };
    Some((envelope(Fields(header, layout.byte_order)), body.get(layout.match_len()..)?))
}

/// Reads the headers at the front of `body`, to which its transport gives `tag` and `size`.
#[inline]
pub(in crate::ompi) fn decode_fragment(body: &[u8], tag: u8, size: u32, layout: Layout) -> Decoded {
    if !(MATCH..=CID).contains(&tag) {
        return Ok(Some((Frame::new(Header::Other { tag }, size), 0)));
    }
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
    Ok(Some((Frame { header, extended, payload_len }, end)))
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

#[inline(always)]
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
