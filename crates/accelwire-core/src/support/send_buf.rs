//! The payload of a send, which stays where the caller put it until it has been written.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Deref;

use bytes::Bytes;

pub(crate) enum SendBuf {
    /// It goes back to the caller in the event that ends the send.
    Owned(Vec<u8>),
    /// It is dropped when the send ends.
    Shared(Bytes),
}

impl SendBuf {
    pub(crate) fn shared(owner: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::Shared(Bytes::from_owner(owner))
    }

    /// The buffer for the event that ends the send. That of a shared payload is empty.
    #[inline]
    pub(crate) fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Owned(buf) => buf,
            Self::Shared(_) => Vec::new(),
        }
    }
}

impl Deref for SendBuf {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(buf) => buf,
            Self::Shared(buf) => buf,
        }
    }
}

impl fmt::Debug for SendBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Len(self).fmt(f)
    }
}

/// Stands for a buffer in `Debug` output, since it can be megabytes long.
pub(crate) struct Len<'a>(pub(crate) &'a [u8]);

impl fmt::Debug for Len<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes]", self.0.len())
    }
}
