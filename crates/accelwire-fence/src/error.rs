//! Why a wait did not succeed.

use std::io;

use accelwire_core::fence;

/// Why a wait or a merge did not succeed. An `index` is a fence's place in the slice given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The timeout passed. The fences can be waited on again.
    #[error("timed out with {pending} pending, fence {index} first; wait again or give up")]
    #[non_exhaustive]
    TimedOut {
        /// The first fence that is pending.
        index: usize,
        /// How many are pending.
        pending: usize,
    },
    /// The work behind a fence finished with an error, or its status could not be read.
    #[error(
        "the work behind fence {index} failed: {}; discard its result",
        io::Error::from_raw_os_error(*errno)
    )]
    #[non_exhaustive]
    Failed {
        /// The fence.
        index: usize,
        /// The error's positive number. `POLLERR` has none of its own, and is given as `EIO`.
        errno: i32,
    },
    /// A fence's producer went away without signalling.
    #[error("the producer of fence {index} went away without signalling; discard its result")]
    #[non_exhaustive]
    Abandoned {
        /// The fence.
        index: usize,
    },
    /// A fence is no open descriptor.
    #[error("fence {index} is not an open descriptor; keep it open until the wait ends")]
    #[non_exhaustive]
    BadDescriptor {
        /// The fence.
        index: usize,
    },
    /// A fence to merge is some other kind of descriptor.
    #[error("fence {index} is not a sync file, so it cannot be merged; wait on it separately")]
    #[non_exhaustive]
    NotSyncFile {
        /// The fence.
        index: usize,
    },
    /// A descriptor is of a kind that is always readable, such as a DRM sync object or a file.
    #[error(
        "fence {index} is no fence, but a file that is always readable; for a DRM sync object, \
         wait on one of its points with accelwire_fence::syncobj"
    )]
    #[non_exhaustive]
    NotAFence {
        /// The descriptor.
        index: usize,
    },
    /// The wait was for any one of no fences.
    #[error("a wait for any of no fences cannot end; give at least one")]
    Empty,
    /// A system call failed, through no fault of one fence.
    #[error(transparent)]
    #[non_exhaustive]
    Io {
        /// The cause.
        #[from]
        source: io::Error,
    },
}

impl Error {
    /// The fence that the error names, if it names one.
    pub fn index(&self) -> Option<usize> {
        match *self {
            Self::TimedOut { index, .. }
            | Self::Failed { index, .. }
            | Self::Abandoned { index }
            | Self::BadDescriptor { index }
            | Self::NotAFence { index }
            | Self::NotSyncFile { index } => Some(index),
            Self::Empty | Self::Io { .. } => None,
        }
    }
}

impl From<fence::Error> for Error {
    fn from(error: fence::Error) -> Self {
        match error {
            fence::Error::TimedOut { index, pending, .. } => Self::TimedOut { index, pending },
            fence::Error::Failed { index, errno, .. } => Self::Failed { index, errno },
            fence::Error::Abandoned { index, .. } => Self::Abandoned { index },
            fence::Error::BadDescriptor { index, .. } => Self::BadDescriptor { index },
            fence::Error::NotAFence { index, .. } => Self::NotAFence { index },
            fence::Error::Empty => Self::Empty,
            other => Self::Io { source: io::Error::other(other) },
        }
    }
}
