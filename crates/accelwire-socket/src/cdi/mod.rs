//! AWS CDI over UDP and TCP: a blocking [`Transmitter`] and [`Receiver`], and the same pair for the
//! SDK's plain UDP mode.
//!
//! They work only while one of their methods runs, and sleep while there is nothing to do. A
//! connection has to be looked after even when it is idle, so keep calling `next_event`. To wait for
//! other things as well, wait until the descriptor that [`AsFd`] lends is
//! readable, and then call `next_event(Some(Duration::ZERO))` until it gives `None`. That descriptor
//! stands for all sockets and timers, and after `None` it signals again, also to an edge-triggered
//! loop. Only [`UdpTransmitter`] lends its socket instead, and has
//! [`next_wake`](UdpTransmitter::next_wake).
//!
//! ```
//! use accelwire_core::cdi::endpoint::{Config, Event};
//! use accelwire_core::cdi::wire::Metadata;
//! use accelwire_socket::cdi::{Error, Receiver, Transmitter};
//! use std::{thread, time::Duration};
//!
//! let timeout = Some(Duration::from_secs(30));
//! let mut receiver = Receiver::bind("127.0.0.1:0".parse()?, Config::default())?;
//! let address = receiver.local_addr();
//!
//! let sender = thread::spawn(move || -> Result<(), Error> {
//!     let mut transmitter = Transmitter::new(address, Config::default())?;
//!     transmitter.wait_connected(timeout)?;
//!     transmitter.send(Metadata { user_data: 1, ..Metadata::default() }, vec![7; 100_000])?;
//!     transmitter.flush(timeout)?;
//!     transmitter.close()
//! });
//!
//! let payload = loop {
//!     if let Event::Payload { payload, .. } = receiver.next_event(timeout)?.ok_or("no payload")? {
//!         break payload;
//!     }
//! };
//! assert_eq!((payload.metadata.user_data, payload.data.len()), (1, 100_000));
//! receiver.close(timeout)?;
//! sender.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Implements `AsFd` and `AsRawFd` by a field.
macro_rules! lend_descriptor {
    ($adapter:ty, $($field:ident).+) => {
        /// For waiting in a loop of your own. See [the module](super).
        impl std::os::fd::AsFd for $adapter {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                std::os::fd::AsFd::as_fd(&self.$($field).+)
            }
        }

        impl std::os::fd::AsRawFd for $adapter {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.$($field).+.as_raw_fd()
            }
        }
    };
}

mod driver;
mod message_fabric;
mod net;
mod receiver;
mod transmitter;
mod udp_receiver;
mod udp_transmitter;

use std::net::{SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::{fmt, io, mem};

use accelwire_core::cdi::endpoint;
use accelwire_core::cdi::media::Timestamp;
use nix::time::ClockId;

#[doc(hidden)]
pub use message_fabric::MessageFabric;
pub use receiver::{Received, Receiver};
pub use transmitter::Transmitter;
pub use udp_receiver::UdpReceiver;
pub use udp_transmitter::UdpTransmitter;

/// The time to stamp a payload with: the host's TAI clock, or UTC plus 37 s if it has no offset set.
#[doc(alias = "CdiCoreGetPtpTimestamp")]
pub fn tai_now() -> Timestamp {
    let read = |clock: ClockId| clock.now().expect("Linux has had both clocks since 3.10").into();
    let (utc, tai) = (read(ClockId::CLOCK_REALTIME), read(ClockId::CLOCK_TAI));
    Timestamp::from_clocks(utc, tai, Timestamp::UTC_OFFSET)
}

/// A link's non-blocking socket, as `into_parts` gives it back.
#[derive(Debug)]
pub enum LinkSocket {
    /// A receiver's link that its transmitter has not dialled yet.
    Listener(TcpListener),
    /// Any other link.
    Stream(TcpStream),
}

impl AsFd for LinkSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Listener(listener) => listener.as_fd(),
            Self::Stream(stream) => stream.as_fd(),
        }
    }
}

/// The buffer that a borrowed payload is copied into, between two sends.
#[derive(Default)]
struct Spare(Vec<u8>);

impl Spare {
    fn take_with(&mut self, data: &[u8]) -> Vec<u8> {
        data.clone_into(&mut self.0);
        mem::take(&mut self.0)
    }
}

impl fmt::Debug for Spare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Spare({} bytes)", self.0.capacity())
    }
}

/// Why a call failed. Trouble with a peer is not an error but an event, and mends itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The port is in use, or the address is not one of this host's.
    #[error("cannot bind UDP port {} on {}", address.port(), address.ip())]
    #[non_exhaustive]
    Bind {
        /// What was asked for.
        address: SocketAddrV4,
        /// What the system said.
        source: io::Error,
    },
    /// This host has no way to the receiver.
    #[error("cannot reach {address}")]
    #[non_exhaustive]
    Route {
        /// The receiver.
        address: SocketAddrV4,
        /// What the system said.
        source: io::Error,
    },
    /// A payload was refused or was not confirmed.
    #[error("a payload could not be sent")]
    #[non_exhaustive]
    Send {
        /// Why.
        source: endpoint::Error,
    },
    /// The wait ran out. The work goes on at the next call.
    #[error("the receiver did not answer in time")]
    TimedOut,
    /// `close` was called, and every event has been given.
    #[error("this end has been closed")]
    Closed,
    /// Any other system call failed.
    #[error(transparent)]
    #[non_exhaustive]
    Io {
        /// The cause.
        #[from]
        source: io::Error,
    },
    /// The wait for a payload ran out.
    #[error("no transmitter sent a payload in time")]
    NoPayload,
    /// The next payload does not fit. It stays for the next call.
    #[error("the payload has {length} bytes, but the buffer has room for {room}")]
    #[non_exhaustive]
    BufferTooSmall {
        /// The payload's length.
        length: usize,
        /// The buffer's.
        room: usize,
    },
}

impl From<endpoint::Error> for Error {
    fn from(source: endpoint::Error) -> Self {
        Self::Send { source }
    }
}
