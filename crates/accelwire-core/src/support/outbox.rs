//! The output buffer of a stream.

use alloc::vec::Vec;
use core::mem;

/// Bytes waiting for a stream: what stands behind `write_buf`, `write_done` and `Step::Write`.
#[derive(Default, derive_more::Debug)]
pub(crate) struct Outbox {
    #[debug(skip)]
    bytes: Vec<u8>,
    start: usize,
    announced: bool,
}

impl Outbox {
    /// The queue, for encoders to append to.
    #[inline]
    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub(crate) fn data(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Whether `poll` owes a `Write`: once for waiting output, and again after each write.
    #[inline]
    pub(crate) fn announce(&mut self) -> bool {
        !self.data().is_empty() && !mem::replace(&mut self.announced, true)
    }

    /// Notes that `n` bytes of [`data`](Self::data) were written.
    #[inline]
    pub(crate) fn advance(&mut self, n: usize) {
        self.announced = false;
        self.start += n.min(self.data().len());
        // Moving no more than was written keeps the cost linear in the stream's length.
        if self.start >= self.data().len() {
            self.bytes.drain(..mem::take(&mut self.start));
        }
    }
}
