//! Datagrams that one `recvmmsg` has read ahead. The kernel gives each reply its own datagram, so
//! with pipelined requests the reads are most of the system calls.

use std::array;
use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, NetlinkAddr, recvmmsg};

const SLOTS: usize = 16;

#[derive(Default, derive_more::Debug)]
pub(crate) struct Batch {
    /// Only the pages that datagrams reach ever take memory.
    #[debug(skip)]
    slots: [Vec<u8>; SLOTS],
    /// The slot, true length and sender of each datagram not yet taken.
    unread: VecDeque<(usize, usize, u32)>,
}

impl Batch {
    /// Reads what the socket holds, unless datagrams are left from the last time.
    pub(crate) fn refill(&mut self, fd: RawFd, slot_bytes: usize) -> io::Result<()> {
        if !self.unread.is_empty() {
            return Ok(());
        }
        if self.slots[0].len() != slot_bytes {
            self.slots = array::from_fn(|_| vec![0; slot_bytes]);
        }
        let mut headers = MultiHeaders::<NetlinkAddr>::preallocate(SLOTS, None);
        let mut parts = self.slots.each_mut().map(|slot| [IoSliceMut::new(slot)]);
        let datagrams = recvmmsg(fd, &mut headers, &mut parts, MsgFlags::MSG_TRUNC, None)?;
        for (slot, read) in datagrams.enumerate() {
            self.unread.push_back((slot, read.bytes, read.address.ok_or(Errno::EPROTO)?.pid()));
        }
        Ok(())
    }

    /// Moves the next datagram to `buf`, and gives its true length and its sender.
    #[inline]
    pub(crate) fn take(&mut self, buf: &mut [u8]) -> Option<(usize, u32)> {
        let (slot, length, sender) = self.unread.pop_front()?;
        let kept = length.min(buf.len()).min(self.slots[slot].len());
        buf[..kept].copy_from_slice(&self.slots[slot][..kept]);
        Some((length, sender))
    }
}
