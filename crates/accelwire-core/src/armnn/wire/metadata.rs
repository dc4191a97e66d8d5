//! Stream metadata: the first packet that a device sends.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::cursor::{Fields, Writer};
use super::{ByteOrder, Error, Kind};

const MAGIC: u32 = 0x4549_5434;

/// In the order in which Arm NN lists them.
const KNOWN_PACKETS: [Kind; 13] = [
    Kind::METADATA,
    Kind::ACKNOWLEDGE,
    Kind::DIRECTORY,
    Kind::REQUEST_DIRECTORY,
    Kind::SELECTION,
    Kind::JOB_SELECTION,
    Kind::ACTIVATE_TIMELINE,
    Kind::DEACTIVATE_TIMELINE,
    Kind::CAPTURE,
    Kind::CAPTURE_BEFORE_JOB,
    Kind::CAPTURE_AFTER_JOB,
    Kind::TIMELINE_DIRECTORY,
    Kind::TIMELINE,
];

impl ByteOrder {
    /// The order of a device's stream, from its first bytes. `None` if it is another protocol.
    pub fn detect(start: &[u8; 12]) -> Option<ByteOrder> {
        [Self::Little, Self::Big]
            .into_iter()
            .find(|order| start[..4] == [0; 4] && order.read_u32(&start[8..]) == MAGIC)
    }
}

/// A version as one word: 10 bits of major, 10 of minor and 12 of patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Version(pub u32);

impl Version {
    /// 1.0.0, the only version that Arm NN has sent.
    pub const V1: Version = Version(1 << 22);

    /// Versions with another major number are incompatible.
    pub const fn major(self) -> u32 {
        self.0 >> 22
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.0 >> 12 & 0x3ff, self.0 & 0xfff)
    }
}

/// Who the device is. The default has Arm NN's versions and sizes, and no names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "StreamMetadata")]
pub struct Metadata {
    /// The version of this packet.
    pub version: Version,
    /// The largest packet that the device sends, header included.
    pub max_data_length: u32,
    /// The process id, in the device's own namespace.
    pub pid: u32,
    /// `ArmNN`, from Arm NN.
    pub info: String,
    /// Empty, from Arm NN.
    pub hardware_version: String,
    /// Such as `Armnn 22.0`: the library's ABI number, and not its release.
    pub software_version: String,
    /// The kernel's short name for the process.
    pub process_name: String,
    /// The packets that the device knows.
    pub packet_versions: Vec<(Kind, Version)>,
}

impl Default for Metadata {
    fn default() -> Self {
        Self {
            version: Version::V1,
            max_data_length: 4096,
            pid: 0,
            info: String::new(),
            hardware_version: String::new(),
            software_version: String::new(),
            process_name: String::new(),
            packet_versions: KNOWN_PACKETS.map(|kind| (kind, Version::V1)).into(),
        }
    }
}

impl Metadata {
    pub(in crate::armnn) fn decode(body: &[u8], order: ByteOrder) -> Result<Self, Error> {
        let mut reader = order.reader(body);
        if reader.u32()? != MAGIC {
            return Err(Error::BadMagic);
        }
        Ok(Self {
            version: Version(reader.u32()?),
            max_data_length: reader.u32()?,
            pid: reader.u32()?,
            info: reader.follow(0)?.c_string()?,
            hardware_version: reader.follow(0)?.c_string()?,
            software_version: reader.follow(0)?.c_string()?,
            process_name: reader.follow(0)?.c_string()?,
            packet_versions: {
                let mut table = reader.follow(0)?;
                let (count, _) = table.halves()?;
                let entry = |_| Ok((Kind::from_word(table.u32()?), Version(table.u32()?)));
                (0..count).map(entry).collect::<Result<_, Error>>()?
            },
        })
    }

    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let body = writer.at();
        for word in [MAGIC, self.version.0, self.max_data_length, self.pid] {
            writer.u32(word);
        }
        let texts =
            [&self.info, &self.hardware_version, &self.software_version, &self.process_name];
        let text_slots = texts.map(|_| writer.slots(1));
        let table_slot = writer.slots(1);
        writer.u32(0);
        for (slot, text) in text_slots.into_iter().zip(texts) {
            writer.point(slot, body)?;
            writer.c_string(text.as_bytes())?;
        }
        writer.point(table_slot, body)?;
        writer.count(self.packet_versions.len())?;
        for (kind, version) in &self.packet_versions {
            writer.u32(kind.word());
            writer.u32(version.0);
        }
        Ok(())
    }
}
