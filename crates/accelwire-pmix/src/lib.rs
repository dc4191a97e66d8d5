//! Takes a rank's place in a job that Open MPI's `mpirun` (4.1 or 5.0) started, without `libmpi`.
//!
//! [`Job::listen_and_join`] stands in for `MPI_Init`: it reads the job's MCA parameters, publishes
//! where this rank listens and learns where the others do. [`Job::finalize`] stands in for
//! `MPI_Finalize`. The messages in between are for your own event loop around the core's endpoint.
//! For a blocking or a tokio endpoint, the `accelwire` crate does all of this in one call.
//! `libpmix` is loaded at run time, so building needs no C library.
//!
//! ```
//! use accelwire_core::ompi::endpoint::{self, Endpoint};
//! use accelwire_pmix::{Config, Error, Job};
//!
//! match Job::listen_and_join(Config::default()) {
//!     Ok((job, listener)) => {
//!         let mut config = endpoint::Config::default();
//!         job.configure(&mut config);
//!         let endpoint = Endpoint::new(job.name(), job.size(), 0x5eed, config);
//!         // Drive it, accepting on `listener` and dialing `job.addresses()[rank]`, until it has
//!         // shut down. Then:
//!         job.finalize()?;
//!     }
//!     Err(error) => assert!(matches!(error, Error::NoLauncher)),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod client;
mod error;
mod host;
mod launcher;
mod library;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::ompi::mca::Site;
use accelwire_core::ompi::{Name, endpoint};

pub use self::error::Error;
use self::launcher::Launcher;

/// The settings for joining a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The PMIx library: one of its own file names, such as `libpmix.so`, or a path to a file whose
    /// `SONAME` is `libpmix.so.2`. Anything else is refused before it is loaded. The default,
    /// `libpmix.so.2`, means the launcher's own, and failing that the one that the loader finds.
    ///
    /// That check stops a mistake, not a forgery. Trust this value as you do `LD_LIBRARY_PATH`.
    pub library: OsString,
    /// How long to wait for the other ranks to reach `MPI_Init`, and later `MPI_Finalize`. The
    /// default is for ever, as in Open MPI. A long wait is logged.
    pub timeout: Option<Duration>,
}

/// This process's membership of a job. A process can join only once.
///
/// If the process ends without [`finalize`](Self::finalize), `mpirun` aborts the job.
#[derive(Debug)]
pub struct Job {
    launcher: Launcher,
    addresses: Vec<Vec<SocketAddr>>,
    /// For each rank, a number for its host, if that matters.
    hosts: Vec<u32>,
}

impl Default for Config {
    fn default() -> Self {
        Self { library: library::SONAME.into(), timeout: None }
    }
}

impl Job {
    /// Listens on a port that the job's parameters allow, and [joins](Self::join) the job.
    #[doc(alias = "MPI_Init")]
    pub fn listen_and_join(config: Config) -> Result<(Self, TcpListener), Error> {
        let launcher = Launcher::connect(config)?;
        let has_ipv4 = launcher.usable_addresses.iter().any(|address| address.socket.is_ipv4());
        let ip = if has_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let (listener, address) = listen(ip, launcher.site.ports(ip))?;
        Ok((Self::exchange_addresses(launcher, &[address])?, listener))
    }

    /// Joins the job with listeners of your own, and returns once every rank has reached `MPI_Init`.
    ///
    /// `listening` has the local address of each of this rank's listeners. `0.0.0.0` and `[::]`
    /// stand for every address of that family that the job's parameters allow. Loopback is
    /// published only in a job on one host. IPv6 is published only if no IPv4 address is, because a
    /// build of Open MPI without IPv6 prints an error for each such address.
    pub fn join(listening: &[SocketAddr], config: Config) -> Result<Self, Error> {
        let launcher = Launcher::connect(config)?;
        for address in listening {
            let ports = launcher.site.ports(address.ip());
            if !ports.contains(&address.port()) {
                log::warn!(
                    "{address} is outside the job's ports {ports:?}; a firewall may block it"
                );
            }
        }
        Self::exchange_addresses(launcher, listening)
    }

    /// Makes an endpoint's settings fit the job: its size limits, and how it runs collectives.
    pub fn configure(&self, config: &mut endpoint::Config) {
        self.site().configure(config, &self.hosts);
    }

    /// The job's MCA parameters, and what they ask of us. With an endpoint of your own making, make
    /// its [`preconnections`](Site::preconnections) before anything else.
    pub fn site(&self) -> &Site {
        &self.launcher.site
    }

    /// This rank's name.
    pub fn name(&self) -> Name {
        self.launcher.name
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.launcher.size
    }

    /// Where each rank listens, in the order in which to try its addresses.
    pub fn addresses(&self) -> &[Vec<SocketAddr>] {
        &self.addresses
    }

    /// Leaves the job, once every rank has reached `MPI_Finalize`. Nothing serves this rank's
    /// sockets meanwhile, so finish its messages and close its endpoint first.
    #[doc(alias = "MPI_Finalize")]
    pub fn finalize(self) -> Result<(), Error> {
        self.launcher.finalize()
    }

    fn exchange_addresses(launcher: Launcher, listening: &[SocketAddr]) -> Result<Self, Error> {
        let addresses = launcher.exchange_addresses(listening)?;
        Ok(Self { hosts: launcher.hosts()?, launcher, addresses })
    }
}

/// Listens on the first of `ports` that is free.
fn listen(ip: IpAddr, ports: RangeInclusive<u16>) -> Result<(TcpListener, SocketAddr), Error> {
    let mut source = ErrorKind::AddrInUse.into();
    for port in ports.clone() {
        match TcpListener::bind((ip, port)).and_then(|socket| Ok((socket.local_addr()?, socket))) {
            Ok((address, listener)) => return Ok((listener, address)),
            Err(error) => source = error,
        }
        if !matches!(source.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) {
            break;
        }
    }
    Err(Error::NoFreePort { ip, ports, source })
}
