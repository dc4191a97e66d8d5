//! The memory that the driver lends, and the checks on every reference that is read from it.

use alloc::sync::Arc;
use alloc::vec::Vec;

/// A place in a segment's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// Whose segment: the local index of its rank.
    pub segment: u32,
    /// From the start of the file.
    pub offset: u32,
}

/// The segments of all the ranks of one host. `accelwire-shm` maps real ones.
///
/// Other processes may change any byte at any moment. The endpoint asks only for bytes that lie
/// inside a segment, and for words at multiples of 8. Loads acquire, and stores release.
pub trait Memory: Send + Sync {
    /// The size of a segment's file.
    fn size(&self, segment: u32) -> usize;
    /// Reads a word atomically.
    fn load(&self, at: Location) -> u64;
    /// Writes a word atomically.
    fn store(&self, at: Location, value: u64);
    /// Replaces a word atomically, and gives the old one.
    fn swap(&self, at: Location, value: u64) -> u64;
    /// Replaces a word if it is `old`, and says whether it was.
    fn replace(&self, at: Location, old: u64, new: u64) -> bool;
    /// A sequentially consistent fence.
    fn fence(&self);
    /// Copies bytes out of a segment.
    fn read(&self, at: Location, into: &mut [u8]);
    /// Copies bytes into a segment.
    fn write(&self, at: Location, bytes: &[u8]);

    /// Whether the driver calls [`doze`](crate::ompi::endpoint::Endpoint::doze) before it sleeps,
    /// and wakes at its doorbell. If not, every `Step::Wait` has a deadline.
    fn has_doorbell(&self) -> bool {
        false
    }

    /// Rings the doorbell of a segment's rank.
    fn ring(&self, _segment: u32) {}

    /// Whether we may copy from and to the private memory of a segment's rank.
    fn reaches_process(&self, _segment: u32) -> bool {
        false
    }

    /// `process_vm_readv`. It says whether it filled all of `into`.
    fn read_process(&self, _segment: u32, _address: u64, _into: &mut [u8]) -> bool {
        false
    }

    /// `process_vm_writev`. It says whether it wrote all of `bytes`.
    fn write_process(&self, _segment: u32, _address: u64, _bytes: &[u8]) -> bool {
        false
    }

    /// Whether the process of a segment's rank is known to have ended.
    fn has_ended(&self, _segment: u32) -> bool {
        false
    }

    /// Pauses for the `round`th time while a segment's rank copies into our buffer, which we
    /// cannot give back until it has done so or has ended.
    fn pause(&self, _segment: u32, _round: u64) {}
}

/// Shared memory holds what no rank would write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Corrupt;

/// The reference that names nothing.
pub(super) const NONE: u64 = -2_i64 as u64;

pub(super) struct Segments {
    pub memory: Arc<dyn Memory>,
    /// Our local index.
    pub own: u32,
    /// Where in each file the FIFO lies, and from where references count.
    pub base: u32,
    sizes: Vec<u32>,
}

impl Location {
    /// The caller has checked that this many bytes follow.
    #[inline]
    pub(super) fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl Segments {
    pub(super) fn new(memory: Arc<dyn Memory>, count: u32, own: u32, base: u32) -> Self {
        let sizes = (0..count).map(|n| memory.size(n).try_into().unwrap_or(u32::MAX)).collect();
        Self { memory, own, base, sizes }
    }

    /// Where a reference leads, if that is aligned and has `len` bytes after it.
    #[inline]
    pub(super) fn resolve(&self, reference: u64, len: u32) -> Result<Location, Corrupt> {
        let offset = (reference as u32).checked_add(self.base).ok_or(Corrupt)?;
        let at = Location { segment: (reference >> 32) as u32, offset };
        if offset.is_multiple_of(8) && self.holds(at, len) { Ok(at) } else { Err(Corrupt) }
    }

    #[inline]
    pub(super) fn holds(&self, at: Location, len: u32) -> bool {
        let end = u64::from(at.offset) + u64::from(len);
        self.sizes.get(at.segment as usize).is_some_and(|&size| end <= size.into())
    }

    #[inline]
    pub(super) fn reference(&self, at: Location) -> u64 {
        u64::from(at.segment) << 32 | u64::from(at.offset - self.base)
    }

    #[inline]
    pub(super) fn ours(&self, offset: u32) -> Location {
        Location { segment: self.own, offset }
    }
}

/// A word as the two `u32`s of a C struct, in the order of their addresses.
#[inline]
pub(super) fn halves(word: u64) -> [u32; 2] {
    bytemuck::cast(word)
}

#[inline]
pub(super) fn word(halves: [u32; 2]) -> u64 {
    bytemuck::cast(halves)
}
