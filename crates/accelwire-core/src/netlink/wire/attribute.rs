//! Reading attributes.

use alloc::borrow::Cow;
use alloc::string::String;

use super::{Error, reader, step, take};
use crate::support::before_nul;

pub(super) const HEADER_BYTES: usize = 4;
pub(super) const NESTED: u16 = 0x8000;
pub(super) const NETWORK_ORDER: u16 = 0x4000;
pub(super) const KIND_MASK: u16 = 0x3fff;

/// One attribute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Attribute<'a> {
    /// Its number, without the two flag bits.
    pub kind: u16,
    /// `NLA_F_NESTED`. Many families leave it off their nests, so readers go by `kind`.
    pub nested: bool,
    /// `NLA_F_NET_BYTEORDER`: an integer payload is big-endian.
    pub network_order: bool,
    /// Its value, without padding.
    pub payload: &'a [u8],
}

impl<'a> Attribute<'a> {
    #[inline]
    fn decode(rest: &mut &'a [u8]) -> Result<Self, Error> {
        let mut header = reader(rest);
        let (length, kind) = (header.u16()?, header.u16()?);
        Ok(Self {
            kind: kind & KIND_MASK,
            nested: kind & NESTED != 0,
            network_order: kind & NETWORK_ORDER != 0,
            payload: take(rest, HEADER_BYTES, length.into())?,
        })
    }

    /// The payload as an integer of exactly one byte.
    #[inline]
    pub fn u8(&self) -> Result<u8, Error> {
        self.integer().map(u8::from_ne_bytes)
    }

    /// The payload as an integer of exactly two bytes.
    #[inline]
    pub fn u16(&self) -> Result<u16, Error> {
        self.integer().map(u16::from_ne_bytes)
    }

    /// The payload as an integer of exactly four bytes.
    #[inline]
    pub fn u32(&self) -> Result<u32, Error> {
        self.integer().map(u32::from_ne_bytes)
    }

    /// The payload as an integer of exactly eight bytes, at any alignment.
    #[inline]
    pub fn u64(&self) -> Result<u64, Error> {
        self.integer().map(u64::from_ne_bytes)
    }

    /// The payload as a `uint` of the kernel's YAML specifications: four or eight bytes, as its
    /// value needs.
    #[inline]
    #[doc(alias = "nla_get_uint", alias = "NLA_UINT")]
    pub fn uint(&self) -> Result<u64, Error> {
        self.u32().map(u64::from).or_else(|_| self.u64())
    }

    /// The payload as a `sint`: a signed integer of four or eight bytes. That covers `s32` and
    /// `s64` too.
    #[inline]
    #[doc(alias = "nla_get_sint", alias = "NLA_SINT")]
    pub fn sint(&self) -> Result<i64, Error> {
        let narrow = self.u32().map(|value| i64::from(value.cast_signed()));
        narrow.or_else(|_| self.u64().map(u64::cast_signed))
    }

    /// The payload as UTF-8 up to a NUL, which must be there.
    pub fn text(&self) -> Result<&'a str, Error> {
        let text = Some(self.text_bytes()).filter(|text| text.len() < self.payload.len());
        text.and_then(|text| str::from_utf8(text).ok()).ok_or(Error::Value { attribute: self.kind })
    }

    /// The payload as text, up to its NUL if it has one. What is not UTF-8, as an interface's name
    /// need not be, becomes U+FFFD.
    pub fn text_lossy(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.text_bytes())
    }

    /// The payload up to its NUL if it has one, unchanged.
    pub fn text_bytes(&self) -> &'a [u8] {
        before_nul(self.payload)
    }

    /// The payload as a nest.
    #[inline]
    pub fn children(&self) -> Attributes<'a> {
        Attributes::new(self.payload)
    }

    #[inline]
    fn integer<const N: usize>(&self) -> Result<[u8; N], Error> {
        let wrong = Error::Width { attribute: self.kind, expected: N, actual: self.payload.len() };
        let mut bytes: [u8; N] = self.payload.try_into().map_err(|_| wrong)?;
        if self.network_order && cfg!(target_endian = "little") {
            bytes.reverse();
        }
        Ok(bytes)
    }
}

/// The attributes of a message or a nest. An error is the last item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attributes<'a> {
    rest: &'a [u8],
}

impl<'a> Attributes<'a> {
    /// Walks `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// What has not been walked yet.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.rest
    }

    /// The attribute numbered `kind`. Of several, the last counts, as in the kernel.
    #[inline]
    pub fn get(&self, kind: u16) -> Result<Option<Attribute<'a>>, Error> {
        self.clone().try_fold(None, |found, attribute| {
            attribute.map(|attribute| if attribute.kind == kind { Some(attribute) } else { found })
        })
    }

    /// Like [`get`](Self::get), for an attribute that must be there.
    #[inline]
    pub fn require(&self, kind: u16) -> Result<Attribute<'a>, Error> {
        self.get(kind)?.ok_or(Error::Missing { attribute: kind })
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = Result<Attribute<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        step(&mut self.rest, Attribute::decode)
    }
}
