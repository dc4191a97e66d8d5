//! A caller's `Vec` of any element, which a machine uses as bytes and gives back as it came.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::any::{Any, TypeId, type_name};
use core::{fmt, mem};

use super::{Element, Plain};

/// Never a `Vec<u8>`, which needs no box.
pub(crate) struct AnyVec(Box<dyn Erased>);

/// The type of a vector's elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ElementType {
    pub id: TypeId,
    pub name: &'static str,
    /// On the wire.
    pub size: usize,
}

trait Erased: Send + Sync {
    fn element(&self) -> ElementType;
    fn len(&self) -> usize;
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    fn set_len(&mut self, count: usize) -> bool;
    fn resize(&mut self, count: usize) -> Option<()>;
    fn vec(&mut self) -> &mut dyn Any;
    fn duplicate(&self) -> AnyVec;

    fn is_shared(&self) -> bool {
        false
    }

    fn needs_packing(&self) -> bool {
        false
    }

    fn pack(&mut self) {}

    fn unpack(&mut self, _written: usize) -> bool {
        true
    }
}

/// Values that are their own bytes.
#[derive(Clone)]
struct InPlace<T>(Vec<T>);

/// Plain values in memory that is not a `Vec`. What would change their number takes a copy first.
struct Shared<T: 'static>(&'static mut [T]);

/// Values with a packed copy, of which either may be the newer.
#[derive(Clone)]
struct Packed<T> {
    values: Vec<T>,
    bytes: Vec<u8>,
    newer: Newer,
}

#[derive(Clone, Copy, PartialEq)]
enum Newer {
    Values,
    Bytes,
    Neither,
}

impl AnyVec {
    pub(crate) fn new<T: Element>(values: Vec<T>) -> Self {
        const { assert!(T::SIZE > 0, "an element needs at least one byte") };
        if T::plain().is_some() {
            return Self(Box::new(InPlace(values)));
        }
        let mut packed = Packed { values, bytes: Vec::new(), newer: Newer::Values };
        packed.pack();
        Self(Box::new(packed))
    }

    /// Elements that need packing are copied.
    pub(crate) fn shared<T: Element>(values: &'static mut [T]) -> Self {
        match T::plain() {
            Some(_) => Self(Box::new(Shared(values))),
            None => Self::new(values.to_vec()),
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.is_shared()
    }

    pub(crate) fn needs_packing(&self) -> bool {
        self.0.needs_packing()
    }

    /// Replaces shared memory with a copy.
    pub(crate) fn detach(&mut self) {
        if self.is_shared() {
            *self = self.clone();
        }
    }

    /// The error is `values` itself, if they are bytes.
    #[inline]
    pub(crate) fn unless_bytes<T: Element>(mut values: Vec<T>) -> Result<Self, Vec<u8>> {
        match (&mut values as &mut dyn Any).downcast_mut::<Vec<u8>>() {
            Some(bytes) => Err(mem::take(bytes)),
            None => Ok(Self::new(values)),
        }
    }

    pub(crate) fn element(&self) -> ElementType {
        self.0.element()
    }

    pub(crate) fn element_size(&self) -> usize {
        self.0.element().size
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// After a [`get_mut`](Self::get_mut), it takes a [`pack`](Self::pack) to bring these up to date.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut()
    }

    /// As [`set_len`].
    pub(crate) fn set_len(&mut self, count: usize) -> bool {
        self.0.set_len(count)
    }

    /// Cuts it or adds zeros, if memory allows.
    pub(crate) fn resize(&mut self, count: usize) -> Option<()> {
        self.detach();
        self.0.resize(count)
    }

    pub(crate) fn pack(&mut self) {
        self.0.pack();
    }

    /// Brings the values up to date with the bytes, of which the first `written` are new. If those are
    /// not all values it fails, and the values stay as they were.
    pub(crate) fn unpack(&mut self, written: usize) -> bool {
        self.0.unpack(written)
    }

    /// It is empty unless the elements are `T`s.
    pub(crate) fn into_vec<T: 'static>(mut self) -> Vec<T> {
        self.get_mut().map(mem::take).unwrap_or_default()
    }

    pub(crate) fn get_mut<T: 'static>(&mut self) -> Option<&mut Vec<T>> {
        (self.element().id == TypeId::of::<T>()).then(|| self.0.vec().downcast_mut())?
    }
}

/// Takes `bytes` as a vector of `T`s, which is empty unless those are `u8`s.
#[inline]
pub(crate) fn bytes_as<T: 'static>(mut bytes: Vec<u8>) -> Vec<T> {
    (&mut bytes as &mut dyn Any).downcast_mut().map(mem::take).unwrap_or_default()
}

impl ElementType {
    #[inline]
    pub(crate) fn of<T: Element>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>(), size: T::SIZE }
    }
}

