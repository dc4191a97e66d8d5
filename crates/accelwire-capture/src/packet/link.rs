//! Takes the link layer's header, and any VLAN tags and MPLS labels, off an IP packet.

use etherparse::{EtherType, SingleVlanSlice};
use pcap_parser::Linktype;

use super::Other;
use crate::file::Record;

/// What some systems call `Linktype::RAW` in their own headers, and so write into files.
const NATIVE_RAW: [Linktype; 2] = [Linktype(12), Linktype(14)];

/// The packet type of a cooked header for what the capturing host itself sends.
const PACKET_OUTGOING: u8 = 4;

pub(super) const MPLS: EtherType = EtherType(0x8847);

/// Whether the capturing host sent it. Only Linux's cooked headers tell, as with `tcpdump -i any`.
pub(crate) fn is_outgoing(record: &Record<'_>) -> bool {
    match Linktype(record.link_type.into()) {
        Linktype::LINUX_SLL => record.bytes.get(1) == Some(&PACKET_OUTGOING),
        Linktype::LINUX_SLL2 => record.bytes.get(10) == Some(&PACKET_OUTGOING),
        _ => false,
    }
}

/// RFC 3032. A bit marks the last label. Nothing says what follows it, so that is taken to be IP.
pub(super) fn behind_labels(bytes: &[u8]) -> Option<&[u8]> {
    let labels = 1 + bytes.as_chunks::<4>().0.iter().position(|label| label[2] & 1 == 1)?;
    Some(&bytes[4 * labels..])
}

#[inline(always)]
pub(super) fn ip_packet<'a>(record: &Record<'a>) -> Result<&'a [u8], Other> {
    match Linktype(record.link_type.into()) {
        Linktype::ETHERNET => in_ethernet(record.bytes),
        Linktype::LINUX_SLL => behind_header(record.bytes, 16, 14),
        Linktype::LINUX_SLL2 => behind_header(record.bytes, 20, 0),
        // The address family's number differs by system, and the IP version tells as much.
        Linktype::NULL | Linktype::LOOP => record.bytes.get(4..).ok_or(Other::Unreadable),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => Ok(record.bytes),
        other if NATIVE_RAW.contains(&other) => Ok(record.bytes),
        _ => Err(Other::UnknownLinkType),
    }
}

#[inline]
pub(super) fn in_ethernet(frame: &[u8]) -> Result<&[u8], Other> {
    behind_header(frame, 14, 12)
}

#[inline]
fn behind_header(bytes: &[u8], header_len: usize, ether_type_at: usize) -> Result<&[u8], Other> {
    let (header, mut rest) = bytes.split_at_checked(header_len).ok_or(Other::Unreadable)?;
    let mut ether_type =
        EtherType(u16::from_be_bytes([header[ether_type_at], header[ether_type_at + 1]]));
    loop {
        match ether_type {
            EtherType::IPV4 | EtherType::IPV6 => return Ok(rest),
            EtherType::VLAN_TAGGED_FRAME
            | EtherType::PROVIDER_BRIDGING
            | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
                let tag = SingleVlanSlice::from_slice(rest).map_err(|_| Other::Unreadable)?;
                (ether_type, rest) = (tag.ether_type(), tag.payload_slice());
            }
            MPLS => return behind_labels(rest).ok_or(Other::Unreadable),
            _ => return Err(Other::Unrelated),
        }
    }
}
