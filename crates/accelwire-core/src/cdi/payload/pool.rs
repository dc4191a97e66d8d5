//! Buffers in which a receiver builds its next payloads.

use alloc::vec::Vec;
use core::fmt;

/// One being filled while another is on its way back.
const RECYCLED_FOR_EACH_PEER: usize = 2;

/// A recycled buffer is not used for a payload that is this many times smaller.
const MAX_WASTE: usize = 64;

pub(crate) struct Pool {
    /// The smallest capacity comes first.
    buffers: Vec<Vec<u8>>,
    peers: usize,
    /// The most buffers that it has held because the user supplied them.
    supplied: usize,
}

impl Pool {
    pub(super) fn for_peers(peers: usize) -> Self {
        Self { buffers: Vec::new(), peers, supplied: 0 }
    }

    /// Frees the recycled buffers that fewer peers do not need.
    pub(super) fn set_peers(&mut self, peers: usize) {
        self.peers = peers;
        self.trim();
    }

    pub(crate) fn supply(&mut self, buf: Vec<u8>) {
        self.supplied = self.supplied.max(self.buffers.len() + 1);
        self.recycle(buf);
    }

    pub(crate) fn recycle(&mut self, buf: Vec<u8>) {
        if buf.capacity() > 0 {
            self.buffers.insert(self.first_with_room(buf.capacity()), buf);
            self.trim();
        }
    }

    pub(super) fn take_all_from(&mut self, other: &mut Self) {
        while let Some(buf) = other.buffers.pop() {
            self.recycle(buf);
        }
    }

    /// The smallest buffer that holds `size` bytes, or else the largest, or else a new one.
    pub(super) fn take(&mut self, size: usize) -> Vec<u8> {
        let index = self.first_with_room(size);
        match self.buffers.get(index) {
            // Audio in a video frame's buffer would cost a new frame, for as long as it is kept.
            Some(buf) if self.supplied == 0 && buf.capacity() / MAX_WASTE > size => Vec::new(),
            Some(_) => self.buffers.remove(index),
            None => self.buffers.pop().unwrap_or_default(),
        }
    }

    fn first_with_room(&self, size: usize) -> usize {
        self.buffers.partition_point(|buf| buf.capacity() < size)
    }

    /// The smallest go first, since they are the cheapest to allocate again.
    fn trim(&mut self) {
        let limit = self.supplied + RECYCLED_FOR_EACH_PEER * self.peers;
        self.buffers.drain(..self.buffers.len().saturating_sub(limit));
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} buffers)", self.buffers.len())
    }
}
