//! AWS CDI over UDP and TCP: a blocking [`Transmitter`] and [`Receiver`], and the same pair for the
//! SDK's plain UDP mode.
//!
//! They work only while one of their methods runs, and sleep while there is nothing to do. A
//! connection has to be looked after even when it is idle, so keep calling `next_event`. To wait for
//! other things as well, wait until the descriptor that [`AsFd`] lends is
//! readable, and then call `next_event(Some(Duration::ZERO))` until it gives `None`. That descriptor
//! stands for all sockets and timers, and after `None` it signals again, also to an edge-triggered
//! loop.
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

/// An adapter lends its descriptor and shows its machine. Its plain UDP form is the adapter itself.
macro_rules! adapter_traits {
    ($adapter:ty, $plain:ty, $machine:ty) => {
        adapter_traits!(@lend $adapter, $plain);

        impl std::ops::Deref for $adapter {
            type Target = $machine;

            fn deref(&self) -> &$machine {
                &self.driver.machine
            }
        }

        impl std::ops::Deref for $plain {
            type Target = $adapter;

            fn deref(&self) -> &$adapter {
                &self.0
            }
        }

        impl std::ops::DerefMut for $plain {
            fn deref_mut(&mut self) -> &mut $adapter {
                &mut self.0
            }
        }

        impl From<$plain> for $adapter {
            fn from(plain: $plain) -> Self {
                plain.0
            }
        }
    };
    (@lend $($type:ty),*) => {$(
        /// For waiting in a loop of your own. See [the module](super).
        impl std::os::fd::AsFd for $type {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                std::os::fd::AsFd::as_fd(&self.driver.links.reactor)
            }
        }

        impl std::os::fd::AsRawFd for $type {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.driver.links.reactor.as_raw_fd()
            }
        }
    )*};
}

mod driver;
mod events;
mod machine;
mod net;
mod receiver;
mod transmitter;

use std::io;
use std::net::{SocketAddrV4, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use accelwire_core::cdi::endpoint;
use accelwire_core::cdi::media::Timestamp;
use nix::time::ClockId;

pub use machine::{AnyFabric, HostedFabric};
pub use receiver::{Received, Receiver, UdpReceiver};
pub use transmitter::{Transmitter, UdpTransmitter};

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
