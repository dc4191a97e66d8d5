//! The numbers that collectives carry.

use alloc::vec::Vec;
use core::fmt;

use super::op::Arithmetic;

/// A number that collectives can carry: an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Element: bytemuck::Pod + Send + Sync + Arithmetic + Stored {}

/// A vector of any one [`Element`] type. Converting to and from a `Vec` copies nothing.
#[derive(Clone, PartialEq)]
pub struct Values(Typed);

/// Puts a `Vec` into [`Values`] and finds it again. Users cannot name it, which seals [`Element`].
pub trait Stored: Sized {
    fn store(vec: Vec<Self>) -> Values;
    fn find(values: &mut Values) -> Option<&mut Vec<Self>>;
}

macro_rules! elements {
    ($($variant:ident $element:ty),*) => {
        #[derive(Clone, PartialEq)]
        enum Typed {
            $($variant(Vec<$element>)),*
        }

        $(impl Element for $element {}

        impl Stored for $element {
            #[inline]
            fn store(vec: Vec<Self>) -> Values {
                Values(Typed::$variant(vec))
            }

            #[inline]
            fn find(values: &mut Values) -> Option<&mut Vec<Self>> {
                if let Typed::$variant(vec) = &mut values.0 { Some(vec) } else { None }
            }
        })*
    };
}

elements!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64);

/// Evaluates `$body` with `$vec` bound to the vector, whatever its type.
macro_rules! with_vec {
    ($typed:expr, $vec:ident => $body:expr) => {
        with_vec!($typed, $vec => $body; U8 I8 U16 I16 U32 I32 U64 I64 F32 F64)
    };
    ($typed:expr, $vec:ident => $body:expr; $($variant:ident)*) => {
        match $typed {
            $(Typed::$variant($vec) => $body),*
        }
    };
}

impl Values {
    /// The vector, if its elements are `T`s, as they were when it was put in.
    pub fn into_vec<T: Element>(mut self) -> Option<Vec<T>> {
        T::find(&mut self).map(core::mem::take)
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        with_vec!(&self.0, vec => vec.len())
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its elements as they travel, in this machine's byte order.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        with_vec!(&self.0, vec => bytemuck::cast_slice(vec))
    }
}

impl<T: Element> From<Vec<T>> for Values {
    #[inline]
    fn from(vec: Vec<T>) -> Self {
        T::store(vec)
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
        write!(f, "[{}; {}]", with_vec!(&self.0, vec => name(vec)), self.len())
    }
}
