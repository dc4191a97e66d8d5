//! The kinds of value that can be waited on.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Something to wait on: a descriptor, or no fence at all.
pub trait AsFence {
    /// The descriptor, the same at each call. `None` is "no fence" (-1 in C), which has always
    /// signalled.
    fn as_fence(&self) -> Option<BorrowedFd<'_>>;

    /// Whether this is known not to be a sync file, and so has no status to check.
    fn is_plain(&self) -> bool {
        false
    }
}

/// A descriptor that you know is no sync file, which saves up to one `ioctl` when it signals.
///
/// A sync file wrapped in this counts as signalled even if it failed.
///
/// ```
/// use accelwire_fence::{Plain, all_signalled};
/// use std::io::Write;
///
/// let (reader, mut writer) = std::io::pipe()?;
/// writer.write_all(b"done")?;
/// assert!(all_signalled(&[Plain(&reader)])?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Plain<T>(pub T);

impl<T: AsFd> AsFence for Plain<T> {
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.as_fd())
    }

    fn is_plain(&self) -> bool {
        true
    }
}

impl AsFence for BorrowedFd<'_> {
    #[inline]
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        Some(*self)
    }
}

impl AsFence for OwnedFd {
    #[inline]
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

impl<F: AsFence> AsFence for Option<F> {
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        self.as_ref()?.as_fence()
    }

    fn is_plain(&self) -> bool {
        self.as_ref().is_some_and(F::is_plain)
    }
}

impl<F: AsFence + ?Sized> AsFence for &F {
    fn as_fence(&self) -> Option<BorrowedFd<'_>> {
        F::as_fence(self)
    }

    fn is_plain(&self) -> bool {
        F::is_plain(self)
    }
}
