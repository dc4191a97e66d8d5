//! The baseline ancillary profile: SMPTE ST 291 packets, such as captions and time code.
//!
//! A payload is big-endian 32-bit words, filled from the top bit. After its first word it is laid
//! out as in RFC 8331.

use alloc::vec::Vec;

use super::{Error, ProfileVersion, check_units};

pub(super) const WORD_BYTES: usize = 4;

/// The format of an ancillary data stream. Each of its payloads is an [`AncillaryPayload`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiAvmAncillaryDataConfig")]
#[non_exhaustive]
pub struct Ancillary {
    /// The version that it states.
    pub version: ProfileVersion,
}

/// The ancillary packets of one frame or field.
///
/// ```
/// use accelwire_core::cdi::media::{AncillaryPacket, AncillaryPayload, Field};
///
/// let mut captions = AncillaryPacket::new(0x61, 0x01, &[0x96, 0x69, 0x01]);
/// captions.line = 9;
/// let mut bytes = Vec::new();
/// AncillaryPayload { field: Field::Unspecified, packets: vec![captions] }.encode(&mut bytes)?;
///
/// let packet = &AncillaryPayload::decode(&bytes)?.packets[0];
/// assert!(!packet.parity_error && !packet.checksum_error);
/// assert_eq!(packet.data(), Some(vec![0x96, 0x69, 0x01]));
/// # Ok::<(), accelwire_core::cdi::media::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct AncillaryPayload {
    /// The field that they belong to.
    pub field: Field,
    /// Up to 65535 packets.
    pub packets: Vec<AncillaryPacket>,
}

/// Which field of a frame ancillary packets belong to, with its value on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiFieldKind")]
pub enum Field {
    /// The video is progressive, or the sender does not say.
    #[default]
    Unspecified = 0,
    /// The one value that has no meaning. The SDK passes it on, and so do we.
    Invalid = 1,
    /// The first field.
    First = 2,
    /// The second field.
    Second = 3,
}

/// One SMPTE ST 291 packet, and where in the picture it belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiAvmAncillaryDataPacket")]
#[non_exhaustive]
pub struct AncillaryPacket {
    /// Whether it is in the colour-difference channel, not the luma channel.
    pub color_difference: bool,
    /// Its line, in 11 bits. 2047 means any.
    pub line: u16,
    /// Its place in the line, in 12 bits. 4095 means any.
    pub horizontal_offset: u16,
    /// Whether `source_stream` means anything.
    pub source_stream_valid: bool,
    /// Which data stream of a multi-link interface it came from, in 7 bits.
    pub source_stream: u8,
    /// The data identifier.
    pub did: u8,
    /// The secondary data identifier.
    pub sdid: u8,
    /// Up to 255 user data words of 10 bits. Most kinds of packet hold a byte and its parity in
    /// each: see [`data`](Self::data).
    pub words: Vec<u16>,
    /// Whether the DID, SDID or word count arrived with bad parity. Encoding ignores it.
    pub parity_error: bool,
    /// Whether it arrived with a bad checksum. Encoding ignores it.
    pub checksum_error: bool,
}

impl AncillaryPacket {
    /// A packet of these bytes, each with its parity, for anywhere in the luma channel.
    pub fn new(did: u8, sdid: u8, data: &[u8]) -> Self {
        Self {
            color_difference: false,
            line: 2047,
            horizontal_offset: 4095,
            source_stream_valid: false,
            source_stream: 0,
            did,
            sdid,
            words: data.iter().copied().map(with_parity).collect(),
            parity_error: false,
            checksum_error: false,
        }
    }

    /// The byte in each of its words, or `None` if one is not a byte with its parity. Then the
    /// packet is damaged, or of a kind that uses all 10 bits.
    pub fn data(&self) -> Option<Vec<u8>> {
        self.words.iter().map(|&word| has_parity(word).then_some(word as u8)).collect()
    }

    fn read(bits: &mut BitReader<'_>) -> Option<Self> {
        let (color_difference, line) = (bits.take(1)? == 1, bits.take(11)?);
        let (horizontal_offset, source_stream_valid) = (bits.take(12)?, bits.take(1)? == 1);
        let source_stream = bits.take(7)? as u8;
        let header @ [did, sdid, count] = [bits.take(10)?, bits.take(10)?, bits.take(10)?];
        let words = (0..count as u8).map(|_| bits.take(10)).collect::<Option<Vec<_>>>()?;
        let checksum_error = bits.take(10)? != checksum(header, &words);
        bits.position = bits.position.next_multiple_of(32);
        Some(Self {
            color_difference,
            line,
            horizontal_offset,
            source_stream_valid,
            source_stream,
            did: did as u8,
            sdid: sdid as u8,
            words,
            parity_error: !header.into_iter().all(has_parity),
            checksum_error,
        })
    }

