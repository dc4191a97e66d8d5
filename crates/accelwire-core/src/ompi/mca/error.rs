//! What we refuse, and what the user can do about it.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

use super::{Origin, Param};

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
    #[error("this is a job of Open MPI {version:?}; use the mpirun of Open MPI 4.1 or 5.0")]
    #[non_exhaustive]
    UnknownRelease {
        /// The release, from `OMPI_VERSION` or `ompi_info`.
        version: String,
    },
    /// The job's Open MPI puts its handshake and headers in another form.
    #[error("this Open MPI was built with --enable-heterogeneous; use one that was not")]
    HeterogeneousBuild,
}

impl Error {
    /// A refusal of `param`, which would work if it were `value`.
    pub(super) fn refused(param: &Param, reason: &'static str, value: &str) -> Self {
        let name = param.name.escape_debug();
        let remedy = match param.origin {
            Origin::File { is_override: true, .. } => format!("set it to {value} in that file"),
            _ => format!("give mpirun --mca {name} {value}"),
        };
        Self::with_remedy(param, reason, remedy)
    }

    pub(super) fn with_remedy(param: &Param, reason: &'static str, remedy: String) -> Self {
        Self::Refused { param: Box::new(param.clone()), reason, remedy }
    }
}
