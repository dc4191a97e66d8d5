//! The sending half: from a payload to its packets.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Config, Error};
use crate::cdi::wire::{Layout, Metadata, Packet, PacketKind, Position};

/// Cuts one connection's payloads into headers and ranges of the caller's buffer. It never sees
/// the bytes, so they can stay in registered memory.
#[derive(Debug)]
pub struct Cutter {
    layout: Layout,
    config: Config,
    /// The prefix and header of the latest packet.
    header: Vec<u8>,
    payloads_started: u16,
    packets_cut: u32,
    unit_bytes: usize,
    /// The next packet's sequence, and what is left of the payload.
    uncut: Option<(u16, Range<usize>)>,
}

impl Cutter {
    /// A cutter whose first payload has number 0.
    pub fn new(layout: Layout, config: Config) -> Self {
        Self {
            layout,
            config,
            header: Vec::new(),
            payloads_started: 0,
            packets_cut: 0,
            unit_bytes: 1,
            uncut: None,
        }
    }

    /// Begins the next payload, of `size` bytes, and abandons what is left of the one before.
    /// A payload that is refused uses no number.
    pub fn start(&mut self, metadata: Metadata, size: usize) -> Result<(), Error> {
        self.start_in_units(metadata, size, 1)
    }

    /// The same, for a payload whose packets must each end on a whole unit, such as a pixel group.
    /// As in the SDK, a unit of 0 or of more than a packet holds is ignored.
    #[doc(alias = "unit_size")]
    pub fn start_in_units(
        &mut self,
        metadata: Metadata,
        size: usize,
        unit_bytes: usize,
    ) -> Result<(), Error> {
        (self.uncut, self.unit_bytes) = (None, unit_bytes);
        let position = Position::First { total_size: size as u32, metadata };
        self.header.resize(self.config.prefix_bytes, 0);
        self.packet(PacketKind::Data, 0, self.payloads_started, position)
            .encode(self.layout, &mut self.header)?;

        let first = self.room(self.header.len()).ok_or(Error::NoRoom)?;
        let later = self.room(self.config.prefix_bytes + Packet::later_header_size(self.layout));
        let limit = (later.ok_or(Error::NoRoom)?.saturating_mul(u16::MAX.into()))
            .saturating_add(first)
            .min(self.config.max_payload_bytes)
            .min(u32::MAX as usize);
        if size > limit {
            return Err(Error::TooLarge { size: size as u64, limit: limit as u64 });
        }
        self.payloads_started = self.payloads_started.wrapping_add(1);
        self.uncut = Some((0, 0..size));
        Ok(())
    }

    /// The next packet: its prefix and header, and the range of the payload that follows them.
    pub fn next_packet(&mut self) -> Option<(&[u8], Range<usize>)> {
        let (sequence, Range { start, end }) = self.uncut.take()?;
        if sequence > 0 {
            let (number, position) =
                (self.payloads_started.wrapping_sub(1), Position::Offset(start as u32));
            self.header.truncate(self.config.prefix_bytes);
            self.packet(PacketKind::DataWithOffset, sequence, number, position)
                .encode_unchecked(self.layout, &mut self.header);
        }
        self.packets_cut = self.packets_cut.wrapping_add(1);
        let cut = start + (end - start).min(self.room(self.header.len())?);
        self.uncut = (cut < end).then(|| (sequence + 1, cut..end));
        Some((&self.header, start..cut))
    }

    /// Whether the latest payload has no more packets.
    pub fn is_done(&self) -> bool {
        self.uncut.is_none()
    }

    /// Cuts no more of the latest payload.
    pub(crate) fn abandon(&mut self) {
        self.uncut = None;
    }

    /// How much of the payload fits after a header.
    fn room(&self, header_size: usize) -> Option<usize> {
        let room = self.config.max_message_bytes.checked_sub(header_size)?;
        Some(if (2..=room).contains(&self.unit_bytes) {
            room - room % self.unit_bytes
        } else {
            room
        })
    }

    fn packet(
        &self,
        kind: PacketKind,
        sequence: u16,
        payload_number: u16,
        position: Position,
    ) -> Packet<'static> {
        Packet { kind, sequence, payload_number, id: self.packets_cut, position, data: &[] }
    }
}
