//! The errors of the Arm NN adapters.

use std::io;

use accelwire_core::armnn::{device, framing, handshake, host, wire};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The timeout passed. Nothing is lost, and the call can be made again.
    #[error("timed out waiting for the Arm NN peer to connect, send, read or close")]
    TimedOut,
    /// The peer no longer reads.
    #[error("the peer has closed the connection")]
    Closed,
    /// The abstract socket cannot be bound.
    #[error(
        "cannot listen on the abstract socket {name:?}; if another profiler (such as gatord) \
         has it, stop that or use another network namespace"
    )]
    #[non_exhaustive]
    Bind {
        /// The socket's name.
        name: String,
        /// What the system said.
        source: io::Error,
    },
    /// No host is there.
    #[error("cannot connect to the abstract socket {name:?}; start the profiler first")]
    #[non_exhaustive]
    Connect {
        /// The socket's name.
        name: String,
        /// What the system said.
        source: io::Error,
    },
    /// A socket call failed.
    #[error("the socket failed")]
    #[non_exhaustive]
    Io {
        /// What the system said.
        #[from]
        source: io::Error,
    },
    /// The caller's writer for the echo or the copy failed. It is dropped, and the connection
    /// goes on without it.
    #[error("cannot write the echo or the copy of the stream")]
    #[non_exhaustive]
    Writer {
        /// What the writer said.
        source: io::Error,
    },
    /// The device's first packet was wrong.
    #[error(transparent)]
    #[non_exhaustive]
    Handshake {
        /// The fault.
        #[from]
        source: handshake::Error,
    },
    /// The device's stream was cut, or a packet too long.
    #[error(transparent)]
    #[non_exhaustive]
    Framing {
        /// The fault and its position.
        #[from]
        source: framing::Error,
    },
    /// The caller's packet does not fit the protocol.
    #[error(transparent)]
    #[non_exhaustive]
    Encode {
        /// Why not.
        #[from]
        source: wire::Error,
    },
    /// The host machine ended with an error.
    #[error(transparent)]
    #[non_exhaustive]
    Host {
        /// The device's fault.
        #[from]
        source: host::Error,
    },
    /// The device machine ended with an error.
    #[error(transparent)]
    #[non_exhaustive]
    Device {
        /// The host's fault.
        #[from]
        source: device::Error,
    },
}

impl Error {
    pub(super) fn unless_timed_out<T>(self) -> Result<Option<T>, Self> {
        if let Self::TimedOut = self { Ok(None) } else { Err(self) }
    }
}
