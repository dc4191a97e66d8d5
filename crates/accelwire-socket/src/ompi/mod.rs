//! A blocking Open MPI rank over TCP, for IPv4 and IPv6, and over shared memory.
//!
//! It runs in the caller's thread, so messages move only during a call. To join an `mpirun` job, get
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

mod closing;
mod collectives;
mod compound;
mod done;
mod driver;
mod error;
mod long_wait;
mod nonblocking;
mod slices;
mod sockets;
mod spin;
mod typed;

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use accelwire_core::ompi::collective::Element;
use accelwire_core::ompi::endpoint::{self, Link, Request, Stats, Status};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, RecvBuf, SendBuf};

pub use accelwire_shm as shm;

pub use self::collectives::Collectives;
use self::collectives::Spares;
pub use self::done::Done;
use self::driver::Driver;
pub use self::error::Error;
use self::sockets::Sockets;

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
/// End with [`close`](Self::close), which says whether everything has arrived. A drop waits up to
/// 30 s for the sends that have succeeded, and logs what it could not finish.
#[derive(Debug)]
pub struct Endpoint {
    driver: Driver,
    spares: Spares,
    /// The caller has been told whether everything has arrived.
    has_given_verdict: bool,
}

/// What an [`Endpoint`] is made of, for an event loop to take over. The sockets are non-blocking.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parts {
    /// The machine. Its links may have output waiting, and it gives the results that nobody took.
    pub machine: endpoint::Endpoint,
    /// The listeners.
    pub listeners: Vec<TcpListener>,
    /// The connections.
    pub links: Vec<(Link, TcpStream)>,
}

impl Endpoint {
    /// The rank `name` of a job in which rank `n` listens on each of `addresses[n]`.
    pub fn new(
        name: Name,
        listeners: Vec<TcpListener>,
        addresses: Vec<Vec<SocketAddr>>,
        mut config: Config,
    ) -> Result<Self, Error> {
        let size = u32::try_from(addresses.len()).unwrap_or(u32::MAX);
        if name.rank.0 >= size {
            return Err(Error::NoAddress { rank: name.rank });
        }
        let sockets = Sockets::new(name.rank, listeners, addresses, &config)?;
        config.endpoint.max_held_bytes = config.endpoint.max_held_bytes.or_else(most_of_the_memory);
        let spares = Spares::new(&config.endpoint.collective);
        let machine =
            endpoint::Endpoint::new(name, size, accelwire_os::random_key(), config.endpoint);
        Ok(Self { driver: Driver::new(machine, sockets), spares, has_given_verdict: false })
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
    /// More than about 64 KiB waits for a matching receive. After a timeout the send goes on, so do
    /// not repeat it.
    #[inline]
    #[doc(alias = "MPI_Send")]
    pub fn send<T: 'static>(
        &mut self,
        to: Envelope,
        buf: impl Into<SendBuf<T>>,
        timeout: Option<Duration>,
    ) -> Result<Vec<T>, Error> {
        let buf = buf.into();
        if self.driver.send_now(to, &buf) {
            return Ok(buf.into_vec());
        }
        let request = self.driver.command().send(to, buf);
        self.wait_or_interrupt(request, timeout).map(Done::into_vec)
    }

