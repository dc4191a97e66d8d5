//! MPI's collectives and communicators, as typed `async` calls.

use accelwire_core::ompi::collective::{self, Buffer, Call, Element, Op, Values};
use accelwire_core::ompi::{Communicator, Context, Rank};

use super::{Done, Endpoint, Error, Pending};

/// The collectives of one communicator, from [`Endpoint::world`] or [`Endpoint::on`]. Each does what
/// [the blocking one](accelwire_socket::ompi::Collectives) of that name does.
///
/// They run in the order that their futures are first polled, which must be the same on every rank.
/// So give each task that calls collectives a [`dup`](Self::dup) of its own.
///
/// ```
/// use accelwire_core::ompi::{Rank, collective::Op};
/// use accelwire_tokio::ompi::{Config, Endpoint};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::bind(Rank(0), &["127.0.0.1:0".parse()?], Config::default())?;
/// let mut totals = vec![1.5, 2.5];
/// endpoint.world().allreduce(&mut totals, Op::Sum).await?;
/// # Ok(())
/// # }
/// ```
///
/// # Dropped futures
///
/// A collective that has been polled still plays its part, so the ranks stay in step. Its result is
/// lost: a `Vec` is left empty, other values are unchanged, and a new communicator is freed. To keep
/// the result through a `select!` or a timeout, poll a [`start`](Self::start)ed one by reference.
#[derive(Clone, Debug)]
pub struct Collectives {
    endpoint: Endpoint,
    communicator: Communicator,
}

impl Endpoint {
    /// The collectives of all the job's ranks.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub fn world(&self) -> Collectives {
        self.on(self.handle.access(|r| r.rank.world().communicator()))
    }

    /// The collectives of a communicator that `dup` or `split` has made.
    pub fn on(&self, communicator: Communicator) -> Collectives {
        Collectives { endpoint: self.clone(), communicator }
    }

    /// Gives up a communicator. Its requests go on, and new ones are refused. Nothing is sent.
    #[doc(alias = "MPI_Comm_free")]
    pub fn free(&self, communicator: Communicator) -> Result<(), collective::Error> {
        self.handle.access(|r| r.rank.free(communicator))
    }
}

impl Collectives {
    /// The communicator, which also addresses sends and receives to its ranks.
    pub fn communicator(&self) -> Communicator {
        self.communicator
    }

    /// Our rank in the communicator.
    pub fn rank(&self) -> Rank {
        self.communicator.rank()
    }

    /// How many ranks the communicator has.
    pub fn size(&self) -> u32 {
        self.communicator.size()
    }

    /// The id that the communicator's messages carry.
    pub fn context(&self) -> Context {
        self.communicator.context()
    }

    /// Starts a collective now. Its result will be in [`Done::values`].
    pub fn start(&self, call: Call<'_>, values: Values) -> Pending {
        self.endpoint.start(|rank| rank.start_collective(self.communicator, call, values))
    }

    /// Ends once every rank has called it.
    #[doc(alias = "MPI_Barrier")]
    pub async fn barrier(&self) -> Result<(), Error> {
        self.start(Call::Barrier, Values::default()).await.map(drop)
    }

    /// Gives every rank the root's values.
    #[doc(alias("MPI_Bcast", "broadcast"))]
    pub async fn bcast<B: Buffer + ?Sized>(&self, values: &mut B, root: Rank) -> Result<(), Error> {
        self.run(Call::Bcast { root }, values).await
    }

