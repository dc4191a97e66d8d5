//! A rank of an Open MPI 4.1 or 5.0 job, with no MPI library.
//!
//! [`join`] takes this process's place in a job that `mpirun` started. Ranks of our own need no
//! launcher: see [`Endpoint::bind`].
//!
//! ```no_run
//! use accelwire::ompi::{self, Pattern};
//!
//! let mut rank = ompi::join()?;
//! let (values, status) = rank.receive_vec::<f64>(Pattern::ANY, None)?;
//! rank.send_slice(status.envelope, &[values.iter().sum::<f64>()], None)?;
//! rank.finalize()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::ops::{Deref, DerefMut};

pub use accelwire_core::ompi::collective::Op;
pub use accelwire_core::ompi::endpoint::{Request, Status};
pub use accelwire_core::ompi::*;
pub use accelwire_pmix as pmix;
pub use accelwire_socket::ompi::*;

/// This process as a rank of an `mpirun` job. It has all the methods of its [`Endpoint`].
///
/// End with [`finalize`](Self::finalize). If the process ends without, `mpirun` aborts the job.
#[derive(Debug)]
#[must_use = "mpirun aborts the job unless you call `finalize`"]
pub struct Member<E = Endpoint> {
    pub(crate) endpoint: E,
    pub(crate) job: pmix::Job,
}

/// Why a job cannot be joined or left.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// There is no launcher, it has failed, or the job's settings rule our rank out.
    #[error(transparent)]
    #[non_exhaustive]
    Launcher {
        /// Which of those.
        #[from]
        source: pmix::Error,
    },
    /// The connections to the other ranks have failed.
    #[error(transparent)]
    #[non_exhaustive]
    Endpoint {
        /// How.
        #[from]
        source: Error,
    },
}

/// Joins the job that `mpirun` started, and returns once every rank has: `MPI_Init`.
///
/// It reads the job's MCA parameters as Open MPI does, from the environment and the parameter
/// files. Each that bears on us is obeyed, or refused with the flag that makes the job work. One
/// that only bears on collectives is refused by the first collective. See [`mca`].
#[doc(alias = "MPI_Init")]
pub fn join() -> Result<Member, JobError> {
    join_with(Config::default(), pmix::Config::default())
}

/// [`join`], with settings of your own. Where the job has a setting, the job's wins.
pub fn join_with(mut config: Config, launcher: pmix::Config) -> Result<Member, JobError> {
    let timeout = launcher.timeout;
    let (job, listener) = pmix::Job::listen_and_join(launcher)?;
    job.configure(&mut config.endpoint);
    config.dial_from_listed_address = true;
    let mut endpoint = Endpoint::new(job.name(), vec![listener], job.addresses().to_vec(), config)?;
    for (to, from) in job.site().preconnections(job.name().rank, job.size()) {
        let send = endpoint.start_send(to, vec![0]);
        endpoint.receive(from.into(), vec![0], timeout)?;
        endpoint.wait(send, timeout)?;
    }
    Ok(Member { endpoint, job })
}

impl Member {
    /// [Closes](Endpoint::close) the endpoint, and waits for every rank to finish: `MPI_Finalize`.
    #[doc(alias = "MPI_Finalize")]
    pub fn finalize(mut self) -> Result<(), JobError> {
        self.endpoint.close(None)?;
        Ok(self.job.finalize()?)
    }
}

impl<E> Member<E> {
    /// This process's rank in `MPI_COMM_WORLD`.
    #[doc(alias = "MPI_Comm_rank")]
    pub fn rank(&self) -> Rank {
        self.job.name().rank
    }

    /// The job: its ranks' addresses and its MCA parameters.
    pub fn job(&self) -> &pmix::Job {
        &self.job
    }

    /// Takes it apart. Close the endpoint, and then [finalize](pmix::Job::finalize) the job.
    pub fn into_parts(self) -> (E, pmix::Job) {
        (self.endpoint, self.job)
    }
}

impl<E> Deref for Member<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.endpoint
    }
}

impl<E> DerefMut for Member<E> {
    fn deref_mut(&mut self) -> &mut E {
        &mut self.endpoint
    }
}