    /// As [`send`](Self::send), but it always waits for a matching receive.
    #[doc(alias = "MPI_Ssend")]
    pub fn send_synchronous<T: 'static>(
        &mut self,
        to: Envelope,
        buf: impl Into<SendBuf<T>>,
        timeout: Option<Duration>,
    ) -> Result<Vec<T>, Error> {
        let request = self.driver.command().send_synchronous(to, buf);
        self.wait_or_interrupt(request, timeout).map(Done::into_vec)
    }

    /// [`send`](Self::send) from a [`SendBuf::shared`].
    pub fn send_shared(
        &mut self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        self.send(to, SendBuf::shared(buf), timeout).map(drop)
    }

    /// Receives one message into `buf`.
    ///
    /// After a timeout the message is left whole for the next receive, even if some had arrived.
    #[inline]
    #[doc(alias = "MPI_Recv")]
    pub fn receive<T: 'static>(
        &mut self,
        pattern: Pattern,
        buf: impl Into<RecvBuf<T>>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<T>, Status), Error> {
        let mut buf = buf.into();
        if let Some(status) = self.driver.receive_now(pattern, |len| buf.room_for(len), timeout) {
            return Ok((buf.into_vec(), status));
        }
        let request = self.driver.receive(pattern, buf);
        self.wait_or_interrupt(request, timeout).map(Done::into_message)
    }

    /// [`receive`](Self::receive) into a [`RecvBuf::resizing`].
    pub fn receive_resized(
        &mut self,
        pattern: Pattern,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<u8>, Status), Error> {
        self.receive(pattern, RecvBuf::resizing(buf), timeout)
    }

    /// [`receive`](Self::receive) into a new [`RecvBuf::resizing`].
    pub fn receive_vec<T: Element>(
        &mut self,
        pattern: Pattern,
        timeout: Option<Duration>,
    ) -> Result<(Vec<T>, Status), Error> {
        self.receive(pattern, RecvBuf::resizing(Vec::new()), timeout)
    }

    /// Waits for a message that `pattern` fits, and leaves it to be received.
    #[doc(alias = "MPI_Probe")]
    pub fn probe(&mut self, pattern: Pattern, timeout: Option<Duration>) -> Result<Status, Error> {
        let request = self.start_probe(pattern);
        Ok(self.wait_or_interrupt(request, timeout)?.into_message::<u8>().1)
    }

    /// Waits for one request to end. After a timeout the request goes on.
    #[doc(alias = "MPI_Wait")]
    pub fn wait(&mut self, request: Request, timeout: Option<Duration>) -> Result<Done, Error> {
        if !self.driver.is_ready(request) {
            self.run_until_ended(request, timeout)?;
        }
        match self.driver.machine.take(Some(request)) {
            Some(event) => done::outcome(event),
            None => Err(Error::UnknownRequest),
        }
    }

    /// Waits for any request to end, and gives them in the order that they ended.
    #[doc(alias = "MPI_Waitany")]
    pub fn wait_any(&mut self, timeout: Option<Duration>) -> Result<Done, Error> {
        let stats = self.stats();
        if stats.requests_awaited + stats.results_waiting == 0 {
            return Err(Error::NoRequests);
        }
        let event = self.driver.run(timeout, |driver| driver.machine.take(None))?;
        done::outcome(event.ok_or_else(|| self.timeout_error(None))?)
    }

    /// Reaches the ranks of `host` through shared memory. Call it before anything else, on all of
    /// them or on none. `accelwire::ompi::join` does.
    ///
    /// # Panics
    /// As the core's [`share_memory`](endpoint::Endpoint::share_memory).
    #[track_caller]
    pub fn share_memory(&mut self, host: shm::Host) -> Result<(), Error> {
        self.driver.is_one_host = host.ranks() == self.size() as usize;
        Ok(self.driver.sockets.share_memory(&mut self.driver.machine, host)?)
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
    pub fn into_parts(mut self) -> Parts {
        let (mut machine, (listeners, links)) =
            (self.driver.take_machine(), self.driver.sockets.take());
        machine.keep_results(false);
        Parts { machine, listeners, links }
    }

    /// For a call whose request the caller has not seen.
    #[inline]
    fn wait_or_interrupt(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Done, Error> {
        let mut result = self.wait(request, timeout);
        if let Err(error) = &mut result {
            self.cut_short(request, error);
        }
        result
    }

    #[cold]
    fn cut_short(&mut self, request: Request, error: &mut Error) {
        self.interrupt(request);
        // Only a receive can have ended by that.
        if let Some(Err(Error::Failed { buf: its_buf, .. })) = self.take(request)
            && let Error::TimedOut { request, buf, .. } = error
        {
            (*request, *buf) = (None, Some(its_buf));
        }
    }

    #[inline(never)]
    fn run_until_ended(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let has_ended = self.driver.run_until_ended(request, timeout)?;
        if has_ended { Ok(()) } else { Err(self.timeout_error(Some(request))) }
    }
}

/// Three quarters of the machine's memory, or of the container's if that is less.
fn most_of_the_memory() -> Option<u64> {
    let machine = nix::sys::sysinfo::sysinfo().ok()?.ram_total();
    let container = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    Some(machine.min(container.trim().parse().unwrap_or(machine)) / 4 * 3)
}
