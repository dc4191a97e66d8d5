//! Reads pcap, the classic file format, which tcpdump writes.

use accelwire_core::Time;
use pcap_parser::nom::{Err, Needed};
use pcap_parser::parse_pcap_header;

use super::{Parsed, Record, Stop};

pub(super) struct File {
    big_endian: bool,
    /// Records have 8 more bytes, as from some routers and old Linux patches.
    modified: bool,
    nanoseconds_per_tick: u64,
    link_type: u16,
    /// Whether the last record was all zeros.
    was_blank: bool,
}

#[inline]
pub(super) fn is_magic(bytes: [u8; 4]) -> bool {
    let magic = u32::from_le_bytes(bytes);
    matches!(magic, 0xa1b2_c3d4 | 0xa1b2_3c4d | 0xa1b2_cd34 | 0xd4c3_b2a1 | 0x4d3c_b2a1)
}

impl File {
    pub(super) fn parse(bytes: &[u8]) -> Result<(usize, Self), Stop> {
        let (_, header) = parse_pcap_header(bytes).map_err(|error| stop(&error, bytes))?;
        let file = Self {
            big_endian: header.is_bigendian(),
            modified: header.is_modified_format(),
            nanoseconds_per_tick: if header.is_nanosecond_precision() { 1 } else { 1000 },
            // The upper bits tell of frame checksums, which the IP length leaves out anyway.
            link_type: header.network.0 as u16,
            was_blank: false,
        };
        Ok((header.size(), file))
    }

    #[inline(always)]
    pub(super) fn record<'a>(&mut self, bytes: &'a [u8]) -> Parsed<'a> {
        let header_len = if self.modified && !self.big_endian { 24 } else { 16 };
        let header: &[u8; 16] = bytes.first_chunk().ok_or(Stop::Needs(header_len as u64))?;
        let word = |at: usize| {
            let word =
                u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
            if self.big_endian { word.swap_bytes() } else { word }
        };
        let (seconds, ticks, stored, on_wire) = (word(0), word(4), word(8), word(12));
        let needs = Stop::Needs(header_len as u64 + u64::from(stored));
        let packet =
            bytes.get(header_len..).and_then(|rest| rest.get(..stored as usize)).ok_or(needs)?;
        let fraction = u64::from(ticks) * self.nanoseconds_per_tick;
        // The format has no checksum. These catch the zeros after a crash, and most other damage.
        let len = header_len + packet.len();
        let is_blank = stored == 0 && seconds == 0;
        if std::mem::replace(&mut self.was_blank, is_blank) && is_blank {
            return Err(Stop::DamagedSince(len as u64));
        }
        if fraction > 1_000_000_000 {
            return Err(Stop::Damaged);
        }
        if stored == 0 {
            return Ok((len, None));
        }
        let record = Record {
            time: Time(u64::from(seconds) * 1_000_000_000 + fraction),
            link_type: self.link_type,
            bytes: packet,
            snapped: on_wire.saturating_sub(stored),
            file: 0,
        };
        Ok((len, Some(record)))
    }
}

fn stop<E>(error: &Err<E>, bytes: &[u8]) -> Stop {
    match error {
        Err::Incomplete(Needed::Size(more)) => Stop::Needs(bytes.len() as u64 + more.get() as u64),
        _ => Stop::Damaged,
    }
}
