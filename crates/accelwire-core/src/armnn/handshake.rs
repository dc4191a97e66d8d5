//! Reads the start of a device's stream: finds the byte order, decodes the metadata, and hands
//! over to a [`Framer`] that holds whatever followed.
//!
//! The device then waits for an acknowledgement, which the caller sends.
//!
//! ```
//! use accelwire_core::armnn::handshake::Handshake;
//! use accelwire_core::armnn::wire::{ByteOrder, Kind, Message, Metadata};
//! use std::io::Read;
//!
//! let mut stream = Vec::new();
//! Message::Metadata(Metadata { pid: 7, ..Default::default() }).encode(ByteOrder::Big, &mut stream)?;
//! Message::Timeline(Vec::new()).encode(ByteOrder::Big, &mut stream)?;
//! let mut stream = &stream[..];
//!
//! let mut handshake = Handshake::new(Default::default());
//! let (metadata, mut framer) = loop {
//!     let n = stream.read(handshake.read_buf().expect("it has asked for more"))?;
//!     handshake.read_done(n);
//!     if let Some(done) = handshake.try_finish()? {
//!         break done;
//!     }
//! };
//! assert_eq!((metadata.pid, framer.byte_order()), (7, ByteOrder::Big));
//! assert_eq!(framer.next_packet()?.map(|packet| packet.kind), Some(Kind::TIMELINE));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use super::framing::{self, Framer};
use super::wire::{self, ByteOrder, Metadata, Version};
use crate::support::check_offered;

/// Why a stream does not start as a device's should. The fault lies in its first packet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The stream ended with no byte in it.
    #[error("the stream is empty: the peer sent nothing")]
    Empty,
    /// The peer speaks another protocol.
    #[error(
        "not an Arm NN profiling stream: it does not have a zero word at byte 0 \
         and the magic number at byte 8"
    )]
    BadMagic,
    /// The metadata is cut, or claims to be too long.
    #[error(transparent)]
    #[non_exhaustive]
    Framing {
        /// The fault and its position.
        error: framing::Error,
    },
    /// The metadata does not decode.
    #[error("the device's metadata, the packet at byte 0, is damaged: {error}")]
    #[non_exhaustive]
    BadMetadata {
        /// The fault and its position in the body.
        error: wire::Error,
    },
    /// The device is of a later generation.
    #[error("the device speaks version {version} of the protocol, and this host knows only 1")]
    #[non_exhaustive]
    Incompatible {
        /// What it announced.
        version: Version,
    },
}

/// The host's side of a connection, until the metadata is whole.
#[derive(Debug)]
pub struct Handshake {
    /// `None` once the framer is handed over.
    state: Result<Option<Framer>, Error>,
}

impl Handshake {
    /// The limits apply to the metadata too, and pass to the framer.
    pub fn new(config: framing::Config) -> Self {
        Self { state: Ok(Some(Framer::new(ByteOrder::Little, config))) }
    }

    /// Where input goes. `None` once the handshake or the stream has ended, or while a full buffer
    /// awaits [`try_finish`](Self::try_finish).
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.state.as_mut().ok()?.as_mut()?.read_buf()
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        match &mut self.state {
            Ok(Some(framer)) => framer.read_done(n),
            _ => check_offered("read_done", n, 0),
        }
    }

    /// Gives the metadata and the framer, once. `None` asks for more input. An error is final.
    pub fn try_finish(&mut self) -> Result<Option<(Metadata, Framer)>, Error> {
        let slot = self.state.as_mut().map_err(|error| error.clone())?;
        let Some(framer) = slot else { return Ok(None) };
        match take_metadata(framer) {
            Ok(metadata) => Ok(metadata.and_then(|metadata| Some((metadata, slot.take()?)))),
            Err(error) => {
                self.state = Err(error.clone());
                Err(error)
            }
        }
    }
}

/// The handshake itself, on a framer that has given out nothing yet.
pub(super) fn take_metadata(framer: &mut Framer) -> Result<Option<Metadata>, Error> {
    let Some(start) = framer.held().first_chunk() else {
        return match framer.held() {
            _ if !framer.has_ended() => Ok(None),
            [] => Err(Error::Empty),
            held if held.iter().take(4).any(|&byte| byte != 0) => Err(Error::BadMagic),
            held => {
                let error = framing::Error::Cut { position: 0, end: held.len() as u64 };
                Err(Error::Framing { error })
            }
        };
    };
    let order = ByteOrder::detect(start).ok_or(Error::BadMagic)?;
    framer.set_byte_order(order);
    let Some(packet) = framer.next_packet().map_err(|error| Error::Framing { error })? else {
        return Ok(None);
    };
    match Metadata::decode(packet.body, order) {
        Ok(metadata) if metadata.version.major() == 1 => Ok(Some(metadata)),
        Ok(Metadata { version, .. }) => Err(Error::Incompatible { version }),
        Err(error) => Err(Error::BadMetadata { error }),
    }
}
