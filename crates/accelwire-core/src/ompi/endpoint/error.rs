//! Why a request, a peer or a link ended badly.

use super::Status;
use crate::ompi::{Context, Name, Rank, reassembly};
use crate::{Failure, FailureKind};

/// Why a send or a receive failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rank that it waited on has gone.
    #[error("rank {peer} has gone: {cause}")]
    #[non_exhaustive]
    Peer {
        /// Which one.
        peer: Rank,
        /// Why.
        cause: Cause,
    },
    /// The message was longer than the buffer, which holds its front. The sender succeeded.
    #[error(
        "rank {} sent {} bytes to a buffer of {capacity}; probe for the length first",
        status.envelope.rank, status.len
    )]
    #[non_exhaustive]
    Truncated {
        /// The message.
        status: Status,
        /// The buffer's length.
        capacity: usize,
    },
    /// The message is not a whole number of the values asked for. It can still be received.
    #[error(
        "rank {} sent {} bytes, which is not a whole number of {size}-byte values",
        status.envelope.rank, status.len
    )]
    #[non_exhaustive]
    Uneven {
        /// The message.
        status: Status,
        /// The size of one value.
        size: usize,
    },
    /// The message's bytes are not values of the type asked for, which is no `Pod`. It is lost.
    #[error(
        "rank {} sent {} bytes that are not values of the type asked for",
        status.envelope.rank, status.len
    )]
    #[non_exhaustive]
    InvalidValue {
        /// The message.
        status: Status,
    },
    /// The send had no matching receive at [`stop_waiting`](super::Endpoint::stop_waiting).
    #[error("rank {peer} had not received a message when this rank left")]
    #[non_exhaustive]
    Unmatched {
        /// The destination.
        peer: Rank,
    },
    /// Sends that had succeeded may not have reached their destination's host.
    #[error("the last messages to rank {peer} may not have arrived: {cause}")]
    #[non_exhaustive]
    Unconfirmed {
        /// The destination.
        peer: Rank,
        /// Why the link ended.
        cause: Cause,
    },
    /// The destination said that it will not receive the message.
    #[error("rank {peer} refused the message")]
    #[non_exhaustive]
    Refused {
        /// The destination.
        peer: Rank,
    },
    /// The receive was cancelled, or still unmatched at shutdown.
    #[error("the receive was cancelled")]
    Cancelled,
    /// The caller named a rank outside the job.
    #[error("there is no rank {rank} in a job of {size}")]
    #[non_exhaustive]
    NoSuchRank {
        /// The rank.
        rank: Rank,
        /// How many the job has.
        size: u32,
    },
    /// A receive from any source has nobody left to wait for.
    #[error("every other rank has gone, so no message can come")]
    NoPeers,
    /// The request came after [`shutdown`](super::Endpoint::shutdown).
    #[error("the endpoint was shut down before this request")]
    ShutDown,
    /// The request was under way at [`abort`](super::Endpoint::abort).
    #[error("the endpoint was aborted")]
    Aborted,
    /// No socket could be made for a dial, throughout
    /// [`redial_timeout`](super::Config::redial_timeout). A later send will dial again.
    #[error("cannot dial rank {peer}: {}", FailureKind::OutOfDescriptors)]
    #[non_exhaustive]
    NoDescriptors {
        /// The destination.
        peer: Rank,
    },
    /// A receive could not size its buffer for the message, which was dropped.
    #[error(
        "rank {} sent {} bytes, which is more than `max_resized_bytes` or than memory allows",
        status.envelope.rank, status.len
    )]
    #[non_exhaustive]
    TooLong {
        /// The message.
        status: Status,
    },
    /// The caller named a rank outside a communicator that `dup` or `split` made.
    #[error("there is no rank {rank} in communicator {context}, which has {size}")]
    #[non_exhaustive]
    NoSuchMember {
        /// The rank.
        rank: Rank,
        /// The communicator's id.
        context: Context,
        /// How many it has.
        size: u32,
    },
    /// A receive from any source met a message from outside its communicator.
    #[error("rank {peer} sent a message in communicator {context}, of which it is no member")]
    #[non_exhaustive]
    NotAMember {
        /// The sender.
        peer: Rank,
        /// The communicator's id.
        context: Context,
    },
    /// The caller used a communicator after freeing it.
    #[error("communicator {context} has been freed")]
    #[non_exhaustive]
    Freed {
        /// Its id.
        context: Context,
    },
}

