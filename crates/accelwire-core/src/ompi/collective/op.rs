//! Reductions. Each is a plain loop over two slices, which the compiler turns into vector code.

use super::Element;

/// How a reduction combines two values. The bitwise and logical ones are only for integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Op {
    /// Integers wrap, but see [`avx_reductions`](super::Config::avx_reductions).
    #[doc(alias = "MPI_SUM")]
    Sum,
    /// Integers wrap.
    #[doc(alias = "MPI_PROD")]
    Product,
    /// The least.
    #[doc(alias = "MPI_MIN")]
    Min,
    /// The greatest.
    #[doc(alias = "MPI_MAX")]
    Max,
    /// `a & b`.
    #[doc(alias = "MPI_BAND")]
    BitAnd,
    /// `a | b`.
    #[doc(alias = "MPI_BOR")]
    BitOr,
    /// `a ^ b`.
    #[doc(alias = "MPI_BXOR")]
    BitXor,
    /// 1 if neither is 0, else 0.
    #[doc(alias = "MPI_LAND")]
    LogicalAnd,
    /// 1 if either is not 0, else 0.
    #[doc(alias = "MPI_LOR")]
    LogicalOr,
    /// 1 if exactly one is 0, else 0.
    #[doc(alias = "MPI_LXOR")]
    LogicalXor,
}

/// The narrowest register of `op/avx`. It leaves what does not fill one to scalar code.
const AVX_STEP_BYTES: usize = 16;

impl Op {
    /// Whether MPI defines it for `T`.
    pub fn applies_to<T: Element>(self) -> bool {
        T::IS_INTEGER || matches!(self, Self::Sum | Self::Product | Self::Min | Self::Max)
    }

    /// Carries out an [`Action::Combine`](super::Action::Combine), to the same bits as Open MPI.
    /// `avx` is [`Config::avx_reductions`](super::Config::avx_reductions).
    ///
    /// # Panics
    ///
    /// If the lengths differ, or it does not [apply to](Self::applies_to) `T`.
    pub fn combine<T: Element>(self, from: &[T], into: &mut [T], swapped: bool, avx: bool) {
        assert_eq!(from.len(), into.len(), "a reduction needs equally many values on each side");
        assert!(self.applies_to::<T>(), "{self:?} is only for integers");
        let step = AVX_STEP_BYTES / size_of::<T>();
        let (vector_from, from) = from.split_at(if avx { from.len() / step * step } else { 0 });
        let (vector_into, into) = into.split_at_mut(vector_from.len());
        if !vector_from.is_empty() {
            T::combine(
                self,
                vector_from,
                vector_into,
                Quirks { swapped: !swapped, saturate: true },
            );
        }
        T::combine(self, from, into, Quirks { swapped, saturate: false });
    }
}

/// The cases in which Open MPI's result depends on more than the two operands.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    /// On a tie or a NaN, a minimum or maximum keeps `into`, not `from`.
    swapped: bool,
    /// Sums of 8 and 16 bits saturate.
    saturate: bool,
}

/// The reductions of one type. Users cannot name it.
pub trait Arithmetic: Sized {
    const IS_INTEGER: bool;

    fn combine(op: Op, from: &[Self], into: &mut [Self], quirks: Quirks);
}

#[inline(always)]
fn each<T: Copy>(from: &[T], into: &mut [T], combine: impl Fn(T, T) -> T) {
    for (into, &from) in into.iter_mut().zip(from) {
        *into = combine(*into, from);
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arithmetic for $integer {
            const IS_INTEGER: bool = true;

            fn combine(op: Op, from: &[Self], into: &mut [Self], quirks: Quirks) {
                match op {
                    Op::Sum if quirks.saturate && Self::BITS <= 16 => {
                        each(from, into, Self::saturating_add);
                    }
                    Op::Sum => each(from, into, Self::wrapping_add),
                    Op::Product => each(from, into, Self::wrapping_mul),
                    Op::Min => each(from, into, Ord::min),
                    Op::Max => each(from, into, Ord::max),
                    Op::BitAnd => each(from, into, |a, b| a & b),
                    Op::BitOr => each(from, into, |a, b| a | b),
                    Op::BitXor => each(from, into, |a, b| a ^ b),
                    Op::LogicalAnd => each(from, into, |a, b| ((a != 0) & (b != 0)).into()),
                    Op::LogicalOr => each(from, into, |a, b| ((a | b) != 0).into()),
                    Op::LogicalXor => each(from, into, |a, b| ((a != 0) ^ (b != 0)).into()),
                }
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arithmetic for $float {
            const IS_INTEGER: bool = false;

            // `f64::min` and `max` skip a NaN, and Open MPI's comparisons do not.
            fn combine(op: Op, from: &[Self], into: &mut [Self], quirks: Quirks) {
                match (op, quirks.swapped) {
                    (Op::Sum, _) => each(from, into, |a, b| a + b),
                    (Op::Product, _) => each(from, into, |a, b| a * b),
                    (Op::Min, false) => each(from, into, |a, b| if a < b { a } else { b }),
                    (Op::Min, true) => each(from, into, |a, b| if b < a { b } else { a }),
                    (Op::Max, false) => each(from, into, |a, b| if a > b { a } else { b }),
                    (Op::Max, true) => each(from, into, |a, b| if b > a { b } else { a }),
                    _ => unreachable!("`Op::combine` has checked that it applies"),
                }
            }
        }
    )*};
}

integers!(u8, i8, u16, i16, u32, i32, u64, i64);
floats!(f32, f64);
