//! MPI's collectives and communicators, as typed blocking calls.

use std::time::Duration;

use accelwire_core::ompi::collective::{self, Buffer, Call, Element, Op, Values};
use accelwire_core::ompi::endpoint::Request;
use accelwire_core::ompi::{Communicator, Context, Rank};

use super::{Done, Endpoint, Error};

/// A collective without a timeout that takes this long says in the log whom it waits for.
const SLOW_COLLECTIVE: Duration = Duration::from_secs(30);

/// The collectives of one communicator, from [`Endpoint::world`] or [`Endpoint::on`].
///
/// Every member must make the same calls in the same order. Each call replaces `values` with its
/// result, which has the same bits as a real rank's. A rank that is due no result keeps its values.
/// Counts are in elements, and the ranks' shares lie end to end in rank order.
///
/// ```
/// use accelwire_core::ompi::Rank;
/// use accelwire_core::ompi::collective::Op::{Max, Sum};
/// # use accelwire_socket::ompi::{Config, Endpoint};
/// # let mut endpoint = Endpoint::bind(Rank(0), &["127.0.0.1:0".parse()?], Config::default())?;
///
/// let mut world = endpoint.world();
/// let (mut totals, mut worst) = (vec![1.5, 2.5], 7_u32);
/// world.allreduce(&mut totals, Sum)?;
/// world.reduce(&mut worst, Max, Rank(0))?;
///
/// let parity = world.rank().0 % 2;
/// let half = world.split(Some(parity), 0)?.expect("we gave a colour");
/// endpoint.on(half).barrier()?;
/// endpoint.free(half)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Collectives<'a> {
    endpoint: &'a mut Endpoint,
    communicator: Communicator,
    timeout: Option<Duration>,
}

/// For each type of element, a vector through which the caller's slices and numbers are copied.
#[derive(Debug)]
pub(super) struct Spares {
    vectors: Vec<Values>,
    max_bytes: usize,
}

/// The `start_` forms end like any request, with their result in [`Done::values`] or
/// [`Done::communicator`]. Those of one communicator run in the order that they were started. To real
/// ranks they are the blocking calls, such as `MPI_Barrier`, and not `MPI_Ibarrier`.
impl Endpoint {
    /// The collectives of all the job's ranks.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub fn world(&mut self) -> Collectives<'_> {
        self.on(self.driver.machine.world())
    }

    /// The collectives of a communicator that `dup` or `split` has made.
    pub fn on(&mut self, communicator: Communicator) -> Collectives<'_> {
        Collectives { endpoint: self, communicator, timeout: None }
    }

    /// Gives up a communicator. Its requests go on, and new ones are refused. Nothing is sent.
    #[doc(alias = "MPI_Comm_free")]
    pub fn free(&mut self, communicator: Communicator) -> Result<(), collective::Error> {
        self.driver.machine.free(communicator)
    }

    /// Starts a collective. Give a `Vec` with `into()`, which copies nothing.
    pub fn start_collective(
        &mut self,
        communicator: Communicator,
        call: Call<'_>,
        values: Values,
    ) -> Request {
        self.driver.start().collective(communicator, call, values)
    }

    /// Starts a [`dup`](Collectives::dup). If you abandon it, the new communicator is freed.
    pub fn start_dup(&mut self, parent: Communicator) -> Request {
        self.driver.start().dup(parent)
    }

    /// Starts a [`split`](Collectives::split). If you abandon it, the new communicator is freed.
    pub fn start_split(&mut self, parent: Communicator, colour: Option<u32>, key: i32) -> Request {
        self.driver.start().split(parent, colour, key)
    }
}

