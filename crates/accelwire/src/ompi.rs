//! A rank of an Open MPI 4.1 or 5.0 job, with no MPI library.
//!
//! [`join`] takes this process's place in a job that `mpirun` or `srun` started. Ranks of our own
//! need no launcher: see [`run_on_threads`] and [`Endpoint::bind`].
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

use std::error::Error as _;
use std::net::TcpListener;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};
use std::{fmt, thread};

pub use accelwire_core::ompi::collective::{
    Complex, Element, Located, Op, Strided, Verbatim, element,
};
pub use accelwire_core::ompi::endpoint::{Request, Status};
pub use accelwire_core::ompi::*;
pub use accelwire_pmix as pmix;
pub use accelwire_socket::ompi::*;

use crate::shared_memory::SharedMemory;
pub use crate::threads::run_on_threads;

/// How long `finalize` runs the endpoint before it looks again whether the other ranks have come.
pub(crate) const FENCE_INTERVAL: Duration = Duration::from_millis(5);

/// How long the other ranks may take to leave a collective that we never called, as its root can.
const STRAY_GRACE: Duration = Duration::from_secs(1);

/// No communicator gets this number.
const UNUSED_CONTEXT: Context = Context(u16::MAX as u32);

/// This process as a rank of a job. It has all the methods of its [`Endpoint`].
///
/// End with [`finalize`](Self::finalize). If the process ends without, the launcher aborts the job.
#[derive(Debug)]
#[must_use = "mpirun aborts the job unless you call `finalize`"]
pub struct Member<E = Endpoint> {
    pub(crate) endpoint: E,
    pub(crate) job: pmix::Job,
}

