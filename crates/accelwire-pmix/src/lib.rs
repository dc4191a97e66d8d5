//! Takes a rank's place in a job of Open MPI 4.1 or 5.0, under `mpirun` or `srun`, without `libmpi`.
//!
//! [`Job::listen_and_join`] stands in for `MPI_Init`: it reads the job's MCA parameters, publishes
//! where this rank listens and learns where the others do. [`Job::poll_finalize`] and
//! [`Job::finalize`] stand in for `MPI_Finalize`. The messages in between are for your own event
//! loop around the core's endpoint. For a blocking or a tokio endpoint, the `accelwire` crate does
//! all of this in one call. `libpmix` is loaded at run time, so building needs no C library.
//!
//! ```
//! use accelwire_core::ompi::endpoint::{self, Endpoint};
//! use accelwire_pmix::{Config, Job};
//!
//! let (mut job, listener) = Job::listen_and_join(Config::default())?;
//! let mut config = endpoint::Config::default();
//! job.configure(&mut config);
//! let endpoint = Endpoint::new(job.name(), job.size(), 0x5eed, config);
//! // Drive it, accepting on `listener` and dialing `job.addresses()[rank]`. At the end:
//! while !job.poll_finalize()? {
//!     // Drive it for some milliseconds more, since other ranks may still send to us.
//! }
//! // Drive it until it has shut down. Then:
//! job.finalize()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
mod environment;
mod error;
mod ffi;
mod host;
mod job;
mod launcher;
mod library;
mod local;
mod open_mpi;
mod processes;
mod start_up;
mod wait;

use std::ffi::OsString;
use std::time::Duration;

pub use self::error::Error;
pub use self::job::Job;
pub use self::local::{LocalTransport, Published};

/// The settings for joining a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The PMIx library: one of its own file names, such as `libpmix.so`, or a path to a file whose
    /// `SONAME` is `libpmix.so.2`. Anything else is refused before it is loaded. The default,
    /// `libpmix.so.2`, means the job's own, and failing that the one that the loader finds.
    ///
    /// That check stops a mistake, not a forgery. Trust this value as you do `LD_LIBRARY_PATH`.
    pub library: OsString,
    /// How long to wait for the other ranks to reach `MPI_Init`, and later `MPI_Finalize`. The
    /// default is for ever, as in Open MPI. A long wait is logged.
    pub timeout: Option<Duration>,
}

impl Default for Config {
    fn default() -> Self {
        Self { library: library::SONAME.into(), timeout: None }
    }
}
