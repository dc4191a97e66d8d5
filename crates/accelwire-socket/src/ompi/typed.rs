//! The typed collective calls, written once for the blocking and the `async` layer.

/// Writes the methods of a `Collectives` type: `typed_collectives!(mut;)` as blocking calls, and
/// `typed_collectives!(; async await #[doc = "…"])` as futures with that added to each one's docs.
///
/// The types in the signatures must be in scope. It needs a field `communicator` and four methods:
///
/// - `with(call)` lends the blocking [`Endpoint`](crate::ompi::Endpoint) to a closure.
/// - `begin(form, buffer)` starts a call, and gives its request or else its result.
/// - `wait(request)` gives the request's result, and interrupts it if it gives up.
/// - `with_spare(call)` lends a closure a `Vec` through which slices and numbers are copied.
#[macro_export]
macro_rules! typed_collectives {
    ($($mut:ident)?; $($async:ident $await:ident #[$more:meta])?) => {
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

        /// What the communicator's messages carry.
        pub fn context(&self) -> Context {
            self.communicator.context()
        }

        /// Ends once every rank has called it.
        #[doc(alias = "MPI_Barrier")]
        $(#[$more])?
        pub $($async)? fn barrier(&$($mut)? self) -> Result<(), Error> {
            self.run(Call::Barrier, &mut ())$(.$await)?.map(drop)
        }

        /// Gives every rank the root's values. Each must bring as many.
        #[doc(alias("MPI_Bcast", "broadcast"))]
        $(#[$more])?
        pub $($async)? fn bcast<B: Buffer + ?Sized>(&$($mut)? self, values: &mut B, root: Rank) -> Result<(), Error> {
            self.run(Call::Bcast { root }, values)$(.$await)?.map(drop)
        }

        /// Gives the root all ranks' values, combined element by element.
        #[doc(alias = "MPI_Reduce")]
        $(#[$more])?
        pub $($async)? fn reduce<B: Buffer + ?Sized>(
            &$($mut)? self,
            values: &mut B,
            op: Op,
            root: Rank,
        ) -> Result<(), Error> {
            self.run(Call::Reduce { op, root }, values)$(.$await)?.map(drop)
        }

        /// As [`reduce`](Self::reduce), and every rank gets the result.
        #[doc(alias = "MPI_Allreduce")]
        $(#[$more])?
        pub $($async)? fn allreduce<B: Buffer + ?Sized>(&$($mut)? self, values: &mut B, op: Op) -> Result<(), Error> {
            self.run(Call::Allreduce { op }, values)$(.$await)?.map(drop)
        }

        /// Gives each rank the values of all ranks up to itself, combined element by element.
        #[doc(alias = "MPI_Scan")]
        $(#[$more])?
        pub $($async)? fn scan<B: Buffer + ?Sized>(
            &$($mut)? self,
            values: &mut B,
            op: Op,
        ) -> Result<(), Error> {
            self.run(Call::Scan { op }, values)$(.$await)?.map(drop)
        }

        /// As [`scan`](Self::scan), without the rank's own values. Rank 0 keeps those.
        #[doc(alias = "MPI_Exscan")]
        $(#[$more])?
        pub $($async)? fn exscan<B: Buffer + ?Sized>(
            &$($mut)? self,
            values: &mut B,
            op: Op,
        ) -> Result<(), Error> {
            self.run(Call::Exscan { op }, values)$(.$await)?.map(drop)
        }

        /// Combines all ranks' values element by element, and gives rank `n` a share of `counts[n]`.
        #[doc(alias = "MPI_Reduce_scatter")]
        $(#[$more])?
        pub $($async)? fn reduce_scatter<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            counts: &[usize],
            op: Op,
        ) -> Result<(), Error> {
            self.run(Call::ReduceScatter { counts, op }, values)$(.$await)?.map(drop)
        }

        /// As [`reduce_scatter`](Self::reduce_scatter), with equal shares.
        #[doc(alias = "MPI_Reduce_scatter_block")]
        $(#[$more])?
        pub $($async)? fn reduce_scatter_block<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            op: Op,
        ) -> Result<(), Error> {
            self.run(Call::ReduceScatterBlock { op }, values)$(.$await)?.map(drop)
        }

        /// Gives the root all ranks' values, which are equally many.
        #[doc(alias = "MPI_Gather")]
        $(#[$more])?
        pub $($async)? fn gather<T: Element>(&$($mut)? self, values: &mut Vec<T>, root: Rank) -> Result<(), Error> {
            self.run(Call::Gather { root }, values)$(.$await)?.map(drop)
        }

        /// As [`gather`](Self::gather), with `counts[n]` values from rank `n`. Only the root needs `counts`.
        #[doc(alias = "MPI_Gatherv")]
        $(#[$more])?
        pub $($async)? fn gatherv<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            counts: &[usize],
            root: Rank,
        ) -> Result<(), Error> {
            self.run(Call::Gatherv { counts, root }, values)$(.$await)?.map(drop)
        }

        /// Gives each rank its `count` of the root's values. The other ranks need bring none.
        #[doc(alias = "MPI_Scatter")]
        $(#[$more])?
        pub $($async)? fn scatter<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            count: usize,
            root: Rank,
        ) -> Result<(), Error> {
            self.run(Call::Scatter { count, root }, values)$(.$await)?.map(drop)
        }

        /// As [`scatter`](Self::scatter), with `counts[n]` values for rank `n`. Only the root needs
        /// `counts`, and `count` is this rank's own.
        #[doc(alias = "MPI_Scatterv")]
        $(#[$more])?
        pub $($async)? fn scatterv<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            counts: &[usize],
            count: usize,
            root: Rank,
        ) -> Result<(), Error> {
            self.run(Call::Scatterv { counts, count, root }, values)$(.$await)?.map(drop)
        }

        /// Gives every rank all ranks' values, which are equally many.
        #[doc(alias = "MPI_Allgather")]
        $(#[$more])?
        pub $($async)? fn allgather<T: Element>(&$($mut)? self, values: &mut Vec<T>) -> Result<(), Error> {
            self.run(Call::Allgather, values)$(.$await)?.map(drop)
        }

        /// As [`allgather`](Self::allgather), with `counts[n]` values from rank `n`.
        #[doc(alias = "MPI_Allgatherv")]
        $(#[$more])?
        pub $($async)? fn allgatherv<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            counts: &[usize],
        ) -> Result<(), Error> {
            self.run(Call::Allgatherv { counts }, values)$(.$await)?.map(drop)
        }

        /// Gives each rank an equal share of the values, and gets one from each.
        #[doc(alias = "MPI_Alltoall")]
        $(#[$more])?
        pub $($async)? fn alltoall<T: Element>(&$($mut)? self, values: &mut Vec<T>) -> Result<(), Error> {
            self.run(Call::Alltoall, values)$(.$await)?.map(drop)
        }

        /// Gives rank `n` a share of `send_counts[n]` values, and gets `receive_counts[n]` from it.
        #[doc(alias = "MPI_Alltoallv")]
        $(#[$more])?
        pub $($async)? fn alltoallv<T: Element>(
            &$($mut)? self,
            values: &mut Vec<T>,
            send_counts: &[usize],
            receive_counts: &[usize],
        ) -> Result<(), Error> {
            self.run(Call::Alltoallv { send_counts, receive_counts }, values)$(.$await)?.map(drop)
        }

        /// Makes a communicator with the same ranks, whose messages match only each other.
        #[doc(alias = "MPI_Comm_dup")]
        $(#[$more])?
        pub $($async)? fn dup(&$($mut)? self) -> Result<Communicator, Error> {
            Ok(self.run(Call::Dup, &mut ())$(.$await)??.expect("every rank is in a duplicate"))
        }

        /// Makes a communicator of the ranks that give the same `colour`, in order of `key` and then
        /// of their present rank. With no colour, as with `MPI_UNDEFINED`, we get none.
        #[doc(alias = "MPI_Comm_split")]
        $(#[$more])?
        pub $($async)? fn split(
            &$($mut)? self,
            colour: Option<u32>,
            key: i32,
        ) -> Result<Option<Communicator>, Error> {
            self.run(Call::Split { colour, key }, &mut ())$(.$await)?
        }

        /// As [`split`](Self::split), with one colour for each host. With no key we get none.
        #[doc(alias = "MPI_Comm_split_type")]
        $(#[$more])?
        pub $($async)? fn split_by_host(
            &$($mut)? self,
            key: Option<i32>,
        ) -> Result<Option<Communicator>, Error> {
            self.run(Call::SplitByHost { key }, &mut ())$(.$await)?
        }

        /// Makes a communicator of a group's members, which must all give the same group. The other
        /// ranks get none, unless they give another group that they are in.
        #[doc(alias = "MPI_Comm_create")]
        $(#[$more])?
        pub $($async)? fn create(
            &$($mut)? self,
            group: &Group,
        ) -> Result<Option<Communicator>, Error> {
            self.run(Call::Create { group }, &mut ())$(.$await)?
        }

        /// Makes a communicator of the first ranks, as many as a grid has. They keep their numbers.
        #[doc(alias = "MPI_Cart_create")]
        $(#[$more])?
        pub $($async)? fn cart(
            &$($mut)? self,
            grid: &Grid,
        ) -> Result<Option<Communicator>, Error> {
            self.run(Call::Cart { grid }, &mut ())$(.$await)?
        }

        /// Its members, unless it has been freed.
        #[doc(alias = "MPI_Comm_group")]
        pub fn group(&$($mut)? self) -> Result<Group, collective::Error> {
            let communicator = self.communicator;
            self.with(|rank| rank.group(communicator))
        }

        /// Goes on waiting for the call that timed out, or whose future was dropped.
        ///
        /// Give it that call's `values`, or `&mut ()` if it had none. After a `dup` or a `split` it
        /// returns the new communicator.
        ///
        /// # Panics
        /// If `values` are of another type than that call's.
        $(#[$more])?
        pub $($async)? fn resume<B: Buffer + ?Sized>(
            &$($mut)? self,
            values: &mut B,
        ) -> Result<Option<Communicator>, Error> {
            let communicator = self.communicator;
            let request = self.with(|rank| rank.interrupted(communicator));
            self.finish(request.ok_or(Error::NoRequests)?, values)$(.$await)?
        }

        /// Gives up the results of the calls that timed out, or whose futures were dropped, so that
        /// the next can start. They still play their part, and the ranks stay in step.
        pub fn abandon(&$($mut)? self) {
            let communicator = self.communicator;
            self.with(|rank| {
                while let Some(request) = rank.interrupted(communicator) {
                    rank.abandon(request);
                }
            });
        }

        /// Gives up the communicator. Its requests go on, and new ones are refused. Nothing is sent.
        #[doc(alias = "MPI_Comm_free")]
        pub fn free($($mut)? self) -> Result<(), collective::Error> {
            let communicator = self.communicator;
            self.with(|rank| rank.free(communicator))
        }

        /// Makes any call in any form, such as `Call::Alltoall.in_place()`. It gives the communicator,
        /// if the call makes one.
        ///
        /// Give a `Vec` to a call that changes the number of values. Any other buffer gets only as many
        /// as it has.
        $(#[$more])?
        pub $($async)? fn run<'c, B: Buffer + ?Sized>(
            &$($mut)? self,
            call: impl Into<Form<'c>>,
            buffer: &mut B,
        ) -> Result<Option<Communicator>, Error> {
            match self.begin(call.into(), buffer) {
                ControlFlow::Continue(request) => self.finish(request, buffer)$(.$await)?,
                ControlFlow::Break(result) => result,
            }
        }

        $($async)? fn finish<B: Buffer + ?Sized>(
            &$($mut)? self,
            request: Request,
            buffer: &mut B,
        ) -> Result<Option<Communicator>, Error> {
            let mut ended = self.wait(request)$(.$await)?;
            if let Ok(Done { values, .. }) | Err(Error::Collective { values, .. }) = &mut ended
                && size_of_val(buffer) > 0
            {
                let result = std::mem::take(values).into_vec().expect("the values are of the call's type");
                self.with_spare(|spare| buffer.restore(result, spare));
            }
            ended.map(|done| done.communicator)
        }
    };
}
