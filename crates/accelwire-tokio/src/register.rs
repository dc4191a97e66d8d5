//! Registers a descriptor with tokio.

use std::io;
use std::os::fd::AsRawFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// `owner` must be an `OwnedFd` or one of accelwire's adapters.
///
/// # Panics
///
/// Outside a tokio runtime that has I/O enabled.
#[expect(unsafe_code, reason = "tokio cannot know that a descriptor stays open")]
pub(crate) fn register<T: AsRawFd>(owner: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: those own one descriptor for their whole life, and this crate lends none of them
    // mutably to a user, who could swap it for another.
    Ok(unsafe { AsyncFd::register_with_interest(owner, interest) }?)
}
