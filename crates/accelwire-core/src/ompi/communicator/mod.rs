//! MPI's communicators: who belongs to each, and how ranks agree on a new one's context id.

mod agreement;
mod grid;
mod group;
mod table;

pub(super) use self::agreement::{Agreement, Next};
pub use self::grid::{Grid, GridError};
pub use self::group::Group;
pub(super) use self::table::{Communicators, Entry};
use super::{Context, Envelope, Pattern, Rank, Tag};

/// Names a set of ranks that has its own numbering, and its own space of messages.
///
/// An [`Endpoint`](super::endpoint::Endpoint) gives the first, `world`, and collectives such as
/// `dup` and `split` make the others. In a send, receive or probe with its [`context`](Self::context), ranks are the
/// communicator's own, and so is the source in the status. Errors and timeouts always name ranks as
/// `MPI_COMM_WORLD` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "MPI_Comm")]
pub struct Communicator {
    context: Context,
    rank: Rank,
    size: u32,
}

impl Communicator {
    /// Our rank in it.
    #[doc(alias = "MPI_Comm_rank")]
    pub fn rank(self) -> Rank {
        self.rank
    }

    /// How many ranks it has.
    #[doc(alias = "MPI_Comm_size")]
    pub fn size(self) -> u32 {
        self.size
    }

    /// What its envelopes and patterns carry. No other communicator of this rank ever has the same.
    pub fn context(self) -> Context {
        self.context
    }

    /// Addresses a message to one of its ranks.
    #[inline]
    pub fn envelope(self, rank: Rank, tag: Tag) -> Envelope {
        Envelope { context: self.context, rank, tag }
    }

    /// Selects its messages. `None` is a wildcard.
    #[inline]
    pub fn pattern(self, source: Option<Rank>, tag: Option<Tag>) -> Pattern {
        Pattern { context: self.context, source, tag }
    }

    /// A communicator for testing your own code.
    #[cfg(feature = "test-util")]
    pub fn new(context: Context, rank: Rank, size: u32) -> Self {
        Self { context, rank, size }
    }
}
