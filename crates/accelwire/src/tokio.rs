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
    use std::future::pending;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::pin::pin;
    use std::thread;

    pub use accelwire_tokio::ompi::*;
    use tokio::sync::{Mutex, oneshot};
    use tokio::task::{JoinError, JoinHandle, spawn, spawn_blocking};
    use tokio::time::timeout;

    use crate::ompi as blocking;
    pub use crate::ompi::{Communicator, Envelope, JobError, Op, Pattern, Rank, Status, Tag, pmix};

    /// This process as a rank of a job. It has all the methods of its [`Endpoint`], and
    /// `clone` gives you one of those for another task.
    pub type Member = blocking::Member<Endpoint>;

    /// The join that is under way, or whose future was dropped.
    static JOINING: Mutex<Option<oneshot::Receiver<Joined>>> = Mutex::const_new(None);

    type Joined = thread::Result<Result<blocking::Member, JobError>>;

    /// Joins the job, as the [blocking call](blocking::join) does.
    ///
    /// # Cancel safety
    ///
    /// It is safe to cancel. Joining goes on in a thread of its own, and the next call, on any
    /// runtime, takes it up where it is.
    #[doc(alias = "MPI_Init")]
    pub async fn join() -> Result<Member, JobError> {
        join_with(Config::default(), pmix::Config::default()).await
    }

    /// [`join`], with settings of your own. Where the job has a setting, the job's wins.
    ///
    /// # Cancel safety
    ///
    /// As for [`join`]. A join that is taken up keeps the settings that it began with.
    pub async fn join_with(config: Config, launcher: pmix::Config) -> Result<Member, JobError> {
        let mut joining = JOINING.lock().await;
        let joined = match &mut *joining {
            Some(joined) => joined,
            none => {
                let (result, joined) = oneshot::channel();
                let join = AssertUnwindSafe(|| blocking::join_with(config, launcher));
                // A runtime's shutdown would wait for one of its own threads, perhaps for ever.
                let thread = thread::Builder::new().name("accelwire-join".into());
                thread.spawn(|| drop(result.send(catch_unwind(join)))).map_err(Error::from)?;
                none.insert(joined)
            }
        };
        let joined = joined.await.expect("the thread always answers");
        *joining = None;
        let (endpoint, job) = joined.unwrap_or_else(|panic| resume_unwind(panic))?.into_parts();
        Ok(Member { endpoint: Endpoint::from_blocking(endpoint)?, job })
    }

    impl Member {
        /// Waits for every rank to finish, and then [closes](Endpoint::close) the endpoint, as the
        /// [blocking call](blocking::Member::finalize) does.
        ///
        /// # Cancel safety
        ///
        /// Once the future has been polled, all of that goes on for as long as the runtime does,
        /// and only the result is lost. If the process ends first, the launcher aborts the job.
        #[doc(alias = "MPI_Finalize")]
        pub async fn finalize(self) -> Result<(), JobError> {
            let (endpoint, mut job) = self.into_parts();
            let leaving = spawn(async move {
                let probe = endpoint.probe(blocking::NO_MESSAGE);
                // The probe ends only if the endpoint is closed already, or its peers have gone.
                let mut nothing = pin!(async { (probe.await, pending::<()>().await) });
                let mut strays = blocking::Strays::default();
                while !job.poll_finalize()? {
                    _ = timeout(blocking::FENCE_INTERVAL, &mut nothing).await;
                    strays.check(endpoint.timeout_error())?;
                }
                if job.site().finalize_fence().is_some() {
                    endpoint.stop_waiting();
                }
                let closed = endpoint.close().await;
                outcome(spawn_blocking(|| blocking::leave(job, closed))).await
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
            Err(Err(_)) => pending().await,
        }
    }
}
