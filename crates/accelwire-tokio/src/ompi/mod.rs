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
mod compound;
mod pending;
mod spin;

use std::net::{SocketAddr, TcpListener};

use accelwire_core::ompi::collective::Element;
use accelwire_core::ompi::endpoint::{Request, Stats, Status};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, RecvBuf, SendBuf};
use accelwire_socket::ompi as blocking;
pub use accelwire_socket::ompi::{Config, Done, Error};
use tokio::task::coop;

use self::background::{Requests, Topic};
pub use self::collectives::Collectives;
pub use self::pending::{Messages, Pending};
use crate::background::{DropUnlocked, Handle};

/// One rank of a job. It answers hellos and moves messages whatever you await.
///
/// For [`Config::spin_timeout`], a future that waits has itself polled again at once, between your
/// other tasks. That saves the time of a wake-up; zero turns it off.
///
/// Messages that nobody receives wait up to
/// [`max_unexpected_bytes`](accelwire_core::ompi::endpoint::Config::max_unexpected_bytes) for each
/// peer. Then that peer is not read, which holds its sends back, until you wait for what is behind them.
///
/// When the last clone is dropped, it [closes](Self::close) in the background, for up to 30 s.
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
    ///
    /// # Cancel safety
    ///
    /// It is not cancel safe. Once polled, the send goes on and is delivered once, so repeating it
    /// sends a second message. If it then fails, [`close`](Self::close) says so. To keep its result
    /// through a `select!`, poll a [`start_send`](Self::start_send) by reference.
    #[doc(alias = "MPI_Send")]
    pub async fn send<T: 'static>(
        &self,
        to: Envelope,
        buf: impl Into<SendBuf<T>>,
    ) -> Result<Vec<T>, Error> {
        let buf = buf.into();
        if self.at_once(|r| r.rank.send_now(to, &buf).then_some(())).await.is_some() {
            return Ok(buf.into_vec());
        }
        self.start_send(to, buf).await.map(Done::into_vec)
    }

    /// As [`send`](Self::send), but it always waits for a matching receive.
    ///
    /// # Cancel safety
    ///
    /// As [`send`](Self::send): once polled it goes on, so do not repeat it.
    #[doc(alias = "MPI_Ssend")]
    pub async fn send_synchronous<T: 'static>(
        &self,
        to: Envelope,
        buf: impl Into<SendBuf<T>>,
    ) -> Result<Vec<T>, Error> {
        self.start_send_synchronous(to, buf).await.map(Done::into_vec)
    }

    /// [`send`](Self::send) from a [`SendBuf::shared`].
    ///
    /// # Cancel safety
    ///
    /// As [`send`](Self::send): once polled it goes on, so do not repeat it.
    pub async fn send_shared(
        &self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<(), Error> {
        self.send(to, SendBuf::shared(buf)).await.map(drop)
    }

    /// [`send`](Self::send) from a copy of `values`, since the send outlives a dropped future.
    ///
    /// # Cancel safety
    ///
    /// As [`send`](Self::send): once polled it goes on, so do not repeat it.
    pub async fn send_slice<T: Element>(&self, to: Envelope, values: &[T]) -> Result<(), Error> {
        self.send(to, SendBuf::values(values.to_vec())).await.map(drop)
    }

    /// Receives one message into `buf`.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe. If the future is dropped, `buf` is freed, and its message is matched again,
    /// whole and in order, as if this receive had never been posted.
    #[doc(alias = "MPI_Recv")]
    pub async fn receive<T: 'static>(
        &self,
        pattern: Pattern,
        buf: impl Into<RecvBuf<T>>,
    ) -> Result<(Vec<T>, Status), Error> {
        let mut buf = buf.into();
        let receive = |r: &mut Requests| r.rank.receive_now(pattern, &mut buf, r.spin.pays());
        if let Some(status) = self.at_once(receive).await {
            return Ok((buf.into_vec(), status));
        }
        self.start_receive(pattern, buf).await.map(Done::into_message)
    }

    /// [`receive`](Self::receive) into a [`RecvBuf::resizing`].
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe, as [`receive`](Self::receive) is.
    pub async fn receive_resized(
        &self,
        pattern: Pattern,
        buf: Vec<u8>,
    ) -> Result<(Vec<u8>, Status), Error> {
        self.receive(pattern, RecvBuf::resizing(buf)).await
    }

    /// [`receive`](Self::receive) into a new [`RecvBuf::resizing`].
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe, as [`receive`](Self::receive) is.
    pub async fn receive_vec<T: Element>(
        &self,
        pattern: Pattern,
    ) -> Result<(Vec<T>, Status), Error> {
        self.receive(pattern, RecvBuf::resizing(Vec::new())).await
    }

    /// Every message that `pattern` fits, in order, as a `Stream`. It ends after an error that is
    /// not about one message, such as that its sender has gone.
    pub fn messages(&self, pattern: Pattern) -> Messages {
        Messages::new(self.clone(), pattern)
    }

    /// Waits for a message that `pattern` fits, and leaves it to be received.
    ///
    /// # Cancel safety
    ///
    /// It is cancel safe, since it takes nothing.
    #[doc(alias = "MPI_Probe")]
    pub async fn probe(&self, pattern: Pattern) -> Result<Status, Error> {
        let done = self.start(|rank| rank.start_probe(pattern)).await?;
        Ok(done.into_message::<u8>().1)
    }

    /// Starts a [`send`](Self::send) now. The first on an idle link leaves at once, and those that
    /// follow it before an await share one write.
    #[doc(alias = "MPI_Isend")]
    pub fn start_send<T>(&self, to: Envelope, buf: impl Into<SendBuf<T>>) -> Pending {
        let buf = buf.into().wrap_shared(DropUnlocked::new);
        self.start(|rank| rank.start_send(to, buf))
    }

    /// Starts a [`send_synchronous`](Self::send_synchronous) now.
    #[doc(alias = "MPI_Issend")]
    pub fn start_send_synchronous<T>(&self, to: Envelope, buf: impl Into<SendBuf<T>>) -> Pending {
        let buf = buf.into().wrap_shared(DropUnlocked::new);
        self.start(|rank| rank.start_send_synchronous(to, buf))
    }

    /// [`start_send`](Self::start_send) from a [`SendBuf::shared`].
    pub fn start_send_shared(
        &self,
        to: Envelope,
        buf: impl AsRef<[u8]> + Send + 'static,
    ) -> Pending {
        self.start_send(to, SendBuf::shared(buf))
    }

    /// Posts a [`receive`](Self::receive) now.
    #[doc(alias = "MPI_Irecv")]
    pub fn start_receive<T>(&self, pattern: Pattern, buf: impl Into<RecvBuf<T>>) -> Pending {
        let buf = buf.into().wrap_shared(DropUnlocked::new);
        self.start(|rank| rank.start_receive(pattern, buf))
    }

    /// Cancels unmatched receives, finishes the other requests, and says goodbye to every peer.
    ///
    /// `Ok` means that all that was sent has reached the peers' hosts, apart from sends whose failure
    /// you have had. A large send or a collective holds it up until the peers do their part.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the close goes on. Call it again for its verdict.
    #[doc(alias = "MPI_Finalize")]
    pub async fn close(&self) -> Result<(), Error> {
        self.handle.command_now(|r| r.rank.start_close());
        self.handle.until(Topic::Closed, |r| r.rank.is_closed().then(|| r.rank.close(None))).await?
    }

    /// Starts a [`close`](Self::close) that waits for no call of another rank. Sends that have no
    /// matching receive fail, as do receives and collectives.
    pub fn stop_waiting(&self) {
        self.handle.command_now(|r| r.rank.stop_waiting());
    }

    /// Closes every link now, with no goodbye. Open MPI 5.0 takes this for a crash.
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

    /// Tries a call that needs no request. It never waits, but a loop of them lets other tasks run.
    async fn at_once<T>(&self, call: impl FnOnce(&mut Requests) -> Option<T>) -> Option<T> {
        let output = coop::has_budget_remaining().then(|| self.handle.access(call))??;
        coop::consume_budget().await;
        Some(output)
    }

    fn start(&self, start: impl FnOnce(&mut blocking::Endpoint) -> Request) -> Pending {
        Pending::new(&self.handle, self.handle.access(|r| start(r.command())), false)
    }
}
