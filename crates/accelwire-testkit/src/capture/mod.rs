//! Packet captures of Open MPI jobs: real ones, made-up ones, and either in any file format.

mod conversation;
mod format;
pub mod frames;
mod log;
mod pcap;
mod recorded;

use std::net::SocketAddr;

pub use conversation::Conversation;
pub use format::{Container, Format, LinkType};
pub use log::{Log, Sent};
pub use pcap::Pcap;
pub use recorded::{file_name, listed, names, packets};

/// A TCP flag.
pub const FIN: u8 = 0x01;
/// A TCP flag.
pub const SYN: u8 = 0x02;
/// A TCP flag.
pub const RST: u8 = 0x04;
/// A TCP flag.
pub const ACK: u8 = 0x10;

/// A TCP segment, apart from any link layer or file format.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    /// Nanoseconds since 1970.
    pub time: u64,
    /// The sender.
    pub from: SocketAddr,
    /// The receiver.
    pub to: SocketAddr,
    /// TCP's sequence number.
    pub sequence: u32,
    /// TCP's acknowledgement number.
    pub acknowledged: u32,
    /// [`SYN`], [`ACK`] and so on.
    pub flags: u8,
    /// The data.
    pub payload: Vec<u8>,
}

impl Packet {
    /// The same data in segments of at most `longest` bytes.
    pub fn resegment(&self, longest: usize) -> Vec<Self> {
        let count = self.payload.len().div_ceil(longest).max(1);
        let piece = |i: usize| Self {
            sequence: self.sequence.wrapping_add((i * longest) as u32),
            flags: if i + 1 < count { self.flags & !FIN } else { self.flags },
            payload: self.payload.chunks(longest).nth(i).unwrap_or_default().to_vec(),
            ..*self
        };
        (0..count).map(piece).collect()
    }
}
