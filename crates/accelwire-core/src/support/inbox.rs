//! The input buffer of a stream.

use alloc::vec::Vec;

/// Bytes read from a stream and not yet parsed: what stands behind `read_buf` and `read_done`.
#[derive(derive_more::Debug)]
pub(crate) struct Inbox {
    #[debug(skip)]
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    usual_size: usize,
}

impl Inbox {
    /// Allocates nothing until the first read.
    pub(crate) fn new(usual_size: usize) -> Self {
        Self { bytes: Vec::new(), start: 0, end: 0, usual_size: usual_size.max(1) }
    }

    /// Makes later reads this large, unless they are larger already.
    pub(crate) fn grow(&mut self, size: usize) {
        let size = size.max(self.bytes.len());
        self.bytes.reserve_exact(size - self.bytes.len());
        self.bytes.resize(size, 0);
    }

    #[inline]
    pub(crate) fn data(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// Removes up to `n` bytes from the front and lends them.
    #[inline]
    pub(crate) fn take(&mut self, n: usize) -> &[u8] {
        let from = self.start;
        self.start += n.min(self.end - from);
        &self.bytes[from..self.start]
    }

    /// Room for the next read, or `None` if what is held must be parsed first.
    ///
    /// `frame_len` is the size of the frame at the front, if known. The buffer grows towards it
    /// only as bytes really arrive, so a peer's claim alone costs no memory.
    #[inline]
    pub(crate) fn space(&mut self, frame_len: usize) -> Option<&mut [u8]> {
        let held = self.end - self.start;
        // Moving no more than was consumed keeps the cost linear in the stream's length.
        if self.start > 0 && (held <= self.start || self.end == self.bytes.len()) {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, held);
        }
        if self.end == self.bytes.len() {
            let size = held.saturating_mul(2).min(frame_len).max(self.usual_size);
            if size <= held {
                return None;
            }
            self.bytes.reserve_exact(size - held);
            self.bytes.resize(size, 0);
        }
        Some(&mut self.bytes[self.end..])
    }

    /// Notes that `n` bytes were read into [`space`](Self::space).
    #[inline]
    pub(crate) fn fill(&mut self, n: usize) {
        self.end += n.min(self.bytes.len() - self.end);
    }
}
