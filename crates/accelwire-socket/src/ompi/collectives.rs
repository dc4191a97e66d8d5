//! MPI's collectives and communicators, as typed blocking calls.

use std::ops::ControlFlow;
use std::time::Duration;

use accelwire_core::ompi::collective::{self, Buffer, Call, Element, Form, Op, Values};
use accelwire_core::ompi::endpoint::{self, Request};
use accelwire_core::ompi::{Communicator, Context, Grid, Group, Rank};

use super::{Done, Endpoint, Error};

/// A shorter slice is copied sooner than it is lent.
const MIN_LENT_BYTES: usize = 32 << 10;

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
/// [`Done::communicator`]. To real ranks a plain [`Call`] is the blocking function, such as
/// `MPI_Barrier`, and later collectives of its communicator wait for it. `MPI_Ibarrier` is
/// [`Call::non_blocking`].
impl Endpoint {
    /// The collectives of all the job's ranks.
    #[doc(alias = "MPI_COMM_WORLD")]
    pub fn world(&mut self) -> Collectives<'_> {
        self.on(self.driver.machine.world())
    }

    /// The collectives of a communicator that a call such as `split` has made.
    pub fn on(&mut self, communicator: Communicator) -> Collectives<'_> {
        Collectives { endpoint: self, communicator, timeout: None }
    }

    /// Gives up a communicator. Its requests go on, and new ones are refused. Nothing is sent.
    #[doc(alias = "MPI_Comm_free")]
    pub fn free(&mut self, communicator: Communicator) -> Result<(), collective::Error> {
        self.driver.machine.free(communicator)
    }

    /// The members of a communicator, unless it has been freed.
    #[doc(alias = "MPI_Comm_group")]
    pub fn group(&self, communicator: Communicator) -> Result<Group, collective::Error> {
        self.driver.machine.group(communicator)
    }

    /// Starts a collective. Give a `Vec` with `into()`, which copies nothing.
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_collective<'a>(
        &mut self,
        communicator: Communicator,
        call: impl Into<Form<'a>>,
        values: Values,
    ) -> Request {
        self.start_now(|machine| machine.collective(communicator, call, values))
    }

    /// Starts a [`dup`](Collectives::dup). If you abandon it, the new communicator is freed.
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_dup(&mut self, parent: Communicator) -> Request {
        self.start_now(|machine| machine.dup(parent))
    }

    /// Starts a [`split`](Collectives::split). If you abandon it, the new communicator is freed.
    #[must_use = "its result and its buffer are kept until you wait for it or abandon it"]
    pub fn start_split(&mut self, parent: Communicator, colour: Option<u32>, key: i32) -> Request {
        self.start_now(|machine| machine.split(parent, colour, key))
    }

    /// The oldest collective of a communicator whose wait was [interrupted](Self::interrupt).
    pub fn interrupted(&self, communicator: Communicator) -> Option<Request> {
        self.driver.machine.interrupted(communicator)
    }

    /// Its first messages leave at once, since the caller may now compute for long.
    #[inline]
    fn start_now(&mut self, start: impl FnOnce(&mut endpoint::Endpoint) -> Request) -> Request {
        self.driver.start_now(start)
    }
}

impl Collectives<'_> {
    /// Limits how long each call waits. The default, `None`, is for ever.
    ///
    /// After a timeout the collective goes on, and a `Vec` that was given to it is empty. The communicator
    /// refuses the next one until you [`resume`](Self::resume) or [`abandon`](Self::abandon) this one.
    #[must_use]
    pub fn timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    crate::typed_collectives!(mut;);

    fn with<T>(&mut self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        call(self.endpoint)
    }

    #[inline]
    fn begin<B: Buffer + ?Sized>(
        &mut self,
        form: Form<'_>,
        buffer: &mut B,
    ) -> ControlFlow<Result<Option<Communicator>, Error>, Request> {
        let (Self { endpoint, communicator, timeout }, mut none) = (self, Vec::new());
        // After a timeout a slice must be as it was, for the caller who abandons and starts anew.
        if let Some(values) = buffer.as_one_run()
            && size_of_val(values) >= MIN_LENT_BYTES
            && timeout.is_none()
        {
            return ControlFlow::Break(endpoint.collective_in(*communicator, form, values));
        }
        let Endpoint { driver, spares, .. } = endpoint;
        let max_bytes = spares.max_bytes;
        let spare = if size_of_val(buffer) == 0 { &mut none } else { spares.of_type() };
        let mut values = buffer.lend(spare);
        if let Some(request) = driver.collective_now(*communicator, form, &mut values, *timeout) {
            return ControlFlow::Continue(request);
        }
        buffer.restore(values, spare);
        limit(spare, max_bytes);
        ControlFlow::Break(Ok(None))
    }

    fn wait(&mut self, request: Request) -> Result<Done, Error> {
        self.endpoint.wait_or_interrupt(request, self.timeout)
    }

    fn with_spare<T: Element, R>(&mut self, call: impl FnOnce(&mut Vec<T>) -> R) -> R {
        let (max_bytes, spare) = (self.endpoint.spares.max_bytes, self.endpoint.spares.of_type());
        let output = call(spare);
        limit(spare, max_bytes);
        output
    }
}

fn limit<T>(spare: &mut Vec<T>, max_bytes: usize) {
    if size_of_val(&spare[..]) > max_bytes {
        *spare = Vec::new();
    }
}

impl Spares {
    pub(super) fn new(config: &collective::Config) -> Self {
        Self { vectors: Vec::new(), max_bytes: config.max_kept_bytes }
    }

    fn of_type<T: Element>(&mut self) -> &mut Vec<T> {
        let at = self.vectors.iter_mut().position(|values| values.get_mut::<T>().is_some());
        let at = at.unwrap_or_else(|| {
            self.vectors.push(Vec::<T>::new().into());
            self.vectors.len() - 1
        });
        self.vectors[at].get_mut().expect("it is of that type")
    }
}
