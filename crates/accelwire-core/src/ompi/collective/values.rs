//! The vectors that collectives carry.

use alloc::vec::Vec;
use core::any::Any;
use core::{fmt, mem};

use super::{Combiner, Element, Error, Op};
use crate::support::{AnyVec, ElementType, resize};

/// A vector of any one [`Element`] type. Converting to and from a `Vec` copies nothing, unless the
/// elements must be packed.
#[derive(Clone)]
pub struct Values(Typed);

macro_rules! numbers {
    ($($variant:ident $number:ty),*) => {
        /// The commonest types need no box, so that a warm call allocates nothing.
        #[derive(Clone, PartialEq)]
        enum Typed {
            $($variant(Vec<$number>),)*
            Any(AnyVec),
        }

        impl<T: Element> From<Vec<T>> for Values {
            #[inline]
            fn from(mut vec: Vec<T>) -> Self {
                $(if let Some(numbers) = (&mut vec as &mut dyn Any).downcast_mut() {
                    return Self(Typed::$variant(mem::take(numbers)));
                })*
                Self::from_any(AnyVec::new(vec))
            }
        }
    };
}

numbers!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64);

/// Evaluates `$body` with `$vec` bound to a vector of numbers, or else `$other`.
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
    /// For an adapter that lends its caller's slice, in which a collective then works with no copy.
    /// [`release_shared`](crate::ompi::endpoint::Endpoint::release_shared) takes it back.
    ///
    /// It has the result, unless the call's values come back as a vector. They do if their number
    /// changes or they need packing, and may after a failure.
    pub fn shared<T: Element>(values: &'static mut [T]) -> Self {
        Self::from_any(AnyVec::shared(values))
    }

    /// The vector, if its elements are `T`s, as they were when it was put in.
    pub fn into_vec<T: 'static>(mut self) -> Option<Vec<T>> {
        self.get_mut().map(mem::take)
    }

    /// The vector, if its elements are `T`s.
    #[inline]
    pub fn get_mut<T: 'static>(&mut self) -> Option<&mut Vec<T>> {
        with_vec!(&mut self.0, vec => (vec as &mut dyn Any).downcast_mut(), any => any.get_mut())
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        with_vec!(&self.0, vec => vec.len(), any => any.len())
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(in crate::ompi) fn from_any(values: AnyVec) -> Self {
        Self(Typed::Any(values))
    }

    pub(in crate::ompi) fn is_shared(&self) -> bool {
        matches!(&self.0, Typed::Any(any) if any.is_shared())
    }

    /// Replaces shared memory with a copy.
    pub(in crate::ompi) fn detach(&mut self) {
        if let Typed::Any(any) = &mut self.0 {
            any.detach();
        }
    }

    /// Its elements as they travel, between [`pack`](Self::pack) and [`unpack`](Self::unpack).
    #[inline]
    pub(in crate::ompi) fn as_bytes(&self) -> &[u8] {
        with_vec!(&self.0, vec => bytemuck::cast_slice(vec), any => any.bytes())
    }

    #[inline]
    pub(in crate::ompi) fn as_bytes_mut(&mut self) -> &mut [u8] {
        with_vec!(&mut self.0, vec => bytemuck::cast_slice_mut(vec), any => any.bytes_mut())
    }

    #[inline]
    pub(in crate::ompi) fn pack(&mut self) {
        if let Typed::Any(any) = &mut self.0 {
            any.pack();
        }
    }

    #[inline]
    pub(in crate::ompi) fn unpack(&mut self) -> Result<(), Error> {
        let Typed::Any(any) = &mut self.0 else { return Ok(()) };
        any.unpack(any.bytes().len())
            .then_some(())
            .ok_or(Error::InvalidValue { element: any.element().name })
    }

    pub(in crate::ompi) fn element_size(&self) -> usize {
        self.element().size
    }

    #[inline]
    pub(in crate::ompi) fn combiner(&self, op: Op, avx: bool) -> Result<Combiner, Error> {
        let ElementType { id, name, .. } = self.element();
        op.combiner_for(id, avx).ok_or(Error::WrongElement { op, element: name })
    }

    /// Cuts it to `len` bytes, or adds zeros.
    pub(in crate::ompi) fn resize_bytes(&mut self, len: usize) -> Result<(), Error> {
        if len == self.as_bytes().len() {
            return Ok(());
        }
        let count = len / self.element_size();
        with_vec!(&mut self.0, vec => resize(vec, count, Default::default()), any => any.resize(count))
            .ok_or(Error::TooLarge)
    }

    #[inline]
    fn element(&self) -> ElementType {
        fn of<T: Element>(_: &[T]) -> ElementType {
            ElementType::of::<T>()
        }
        with_vec!(&self.0, vec => of(vec), any => any.element())
    }
}

/// No values, as for a barrier.
impl Default for Values {
    fn default() -> Self {
        Self(Typed::U8(Vec::new()))
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        // Numbers are boxed too, if a send or a receive had them.
        if matches!(self.0, Typed::Any(_)) == matches!(other.0, Typed::Any(_)) {
            return self.0 == other.0;
        }
        self.element() == other.element() && self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}]", self.element().name, self.len())
    }
}