    /// Gives the root all ranks' values, combined.
    #[doc(alias = "MPI_Reduce")]
    pub async fn reduce<B: Buffer + ?Sized>(
        &self,
        values: &mut B,
        op: Op,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Reduce { op, root }, values).await
    }

    /// Gives every rank all ranks' values, combined.
    #[doc(alias = "MPI_Allreduce")]
    pub async fn allreduce<B: Buffer + ?Sized>(&self, values: &mut B, op: Op) -> Result<(), Error> {
        self.run(Call::Allreduce { op }, values).await
    }

    /// Gives the root all ranks' equal shares.
    #[doc(alias = "MPI_Gather")]
    pub async fn gather<T: Element>(&self, values: &mut Vec<T>, root: Rank) -> Result<(), Error> {
        self.run(Call::Gather { root }, values).await
    }

    /// Gives the root all ranks' shares, of `counts` values.
    #[doc(alias = "MPI_Gatherv")]
    pub async fn gatherv<T: Element>(
        &self,
        values: &mut Vec<T>,
        counts: &[usize],
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Gatherv { counts, root }, values).await
    }

    /// Gives each rank its `count` of the root's values.
    #[doc(alias = "MPI_Scatter")]
    pub async fn scatter<T: Element>(
        &self,
        values: &mut Vec<T>,
        count: usize,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Scatter { count, root }, values).await
    }

    /// Gives the ranks `counts` of the root's values, and this one `count`.
    #[doc(alias = "MPI_Scatterv")]
    pub async fn scatterv<T: Element>(
        &self,
        values: &mut Vec<T>,
        counts: &[usize],
        count: usize,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Scatterv { counts, count, root }, values).await
    }

    /// Gives every rank all ranks' equal shares.
    #[doc(alias = "MPI_Allgather")]
    pub async fn allgather<T: Element>(&self, values: &mut Vec<T>) -> Result<(), Error> {
        self.run(Call::Allgather, values).await
    }

    /// Gives every rank all ranks' shares, of `counts` values.
    #[doc(alias = "MPI_Allgatherv")]
    pub async fn allgatherv<T: Element>(
        &self,
        values: &mut Vec<T>,
        counts: &[usize],
    ) -> Result<(), Error> {
        self.run(Call::Allgatherv { counts }, values).await
    }

    /// Exchanges an equal share with each rank.
    #[doc(alias = "MPI_Alltoall")]
    pub async fn alltoall<T: Element>(&self, values: &mut Vec<T>) -> Result<(), Error> {
        self.run(Call::Alltoall, values).await
    }

    /// Exchanges shares of any length with each rank.
    #[doc(alias = "MPI_Alltoallv")]
    pub async fn alltoallv<T: Element>(
        &self,
        values: &mut Vec<T>,
        send_counts: &[usize],
        receive_counts: &[usize],
    ) -> Result<(), Error> {
        self.run(Call::Alltoallv { send_counts, receive_counts }, values).await
    }

    /// Makes a communicator with the same ranks.
    #[doc(alias = "MPI_Comm_dup")]
    pub async fn dup(&self) -> Result<Communicator, Error> {
        let done = self.endpoint.start(|rank| rank.start_dup(self.communicator)).await?;
        Ok(done.communicator.expect("every rank is in a duplicate"))
    }

    /// Makes a communicator of the ranks that give the same `colour`, in order of `key`.
    #[doc(alias = "MPI_Comm_split")]
    pub async fn split(
        &self,
        colour: Option<u32>,
        key: i32,
    ) -> Result<Option<Communicator>, Error> {
        let done = self.endpoint.start(|rank| rank.start_split(self.communicator, colour, key));
        Ok(done.await?.communicator)
    }

    /// The same as [`Endpoint::free`].
    pub fn free(self) -> Result<(), collective::Error> {
        self.endpoint.free(self.communicator)
    }

    async fn run<B: Buffer + ?Sized>(&self, call: Call<'_>, buffer: &mut B) -> Result<(), Error> {
        let mut ended = self.start(call, buffer.lend(&mut Vec::new()).into()).await;
        if let Ok(Done { values, .. }) | Err(Error::Collective { values, .. }) = &mut ended {
            let result = std::mem::take(values).into_vec().expect("values keep their type");
            buffer.restore(result, &mut Vec::new());
        }
        ended.map(drop)
    }
}
