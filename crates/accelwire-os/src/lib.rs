//! What accelwire's adapters share: a clock, [`poll`] for a few descriptors, and a [`Reactor`] for
//! many. With [`dial`] and [`failure()`] they are also enough for an event loop of your own. The
//! feature `unpack` adds a reader of compressed files.
//!
//! ```
//! use accelwire_os::{Clock, Watch};
//! use std::{io::Write, os::fd::AsFd, os::unix::net::UnixStream, time::Duration};
//!
//! let (mut theirs, ours) = UnixStream::pair()?;
//! theirs.write_all(b"hello")?;
//!
//! let clock = Clock::new();
//! let mut watches = [Watch::new(ours.as_fd(), true, false)];
//! let deadline = clock.after(Some(Duration::from_secs(1)));
//! assert_eq!(accelwire_os::poll(&mut watches, &clock, deadline)?, 1);
//! assert!(watches[0].readable());
//! # Ok::<(), std::io::Error>(())
//! ```

mod backoff;
mod clock;
mod dial;
mod drop_log;
mod failure;
mod poll;
mod reactor;
#[cfg(feature = "unpack")]
mod unpack;
mod wake;

use std::hash::{BuildHasher, RandomState};

pub use backoff::Backoff;
pub use clock::{Clock, earliest};
pub use dial::{dial, keep_alive};
pub use drop_log::DropLog;
pub use failure::failure;
pub use poll::{Watch, poll};
pub use reactor::{Interest, Reactor, Ready, Token};
#[cfg(feature = "unpack")]
pub use unpack::unpack;
pub use wake::Wake;

/// How long a dropped adapter goes on with what it had accepted to send, like `SO_LINGER`.
pub const LINGER: std::time::Duration = std::time::Duration::from_secs(30);

/// A number that a peer cannot guess, for the machines that take a hash key or a seed.
pub fn random_key() -> u64 {
    RandomState::new().hash_one(0_u8)
}
