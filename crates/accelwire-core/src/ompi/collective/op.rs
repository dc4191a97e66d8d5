//! Reductions. Each is a plain loop over two runs of packed elements, which the compiler turns into
//! vector code.

use core::any::{Any, TypeId};
use core::fmt;
use core::hash::{Hash, Hasher};

use super::{Complex, Element, Located};

/// How a reduction combines two values.
///
/// | Reductions | Elements |
/// |---|---|
/// | `Sum` | Integers, floats and [`Complex`] numbers |
/// | `Product`, `Min`, `Max` | Integers and floats |
/// | The bitwise ones | Integers |
/// | The logical ones | Integers and `bool` |
/// | `MinLoc`, `MaxLoc` | [`Located`] |
/// | [Your own](Self::commutative) | Any |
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
    /// The least value, with its index.
    #[doc(alias = "MPI_MINLOC")]
    MinLoc,
    /// The greatest value, with its index.
    #[doc(alias = "MPI_MAXLOC")]
    MaxLoc,
    /// From [`commutative`](Self::commutative) or [`in_rank_order`](Self::in_rank_order).
    #[cfg_attr(feature = "arbitrary", arbitrary(skip))]
    User(UserOp),
}

/// A function of the user's that serves as an [`Op`].
#[derive(Clone, Copy)]
pub struct UserOp {
    function: &'static (dyn Any + Sync),
    /// Gives the type of its elements, and the loop that calls it.
    describe: fn() -> (TypeId, UserLoop),
    commutes: bool,
}

type UserLoop = fn(&dyn Any, &[u8], &mut [u8], bool);
type BuiltInLoop = fn(Op, &[u8], &mut [u8], Quirks);

/// An [`Op`] for one type of element, from [`Op::combiner`].
#[derive(Clone, Copy, Debug)]
pub struct Combiner {
    op: Op,
    /// Unless `op` is the user's.
    built_in: Option<BuiltInLoop>,
    /// The real ranks use `op/avx` for this type.
    avx: bool,
}

/// The cases in which Open MPI's result depends on more than the two operands.
#[derive(Clone, Copy)]
struct Quirks {
    /// On a tie or a NaN, a minimum or maximum keeps `into`, not `from`.
    swapped: bool,
    /// Sums of 8 and 16 bits saturate.
    saturate: bool,
}

/// The narrowest register of `op/avx`. It leaves what does not fill one to scalar code.
const AVX_STEP_BYTES: usize = 16;

impl Op {
    /// Your own reduction, whose operands may be taken in any order. Real ranks must give
    /// `MPI_Op_create` the same function, and 1 for `commute`.
    ///
    /// ```
    /// use accelwire_core::ompi::collective::Op;
    ///
    /// let norm = Op::commutative(&|a: f64, b: f64| a.hypot(b));
    /// ```
    ///
    /// The function must live for ever, so `Box::leak` a closure that captures something.
    #[doc(alias = "MPI_Op_create")]
    pub fn commutative<T: Element, F: Fn(T, T) -> T + Sync>(function: &'static F) -> Self {
        Self::user(function, true)
    }

    /// As [`commutative`](Self::commutative), for a function that is only associative. Its first
    /// operand always comes from lower ranks than its second.
    pub fn in_rank_order<T: Element, F: Fn(T, T) -> T + Sync>(function: &'static F) -> Self {
        Self::user(function, false)
    }

    /// What carries it out on `T`s, if it is defined for them. `avx` is
    /// [`Config::avx_reductions`](super::Config::avx_reductions).
    pub fn combiner<T: Element>(self, avx: bool) -> Option<Combiner> {
        self.combiner_for(TypeId::of::<T>(), avx)
    }

    #[inline]
    pub(super) fn combiner_for(self, element: TypeId, avx: bool) -> Option<Combiner> {
        macro_rules! find {
            ($($type:ty),*) => {$(
                if element == TypeId::of::<$type>() {
                    let (built_in, avx) = (Some(<$type>::combine as _), avx && <$type>::HAS_AVX);
                    return <$type>::has(self).then_some(Combiner { op: self, built_in, avx });
                }
            )*};
        }
        if let Self::User(user) = self {
            let combiner = Combiner { op: self, built_in: None, avx: false };
            return ((user.describe)().0 == element).then_some(combiner);
        }
        find!(f64, i32, f32, i64, u64, u32, u8, usize, isize, i8, u16, i16, bool);
        find!(Complex<f64>, Complex<f32>);
        find!(Located<f64>, Located<f32>, Located<i64>, Located<i32>, Located<i16>);
        None
    }

    pub(super) fn commutes(self) -> bool {
        !matches!(self, Self::User(UserOp { commutes: false, .. }))
    }

    fn user<T: Element, F: Fn(T, T) -> T + Sync>(function: &'static F, commutes: bool) -> Self {
        let describe = || -> (TypeId, UserLoop) {
            (TypeId::of::<T>(), |function, from, into, swapped| {
                let function: &F = function.downcast_ref().expect("it was given as an `F`");
                if swapped {
                    each(from, into, function);
                } else {
                    each(from, into, |into, from| function(from, into));
                }
            })
        };
        Self::User(UserOp { function, describe, commutes })
    }
}