impl Error {
    /// The other rank on which the request waited in vain, in `MPI_COMM_WORLD`.
    pub fn peer(&self) -> Option<Rank> {
        match *self {
            Self::Peer { peer, .. }
            | Self::Refused { peer }
            | Self::Unmatched { peer }
            | Self::Unconfirmed { peer, .. } => Some(peer),
            _ => None,
        }
    }
}

/// Why a peer has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It closed its links between frames, as a rank does when it ends.
    #[error("it closed the connection")]
    Closed,
    /// A link ended inside a frame.
    #[error("its connection ended in the middle of a frame")]
    CutOff,
    /// The driver reported that a link failed.
    #[error("its connection failed")]
    Lost,
    /// It is a rank of ours on this host, and its process or its endpoint has ended with no goodbye.
    #[error("it has died or aborted")]
    Died,
    /// Its shared memory, or what some rank of this host has put in ours, makes no sense.
    #[error("shared memory is corrupt; check that all ranks have the same `fbox_size`")]
    Corrupt,
    /// Every dial failed for [`redial_timeout`](super::Config::redial_timeout).
    #[error("it cannot be reached; check that it is running, and its addresses and job number")]
    Unreachable,
    /// A dial got no hello within [`hello_timeout`](super::Config::hello_timeout).
    #[error("it did not answer our hello; if it computes for that long, raise `hello_timeout`")]
    Silent,
    /// It did not close within [`linger_timeout`](super::Config::linger_timeout) of our goodbye.
    #[error("it did not read them within `linger_timeout`")]
    Lingered,
    /// We [aborted](super::Endpoint::abort).
    #[error("this rank aborted")]
    Aborted,
    /// Its unexpected messages passed [`max_held_bytes`](super::Config::max_held_bytes).
    #[error(
        "messages that no receive has taken fill `max_held_bytes` or the memory; receive them sooner"
    )]
    Flooded,
    /// It broke the rules of the receive path.
    #[error(transparent)]
    #[non_exhaustive]
    Protocol {
        /// How.
        #[from]
        error: reassembly::Error,
    },
    /// It gave some other rank as its own, in `MPI_COMM_WORLD`.
    #[error("it sent a message in the name of rank {claimed}")]
    #[non_exhaustive]
    WrongSource {
        /// That rank.
        claimed: Rank,
    },
    /// It repeated a sequence number, or jumped by half of them.
    #[error("it sent message number {sequence} when {expected} was due")]
    #[non_exhaustive]
    OutOfSequence {
        /// What came.
        sequence: u16,
        /// What was due.
        expected: u16,
    },
    /// It answered a send that awaits no answer, or asked for bytes twice or beyond the end.
    #[error("it asked for data that we had not offered")]
    BadAnswer,
    /// As [`Unreachable`](Self::Unreachable), but its host took our dials and closed them.
    #[error(
        "it refused our hello; check the job number, and that we dial from an address that we published"
    )]
    HelloRefused,
    /// As [`Unreachable`](Self::Unreachable), but another process answered in its place.
    #[error("{name} answers at its address; check the list of addresses and the job number")]
    #[non_exhaustive]
    Stranger {
        /// The name in that hello.
        name: Name,
    },
}

/// Why a link was closed before it carried anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// The other end sent something other than one hello.
    #[error("it did not begin with a hello")]
    NotAHello,
    /// The other end closed it, or the driver reported it lost.
    #[error("it ended before any message")]
    Ended,
    /// The hello names no other rank of this job, or not the one that we dialed.
    #[error("its hello is from {name}, which was not expected")]
    #[non_exhaustive]
    Stranger {
        /// The name in it.
        name: Name,
    },
    /// No hello came within [`hello_timeout`](super::Config::hello_timeout).
    #[error("it sent no hello within `hello_timeout`")]
    Silent,
    /// It was the oldest of more than [`max_pending_links`](super::Config::max_pending_links).
    #[error("more than `max_pending_links` connections were waiting for a hello")]
    Crowded,
    /// The peer already has [`max_links`](super::Config::max_links).
    #[error("its rank already has `max_links` connections")]
    TooManyLinks,
    /// The peer has gone for good, or we are shutting down.
    #[error("its rank has already gone, or we are shutting down")]
    TooLate,
    /// The other end read our hello and closed the link. A dial that loses a race ends this way.
    #[error("the other end refused our hello")]
    HelloRefused,
    /// A call on its socket failed.
    #[error("{failure}")]
    #[non_exhaustive]
    Failed {
        /// Which, and why.
        failure: Failure,
    },
}

impl Rejection {
    pub(super) fn is_lack_of_descriptors(self) -> bool {
        matches!(self, Self::Failed { failure } if failure.kind == FailureKind::OutOfDescriptors)
    }
}
