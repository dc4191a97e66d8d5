//! A client for one generic netlink family, whichever it is.
//!
//! It finds the family's id, pipelines requests so that their replies always fit the socket,
//! gathers dumps, and ends each request with exactly one [`Event::Done`]. The caller owns the
//! socket, and has four duties besides moving whole datagrams:
//!
//! - Pass on only what comes from the peer's address, which is port id 0 for the kernel.
//! - Give the socket a receive buffer of at least [`Config::max_window_bytes`].
//! - Call [`Client::overrun`] when a read fails with `ENOBUFS`.
//! - Call [`Client::peer_lost`] when a write fails for good.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::netlink::client::{Client, Config, Error, Event, Request, Step};
//!
//! let mut client = Client::new("nl80211", Config::default());
//! client.request(Request::dump(1, 0), Vec::new());
//!
//! let mut now = Time(0);
//! let result = loop {
//!     match client.poll(now) {
//!         Step::Write => client.write_done(client.write_buf().len()), // to a deaf peer
//!         Step::Wait(deadline) => now = deadline.unwrap(),
//!         Step::Event(Event::Done { result, .. }) => break result,
//!         Step::Event(_) => {}
//!     }
//! };
//! assert!(matches!(result, Err(Error::TimedOut { sent: false, .. })));
//! ```

mod answers;
mod lookup;
mod machine;
mod request;

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

pub use machine::Client;
pub use request::{Request, RequestId};

use super::wire::{self, errno};
use crate::Time;

/// A [`Client`]'s limits and timer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// How long a request may take, its wait to be sent included. Default: 10 s.
    pub request_timeout: Duration,
    /// How much of the socket's receive buffer the replies under way may fill. Each counts twice
    /// its [expected length](Request::reply_bytes) and 1 KiB. Default: 128 KiB, of Linux's 208.
    pub max_window_bytes: usize,
    /// The largest datagram that can be read. Default: 64 KiB.
    pub max_datagram_bytes: usize,
    /// The most that one request's replies, such as a dump, may add up to. Default: 64 MiB.
    pub max_reply_bytes: usize,
    /// How many requests may be unfinished. Default: 1,048,576.
    pub max_requests: usize,
    /// How often an inconsistent dump is started again. Default: 5.
    pub max_dump_retries: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            request_timeout: Duration::from_secs(10),
            max_window_bytes: 128 << 10,
            max_datagram_bytes: 64 << 10,
            max_reply_bytes: 64 << 20,
            max_requests: 1 << 20,
            max_dump_retries: 5,
        }
    }
}

/// What a [`Client`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests sent to the family, repeats included.
    pub requests: u64,
    /// Times that the family's id was asked for.
    pub lookups: u64,
    /// Requests that ran out of time.
    pub timeouts: u64,
    /// Times that the socket overflowed.
    pub overruns: u64,
    /// Dumps started again because they were inconsistent.
    pub dump_retries: u64,
    /// Messages that no request was waiting for: late, repeated or forged.
    pub dropped_stale: u64,
    /// Messages of a type that their request cannot get.
    pub dropped_unexpected: u64,
    /// Datagrams whose rest could not be read.
    pub dropped_malformed: u64,
}

/// What [`Client::poll`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// There is news.
    Event(Event),
    /// [`Client::write_buf`] has a datagram.
    Write,
    /// Nothing happens until input, a command or this time. `None`: no request is unfinished.
    Wait(Option<Time>),
}

/// News about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A request has ended.
    #[non_exhaustive]
    Done {
        /// Which one.
        request: RequestId,
        /// Its buffer: on success the replies, for [`wire::Messages`]; otherwise as it was given.
        buf: Vec<u8>,
        /// How it went.
        result: Result<(), Error>,
    },
    /// A request succeeded, but the kernel had a remark.
    #[non_exhaustive]
    Warning {
        /// Which one.
        request: RequestId,
        /// The remark.
        text: String,
    },
}

/// Why a request failed. The client stays usable after each of these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel does not know the family. The next request asks again.
    #[error("no such netlink family: load its driver, or use the host's network namespace")]
    NoFamily,
    /// The kernel or the family answered with an error.
    #[error(
        "the kernel refused the request: {} (errno {errno})",
        text.as_deref().unwrap_or(errno::meaning(*errno))
    )]
    #[non_exhaustive]
    Refused {
        /// A positive `errno`.
        errno: i32,
        /// The kernel's explanation, if the socket has `NETLINK_EXT_ACK`.
        text: Option<String>,
        /// Where the offending attribute starts in the request's buffer.
        offset: Option<u32>,
        /// The number of an attribute that the request lacks.
        missing_attribute: Option<u32>,
    },
    /// [`Config::request_timeout`] passed.
    #[error(
        "the peer did not answer in time; the request {}",
        if *sent { "may have been executed" } else { "was not sent" }
    )]
    #[non_exhaustive]
    TimedOut {
        /// Whether it may have been executed.
        sent: bool,
    },
    /// The reply will never come, as after an overrun. The outcome is unknown.
    #[error("the reply was lost; the request may have been executed")]
    Lost,
    /// The caller reported [`Client::peer_lost`].
    #[error("the peer cannot be reached; check that it is running")]
    PeerLost,
    /// The peer's answer cannot be read.
    #[error("the peer's answer is malformed: {error}")]
    #[non_exhaustive]
    Malformed {
        /// What was wrong with it.
        error: wire::Error,
    },
    /// Every try at a dump was inconsistent.
    #[error("what was being dumped kept changing; try again later")]
    Interrupted,
    /// The family's name cannot be sent.
    #[error("the family's name has a NUL or is far too long")]
    BadName,
    /// The request or its expected reply does not fit [`Config::max_window_bytes`].
    #[error(
        "the request or its reply would not fit the window; split it or raise max_window_bytes"
    )]
    RequestTooLarge,
    /// The reply passed [`Config::max_datagram_bytes`] or [`Config::max_reply_bytes`].
    #[error("the reply is too large; raise max_datagram_bytes or max_reply_bytes")]
    ReplyTooLarge,
    /// [`Config::max_requests`] are unfinished.
    #[error("too many requests are unfinished; wait for some or raise max_requests")]
    TooManyRequests,
}

impl Error {
    /// Whether the same request could succeed later, with nothing changed by the caller.
    pub fn is_retryable(&self) -> bool {
        use Error::*;
        matches!(self, TimedOut { .. } | Lost | PeerLost | Interrupted | TooManyRequests)
    }
}

impl From<wire::Error> for Error {
    fn from(error: wire::Error) -> Self {
        Self::Malformed { error }
    }
}