impl Combiner {
    /// Carries out an [`Action::Combine`](super::Action::Combine) on packed elements, to the same
    /// bits as Open MPI.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn combine(self, from: &[u8], into: &mut [u8], swapped: bool) {
        assert_eq!(from.len(), into.len(), "a reduction needs equally many values on each side");
        if let Op::User(user) = self.op {
            (user.describe)().1(user.function, from, into, swapped);
        }
        let Some(combine) = self.built_in else { return };
        let vector_len = if self.avx { from.len() - from.len() % AVX_STEP_BYTES } else { 0 };
        let (vector_from, from) = from.split_at(vector_len);
        let (vector_into, into) = into.split_at_mut(vector_len);
        if vector_len > 0 {
            let quirks = Quirks { swapped: !swapped, saturate: true };
            combine(self.op, vector_from, vector_into, quirks);
        }
        combine(self.op, from, into, Quirks { swapped, saturate: false });
    }
}

impl UserOp {
    fn identity(&self) -> (TypeId, *const (), bool) {
        let function: &dyn Any = self.function;
        (function.type_id(), core::ptr::from_ref(function).cast(), self.commutes)
    }
}

impl PartialEq for UserOp {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for UserOp {}

impl Hash for UserOp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for UserOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.commutes { "commutative" } else { "in_rank_order" })
    }
}

/// The built-in reductions of one type.
trait Arithmetic {
    const HAS_AVX: bool = false;

    fn has(op: Op) -> bool;

    fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks);
}

/// Replaces each element of `into` with `combine(into, from)`. Bytes that are no value stay in the
/// result, whose unpacking then fails.
#[inline(always)]
fn each<T: Element>(from: &[u8], into: &mut [u8], combine: impl Fn(T, T) -> T) {
    for (into, from) in into.chunks_exact_mut(T::SIZE).zip(from.chunks_exact(T::SIZE)) {
        match (T::unpack(into), T::unpack(from)) {
            (Some(a), Some(b)) => combine(a, b).pack(into),
            (Some(_), None) => into.copy_from_slice(from),
            (None, _) => {}
        }
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arithmetic for $integer {
            const HAS_AVX: bool = true;

            fn has(op: Op) -> bool {
                !matches!(op, Op::MinLoc | Op::MaxLoc)
            }

            fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks) {
                match op {
                    Op::Sum if quirks.saturate && Self::BITS <= 16 => {
                        each(from, into, Self::saturating_add);
                    }
                    Op::Sum => each(from, into, Self::wrapping_add),
                    Op::Product => each(from, into, Self::wrapping_mul),
                    Op::Min => each(from, into, Self::min),
                    Op::Max => each(from, into, Self::max),
                    Op::BitAnd => each(from, into, |a: Self, b| a & b),
                    Op::BitOr => each(from, into, |a: Self, b| a | b),
                    Op::BitXor => each(from, into, |a: Self, b| a ^ b),
                    Op::LogicalAnd => each(from, into, |a: Self, b| ((a != 0) & (b != 0)).into()),
                    Op::LogicalOr => each(from, into, |a: Self, b| ((a | b) != 0).into()),
                    _ => each(from, into, |a: Self, b| ((a != 0) ^ (b != 0)).into()),
                }
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arithmetic for $float {
            const HAS_AVX: bool = true;

            fn has(op: Op) -> bool {
                matches!(op, Op::Sum | Op::Product | Op::Min | Op::Max)
            }

            // `f64::min` and `max` skip a NaN, and Open MPI's comparisons do not.
            fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks) {
                match (op, quirks.swapped) {
                    (Op::Sum, _) => each(from, into, |a: Self, b| a + b),
                    (Op::Product, _) => each(from, into, |a: Self, b| a * b),
                    (Op::Min, false) => each(from, into, |a: Self, b| if a < b { a } else { b }),
                    (Op::Min, true) => each(from, into, |a: Self, b| if b < a { b } else { a }),
                    (_, false) => each(from, into, |a: Self, b| if a > b { a } else { b }),
                    (_, true) => each(from, into, |a: Self, b| if b > a { b } else { a }),
                }
            }
        }

        impl Arithmetic for Complex<$float> {
            fn has(op: Op) -> bool {
                op == Op::Sum
            }

            fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks) {
                <$float>::combine(op, from, into, quirks);
            }
        }
    )*};
}

integers!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize);
floats!(f32, f64);

impl Arithmetic for bool {
    fn has(op: Op) -> bool {
        matches!(op, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor)
    }

    fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks) {
        u8::combine(op, from, into, quirks);
    }
}

impl<V: Element + PartialOrd> Arithmetic for Located<V> {
    fn has(op: Op) -> bool {
        matches!(op, Op::MinLoc | Op::MaxLoc)
    }

    // Beside a NaN, Open MPI keeps the right operand.
    fn combine(op: Op, from: &[u8], into: &mut [u8], quirks: Quirks) {
        each(from, into, |into: Self, from| {
            let (left, right) = if quirks.swapped { (into, from) } else { (from, into) };
            if if op == Op::MinLoc { left.value < right.value } else { left.value > right.value } {
                left
            } else if left.value == right.value {
                Self { value: right.value, index: left.index.min(right.index) }
            } else {
                right
            }
        });
    }
}
