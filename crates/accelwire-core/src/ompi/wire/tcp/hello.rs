//! The first bytes on a connection, which name the process at each end.

use alloc::vec::Vec;

use crate::ompi::wire::fields::{Fields, Writer};
use crate::ompi::wire::{ByteOrder, Error};
use crate::ompi::{Name, Rank};

/// Open MPI compares only these letters. The bytes after them are often not zero.
const MAGIC: &[u8; 12] = b"OPAL-TCP-BTL";

/// Our dials end their hello with this, after the NUL, where Open MPI's have leftover memory.
const SPARE_DIAL: &[u8; 3] = b"aw1";

/// The first bytes in each direction. The dialer sends no frame until it has the listener's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Hello {
    /// The sender.
    pub name: Name,
}

impl Hello {
    /// Its size on the wire.
    pub const LEN: usize = 24;

    /// Reads the hello at the front of `bytes`. It fails at the first wrong letter.
    pub fn decode(bytes: &[u8], order: ByteOrder) -> Result<Option<Self>, Error> {
        if bytes.iter().skip(8).zip(MAGIC).any(|(got, wanted)| got != wanted) {
            return Err(Error::NotAHello);
        }
        let fields = bytes.get(..Self::LEN).map(|bytes| Fields(bytes, order));
        Ok(fields.map(|f| Self { name: Name { job: f.u32(0), rank: Rank(f.u32(4)) } }))
    }

    /// Marks a hello as that of a dialer which needs only one link, and so can take a refusal.
    pub(in crate::ompi) fn mark_as_spare(hello: &mut [u8]) {
        hello[Self::LEN - SPARE_DIAL.len()..].copy_from_slice(SPARE_DIAL);
    }

    pub(in crate::ompi) fn is_spare(hello: &[u8]) -> bool {
        hello
            .get(8..Self::LEN)
            .is_some_and(|end| end.starts_with(MAGIC) && end.ends_with(SPARE_DIAL))
    }

    /// Appends it to `out`.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) {
        let mut fields = Writer::append(out, Self::LEN, order);
        fields.u32(0, self.name.job).u32(4, self.name.rank.0).bytes(8, MAGIC);
    }
}
