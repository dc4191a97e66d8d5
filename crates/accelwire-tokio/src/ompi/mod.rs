//! A rank of an Open MPI job. To join one that `mpirun` started, use the `accelwire` crate.
//!
//! ```
//! use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
//! use accelwire_tokio::ompi::{Config, Endpoint};
//! use std::net::TcpListener;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
//! let addresses = vec![vec![first.local_addr()?], vec![second.local_addr()?]];
//! let rank = |n, listener| {
//!     let name = Name { job: 1, rank: Rank(n) };
//!     Endpoint::new(name, vec![listener], addresses.clone(), Config::default())
//! };
//! let (receiver, sender) = (rank(0, first)?, rank(1, second)?);
//!
//! sender.send_slice(Envelope::new(Rank(0), Tag(7)), &[1.5, 2.5]).await?;
//! let (values, status) = receiver.receive_vec::<f64>(Pattern::ANY).await?;
//! assert_eq!((values, status.envelope.rank), (vec![1.5, 2.5], Rank(1)));
//! # Ok(())
//! # }
//! ```

mod background;
mod collectives;
mod pending;
mod spin;

use std::net::{SocketAddr, TcpListener};

use accelwire_core::ompi::endpoint::{Request, Stats, Status};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank};
use accelwire_socket::ompi as blocking;
pub use accelwire_socket::ompi::{Config, Done, Error};
use bytemuck::Pod;

use self::background::{Requests, Topic};
pub use self::collectives::Collectives;
pub use self::pending::{Messages, Pending};
use crate::background::Handle;

/// One rank of a job. It answers hellos and moves messages whatever you await.
///
/// For [`Config::spin_timeout`], a future that waits has itself polled again at once, between your
/// other tasks. That saves the time of a wake-up; zero turns it off.
///
/// Messages that nobody receives wait up to
/// [`max_unexpected_bytes`](accelwire_core::ompi::endpoint::Config::max_unexpected_bytes) for each
/// peer. Then that peer is not read, which holds its sends back.
///
/// When the last clone is dropped, it [closes](Self::close) in the background, for up to 30 s.
///
/// # Dropped futures
///
/// A **send** that has been polled goes on, and is delivered once. A **receive** leaves no trace:
/// a message that it had matched goes to the next receive that fits, ahead of any later one, unless
/// it was too long for the buffer. Either way the buffer is freed.
#[derive(Clone, Debug)]
pub struct Endpoint {
    handle: Handle<Requests>,
}

impl Endpoint {
    /// The rank `name` of a job in which rank `n` listens on each of `addresses[n]`.
    pub fn new(
        name: Name,
        listeners: Vec<TcpListener>,
        addresses: Vec<Vec<SocketAddr>>,
        config: Config,
    ) -> Result<Self, Error> {
        Self::from_blocking(blocking::Endpoint::new(name, listeners, addresses, config)?)
    }

    /// Listens on `addresses[rank]`, in a job with no launcher and the number 0.
    pub fn bind(rank: Rank, addresses: &[SocketAddr], config: Config) -> Result<Self, Error> {
        Self::from_blocking(blocking::Endpoint::bind(rank, addresses, config)?)
    }

    /// Takes over a blocking endpoint, with its links and the messages that have come.
    pub fn from_blocking(endpoint: blocking::Endpoint) -> Result<Self, Error> {
        Ok(Self { handle: Handle::spawn(Requests::new(endpoint))? })
    }

    /// Sends all of `buf`, and gives it back once it is written. More than about 64 KiB waits for a
    /// matching receive.
    #[doc(alias = "MPI_Send")]
    pub async fn send(&self, to: Envelope, buf: Vec<u8>) -> Result<Vec<u8>, Error> {
        Ok(self.start(|rank| rank.start_send(to, buf)).await?.buf)
    }

    /// As [`send`](Self::send), but it always waits for a matching receive.
    #[doc(alias = "MPI_Ssend")]
    pub async fn send_synchronous(&self, to: Envelope, buf: Vec<u8>) -> Result<Vec<u8>, Error> {
        Ok(self.start(|rank| rank.start_send_synchronous(to, buf)).await?.buf)
    }

