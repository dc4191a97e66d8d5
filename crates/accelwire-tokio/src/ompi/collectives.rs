//! MPI's collectives and communicators, as typed `async` calls.

use std::ops::ControlFlow;

use accelwire_core::ompi::collective::{self, Buffer, Call, Element, Form, Op, Values};
use accelwire_core::ompi::endpoint::Request;
use accelwire_core::ompi::{Communicator, Context, Grid, Group, Rank};
use accelwire_socket::ompi as blocking;

use super::{Done, Endpoint, Error, Pending};

/// The collectives of one communicator, from [`Endpoint::world`] or [`Endpoint::on`]. They are those
/// of [the blocking endpoint](accelwire_socket::ompi::Collectives).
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
/// # Cancel safety
///
/// A collective cannot be taken back, since the other ranks will not call it twice. So one that has
/// been polled goes on when its future is dropped, and the communicator refuses the next until you
/// [`resume`](Self::resume) it for its result, or [`abandon`](Self::abandon) it.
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

    /// The collectives of a communicator that a call such as `split` has made.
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
    /// Starts a collective now. Its result will be in [`Done::values`]. For `MPI_Ibarrier` and its
    /// kind, give a [`Call::non_blocking`].
    pub fn start<'a>(&self, call: impl Into<Form<'a>>, values: Values) -> Pending {
        self.wait(self.with(|rank| rank.start_collective(self.communicator, call, values)))
    }

    accelwire_socket::typed_collectives!(; async await #[doc = "
# Cancel safety

If the future is dropped once polled, the call goes on and keeps a `Vec` that it was given. The
communicator refuses the next call until you [`resume`](Self::resume) or [`abandon`](Self::abandon) it."]);

    fn with<T>(&self, call: impl FnOnce(&mut blocking::Endpoint) -> T) -> T {
        self.endpoint.handle.access(|r| call(r.command()))
    }

    fn begin<B: Buffer + ?Sized>(
        &self,
        form: Form<'_>,
        buffer: &mut B,
    ) -> ControlFlow<Result<Option<Communicator>, Error>, Request> {
        let values = buffer.lend(&mut Vec::new()).into();
        ControlFlow::Continue(
            self.with(|rank| rank.start_collective(self.communicator, form, values)),
        )
    }

    fn wait(&self, request: Request) -> Pending {
        Pending::new(&self.endpoint.handle, request, true)
    }

    fn with_spare<T, R>(&self, call: impl FnOnce(&mut Vec<T>) -> R) -> R {
        call(&mut Vec::new())
    }
}
