//! An endpoint's memory: equal slots, each with a provider's context and room for one message.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use super::abi::CONTEXT_BYTES;

/// Registration pins whole pages, so they are not shared with other data.
const PAGE_BYTES: usize = 4096;

/// It is not a `Vec`, because the provider writes to some slots while we read others.
#[derive(Debug)]
pub(super) struct Slots {
    start: NonNull<u8>,
    layout: Layout,
    stride: usize,
    /// Whether each slot is with the provider.
    posted: Vec<bool>,
    pub(super) buffer_bytes: usize,
}

impl Slots {
    /// Gives `None` if there is not that much memory.
    pub(super) fn new(count: usize, buffer_bytes: usize) -> Option<Self> {
        let stride = buffer_bytes.checked_next_multiple_of(64)?.checked_add(CONTEXT_BYTES)?;
        let size = stride.checked_mul(count.max(1))?;
        let layout = Layout::from_size_align(size, PAGE_BYTES).ok()?.pad_to_align();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self { start, layout, stride, posted: vec![false; count], buffer_bytes })
    }

    /// The start and the length of all of it.
    pub(super) fn region(&self) -> (*const u8, usize) {
        (self.start.as_ptr(), self.layout.size())
    }

    /// The buffer of a slot that is not with the provider.
    pub(super) fn buffer(&mut self, slot: usize) -> &mut [u8] {
        assert!(!self.posted[slot]);
        // SAFETY: the slot exists, its bytes are initialised, and the provider does not have it.
        unsafe {
            let buffer = self.start.add(slot * self.stride + CONTEXT_BYTES);
            std::slice::from_raw_parts_mut(buffer.as_ptr(), self.buffer_bytes)
        }
    }

    /// Marks a slot as the provider's, and gives its context and its buffer.
    pub(super) fn lend(&mut self, slot: usize) -> (*mut u8, *mut u8) {
        assert!(!std::mem::replace(&mut self.posted[slot], true));
        let context = self.start.as_ptr().wrapping_add(slot * self.stride);
        (context, context.wrapping_add(CONTEXT_BYTES))
    }

    /// Takes back the lent slot that has this context, if there is one.
    ///
    /// # Safety
    ///
    /// The provider has to be done with it.
    pub(super) unsafe fn take_back(&mut self, context: usize) -> Option<usize> {
        let slot = context.checked_sub(self.start.addr().get())? / self.stride;
        std::mem::take(self.posted.get_mut(slot)?).then_some(slot)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and its endpoint has been closed.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}
