//! Writes the headers of an ob1 frame.

use alloc::vec::Vec;

use super::*;
use crate::ompi::wire::fields::Writer;

/// The tag of the transport's own data frames.
const TRANSPORT_TAG: u8 = 0x20;

impl Frame {
    /// Appends the headers to `out`. The caller then appends the payload.
    #[inline]
    pub fn encode(&self, layout: Layout, out: &mut Vec<u8>) {
        let (order, size) = (layout.byte_order, self.payload_len);
        let kind = match self.header {
            Header::Match { .. } => MATCH,
            Header::Rendezvous { .. } => RENDEZVOUS,
            Header::Rget { .. } => RGET,
            Header::Ack { .. } => ACK,
            Header::Frag { .. } => FRAG,
            Header::Put { .. } => PUT,
            Header::Fin { .. } => FIN,
            Header::Cid { .. } => CID,
            Header::PutData { address } => {
                return data([TRANSPORT_TAG, PUT_DATA], size, address, size.into(), order, out);
            }
            Header::GetData { address, size } => {
                return data([TRANSPORT_TAG, GET_DATA], 0, address, size, order, out);
            }
            Header::Goodbye => return transport([0, GOODBYE], 0, order, out),
            Header::Other { tag } => return transport([tag, SEND], size, order, out),
        };
        let len = layout.header_len(kind).expect("each of those types has a header");
        let size = size.wrapping_add(len as u32);
        match self.extended {
            None => transport([kind, SEND], size, order, out),
            Some(id) => {
                transport([CID, SEND], size.wrapping_add(CID_LEN as u32), order, out);
                extended_id(Writer::append(out, CID_LEN, order).bytes(0, &[CID]), id);
            }
        }
        header(Writer::append(out, len, order).bytes(0, &[kind]), self.header, layout);
    }
}

/// A shortcut for the commonest frame: what [`Frame::encode`] appends for a `Match`.
#[inline]
pub(in crate::ompi) fn match_headers(
    e: Envelope,
    payload_len: u32,
    layout: Layout,
    out: &mut Vec<u8>,
) {
    let size =
        payload_len + (MATCH_FRAME_LEN - TRANSPORT_LEN) as u32 + 2 * u32::from(layout.padded);
    let mut headers = [0; MATCH_FRAME_LEN];
    Writer(&mut headers, layout.byte_order).bytes(0, &[MATCH, SEND]).u32(4, size);
    envelope(Writer(&mut headers[TRANSPORT_LEN..], layout.byte_order).bytes(0, &[MATCH]), e);
    out.extend_from_slice(&headers);
    if layout.padded {
        out.extend_from_slice(&[0; 2]);
    }
}

#[inline]
fn transport(tag_and_type: [u8; 2], size: u32, order: ByteOrder, out: &mut Vec<u8>) {
    Writer::append(out, TRANSPORT_LEN, order).bytes(0, &tag_and_type).u32(4, size);
}

fn data(
    tag_and_type: [u8; 2],
    size: u32,
    address: Handle,
    described: u64,
    order: ByteOrder,
    out: &mut Vec<u8>,
) {
    let mut f = Writer::append(out, TRANSPORT_LEN + DESCRIPTOR_LEN, order);
    f.bytes(0, &tag_and_type).u16(2, 1).u32(4, size).handle(8, address).u64(16, described);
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
        // These belong to the transport, and have no ob1 header.
        Header::PutData { .. } | Header::GetData { .. } => {}
        Header::Goodbye | Header::Other { .. } => {}
    }
}

#[inline]
fn envelope(f: &mut Writer<'_>, e: Envelope) {
    f.u16(2, e.context.id()).u32(4, e.source.0).i32(8, e.tag.0).u16(12, e.sequence);
}

fn extended_id(f: &mut Writer<'_>, id: ExtendedId) {
    f.u64(8, id.base).u64(16, id.sub).u16(24, id.context.id()).u32(28, id.source.0);
}
