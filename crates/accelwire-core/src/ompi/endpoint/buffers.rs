//! The kinds of memory that a send reads and a receive fills.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::panic::AssertUnwindSafe;

use super::collectives::Loan;
use crate::support::SendBuf;

/// What a send reads.
pub(super) enum Payload {
    Caller(SendBuf),
    Collective(Loan),
}

/// What a receive fills.
pub(super) enum Target {
    Vec(Vec<u8>),
    /// It takes the length of the message that it matches.
    Resizing(Vec<u8>),
    /// The caller's own type, which is dropped when the receive ends.
    Shared(AssertUnwindSafe<Box<dyn AsMut<[u8]> + Send + Sync>>),
    Collective(Loan),
}

impl Payload {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Caller(buf) => buf.len(),
            Self::Collective(loan) => loan.len,
        }
    }

    /// Replaces a shared buffer with a copy.
    pub(super) fn detach(&mut self) {
        if let Self::Caller(SendBuf { kind: crate::support::SendKind::Shared(buf), .. }) = self {
            *self = Self::Caller(buf.to_vec().into());
        }
    }
}

impl Target {
    /// Replaces a shared buffer with a copy.
    pub(super) fn detach(&mut self) {
        if let Self::Shared(buf) = self {
            *self = Self::Vec((*buf.0).as_mut().to_vec());
        }
    }

    /// Makes room for a message of `len` bytes, if it is that kind of buffer and `len` is allowed.
    /// It stays `Resizing`, and empty, if that fails.
    #[inline]
    pub(super) fn fit(&mut self, len: u64, limit: u64) {
        let Self::Resizing(buf) = self else { return };
        let sized = match usize::try_from(len) {
            Ok(len) if len as u64 > limit => None,
            Ok(len) if len <= buf.capacity() => {
                buf.resize(len, 0);
                Some(core::mem::take(buf))
            }
            // Fresh zeroed pages cost no memory until the message really comes.
            Ok(len) => bytemuck::allocation::try_zeroed_vec(len).ok(),
            Err(_) => None,
        };
        match sized {
            Some(sized) => *self = Self::Vec(sized),
            None => buf.clear(),
        }
    }
}