/// Makes bytes `count` long, for all to be overwritten, and says whether memory allowed that.
#[inline]
pub(crate) fn set_len(bytes: &mut Vec<u8>, count: usize) -> bool {
    if count <= bytes.capacity() {
        bytes.resize(count, 0);
        return true;
    }
    // Fresh zeroed pages cost no memory until they are written.
    bytemuck::try_zeroed_vec(count).map(|zeroed| *bytes = zeroed).is_ok()
}

/// Cuts `values` or adds `zero`s, if memory allows.
#[inline]
pub(crate) fn resize<T: Copy>(values: &mut Vec<T>, count: usize, zero: T) -> Option<()> {
    values.try_reserve_exact(count.saturating_sub(values.len())).ok()?;
    values.resize(count, zero);
    Some(())
}

impl<T: Element> InPlace<T> {
    fn plain() -> Plain<T> {
        T::plain().expect("only plain elements are kept in place")
    }
}

impl<T: Element> Erased for InPlace<T> {
    fn element(&self) -> ElementType {
        ElementType::of::<T>()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self) -> &[u8] {
        (Self::plain().bytes)(&self.0)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        (Self::plain().bytes_mut)(&mut self.0)
    }

    fn set_len(&mut self, count: usize) -> bool {
        if count <= self.0.capacity() {
            return self.resize(count).is_some();
        }
        (Self::plain().zeroed_vec)(count).map(|zeroed| self.0 = zeroed).is_some()
    }

    fn resize(&mut self, count: usize) -> Option<()> {
        resize(&mut self.0, count, (Self::plain().zeroed)())
    }

    fn vec(&mut self) -> &mut dyn Any {
        &mut self.0
    }

    fn duplicate(&self) -> AnyVec {
        AnyVec(Box::new(self.clone()))
    }
}

impl<T: Element> Erased for Shared<T> {
    fn element(&self) -> ElementType {
        ElementType::of::<T>()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self) -> &[u8] {
        (InPlace::plain().bytes)(self.0)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        (InPlace::plain().bytes_mut)(self.0)
    }

    fn set_len(&mut self, count: usize) -> bool {
        count == self.len()
    }

    fn resize(&mut self, count: usize) -> Option<()> {
        self.set_len(count).then_some(())
    }

    fn vec(&mut self) -> &mut dyn Any {
        self
    }

    fn duplicate(&self) -> AnyVec {
        AnyVec::new(self.0.to_vec())
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl<T: Element> Erased for Packed<T> {
    fn element(&self) -> ElementType {
        ElementType::of::<T>()
    }

    fn len(&self) -> usize {
        if self.newer == Newer::Bytes { self.bytes.len() / T::SIZE } else { self.values.len() }
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.newer = Newer::Bytes;
        &mut self.bytes
    }

    fn set_len(&mut self, count: usize) -> bool {
        self.newer = Newer::Bytes;
        count.checked_mul(T::SIZE).is_some_and(|len| set_len(&mut self.bytes, len))
    }

    fn resize(&mut self, count: usize) -> Option<()> {
        if count != self.len() {
            resize(&mut self.bytes, count.checked_mul(T::SIZE)?, 0)?;
            self.newer = Newer::Bytes;
        }
        Some(())
    }

    fn vec(&mut self) -> &mut dyn Any {
        self.unpack(0);
        self.newer = Newer::Values;
        &mut self.values
    }

    fn duplicate(&self) -> AnyVec {
        AnyVec(Box::new(self.clone()))
    }

    fn needs_packing(&self) -> bool {
        true
    }

    fn pack(&mut self) {
        if self.newer == Newer::Values {
            self.bytes.resize(self.values.len() * T::SIZE, 0);
            let places = self.bytes.chunks_exact_mut(T::SIZE);
            self.values.iter().zip(places).for_each(|(value, place)| value.pack(place));
            self.newer = Newer::Neither;
        }
    }

    fn unpack(&mut self, written: usize) -> bool {
        if self.newer != Newer::Bytes {
            return true;
        }
        let values = self.bytes.chunks_exact(T::SIZE).map(T::unpack);
        let is_valid =
            written.is_multiple_of(T::SIZE) && values.clone().all(|value| value.is_some());
        if is_valid {
            self.values.clear();
            self.values.extend(values.map(|value| value.expect("it has just been checked")));
        }
        self.newer = if is_valid { Newer::Neither } else { Newer::Values };
        is_valid
    }
}

impl Clone for AnyVec {
    fn clone(&self) -> Self {
        self.0.duplicate()
    }
}

impl PartialEq for AnyVec {
    fn eq(&self, other: &Self) -> bool {
        let [mut ours, mut theirs] = [self, other].map(Self::clone);
        ours.pack();
        theirs.pack();
        (ours.element(), ours.bytes()) == (theirs.element(), theirs.bytes())
    }
}

impl fmt::Debug for AnyVec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}]", self.element().name, self.len())
    }
}
