//! What the endpoint tells its driver.

use alloc::vec::Vec;

use super::{Cause, Error, Rejection, Request, Stray};
use crate::Time;
use crate::ompi::collective::{self, Element, Kind, Values};
use crate::ompi::{Communicator, Envelope, Rank};
use crate::support::Len;

/// Names one TCP connection. Numbers count up from 0 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link(pub u64);

/// What the driver must do next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// There is news.
    Event(Event),
    /// This link has output.
    Write(Link),
    /// Start a TCP connection with `TCP_NODELAY` and keep-alive. If it fails, call
    /// [`failed`](super::Endpoint::failed). Its first output is offered at once, so treat a
    /// socket that is still connecting as one that would block, as that of `accelwire_os::dial` is.
    Dial {
        /// Its name from now on.
        link: Link,
        /// Whom to connect to.
        peer: Rank,
        /// How many dials to this peer came before. Use it to take the peer's addresses in turn.
        attempt: usize,
    },
    /// Shut this link down for writing (`SHUT_WR`), and go on reading it. It follows our goodbye.
    /// If you learn that nothing is [`unacknowledged`](super::Endpoint::unacknowledged), saying so
    /// ends the wait for the peer to close.
    CloseOutput(Link),
    /// Close this link's socket, if it has one. Every link ends with this step. If you can, first
    /// report how much is [`unacknowledged`](super::Endpoint::unacknowledged).
    Close(Link),
    /// Nothing is left to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// News from an endpoint.
#[derive(Clone, derive_more::Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A send has ended. If it succeeded, all of it has been written to the link.
    #[non_exhaustive]
    Sent {
        /// Which one.
        request: Request,
        /// Its buffer, unchanged, if that was a `Vec<u8>`.
        #[debug("{:?}", Len(buf))]
        buf: Vec<u8>,
        /// Its buffer, if that was a `Vec` of another type.
        values: Values,
        /// How it ended.
        result: Result<(), Error>,
    },
    /// A receive or a probe has ended.
    #[non_exhaustive]
    Received {
        /// Which one.
        request: Request,
        /// Its buffer, if that was a `Vec<u8>`. The message is at the front.
        #[debug("{:?}", Len(buf))]
        buf: Vec<u8>,
        /// Its buffer, if that was a `Vec` of another type.
        values: Values,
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
    /// It is read again once you receive from that peer, or wait for what may be behind it.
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
#[derive(Clone, Copy, derive_more::Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "MPI_Status")]
pub struct Status {
    /// Its communicator, sender and tag. A reply can be sent with the same.
    pub envelope: Envelope,
    /// The length that was sent.
    pub len: u64,
    #[debug(skip)]
    pub(super) order: MatchOrder,
}

/// A message's place in the order of matching, to which it goes back if its receive is abandoned.
/// It takes no part in comparing two [`Status`]es.
#[derive(Clone, Copy, Default, Eq)]
pub(super) struct MatchOrder(pub u64);

impl PartialEq for MatchOrder {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Status {
    pub(super) fn unnumbered(envelope: Envelope, len: u64) -> Self {
        Self { envelope, len, order: MatchOrder::default() }
    }

    /// How many values of type `T` were sent, or `None` if the length is not a whole number of them.
    #[doc(alias = "MPI_Get_count")]
    pub fn count<T: Element>(&self) -> Option<usize> {
        let len = usize::try_from(self.len).ok()?;
        len.checked_div(T::SIZE).filter(|count| count * T::SIZE == len)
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
