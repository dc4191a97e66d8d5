//! Elements that have fields: the user's own structs, and the pairs of `MINLOC` and `MAXLOC`.

use super::{Buffer, Element};

/// Makes a struct an [`Element`] that travels as MPI packs it: these fields in this order, with no
/// padding. It matches a C struct that `MPI_Type_create_struct` describes.
///
/// List every field. Each must be an element itself. An array of `bool`s or of such structs is not
/// one, so give its length after its name.
///
/// ```
/// use accelwire_core::ompi::collective::{Element, element};
///
/// #[derive(Clone, Copy)]
/// struct Particle {
///     position: [f64; 3],
///     id: i32,
///     fixed: [bool; 3],
/// }
/// element!(Particle { position, id, fixed[3] });
///
/// assert_eq!((Particle::SIZE, size_of::<Particle>()), (31, 32));
/// ```
///
/// A field for padding would travel, and shift all that follows. So one whose name is `pad` or
/// `padding`, with or without a number, or begins with `_`, does not compile:
///
/// ```compile_fail,E0080
/// #[derive(Clone, Copy)]
/// struct Particle { mass: f64, id: i32, _pad: u32 }
/// accelwire_core::element!(Particle { mass, id, _pad });
/// ```
#[macro_export]
#[doc(alias = "MPI_Type_create_struct")]
macro_rules! element {
    ($name:ty { $($field:tt $([$len:expr])?),+ $(,)? }) => {
        const _: () = {
            use ::core::option::Option;
            use $crate::ompi::collective::{Buffer, Element};

            const fn is_padding(name: &[u8]) -> bool {
                match name {
                    [b'_', ..] | b"pad" | b"padding" => true,
                    [front @ .., b'0'..=b'9' | b'_'] => is_padding(front),
                    _ => false,
                }
            }

            $(::core::assert!(
                !is_padding(::core::stringify!($field).as_bytes()),
                ::core::concat!(
                    "MPI sends no padding: delete the field `",
                    ::core::stringify!($field),
                    "`, or rename it if it holds data"
                )
            );)+

            const fn packed_size<T: Element>(_: fn(&$name) -> &T) -> usize {
                T::SIZE
            }

            fn put<T: Element>(field: &T, into: &mut &mut [u8]) {
                field.pack(into.split_off_mut(..T::SIZE).expect("there is room for all fields"));
            }

            fn take<T: Element>(from: &mut &[u8]) -> Option<T> {
                T::unpack(from.split_off(..T::SIZE)?)
            }

            impl Element for $name {
                const SIZE: usize = 0 $(+ $crate::element!(@size $field $($len)?))+;

                #[inline]
                fn pack(&self, mut into: &mut [u8]) {
                    $($crate::element!(@put self.$field, into $(, $len)?);)+
                }

                #[inline]
                fn unpack(mut from: &[u8]) -> Option<Self> {
                    Option::Some(Self { $($field: $crate::element!(@take from $($len)?)),+ })
                }
            }

            impl Buffer for $name {
                type Element = Self;

                fn runs(&mut self) -> impl Iterator<Item = &mut [Self]> {
                    ::core::iter::once(::core::slice::from_mut(self))
                }
            }
        };
    };
    (@size $field:tt) => { packed_size(|value| &value.$field) };
    (@size $field:tt $len:expr) => { $len * packed_size(|value| &value.$field[0]) };
    (@put $field:expr, $into:ident) => { put(&$field, &mut $into) };
    (@put $field:expr, $into:ident, $len:expr) => {
        $field.iter().for_each(|item| put(item, &mut $into))
    };
    (@take $from:ident) => { take(&mut $from)? };
    (@take $from:ident $len:expr) => {{
        let mut items = [take(&mut $from)?; $len];
        for item in &mut items[1..] {
            *item = take(&mut $from)?;
        }
        items
    }};
}

/// A value and where it is, for [`Op::MinLoc`](super::Op::MinLoc) and
/// [`MaxLoc`](super::Op::MaxLoc). `V` is `f64`, `f32`, `i64`, `i32` or `i16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias("MPI_DOUBLE_INT", "MPI_FLOAT_INT", "MPI_LONG_INT", "MPI_2INT", "MPI_SHORT_INT"))]
pub struct Located<V> {
    /// What is compared.
    pub value: V,
    /// Often a rank. Of equal values, the one with the lower index wins.
    pub index: i32,
}

impl<V: Element> Element for Located<V> {
    const SIZE: usize = V::SIZE + i32::SIZE;

    #[inline]
    fn pack(&self, into: &mut [u8]) {
        let (value, index) = into.split_at_mut(V::SIZE);
        self.value.pack(value);
        self.index.pack(index);
    }

    #[inline]
    fn unpack(from: &[u8]) -> Option<Self> {
        let (value, index) = from.split_at_checked(V::SIZE)?;
        Some(Self { value: V::unpack(value)?, index: i32::unpack(index)? })
    }
}

impl<V: Element> Buffer for Located<V> {
    type Element = Self;

    fn runs(&mut self) -> impl Iterator<Item = &mut [Self]> {
        core::iter::once(core::slice::from_mut(self))
    }
}
