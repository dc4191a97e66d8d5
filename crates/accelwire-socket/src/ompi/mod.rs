//! A blocking Open MPI rank over TCP, for IPv4 and IPv6.
//!
//! It runs in the caller's thread, so messages move only during a call. The `start_` methods
//! just queue, which lets many small sends share one write. To join an `mpirun` job, get
//! the name and the addresses from `accelwire-pmix`. Ranks of our own need no launcher:
//!
//! ```
//! use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
//! use accelwire_socket::ompi::{Config, Endpoint, Error};
//! use std::net::TcpListener;
//!
//! let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
//! let addresses = vec![vec![first.local_addr()?], vec![second.local_addr()?]];
//! let rank = |n, listener| {
//!     let name = Name { job: 1, rank: Rank(n) };
//!     Endpoint::new(name, vec![listener], addresses.clone(), Config::default())
//! };
//! let (mut receiver, mut sender) = (rank(0, first)?, rank(1, second)?);
//!
//! let sending = std::thread::spawn(move || -> Result<(), Error> {
//!     sender.send_slice(Envelope::new(Rank(0), Tag(7)), &[1.5, 2.5], None)?;
//!     sender.close(None)
//! });
//! let (values, status) = receiver.receive_vec::<f64>(Pattern::ANY, None)?;
//! assert_eq!((values, status.envelope.rank), (vec![1.5, 2.5], Rank(1)));
//! sending.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collectives;
mod driver;
mod ended;
mod error;
mod nonblocking;
mod slices;
mod sockets;
mod spin;

use std::fmt;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use accelwire_core::ompi::collective::Values;
use accelwire_core::ompi::endpoint::{self, Event, Link, Request, Stage, Stats, Status};
use accelwire_core::ompi::{Communicator, Envelope, Name, Pattern, Rank};

pub use self::collectives::Collectives;
use self::collectives::Spares;
use self::driver::Driver;
pub use self::error::{Error, TimeoutDetails};
use self::sockets::Sockets;

/// A close that takes longer says in the log whom it waits for.
const SLOW_CLOSE: Duration = Duration::from_secs(10);

/// The settings of an [`Endpoint`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The dialect, limits and timers.
    pub endpoint: endpoint::Config,
    /// How long a call keeps asking the sockets before it goes to sleep, which saves the time of a
    /// wake-up. After a spin has found nothing, the next ones yield to other threads, or are left
    /// out. The default is 1 ms. Zero never spins, and [`Duration::MAX`] never sleeps.
    #[doc(alias = "mpi_yield_when_idle")]
    pub spin_timeout: Duration,
    /// A peer fails once its host has left an idle link's keep-alive probes unanswered for about
    /// this long. The default is 60 s, the least is 6 s, and [`Duration::MAX`] sends no probes.
    pub keep_alive_timeout: Duration,
    /// Whether to dial only from an address that this rank has in the job's list. Open MPI drops a
    /// connection from any other, so joining an `mpirun` job turns this on. The default is off.
    pub dial_from_listed_address: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoint: endpoint::Config::default(),
            spin_timeout: Duration::from_millis(1),
            keep_alive_timeout: Duration::from_secs(60),
            dial_from_listed_address: false,
        }
    }
}

/// One rank of a job, with its sockets. A timeout of `None` means "for ever".
///
/// End with [`close`](Self::close). Open MPI 5.0 takes a mere drop for a crash, and aborts the job.
#[derive(Debug)]
pub struct Endpoint {
    driver: Driver,
    max_resized_bytes: u64,
    spares: Spares,
}

/// A request that has succeeded.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Done {
    /// Which one.
    pub request: Request,
    /// Its buffer, at its full length.
    pub buf: Vec<u8>,
    /// For a receive, the message that is at the front of `buf`. For a send, `None`.
    pub status: Option<Status>,
    /// For a collective, its result.
    pub values: Values,
    /// For a `dup` or a `split`, the new communicator, if we are in it.
    pub communicator: Option<Communicator>,
}

#[cfg(feature = "test-util")]
impl Done {
    /// The end of a send or, with a `status`, of a receive, for testing a handler without a peer.
    pub fn new(request: Request, buf: Vec<u8>, status: Option<Status>) -> Self {
        Self { request, buf, status, values: Values::default(), communicator: None }
    }
}

/// Gives the buffer's length, since its contents can be gigabytes long.
impl fmt::Debug for Done {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done")
            .field("request", &self.request)
            .field("buf", &format_args!("[{} bytes]", self.buf.len()))
            .field("status", &self.status)
            .finish()
    }
}

