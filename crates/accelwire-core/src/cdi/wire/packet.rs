//! Data packets: the pieces of a payload.

use alloc::vec::Vec;

use super::{Error, Layout, check_length};
use crate::support::{Len, Reader};

/// One piece of a payload. Packets do not name their layout; it follows from the agreed version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Packet<'a> {
    /// What it is for.
    pub kind: PacketKind,
    /// Counts a payload's packets from 0.
    pub sequence: u16,
    /// Counts payloads from 0 after each handshake. Layout 1 keeps the low 8 bits.
    pub payload_number: u16,
    /// Counts packets across payloads. Layout 1 has no such field and gives 0.
    pub id: u32,
    /// Where `data` belongs. It has to agree with `kind` and `sequence`.
    pub position: Position,
    /// The payload's bytes.
    pub data: &'a [u8],
}

/// A packet's type, with its value on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum PacketKind {
    /// Payload bytes with no offset. The SDK sends a payload's first packet like this.
    Data = 0,
    /// Payload bytes and their offset.
    DataWithOffset = 1,
    /// A probe message.
    Probe = 2,
    /// The SDK defines it and never sends it.
    KeepAlive = 3,
}

/// The part of a packet's header that depends on its kind and sequence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Position {
    /// At the start: every packet with sequence 0.
    First {
        /// The length of the whole payload.
        total_size: u32,
        /// What travels with it.
        metadata: Metadata,
    },
    /// At this offset: a later packet of kind [`PacketKind::DataWithOffset`].
    Offset(u32),
    /// Not stated: any other packet.
    Unstated,
}

/// What travels with a payload besides its bytes. The protocol acts on none of it.
#[derive(Clone, derive_more::Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Metadata {
    /// The application's own value.
    pub user_data: u64,
    /// When the payload originated, in PTP seconds.
    pub ptp_seconds: u32,
    /// The nanoseconds of that time.
    pub ptp_nanoseconds: u32,
    /// How long delivery may take, in microseconds. The SDK counts slower payloads as late.
    pub max_latency_us: u64,
    /// When sending began, in microseconds since 1970. A transmitter fills it in if it is 0.
    /// Layout 1 has no such field and gives 0.
    pub tx_start_us: u64,
    /// Empty on a RAW connection, and an encoded [`Avm`](super::Avm) on an AVM connection.
    #[debug("{:?}", Len(extra))]
    pub extra: Vec<u8>,
}

impl<'a> Packet<'a> {
    /// Reads one whole fabric message, without any provider's prefix.
    pub fn decode(bytes: &'a [u8], layout: Layout) -> Result<Self, Error> {
        let mut fields = Reader::little_endian(bytes);
        let kind = PacketKind::decode(fields.u8()?)?;
        let sequence = fields.u16()?;
        let (payload_number, id) = match layout {
            Layout::V1 => (fields.u8()?.into(), 0),
            Layout::V2 => (fields.u16()?, fields.u32()?),
        };
        let position = if sequence == 0 {
            let total_size = fields.u32()?;
            Position::First { total_size, metadata: Metadata::decode(&mut fields, layout)? }
        } else if kind == PacketKind::DataWithOffset {
            Position::Offset(fields.u32()?)
        } else {
            Position::Unstated
        };
        Ok(Self { kind, sequence, payload_number, id, position, data: fields.rest() })
    }

    /// Appends the packet, or nothing if its extra data is too long.
    pub fn encode(&self, layout: Layout, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Position::First { metadata, .. } = &self.position {
            Metadata::check_extra(metadata.extra.len())?;
        }
        self.encode_unchecked(layout, out);
        Ok(())
    }

    /// For packets that are known to have no extra data.
    pub(crate) fn encode_unchecked(&self, layout: Layout, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        out.extend(self.sequence.to_le_bytes());
        match layout {
            Layout::V1 => out.push(self.payload_number as u8),
            Layout::V2 => {
                out.extend(self.payload_number.to_le_bytes());
                out.extend(self.id.to_le_bytes());
            }
        }
        match &self.position {
            Position::First { total_size, metadata } => {
                out.extend(total_size.to_le_bytes());
                metadata.encode(layout, out);
            }
            Position::Offset(offset) => out.extend(offset.to_le_bytes()),
            Position::Unstated => {}
        }
        out.extend_from_slice(self.data);
    }

    /// The length of the header of a packet at a [`Position::Offset`].
    pub(crate) fn later_header_size(layout: Layout) -> usize {
        match layout {
            Layout::V1 => 8,
            Layout::V2 => 13,
        }
    }
}

impl PacketKind {
    fn decode(value: u8) -> Result<Self, Error> {
        [Self::Data, Self::DataWithOffset, Self::Probe, Self::KeepAlive]
            .into_iter()
            .find(|&kind| kind as u8 == value)
            .ok_or(Error::Unknown { field: "packet type", value: value.into() })
    }
}

impl Metadata {
    /// The SDK copies extra data, unchecked, into an array of the size of an AVM configuration.
    fn check_extra(length: usize) -> Result<(), Error> {
        check_length("extra data", length, super::avm::LONG_SIZE)
    }

    fn decode(fields: &mut Reader<'_>, layout: Layout) -> Result<Self, Error> {
        let max_latency_us = fields.u64()?;
        let (ptp_seconds, ptp_nanoseconds) = (fields.u32()?, fields.u32()?);
        let user_data = fields.u64()?;
        let extra_size = fields.u16()?.into();
        let tx_start_us = if layout == Layout::V2 { fields.u64()? } else { 0 };
        Self::check_extra(extra_size)?;
        let extra = fields.bytes(extra_size)?.to_vec();
        Ok(Self { user_data, ptp_seconds, ptp_nanoseconds, max_latency_us, tx_start_us, extra })
    }

    fn encode(&self, layout: Layout, out: &mut Vec<u8>) {
        out.extend(self.max_latency_us.to_le_bytes());
        out.extend(self.ptp_seconds.to_le_bytes());
        out.extend(self.ptp_nanoseconds.to_le_bytes());
        out.extend(self.user_data.to_le_bytes());
        out.extend((self.extra.len() as u16).to_le_bytes());
        if layout == Layout::V2 {
            out.extend(self.tx_start_us.to_le_bytes());
        }
        out.extend_from_slice(&self.extra);
    }
}
