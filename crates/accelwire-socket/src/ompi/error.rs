//! Why a call on the blocking endpoint failed, in words that name the rank at fault.

use std::net::SocketAddr;
use std::{fmt, io};

use accelwire_core::Failure;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{self, Kind, Values};
use accelwire_core::ompi::endpoint::{self, Request, Stage, Status, Stray};

/// Why a call on an [`Endpoint`](super::Endpoint) failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A send or a receive has ended badly.
    #[error("{error}")]
    #[non_exhaustive]
    Failed {
        /// Why.
        error: endpoint::Error,
        /// Which one.
        request: Request,
        /// Its buffer. After a truncation it holds the front of the message.
        buf: Vec<u8>,
    },
    /// No message can come that a probe would find.
    #[error("{error}")]
    #[non_exhaustive]
    Probe {
        /// Why.
        error: endpoint::Error,
    },
    /// The time ran out.
    #[error("timed out: {}", self.waits_for())]
    #[non_exhaustive]
    TimedOut {
        /// What the call waited for, if for one thing.
        stage: Option<Stage>,
        /// The ranks that we have stopped reading, because their unreceived messages fill
        /// [`max_unexpected_bytes`](endpoint::Config::max_unexpected_bytes) or the total.
        paused: Vec<Rank>,
        /// The request, if it goes on. Wait for it again to get its buffer back.
        request: Option<Request>,
        /// The buffer, if the timeout cancelled a receive.
        buf: Option<Vec<u8>>,
        /// What else may explain the wait.
        details: Box<TimeoutDetails>,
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
    /// The request's end was already reported.
    #[error("that request has already been waited for or cancelled")]
    UnknownRequest,
    /// There is nothing to wait for.
    #[error("no request is under way; start one before waiting for any")]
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

/// The rarer reasons for an [`Error::TimedOut`]. Its message gives them too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimeoutDetails {
    /// If the call waited for many ranks, as `close` and collectives do: what holds up each.
    pub stages: Vec<Stage>,
    /// The messages of collectives that other ranks have called, and this one has not.
    pub strays: Vec<Stray>,
    /// Why a connection is waiting that we cannot accept, such as for want of descriptors.
    pub accept_failure: Option<Failure>,
}

impl Error {
    /// How many values of type `T` a message has, or else [`Error::Uneven`].
    #[doc(hidden)]
    pub fn check_count<T>(status: Status) -> Result<usize, Self> {
        status.count::<T>().ok_or(Self::Uneven { status, size: size_of::<T>() })
    }

    /// What a call that timed out was waiting for, in words.
    pub(super) fn waits_for(&self) -> String {
        let Self::TimedOut { stage, paused, details, .. } = self else {
            return String::new();
        };
        let TimeoutDetails { stages, strays, accept_failure } = &**details;
        let mut text = match (stage, &stages[..]) {
            (Some(stage), []) => stage.to_string(),
            (None, []) => "no more requests have ended".into(),
            (_, stages) => list(stages, "; "),
        };
        if !paused.is_empty() {
            let ranks: Vec<_> = paused.iter().map(|rank| format!("rank {rank}")).collect();
            text += &format!(
                "; reading from {} is paused, so receive its earlier messages or raise \
                 `max_unexpected_bytes` and `max_total_unexpected_bytes`",
                list(&ranks, " and ")
            );
        }
        if !strays.is_empty() {
            text += &format!("; {}", list(strays, "; "));
        }
        text.extend(accept_failure.map(|failure| format!("; we {failure}")));
        text
    }
}

/// A large job could fill pages, so it stops after the first few.
fn list(items: &[impl ToString], separator: &str) -> String {
    const SHOWN: usize = 8;
    let mut shown: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    shown.extend((items.len() > SHOWN).then(|| format!("{} more", items.len() - SHOWN)));
    shown.join(separator)
}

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
