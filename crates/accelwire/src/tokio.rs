//! The protocols as `async` handles on your tokio runtime, with a module for each that is on.
//!
//! Connections make progress whatever your code awaits, and a handle's futures are safe to cancel.
//! The crate [`accelwire_tokio`] has the details. Settings, events and wire values are those of the
//! protocol's blocking module.

#[cfg(feature = "armnn")]
pub use accelwire_tokio::armnn;
#[cfg(feature = "cdi")]
pub use accelwire_tokio::cdi;
#[cfg(feature = "fence")]
pub use accelwire_tokio::fence;
#[cfg(feature = "netlink")]
pub use accelwire_tokio::netlink;

/// A rank of an Open MPI job.
///
/// ```no_run
/// use accelwire::tokio::ompi::{self, Pattern};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let rank = ompi::join().await?;
/// let (values, status) = rank.receive_vec::<f64>(Pattern::ANY).await?;
/// rank.send_slice(status.envelope, &[values.iter().sum::<f64>()]).await?;
/// rank.finalize().await?;
/// # Ok(())
/// # }
/// ```
#[cfg(feature = "ompi")]
pub mod ompi {
    use std::panic::resume_unwind;

    pub use accelwire_tokio::ompi::*;
    use tokio::task::{JoinError, JoinHandle, spawn, spawn_blocking};

    use crate::ompi as blocking;
    pub use crate::ompi::{Communicator, Envelope, JobError, Op, Pattern, Rank, Status, Tag, pmix};

    /// This process as a rank of an `mpirun` job. It has all the methods of its [`Endpoint`], and
    /// `clone` gives you one of those for another task.
    pub type Member = blocking::Member<Endpoint>;

    /// Joins the job that `mpirun` started, as the [blocking call](blocking::join) does.
    ///
    /// It waits for the other ranks in the runtime's pool for blocking work. A process can try only
    /// once, so limit the wait with [`pmix::Config::timeout`] and do not drop the future.
    #[doc(alias = "MPI_Init")]
    pub async fn join() -> Result<Member, JobError> {
        join_with(Config::default(), pmix::Config::default()).await
    }

    /// [`join`], with settings of your own. Where the job has a setting, the job's wins.
    pub async fn join_with(config: Config, launcher: pmix::Config) -> Result<Member, JobError> {
        let joined = spawn_blocking(|| blocking::join_with(config, launcher));
        let (endpoint, job) = outcome(joined).await?.into_parts();
        Ok(Member { endpoint: Endpoint::from_blocking(endpoint)?, job })
    }

    impl Member {
        /// [Closes](Endpoint::close) the endpoint, and waits for every rank to finish. If the
        /// future is dropped, that goes on for as long as the runtime does.
        #[doc(alias = "MPI_Finalize")]
        pub async fn finalize(self) -> Result<(), JobError> {
            let (endpoint, job) = self.into_parts();
            let leaving = spawn(async move {
                endpoint.close().await?;
                Ok(outcome(spawn_blocking(|| job.finalize())).await?)
            });
            outcome(leaving).await
        }
    }

    /// A task's result, or its panic.
    async fn outcome<T>(task: JoinHandle<T>) -> T {
        match task.await.map_err(JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and is about to drop our caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
