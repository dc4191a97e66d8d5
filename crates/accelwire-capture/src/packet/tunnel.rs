//! Opens the tunnels of overlay networks, as on Kubernetes: VXLAN, Geneve, GRE and IP-in-IP.
//! Also ERSPAN, in which a switch sends what it mirrors.

use etherparse::{EtherType, IpNumber, UdpHeader};

use super::link::{MPLS, behind_labels, in_ethernet};

/// IANA's port, and the older one that Linux and Flannel default to.
const VXLAN_PORTS: [u16; 2] = [4789, 8472];
const GENEVE_PORT: u16 = 6081;

/// "Transparent Ethernet bridging": a whole Ethernet frame follows.
const ETHERNET: EtherType = EtherType(0x6558);

/// ERSPAN of types I and II, and of type III.
const ERSPAN: EtherType = EtherType(0x88be);
const ERSPAN_III: EtherType = EtherType(0x22eb);

/// The IP packet that `payload` carries, if `protocol` makes it a tunnel.
pub(super) fn inner_packet(protocol: IpNumber, payload: &[u8]) -> Option<&[u8]> {
    match protocol {
        IpNumber::IPV4 | IpNumber::IPV6 => Some(payload),
        IpNumber::GRE => gre(payload),
        IpNumber::UDP => {
            let (udp, rest) = UdpHeader::from_slice(payload).ok()?;
            if udp.destination_port == GENEVE_PORT { geneve(rest) } else { vxlan(&udp, rest) }
        }
        _ => None,
    }
}

/// RFC 7348. On any other port, the header must have none of the extensions' bits set.
fn vxlan<'a>(udp: &UdpHeader, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let (header, frame) = bytes.split_first_chunk::<8>()?;
    let is_plain = matches!(header, [0x08, 0, 0, 0, _, _, _, 0]);
    (is_plain || VXLAN_PORTS.contains(&udp.destination_port)).then(|| in_ethernet(frame).ok())?
}

/// RFC 8926: version 0, then the length of the options in words.
fn geneve(bytes: &[u8]) -> Option<&[u8]> {
    let &[option_words @ 0..0x40, _, high, low] = bytes.first_chunk()? else { return None };
    carried([high, low], bytes.get(8 + 4 * usize::from(option_words)..)?)
}

/// RFC 2784 and 2890: a checksum, a key and a sequence number each add a word. Version 0 only.
fn gre(bytes: &[u8]) -> Option<&[u8]> {
    let &[flags, 0, high, low] = bytes.first_chunk()? else { return None };
    let rest = bytes.get(4 + 4 * (flags & 0xb0).count_ones() as usize..)?;
    let erspan_len = match EtherType(u16::from_be_bytes([high, low])) {
        // Type I has no sequence number, and no header of its own.
        ERSPAN => {
            if flags & 0x10 == 0 {
                0
            } else {
                8
            }
        }
        // The last bit announces a subheader.
        ERSPAN_III => 12 + 8 * usize::from(rest.get(11)? & 1),
        _ => return carried([high, low], rest),
    };
    in_ethernet(rest.get(erspan_len..)?).ok()
}

fn carried(ether_type: [u8; 2], bytes: &[u8]) -> Option<&[u8]> {
    match EtherType(u16::from_be_bytes(ether_type)) {
        EtherType::IPV4 | EtherType::IPV6 => Some(bytes),
        ETHERNET => in_ethernet(bytes).ok(),
        MPLS => behind_labels(bytes),
        _ => None,
    }
}
