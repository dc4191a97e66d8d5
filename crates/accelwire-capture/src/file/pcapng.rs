//! Reads pcapng, the file format of blocks, which Wireshark and dumpcap write.

use accelwire_core::Time;
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{
    BOM_MAGIC, Block, EPB_MAGIC, IDB_MAGIC, ISB_MAGIC, InterfaceDescriptionBlock, OptionCode,
    PcapNGOption, SHB_MAGIC, SPB_MAGIC, parse_block_be, parse_block_le,
};

use super::{Parsed, Record, Remarks, Stop};

/// Each section has its own byte order and interfaces.
pub(super) struct Section {
    big_endian: bool,
    interfaces: Vec<Interface>,
    /// A simple packet block has no time of its own.
    last_time: Time,
}

struct Interface {
    link_type: u16,
    snap_len: u32,
    ticks_per_second: u128,
    offset_seconds: i64,
    reported_drops: u64,
}

/// A block's type, and its length before and after its body.
const FRAMING_LEN: usize = 12;

/// The type of the packet block that the enhanced one has replaced.
const OBSOLETE_PACKET: u32 = 2;

#[inline]
pub(super) fn is_magic(bytes: [u8; 4]) -> bool {
    u32::from_le_bytes(bytes) == SHB_MAGIC
}

impl Section {
    pub(super) fn parse(bytes: &[u8]) -> Result<(usize, Self), Stop> {
        let order = bytes.get(8..FRAMING_LEN).ok_or(Stop::Needs(FRAMING_LEN as u64))?;
        let big_endian = order == BOM_MAGIC.to_be_bytes();
        if !big_endian && order != BOM_MAGIC.to_le_bytes() {
            return Err(Stop::Damaged);
        }
        let section = Self { big_endian, interfaces: Vec::new(), last_time: Time(0) };
        Ok((section.frame(bytes)?.1.len(), section))
    }

    pub(super) fn block<'a>(&mut self, bytes: &'a [u8], remarks: &mut Remarks) -> Parsed<'a> {
        let (kind, bytes) = self.frame(bytes)?;
        if kind == OBSOLETE_PACKET {
            return Ok((bytes.len(), Some(self.obsolete_packet(bytes).ok_or(Stop::Damaged)?)));
        }
        if !matches!(kind, EPB_MAGIC | SPB_MAGIC | IDB_MAGIC | ISB_MAGIC) {
            return Ok((bytes.len(), None));
        }
        let parsed = if self.big_endian { parse_block_be(bytes) } else { parse_block_le(bytes) };
        let (interface, data, wire_len) = match parsed.map_err(|_| Stop::Damaged)?.1 {
            Block::EnhancedPacket(packet) => {
                let interface = self.interfaces.get(packet.if_id as usize).ok_or(Stop::Damaged)?;
                self.last_time = interface.time(packet.ts_high, packet.ts_low);
                (interface, &packet.data[..packet.packet_data().len()], packet.origlen)
            }
            Block::SimplePacket(packet) => {
                remarks.has_untimed_packets = true;
                let interface = self.interfaces.first().ok_or(Stop::Damaged)?;
                let len = packet.packet_data().len().min(interface.snap_len as usize);
                (interface, &packet.data[..len], packet.origlen)
            }
            Block::InterfaceDescription(description) => {
                self.interfaces.push(self.interface(&description));
                return Ok((bytes.len(), None));
            }
            Block::InterfaceStatistics(counts) => {
                let count = |code| self.option(&counts.options, code).unwrap_or(0);
                let total =
                    count(OptionCode::IsbIfDrop).saturating_add(count(OptionCode::IsbOsDrop));
                if let Some(interface) = self.interfaces.get_mut(counts.if_id as usize) {
                    // Each block counts from the start of the capture.
                    let new = total.saturating_sub(interface.reported_drops);
                    interface.reported_drops += new;
                    let watched_until = interface.time(counts.ts_high, counts.ts_low);
                    remarks.add(Remarks {
                        dropped_packets: new,
                        watched_until,
                        ..Remarks::default()
                    });
                }
                return Ok((bytes.len(), None));
            }
            _ => return Ok((bytes.len(), None)),
        };
        Ok((
            bytes.len(),
            (!data.is_empty()).then(|| interface.record(self.last_time, data, wire_len)),
        ))
    }

    /// The parser does not know this block. It is an enhanced one whose interface has only 16 bits.
    fn obsolete_packet<'a>(&mut self, block: &'a [u8]) -> Option<Record<'a>> {
        let word = if self.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let (header, rest) = block[..block.len() - 4].split_at_checked(28)?;
        let &[_, _, interface, high, low, stored_len, wire_len] = header.as_chunks().0 else {
            return None;
        };
        let interface =
            if self.big_endian { word(interface) >> 16 } else { word(interface) & 0xffff };
        let interface = self.interfaces.get(interface as usize)?;
        self.last_time = interface.time(word(high), word(low));
        Some(interface.record(
            self.last_time,
            rest.get(..word(stored_len) as usize)?,
            word(wire_len),
        ))
    }

    /// The type and bytes of the first block. The parser alone cannot tell a block that is still
    /// arriving from a whole one with a wrong length inside it.
    fn frame<'a>(&self, bytes: &'a [u8]) -> Result<(u32, &'a [u8]), Stop> {
        let word = if self.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [kind, len, ..] = *bytes.as_chunks().0 else { return Err(Stop::Needs(8)) };
        let block = bytes.get(..word(len) as usize).ok_or(Stop::Needs(word(len).into()))?;
        if block.len() < FRAMING_LEN || !block.ends_with(&len) {
            return Err(Stop::Damaged);
        }
        Ok((word(kind), block))
    }

    /// The parser's own accessors know neither binary resolutions nor big-endian options.
    fn interface(&self, description: &InterfaceDescriptionBlock<'_>) -> Interface {
        let base: u128 = if description.if_tsresol & 0x80 == 0 { 10 } else { 2 };
        let offset = self.option(&description.options, OptionCode::IfTsoffset);
        Interface {
            link_type: description.linktype.0 as u16,
            snap_len: if description.snaplen == 0 { u32::MAX } else { description.snaplen },
            ticks_per_second: base.saturating_pow(u32::from(description.if_tsresol & 0x7f)),
            offset_seconds: offset.unwrap_or(0).cast_signed(),
            reported_drops: 0,
        }
    }

    fn option(&self, options: &[PcapNGOption<'_>], code: OptionCode) -> Option<u64> {
        let value = options.iter().find(|option| option.code == code)?.as_u64_le().ok()?;
        Some(if self.big_endian { value.swap_bytes() } else { value })
    }
}

impl Interface {
    fn record<'a>(&self, time: Time, bytes: &'a [u8], wire_len: u32) -> Record<'a> {
        let snapped = wire_len.saturating_sub(bytes.len() as u32);
        Record { time, link_type: self.link_type, bytes, snapped, file: 0 }
    }

    fn time(&self, high: u32, low: u32) -> Time {
        const SECOND: u128 = 1_000_000_000;
        let ticks = u128::from(high) << 32 | u128::from(low);
        let offset = i128::from(self.offset_seconds) * SECOND.cast_signed();
        let time = (ticks * SECOND / self.ticks_per_second).saturating_add_signed(offset);
        Time(time.try_into().unwrap_or(u64::MAX))
    }
}
