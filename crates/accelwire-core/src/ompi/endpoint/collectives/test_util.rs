//! Constructors for testing a handler of the collectives' events without a peer.

use super::Stray;
use crate::ompi::collective::{Error, Kind, Values};
use crate::ompi::endpoint::{Event, Request};
use crate::ompi::{Communicator, Context, Rank};

impl Event {
    /// An [`Event::Collective`].
    pub fn collective(
        request: Request,
        kind: Kind,
        values: Values,
        result: Result<Option<Communicator>, Error>,
    ) -> Self {
        Self::Collective { request, kind, values, result }
    }

    /// An [`Event::Stray`].
    pub fn stray(kind: Kind, peer: Rank, context: Context) -> Self {
        Self::Stray { stray: Stray { kind, peer, context } }
    }
}
