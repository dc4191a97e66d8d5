//! A whole job inside one process, with a thread for each rank.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::ompi::{self, Config, JobError, Member, endpoint, pmix, shm};

/// How long the other ranks get to end after one has failed.
const GRACE: Duration = Duration::from_secs(1);

/// What a rank's program may fail with. `?` turns any error into one.
type AnyError = Box<dyn Error + Send + Sync>;

/// Runs `program` as each of `size` ranks, on threads of this process, and gives their results in
/// the order of the ranks. Each is [finalized](Member::finalize) when its program returns.
///
/// It needs no launcher and no Open MPI, and a process can run any number of such jobs, also side
/// by side. So a function that takes a [`Member`] can be tested with `cargo test`:
///
/// ```
/// use accelwire::ompi::{self, Op};
///
/// let totals = ompi::run_on_threads(4, |rank| {
///     let mut total = rank.rank().0;
///     rank.world().allreduce(&mut total, Op::Sum)?;
///     Ok(total)
/// })?;
/// assert_eq!(totals, [6; 4]);
/// # Ok::<(), ompi::JobError>(())
/// ```
///
/// The first rank to fail or panic ends the job, and its error or panic is this call's. Calls that
/// wait for that rank fail. A thread that has not ended a second later is left behind.
pub fn run_on_threads<T: Send + 'static>(
    size: u32,
    program: impl Fn(&mut Member) -> Result<T, AnyError> + Send + Sync + 'static,
) -> Result<Vec<T>, JobError> {
    let jobs = pmix::Job::in_process(size)?.into_iter();
    let hosts = shm::Host::for_threads(size, &endpoint::shm::Config::default());
    let hosts = hosts.map_err(|error| ompi::Error::from(std::io::Error::other(error)))?;
    let member =
        |((job, listener), host)| Member::new(job, listener, Some(host), Config::default());
    let members = jobs.zip(hosts).map(member);
    let members: Vec<_> = members.collect::<Result<_, _>>()?;

    let (program, (report, reports)) = (Arc::new(program), mpsc::channel());
    for mut member in members {
        let (program, report, rank) = (program.clone(), report.clone(), member.rank());
        let run = move || match catch_unwind(AssertUnwindSafe(|| program(&mut member))) {
            Ok(Ok(value)) => {
                let result = member.finalize().map(|()| value).map_err(AnyError::from);
                _ = report.send((rank, Ok(result)));
            }
            failure => {
                // This goes first, so that the failures which it causes come after it.
                _ = report.send((rank, failure));
                member.into_parts().0.abort();
            }
        };
        let spawned = thread::Builder::new().name(format!("rank {rank}")).spawn(run);
        spawned.map_err(|error| JobError::Rank { rank, error: error.into() })?;
    }
    drop(report);

    let mut values = Vec::new();
    for (rank, outcome) in &reports {
        if let Ok(Ok(value)) = outcome {
            values.push((rank, value));
            continue;
        }
        let deadline = Instant::now() + GRACE;
        while reports.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
        match outcome {
            Err(panic) => resume_unwind(panic),
            Ok(result) => result.map_err(|error| JobError::Rank { rank, error })?,
        };
    }
    values.sort_by_key(|&(rank, _)| rank);
    Ok(values.into_iter().map(|(_, value)| value).collect())
}
