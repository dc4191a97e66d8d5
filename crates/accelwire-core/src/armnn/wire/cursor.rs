//! Integers, strings and offsets, in either byte order.

use alloc::string::String;
use alloc::vec::Vec;

use byteorder::{BE, ByteOrder as _, LE};

use super::Error;
use crate::support::{Reader, Truncated, before_nul};

/// The device chooses it, and both directions use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "TargetEndianness")]
pub enum ByteOrder {
    /// What Arm NN writes on every processor.
    #[default]
    Little,
    /// Allowed by the protocol, and understood by Arm's own host.
    Big,
}

impl ByteOrder {
    #[inline]
    pub(super) fn read_u32(self, bytes: &[u8]) -> u32 {
        if self == Self::Little { LE::read_u32(bytes) } else { BE::read_u32(bytes) }
    }

    #[inline]
    pub(super) fn reader(self, body: &[u8]) -> Reader<'_> {
        Reader::new(body, self == Self::Big)
    }
}

impl From<Truncated> for Error {
    #[inline]
    fn from(Truncated { at }: Truncated) -> Self {
        Self::Truncated { at }
    }
}

/// The kinds of field that only Arm NN has.
pub(super) trait Fields<'a>: Sized {
    /// The high and low half of a word. Two `u16` reads would swap them in one byte order.
    fn halves(&mut self) -> Result<(u16, u16), Error>;

    /// Reads an offset that counts from `base`, and gives a reader at its target.
    fn follow(&mut self, base: usize) -> Result<Self, Error>;

    /// A counted, padded string, up to its NUL. Like Arm's host, this does not insist on the NUL.
    fn counted_text(&mut self) -> Result<&'a [u8], Error>;

    fn c_string(&mut self) -> Result<String, Error>;
}

impl<'a> Fields<'a> for Reader<'a> {
    fn halves(&mut self) -> Result<(u16, u16), Error> {
        let word = self.u32()?;
        Ok(((word >> 16) as u16, word as u16))
    }

    fn follow(&mut self, base: usize) -> Result<Self, Error> {
        let at = self.offset();
        let target = base.saturating_add(self.u32()? as usize);
        self.at(target).map_err(|_| Error::BadOffset { at })
    }

    #[inline]
    fn counted_text(&mut self) -> Result<&'a [u8], Error> {
        let count = self.u32()? as usize;
        let padded = self.bytes(count.checked_next_multiple_of(4).unwrap_or(usize::MAX))?;
        Ok(before_nul(&padded[..count]))
    }

    fn c_string(&mut self) -> Result<String, Error> {
        let text = before_nul(self.rest());
        self.bytes(text.len() + 1)?;
        Ok(lossy(text))
    }
}

pub(super) fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

/// Appends fields to a buffer.
pub(super) struct Writer<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) order: ByteOrder,
}

impl Writer<'_> {
    /// Runs `write`, and takes back what it wrote if it fails.
    pub(super) fn whole(
        out: &mut Vec<u8>,
        order: ByteOrder,
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = out.len();
        write(&mut Writer { out, order }).inspect_err(|_| out.truncate(start))
    }

    pub(super) fn at(&self) -> usize {
        self.out.len()
    }

    fn ordered<const N: usize>(&self, mut little_endian: [u8; N]) -> [u8; N] {
        if self.order == ByteOrder::Big {
            little_endian.reverse();
        }
        little_endian
    }

    pub(super) fn u16(&mut self, value: u16) {
        self.out.extend(self.ordered(value.to_le_bytes()));
    }

    pub(super) fn u32(&mut self, value: u32) {
        self.out.extend(self.ordered(value.to_le_bytes()));
    }

    pub(super) fn u64(&mut self, value: u64) {
        self.out.extend(self.ordered(value.to_le_bytes()));
    }

    pub(super) fn halves(&mut self, high: u16, low: u16) {
        self.u32(u32::from(high) << 16 | u32::from(low));
    }

    /// The length of a list, in the high half of a word.
    pub(super) fn count(&mut self, count: usize) -> Result<(), Error> {
        self.halves(narrow(count)?, 0);
        Ok(())
    }

    /// Leaves room for `count` offsets, and gives the place of the first.
    pub(super) fn slots(&mut self, count: usize) -> usize {
        let first = self.at();
        self.out.resize(first + 4 * count, 0);
        first
    }

    /// Fills `slot` with the distance from `base` to what is written next.
    pub(super) fn point(&mut self, slot: usize, base: usize) -> Result<(), Error> {
        let offset = self.ordered(narrow::<u32>(self.at() - base)?.to_le_bytes());
        self.out[slot..slot + 4].copy_from_slice(&offset);
        Ok(())
    }

    pub(super) fn c_string(&mut self, text: &[u8]) -> Result<(), Error> {
        if text.contains(&0) {
            return Err(Error::NulInText);
        }
        self.out.extend(text);
        self.out.push(0);
        Ok(())
    }

    pub(super) fn counted_text(&mut self, text: &[u8]) -> Result<(), Error> {
        let count = text.len() + 1;
        self.u32(narrow(count)?);
        let end = self.at() + count.next_multiple_of(4);
        self.c_string(text)?;
        self.out.resize(end, 0);
        Ok(())
    }
}

pub(super) fn narrow<T: TryFrom<usize>>(value: usize) -> Result<T, Error> {
    T::try_from(value).map_err(|_| Error::TooLarge)
}
