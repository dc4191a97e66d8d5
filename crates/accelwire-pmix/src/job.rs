//! A rank between `MPI_Init` and the end of `MPI_Finalize`.

use std::net::{SocketAddr, TcpListener};
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::mca::Site;
use accelwire_core::ompi::{Name, Rank, endpoint};

use crate::client::Client;
use crate::launcher::{Launcher, Server, say};
use crate::local::NoTransport;
use crate::start_up::Peers;
use crate::wait::Wait;
use crate::{Config, Error, LocalTransport, client};

/// How often [`Job::finalize`] looks whether the other ranks have come.
const FENCE_INTERVAL: Duration = Duration::from_millis(2);

/// This process's membership of a job. Under a launcher, a process can join only once. With none,
/// it is alone in a job of one rank.
///
/// If the process ends without [`finalize`](Self::finalize), the launcher aborts the job.
#[derive(Debug)]
pub struct Job {
    launcher: Launcher,
    peers: Peers,
    last_fence: LastFence,
}

#[derive(Debug)]
enum LastFence {
    Ahead,
    /// The mutex only makes a job `Sync`.
    Entered(Wait, Option<Mutex<Receiver<i32>>>),
    Left(i32),
}

impl Job {
    /// Listens on a port that the job's parameters allow, and [joins](Self::join) the job.
    #[doc(alias = "MPI_Init")]
    pub fn listen_and_join(config: Config) -> Result<(Self, TcpListener), Error> {
        Self::listen_and_join_with(config, &mut NoTransport)
    }

    /// [`listen_and_join`](Self::listen_and_join), with a transport for the ranks of this host.
    pub fn listen_and_join_with(
        config: Config,
        local: &mut dyn LocalTransport,
    ) -> Result<(Self, TcpListener), Error> {
        let launcher = Launcher::connect(config)?;
        let (listener, address) = launcher.listen()?;
        Ok((launcher.join(&[address], local)?, listener))
    }

    /// Joins the job with listeners of your own, and returns once every rank has reached `MPI_Init`.
    ///
    /// If joining is refused, the reason is written to standard error and the launcher is told to
    /// end the job, since the other ranks would wait for ever. A timeout does neither.
    ///
    /// `listening` has the local address of each of this rank's listeners. `0.0.0.0` and `[::]`
    /// stand for every address of that family that the job's parameters allow. Loopback is
    /// published only in a job on one host. IPv6 is published only if no IPv4 address is, because a
    /// build of Open MPI without IPv6 prints an error for each such address.
    pub fn join(listening: &[SocketAddr], config: Config) -> Result<Self, Error> {
        Launcher::connect(config)?.join(listening, &mut NoTransport)
    }

    /// All ranks of a new job inside this process, each with its listener on loopback.
    pub fn in_process(size: u32) -> Result<Vec<(Self, TcpListener)>, Error> {
        let listen = |launcher: Launcher| Ok((launcher.listen()?, launcher));
        let ranks: Vec<_> = Launcher::in_process(size).map(listen).collect::<Result<_, Error>>()?;
        let addresses: Vec<_> = ranks.iter().map(|&((_, address), _)| vec![address]).collect();
        let join = |((listener, _), rank)| (Self::of_ours(rank, addresses.clone()), listener);
        Ok(ranks.into_iter().map(join).collect())
    }

    /// Makes an endpoint's settings fit the job: its size limits, and how it runs collectives.
    pub fn configure(&self, config: &mut endpoint::Config) {
        self.site().configure(config, &self.peers.hosts);
    }

    /// The job's MCA parameters, and what they ask of us. With an endpoint of your own making, make
    /// its [`preconnections`](Site::preconnections) before anything else.
    pub fn site(&self) -> &Site {
        &self.launcher.place.site
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.launcher.place.name
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.launcher.place.size
    }

    /// Where each rank listens, in the order in which to try its addresses.
    pub fn addresses(&self) -> &[Vec<SocketAddr>] {
        &self.peers.addresses
    }

    /// Whether `rank` runs this library, and not Open MPI.
    pub fn is_ours(&self, rank: Rank) -> bool {
        self.peers.is_ours.get(rank.0 as usize) == Some(&true)
    }

