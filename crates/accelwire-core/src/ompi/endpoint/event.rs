//! What the endpoint tells its driver.

use alloc::vec::Vec;
use core::fmt;

use super::{Cause, Error, Rejection, Stray};
use crate::Time;
use crate::ompi::collective::{self, Kind, Values};
use crate::ompi::wire::Handle;
use crate::ompi::{Communicator, Envelope, Rank};
use crate::support::Len;

/// Names one TCP connection. Numbers count up from 0 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link(pub u64);

/// Names one send, receive or collective. Later ones are greater, and none is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "MPI_Request")]
pub struct Request {
    pub(super) number: u64,
    pub(super) place: Place,
}

/// Where a request's state is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Place {
    Send(Rank, Handle),
    Receive(usize),
    Collective(u32),
    /// It failed at once.
    Nowhere,
}

/// What the driver must do next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// There is news.
    Event(Event),
    /// This link has output.
    Write(Link),
    /// Start a TCP connection with `TCP_NODELAY` and keep-alive. If it fails, call
    /// [`failed`](super::Endpoint::failed). Its first output is offered at once, so treat a
    /// socket that is still connecting as one that would block.
    Dial {
        /// Its name from now on.
        link: Link,
        /// Whom to connect to.
        peer: Rank,
        /// How many dials to this peer came before. Use it to take the peer's addresses in turn.
        attempt: usize,
    },
    /// Shut this link down for writing (`SHUT_WR`), and go on reading it. It follows our goodbye.
    /// If you learn that the peer's kernel has everything, [`link_lost`](super::Endpoint::link_lost)
    /// ends the wait for the peer to close.
    CloseOutput(Link),
    /// Close this link's socket, if it has one. Every link ends with this step.
    Close(Link),
    /// Nothing is left to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// News from an endpoint.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A send has ended. If it succeeded, all of it has been written to the link.
    #[non_exhaustive]
    Sent {
        /// Which one.
        request: Request,
        /// Its buffer, unchanged. It is empty if the send was from a shared one.
        buf: Vec<u8>,
        /// How it ended.
        result: Result<(), Error>,
    },
    /// A receive has ended.
    #[non_exhaustive]
    Received {
        /// Which one.
        request: Request,
        /// Its buffer, at its full length. The message is at the front.
        buf: Vec<u8>,
        /// How it ended.
        result: Result<Status, Error>,
    },
    /// Both hellos have passed on a link.
    #[non_exhaustive]
    Connected {
        /// The other end.
        peer: Rank,
        /// The link.
        link: Link,
    },
    /// A peer has gone, for good. Its whole messages can still be received.
    #[non_exhaustive]
    Disconnected {
        /// Which one.
        peer: Rank,
        /// Why.
        cause: Cause,
    },
    /// A link is closed before it carried anything. No request is affected.
    #[non_exhaustive]
    Rejected {
        /// Which one.
        link: Link,
        /// Why.
        reason: Rejection,
    },
    /// A link is no longer read, because its next message has no receive and exceeds
    /// [`max_unexpected_bytes`](super::Config::max_unexpected_bytes) or the total, or is half the
    /// sequence space ahead of another link.
    /// Everything behind it waits until you receive from that peer.
    #[non_exhaustive]
    Paused {
        /// The other end.
        peer: Rank,
        /// The link.
        link: Link,
    },
    /// A paused link is read again.
    #[non_exhaustive]
    Resumed {
        /// The other end.
        peer: Rank,
        /// The link.
        link: Link,
    },
    /// After [`shutdown`](super::Endpoint::shutdown), every request has ended and every link is
    /// closed.
    Finished,
    /// A collective, a `dup` or a `split` has ended.
    #[non_exhaustive]
    Collective {
        /// Which one.
        request: Request,
        /// What it was.
        kind: Kind,
        /// Its result. If it was refused they are unchanged, and if it failed halfway, meaningless.
        values: Values,
        /// How it ended, with the new communicator if there is one.
        result: Result<Option<Communicator>, collective::Error>,
    },
    /// Another rank has been in a collective for
    /// [`stray_timeout`](collective::Config::stray_timeout), and this one has not called it. Unless it
    /// does, the job hangs. Each kind of collective is reported once.
    #[non_exhaustive]
    Stray {
        /// Which collective, and which rank.
        stray: Stray,
    },
}

/// A message that was received or probed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "MPI_Status")]
pub struct Status {
    /// Its communicator, sender and tag. A reply can be sent with the same.
    pub envelope: Envelope,
    /// The length that was sent.
    pub len: u64,
    pub(super) turn: Turn,
}

/// A message's place in the order of matching, to which it goes back if its receive is abandoned.
/// It takes no part in comparing two [`Status`]es.
#[derive(Clone, Copy, Default, Eq)]
pub(super) struct Turn(pub u64);

