//! The caller's memory in a typed call, such as the blocking endpoint's `allreduce`.

use alloc::vec::Vec;
use core::{mem, slice};

use super::Element;

/// Values that a collective replaces with equally many: a `Vec`, a slice, an array or one number.
///
/// An endpoint owns the values while it works. A `Vec` is moved there and back, which costs nothing.
/// The others are copied both ways, through a spare vector that the endpoint keeps.
pub trait Buffer {
    /// The type of each value.
    type Element: Element;

    /// Gives its values, in the memory of `spare` if it has to copy them.
    fn lend(&mut self, spare: &mut Vec<Self::Element>) -> Vec<Self::Element>;

    /// Takes the result, and leaves in `spare` any memory that it does not keep.
    fn restore(&mut self, result: Vec<Self::Element>, spare: &mut Vec<Self::Element>);
}

/// No values, as for a barrier.
impl Buffer for () {
    type Element = u8;

    fn lend(&mut self, _: &mut Vec<u8>) -> Vec<u8> {
        Vec::new()
    }

    fn restore(&mut self, _: Vec<u8>, _: &mut Vec<u8>) {}
}

impl<T: Element> Buffer for Vec<T> {
    type Element = T;

    fn lend(&mut self, _: &mut Vec<T>) -> Vec<T> {
        mem::take(self)
    }

    fn restore(&mut self, result: Vec<T>, _: &mut Vec<T>) {
        *self = result;
    }
}

impl<T: Element> Buffer for [T] {
    type Element = T;

    fn lend(&mut self, spare: &mut Vec<T>) -> Vec<T> {
        spare.clear();
        spare.extend_from_slice(self);
        mem::take(spare)
    }

    fn restore(&mut self, result: Vec<T>, spare: &mut Vec<T>) {
        self.copy_from_slice(&result);
        *spare = result;
    }
}

impl<T: Element, const N: usize> Buffer for [T; N] {
    type Element = T;

    fn lend(&mut self, spare: &mut Vec<T>) -> Vec<T> {
        self[..].lend(spare)
    }

    fn restore(&mut self, result: Vec<T>, spare: &mut Vec<T>) {
        self[..].restore(result, spare);
    }
}

impl<T: Element> Buffer for T {
    type Element = T;

    fn lend(&mut self, spare: &mut Vec<T>) -> Vec<T> {
        slice::from_mut(self).lend(spare)
    }

    fn restore(&mut self, result: Vec<T>, spare: &mut Vec<T>) {
        slice::from_mut(self).restore(result, spare);
    }
}
