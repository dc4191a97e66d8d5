//! Cuts a stream into packets, in either direction, and lends each body from the buffer that it
//! was read into. A device's stream starts with a [`handshake`](super::handshake), which makes
//! the framer.
//!
//! ```
//! use accelwire_core::armnn::framing::{Config, Framer};
//! use accelwire_core::armnn::wire::{ByteOrder, Kind};
//! use std::io::Read;
//!
//! let mut stream: &[u8] = &[0, 0, 1, 0, 0, 0, 0, 0, /**/ 0, 0, 6, 0, 0, 0, 0, 0];
//! let mut framer = Framer::new(ByteOrder::Little, Config::default());
//! let mut kinds = Vec::new();
//! while let Some(buffer) = framer.read_buf() {
//!     let n = stream.read(buffer)?;
//!     framer.read_done(n);
//!     while let Some(packet) = framer.next_packet()? {
//!         kinds.push(packet.kind);
//!     }
//! }
//! assert_eq!(kinds, [Kind::ACKNOWLEDGE, Kind::ACTIVATE_TIMELINE]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use super::wire::{ByteOrder, Header, Packet};
use crate::support::{Inbox, check_offered};

/// From this size on, a read stops at the packet's end, so that no part of the next must be moved.
const LARGE_PACKET: usize = 32 << 10;

/// The limits of a [`Framer`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The largest body accepted. The default is 1 MiB; Arm NN sends at most 4,088 bytes.
    pub max_body_bytes: u32,
    /// How much one read can bring. The default is 128 KiB. A larger packet grows the buffer as
    /// its bytes arrive.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = |u: &mut arbitrary::Unstructured| u.int_in_range(0..=1 << 18)))]
    pub buffer_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_body_bytes: 1 << 20, buffer_bytes: 128 << 10 }
    }
}

/// Why a stream cannot be read further. `position` is where the packet starts in the stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A header claims more than [`Config::max_body_bytes`].
    #[error(
        "the packet at byte {position} claims {length} bytes and the limit is {limit}: \
         the stream is damaged, or `max_body_bytes` must be raised"
    )]
    #[non_exhaustive]
    TooLong {
        /// Where the packet starts.
        position: u64,
        /// What its header claims.
        length: u32,
        /// What is allowed.
        limit: u32,
    },
    /// A timeline header announces a sequence number, whose effect on the length is unspecified.
    #[error(
        "the packet at byte {position} announces a sequence number: the stream is damaged, \
         or the device must be told to send none"
    )]
    #[non_exhaustive]
    SequenceNumber {
        /// Where the packet starts.
        position: u64,
    },
    /// The stream ended inside a packet.
    #[error("the stream was cut at byte {end}, inside the packet that starts at byte {position}")]
    #[non_exhaustive]
    Cut {
        /// Where the packet starts.
        position: u64,
        /// The length of the stream.
        end: u64,
    },
}

/// What a [`Framer`] has given out. It drops nothing: what it cannot frame is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whole packets.
    pub packets: u64,
    /// Their bytes, headers included. This is also where the next packet starts in the stream.
    pub bytes: u64,
}

/// One direction of a connection. After an error it gives that error for ever.
#[derive(Debug)]
pub struct Framer {
    inbox: Inbox,
    order: ByteOrder,
    max_body_bytes: u32,
    /// What is left of the last `read_buf`.
    offered: usize,
    ended: bool,
    stats: Stats,
}

impl Framer {
    /// A framer for a stream whose byte order is known, such as the commands that a host sends.
    pub fn new(order: ByteOrder, config: Config) -> Self {
        Self {
            inbox: Inbox::new(config.buffer_bytes.max(2 * Header::SIZE)),
            order,
            max_body_bytes: config.max_body_bytes,
            offered: 0,
            ended: false,
            stats: Stats::default(),
        }
    }

    /// Where input goes. `None` after the stream's end, or while a full buffer awaits
    /// [`next_packet`](Self::next_packet).
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        if self.ended {
            return None;
        }
        let body_length = self.header().ok().flatten().map_or(0, |header| header.length as usize);
        let through_next_header = body_length.saturating_add(2 * Header::SIZE);
        let wanted = through_next_header.saturating_sub(self.inbox.data().len());
        let space = self.inbox.space(through_next_header)?;
        let stop_short = body_length >= LARGE_PACKET && (1..space.len()).contains(&wanted);
        self.offered = if stop_short { wanted } else { space.len() };
        Some(&mut space[..self.offered])
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        check_offered("read_done", n, self.offered);
        self.offered -= n;
        self.ended |= n == 0;
        self.inbox.fill(n);
    }

    /// Takes the next packet, if all of it is here.
    #[inline]
    pub fn next_packet(&mut self) -> Result<Option<Packet<'_>>, Error> {
        let Some(Header { kind, length }) = self.peek()? else { return Ok(None) };
        let size = Header::SIZE + length as usize;
        self.stats.packets += 1;
        self.stats.bytes += size as u64;
        Ok(Some(Packet { kind, body: &self.inbox.take(size)[Header::SIZE..] }))
    }

    /// The header of the packet that [`next_packet`](Self::next_packet) would give. This borrows
    /// nothing, so a function can read until it is `Some` and then return the packet.
    #[inline]
    pub fn peek(&self) -> Result<Option<Header>, Error> {
        let held = self.inbox.data().len();
        match self.header()? {
            Some(header) if header.length as usize <= held - Header::SIZE => Ok(Some(header)),
            _ if self.ended && held > 0 => {
                let position = self.stats.bytes;
                Err(Error::Cut { position, end: position + held as u64 })
            }
            _ => Ok(None),
        }
    }

    /// Whether the stream has ended between two packets, and all have been taken.
    pub fn is_finished(&self) -> bool {
        self.ended && self.inbox.data().is_empty()
    }

    /// The order in which to decode bodies and to encode replies.
    #[inline]
    pub fn byte_order(&self) -> ByteOrder {
        self.order
    }

    /// What has passed so far.
    #[inline]
    pub fn stats(&self) -> Stats {
        self.stats
    }

    #[inline]
    fn header(&self) -> Result<Option<Header>, Error> {
        let Some(bytes) = self.inbox.data().first_chunk() else { return Ok(None) };
        let (position, limit) = (self.stats.bytes, self.max_body_bytes);
        match Header::decode(bytes, self.order) {
            Ok(header) if header.length <= limit => Ok(Some(header)),
            Ok(Header { length, .. }) => Err(Error::TooLong { position, length, limit }),
            Err(_) => Err(Error::SequenceNumber { position }),
        }
    }

    pub(super) fn held(&self) -> &[u8] {
        self.inbox.data()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    pub(super) fn set_byte_order(&mut self, order: ByteOrder) {
        self.order = order;
    }

    /// Throws away what is held, and says how much that was.
    pub(super) fn discard(&mut self) -> usize {
        self.inbox.take(usize::MAX).len()
    }
}
