//! Writing attributes.

use alloc::vec::Vec;

use super::attribute::{HEADER_BYTES, KIND_MASK, NESTED, NETWORK_ORDER};
use super::{Attribute, Error, padding};

/// Appends the attributes that `write` gives: all of them, or none if one is too large.
#[inline]
pub fn write_attributes(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Writer<'_>),
) -> Result<(), Error> {
    let start = out.len();
    let mut writer = Writer { out, result: Ok(()) };
    write(&mut writer);
    writer.result.inspect_err(|_| writer.out.truncate(start))
}

/// Adds attributes with their lengths, flags and padding. [`write_attributes`] lends one.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    result: Result<(), Error>,
}

impl Writer<'_> {
    /// A one-byte integer.
    #[inline]
    pub fn u8(&mut self, kind: u16, value: u8) {
        self.bytes(kind, &[value]);
    }

    /// A two-byte integer.
    #[inline]
    pub fn u16(&mut self, kind: u16, value: u16) {
        self.bytes(kind, &value.to_ne_bytes());
    }

    /// A four-byte integer.
    #[inline]
    pub fn u32(&mut self, kind: u16, value: u32) {
        self.bytes(kind, &value.to_ne_bytes());
    }

    /// An eight-byte integer. No padding attribute goes before it: the kernel refuses those.
    #[inline]
    pub fn u64(&mut self, kind: u16, value: u64) {
        self.bytes(kind, &value.to_ne_bytes());
    }

    /// A `uint`: four bytes if the value fits, otherwise eight.
    #[inline]
    #[doc(alias = "nla_put_uint")]
    pub fn uint(&mut self, kind: u16, value: u64) {
        match u32::try_from(value) {
            Ok(narrow) => self.u32(kind, narrow),
            Err(_) => self.u64(kind, value),
        }
    }

    /// A `sint`: four bytes if the value fits, otherwise eight.
    #[inline]
    #[doc(alias = "nla_put_sint")]
    pub fn sint(&mut self, kind: u16, value: i64) {
        match i32::try_from(value) {
            Ok(narrow) => self.u32(kind, narrow.cast_unsigned()),
            Err(_) => self.u64(kind, value.cast_unsigned()),
        }
    }

    /// Text and a NUL. A NUL inside it is an error, since a reader would stop there.
    #[inline]
    pub fn text(&mut self, kind: u16, text: &str) {
        if text.contains('\0') {
            self.result = Err(Error::Value { attribute: kind });
        }
        self.record(kind, 0, |w| w.out.extend(text.bytes().chain([0])));
    }

    /// A flag, which is true by being there.
    #[inline]
    #[doc(alias = "nla_put_flag")]
    pub fn flag(&mut self, kind: u16) {
        self.bytes(kind, &[]);
    }

    /// Any payload.
    #[inline]
    pub fn bytes(&mut self, kind: u16, payload: &[u8]) {
        self.attribute(Attribute { kind, payload, ..Attribute::default() });
    }

    /// A nest of the attributes that `children` gives, marked `NLA_F_NESTED`.
    #[inline]
    pub fn nest(&mut self, kind: u16, children: impl FnOnce(&mut Self)) {
        self.record(kind, NESTED, children);
    }

    /// An attribute with its flags as they are.
    #[inline]
    pub fn attribute(&mut self, attribute: Attribute<'_>) {
        let flags = (u16::from(attribute.nested) * NESTED)
            | (u16::from(attribute.network_order) * NETWORK_ORDER);
        self.record(attribute.kind, flags, |w| w.out.extend_from_slice(attribute.payload));
    }

    #[inline]
    pub(super) fn record(&mut self, kind: u16, flags: u16, payload: impl FnOnce(&mut Self)) {
        let start = self.out.len();
        self.out.extend_from_slice(&[0; HEADER_BYTES]);
        payload(self);
        let length = self.out.len() - start;
        match u16::try_from(length) {
            Ok(declared) if kind <= KIND_MASK => {
                let header = [declared.to_ne_bytes(), (kind | flags).to_ne_bytes()];
                self.out[start..start + HEADER_BYTES].copy_from_slice(header.as_flattened());
                self.out.resize(self.out.len() + padding(length), 0);
            }
            _ => self.result = Err(Error::Oversized { attribute: kind }),
        }
    }
}