/// Why a job cannot be joined or left. `Debug` gives the sentence too, since `main` prints that.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The launcher has failed, or the job's settings rule our rank out.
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
    /// Another rank is in a call that this one has left out, so it will never finish. That may be
    /// the start of a one-sided call, a file or a spawn.
    #[error("MPI_Finalize failed: {stray}")]
    #[non_exhaustive]
    OutOfStep {
        /// What it has sent.
        stray: endpoint::Stray,
    },
    /// A rank of [`run_on_threads`] has failed.
    #[error("rank {rank} failed")]
    #[non_exhaustive]
    Rank {
        /// The first that did.
        rank: Rank,
        /// What it gave.
        #[source]
        error: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        let mut causes = std::iter::successors(self.source(), |&error| error.source());
        causes.try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// Joins the job that `mpirun` or `srun --mpi=pmix` started, and returns once every rank has:
/// `MPI_Init`. With no launcher, it starts a job of one rank.
///
/// It reads the job's MCA parameters as Open MPI does, from the environment and the parameter
/// files. Each that bears on us is obeyed, or refused with the flag that makes the job work. One
/// that only bears on collectives is refused by the first collective. See [`mca`].
///
/// A refusal is written to standard error, and ends the job.
#[doc(alias = "MPI_Init")]
pub fn join() -> Result<Member, JobError> {
    join_with(Config::default(), pmix::Config::default())
}

/// [`join`], with settings of your own. Where the job has a setting, the job's wins.
pub fn join_with(config: Config, launcher: pmix::Config) -> Result<Member, JobError> {
    let timeout = launcher.timeout;
    let mut shared = SharedMemory::default();
    let (job, listener) = pmix::Job::listen_and_join_with(launcher, &mut shared)?;
    let host = shared.into_host(job.site());
    let mut member = Member::new(job, listener, host, config)?;
    for (to, from) in member.job.site().preconnections(member.rank(), member.size()) {
        let send = member.start_send(to, vec![0]);
        member.receive(from.into(), vec![0], timeout)?;
        member.wait(send, timeout)?;
    }
    Ok(member)
}

impl Member {
    /// Waits for every rank to finish, and then [closes](Endpoint::close) the endpoint.
    ///
    /// Meanwhile our sends and collectives go on, abandoned ones too, and we take in what the others
    /// send. A send that no rank has received by the end is dropped and logged. Any other loss is
    /// [`Error::Undelivered`], and this rank has then left the job all the same. A rank that waits
    /// for us in a collective which we never called is [`JobError::OutOfStep`].
    #[doc(alias = "MPI_Finalize")]
    pub fn finalize(self) -> Result<(), JobError> {
        let Self { mut endpoint, mut job } = self;
        let nothing = endpoint.start_probe(NO_MESSAGE);
        let mut strays = Strays::default();
        while !job.poll_finalize()? {
            match endpoint.wait(nothing, Some(FENCE_INTERVAL)) {
                Err(Error::TimedOut { .. }) => strays.check(endpoint.timeout_error(None))?,
                Err(error @ Error::Io { .. }) => return Err(error.into()),
                // The caller has closed the endpoint already, or its peers have gone.
                _ => endpoint.progress().map(|()| thread::sleep(FENCE_INTERVAL))?,
            }
        }
        if job.site().finalize_fence().is_some() {
            endpoint.stop_waiting();
        }
        leave(job, endpoint.close(None))
    }

    pub(crate) fn new(
        job: pmix::Job,
        listener: TcpListener,
        host: Option<shm::Host>,
        mut config: Config,
    ) -> Result<Self, Error> {
        job.configure(&mut config.endpoint);
        config.dial_from_listed_address = true;
        let mut endpoint =
            Endpoint::new(job.name(), vec![listener], job.addresses().to_vec(), config)?;
        host.map_or(Ok(()), |host| endpoint.share_memory(host))?;
        Ok(Self { endpoint, job })
    }
}

/// What `finalize` waits for during its fence. While any request waits, the budget for unexpected
/// messages gives way, so no rank is kept from the fence by a send to us. It names no source, which
/// the log of a long wait would blame.
pub(crate) const NO_MESSAGE: Pattern =
    Pattern { context: UNUSED_CONTEXT, source: None, tag: Some(Tag(i32::MAX)) };

/// Ends `finalize`'s wait for a rank that waits for us in a collective.
#[derive(Default)]
pub(crate) struct Strays {
    since: Option<Instant>,
}

impl Strays {
    /// Takes the endpoint's `timeout_error`.
    pub(crate) fn check(&mut self, report: Error) -> Result<(), JobError> {
        let Error::TimedOut { delay, .. } = report else { return Ok(()) };
        // An abandoned collective may yet take the message, in a part that it has not planned.
        let is_collective = |stage: &_| matches!(stage, endpoint::Stage::Collective { .. });
        match delay.strays.first().filter(|_| !delay.stages.iter().any(is_collective)) {
            Some(&stray) if self.since.get_or_insert_with(Instant::now).elapsed() > STRAY_GRACE => {
                return Err(JobError::OutOfStep { stray });
            }
            Some(_) => {}
            None => self.since = None,
        }
        Ok(())
    }
}

/// The end of `finalize`, once the endpoint has `closed`.
pub(crate) fn leave(job: pmix::Job, closed: Result<(), Error>) -> Result<(), JobError> {
    use endpoint::Error::{Peer, Refused, Unmatched};

    let (rank, all_have_finished) = (job.name().rank, job.site().finalize_fence().is_some());
    let left = job.finalize();
    match closed {
        Err(Error::Undelivered {
            error: error @ (Unmatched { .. } | Refused { .. } | Peer { .. }),
            ..
        }) if all_have_finished => {
            log::warn!("rank {rank} drops a send that no rank has received: {error}");
        }
        closed => closed?,
    }
    Ok(left?)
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

    /// Ends every rank of the job, this process too, with the status 1.
    pub fn abort(&self) -> ! {
        self.abort_with(1)
    }

    /// Ends every rank of the job, this process too. The launcher exits with `status`. No
    /// destructor runs, and messages on their way are lost.
    #[doc(alias = "MPI_Abort")]
    pub fn abort_with(&self, status: i32) -> ! {
        self.job.abort(status)
    }

    /// Takes it apart. To end, see [`poll_finalize`](pmix::Job::poll_finalize).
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
