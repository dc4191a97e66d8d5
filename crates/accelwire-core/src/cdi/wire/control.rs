//! Control datagrams.

use alloc::vec::Vec;
use core::net::SocketAddrV4;

use super::fields::put_padded;
use super::{Error, Gid, Layout, Version};
use crate::support::Reader;

const IP_SIZE: usize = 64;
const NAME_SIZE: usize = 138;
const ACK: u32 = 4;

/// SDK 2.0.0 put its release number on datagrams of layout 1.
const MISLABELLED: Version = Version::new(2, 0, 0);

/// One message of the control channel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Datagram {
    /// Selects the layout. In a ProtocolVersion and its Ack it is the offer and the answer.
    pub version: Version,
    /// The sender's IP address as dotted text, cut at 64 bytes.
    pub senders_ip: Vec<u8>,
    /// The sender's fabric address.
    pub gid: Gid,
    /// A name for logs, cut at 138 bytes.
    pub stream_name: Vec<u8>,
    /// -1 means unused. Layout 2 has no such field and gives -1.
    pub stream_id: i32,
    /// The port on which the sender listens.
    pub control_port: u16,
    /// Counts all that the sender sends to this peer, from 1, and wraps.
    pub number: u16,
    /// What it says.
    pub body: Body,
}

/// A command, or the answer to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Body {
    /// Asks or tells the peer something.
    Command {
        /// What that is.
        command: Command,
        /// Only a hint: receivers go by the command.
        requires_ack: bool,
    },
    /// A receiver's answer.
    Ack {
        /// The command that it answers.
        command: Command,
        /// That command's [`Datagram::number`].
        number: u16,
    },
}

/// The control commands, with their values on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Command {
    /// Start over. Either end may send it.
    Reset = 1,
    /// The transmitter asks whether the receiver is still there.
    Ping = 2,
    /// The receiver has had all probe messages.
    Connected = 3,
    /// The transmitter offers a version.
    ProtocolVersion = 5,
}

impl Datagram {
    /// The longest name that leaves room for the NUL that C peers rely on.
    pub(crate) const LONGEST_NAME: usize = NAME_SIZE - 1;

    /// Reads one whole datagram, in either layout, and checks its length and checksum.
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let mut fields = Reader::little_endian(bytes);
        let version = Version::new(fields.u8()?, fields.u8()?, fields.u8()?);
        if version == MISLABELLED {
            return Err(Error::RefusedVersion);
        }
        let code = fields.u32()?;
        let senders_ip = fields.text(IP_SIZE)?;
        let gid = Gid(fields.array()?);
        let stream_name = fields.text(NAME_SIZE)?;
        let stream_id = match version.layout() {
            Layout::V1 => fields.u32()?.cast_signed(),
            Layout::V2 => -1,
        };
        let (control_port, number) = (fields.u16()?, fields.u16()?);
        let checksum_at = fields.offset();
        let stored_checksum = fields.u16()?;
        let body = if code == ACK {
            Body::Ack { command: Command::decode(fields.u32()?)?, number: fields.u16()? }
        } else {
            Body::Command { command: Command::decode(code)?, requires_ack: fields.u8()? != 0 }
        };
        if !fields.rest().is_empty() {
            return Err(Error::Length { length: bytes.len() as u64 });
        }
        // The field lies at an odd offset, so summing over it does not give the usual zero.
        let mut blanked = bytes.to_vec();
        blanked[checksum_at..][..2].fill(0);
        if checksum(&blanked) != stored_checksum {
            return Err(Error::Checksum);
        }
        let (senders_ip, stream_name) = (senders_ip.to_vec(), stream_name.to_vec());
        Ok(Self { version, senders_ip, gid, stream_name, stream_id, control_port, number, body })
    }

    /// Appends the datagram, with its checksum.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([self.version.version, self.version.major, self.version.probe]);
        out.extend(u32::to_le_bytes(match self.body {
            Body::Command { command, .. } => command as u32,
            Body::Ack { .. } => ACK,
        }));
        put_padded(out, &self.senders_ip, IP_SIZE);
        out.extend(self.gid.0);
        put_padded(out, &self.stream_name, NAME_SIZE);
        if self.version.layout() == Layout::V1 {
            out.extend(self.stream_id.to_le_bytes());
        }
        out.extend(self.control_port.to_le_bytes());
        out.extend(self.number.to_le_bytes());
        let checksum_at = out.len();
        out.extend([0, 0]);
        match self.body {
            Body::Command { requires_ack, .. } => out.push(requires_ack.into()),
            Body::Ack { command, number } => {
                out.extend((command as u32).to_le_bytes());
                out.extend(number.to_le_bytes());
            }
        }
        let sum = checksum(&out[start..]);
        out[checksum_at..][..2].copy_from_slice(&sum.to_le_bytes());
    }

    /// The address that names the sender and takes its replies, if this came from `source`.
    ///
    /// Old releases send from one socket and listen on another.
    pub fn sender(&self, source: SocketAddrV4) -> SocketAddrV4 {
        let port = if self.version.has_one_socket() { source.port() } else { self.control_port };
        SocketAddrV4::new(*source.ip(), port)
    }
}

impl Command {
    fn decode(value: u32) -> Result<Self, Error> {
        [Self::Reset, Self::Ping, Self::Connected, Self::ProtocolVersion]
            .into_iter()
            .find(|&command| command as u32 == value)
            .ok_or(Error::Unknown { field: "command", value })
    }
}

/// The checksum of a control datagram whose checksum field is zero: the Internet checksum, over
/// little-endian words.
pub fn checksum(bytes: &[u8]) -> u16 {
    let words =
        bytes.chunks(2).map(|pair| u16::from_le_bytes([pair[0], *pair.get(1).unwrap_or(&0)]));
    !words.fold(0, |sum: u16, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}
