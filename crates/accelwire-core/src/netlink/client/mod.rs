//! A client for one generic netlink family, whichever it is.
//!
//! It finds the family's id, pipelines requests so that their replies always fit the socket,
//! gathers dumps, and ends each request with exactly one [`Event::Done`]. The caller owns the
//! socket, and has three duties besides moving whole datagrams:
//!
//! - Pass on only what comes from the peer's address, which is port id 0 for the kernel.
//! - Give the socket a receive buffer of at least [`Config::max_window_bytes`].
//! - Call [`Client::failed`] when a read or a write fails.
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
//!         Step::Event(_) | Step::Join(_) | Step::Leave(_) => {} // for subscribers
//!     }
//! };
//! assert!(matches!(result, Err(Error::TimedOut { sent: false, .. })));
//! ```
//!
//! # Notifications
//!
//! [`Client::subscribe`] adds two duties:
//!
//! - Change the socket's groups as [`Step::Join`] and [`Step::Leave`] say.
//! - Turn `NETLINK_PKTINFO` on, and report each datagram with [`Client::read_done_from`]. Nothing in
//!   a message tells a notification from a reply: it can even carry one of our sequence numbers.
//!
//! # Lookups
//!
//! Requests wait whenever the client needs a *lookup*, which asks `nlctrl` for the family's id.
//!
//! | Event | Then |
//! |---|---|
//! | The first request | A lookup. `ENOENT` fails all that wait with `NoFamily`; the next request asks again |
//! | A request gets `ENOENT` | A lookup. With a new id the driver was reloaded, and the request is sent again. With the same id the error was the family's own |
//! | A request that was sent times out, or its answer is damaged | A lookup before anything else is sent |
//! | A dump times out part way | The kernel refuses other dumps with `EBUSY` until that one has been read. So its rest is read and dropped, with lookups repeated until its end |
//! | `nlctrl` announces the family, to a subscriber | A lookup, for the groups' new numbers |
//! | A subscriber has requests to send | A lookup first, so that they go to a socket that has been read empty |
//! | An overrun | Lookups, 10 ms apart and doubling, until one is answered |
//!
//! A lookup doubles as a barrier. Requests run in order, so when its answer has been read, every
//! earlier reply has been read or is lost. A late reply thus never shares the socket with a full
//! window, and lost replies never close the window for good. Only requests that the kernel did not
//! execute, and dumps, are ever repeated.

mod answers;
mod backlog;
mod error;
mod event;
mod lookup;
mod machine;
mod request;
mod subscriptions;
#[cfg(feature = "test-util")]
mod test_util;
mod timers;

use core::time::Duration;

pub use backlog::Backlog;
pub use error::Error;
pub use event::{Event, GroupId, Loss, Notification};
pub use machine::Client;
pub use request::{Request, RequestId};

use crate::Time;

/// A [`Client`]'s limits and timers. A timer of less than 1 ms counts as 1 ms.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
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
    /// How soon a write is tried again when the peer was full. Default: 1 ms.
    pub write_retry_interval: Duration,
    /// How much the notifications in a [`Backlog`] may add up to. Default: 16 MiB.
    pub max_backlog_bytes: usize,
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
            write_retry_interval: Duration::from_millis(1),
            max_backlog_bytes: 16 << 20,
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
    /// Notifications delivered.
    pub notifications: u64,
    /// Messages that no request or subscription was waiting for: late, repeated or forged.
    pub dropped_stale: u64,
    /// Messages of a type that their request cannot get.
    pub dropped_unexpected: u64,
    /// Datagrams whose rest could not be read.
    pub dropped_malformed: u64,
    /// Notifications that an adapter's [`Backlog`] had no room for.
    pub dropped_backlog: u64,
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
    /// Add the socket to this multicast group, and report the result with [`Client::joined`]. It may
    /// be a member already. Only a subscriber is asked.
    Join(GroupId),
    /// Take the socket out of this multicast group.
    Leave(GroupId),
}
