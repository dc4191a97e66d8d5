//! Runs the `Drop` of a user's buffer only once this thread holds no handle's mutex.
//!
//! A machine drops a shared buffer when its request ends, which is under the mutex. If that is a
//! pool's guard that calls the handle, it would deadlock.

use std::cell::{Cell, RefCell};

thread_local! {
    static LOCKS_HELD: Cell<u32> = const { Cell::new(0) };
    static HAS_PUT_OFF: Cell<bool> = const { Cell::new(false) };
    static PUT_OFF: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
}

/// Pass [`DropUnlocked::new`] to a buffer's `wrap_shared`.
pub(crate) struct DropUnlocked<T: Send + 'static>(Option<T>);

/// Lives for as long as a mutex is held, and a moment longer.
pub(super) struct LockHeld(());

impl<T: Send> DropUnlocked<T> {
    pub(crate) fn new(buf: T) -> Self {
        Self(Some(buf))
    }
}

impl<T: AsRef<[u8]> + Send> AsRef<[u8]> for DropUnlocked<T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], T::as_ref)
    }
}

impl<T: AsMut<[u8]> + Send> AsMut<[u8]> for DropUnlocked<T> {
    fn as_mut(&mut self) -> &mut [u8] {
        self.0.as_mut().map_or(&mut [], T::as_mut)
    }
}

impl<T: Send> Drop for DropUnlocked<T> {
    fn drop(&mut self) {
        if LOCKS_HELD.get() > 0 {
            HAS_PUT_OFF.set(true);
            // It fails only while the thread is ending.
            _ = PUT_OFF.try_with(|list| list.borrow_mut().push(Box::new(self.0.take())));
        }
    }
}

impl LockHeld {
    #[inline]
    pub(super) fn new() -> Self {
        LOCKS_HELD.set(LOCKS_HELD.get() + 1);
        Self(())
    }
}

impl Drop for LockHeld {
    #[inline]
    fn drop(&mut self) {
        LOCKS_HELD.set(LOCKS_HELD.get() - 1);
        if LOCKS_HELD.get() == 0 && HAS_PUT_OFF.take() {
            drop(PUT_OFF.try_with(RefCell::take));
        }
    }
}
