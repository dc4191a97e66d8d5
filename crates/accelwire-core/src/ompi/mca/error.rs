//! What we refuse, and what the user can do about it.

use alloc::boxed::Box;
use alloc::string::String;

use super::Param;
use crate::ompi::Rank;

/// Why our rank cannot take part in a job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter asks for something that we cannot do.
    #[error("cannot obey {param}: {reason}; {remedy}")]
    #[non_exhaustive]
    Refused {
        /// The parameter.
        param: Box<Param>,
        /// What stands in the way.
        reason: &'static str,
        /// What makes the job work, such as a flag for `mpirun`.
        remedy: String,
    },
    /// The job is of a release whose start-up and collectives we do not know.
    #[error("this is a job of Open MPI {version:?}; use Open MPI 4.1 or 5.0")]
    #[non_exhaustive]
    UnknownRelease {
        /// The release, from `OMPI_VERSION` or `ompi_info`.
        version: String,
    },
    /// The job's Open MPI puts its handshake and headers in another form.
    #[error("this Open MPI was built with --enable-heterogeneous; use one that was not")]
    HeterogeneousBuild,
    /// The real ranks have chosen another messaging layer, as they do on some networks by default.
    #[error("rank {rank} chose the pml {name:?}, and we speak only ob1; {remedy}")]
    #[non_exhaustive]
    OtherPml {
        /// The rank.
        rank: Rank,
        /// Its choice, such as `ucx`.
        name: String,
        /// What makes the job work.
        remedy: String,
    },
    /// The real ranks of this host use `smcuda`, which needs every rank of the host to take part.
    #[error(
        "rank {rank} would wait for us in the transport smcuda; {remedy}, \
         which gives up CUDA's direct transfers within a host"
    )]
    #[non_exhaustive]
    CudaTransport {
        /// One of them.
        rank: Rank,
        /// What makes the job work.
        remedy: String,
    },
}

impl Error {
    pub(super) fn with_remedy(param: &Param, reason: &'static str, remedy: String) -> Self {
        Self::Refused { param: Box::new(param.clone()), reason, remedy }
    }
}
