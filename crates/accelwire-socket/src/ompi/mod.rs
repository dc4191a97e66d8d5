//! A blocking Open MPI rank over TCP, for IPv4 and IPv6.
//!
//! It runs in the caller's thread, so messages move only during a call that waits. The `start_`
//! methods just queue, which lets many small sends share one write. To join an `mpirun` job, get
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
//!     sender.send(Envelope::new(Rank(0), Tag(7)), b"hello".to_vec(), None)?;
//!     sender.close(None)
//! });
//! let (buf, status) = receiver.receive(Pattern::ANY, vec![0; 100], None)?;
//! assert_eq!(&buf[..status.len as usize], b"hello");
//! sending.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod driver;
mod ended;
mod error;
mod sockets;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::ompi::endpoint::{self, Event, Link, Request, Stage, Stats, Status};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank};

use self::driver::Driver;
pub use self::error::Error;
use self::sockets::Sockets;

/// The settings of an [`Endpoint`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// The dialect, limits and timers.
    pub endpoint: endpoint::Config,
    /// How long to keep asking the sockets before going to sleep. Spinning takes a whole core and
    /// about halves the latency. The default is zero; Open MPI's habit is [`Duration::MAX`].
    pub spin_timeout: Duration,
}

/// One rank of a job, with its sockets. A timeout of `None` means "for ever".
///
/// End with [`close`](Self::close). Open MPI 5.0 takes a mere drop for a crash, and aborts the job.
#[derive(Debug)]
pub struct Endpoint {
    driver: Driver,
}

/// A request that has succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Done {
    /// Which one.
    pub request: Request,
    /// Its buffer, at its full length.
    pub buf: Vec<u8>,
    /// For a receive, the message that is at the front of `buf`. For a send, `None`.
    pub status: Option<Status>,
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
        let sockets = Sockets::new(listeners, addresses, &config)?;
        let machine =
            endpoint::Endpoint::new(name, size, accelwire_os::random_key(), config.endpoint);
        Ok(Self { driver: Driver::new(machine, sockets) })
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

    /// Sends all of `buf`, and gives it back once it is written: `MPI_Send`.
    ///
    /// More than about 64 KiB waits for a matching receive. After a timeout the send goes on.
    pub fn send(
        &mut self,
        to: Envelope,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>, Error> {
        let request = self.start_send(to, buf);
        Ok(self.wait(request, timeout)?.buf)
    }

    /// As [`send`](Self::send), but it always waits for a matching receive: `MPI_Ssend`.
    pub fn send_synchronous(
        &mut self,
        to: Envelope,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<Vec<u8>, Error> {
        let request = self.start_send_synchronous(to, buf);
        Ok(self.wait(request, timeout)?.buf)
    }

    /// Receives one message into the front of `buf`, which keeps its length: `MPI_Recv`.
    ///
    /// A timeout cancels the receive, unless its message has begun to arrive.
    pub fn receive(
        &mut self,
        pattern: Pattern,
        buf: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<(Vec<u8>, Status), Error> {
        let request = self.start_receive(pattern, buf);
        match self.wait(request, timeout) {
            Ok(Done { buf, status, .. }) => Ok((buf, status.expect("a receive has a status"))),
            Err(Error::TimedOut {
                stage: stage @ Some(Stage::AwaitingMessage), paused, ..
            }) => Err(Error::TimedOut { stage, paused, request: None, buf: self.cancel(request) }),
            Err(error) => Err(error),
        }
    }

    /// Waits for a message that `pattern` fits, and leaves it to be received: `MPI_Probe`.
    pub fn probe(&mut self, pattern: Pattern, timeout: Option<Duration>) -> Result<Status, Error> {
        let found = self.look_for(pattern, timeout)?;
        found.ok_or_else(|| self.driver.timed_out(Some(Stage::AwaitingMessage), None))
    }

    /// Queues a send: `MPI_Isend`.
    pub fn start_send(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.driver.start().send(to, buf)
    }

    /// Queues a synchronous send: `MPI_Issend`.
    pub fn start_send_synchronous(&mut self, to: Envelope, buf: Vec<u8>) -> Request {
        self.driver.start().send_synchronous(to, buf)
    }

    /// Posts a receive: `MPI_Irecv`.
    pub fn start_receive(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.driver.start().receive(pattern, buf)
    }

    /// Waits for one request to end: `MPI_Wait`. After a timeout the request goes on.
    pub fn wait(&mut self, request: Request, timeout: Option<Duration>) -> Result<Done, Error> {
        let done = self.claim(request, timeout)?;
        done.ok_or_else(|| self.driver.timed_out(self.driver.machine.stage(request), Some(request)))
    }

    /// Waits for any request to end, and gives them in the order that they ended: `MPI_Waitany`.
    pub fn wait_any(&mut self, timeout: Option<Duration>) -> Result<Done, Error> {
        if !self.driver.ended.expects_any() {
            return Err(Error::NoRequests);
        }
        let event = self.driver.run(timeout, |driver| driver.ended.take_oldest())?;
        outcome(event.ok_or_else(|| self.driver.timed_out(None, None))?)
    }

    /// As [`wait`](Self::wait), doing only what needs no waiting: `MPI_Test`.
    pub fn try_wait(&mut self, request: Request) -> Result<Option<Done>, Error> {
        self.claim(request, Some(Duration::ZERO))
    }

    /// As [`probe`](Self::probe), doing only what needs no waiting: `MPI_Iprobe`.
    pub fn try_probe(&mut self, pattern: Pattern) -> Result<Option<Status>, Error> {
        self.look_for(pattern, Some(Duration::ZERO))
    }

    /// Ends an unmatched receive and gives its buffer back. Any other request goes on.
    pub fn cancel(&mut self, request: Request) -> Option<Vec<u8>> {
        if !self.driver.command().cancel(request) {
            return None;
        }
        self.driver.work();
        let Event::Received { buf, .. } = self.driver.ended.take(request)? else { return None };
        Some(buf)
    }

    /// Cancels unmatched receives, finishes the other requests, and says goodbye to every peer. It
    /// returns once all that was sent has reached the peers' hosts.
    ///
    /// How each request ended can still be learnt from [`wait`](Self::wait).
    pub fn close(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.driver.command().shutdown();
        let finished = self.driver.run(timeout, |driver| driver.finished.then_some(()))?;
        finished.ok_or_else(|| self.driver.timed_out(None, None))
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

    fn claim(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Option<Done>, Error> {
        let ended = |driver: &mut Driver| match driver.ended.take(request) {
            Some(event) => Some(outcome(event)),
            None => driver.machine.stage(request).is_none().then_some(Err(Error::UnknownRequest)),
        };
        self.driver.run(timeout, ended)?.transpose()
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

/// Readable whenever a call has work to do, once one with a zero timeout has given nothing.
impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.sockets.links.reactor.as_fd()
    }
}

impl AsRawFd for Endpoint {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

fn outcome(event: Event) -> Result<Done, Error> {
    let (request, buf, result) = match event {
        Event::Sent { request, buf, result, .. } => (request, buf, result.map(|()| None)),
        Event::Received { request, buf, result, .. } => (request, buf, result.map(Some)),
        _ => unreachable!("only those two end a request"),
    };
    match result {
        Ok(status) => Ok(Done { request, buf, status }),
        Err(error) => Err(Error::Failed { error, request, buf }),
    }
}
