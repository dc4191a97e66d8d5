//! Integers, strings and offsets, in either byte order.

use alloc::string::String;
use alloc::vec::Vec;

use byteorder::{BE, ByteOrder as _, LE};

use super::Error;

/// The device chooses it, and both directions use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    pub(super) fn read_u64(self, bytes: &[u8]) -> u64 {
        if self == Self::Little { LE::read_u64(bytes) } else { BE::read_u64(bytes) }
    }
}

/// A position in a packet's body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    body: &'a [u8],
    pub(super) order: ByteOrder,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn new(body: &'a [u8], order: ByteOrder) -> Self {
        Self { rest: body, body, order }
    }

    #[inline]
    pub(super) fn at(&self) -> usize {
        self.body.len() - self.rest.len()
    }

    #[inline]
    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.rest.split_off(..count).ok_or_else(|| Error::Truncated { at: self.at() })
    }

    pub(super) fn u8(&mut self) -> Result<u8, Error> {
        Ok(self.bytes(1)?[0])
    }

    pub(super) fn u16(&mut self) -> Result<u16, Error> {
        let bytes = self.bytes(2)?;
        Ok(if self.order == ByteOrder::Little { LE::read_u16(bytes) } else { BE::read_u16(bytes) })
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Result<u32, Error> {
        Ok(self.order.read_u32(self.bytes(4)?))
    }

    #[inline]
    pub(super) fn u64(&mut self) -> Result<u64, Error> {
        Ok(self.order.read_u64(self.bytes(8)?))
    }

    /// The high and low half of a word. Two `u16` reads would swap them in one byte order.
    pub(super) fn halves(&mut self) -> Result<(u16, u16), Error> {
        let word = self.u32()?;
        Ok(((word >> 16) as u16, word as u16))
    }

    /// Reads an offset that counts from `base`, and gives a reader at its target.
    pub(super) fn follow(&mut self, base: usize) -> Result<Self, Error> {
        let at = self.at();
        let target = base.saturating_add(self.u32()? as usize);
        let rest = self.body.get(target..).ok_or(Error::BadOffset { at })?;
        Ok(Self { rest, ..*self })
    }

    /// A counted, padded string, up to its NUL. Like Arm's host, this does not insist on the NUL.
    #[inline]
    pub(super) fn counted_text(&mut self) -> Result<&'a [u8], Error> {
        let count = self.u32()? as usize;
        let padded = self.bytes(count.checked_next_multiple_of(4).unwrap_or(usize::MAX))?;
        Ok(before_nul(&padded[..count]))
    }

    pub(super) fn c_string(&mut self) -> Result<String, Error> {
        let text = before_nul(self.rest);
        self.bytes(text.len() + 1)?;
        Ok(lossy(text))
    }
}

#[inline]
pub(super) fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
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
