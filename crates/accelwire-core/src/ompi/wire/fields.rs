//! Open MPI's headers are C structs, so their fields are read and written by offset.

use alloc::vec::Vec;

use super::{ByteOrder, Handle};
use crate::support::{Reader, Truncated};

/// A header whose length has been checked.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(pub &'a [u8], pub ByteOrder);

/// A zeroed header at the end of the output.
pub(super) struct Writer<'a>(pub &'a mut [u8], pub ByteOrder);

impl<'a> Writer<'a> {
    #[inline]
    pub(super) fn append(out: &'a mut Vec<u8>, len: usize, order: ByteOrder) -> Self {
        let start = out.len();
        out.resize(start + len, 0);
        Self(&mut out[start..], order)
    }

    #[inline]
    pub(super) fn bytes(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.0[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    #[inline]
    pub(super) fn handle(&mut self, at: usize, handle: Handle) -> &mut Self {
        self.bytes(at, &handle.0.to_le_bytes())
    }
}

impl<'a> Fields<'a> {
    #[inline]
    pub(super) fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        self.read(at, Reader::array)
    }

    #[inline]
    pub(super) fn handle(self, at: usize) -> Handle {
        Handle(u64::from_le_bytes(self.bytes(at)))
    }

    #[inline]
    fn read<T>(self, at: usize, field: impl FnOnce(&mut Reader<'a>) -> Result<T, Truncated>) -> T {
        let reader = Reader::new(self.0, self.1 == ByteOrder::Big).at(at);
        reader.and_then(|mut reader| field(&mut reader)).expect("the header's length was checked")
    }
}

macro_rules! integer_fields {
    ($($int:ident)*) => {$(
        impl Fields<'_> {
            #[inline]
            pub(super) fn $int(self, at: usize) -> $int {
                self.read(at, Reader::$int)
            }
        }

        impl Writer<'_> {
            #[inline]
            pub(super) fn $int(&mut self, at: usize, value: $int) -> &mut Self {
                match self.1 {
                    ByteOrder::Little => self.bytes(at, &value.to_le_bytes()),
                    ByteOrder::Big => self.bytes(at, &value.to_be_bytes()),
                }
            }
        }
    )*};
}

integer_fields!(u16 u32 i32 u64 i64);