    /// As [`send`](Self::send), from any buffer: an `Arc<[u8]>`, a `Bytes`, a mapped file. It is
    /// not copied, and is dropped when the send ends.
    pub async fn send_shared(
        &self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<(), Error> {
        self.start(|rank| rank.start_send_shared(to, buf)).await.map(drop)
    }

    /// As [`send`](Self::send), from plain numbers. They are copied, since the send outlives a
    /// dropped future.
    pub async fn send_slice<T: Pod>(&self, to: Envelope, values: &[T]) -> Result<(), Error> {
        self.send(to, bytemuck::cast_slice(values).to_vec()).await.map(drop)
    }

    /// Receives one message into the front of `buf`, which keeps its length.
    #[doc(alias = "MPI_Recv")]
    pub async fn receive(
        &self,
        pattern: Pattern,
        buf: Vec<u8>,
    ) -> Result<(Vec<u8>, Status), Error> {
        self.start(|rank| rank.start_receive(pattern, buf)).await.map(message)
    }

    /// Receives one message of any length up to
    /// [`max_resized_bytes`](accelwire_core::ompi::endpoint::Config::max_resized_bytes). `buf` comes
    /// back with exactly the message in it, and its memory is used if there is enough.
    pub async fn receive_resized(
        &self,
        pattern: Pattern,
        buf: Vec<u8>,
    ) -> Result<(Vec<u8>, Status), Error> {
        self.start(|rank| rank.start_receive_resized(pattern, buf)).await.map(message)
    }

    /// As [`receive_resized`](Self::receive_resized), into plain numbers, with one copy. A message
    /// that is not a whole number of them is left to be received in another way.
    pub async fn receive_vec<T: Pod>(&self, pattern: Pattern) -> Result<(Vec<T>, Status), Error> {
        // Under one lock, so that no other task takes the message between the look and the receive.
        let start = |r: &mut Requests| {
            let status = r.rank.peek(pattern).transpose()?;
            Some(status.and_then(|status| {
                Error::check_count::<T>(status)?;
                Ok(r.command().start_receive_resized(status.envelope.into(), Vec::new()))
            }))
        };
        let request = self.handle.until(Topic::AnyChange, start).await??;
        let (bytes, status) = message(Pending::new(&self.handle, request).await?);
        Ok((bytemuck::pod_collect_to_vec(&bytes), status))
    }

    /// Every message that `pattern` fits, in order, as a `Stream`. It ends after an error that is
    /// not about one message, such as that its sender has gone.
    pub fn messages(&self, pattern: Pattern) -> Messages {
        Messages::new(self.clone(), pattern)
    }

    /// Waits for a message that `pattern` fits, and leaves it to be received.
    #[doc(alias = "MPI_Probe")]
    pub async fn probe(&self, pattern: Pattern) -> Result<Status, Error> {
        self.handle.until(Topic::AnyChange, |r| r.rank.peek(pattern).transpose()).await?
    }

    /// Queues a send now. Many that are queued before an await share one write.
    #[doc(alias = "MPI_Isend")]
    pub fn start_send(&self, to: Envelope, buf: Vec<u8>) -> Pending {
        self.start(|rank| rank.start_send(to, buf))
    }

    /// Queues a [`send_shared`](Self::send_shared) now.
    pub fn start_send_shared(
        &self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Pending {
        self.start(|rank| rank.start_send_shared(to, buf))
    }

    /// Posts a receive now.
    #[doc(alias = "MPI_Irecv")]
    pub fn start_receive(&self, pattern: Pattern, buf: Vec<u8>) -> Pending {
        self.start(|rank| rank.start_receive(pattern, buf))
    }

    /// Cancels unmatched receives, finishes the other requests, and says goodbye to every peer. It
    /// ends once all that was sent has reached the peers' hosts.
    ///
    /// A large send holds it up until the peer receives. If the future is dropped, the close goes on.
    #[doc(alias = "MPI_Finalize")]
    pub async fn close(&self) -> Result<(), Error> {
        self.handle.command_now(|r| r.rank.start_close());
        Ok(self.handle.until(Topic::AnyChange, |r| r.rank.is_closed().then_some(())).await?)
    }

    /// Closes every link now, with no goodbye. Open MPI 5.0 takes this for a crash.
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&self) {
        self.handle.command_now(|r| r.rank.abort());
    }

    /// What to report when your timeout has passed: which ranks hold up which transfers, and why.
    pub fn timeout_error(&self) -> Error {
        self.handle.access(|r| r.rank.timeout_error(None))
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.handle.access(|r| r.rank.name())
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.handle.access(|r| r.rank.size())
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.handle.access(|r| r.rank.stats())
    }

    fn start(&self, start: impl FnOnce(&mut blocking::Endpoint) -> Request) -> Pending {
        Pending::new(&self.handle, self.handle.access(|r| start(r.command())))
    }
}

fn message(done: Done) -> (Vec<u8>, Status) {
    (done.buf, done.status.expect("a receive has a status"))
}
