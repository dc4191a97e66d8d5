//! The datagram that a machine is reading: what stands behind `read_buf` and `read_done`.

use alloc::vec;
use alloc::vec::Vec;

use super::wire::{self, Message};

#[derive(Default, derive_more::Debug)]
pub(crate) struct Datagram {
    #[debug(skip)]
    bytes: Vec<u8>,
    start: usize,
    /// Beyond `bytes` if the datagram was cut.
    end: usize,
}

/// Why the rest of a datagram was dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Damage {
    /// From the header where reading stopped, if that is whole.
    pub(crate) seq: Option<u32>,
    /// `None` if the datagram did not fit the buffer.
    pub(crate) error: Option<wire::Error>,
}

impl Datagram {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { bytes: vec![0; max_bytes.max(Message::HEADER_BYTES)], start: 0, end: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub(crate) fn room(&mut self) -> Option<&mut [u8]> {
        self.is_empty().then_some(&mut self.bytes)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn fill(&mut self, n: usize) {
        assert!(self.is_empty(), "`read_done` was called, but `read_buf` had offered nothing");
        (self.start, self.end) = (0, n);
    }

    /// The next message, and its bytes without padding.
    #[inline]
    pub(crate) fn next_message(&mut self) -> Result<(Message<'_>, &[u8]), Damage> {
        let unread = &self.bytes[self.start..self.end.min(self.bytes.len())];
        let mut rest = unread;
        let error = match Message::decode(&mut rest) {
            _ if self.end > self.bytes.len() => None,
            Ok(message) => {
                self.start = self.end - rest.len();
                return Ok((message, &unread[..Message::HEADER_BYTES + message.payload.len()]));
            }
            Err(error) => Some(error),
        };
        (self.start, self.end) = (0, 0);
        Err(Damage { seq: Message::header(unread).ok().map(|header| header.seq), error })
    }
}
