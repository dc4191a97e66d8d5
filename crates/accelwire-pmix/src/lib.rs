//! Takes a rank's place in a job that Open MPI's `mpirun` (4.1 or 5.0) started, without `libmpi`.
//!
//! [`Job::join`] stands in for `MPI_Init`: it publishes where this rank listens and learns where
//! the others do. [`Job::finalize`] stands in for `MPI_Finalize`. The messages in between are for
//! `accelwire-socket`, or for your own event loop around the core's endpoint. `libpmix` is loaded
//! at run time, so building needs no C library.
//!
//! ```
//! use accelwire_core::ompi::endpoint::{self, Endpoint};
//! use accelwire_pmix::{Config, Error, Job};
//!
//! let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! match Job::join(&[listener.local_addr()?], Config::default()) {
//!     Ok(job) => {
//!         let endpoint = Endpoint::new(job.name(), job.size(), 0x5eed, endpoint::Config::default());
//!         // Drive it, dialing `job.addresses()[rank]`, until it has shut down. Then:
//!         job.finalize()?;
//!     }
//!     Err(error) => assert!(matches!(error, Error::NoLauncher)),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
mod interfaces;

use std::ffi::{CStr, OsString};
use std::net::SocketAddr;
use std::{env, io};

use accelwire_core::ompi::wire::modex::{Address, Release};
use accelwire_core::ompi::wire::{self, ByteOrder};
use accelwire_core::ompi::{Name, Rank};

use self::client::Client;
use self::interfaces::Reach;

/// The settings of [`Job::join`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The name or path of the PMIx library. The default is `libpmix.so.2`.
    pub library: OsString,
}

/// This process's membership of a job. A process can join only once.
///
/// If the process ends without [`finalize`](Self::finalize), `mpirun` aborts the job.
#[derive(Debug)]
pub struct Job {
    client: Client,
    name: Name,
    addresses: Vec<Vec<SocketAddr>>,
}

/// Why a job cannot be joined or left.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No PMIx launcher started this process.
    #[error("no launcher started this process (PMIX_NAMESPACE is not set); run it under mpirun")]
    NoLauncher,
    /// The launcher is not one whose jobs we know how to name.
    #[error("the job {namespace:?} was not started by the mpirun of Open MPI 4.1 or 5.0")]
    #[non_exhaustive]
    UnknownLauncher {
        /// The job's PMIx namespace.
        namespace: String,
    },
    /// The library cannot be loaded.
    #[error(
        "cannot load libpmix ({reason}); install it (libpmix2 on Debian) or set LD_LIBRARY_PATH"
    )]
    #[non_exhaustive]
    NoLibrary {
        /// What the loader said.
        reason: String,
    },
    /// This process has joined before.
    #[error("this process has already joined its job")]
    AlreadyJoined,
    /// A PMIx call failed.
    #[error(
        "{call} failed with {text} ({status}); check that mpirun and its other ranks still run"
    )]
    #[non_exhaustive]
    Call {
        /// The function.
        call: &'static str,
        /// What it returned.
        status: i32,
        /// The library's name for that.
        text: String,
    },
    /// The host's interfaces cannot be listed.
    #[error("cannot list this host's network interfaces")]
    #[non_exhaustive]
    Interfaces {
        /// Why not.
        source: io::Error,
    },
    /// No listener is on an interface that the other ranks can reach.
    #[error("this rank listens on no address that the others can reach; bind 0.0.0.0 or [::]")]
    NoUsableAddress,
    /// A rank published no TCP address.
    #[error(
        "rank {rank} published no {key}; use Open MPI 4.1 or 5.0 with --mca pml ob1 --mca btl tcp,self"
    )]
    #[non_exhaustive]
    NoPeerAddress {
        /// The rank.
        rank: Rank,
        /// The PMIx key that is missing.
        key: String,
    },
    /// A rank's addresses cannot be decoded.
    #[error("cannot read the addresses of rank {rank}")]
    #[non_exhaustive]
    BadPeerAddress {
        /// The rank.
        rank: Rank,
        /// Why not.
        source: wire::Error,
    },
}

impl Default for Config {
    fn default() -> Self {
        Self { library: "libpmix.so.2".into() }
    }
}

impl Job {
    /// Joins the job, and returns once every rank has reached `MPI_Init`.
    ///
    /// `listening` has the local address of each of this rank's listeners. `0.0.0.0` and `[::]`
    /// stand for every usable address of that family. Loopback is published only in a job on one
    /// host. IPv6 is published only if no IPv4 address is, or `btl_tcp_disable_family` is 4,
    /// because a build of Open MPI without IPv6 prints an error for each such address.
    pub fn join(listening: &[SocketAddr], config: Config) -> Result<Self, Error> {
        let namespace = env::var("PMIX_NAMESPACE").map_err(|_| Error::NoLauncher)?;
        let known = Release::of_namespace(&namespace);
        let (release, job) = known.ok_or(Error::UnknownLauncher { namespace })?;
        let client = Client::connect(&config.library)?;
        let size = client.job_number(c"pmix.job.size")?;
        let reach = Reach {
            one_host: client.job_number(c"pmix.local.size")? == size,
            ipv4: !env::var("OMPI_MCA_btl_tcp_disable_family").is_ok_and(|family| family == "4"),
        };
        let local = interfaces::list().map_err(|source| Error::Interfaces { source })?;
        let ours = interfaces::to_publish(listening, &local, reach);
        if ours.is_empty() {
            return Err(Error::NoUsableAddress);
        }
        log::debug!("rank {} publishes {ours:?}", client.rank());

        let (key, fences) = startup(release);
        let mut value = Vec::new();
        ours.iter().for_each(|address| address.encode(release, ByteOrder::NATIVE, &mut value));
        client.put(key, &value)?;
        // The other ranks check that they chose the same messaging layer as rank 0.
        client.put(c"pml.base.2.0", b"ob1\0")?;
        client.commit()?;
        fences.iter().try_for_each(|&collect| client.fence(collect))?;

        let addresses_of = |rank| {
            let missing = || Error::NoPeerAddress { rank, key: key.to_string_lossy().into() };
            let value = client.bytes(rank, key).ok_or_else(missing)?;
            let theirs = Address::decode_all(&value, release, ByteOrder::NATIVE);
            let theirs = theirs.map_err(|source| Error::BadPeerAddress { rank, source })?;
            Ok(interfaces::dialing_order(&theirs, &ours))
        };
        let addresses = (0..size).map(Rank).map(addresses_of).collect::<Result<_, Error>>()?;
        Ok(Self { name: Name { job, rank: client.rank() }, client, addresses })
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.name
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.addresses.len() as u32
    }

    /// Where each rank listens, in the order in which to try its addresses.
    pub fn addresses(&self) -> &[Vec<SocketAddr>] {
        &self.addresses
    }

    /// Leaves the job, once every rank has reached `MPI_Finalize`. Nothing serves this rank's
    /// sockets meanwhile, so finish its messages and close its endpoint first.
    pub fn finalize(self) -> Result<(), Error> {
        self.client.fence(false)?;
        self.client.finalize()
    }
}

/// The key of the addresses, and whether each of `MPI_Init`'s fences collects data. All ranks must
/// agree on those exactly.
fn startup(release: Release) -> (&'static CStr, &'static [bool]) {
    match release {
        Release::V4_1 => (c"btl.tcp.4.1", &[true, false]),
        _ => (c"btl.tcp.5.0", &[true, false, true, false]),
    }
}
