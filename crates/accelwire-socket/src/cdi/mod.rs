//! AWS CDI over UDP and TCP: a blocking [`Transmitter`] and [`Receiver`], and the same pair for the
//! SDK's plain UDP mode.
//!
//! They work only while one of their methods runs, and sleep while there is nothing to do. A
//! connection has to be looked after even when it is idle, so keep calling `next_event`. To wait for
//! other things as well, wait until the descriptor that [`AsFd`](std::os::fd::AsFd) lends is
//! readable, and then call `next_event(Some(Duration::ZERO))` until it gives `None`. That descriptor
//! stands for all sockets and timers.
//!
//! ```
//! use accelwire_core::cdi::endpoint::{Config, Event};
//! use accelwire_core::cdi::wire::Metadata;
//! use accelwire_socket::cdi::{Error, Receiver, Transmitter};
//! use std::{thread, time::Duration};
//!
//! let patience = Some(Duration::from_secs(30));
//! let mut receiver = Receiver::bind("127.0.0.1:0".parse()?, Config::default())?;
//! let address = receiver.local_addr();
//!
//! let sender = thread::spawn(move || -> Result<(), Error> {
//!     let mut transmitter = Transmitter::new(address, Config::default())?;
//!     transmitter.wait_connected(patience)?;
//!     transmitter.send(Metadata { user_data: 1, ..Metadata::default() }, vec![7; 100_000])?;
//!     transmitter.flush(patience)?;
//!     transmitter.close()
//! });
//!
//! let payload = loop {
//!     if let Event::Payload { payload, .. } = receiver.next_event(patience)?.ok_or("no payload")? {
//!         break payload;
//!     }
//! };
//! assert_eq!((payload.metadata.user_data, payload.data.len()), (1, 100_000));
//! receiver.close(patience)?;
//! sender.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod driver;
mod machine;
mod net;
mod plain;
mod receiver;
mod transmitter;
mod waiter;

use std::io;
use std::net::{SocketAddrV4, TcpListener, TcpStream};

use accelwire_core::cdi::endpoint;

pub use plain::{UdpReceiver, UdpTransmitter};
pub use receiver::Receiver;
pub use transmitter::Transmitter;

/// A link's non-blocking socket, as `into_parts` gives it back.
#[derive(Debug)]
pub enum LinkSocket {
    /// A receiver's link that its transmitter has not dialled yet.
    Listener(TcpListener),
    /// Any other link.
    Stream(TcpStream),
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
}
