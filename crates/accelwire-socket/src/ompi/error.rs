//! Why a call on the blocking endpoint failed, in words that name the rank at fault.

use std::net::SocketAddr;
use std::{fmt, io};

use accelwire_core::Failure;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{self, Kind, Values};
use accelwire_core::ompi::endpoint::{self, Delay, Request, Stage};

/// Why a call on an [`Endpoint`](super::Endpoint) failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A send, a receive or a probe has ended badly.
    #[error("{error}")]
    #[non_exhaustive]
    Failed {
        /// Why.
        error: endpoint::Error,
        /// Which one.
        request: Request,
        /// Its buffer, if that was a `Vec<u8>`. After a truncation it holds the front of the message.
        buf: Vec<u8>,
        /// Its buffer, if that was a `Vec` of another type.
        values: Values,
    },
    /// No message can come that a [`try_probe`](super::Endpoint::try_probe) would find.
    #[error("{error}")]
    #[non_exhaustive]
    Probe {
        /// Why.
        error: endpoint::Error,
    },
    /// The time ran out.
    #[error("timed out: {delay}{}", accept_failure.map_or(String::new(), |why| format!("; we {why}")))]
    #[non_exhaustive]
    TimedOut {
        /// What the call waited for, if for one request. It is the first of the `delay`'s stages.
        stage: Option<Stage>,
        /// All that may explain the wait.
        delay: Box<Delay>,
        /// Why a connection is waiting that we cannot accept, such as for want of descriptors.
        accept_failure: Option<Failure>,
        /// The request, if it goes on. Wait for it again to get its buffer back.
        request: Option<Request>,
        /// The buffer, if the timeout cancelled a receive.
        buf: Option<Vec<u8>>,
    },
    /// The close has ended, but something that was sent may not have arrived.
    #[error("not everything was delivered: {error}")]
    #[non_exhaustive]
    Undelivered {
        /// [`Unconfirmed`](endpoint::Error::Unconfirmed) for sends that had succeeded, or else the
        /// failure of one whose result nobody took.
        error: endpoint::Error,
    },
    /// Some of the requests of a [`wait_all`](super::Endpoint::wait_all) have failed.
    #[error("{}", results.iter().find_map(|result| result.as_ref().err()).map_or(String::new(), Error::to_string))]
    #[non_exhaustive]
    Several {
        /// How each of them ended.
        results: Vec<Result<super::Done, Error>>,
    },
    /// The request's end was already reported.
    #[error("that request has already been waited for or cancelled")]
    UnknownRequest,
    /// There is nothing to wait for.
    #[error("no request is under way; start one before you wait or resume")]
    NoRequests,
    /// The list of addresses is too short.
    #[error("the list of addresses has no entry for this rank, {rank}")]
    #[non_exhaustive]
    NoAddress {
        /// Our rank.
        rank: Rank,
    },
    /// This rank's address cannot be listened on.
    #[error("cannot listen on {address}")]
    #[non_exhaustive]
    Bind {
        /// The address.
        address: SocketAddr,
        /// Why not.
        source: io::Error,
    },
    /// The sockets cannot be set up or waited on. Requests go on.
    #[error("cannot wait on the rank's sockets")]
    #[non_exhaustive]
    Io {
        /// Why not.
        #[from]
        source: io::Error,
    },
    /// A collective, a `dup` or a `split` was refused or has failed.
    #[error("{kind} failed: {error}")]
    #[non_exhaustive]
    Collective {
        /// Which function.
        kind: Kind,
        /// Why. Its [`peer`](collective::Error::peer) is the rank at fault.
        error: collective::Error,
        /// Which one.
        request: Request,
        /// Its values, unless the call has put them back in your buffer.
        values: Values,
    },
}

// From this size on, Clippy warns about every function of a user's that returns it.
const _: () = assert!(size_of::<Error>() < 128);

/// Leaves out the buffer, which can be megabytes long.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("Error");
        tuple.field(&self.to_string());
        if let Some(source) = std::error::Error::source(self) {
            tuple.field(&source);
        }
        tuple.finish()
    }
}
