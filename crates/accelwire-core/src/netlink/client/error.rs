//! Why a request failed.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

#[cfg(doc)]
use super::{Client, Config};
use crate::netlink::wire::{self, errno};

/// Why a request failed. The client stays usable after each of these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel does not know the family. The next request asks again.
    #[error("no such netlink family: load its driver, or use the host's network namespace")]
    NoFamily,
    /// The kernel or the family answered with an error.
    #[error(fmt = describe_refusal)]
    #[non_exhaustive]
    Refused {
        /// A positive `errno`.
        errno: i32,
        /// The kernel's explanation, if the socket has `NETLINK_EXT_ACK`.
        text: Option<String>,
        /// Where the offending attribute, or the nest that lacks one, starts in the request's buffer.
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
    /// The socket has [failed](Client::failed), as when the peer is a process that has gone.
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
    /// [`Config::max_requests`] are unfinished, or have results that an adapter holds.
    #[error(
        "too many requests are unfinished or uncollected; take their events, or raise max_requests"
    )]
    TooManyRequests,
    /// The family has no multicast group of the name given.
    #[error(
        "the family has no such multicast group; it has {}",
        if known.is_empty() { "none".into() } else { known.join(", ") }
    )]
    #[non_exhaustive]
    NoGroup {
        /// The names of those that it has.
        known: Vec<String>,
    },
    /// The caller withdrew the request before it was sent.
    #[error("the request was cancelled, and not sent")]
    Cancelled,
}

impl Error {
    /// Whether the same request could succeed later, with nothing changed by the caller.
    pub fn is_retryable(&self) -> bool {
        use Error::*;
        matches!(self, TimedOut { .. } | Lost | PeerLost | Interrupted | TooManyRequests)
    }
}

fn describe_refusal(
    errno: &i32,
    text: &Option<String>,
    offset: &Option<u32>,
    missing_attribute: &Option<u32>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    f.write_str("the kernel refused the request: ")?;
    if let Some(text) = text {
        write!(f, "{text}: ")?;
    }
    write!(f, "{}", errno::Described(*errno))?;
    match (missing_attribute, offset) {
        (Some(number), None) => write!(f, "; the request lacks attribute {number}")?,
        (Some(number), Some(at)) => write!(f, "; the nest at byte {at} lacks attribute {number}")?,
        (None, Some(at)) => write!(f, "; the fault is in the attribute at byte {at}")?,
        (None, None) => {}
    }
    if *errno == errno::EPERM { f.write_str("; it may need CAP_NET_ADMIN") } else { Ok(()) }
}

impl From<wire::Error> for Error {
    fn from(error: wire::Error) -> Self {
        Self::Malformed { error }
    }
}
