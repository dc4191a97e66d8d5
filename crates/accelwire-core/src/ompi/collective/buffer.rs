//! The caller's memory in a typed call, such as the blocking endpoint's `allreduce`.

use alloc::vec::Vec;
use core::{iter, mem, slice};

use super::{Complex, Element};
use crate::SendBuf;

/// Values that a call reads, or replaces with equally many: a `Vec`, a slice, an array, one value,
/// or [`Strided`] parts of a slice.
///
/// An endpoint owns the values while it works. A `Vec` is moved there and back, which costs nothing.
/// The others are copied both ways, through a spare vector that the endpoint keeps. A blocking call
/// with no timeout works in a long slice itself.
pub trait Buffer {
    /// The type of each value.
    type Element: Element;

    /// The runs of memory that hold its values, in order.
    fn runs(&mut self) -> impl Iterator<Item = &mut [Self::Element]>;

    /// All its values, if they lie side by side and [`lend`](Self::lend) would copy them.
    fn as_one_run(&mut self) -> Option<&mut [Self::Element]> {
        None
    }

    /// Gives its values, in the memory of `spare` if it has to copy them.
    fn lend(&mut self, spare: &mut Vec<Self::Element>) -> Vec<Self::Element> {
        spare.clear();
        self.runs().for_each(|run| spare.extend_from_slice(run));
        mem::take(spare)
    }

    /// Takes as much of the result as fits, and leaves in `spare` any memory that it does not keep.
    fn restore(&mut self, result: Vec<Self::Element>, spare: &mut Vec<Self::Element>) {
        fill(self, &result);
        *spare = result;
    }
}

/// Runs of equal length at equal distances in a slice, such as a matrix's column. Only they travel.
///
/// A send takes one in place of a `Vec`, and a collective in place of a slice.
///
/// ```
/// use accelwire_core::ompi::collective::Strided;
///
/// let (mut matrix, width) = ([0; 6], 3);
/// Strided::new_mut(&mut matrix[1..], 1, width).fill(&[7, 8]);
/// assert_eq!(matrix, [0, 7, 0, 0, 8, 0]);
/// ```
#[derive(Clone, Copy, Debug)]
#[doc(alias = "MPI_Type_vector")]
pub struct Strided<S> {
    values: S,
    run: usize,
    stride: usize,
}

impl<'a, T> Strided<&'a [T]> {
    /// The first `run` of every `stride` values, up to the slice's end.
    ///
    /// # Panics
    ///
    /// If `stride` is 0, or less than `run`.
    #[track_caller]
    pub fn new(values: &'a [T], run: usize, stride: usize) -> Self {
        assert!(stride >= run.max(1), "runs of {run} values cannot begin every {stride}");
        Self { values, run, stride }
    }
}

impl<'a, T: Element> Strided<&'a mut [T]> {
    /// As [`new`](Strided::new), to write to.
    #[track_caller]
    pub fn new_mut(values: &'a mut [T], run: usize, stride: usize) -> Self {
        let Strided { run, stride, .. } = Strided::new(values, run, stride);
        Self { values, run, stride }
    }

    /// Writes what a started receive has brought to its first places, as far as both go.
    pub fn fill(&mut self, values: &[T]) {
        fill(self, values);
    }
}

impl<T: Element> From<Strided<&[T]>> for SendBuf<T> {
    fn from(Strided { values, run, stride }: Strided<&[T]>) -> Self {
        let mut packed = Vec::with_capacity(values.len().div_ceil(stride) * run.min(values.len()));
        for row in values.chunks(stride) {
            packed.extend(row.iter().take(run));
        }
        Self::values(packed)
    }
}

fn fill<B: Buffer + ?Sized>(buffer: &mut B, mut values: &[B::Element]) {
    for run in buffer.runs() {
        let len = run.len().min(values.len());
        run[..len].copy_from_slice(&values[..len]);
        values = &values[len..];
    }
}

impl<T: Element> Buffer for Strided<&mut [T]> {
    type Element = T;

    fn runs(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.values.chunks_mut(self.stride).map(|row| {
            let len = row.len().min(self.run);
            &mut row[..len]
        })
    }
}

/// No values, as for a barrier.
impl Buffer for () {
    type Element = u8;

    fn runs(&mut self) -> impl Iterator<Item = &mut [u8]> {
        iter::empty()
    }

    fn lend(&mut self, _: &mut Vec<u8>) -> Vec<u8> {
        Vec::new()
    }
}

impl<T: Element> Buffer for Vec<T> {
    type Element = T;

    fn runs(&mut self) -> impl Iterator<Item = &mut [T]> {
        iter::once(&mut self[..])
    }

    fn lend(&mut self, _: &mut Vec<T>) -> Vec<T> {
        mem::take(self)
    }

    fn restore(&mut self, result: Vec<T>, _: &mut Vec<T>) {
        *self = result;
    }
}

impl<T: Element> Buffer for [T] {
    type Element = T;

    fn runs(&mut self) -> impl Iterator<Item = &mut [T]> {
        iter::once(self)
    }

    fn as_one_run(&mut self) -> Option<&mut [T]> {
        Some(self)
    }
}

impl<T: Element, const N: usize> Buffer for [T; N] {
    type Element = T;

    fn runs(&mut self) -> impl Iterator<Item = &mut [T]> {
        iter::once(&mut self[..])
    }

    fn as_one_run(&mut self) -> Option<&mut [T]> {
        Some(self)
    }
}

/// One impl for every `Element` would overlap with those above.
macro_rules! single {
    ($($element:ty),*) => {$(
        impl Buffer for $element {
            type Element = Self;

            fn runs(&mut self) -> impl Iterator<Item = &mut [Self]> {
                iter::once(slice::from_mut(self))
            }
        }
    )*};
}

single!(u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64, bool, char);
single!(Complex<f32>, Complex<f64>);
