//! A caller's `Vec` of any plain type, which a machine uses as bytes and gives back as it came.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::{Any, type_name};
use core::{fmt, mem};

use bytemuck::Pod;

/// Never a `Vec<u8>`, which needs no box.
pub(crate) struct AnyVec(Box<dyn Erased>);

trait Erased: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    fn element(&self) -> (&'static str, usize);
    fn set_len(&mut self, count: usize) -> bool;
    fn resize(&mut self, count: usize) -> Option<()>;
    fn duplicate(&self) -> AnyVec;
}

impl AnyVec {
    /// The error is `values` itself, if they are bytes.
    #[inline]
    pub(crate) fn unless_bytes<T: Pod + Send + Sync>(mut values: Vec<T>) -> Result<Self, Vec<u8>> {
        match (&mut values as &mut dyn Any).downcast_mut::<Vec<u8>>() {
            Some(bytes) => Err(mem::take(bytes)),
            None => Ok(Self(Box::new(values))),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }

    pub(crate) fn element_size(&self) -> usize {
        self.0.element().1
    }

    /// As [`set_len`].
    pub(crate) fn set_len(&mut self, count: usize) -> bool {
        self.0.set_len(count)
    }

    /// Cuts it or adds zeros, if memory allows.
    pub(crate) fn resize(&mut self, count: usize) -> Option<()> {
        self.0.resize(count)
    }

    pub(crate) fn get_mut<T: 'static>(&mut self) -> Option<&mut Vec<T>> {
        (&mut *self.0 as &mut dyn Any).downcast_mut()
    }
}

/// Makes `values` `count` long, for all to be overwritten, and says whether memory allowed that.
#[inline]
pub(crate) fn set_len<T: Pod>(values: &mut Vec<T>, count: usize) -> bool {
    if count <= values.capacity() {
        values.resize(count, T::zeroed());
        return true;
    }
    // Fresh zeroed pages cost no memory until they are written.
    bytemuck::try_zeroed_vec(count).map(|zeroed| *values = zeroed).is_ok()
}

impl<T: Pod + Send + Sync> Erased for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::try_cast_slice(self).unwrap_or_default()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::try_cast_slice_mut(self).unwrap_or_default()
    }

    fn element(&self) -> (&'static str, usize) {
        (type_name::<T>(), size_of::<T>())
    }

    fn set_len(&mut self, count: usize) -> bool {
        set_len(self, count)
    }

    fn resize(&mut self, count: usize) -> Option<()> {
        self.try_reserve_exact(count.saturating_sub(self.len())).ok()?;
        self.resize(count, T::zeroed());
        Some(())
    }

    fn duplicate(&self) -> AnyVec {
        AnyVec(Box::new(self.clone()))
    }
}

impl Clone for AnyVec {
    fn clone(&self) -> Self {
        self.0.duplicate()
    }
}

impl PartialEq for AnyVec {
    fn eq(&self, other: &Self) -> bool {
        (self.0.element(), self.bytes()) == (other.0.element(), other.bytes())
    }
}

impl fmt::Debug for AnyVec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, size) = self.0.element();
        write!(f, "[{name}; {}]", self.bytes().len() / size.max(1))
    }
}
