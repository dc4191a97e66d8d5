//! The ICMP errors with which a router or a firewall turns a TCP segment down (RFC 792, RFC 4443).

use std::fmt;
use std::net::IpAddr;

use etherparse::{IpNumber, LaxIpSlice};

/// An error, and the connection of the segment that it quotes.
pub(crate) struct Icmp {
    /// The segment's sender and receiver.
    pub addresses: [u128; 2],
    pub ports: [u16; 2],
    /// A router may quote too little of the segment to tell.
    pub may_be_syn: bool,
    pub error: IcmpError,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct IcmpError {
    reporter: IpAddr,
    reason: &'static str,
    /// For a packet that was too big: how big it may be.
    pub mtu: Option<u32>,
}

impl Icmp {
    pub(super) fn parse(reporter: IpAddr, bytes: &[u8]) -> Option<Self> {
        let (&[kind, code, _, _, a, b, c, d], quoted) = bytes.split_first_chunk()?;
        let (reason, mtu) = match (reporter.is_ipv4(), kind, code) {
            (true, 3, 4) => ("fragmentation needed", Some(u32::from_be_bytes([0, 0, c, d]))),
            (false, 2, _) => ("packet too big", Some(u32::from_be_bytes([a, b, c, d]))),
            (true, 3, 0 | 6) | (false, 1, 0) => ("network unreachable", None),
            (true, 3, 1 | 7) | (false, 1, 3) => ("host unreachable", None),
            (true, 3, 3) | (false, 1, 4) => ("port unreachable", None),
            (true, 3, 9 | 10 | 13) | (false, 1, 1 | 5 | 6) => ("administratively prohibited", None),
            (true, 3, _) | (false, 1, _) => ("destination unreachable", None),
            (true, 11, _) | (false, 3, _) => ("time exceeded", None),
            _ => return None,
        };
        let (ip, _) = LaxIpSlice::from_slice(quoted).ok()?;
        let &[a, b, c, d] = ip.payload().payload.first_chunk()?;
        (ip.payload_ip_number() == IpNumber::TCP).then(|| Self {
            addresses: super::addresses(&ip),
            ports: [[a, b], [c, d]].map(u16::from_be_bytes),
            may_be_syn: ip.payload().payload.get(13).is_none_or(|flags| flags & 0x12 == 0x02),
            error: IcmpError { reporter, reason, mtu },
        })
    }
}

impl fmt::Display for IcmpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ICMP \"{}\" from {}", self.reason, self.reporter)?;
        self.mtu.map_or(Ok(()), |mtu| write!(f, ", with an MTU of {mtu}"))
    }
}
