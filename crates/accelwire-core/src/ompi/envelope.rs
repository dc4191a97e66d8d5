//! How a message is addressed, and how a receive says which messages it wants.

use super::{Context, Rank, Tag};

/// What a message is addressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Envelope {
    /// The communicator.
    pub context: Context,
    /// The other end: the destination of a message that we send, the source of one that we get.
    pub rank: Rank,
    /// The message's label.
    pub tag: Tag,
}

/// Which messages a receive or a probe wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Pattern {
    /// The communicator.
    pub context: Context,
    /// The sender, or `None` for any.
    pub source: Option<Rank>,
    /// The tag, or `None` for any that is not negative.
    pub tag: Option<Tag>,
}

impl Envelope {
    /// An envelope in `MPI_COMM_WORLD`.
    #[inline]
    pub const fn new(rank: Rank, tag: Tag) -> Self {
        Self { context: Context::WORLD, rank, tag }
    }
}

impl Pattern {
    /// Any sender and any tag, in `MPI_COMM_WORLD`.
    #[doc(alias("MPI_ANY_SOURCE", "MPI_ANY_TAG"))]
    pub const ANY: Self = Self { context: Context::WORLD, source: None, tag: None };

    /// One sender and one tag, in `MPI_COMM_WORLD`.
    #[inline]
    pub const fn new(source: Rank, tag: Tag) -> Self {
        Self { context: Context::WORLD, source: Some(source), tag: Some(tag) }
    }

    /// Whether a message with this envelope is wanted.
    pub fn fits(self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.rank)
            && self.tag.map_or(envelope.tag.0 >= 0, |tag| tag == envelope.tag)
    }
}

impl From<Envelope> for Pattern {
    #[inline]
    fn from(Envelope { context, rank, tag }: Envelope) -> Self {
        Self { context, source: Some(rank), tag: Some(tag) }
    }
}