    /// Tells the other ranks that this one has reached `MPI_Finalize`, and says whether all have.
    /// It does not wait, so ask again every few milliseconds.
    ///
    /// Until they have, keep the endpoint running: a rank may still probe it, send to it or
    /// receive from it. Hold a [probe](endpoint::Endpoint::start_probe) that no message fits, so
    /// that its budget gives way. Then [`stop_waiting`](endpoint::Endpoint::stop_waiting), drive it
    /// to its end, and call [`finalize`](Self::finalize).
    ///
    /// In a job with no [`finalize_fence`](Site::finalize_fence), it is true at once. The others
    /// may not have finished then, so use [`shutdown`](endpoint::Endpoint::shutdown) instead.
    pub fn poll_finalize(&mut self) -> Result<bool, Error> {
        let Some(fence) = self.site().finalize_fence() else { return Ok(true) };
        let Launcher { server, place, timeout } = &self.launcher;
        if let LastFence::Ahead = self.last_fence {
            let status = match server {
                Server::Pmix(client) => Some(Mutex::new(client.start_fence(fence))),
                Server::Threads(roll) => {
                    roll.finished.fetch_add(1, Ordering::AcqRel);
                    None
                }
            };
            let wait = Wait::start(place, "MPI_Finalize", *timeout);
            self.last_fence = LastFence::Entered(wait, status);
        }
        if let LastFence::Entered(wait, status) = &mut self.last_fence {
            let status = match server {
                Server::Pmix(_) => {
                    status.as_mut().and_then(|it| it.get_mut().ok()?.try_recv().ok())
                }
                Server::Threads(roll) if roll.is_broken.load(Ordering::Acquire) => {
                    return Err(Error::RankLeft);
                }
                Server::Threads(roll) => {
                    (roll.finished.load(Ordering::Acquire) == place.size).then_some(0)
                }
            };
            let Some(status) = status else { return wait.check(None).map(|_| false) };
            self.last_fence = LastFence::Left(status);
        }
        if let (LastFence::Left(status), Server::Pmix(client)) = (&self.last_fence, server) {
            client.check("PMIx_Fence", *status)?;
        }
        Ok(true)
    }

    /// Leaves the job. Unless [`poll_finalize`](Self::poll_finalize) has given true, it first waits
    /// for every rank to reach `MPI_Finalize`, and nothing serves this rank's sockets meanwhile.
    #[doc(alias = "MPI_Finalize")]
    pub fn finalize(mut self) -> Result<(), Error> {
        while !self.poll_finalize()? {
            thread::sleep(FENCE_INTERVAL);
        }
        self.launcher.client().map_or(Ok(()), Client::finalize)
    }

    /// Ends every rank of the job, this process too. The launcher exits with `status`, of which a
    /// shell sees the low 8 bits. No destructor runs.
    #[doc(alias = "MPI_Abort")]
    pub fn abort(&self, status: i32) -> ! {
        say(&format!("rank {} aborts the job with status {status}", self.name().rank));
        self.launcher.client().inspect(|client| client.abort(status));
        client::exit_at_once(status)
    }

    pub(crate) fn new(mut launcher: Launcher, peers: Peers) -> Self {
        launcher.place.site.set_real_ranks(peers.is_ours.contains(&false));
        Self { launcher, peers, last_fence: LastFence::Ahead }
    }

    /// A job on this host with no real rank.
    pub(crate) fn of_ours(launcher: Launcher, addresses: Vec<Vec<SocketAddr>>) -> Self {
        let (is_ours, hosts) = (vec![true; addresses.len()], vec![0; addresses.len()]);
        Self::new(launcher, Peers { addresses, is_ours, hosts })
    }
}

/// In a job on threads, no launcher is there to tell the others.
impl Drop for Job {
    fn drop(&mut self) {
        if let (Server::Threads(roll), LastFence::Ahead) = (&self.launcher.server, &self.last_fence)
        {
            roll.is_broken.store(true, Ordering::Release);
        }
    }
}
