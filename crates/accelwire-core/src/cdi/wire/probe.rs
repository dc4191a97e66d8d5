//! The messages that prove that a fabric works.

use alloc::vec::Vec;

use super::{Layout, Metadata, Packet, PacketKind, Position};

/// How many probe messages a transmitter sends. A receiver would take any more for payloads.
pub const PROBE_COUNT: u16 = 1000;

/// The length of a probe message.
pub const PROBE_SIZE: usize = 1024;

/// Old releases put a 16-bit index in front.
const INDEX_SIZE: usize = 2;
pub(crate) const LONGEST_PROBE: usize = PROBE_SIZE + INDEX_SIZE;

/// On EFA the SDK counts the provider's prefix, of up to 176 bytes, within the size.
const SHORTEST_PROBE: usize = PROBE_SIZE - 176;

/// No release's header reaches this far.
const HEADER_ROOM: usize = 64;
const PATTERN: u8 = 0x41;

/// Appends probe message `index`, which counts from 0 up to [`PROBE_COUNT`].
pub fn encode_probe(index: u16, layout: Layout, out: &mut Vec<u8>) {
    let end = out.len() + PROBE_SIZE;
    let position = match index {
        0 => Position::First { total_size: PROBE_SIZE as u32, metadata: Metadata::default() },
        _ => Position::Unstated,
    };
    let (kind, id) = (PacketKind::Probe, index.into());
    Packet { kind, sequence: index, payload_number: 0, id, position, data: &[] }
        .encode_unchecked(layout, out);
    out.extend_from_slice(&[PATTERN; PROBE_SIZE][..end - out.len()]);
}

/// Whether a fabric message, without any provider's prefix, is an intact probe message of any SDK
/// release.
///
/// Ask only until the connection is up: a payload's packet can pass for the oldest form.
pub fn is_probe(message: &[u8]) -> bool {
    // SDK 2.2.0 fills its probe messages in and then sends them with a length of zero.
    if message.is_empty() {
        return true;
    }
    (SHORTEST_PROBE..=LONGEST_PROBE).contains(&message.len())
        && [message[0], message[INDEX_SIZE]].contains(&(PacketKind::Probe as u8))
        && message[HEADER_ROOM..] == [PATTERN; LONGEST_PROBE][HEADER_ROOM..message.len()]
}
