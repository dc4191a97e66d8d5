//! Constructors for testing a handler of events without a peer.

use alloc::vec::Vec;

use super::event::Place;
use super::{Cause, Error, Event, Link, Rejection, Request, Status};
use crate::ompi::{Envelope, Rank};

impl Request {
    /// A request that no endpoint knows. Those with the same `n` are equal.
    pub fn new(n: u64) -> Self {
        Self { number: n, place: Place::Nowhere }
    }
}

impl Status {
    /// A message of `len` bytes.
    pub fn new(envelope: Envelope, len: u64) -> Self {
        Self::unnumbered(envelope, len)
    }
}

impl Event {
    /// An [`Event::Sent`].
    pub fn sent(request: Request, buf: Vec<u8>, result: Result<(), Error>) -> Self {
        Self::Sent { request, buf, result }
    }

    /// An [`Event::Received`].
    pub fn received(request: Request, buf: Vec<u8>, result: Result<Status, Error>) -> Self {
        Self::Received { request, buf, result }
    }

    /// An [`Event::Connected`].
    pub fn connected(peer: Rank, link: Link) -> Self {
        Self::Connected { peer, link }
    }

    /// An [`Event::Disconnected`].
    pub fn disconnected(peer: Rank, cause: Cause) -> Self {
        Self::Disconnected { peer, cause }
    }

    /// An [`Event::Rejected`].
    pub fn rejected(link: Link, reason: Rejection) -> Self {
        Self::Rejected { link, reason }
    }

    /// An [`Event::Paused`].
    pub fn paused(peer: Rank, link: Link) -> Self {
        Self::Paused { peer, link }
    }

    /// An [`Event::Resumed`].
    pub fn resumed(peer: Rank, link: Link) -> Self {
        Self::Resumed { peer, link }
    }
}

impl Error {
    /// An [`Error::Peer`].
    pub fn peer_gone(peer: Rank, cause: Cause) -> Self {
        Self::Peer { peer, cause }
    }

    /// An [`Error::Truncated`].
    pub fn truncated(status: Status, capacity: usize) -> Self {
        Self::Truncated { status, capacity }
    }

    /// An [`Error::Refused`].
    pub fn refused(peer: Rank) -> Self {
        Self::Refused { peer }
    }

    /// An [`Error::TooLong`].
    pub fn too_long(status: Status) -> Self {
        Self::TooLong { status }
    }
}
