//! What can go wrong in joining or leaving a job.

use std::error::Error as _;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use accelwire_core::ompi::{Rank, collective, mca, wire};

/// Why a job cannot be joined or left. `Debug` gives the sentence too, since `main` prints that.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This process is one of several tasks, whose launcher offers no PMIx.
    #[error(
        "this process is one of several tasks, but their launcher offers no PMIx; \
         give srun --mpi=pmix, or use Open MPI's mpirun"
    )]
    NoLauncher,
    /// The launcher is not one whose jobs we know how to name.
    #[error(
        "the job {namespace:?} was started neither by the mpirun of Open MPI 4.1 or 5.0 nor by srun"
    )]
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
    /// Loading the library would change the environment while other threads may read it.
    #[error(
        "loading libpmix would set {entry:?}, which could crash another thread; \
         put that into this rank's environment"
    )]
    #[non_exhaustive]
    SetsVariable {
        /// The variable, as `NAME=VALUE`.
        entry: String,
    },
    /// The job has a real rank, and we cannot learn its installation's settings.
    #[error(
        "rank {rank} is Open MPI's, whose settings we must learn from {program:?}, but {reason}; \
         put the job's own ompi_info on PATH"
    )]
    #[non_exhaustive]
    NoOmpiInfo {
        /// The real rank.
        rank: Rank,
        /// The program that was run.
        program: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// This process has joined before.
    #[error("this process has already joined its job")]
    AlreadyJoined,
    /// A PMIx call failed.
    #[error(
        "{call} failed with {text} ({status}); check that the launcher and its other ranks still run"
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
    #[error(
        "this rank listens on no address that the others can reach; bring up a network, and bind 0.0.0.0 or [::]"
    )]
    NoUsableAddress,
    /// A rank published no TCP address.
    #[error(
        "rank {rank} published no TCP address ({key}); if its host has only loopback, {remedy}"
    )]
    #[non_exhaustive]
    NoPeerAddress {
        /// The rank.
        rank: Rank,
        /// The PMIx key that is missing.
        key: String,
        /// The setting that lets it use loopback.
        remedy: String,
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
    /// The job's release, one of its MCA parameters or a choice of its real ranks rules our rank out.
    #[error(transparent)]
    #[non_exhaustive]
    Refused {
        /// Which, and what makes the job work.
        source: mca::Error,
    },
    /// The [`LocalTransport`](crate::LocalTransport) has failed.
    #[error("cannot attach to the other ranks of this host")]
    #[non_exhaustive]
    Attach {
        /// Why not.
        source: io::Error,
    },
    /// None of the job's ports can be bound.
    #[error(
        "cannot listen on any port from {} to {}; \
         btl_tcp_port_min_{family} and btl_tcp_port_range_{family} must give each rank of a host one",
        ports.start(),
        ports.end(),
        family = if ip.is_ipv4() { "v4" } else { "v6" }
    )]
    #[non_exhaustive]
    NoFreePort {
        /// The address.
        ip: IpAddr,
        /// The ports.
        ports: RangeInclusive<u16>,
        /// Why the last one that was tried failed.
        source: io::Error,
    },
    /// In a job [in one process](crate::Job::in_process), a rank was dropped.
    #[error("another rank of the job has ended without finalizing")]
    RankLeft,
    /// [`Config::timeout`](crate::Config::timeout) has passed.
    #[error(
        "waited {waited:?} for the job's other ranks to reach {call}; check that each calls it{}",
        newer_release.map_or(String::new(), |it| format!("; Open MPI {it} is newer than any that we know"))
    )]
    #[non_exhaustive]
    TimedOut {
        /// `MPI_Init` or `MPI_Finalize`.
        call: &'static str,
        /// For how long.
        waited: Duration,
        /// The job's release, if it may start or end in a way that we do not know.
        newer_release: Option<collective::Release>,
    },
}

impl Error {
    pub(crate) fn refused(source: mca::Error) -> Self {
        Self::Refused { source }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.source().map_or(Ok(()), |source| write!(f, ": {source}"))
    }
}
