//! The types whose values can travel in a message.

use alloc::vec::Vec;
use core::any::Any;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};

/// A type that messages and collectives can carry, in this host's byte order.
///
/// | Type | Travels |
/// |---|---|
/// | Numbers, `usize`, complex numbers, and arrays of those | As it lies in memory, with no copy |
/// | `bool` and `char` | The same bytes, which are checked on arrival |
/// | A struct that is named in `ompi::element!` | Field by field with no padding, as MPI packs a derived datatype |
/// | A type that you declare [`Verbatim`] | As it lies in memory |
///
/// To be `bytemuck::Pod` is not enough. The `Pod` twin of C's `{double; int}` has 16 bytes, of which
/// MPI sends 12, and nothing on the wire would show the difference.
#[doc(alias("MPI_Datatype", "Equivalence"))]
#[diagnostic::on_unimplemented(
    note = "for a struct of your own, list its fields: `ompi::element!(Particle {{ mass, id }});`",
    note = "MPI sends no padding, so delete any field that stands for some"
)]
pub trait Element: Copy + Send + Sync + 'static {
    /// How many bytes one value has on the wire. It must not be 0.
    #[doc(alias = "MPI_Type_size")]
    const SIZE: usize;

    /// Writes it to [`SIZE`](Self::SIZE) bytes.
    #[doc(alias = "MPI_Pack")]
    fn pack(&self, into: &mut [u8]);

    /// Reads it from [`SIZE`](Self::SIZE) bytes, unless they are no value of this type.
    #[doc(alias = "MPI_Unpack")]
    fn unpack(from: &[u8]) -> Option<Self>;

    /// How to see its slices as bytes, if it is `Pod`. Leave it as it is.
    #[inline]
    fn plain() -> Option<Plain<Self>> {
        None
    }
}

/// An [`Element`] of which every byte in memory travels, as when C sends `sizeof` times `MPI_BYTE`.
///
/// Declare it for an enum that derives bytemuck's `NoUninit` and `CheckedBitPattern`, or for a `Pod`
/// struct, which then needs no copy. **A struct with a field for padding does not match a derived
/// datatype or `MPI_DOUBLE_INT`.** Use `ompi::element!` for those.
pub trait Verbatim: NoUninit + CheckedBitPattern<Bits: Pod> + Send + Sync {}

macro_rules! verbatim {
    ($($element:ty),*) => { $(impl Verbatim for $element {})* };
}

verbatim!(u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64, bool, char);

impl<T: Verbatim + Pod, const N: usize> Verbatim for [T; N] {}

#[cfg(feature = "ompi")]
impl<T: Verbatim + Pod> Verbatim for num_complex::Complex<T> {}

/// Proof that an [`Element`] needs no packing: any bytes are a value, and it has no others.
#[derive(Clone, Copy, Debug)]
pub struct Plain<T> {
    /// The bytes of some values.
    pub bytes: fn(&[T]) -> &[u8],
    /// The same, to write to.
    pub bytes_mut: fn(&mut [T]) -> &mut [u8],
    pub(crate) zeroed: fn() -> T,
    /// So many values in fresh zeroed pages, which cost no memory until they are written.
    pub(crate) zeroed_vec: fn(usize) -> Option<Vec<T>>,
}

#[diagnostic::do_not_recommend]
impl<T: Verbatim> Element for T {
    const SIZE: usize = size_of::<T>();

    #[inline]
    fn pack(&self, into: &mut [u8]) {
        into.copy_from_slice(bytemuck::bytes_of(self));
    }

    #[inline]
    fn unpack(from: &[u8]) -> Option<Self> {
        bytemuck::checked::try_pod_read_unaligned(from).ok()
    }

    /// Only a `Pod` type is its own `Bits`. The compiler resolves the comparison.
    #[inline]
    fn plain() -> Option<Plain<Self>> {
        let of_bits = Plain::<T::Bits> {
            bytes: bytemuck::cast_slice,
            bytes_mut: bytemuck::cast_slice_mut,
            zeroed: bytemuck::Zeroable::zeroed,
            zeroed_vec: |count| bytemuck::try_zeroed_vec(count).ok(),
        };
        (&of_bits as &dyn Any).downcast_ref().copied()
    }
}
