//! Reads the fields of a wire format, in either byte order, and never past the end.

/// A position in a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a> {
    whole: &'a [u8],
    rest: &'a [u8],
    big_endian: bool,
}

/// The message ends inside the field that starts at this offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Truncated {
    pub(crate) at: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], big_endian: bool) -> Self {
        Self { whole: bytes, rest: bytes, big_endian }
    }

    #[inline]
    pub(crate) fn little_endian(bytes: &'a [u8]) -> Self {
        Self::new(bytes, false)
    }

    #[inline]
    pub(crate) fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    /// How far this is from the start of the message.
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.whole.len() - self.rest.len()
    }

    /// What has not been read.
    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// A second reader, `offset` bytes from the start of the message.
    #[inline]
    pub(crate) fn at(&self, offset: usize) -> Result<Self, Truncated> {
        Ok(Self { rest: self.whole.get(offset..).ok_or(Truncated { at: offset })?, ..*self })
    }

    #[inline]
    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8], Truncated> {
        self.rest.split_off(..len).ok_or_else(|| Truncated { at: self.offset() })
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Truncated> {
        let (field, rest) = self.rest.split_first_chunk().ok_or(Truncated { at: self.offset() })?;
        self.rest = rest;
        Ok(*field)
    }

    /// A text field of `size` bytes, up to its NUL if it has one.
    #[inline]
    pub(crate) fn text(&mut self, size: usize) -> Result<&'a [u8], Truncated> {
        self.bytes(size).map(before_nul)
    }
}

macro_rules! integers {
    ($($int:ident)*) => {
        impl Reader<'_> {$(
            #[inline]
            pub(crate) fn $int(&mut self) -> Result<$int, Truncated> {
                let bytes = self.array()?;
                Ok(if self.big_endian { $int::from_be_bytes(bytes) } else { $int::from_le_bytes(bytes) })
            }
        )*}
    };
}

integers!(u8 u16 u32 i32 u64 i64);

/// A C string without its NUL and whatever follows that.
#[inline]
pub(crate) fn before_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