    /// Refuses what the SDK would cut down to its bits without a word.
    fn check(&self) -> Result<(), Error> {
        let widest_word = self.words.iter().copied().max().unwrap_or(0);
        check_limit("line", self.line.into(), 2047, "at most 2047")?;
        check_limit("horizontal_offset", self.horizontal_offset.into(), 4095, "at most 4095")?;
        check_limit("source_stream", self.source_stream.into(), 127, "at most 127")?;
        check_limit("the number of words", self.words.len(), 255, "at most 255")?;
        check_limit("a word", widest_word.into(), 1023, "at most 1023")
    }

    fn write(&self, bits: &mut BitWriter<'_>) {
        bits.put(1, self.color_difference.into());
        bits.put(11, self.line);
        bits.put(12, self.horizontal_offset);
        bits.put(1, self.source_stream_valid.into());
        bits.put(7, self.source_stream.into());
        let header = [self.did, self.sdid, self.words.len() as u8].map(with_parity);
        for &word in header.iter().chain(&self.words) {
            bits.put(10, word);
        }
        bits.put(10, checksum(header, &self.words));
        bits.end_word();
    }
}

impl AncillaryPayload {
    /// Unpacks a payload. A packet with bad parity or a bad checksum is given too, and flagged.
    #[doc(alias = "CdiAvmUnpacketizeAncillaryData")]
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        check_units(bytes.len(), WORD_BYTES)?;
        let count = u16::from_be_bytes([bytes[0], bytes[1]]);
        let fields = [Field::Unspecified, Field::Invalid, Field::First, Field::Second];
        let mut bits = BitReader { bytes, position: 32 };
        match (0..count).map(|_| AncillaryPacket::read(&mut bits)).collect() {
            Some(packets) if bits.position / 8 == bytes.len() as u64 => {
                Ok(Self { field: fields[usize::from(bytes[2] >> 6)], packets })
            }
            _ => Err(Error::PacketCount { size: bytes.len(), count }),
        }
    }

    /// Appends the payload with its parity and checksums, or nothing if a value is too wide.
    #[doc(alias = "CdiAvmPacketizeAncillaryData")]
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        check_limit("the number of packets", self.packets.len(), 65535, "at most 65535")?;
        self.packets.iter().try_for_each(AncillaryPacket::check)?;
        let mut bits = BitWriter { out, pending: 0, pending_bits: 0 };
        bits.put(16, self.packets.len() as u16);
        bits.put(2, self.field as u16);
        bits.end_word();
        self.packets.iter().for_each(|packet| packet.write(&mut bits));
        Ok(())
    }
}

fn check_limit(
    key: &'static str,
    value: usize,
    limit: usize,
    expected: &'static str,
) -> Result<(), Error> {
    if value > limit { Err(Error::invalid(key, value, expected)) } else { Ok(()) }
}

/// Sets bit 9 to the inverse of bit 8, as every ST 291 word with a check has it.
fn with_inverse(nine_bits: u16) -> u16 {
    nine_bits | (!nine_bits & 0x100) << 1
}

fn with_parity(byte: u8) -> u16 {
    with_inverse(u16::from(byte) | (byte.count_ones() as u16 & 1) << 8)
}

fn has_parity(word: u16) -> bool {
    word == with_parity(word as u8)
}

fn checksum(header: [u16; 3], words: &[u16]) -> u16 {
    with_inverse(header.iter().chain(words).fold(0, |sum, word| (sum + word) & 0x1ff))
}

struct BitReader<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl BitReader<'_> {
    fn take(&mut self, width: u64) -> Option<u16> {
        let end = self.position + width;
        let bytes = self.bytes.get((self.position / 8) as usize..end.div_ceil(8) as usize)?;
        let joined = bytes.iter().fold(0_u32, |joined, &byte| joined << 8 | u32::from(byte));
        self.position = end;
        Some((joined >> (end.next_multiple_of(8) - end) & ((1 << width) - 1)) as u16)
    }
}

struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Its low `pending_bits` bits do not fill a word yet.
    pending: u64,
    pending_bits: u32,
}

impl BitWriter<'_> {
    fn put(&mut self, width: u32, value: u16) {
        self.pending = self.pending << width | u64::from(value);
        self.pending_bits += width;
        if self.pending_bits >= 32 {
            self.pending_bits -= 32;
            self.out.extend(((self.pending >> self.pending_bits) as u32).to_be_bytes());
        }
    }

    /// Fills the last word with zeros.
    fn end_word(&mut self) {
        self.put((32 - self.pending_bits) % 32, 0);
    }
}
