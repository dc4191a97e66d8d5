//! Writes ob1's headers, for any transport to carry.

use super::*;
use crate::ompi::wire::fields::Writer;

/// One header as bytes. The first is its type, which transports repeat as their tag.
pub(in crate::ompi) struct Encoded {
    bytes: [u8; 56],
    len: usize,
}

impl Encoded {
    /// `None` for the frames that belong to TCP, and have no ob1 header.
    #[inline]
    pub(in crate::ompi) fn new(fields: Header, layout: Layout) -> Option<Self> {
        let kind = match fields {
            Header::Match { .. } => MATCH,
            Header::Rendezvous { .. } => RENDEZVOUS,
            Header::Rget { .. } => RGET,
            Header::Ack { .. } => ACK,
            Header::Frag { .. } => FRAG,
            Header::Put { .. } => PUT,
            Header::Fin { .. } => FIN,
            Header::Cid { .. } => CID,
            Header::PutData { .. } | Header::GetData { .. } => return None,
            Header::Goodbye | Header::Other { .. } => return None,
        };
        let mut bytes = [0; 56];
        header(Writer(&mut bytes, layout.byte_order).bytes(0, &[kind]), fields, layout);
        Some(Self { bytes, len: layout.header_len(kind)? })
    }

    #[inline]
    pub(in crate::ompi) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// A shortcut for the commonest header. It takes the first [`Layout::match_len`] of these bytes.
#[inline]
pub(in crate::ompi) fn match_header(e: Envelope, layout: Layout) -> [u8; MATCH_LEN + 2] {
    let mut bytes = [0; MATCH_LEN + 2];
    envelope(Writer(&mut bytes, layout.byte_order).bytes(0, &[MATCH]), e);
    bytes
}

#[inline]
fn header(f: &mut Writer<'_>, header: Header, layout: Layout) {
    match header {
        Header::Match { envelope: e } => envelope(f, e),
        Header::Rendezvous { envelope: e, flags, message_len, send } => {
            envelope(f.bytes(1, &[flags]).u64(16, message_len).handle(24, send), e);
        }
        Header::Rget { envelope: e, flags, message_len, send, transfer, address } => {
            envelope(f.bytes(1, &[flags]).u64(16, message_len).handle(24, send), e);
            f.handle(layout.rget_offset(), transfer).handle(layout.rget_offset() + 8, address);
        }
        Header::Ack { flags, send, receive, offset, size } => {
            f.bytes(1, &[flags]).handle(8, send).handle(16, receive).u64(24, offset).u64(32, size);
        }
        Header::Frag { offset, send, receive } => {
            f.u64(8, offset).handle(16, send).handle(24, receive);
        }
        Header::Put { flags, send, transfer, receive, offset, address, size } => {
            f.bytes(1, &[flags]).handle(8, send).handle(16, transfer).handle(24, receive);
            f.u64(32, offset).handle(40, address).u64(48, size);
        }
        Header::Fin { size, transfer } => _ = f.i64(8, size).handle(16, transfer),
        Header::Cid { id } => extended_id(f, id),
        _ => {}
    }
}

#[inline(always)]
fn envelope(f: &mut Writer<'_>, e: Envelope) {
    f.u16(2, e.context.id()).u32(4, e.source.0).i32(8, e.tag.0).u16(12, e.sequence);
}

fn extended_id(f: &mut Writer<'_>, id: ExtendedId) {
    f.u64(8, id.base).u64(16, id.sub).u16(24, id.context.id()).u32(28, id.source.0);
}