impl Collectives<'_> {
    /// Limits how long each call waits. The default, `None`, is for ever.
    ///
    /// After a timeout the collective goes on, and a `Vec` that was given to it is empty. Wait for the
    /// error's `request` to get the result, or abandon it.
    #[must_use]
    pub fn timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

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

    /// Returns once every rank has called it.
    #[doc(alias = "MPI_Barrier")]
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.run(Call::Barrier, &mut Vec::<u8>::new())
    }

    /// Gives every rank the root's values. Each must bring as many.
    #[doc(alias("MPI_Bcast", "broadcast"))]
    pub fn bcast(&mut self, values: &mut (impl Buffer + ?Sized), root: Rank) -> Result<(), Error> {
        self.run(Call::Bcast { root }, values)
    }

    /// Gives the root all ranks' values, combined element by element.
    #[doc(alias = "MPI_Reduce")]
    pub fn reduce(
        &mut self,
        values: &mut (impl Buffer + ?Sized),
        op: Op,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Reduce { op, root }, values)
    }

    /// As [`reduce`](Self::reduce), and every rank gets the result.
    #[doc(alias = "MPI_Allreduce")]
    pub fn allreduce(&mut self, values: &mut (impl Buffer + ?Sized), op: Op) -> Result<(), Error> {
        self.run(Call::Allreduce { op }, values)
    }

    /// Gives the root all ranks' values, which are equally many.
    #[doc(alias = "MPI_Gather")]
    pub fn gather<T: Element>(&mut self, values: &mut Vec<T>, root: Rank) -> Result<(), Error> {
        self.run(Call::Gather { root }, values)
    }

    /// As [`gather`](Self::gather), with `counts[n]` values from rank `n`. Only the root needs `counts`.
    #[doc(alias = "MPI_Gatherv")]
    pub fn gatherv<T: Element>(
        &mut self,
        values: &mut Vec<T>,
        counts: &[usize],
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Gatherv { counts, root }, values)
    }

    /// Gives each rank its `count` of the root's values. The other ranks need bring none.
    #[doc(alias = "MPI_Scatter")]
    pub fn scatter<T: Element>(
        &mut self,
        values: &mut Vec<T>,
        count: usize,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Scatter { count, root }, values)
    }

    /// As [`scatter`](Self::scatter), with `counts[n]` values for rank `n`. Only the root needs
    /// `counts`, and `count` is this rank's own.
    #[doc(alias = "MPI_Scatterv")]
    pub fn scatterv<T: Element>(
        &mut self,
        values: &mut Vec<T>,
        counts: &[usize],
        count: usize,
        root: Rank,
    ) -> Result<(), Error> {
        self.run(Call::Scatterv { counts, count, root }, values)
    }

    /// Gives every rank all ranks' values, which are equally many.
    #[doc(alias = "MPI_Allgather")]
    pub fn allgather<T: Element>(&mut self, values: &mut Vec<T>) -> Result<(), Error> {
        self.run(Call::Allgather, values)
    }

    /// As [`allgather`](Self::allgather), with `counts[n]` values from rank `n`.
    #[doc(alias = "MPI_Allgatherv")]
    pub fn allgatherv<T: Element>(
        &mut self,
        values: &mut Vec<T>,
        counts: &[usize],
    ) -> Result<(), Error> {
        self.run(Call::Allgatherv { counts }, values)
    }

    /// Gives each rank an equal share of the values, and gets one from each.
    #[doc(alias = "MPI_Alltoall")]
    pub fn alltoall<T: Element>(&mut self, values: &mut Vec<T>) -> Result<(), Error> {
        self.run(Call::Alltoall, values)
    }

    /// Gives rank `n` a share of `send_counts[n]` values, and gets `receive_counts[n]` from it.
    #[doc(alias = "MPI_Alltoallv")]
    pub fn alltoallv<T: Element>(
        &mut self,
        values: &mut Vec<T>,
        send_counts: &[usize],
        receive_counts: &[usize],
    ) -> Result<(), Error> {
        self.run(Call::Alltoallv { send_counts, receive_counts }, values)
    }

    /// Makes a communicator with the same ranks, whose messages match only each other.
    #[doc(alias = "MPI_Comm_dup")]
    pub fn dup(&mut self) -> Result<Communicator, Error> {
        let request = self.endpoint.start_dup(self.communicator);
        Ok(self.wait(request)?.communicator.expect("every rank is in a duplicate"))
    }

    /// Makes a communicator of the ranks that give the same `colour`, in order of `key` and then of
    /// their present rank. With no colour, as with `MPI_UNDEFINED`, we get none.
    #[doc(alias = "MPI_Comm_split")]
    pub fn split(&mut self, colour: Option<u32>, key: i32) -> Result<Option<Communicator>, Error> {
        let request = self.endpoint.start_split(self.communicator, colour, key);
        Ok(self.wait(request)?.communicator)
    }

    /// The same as [`Endpoint::free`].
    pub fn free(self) -> Result<(), collective::Error> {
        self.endpoint.free(self.communicator)
    }

    fn run<B: Buffer + ?Sized>(&mut self, call: Call<'_>, buffer: &mut B) -> Result<(), Error> {
        let values = buffer.lend(self.endpoint.spares.of_type());
        let request = self.endpoint.start_collective(self.communicator, call, values.into());
        let mut ended = self.wait(request);
        if let Ok(Done { values, .. }) | Err(Error::Collective { values, .. }) = &mut ended {
            let result = std::mem::take(values).into_vec().expect("values keep their type");
            self.endpoint.spares.restore(buffer, result);
        }
        ended.map(drop)
    }

    fn wait(&mut self, request: Request) -> Result<Done, Error> {
        if self.timeout.is_none() {
            if let Some(done) = self.endpoint.claim(request, Some(SLOW_COLLECTIVE))? {
                return Ok(done);
            }
            log::warn!("still waiting: {}", self.endpoint.timeout_error(Some(request)).waits_for());
        }
        self.endpoint.wait(request, self.timeout)
    }
}

impl Spares {
    pub(super) fn new(config: &collective::Config) -> Self {
        Self { vectors: Vec::new(), max_bytes: config.max_kept_bytes }
    }

    fn of_type<T: Element>(&mut self) -> &mut Vec<T> {
        if !self.vectors.iter_mut().any(|values| values.get_mut::<T>().is_some()) {
            self.vectors.push(Vec::<T>::new().into());
        }
        self.vectors.iter_mut().find_map(Values::get_mut).expect("there is one now")
    }

    fn restore<B: Buffer + ?Sized>(&mut self, buffer: &mut B, result: Vec<B::Element>) {
        let (max_bytes, spare) = (self.max_bytes, self.of_type());
        buffer.restore(result, spare);
        if size_of_val(&spare[..]) > max_bytes {
            *spare = Vec::new();
        }
    }
}
