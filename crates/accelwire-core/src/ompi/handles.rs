//! The table behind the handles that we put on the wire, where Open MPI puts pointers.

use slab::Slab;

use super::wire::Handle;

/// Values that a peer names by [`Handle`]. A stale or invented handle finds nothing.
#[derive(Debug)]
pub(super) struct HandleTable<T> {
    slots: Slab<(Handle, T)>,
    generation: u32,
}

impl<T> HandleTable<T> {
    pub(super) fn new() -> Self {
        Self { slots: Slab::new(), generation: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The low half of a handle is its slot plus one, because Open MPI gives zero a meaning.
    #[inline]
    pub(super) fn next_handle(&self) -> Handle {
        let generation = self.generation.wrapping_add(1);
        Handle(u64::from(generation) << 32 | (self.slots.vacant_key() as u64 + 1))
    }

    #[inline]
    pub(super) fn insert(&mut self, value: T) -> Handle {
        let handle = self.next_handle();
        self.generation = self.generation.wrapping_add(1);
        self.slots.insert((handle, value));
        handle
    }

    #[inline]
    pub(super) fn get(&self, handle: Handle) -> Option<&T> {
        self.slots.get(slot(handle)).filter(|entry| entry.0 == handle).map(|entry| &entry.1)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        let entry = self.slots.get_mut(slot(handle)).filter(|entry| entry.0 == handle);
        entry.map(|entry| &mut entry.1)
    }

    #[inline]
    pub(super) fn remove(&mut self, handle: Handle) -> Option<T> {
        self.get(handle)?;
        Some(self.slots.remove(slot(handle)).1)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.slots.iter().map(|(_, (handle, value))| (*handle, value))
    }
}

#[inline]
fn slot(handle: Handle) -> usize {
    (handle.0 as u32).wrapping_sub(1) as usize
}