impl PartialEq for Turn {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Status {
    pub(super) fn unnumbered(envelope: Envelope, len: u64) -> Self {
        Self { envelope, len, turn: Turn::default() }
    }

    /// How many values of type `T` were sent, or `None` if the length is not a whole number of them.
    #[doc(alias = "MPI_Get_count")]
    pub fn count<T>(&self) -> Option<usize> {
        let len = usize::try_from(self.len).ok()?;
        len.checked_div(size_of::<T>()).filter(|count| count * size_of::<T>() == len)
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Status").field("envelope", &self.envelope).field("len", &self.len).finish()
    }
}

impl Event {
    /// The request that it ends, if any.
    #[inline]
    pub fn request(&self) -> Option<Request> {
        match *self {
            Self::Sent { request, .. }
            | Self::Received { request, .. }
            | Self::Collective { request, .. } => Some(request),
            _ => None,
        }
    }
}

/// What an unfinished request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// A send waits for a link.
    #[non_exhaustive]
    Connecting {
        /// To whom.
        peer: Rank,
        /// Why the last dial failed, if one has.
        last_failure: Option<Rejection>,
    },
    /// Output waits for room on a link.
    #[non_exhaustive]
    Writing {
        /// To whom.
        peer: Rank,
    },
    /// A synchronous or large send waits for a matching receive.
    #[non_exhaustive]
    AwaitingReceive {
        /// Where.
        peer: Rank,
    },
    /// A receive waits for a matching message.
    AwaitingMessage,
    /// A matched receive waits for the rest of its message.
    #[non_exhaustive]
    Reading {
        /// From whom.
        peer: Rank,
    },
    /// Our goodbye, or what we sent before it, has not reached a peer.
    #[non_exhaustive]
    Closing {
        /// Which one.
        peer: Rank,
    },
    /// A collective waits for a transfer, or is queued behind one that does.
    #[non_exhaustive]
    Collective {
        /// The collective that is running.
        kind: Kind,
        /// With whom.
        peer: Rank,
    },
}

impl Stage {
    /// The rank that it waits for, if that is known.
    pub fn peer(&self) -> Option<Rank> {
        match *self {
            Self::Connecting { peer, .. }
            | Self::Writing { peer }
            | Self::AwaitingReceive { peer }
            | Self::Reading { peer }
            | Self::Collective { peer, .. }
            | Self::Closing { peer } => Some(peer),
            Self::AwaitingMessage => None,
        }
    }
}

/// Gives a buffer's length, since its contents can be gigabytes long.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut show = |name, fields: &[(&str, &dyn fmt::Debug)]| {
            let mut out = f.debug_struct(name);
            fields.iter().for_each(|(name, value)| _ = out.field(name, value));
            out.finish()
        };
        match self {
            Self::Sent { request, buf, result } => {
                show("Sent", &[("request", request), ("buf", &Len(buf)), ("result", result)])
            }
            Self::Received { request, buf, result } => {
                show("Received", &[("request", request), ("buf", &Len(buf)), ("result", result)])
            }
            Self::Connected { peer, link } => show("Connected", &[("peer", peer), ("link", link)]),
            Self::Disconnected { peer, cause } => {
                show("Disconnected", &[("peer", peer), ("cause", cause)])
            }
            Self::Rejected { link, reason } => {
                show("Rejected", &[("link", link), ("reason", reason)])
            }
            Self::Paused { peer, link } => show("Paused", &[("peer", peer), ("link", link)]),
            Self::Resumed { peer, link } => show("Resumed", &[("peer", peer), ("link", link)]),
            Self::Finished => show("Finished", &[]),
            Self::Collective { request, kind, values, result } => show(
                "Collective",
                &[("request", request), ("kind", kind), ("values", values), ("result", result)],
            ),
            Self::Stray { stray } => show("Stray", &[("stray", stray)]),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting { peer, last_failure: None } => {
                write!(f, "rank {peer} has not answered our dial")
            }
            Self::Connecting { peer, last_failure: Some(reason) } => {
                write!(f, "our last dial to rank {peer} failed: {reason}")
            }
            Self::Closing { peer } => write!(f, "rank {peer} has not read the last of our output"),
            Self::Writing { peer } => {
                write!(f, "rank {peer} is not reading; it is busy, or full of unreceived messages")
            }
            Self::AwaitingReceive { peer } => {
                write!(f, "rank {peer} has posted no matching receive")
            }
            Self::Collective { kind, peer } => write!(f, "{kind} waits for rank {peer}"),
            Self::AwaitingMessage => f.write_str("no matching message has come"),
            Self::Reading { peer } => write!(f, "rank {peer} has not sent the rest of the message"),
        }
    }
}
