//! Why a job failed.

use crate::iaf::wire::{self, Refusal};
use crate::netlink::client as netlink;
use crate::netlink::wire::errno;

/// Why a job, or its part for one subdevice or port, failed. The client stays usable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel has no `iaf_ze` family.
    #[error(
        "no Xe Link driver (netlink family iaf_ze): it is not loaded, or this is a container \
         without the host's network namespace"
    )]
    NoDriver,
    /// The kernel answered `EPERM`.
    #[error("changing the fabric needs the CAP_NET_ADMIN capability on the host")]
    PermissionDenied,
    /// The kernel answered `EOPNOTSUPP`.
    #[error("this version of the driver lacks the command")]
    Unsupported,
    /// The subdevice exists, but its firmware is not running or its ports have no status yet.
    #[error("the subdevice is not ready, as its firmware has not started; try again later")]
    NotReady,
    /// The driver answered with a result code.
    #[error(transparent)]
    #[non_exhaustive]
    Refused {
        /// Its result code.
        #[from]
        refusal: Refusal,
    },
    /// No routing sweep succeeded within [`Config::sweep_timeout`](super::Config::sweep_timeout).
    /// The changes that came before it stand.
    #[error("no routing sweep succeeded in time; see the kernel log")]
    SweepTimedOut,
    /// The driver claims more than [`Config::max_subdevices`](super::Config::max_subdevices).
    #[error("the driver lists too many subdevices; raise max_subdevices if they are real")]
    TooManySubdevices,
    /// The reply does not answer the request.
    #[error("the driver's reply is malformed: {error}")]
    #[non_exhaustive]
    Malformed {
        /// What was wrong with it.
        error: wire::Error,
    },
    /// The request failed below the driver.
    #[error(transparent)]
    #[non_exhaustive]
    Netlink {
        /// What was wrong with it.
        error: netlink::Error,
    },
}

impl Error {
    /// Whether the same job could succeed later, with nothing changed by the caller.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::NotReady | Self::SweepTimedOut => true,
            Self::Refused { refusal } => refusal.is_retryable(),
            Self::Netlink { error } => error.is_retryable(),
            _ => false,
        }
    }

    /// Whether this concerns only the device or port asked about, so that others are worth asking.
    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::NotReady | Self::Refused { .. })
    }
}

impl From<netlink::Error> for Error {
    fn from(error: netlink::Error) -> Self {
        match error {
            netlink::Error::NoFamily => Self::NoDriver,
            netlink::Error::Refused { errno: errno::EPERM, .. } => Self::PermissionDenied,
            netlink::Error::Refused { errno: errno::EOPNOTSUPP, .. } => Self::Unsupported,
            other => Self::Netlink { error: other },
        }
    }
}
