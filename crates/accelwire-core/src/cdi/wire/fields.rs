//! The little-endian integers and NUL-padded text that CDI's own formats are made of.

use alloc::vec::Vec;

use super::Error;

/// What is left of a message.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn bytes(&mut self, length: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..length).ok_or(Error::Truncated)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (field, rest) = self.0.split_first_chunk().ok_or(Error::Truncated)?;
        self.0 = rest;
        Ok(*field)
    }

    pub(super) fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }

    /// The SDK leaves old bytes after the NUL, and a full field has none.
    pub(super) fn text(&mut self, size: usize) -> Result<&'a [u8], Error> {
        Ok(self.bytes(size)?.split(|&byte| byte == 0).next().unwrap_or_default())
    }
}

/// Appends exactly `size` bytes: `bytes`, cut or padded with zeros.
pub(super) fn put_padded(out: &mut Vec<u8>, bytes: &[u8], size: usize) {
    let end = out.len() + size;
    out.extend_from_slice(&bytes[..bytes.len().min(size)]);
    out.resize(end, 0);
}
