//! Owned fences, and software fences that a program signals itself.

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::AsFence;

/// An owned fence, or no fence. Clones share one descriptor, which the last of them closes.
#[derive(Clone, Debug, Default)]
pub struct Fence(Option<Arc<OwnedFd>>);

/// The half of a software fence that signals it. Dropping it abandons the fence.
#[derive(Debug)]
#[must_use = "dropping a producer abandons its fence"]
pub struct Producer {
    writer: PipeWriter,
    /// A write to a pipe without a reader raises `SIGPIPE`, which kills a host written in C.
    _reader: Fence,
}

impl Fence {
    /// No fence (-1 in C): the work is already done.
    pub const NONE: Self = Self(None);

    /// Makes a pending software fence. It is a pipe, so it can be sent to another process, but a
    /// driver will not take it for a sync file.
    pub fn pair() -> io::Result<(Self, Producer)> {
        let (reader, writer) = io::pipe()?;
        // At the default size, 1,024 pipes use up a user's allowance and shrink all later ones.
        if let Err(errno) = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(1)) {
            log::debug!("a fence's pipe keeps its default size: {errno}");
        }
        let fence = Self::from(OwnedFd::from(reader));
        Ok((fence.clone(), Producer { writer, _reader: fence }))
    }

    /// Takes a fence from a C interface. -1 is [`Fence::NONE`], and any other negative number is
    /// refused with `EBADF`.
    ///
    /// # Safety
    ///
    /// Unless it is negative, `fd` must be open, and nothing else may own it.
    #[expect(unsafe_code, reason = "only the caller knows who owns a number")]
    pub unsafe fn from_raw(fd: RawFd) -> io::Result<Self> {
        match fd {
            -1 => Ok(Self::NONE),
            ..-1 => Err(Errno::EBADF.into()),
            // SAFETY: the caller hands over an open descriptor.
            _ => Ok(unsafe { OwnedFd::from_raw_fd(fd) }.into()),
        }
    }

    /// Gives the descriptor away, or a duplicate if a clone or the producer still shares it.
    pub fn into_fd(self) -> io::Result<Option<OwnedFd>> {
        self.0.map(|fd| Arc::try_unwrap(fd).or_else(|shared| shared.try_clone())).transpose()
    }
}

impl Producer {
    /// Signals the fence. It never blocks, and succeeds even if nobody holds the fence any more.
    /// If the kernel is out of memory it fails, and the fence is abandoned.
    pub fn signal(mut self) -> io::Result<()> {
        self.writer.write_all(&[1])
    }
}

impl AsFence for Fence {
    #[inline]
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }
}

/// For an event loop: the descriptor is readable once the fence has finished.
///
/// [`Fence::NONE`] lends an eventfd that is always readable, and that the whole process shares. For
/// a driver, which wants -1 instead, use [`as_fence`](AsFence::as_fence).
///
/// # Panics
///
/// If that eventfd is needed for the first time while the process has no descriptor left.
impl AsFd for Fence {
    fn as_fd(&self) -> BorrowedFd<'_> {
        static SIGNALLED: OnceLock<EventFd> = OnceLock::new();
        let open = || {
            // As a semaphore, it stays readable even if a borrower reads it.
            EventFd::from_value_and_flags(u32::MAX, EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_SEMAPHORE)
                .expect("Fence::NONE needs one free descriptor to lend")
        };
        self.as_fence().unwrap_or_else(|| SIGNALLED.get_or_init(open).as_fd())
    }
}

impl AsRawFd for Fence {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl From<OwnedFd> for Fence {
    fn from(fd: OwnedFd) -> Self {
        Self(Some(Arc::new(fd)))
    }
}

impl From<Option<OwnedFd>> for Fence {
    fn from(fd: Option<OwnedFd>) -> Self {
        Self(fd.map(Arc::new))
    }
}
