//! Finds the TCP segment or the ICMP error in a captured packet, inside any tunnels.
//!
//! Checksums are not checked: where the network card computes them, a capture holds wrong ones.

mod icmp;
mod link;
mod tunnel;

use etherparse::{IpNumber, LaxIpSlice, TcpHeader, TcpSlice};

pub(crate) use icmp::{Icmp, IcmpError};
pub(crate) use link::is_outgoing;

use crate::file::Record;

/// Real networks nest two at most. The limit bounds the work for one packet.
const MOST_TUNNELS: usize = 8;

const IPV4_MAPPED: u128 = 0xffff << 32;

pub(crate) struct Segment<'a> {
    /// The sender's and the receiver's, as IPv6.
    pub addresses: [u128; 2],
    pub ports: [u16; 2],
    sequence: u32,
    pub acknowledged: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub reset: bool,
    pub is_window_zero: bool,
    pub options: &'a [u8],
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

/// What a packet is, if it is no TCP segment.
pub(crate) enum Other {
    /// An error about a TCP segment.
    Icmp(Box<Icmp>),
    Unrelated,
    UnknownLinkType,
    Unreadable,
}

#[inline(always)]
pub(crate) fn segment<'a>(record: &Record<'a>) -> Result<Segment<'a>, Other> {
    let bytes = link::ip_packet(record)?;
    match plain_ipv4(bytes) {
        Some(segment) => Ok(segment),
        None => any_ip(bytes, record.snapped),
    }
}

/// Nearly every packet: a whole TCP segment behind an IPv4 header without options (RFC 791, 9293).
#[inline(always)]
fn plain_ipv4(bytes: &[u8]) -> Option<Segment<'_>> {
    let headers: &[u8; 40] = bytes.first_chunk()?;
    let half = |at: usize| u16::from_be_bytes([headers[at], headers[at + 1]]);
    let word = |at: usize| u32::from(half(at)) << 16 | u32::from(half(at + 2));
    let is_fragment = half(6) & 0x3fff != 0;
    if headers[0] != 0x45 || IpNumber(headers[9]) != IpNumber::TCP || is_fragment {
        return None;
    }
    let options_len = usize::from(headers[32] >> 4).checked_sub(5)? * 4;
    let (options, payload) = bytes.get(40..half(2).into())?.split_at_checked(options_len)?;
    let [fin, syn, reset, has_ack] = [0x01, 0x02, 0x04, 0x10].map(|flag| headers[33] & flag != 0);
    Some(Segment {
        addresses: [IPV4_MAPPED | u128::from(word(12)), IPV4_MAPPED | u128::from(word(16))],
        ports: [half(20), half(22)],
        sequence: word(24),
        acknowledged: has_ack.then(|| word(28)),
        syn,
        fin,
        reset,
        is_window_zero: half(34) == 0,
        options,
        payload,
        snapped: 0,
    })
}

fn any_ip(mut bytes: &[u8], snapped: u32) -> Result<Segment<'_>, Other> {
    for _ in 0..=MOST_TUNNELS {
        let (ip, _) = LaxIpSlice::from_slice(bytes).map_err(|_| Other::Unreadable)?;
        let (protocol, payload) = (ip.payload_ip_number(), ip.payload().payload);
        bytes = match protocol {
            IpNumber::TCP if ip.is_fragmenting_payload() => return Err(Other::Unreadable),
            IpNumber::TCP => return tcp(&ip, bytes.len(), snapped),
            _ if ip.is_fragmenting_payload() => return Err(Other::Unrelated),
            IpNumber::ICMP | IpNumber::IPV6_ICMP => {
                let icmp = Icmp::parse(ip.source_addr(), payload);
                return Err(icmp.map_or(Other::Unrelated, |icmp| Other::Icmp(Box::new(icmp))));
            }
            _ => tunnel::inner_packet(protocol, payload).ok_or(Other::Unrelated)?,
        };
    }
    Err(Other::Unreadable)
}

/// `stored` bytes of the IP packet are in the file, and the record lacks `snapped`.
#[inline]
fn tcp<'a>(ip: &LaxIpSlice<'a>, stored: usize, snapped: u32) -> Result<Segment<'a>, Other> {
    let tcp = TcpSlice::from_slice(ip.payload().payload).map_err(|_| Other::Unreadable)?;
    let (stated_len, header_len) = match ip {
        LaxIpSlice::Ipv4(ip) => (ip.header().total_len(), 0),
        LaxIpSlice::Ipv6(ip) => (ip.header().payload_length(), ip.header().header_len()),
    };
    let snapped = match usize::from(stated_len) {
        // An offloaded segment may leave its length to the network card.
        0 => snapped,
        len => ((header_len + len).saturating_sub(stored) as u32).min(snapped),
    };
    Ok(Segment {
        addresses: addresses(ip),
        ports: [tcp.source_port(), tcp.destination_port()],
        sequence: tcp.sequence_number(),
        acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
        syn: tcp.syn(),
        fin: tcp.fin(),
        reset: tcp.rst(),
        is_window_zero: tcp.window_size() == 0,
        options: &tcp.header_slice()[TcpHeader::MIN_LEN..],
        payload: tcp.payload(),
        snapped,
    })
}

#[inline]
fn addresses(ip: &LaxIpSlice<'_>) -> [u128; 2] {
    match ip {
        LaxIpSlice::Ipv4(ip) => {
            let mapped = |v4| IPV4_MAPPED | u128::from(u32::from_be_bytes(v4));
            [mapped(ip.header().source()), mapped(ip.header().destination())]
        }
        LaxIpSlice::Ipv6(ip) => {
            [ip.header().source(), ip.header().destination()].map(u128::from_be_bytes)
        }
    }
}
