//! Generic netlink and Intel's Xe Link fabric, over blocking calls.
//!
//! | Type | Is |
//! |---|---|
//! | [`Client`] | A client for any generic netlink family: requests, dumps and notifications |
//! | [`Fabric`] | A client for the Xe Link driver |
//! | [`Server`] | The Xe Link emulator on a socket |
//! | [`Socket`] | The non-blocking socket under them, for an event loop of your own |
//! | [`sysfs::Device`] | What the driver tells only through sysfs |
//!
//! Each has one socket, runs in the caller's thread and shares nothing. Every call ends within the
//! timeouts of its machine's `Config`, except that the kernel runs a request inside the call that
//! sends it, and no timeout interrupts a driver that hangs there.
//!
//! ```
//! for family in accelwire_netlink::families()? {
//!     println!("{} has the id {}", family.name, family.id);
//! }
//! # Ok::<(), accelwire_netlink::Error>(())
//! ```

mod batch;
mod client;
mod driver;
mod fabric;
mod machine;
mod server;
mod socket;
pub mod sysfs;

use std::io;

use accelwire_core::{iaf, netlink};

pub use client::{Client, families};
pub use fabric::Fabric;
pub use server::Server;
pub use socket::Socket;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A system call on the socket failed.
    #[error("cannot use the netlink socket")]
    #[non_exhaustive]
    Io {
        /// The cause.
        #[from]
        source: io::Error,
    },
    /// A [`Client`]'s request failed.
    #[error(transparent)]
    #[non_exhaustive]
    Netlink {
        /// The cause.
        #[from]
        source: netlink::client::Error,
    },
    /// A [`Fabric`]'s job failed.
    #[error(transparent)]
    #[non_exhaustive]
    Fabric {
        /// The cause.
        #[from]
        source: iaf::client::Error,
    },
    /// Reading sysfs failed.
    #[error(transparent)]
    #[non_exhaustive]
    Sysfs {
        /// The cause.
        #[from]
        source: sysfs::Error,
    },
}

impl Error {
    /// Whether the same call could succeed later, with nothing changed by the caller.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Netlink { source: error } => error.is_retryable(),
            Self::Fabric { source: error } => error.is_retryable(),
            Self::Io { .. } | Self::Sysfs { .. } => false,
        }
    }
}