/// What an [`Endpoint`] is made of, for an event loop to take over. The sockets are non-blocking.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parts {
    /// The machine. Its links may have output waiting.
    pub machine: endpoint::Endpoint,
    /// The listeners.
    pub listeners: Vec<TcpListener>,
    /// The connections.
    pub links: Vec<(Link, TcpStream)>,
    /// The ends of requests for which nobody had waited.
    pub unclaimed: Vec<Event>,
}

impl Endpoint {
    /// The rank `name` of a job in which rank `n` listens on each of `addresses[n]`.
    pub fn new(
        name: Name,
        listeners: Vec<TcpListener>,
        addresses: Vec<Vec<SocketAddr>>,
        config: Config,
    ) -> Result<Self, Error> {
        let size = u32::try_from(addresses.len()).unwrap_or(u32::MAX);
        if name.rank.0 >= size {
            return Err(Error::NoAddress { rank: name.rank });
        }
        let sockets = Sockets::new(name.rank, listeners, addresses, &config)?;
        let max_resized_bytes = config.endpoint.max_resized_bytes;
        let spares = Spares::new(&config.endpoint.collective);
        let machine =
            endpoint::Endpoint::new(name, size, accelwire_os::random_key(), config.endpoint);
        Ok(Self { driver: Driver::new(machine, sockets), max_resized_bytes, spares })
    }

    /// Listens on `addresses[rank]`, in a job with no launcher and the number 0.
    ///
    /// The ranks may start in any order, within
    /// [`redial_timeout`](endpoint::Config::redial_timeout) of each other.
    pub fn bind(rank: Rank, addresses: &[SocketAddr], config: Config) -> Result<Self, Error> {
        let address = *addresses.get(rank.0 as usize).ok_or(Error::NoAddress { rank })?;
        let listener =
            TcpListener::bind(address).map_err(|source| Error::Bind { address, source })?;
        let addresses = addresses.iter().map(|&address| vec![address]).collect();
        Self::new(Name { job: 0, rank }, vec![listener], addresses, config)
    }

