//! The fences that a dma-buf carries for drivers that synchronise implicitly. Needs Linux 6.0.
//!
//! ```
//! use accelwire_fence::dma_buf::{self, Access};
//! use std::os::fd::BorrowedFd;
//!
//! fn wait_for_writers(buffer: BorrowedFd<'_>) -> Result<(), accelwire_fence::Error> {
//!     let written = dma_buf::export(buffer, Access::Read)?;
//!     accelwire_fence::wait_all(&[written], None)
//! }
//!
//! let (not_a_buffer, _) = std::io::pipe()?;
//! assert!(wait_for_writers(std::os::fd::AsFd::as_fd(&not_a_buffer)).is_err());
//! # Ok::<(), std::io::Error>(())
//! ```

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use nix::errno::Errno;

use crate::{AsFence, Fence, ioctl};

/// What your work does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads, so it conflicts with writers.
    Read,
    /// It writes, and may read, so it conflicts with readers and writers.
    Write,
}

/// The sync file to wait on before that `access`. Fences added to the buffer later are not in it.
pub fn export(buffer: impl AsFd, access: Access) -> io::Result<Fence> {
    ioctl::export(buffer.as_fd(), access.flags()).map(Fence::from).map_err(explain)
}

/// Adds the sync file that finishes when that `access` has, so that others wait for it.
///
/// "No fence" adds nothing. The fence stays open.
pub fn import(buffer: impl AsFd, access: Access, fence: impl AsFence) -> io::Result<()> {
    let Some(fd) = fence.as_fence() else { return Ok(()) };
    ioctl::import(buffer.as_fd(), access.flags(), fd).map_err(|errno| match errno {
        Errno::EINVAL => io::Error::new(
            ErrorKind::InvalidInput,
            "the fence is not a sync file, so a dma-buf cannot carry it; wait on it yourself",
        ),
        _ => explain(errno),
    })
}

impl Access {
    fn flags(self) -> u32 {
        match self {
            Self::Read => 1,
            Self::Write => 2,
        }
    }
}

fn explain(errno: Errno) -> io::Error {
    if !ioctl::is_unknown_request(errno) {
        return errno.into();
    }
    io::Error::new(
        ErrorKind::Unsupported,
        "the buffer is not a dma-buf, or Linux is older than 6.0",
    )
}
