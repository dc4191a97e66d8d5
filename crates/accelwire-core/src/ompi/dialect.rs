//! The choice between today's protocol (ob1) and that of 2005 (the PTL).

use alloc::vec::Vec;

use super::wire::{self, ByteOrder, ob1, ptl};
use super::{Name, Rank};

/// Which protocol a job speaks. Nothing on the wire says, so all its ranks must be told the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Dialect {
    /// Open MPI 4.1 and 5.0. The default, with this machine's layout.
    Ob1(ob1::Layout),
    /// Open MPI of July 2005, with frames in this byte order. Its hello is always in the host's.
    Ptl(ByteOrder),
}

/// Both dialects' hellos have this size.
pub(super) const HELLO_LEN: usize = ob1::Hello::LEN;

impl Default for Dialect {
    fn default() -> Self {
        Self::Ob1(ob1::Layout::NATIVE)
    }
}

impl Dialect {
    pub(super) fn first_sequence(self) -> u16 {
        match self {
            Self::Ob1(_) => 1,
            Self::Ptl(_) => 0,
        }
    }

    pub(super) fn encode_hello(self, name: Name, out: &mut Vec<u8>) {
        match self {
            Self::Ob1(layout) => ob1::Hello { name }.encode(layout.byte_order, out),
            Self::Ptl(_) => {
                let hello = ptl::Hello { cell: 0, job: name.job.into(), rank: name.rank.0.into() };
                hello.encode(ByteOrder::NATIVE, out);
            }
        }
    }

    pub(super) fn decode_hello(self, bytes: &[u8]) -> Result<Option<Name>, wire::Error> {
        match self {
            Self::Ob1(layout) => Ok(ob1::Hello::decode(bytes, layout.byte_order)?.map(|h| h.name)),
            Self::Ptl(_) => {
                let Some(hello) = ptl::Hello::decode(bytes, ByteOrder::NATIVE) else {
                    return Ok(None);
                };
                match (hello.cell, hello.job.try_into(), hello.rank.try_into()) {
                    (0, Ok(job), Ok(rank)) => Ok(Some(Name { job, rank: Rank(rank) })),
                    _ => Err(wire::Error::NotAHello),
                }
            }
        }
    }

    /// The PTL has no goodbye.
    pub(super) fn encode_goodbye(self, out: &mut Vec<u8>) {
        if let Self::Ob1(layout) = self {
            ob1::Frame::new(ob1::Header::Goodbye, 0).encode(layout, out);
        }
    }
}
