//! A client for the Xe Link driver: single commands, and the jobs that take several.
//!
//! It is driven like the [netlink client](crate::netlink::client) inside it, with the same duties.
//! Each [`Call`] starts a job, any number of jobs run at once, and each ends with one [`Event`].
//!
//! ```
//! use accelwire_core::iaf::client::{Call, Client, Config, Step};
//! use accelwire_core::{Failure, FailureKind, Operation, Time};
//!
//! let mut client = Client::new(Config::default());
//! let job = client.submit(Call::list_ports(None));
//! assert_eq!(client.poll(Time(0)), Step::Write);
//!
//! client.failed(Failure::new(Operation::Write, FailureKind::Refused));
//! let Step::Event(end) = client.poll(Time(0)) else { panic!("the job should have ended") };
//! assert!(job.result(end).unwrap_err().is_retryable());
//! ```

mod call;
mod change;
mod error;
mod links;
mod listing;
mod machine;
mod report;
mod requests;
#[cfg(feature = "test-util")]
mod test_util;
mod throughput;

use alloc::vec::Vec;
use core::time::Duration;

pub use call::{Call, Job};
pub use error::Error;
pub use links::Link;
pub use listing::{Listing, Port, Unavailable};
pub use machine::Client;
pub use report::PortReport;
pub use throughput::{Rate, Sample};

use super::wire::Reply;
use crate::netlink;

/// A [`Client`]'s limits and timers.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The limits and the timeout of each single request.
    pub netlink: netlink::client::Config,
    /// How long to wait for one routing sweep. The driver starts it 1 to 10 s after it is asked.
    /// Default: 60 s.
    pub sweep_timeout: Duration,
    /// How often to ask whether the sweep has ended, or a link is up. Default: 100 ms, and at
    /// least 1 ms.
    pub sweep_interval: Duration,
    /// How many ports [`Call::throughput`] puts in one request. Default: 64.
    pub max_ports_per_request: usize,
    /// How many subdevices the driver may claim before a job that asks about each is refused.
    /// Default: 1,024, where real hosts have up to 16.
    pub max_subdevices: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            netlink: netlink::client::Config::default(),
            sweep_timeout: Duration::from_secs(60),
            sweep_interval: Duration::from_millis(100),
            max_ports_per_request: 64,
            max_subdevices: 1024,
        }
    }
}

/// What a [`Client`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests, lookups and dropped messages.
    pub netlink: netlink::client::Stats,
    /// Replies with a result code other than success.
    pub refusals: u64,
    /// Answers that came after their job had already failed or been cancelled.
    pub dropped_orphaned: u64,
}

/// Names a job in the event that ends it. Ids rise and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u64);

/// What [`Client::poll`] asks for. `Wait(None)` means that no job is unfinished.
pub type Step = crate::Step<Event>;

/// The end of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Ends [`Call::request`].
    #[non_exhaustive]
    Reply {
        /// Which job.
        job: JobId,
        /// The reply, which is never [`Reply::Refused`].
        result: Result<Reply, Error>,
    },
    /// Ends [`Call::list_ports`] and [`Call::read_health`].
    #[non_exhaustive]
    Ports {
        /// Which job.
        job: JobId,
        /// The ports.
        result: Result<Listing, Error>,
    },
    /// Ends [`Call::links`].
    #[non_exhaustive]
    Links {
        /// Which job.
        job: JobId,
        /// One link for each port given, in the same order.
        result: Result<Vec<Link>, Error>,
    },
    /// Ends [`Call::throughput`].
    #[non_exhaustive]
    Throughput {
        /// Which job.
        job: JobId,
        /// One sample for each port given, in the same order.
        result: Result<Vec<Sample>, Error>,
    },
    /// Ends [`Call::bring_up`], [`Call::take_down`] and [`Call::sweep`].
    #[non_exhaustive]
    Routed {
        /// Which job.
        job: JobId,
        /// Success means that routing has taken the change into account.
        result: Result<(), Error>,
    },
    /// Ends [`Call::port_report`] and [`Call::wait_for_link`].
    #[non_exhaustive]
    Report {
        /// Which job.
        job: JobId,
        /// How the port is.
        result: Result<PortReport, Error>,
    },
}

impl Event {
    /// The job that this ends.
    pub fn job(&self) -> JobId {
        match self {
            Self::Reply { job, .. }
            | Self::Ports { job, .. }
            | Self::Links { job, .. }
            | Self::Throughput { job, .. }
            | Self::Routed { job, .. }
            | Self::Report { job, .. } => *job,
        }
    }

    /// Why the job failed, if it did.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Reply { result, .. } => result.as_ref().err(),
            Self::Ports { result, .. } => result.as_ref().err(),
            Self::Links { result, .. } => result.as_ref().err(),
            Self::Throughput { result, .. } => result.as_ref().err(),
            Self::Routed { result, .. } => result.as_ref().err(),
            Self::Report { result, .. } => result.as_ref().err(),
        }
    }
}
