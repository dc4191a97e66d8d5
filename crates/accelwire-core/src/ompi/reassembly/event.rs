//! What the reassembler reports.

use core::fmt;

use super::{Ack, Arrival};
use crate::ompi::wire::{self, Handle};
use crate::support::Len;

/// Your own name for the buffer in which a message is placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub u64);

/// News from a connection. Payload bytes are lent from the input.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Where does this message go? Answer with [`place`](super::Reassembler::place) or
    /// [`hold`](super::Reassembler::hold). Until then no input is taken, and the question repeats.
    #[non_exhaustive]
    Arrived {
        /// The message.
        arrival: Arrival,
    },
    /// Bytes of a placed message. They lie within its buffer's capacity.
    #[non_exhaustive]
    Data {
        /// The buffer.
        token: Token,
        /// Where they belong.
        offset: u64,
        /// The bytes.
        bytes: &'a [u8],
    },
    /// Bytes of a placed message were dropped, because they lie beyond its buffer.
    #[non_exhaustive]
    Discarded {
        /// The buffer.
        token: Token,
        /// How many.
        len: u64,
    },
    /// The sender of a placed message waits for this answer.
    #[non_exhaustive]
    AckDue {
        /// The message's buffer.
        token: Token,
        /// What to write.
        ack: Ack,
    },
    /// All of a placed message has arrived. This is the last event with its token.
    #[non_exhaustive]
    Complete {
        /// The buffer.
        token: Token,
        /// The length that was sent. If it exceeds the capacity, the message was truncated.
        len: u64,
    },
    /// The next bytes of the first fragment that you chose to hold.
    #[non_exhaustive]
    HeldData {
        /// The bytes.
        bytes: &'a [u8],
    },
    /// That first fragment is whole. Keep `arrival` for
    /// [`place_held`](super::Reassembler::place_held).
    #[non_exhaustive]
    Held {
        /// The message.
        arrival: Arrival,
    },
    /// The peer answers a message that you sent. Nothing in it has been checked.
    #[non_exhaustive]
    Answered {
        /// The handle that you gave the message.
        send: Handle,
        /// What the peer wants.
        answer: Answer,
    },
    /// A frame that carries no point-to-point message is being passed over.
    #[non_exhaustive]
    Skipped {
        /// The length of its payload.
        len: u64,
    },
    /// The peer is closing this connection on purpose.
    Goodbye,
}

/// Gives the length of payload, and not its contents.
impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut show = |name, fields: &[(&str, &dyn fmt::Debug)]| {
            fields.iter().fold(&mut f.debug_struct(name), |out, (n, v)| out.field(n, v)).finish()
        };
        match self {
            Self::Arrived { arrival } => show("Arrived", &[("arrival", arrival)]),
            Self::Data { token, offset, bytes } => {
                show("Data", &[("token", token), ("offset", offset), ("bytes", &Len(bytes))])
            }
            Self::Discarded { token, len } => show("Discarded", &[("token", token), ("len", len)]),
            Self::AckDue { token, ack } => show("AckDue", &[("token", token), ("ack", ack)]),
            Self::Complete { token, len } => show("Complete", &[("token", token), ("len", len)]),
            Self::HeldData { bytes } => show("HeldData", &[("bytes", &Len(bytes))]),
            Self::Held { arrival } => show("Held", &[("arrival", arrival)]),
            Self::Answered { send, answer } => {
                show("Answered", &[("send", send), ("answer", answer)])
            }
            Self::Skipped { len } => show("Skipped", &[("len", len)]),
            Self::Goodbye => show("Goodbye", &[]),
        }
    }
}

/// What a receiver says to the start of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Send a range, which may be empty, as fragments.
    #[non_exhaustive]
    Fragments {
        /// To be echoed in each.
        receive: Handle,
        /// Where the range starts, or `None` for the end of the first fragment.
        offset: Option<u64>,
        /// Its length, or `None` for all that follows.
        len: Option<u64>,
    },
    /// Send a range as one PUT and its FIN.
    #[non_exhaustive]
    Put {
        /// To be echoed in the FIN.
        transfer: Handle,
        /// To be echoed in the PUT.
        address: Handle,
        /// Where the range starts.
        offset: u64,
        /// Its length.
        len: u64,
    },
    /// The message will not be received: the PTL's NACK, or 5.0's revoked communicator.
    Refused,
}

/// The sender broke the protocol. Close its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A header cannot be decoded.
    #[error(transparent)]
    #[non_exhaustive]
    Wire {
        /// Why not.
        #[from]
        error: wire::Error,
    },
    /// A frame names a message that is not on its way from this sender.
    #[error("the peer sent data under a handle that it was not given, or that has expired")]
    UnknownHandle,
    /// A frame reaches for memory other than what we offered.
    #[error("the peer tried a transfer outside the range that it was granted")]
    NotGranted,
    /// Some bytes of a message came twice.
    #[error("the peer sent part of a message twice")]
    Overlap,
    /// A message has more than [`max_gaps`](super::Config::max_gaps) gaps.
    #[error("the peer scattered a message over more than `max_gaps` separate ranges")]
    TooManyGaps,
    /// A PUT's FIN reports an error, or comes without its data.
    #[error("the peer ended a PUT without sending all of it, and reported {size}")]
    #[non_exhaustive]
    PutFailed {
        /// What the FIN held: a size, or a negative error number.
        size: i64,
    },
    /// A PTL message is incomplete, yet its sender wants no answer.
    #[error("the peer sent part of a message without asking for the ACK that the rest needs")]
    Unfinishable,
    /// A message belongs to a 5.0 communicator with an extended id.
    #[error("the peer used a communicator from an MPI session; use MPI_COMM_WORLD with this rank")]
    ExtendedId,
    /// A frame belongs to 5.0's one-sided communication, and its sender waits for an answer.
    #[error("the peer made a one-sided call, such as MPI_Put, which this rank does not support")]
    OneSided,
}
