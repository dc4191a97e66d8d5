//! The numbers that collectives carry.

use alloc::vec::Vec;
use core::any::Any;
use core::fmt;

use super::op::Arithmetic;
use super::{Error, Op};
use crate::support::AnyVec;

/// A number that collectives can carry: an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Element: bytemuck::Pod + Send + Sync + Arithmetic + Stored {}

/// A vector of any one [`Element`] type. Converting to and from a `Vec` copies nothing.
#[derive(Clone, PartialEq)]
pub struct Values(Typed);

type Combiner = fn(Op, &[u8], &mut [u8], bool, bool);

/// Puts a `Vec` into [`Values`]. Users cannot name it, which seals [`Element`].
pub trait Stored: Sized {
    fn store(vec: Vec<Self>) -> Values;
}

macro_rules! elements {
    ($($variant:ident $element:ty),*) => {
        #[derive(Clone, PartialEq)]
        enum Typed {
            $($variant(Vec<$element>),)*
            /// The buffer of a send or a receive, which no collective takes.
            Any(AnyVec),
        }

        $(impl Element for $element {}

        impl Stored for $element {
            #[inline]
            fn store(vec: Vec<Self>) -> Values {
                Values(Typed::$variant(vec))
            }
        })*
    };
}

elements!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64);

/// Evaluates `$body` with `$vec` bound to the vector, whatever its type.
macro_rules! with_vec {
    ($typed:expr, $vec:ident => $body:expr, $any:pat => $other:expr) => {
        with_vec!($typed, $vec => $body, $any => $other; U8 I8 U16 I16 U32 I32 U64 I64 F32 F64)
    };
    ($typed:expr, $vec:ident => $body:expr, $any:pat => $other:expr; $($variant:ident)*) => {
        match $typed {
            $(Typed::$variant($vec) => $body,)*
            Typed::Any($any) => $other,
        }
    };
}

impl Values {
    /// The vector, if its elements are `T`s, as they were when it was put in.
    pub fn into_vec<T: 'static>(mut self) -> Option<Vec<T>> {
        self.get_mut().map(core::mem::take)
    }

    /// The vector, if its elements are `T`s.
    #[inline]
    pub fn get_mut<T: 'static>(&mut self) -> Option<&mut Vec<T>> {
        with_vec!(&mut self.0, vec => (vec as &mut dyn Any).downcast_mut(), any => any.get_mut())
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        with_vec!(&self.0, vec => vec.len(), any => any.bytes().len() / any.element_size().max(1))
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its elements as they travel, in this machine's byte order.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        with_vec!(&self.0, vec => bytemuck::cast_slice(vec), any => any.bytes())
    }

    #[inline]
    pub(in crate::ompi) fn as_bytes_mut(&mut self) -> &mut [u8] {
        with_vec!(&mut self.0, vec => bytemuck::cast_slice_mut(vec), any => any.bytes_mut())
    }

    pub(in crate::ompi) fn element_size(&self) -> usize {
        fn of<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        with_vec!(&self.0, vec => of(vec), any => any.element_size().max(1))
    }

    pub(in crate::ompi) fn allows(&self, op: Op) -> bool {
        fn of<T: Element>(_: &[T], op: Op) -> bool {
            op.applies_to::<T>()
        }
        with_vec!(&self.0, vec => of(vec, op), _ => false)
    }

    /// [`Op::combine`] for its type, on bytes that are aligned for that.
    pub(in crate::ompi) fn combiner(&self) -> Combiner {
        fn of<T: Element>(_: &[T]) -> Combiner {
            |op, from, into, swapped, avx| {
                op.combine::<T>(
                    bytemuck::cast_slice(from),
                    bytemuck::cast_slice_mut(into),
                    swapped,
                    avx,
                );
            }
        }
        with_vec!(&self.0, vec => of(vec), _ => |_, _, _, _, _| {})
    }

    /// Adds zeros up to `len` bytes.
    pub(in crate::ompi) fn resize_bytes(&mut self, len: usize) -> Result<(), Error> {
        let count = len / self.element_size();
        with_vec!(&mut self.0, vec => {
            vec.try_reserve_exact(count.saturating_sub(vec.len())).map_err(|_| Error::TooLarge)?;
            vec.resize(count, Default::default());
        }, any => any.resize(count).ok_or(Error::TooLarge)?);
        Ok(())
    }

    pub(in crate::ompi) fn truncate_bytes(&mut self, len: usize) {
        let count = len / self.element_size();
        with_vec!(&mut self.0, vec => vec.truncate(count), any => _ = any.resize(count));
    }
}

impl<T: Element> From<Vec<T>> for Values {
    #[inline]
    fn from(vec: Vec<T>) -> Self {
        T::store(vec)
    }
}

impl Values {
    pub(in crate::ompi) fn from_any(values: AnyVec) -> Self {
        Self(Typed::Any(values))
    }
}

/// No values, as for a barrier.
impl Default for Values {
    fn default() -> Self {
        Self(Typed::U8(Vec::new()))
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn name<T>(_: &[T]) -> &'static str {
            core::any::type_name::<T>()
        }
        with_vec!(&self.0, vec => write!(f, "[{}; {}]", name(vec), vec.len()), any => any.fmt(f))
    }
}
