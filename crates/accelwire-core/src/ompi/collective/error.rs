//! Why a collective fails.

use alloc::boxed::Box;
use alloc::string::String;

use super::{Kind, Op};
use crate::ompi::Rank;
use crate::ompi::endpoint;

/// Why a collective failed, or has no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of its messages failed. [`endpoint::Error::Peer`] has a dead rank's number, in
    /// `MPI_COMM_WORLD`.
    #[error(transparent)]
    #[non_exhaustive]
    Message {
        /// How.
        #[from]
        error: endpoint::Error,
    },
    /// Another rank made the call with a different count, type or root.
    #[error(
        "rank {peer} sent {sent} bytes where {expected} were due; give every rank the same count, \
         type and root"
    )]
    #[non_exhaustive]
    Mismatch {
        /// The sender, in `MPI_COMM_WORLD`.
        peer: Rank,
        /// The length that it sent.
        sent: u64,
        /// The length that our own arguments imply.
        expected: u64,
    },
    /// The rank that it waits for has left this call out, and made another. That may be the start
    /// of a one-sided call, a file or a spawn.
    #[error("the ranks' calls differ: {stray}")]
    #[non_exhaustive]
    OutOfStep {
        /// What that rank has sent instead.
        stray: endpoint::Stray,
    },
    /// The caller named a rank outside the communicator.
    #[error("there is no rank {rank} in a communicator of {size}")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank.
        rank: Rank,
        /// How many the communicator has.
        size: u32,
    },
    /// The caller's list of counts does not have one for each rank.
    #[error("{given} counts were given for {size} ranks; give one for each")]
    #[non_exhaustive]
    WrongCounts {
        /// The list's length.
        given: usize,
        /// How many ranks the communicator has.
        size: u32,
    },
    /// The caller's values are not as many as its counts, or the communicator's size, require.
    #[error("{given} values were given where the counts and the number of ranks need {expected}")]
    #[non_exhaustive]
    WrongLength {
        /// How many there are.
        given: usize,
        /// How many there should be.
        expected: usize,
    },
    /// The caller's reduction is not defined for the type of its values.
    #[error("the reduction {op:?} does not take `{element}`; `Op`'s docs list what does")]
    #[non_exhaustive]
    WrongElement {
        /// The reduction.
        op: Op,
        /// The type's name.
        element: &'static str,
    },
    /// Another rank sent bytes that are no value of our type, such as a `bool` of 2.
    #[error("the result has bytes that are no `{element}`; give every rank the same type")]
    #[non_exhaustive]
    InvalidValue {
        /// The type's name.
        element: &'static str,
    },
    /// The caller's group has a rank that is not in the communicator.
    #[error("the group has rank {rank} of MPI_COMM_WORLD, which is not in this communicator")]
    #[non_exhaustive]
    NotInParent {
        /// The rank.
        rank: Rank,
    },
    /// The call's data cannot be held in memory, or it has more than 16,777,216 ranks.
    #[error("the call is too large for this machine; check its counts")]
    TooLarge,
    /// The job's settings make the real ranks use algorithms that we do not have.
    #[error("{reason}")]
    #[non_exhaustive]
    Refused {
        /// [`Config::refusal`](super::Config::refusal).
        reason: String,
    },
    /// The real ranks would run this call through `han`, on top of `basic`.
    #[error(
        "this rank follows `han` only beside `tuned`; add `han` to what `--mca coll` leaves out"
    )]
    Han,
    /// Real ranks would put this call's shares in the wrong places.
    #[error(
        "Open MPI's `han` misplaces the shares of this {kind}, as the ranks do not go round the hosts \
         in one order; use rank 0 as the root, or give mpirun `--mca coll ^han`"
    )]
    #[non_exhaustive]
    HanMisplaces {
        /// The call.
        kind: Kind,
    },
    /// This call's messages differ between patch releases, and the job's is not known.
    #[error(
        "this call needs the real ranks' exact release; set OMPI_VERSION, or `collective.release`, \
         to what `ompi_info --version` prints"
    )]
    UnknownRelease,
    /// The ranks were not started by a launcher that says where each is.
    #[error("the ranks' hosts are not known; give `collective.hosts` a number for each rank")]
    UnknownHosts,
    /// An earlier collective failed halfway, so its messages could be taken for this one's.
    #[error("the communicator is unusable since its {kind} failed: {cause}")]
    #[non_exhaustive]
    Broken {
        /// That collective.
        kind: Kind,
        /// Why it failed.
        cause: Box<Error>,
    },
    /// The wait for an earlier collective was cut short, and the caller has not come back for it.
    #[error(
        "an earlier {kind} timed out or its future was dropped, and the other ranks will not call \
         it twice; `resume` it to get its result, or `abandon` it"
    )]
    #[non_exhaustive]
    Interrupted {
        /// That collective.
        kind: Kind,
    },
    /// The caller used a communicator after freeing it, or one of another endpoint.
    #[error("the communicator has been freed")]
    Freed,
    /// The caller tried to free `MPI_COMM_WORLD`.
    #[error("MPI_COMM_WORLD cannot be freed")]
    FreeingWorld,
    /// The caller's colour does not fit MPI's `int`.
    #[error("the colour {colour} is above 2147483647")]
    #[non_exhaustive]
    BadColour {
        /// The colour.
        colour: u32,
    },
    /// The ranks have no context id that is free on all of them.
    #[error("no context id is free on every rank; free some communicators")]
    NoContext,
}

impl Error {
    /// The rank at fault, in `MPI_COMM_WORLD`, if that is another one.
    pub fn peer(&self) -> Option<Rank> {
        match *self {
            Self::Mismatch { peer, .. } => Some(peer),
            Self::OutOfStep { stray } => Some(stray.peer),
            Self::Message { error } => error.peer(),
            Self::Broken { ref cause, .. } => cause.peer(),
            _ => None,
        }
    }
}
