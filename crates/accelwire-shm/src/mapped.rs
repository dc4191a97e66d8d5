//! The mapped segments as the core's [`Memory`]. Nothing else reads or writes them.

#![expect(unsafe_code, reason = "other processes write this memory, so it has no references")]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{self, AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{hint, ptr, thread};

use accelwire_core::ompi::endpoint::shm::{Location, Memory};

use crate::Segment;
use crate::doorbell::Bell;
use crate::host::Member;

/// A wait for another rank's copy spins this often, then yields as often, and then sleeps.
const SPINS: u64 = 4096;
const NAP: Duration = Duration::from_micros(100);
const NAPS_PER_REPORT: u64 = 100_000;

/// It is private because `write_process` takes any address. The core gives it only one that the
/// buffer's owner has offered, and waits on.
#[derive(Debug)]
pub(crate) struct Mapped {
    pub members: Arc<[Member]>,
    pub bell: Arc<Bell>,
    pub is_watched: AtomicBool,
    pub file: OnceLock<Segment>,
}

impl Mapped {
    pub(crate) fn new(members: Arc<[Member]>, bell: Arc<Bell>) -> Self {
        Self { members, bell, is_watched: AtomicBool::new(true), file: OnceLock::new() }
    }

    /// The core has checked the range already. Soundness does not rest on that.
    #[inline]
    fn bytes(&self, at: Location, len: usize) -> *mut u8 {
        let (mapping, offset) = (&self.members[at.segment as usize].mapping, at.offset as usize);
        assert!(offset as u64 + len as u64 <= mapping.len() as u64);
        mapping.as_mut_ptr().wrapping_add(offset)
    }

    #[inline]
    fn word(&self, at: Location) -> &AtomicU64 {
        assert!(at.offset.is_multiple_of(8));
        // SAFETY: it lies in a mapping that `self` keeps, which starts at a page.
        unsafe { AtomicU64::from_ptr(self.bytes(at, 8).cast()) }
    }
}

impl Memory for Mapped {
    fn size(&self, segment: u32) -> usize {
        self.members[segment as usize].mapping.len()
    }

    fn load(&self, at: Location) -> u64 {
        self.word(at).load(Acquire)
    }

    fn store(&self, at: Location, value: u64) {
        self.word(at).store(value, Release);
    }

    fn swap(&self, at: Location, value: u64) -> u64 {
        self.word(at).swap(value, AcqRel)
    }

    fn replace(&self, at: Location, old: u64, new: u64) -> bool {
        self.word(at).compare_exchange(old, new, AcqRel, Acquire).is_ok()
    }

    fn fence(&self) {
        atomic::fence(SeqCst);
    }

    fn read(&self, at: Location, into: &mut [u8]) {
        // SAFETY: the range is mapped, and no slice refers to a mapping. The protocol orders this
        // after the sender's writes. A process that writes meanwhile only changes which bytes we
        // get: the caller decides on its own copy, which no inlining can replace with a second read.
        unsafe {
            ptr::copy_nonoverlapping(self.bytes(at, into.len()), into.as_mut_ptr(), into.len())
        }
        atomic::compiler_fence(SeqCst);
    }

    fn write(&self, at: Location, bytes: &[u8]) {
        // SAFETY: as for `read`.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.bytes(at, bytes.len()), bytes.len())
        }
    }

    fn has_doorbell(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    fn ring(&self, segment: u32) {
        self.bell.ring(self.members[segment as usize].token);
    }

    fn reaches_process(&self, segment: u32) -> bool {
        self.members[segment as usize].process.is_reachable()
    }

    fn read_process(&self, segment: u32, address: u64, into: &mut [u8]) -> bool {
        self.members[segment as usize].process.read(address, into)
    }

    fn write_process(&self, segment: u32, address: u64, bytes: &[u8]) -> bool {
        self.members[segment as usize].process.write(address, bytes)
    }

    fn has_ended(&self, segment: u32) -> bool {
        self.members[segment as usize].process.has_ended()
    }

    fn pause(&self, segment: u32, round: u64) {
        match round / SPINS {
            0 => hint::spin_loop(),
            1 => thread::yield_now(),
            _ => thread::sleep(NAP),
        }
        if round % NAPS_PER_REPORT == NAPS_PER_REPORT - 1 {
            let rank = self.members[segment as usize].neighbour.rank;
            log::warn!("rank {rank} has stopped while copying into our buffer");
        }
    }
}
