//! Constructors for testing a handler of events without a peer.

use alloc::vec::Vec;

use super::{Cause, Error, Event, Link, Rejection, Request, Status, Stray};
use crate::ompi::collective::{self, Kind, Values};
use crate::ompi::{Communicator, Context, Envelope, Rank};
use crate::support::constructors;

impl Request {
    /// A request that no endpoint knows. Those with the same `n` are equal.
    pub fn new(n: u64) -> Self {
        Self { number: n, slot: u32::MAX }
    }
}

impl Status {
    /// A message of `len` bytes.
    pub fn new(envelope: Envelope, len: u64) -> Self {
        Self::unnumbered(envelope, len)
    }
}

impl Event {
    /// Makes [`Self::Sent`].
    pub fn sent(request: Request, buf: Vec<u8>, result: Result<(), Error>) -> Self {
        Self::Sent { request, buf, values: Values::default(), result }
    }

    /// Makes [`Self::Received`].
    pub fn received(request: Request, buf: Vec<u8>, result: Result<Status, Error>) -> Self {
        Self::Received { request, buf, values: Values::default(), result }
    }

    /// Makes [`Self::Stray`].
    pub fn stray(kind: Kind, peer: Rank, context: Context) -> Self {
        Self::Stray { stray: Stray { kind, peer, context } }
    }
}

constructors! { Event:
    connected => Connected { peer: Rank, link: Link }
    disconnected => Disconnected { peer: Rank, cause: Cause }
    rejected => Rejected { link: Link, reason: Rejection }
    paused => Paused { peer: Rank, link: Link }
    resumed => Resumed { peer: Rank, link: Link }
    collective => Collective {
        request: Request,
        kind: Kind,
        values: Values,
        result: Result<Option<Communicator>, collective::Error>,
    }
}

constructors! { Error:
    peer_gone => Peer { peer: Rank, cause: Cause }
    truncated => Truncated { status: Status, capacity: usize }
    refused => Refused { peer: Rank }
    too_long => TooLong { status: Status }
}
