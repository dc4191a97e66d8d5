//! Finds the TCP segment in a captured packet. Checksums are not checked: where the network card
//! computes them, a capture holds wrong ones.

use etherparse::{EtherType, IpNumber, LaxIpSlice, SingleVlanSlice, TcpSlice};
use pcap_parser::Linktype;

use crate::file::Record;

pub(crate) struct Segment<'a> {
    /// The sender's and the receiver's, as IPv6.
    pub addresses: [u128; 2],
    pub ports: [u16; 2],
    sequence: u32,
    pub acknowledged: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub reset: bool,
    pub payload: &'a [u8],
    /// How much payload the snap length cut off.
    pub snapped: u32,
}

impl Segment<'_> {
    /// The sequence number of its first byte, which follows that of a SYN.
    #[inline]
    pub(crate) fn start(&self) -> u32 {
        self.sequence.wrapping_add(self.syn.into())
    }

    /// How much payload it had on the wire.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.payload.len() as u64 + u64::from(self.snapped)
    }
}

pub(crate) enum Skip {
    NotTcp,
    UnknownLinkType,
    Unreadable,
}

const IPV4_MAPPED: u128 = 0xffff << 32;

/// What some systems call `Linktype::RAW` in their own headers, and so write into files.
const NATIVE_RAW: [Linktype; 2] = [Linktype(12), Linktype(14)];

#[inline]
pub(crate) fn segment<'a>(record: &Record<'a>) -> Result<Segment<'a>, Skip> {
    let bytes = ip_packet(record)?;
    let (ip, _) = LaxIpSlice::from_slice(bytes).map_err(|_| Skip::Unreadable)?;
    if ip.payload_ip_number() != IpNumber::TCP {
        return Err(Skip::NotTcp);
    }
    if ip.is_fragmenting_payload() {
        return Err(Skip::Unreadable);
    }
    let tcp = TcpSlice::from_slice(ip.payload().payload).map_err(|_| Skip::Unreadable)?;
    let (addresses, stated_len, header_len) = match &ip {
        LaxIpSlice::Ipv4(ip) => {
            let (header, mapped) =
                (ip.header(), |v4| IPV4_MAPPED | u128::from(u32::from_be_bytes(v4)));
            ([mapped(header.source()), mapped(header.destination())], header.total_len(), 0)
        }
        LaxIpSlice::Ipv6(ip) => {
            let header = ip.header();
            let addresses = [header.source(), header.destination()].map(u128::from_be_bytes);
            (addresses, header.payload_length(), header.header_len())
        }
    };
    let snapped = match usize::from(stated_len) {
        // An offloaded segment may leave its length to the network card.
        0 => record.snapped,
        len => ((header_len + len).saturating_sub(bytes.len()) as u32).min(record.snapped),
    };
    Ok(Segment {
        addresses,
        ports: [tcp.source_port(), tcp.destination_port()],
        sequence: tcp.sequence_number(),
        acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
        syn: tcp.syn(),
        fin: tcp.fin(),
        reset: tcp.rst(),
        payload: tcp.payload(),
        snapped,
    })
}

#[inline]
fn ip_packet<'a>(record: &Record<'a>) -> Result<&'a [u8], Skip> {
    let (header_len, ether_type_at) = match Linktype(record.link_type.into()) {
        Linktype::ETHERNET => (14, 12),
        Linktype::LINUX_SLL => (16, 14),
        Linktype::LINUX_SLL2 => (20, 0),
        // The address family's number differs by system, and the IP version tells as much.
        Linktype::NULL | Linktype::LOOP => return record.bytes.get(4..).ok_or(Skip::Unreadable),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => return Ok(record.bytes),
        other if NATIVE_RAW.contains(&other) => return Ok(record.bytes),
        _ => return Err(Skip::UnknownLinkType),
    };
    let (header, mut rest) = record.bytes.split_at_checked(header_len).ok_or(Skip::Unreadable)?;
    let mut ether_type =
        EtherType(u16::from_be_bytes([header[ether_type_at], header[ether_type_at + 1]]));
    loop {
        match ether_type {
            EtherType::IPV4 | EtherType::IPV6 => return Ok(rest),
            EtherType::VLAN_TAGGED_FRAME
            | EtherType::PROVIDER_BRIDGING
            | EtherType::VLAN_DOUBLE_TAGGED_FRAME => {
                let tag = SingleVlanSlice::from_slice(rest).map_err(|_| Skip::Unreadable)?;
                (ether_type, rest) = (tag.ether_type(), tag.payload_slice());
            }
            _ => return Err(Skip::NotTcp),
        }
    }
}
