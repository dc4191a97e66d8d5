//! Helpers for the fixed-size fields that CDI's formats are made of.

use alloc::vec::Vec;

use super::Error;
use crate::support::Truncated;

impl From<Truncated> for Error {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

/// Appends exactly `size` bytes: `bytes`, cut or padded with zeros.
pub(super) fn put_padded(out: &mut Vec<u8>, bytes: &[u8], size: usize) {
    let end = out.len() + size;
    out.extend_from_slice(&bytes[..bytes.len().min(size)]);
    out.resize(end, 0);
}
