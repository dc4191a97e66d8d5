//! The events that an observer hands out, and the send that each is about.

use core::fmt;

use crate::Time;
use crate::ompi::{Context, Name, Rank, Tag};
use crate::support::Len;

/// News of one send.
#[derive(Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Some of its payload passed. Pieces come in any order, and never overlap.
    #[non_exhaustive]
    Payload {
        /// The send, as far as it has come.
        message: &'a Message,
        /// Where in the message the bytes belong.
        offset: u64,
        /// Part of what was fed. Never empty.
        bytes: &'a [u8],
    },
    /// It is complete, and every byte of it was seen.
    #[non_exhaustive]
    Message {
        /// The send.
        message: &'a Message,
    },
    /// It had not completed when its connections ended, and nothing of it was missed.
    #[non_exhaustive]
    Stalled {
        /// The send, with the stage that it reached.
        message: &'a Message,
    },
    /// Its payload or its fate was not seen: because of a gap, a missing direction or link, or a
    /// revoked communicator.
    #[non_exhaustive]
    Incomplete {
        /// The send, as far as it was seen.
        message: &'a Message,
    },
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, message) = match self {
            Self::Payload { message, .. } => ("Payload", message),
            Self::Message { message } => ("Message", message),
            Self::Stalled { message } => ("Stalled", message),
            Self::Incomplete { message } => ("Incomplete", message),
        };
        let mut fields = f.debug_struct(name);
        fields.field("message", message);
        if let Self::Payload { offset, bytes, .. } = self {
            fields.field("offset", offset).field("bytes", &Len(bytes));
        }
        fields.finish()
    }
}

/// Numbers sends from 0, in the order of their first frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(pub u64);

/// One send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Ties the events of this send together.
    pub id: MessageId,
    /// The sender.
    pub source: Name,
    /// The receiver, unless its hello was not seen.
    pub destination: Option<Name>,
    /// The receiver's number for the communicator, which is reused once that is freed. It is
    /// `None` if the sender named the communicator by `extended_id` alone.
    pub context: Option<Context>,
    /// The id on which all ranks agree, for a 5.0 communicator whose `context` differs by rank.
    pub extended_id: Option<u128>,
    /// The sender's rank in the communicator.
    pub communicator_rank: Rank,
    /// Negative for the messages of collectives.
    pub tag: Tag,
    /// MPI's order: it counts from 1 for each communicator, sender and receiver, and wraps. It may
    /// be 0 throughout where overtaking is allowed.
    pub sequence: u16,
    /// The length of the whole payload.
    pub length: u64,
    /// How much of the payload was seen.
    pub transferred: u64,
    /// How it travels.
    pub flow: Flow,
    /// How far it has come.
    pub stage: Stage,
    /// When its first frame passed.
    pub started: Time,
    /// When the receiver answered, having matched it. An eager message is never answered.
    pub matched: Option<Time>,
    /// When the last of it passed.
    pub ended: Time,
}

/// The frames in which a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// In one frame, without waiting for a receive.
    Eager,
    /// In one frame that asks for an answer, as from `MPI_Ssend`.
    Synchronous,
    /// Announced. The receiver has yet to choose one of the following.
    Rendezvous,
    /// In fragments, after an acknowledgement.
    Fragments,
    /// Straight to the addresses that the receiver named.
    Put,
    /// Partly as `Put` and partly as `Fragments`.
    Pipelined,
}

/// How far a send has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The receiver has not answered: it has no matching receive, or is not inside MPI.
    Unmatched,
    /// The receiver has answered, and the sender has sent nothing since.
    Matched,
    /// The payload has begun to move.
    Transferring,
    /// Nothing more is to come.
    Complete,
}
