//! The numbers that name a process, a communicator and a kind of message.

use core::fmt;

/// A process's number, from 0. Unless a doc says otherwise, it is the one in `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Rank(pub u32);

/// A communicator's number. Messages match only within one.
///
/// The lower half is the [`id`](Self::id) that travels. Open MPI gives a freed communicator's id to
/// the next, so the upper half counts how often that has happened here, and tells them apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "cid")]
pub struct Context(pub u32);

/// A message's label. Programs use 0 and up; the negative ones are for MPI's collectives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Tag(pub i32);

/// What a process calls itself when it connects. If both ends dial, the lower name wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "opal_process_name_t")]
pub struct Name {
    /// The same for all processes of one `mpirun`.
    pub job: u32,
    /// The rank in `MPI_COMM_WORLD`.
    pub rank: Rank,
}

impl Rank {
    /// Nobody. A send to it ends at once, and so does a receive from it, with no data.
    #[doc(alias = "MPI_PROC_NULL")]
    pub const NULL: Self = Self(-2_i32 as u32);
}

impl Context {
    /// `MPI_COMM_WORLD`.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub const WORLD: Self = Self(0);

    /// The context id on the wire.
    #[inline]
    pub const fn id(self) -> u16 {
        self.0 as u16
    }
}

impl From<u16> for Context {
    #[inline]
    fn from(id: u16) -> Self {
        Self(id.into())
    }
}

/// Only those that can travel.
#[cfg(feature = "arbitrary")]
impl arbitrary::Arbitrary<'_> for Context {
    fn arbitrary(input: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
        input.arbitrary::<u16>().map(Self::from)
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of job {}", self.rank, self.job)
    }
}