    /// Sends all of `buf`, and gives it back once it is written.
    ///
    /// More than about 64 KiB waits for a matching receive. After a timeout the send goes on.
    #[doc(alias = "MPI_Send")]
    pub fn send(
        &mut self,
        to: Envelope,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>, Error> {
        let request = self.start_send(to, buf);
        Ok(self.wait(request, timeout)?.buf)
    }

    /// As [`send`](Self::send), but it always waits for a matching receive.
    #[doc(alias = "MPI_Ssend")]
    pub fn send_synchronous(
        &mut self,
        to: Envelope,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>, Error> {
        let request = self.start_send_synchronous(to, buf);
        Ok(self.wait(request, timeout)?.buf)
    }

    /// As [`send`](Self::send), from any buffer: an `Arc<[u8]>`, a `Bytes`, a mapped file. It is
    /// not copied, and is dropped when the send ends.
    pub fn send_shared(
        &mut self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let request = self.start_send_shared(to, buf);
        self.wait(request, timeout).map(drop)
    }

    /// Receives one message into the front of `buf`, which keeps its length.
    ///
    /// A timeout cancels the receive, unless its message has begun to arrive.
    #[doc(alias = "MPI_Recv")]
    pub fn receive(
        &mut self,
        pattern: Pattern,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<u8>, Status), Error> {
        let request = self.start_receive(pattern, buf);
        match self.wait(request, timeout) {
            Ok(Done { buf, status, .. }) => Ok((buf, status.expect("a receive has a status"))),
            Err(mut error) => {
                if let Error::TimedOut { request: going_on, buf, .. } = &mut error {
                    *buf = self.cancel(request);
                    going_on.take_if(|_| buf.is_some());
                }
                Err(error)
            }
        }
    }

    /// Receives one message of any length up to
    /// [`max_resized_bytes`](endpoint::Config::max_resized_bytes). `buf` comes back with exactly
    /// the message in it, and its memory is used if there is enough.
    ///
    /// After a timeout the message is left for the next receive, even if some of it had arrived.
    pub fn receive_resized(
        &mut self,
        pattern: Pattern,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<u8>, Status), Error> {
        let request = self.start_receive_resized(pattern, buf);
        self.wait_or_abandon(request, timeout)
    }

    /// Waits for a message that `pattern` fits, and leaves it to be received.
    #[doc(alias = "MPI_Probe")]
    pub fn probe(&mut self, pattern: Pattern, timeout: Option<Duration>) -> Result<Status, Error> {
        let found = self.look_for(pattern, timeout)?;
        found.ok_or_else(|| self.timed_out(Some(Stage::AwaitingMessage), Vec::new(), None))
    }

    /// Waits for one request to end. After a timeout the request goes on.
    #[inline]
    #[doc(alias = "MPI_Wait")]
    pub fn wait(&mut self, request: Request, timeout: Option<Duration>) -> Result<Done, Error> {
        match self.driver.take_at_once(request) {
            Some(event) => outcome(event),
            None => self.claim(request, timeout)?.ok_or_else(|| self.timeout_error(Some(request))),
        }
    }

    /// Waits for any request to end, and gives them in the order that they ended.
    #[doc(alias = "MPI_Waitany")]
    pub fn wait_any(&mut self, timeout: Option<Duration>) -> Result<Done, Error> {
        if !self.driver.ended.expects_any() {
            return Err(Error::NoRequests);
        }
        let event = self.driver.run(timeout, |driver| driver.ended.take_oldest())?;
        outcome(event.ok_or_else(|| self.timeout_error(None))?)
    }

    /// Cancels unmatched receives, finishes the other requests, and says goodbye to every peer. It
    /// returns once all that was sent has reached the peers' hosts.
    ///
    /// As in MPI, a large send holds it up until the peer receives. A timeout names those peers;
    /// then call it again, or [`abort`](Self::abort). How each request ended can still be learnt
    /// from [`wait`](Self::wait).
    #[doc(alias = "MPI_Finalize")]
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.start_close();
        let is_closed = |driver: &mut Driver| driver.finished.then_some(());
        while self.driver.run(timeout.or(Some(SLOW_CLOSE)), is_closed)?.is_none() {
            match timeout {
                Some(_) => return Err(self.timeout_error(None)),
                None => log::warn!("still closing: {}", self.timeout_error(None).waits_for()),
            }
        }
        Ok(())
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.driver.machine.name()
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.driver.machine.size()
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// Gives back the machine and its sockets.
    pub fn into_parts(self) -> Parts {
        let Driver { machine, sockets, mut ended, .. } = self.driver;
        let (listeners, links) = sockets.into_parts();
        let unclaimed = std::iter::from_fn(|| ended.take_oldest()).collect();
        Parts { machine, listeners, links, unclaimed }
    }

    fn wait_or_abandon(
        &mut self,
        receive: Request,
        timeout: Option<Duration>,
    ) -> Result<(Vec<u8>, Status), Error> {
        let result = self.claim(receive, timeout).and_then(|done| {
            done.ok_or_else(|| self.timed_out(self.stage(receive), Vec::new(), None))
        });
        let done = result.inspect_err(|_| self.abandon(receive))?;
        Ok((done.buf, done.status.expect("a receive has a status")))
    }

    #[cold]
    fn timed_out(
        &self,
        stage: Option<Stage>,
        stages: Vec<Stage>,
        request: Option<Request>,
    ) -> Error {
        let paused = self.driver.machine.paused_ranks();
        let (strays, accept_failure) =
            (self.driver.machine.strays(), self.driver.sockets.accept_failure);
        let details = Box::new(TimeoutDetails { stages, strays, accept_failure });
        Error::TimedOut { stage, paused, request, buf: None, details }
    }

    fn claim(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Option<Done>, Error> {
        self.driver.run_until_ended(request, timeout)?.then(|| self.result_of(request)).transpose()
    }

    #[inline]
    fn result_of(&mut self, ended: Request) -> Result<Done, Error> {
        match self.driver.ended.take(ended) {
            Some(event) => outcome(event),
            None => Err(Error::UnknownRequest),
        }
    }

    fn look_for(
        &mut self,
        pattern: Pattern,
        timeout: Option<Duration>,
    ) -> Result<Option<Status>, Error> {
        let found = self.driver.run(timeout, |driver| driver.machine.probe(pattern).transpose())?;
        found.transpose().map_err(|error| Error::Probe { error })
    }
}

#[inline(always)]
fn outcome(event: Event) -> Result<Done, Error> {
    let (request, buf, result) = match event {
        Event::Sent { request, buf, result, .. } => (request, buf, result.map(|()| None)),
        Event::Received { request, buf, result, .. } => (request, buf, result.map(Some)),
        Event::Collective { request, kind, values, result, .. } => {
            return match result {
                Ok(communicator) => {
                    Ok(Done { request, buf: Vec::new(), status: None, values, communicator })
                }
                Err(error) => Err(Error::Collective { kind, error, request, values }),
            };
        }
        _ => unreachable!("only those end a request"),
    };
    match result {
        Ok(status) => {
            Ok(Done { request, buf, status, values: Values::default(), communicator: None })
        }
        Err(error) => Err(Error::Failed { error, request, buf }),
    }
}
