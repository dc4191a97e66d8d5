//! Reads pcap, the classic file format, which tcpdump writes.

use accelwire_core::Time;
use pcap_parser::nom::{Err, Needed};
use pcap_parser::{
    parse_pcap_frame, parse_pcap_frame_be, parse_pcap_frame_modified, parse_pcap_header,
};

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

    #[inline]
    pub(super) fn record<'a>(&mut self, bytes: &'a [u8]) -> Parsed<'a> {
        let parsed = match (self.big_endian, self.modified) {
            (true, _) => parse_pcap_frame_be(bytes),
            (false, true) => parse_pcap_frame_modified(bytes),
            (false, false) => parse_pcap_frame(bytes),
        };
        let (rest, frame) = parsed.map_err(|error| stop(&error, bytes))?;
        let fraction = u64::from(frame.ts_usec) * self.nanoseconds_per_tick;
        // The format has no checksum. These catch the zeros after a crash, and most other damage.
        let len = bytes.len() - rest.len();
        let is_blank = frame.caplen == 0 && frame.ts_sec == 0;
        if std::mem::replace(&mut self.was_blank, is_blank) && is_blank {
            return Err(Stop::DamagedSince(len as u64));
        }
        if fraction > 1_000_000_000 {
            return Err(Stop::Damaged);
        }
        if frame.caplen == 0 {
            return Ok((len, None));
        }
        let record = Record {
            time: Time(u64::from(frame.ts_sec) * 1_000_000_000 + fraction),
            link_type: self.link_type,
            bytes: frame.data,
            snapped: frame.origlen.saturating_sub(frame.caplen),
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
