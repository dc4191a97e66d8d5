//! What can go wrong in joining or leaving a job.

use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::ompi::{Rank, mca, wire};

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
    #[error(
        "this rank listens on no address that the others can reach; bring up a network, and bind 0.0.0.0 or [::]"
    )]
    NoUsableAddress,
    /// A rank published no TCP address.
    #[error(
        "rank {rank} published no TCP address ({key}); give mpirun --mca pml ob1, \
         and --mca btl_tcp_if_include lo if the host has only loopback"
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
    /// The job's release or one of its MCA parameters rules our rank out.
    #[error(transparent)]
    #[non_exhaustive]
    Refused {
        /// Which, and what makes the job work.
        source: mca::Error,
    },
    /// The real ranks have chosen another messaging layer, as they do on some networks by default.
    #[error("rank {rank} chose the pml {name:?}, and we speak only ob1; give mpirun --mca pml ob1")]
    #[non_exhaustive]
    OtherPml {
        /// The rank.
        rank: Rank,
        /// Its choice, such as `ucx`.
        name: String,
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
    /// [`Config::timeout`](crate::Config::timeout) has passed.
    #[error(
        "waited {waited:?} for the job's other ranks to reach {call}; check that each calls it"
    )]
    #[non_exhaustive]
    TimedOut {
        /// `MPI_Init` or `MPI_Finalize`.
        call: &'static str,
        /// For how long.
        waited: Duration,
    },
}

impl Error {
    pub(crate) fn refused(source: mca::Error) -> Self {
        Self::Refused { source }
    }
}
