//! The errors that end a wait.

use core::convert::Infallible;

use crate::support::constructors;
use crate::support::errno::Described;

/// Why a wait or a merge did not succeed. An `index` is a fence's place in its set or slice.
///
/// `Io` is the error of a system call. A [`Set`](super::Set) makes none, and `accelwire-fence` has
/// `std::io::Error` there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<Io = Infallible> {
    /// The deadline passed. The set can be waited on again.
    #[error("timed out with {pending} pending, fence {index} first; wait again or give up")]
    #[non_exhaustive]
    TimedOut {
        /// The first fence that is pending.
        index: usize,
        /// How many are pending.
        pending: usize,
    },
    /// The work behind a fence finished with an error, or its status could not be read.
    #[error("the work behind fence {index} failed: {}; discard its result", Described(*errno))]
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
    /// The wait was for any one of no fences.
    #[error("a wait for any of no fences cannot end; give at least one")]
    Empty,
    /// A descriptor is of a kind that is always readable, such as a DRM sync object or a file.
    #[error(
        "fence {index} is no fence, but a file that is always readable; for a DRM sync object, \
         wait on one of its points with `syncobj`"
    )]
    #[non_exhaustive]
    NotAFence {
        /// The descriptor.
        index: usize,
    },
    /// A fence to merge is some other kind of descriptor.
    #[error("fence {index} is not a sync file, so it cannot be merged; wait on it separately")]
    #[non_exhaustive]
    NotSyncFile {
        /// The fence.
        index: usize,
    },
    /// A system call failed, through no fault of one fence.
    #[error(transparent)]
    #[non_exhaustive]
    Io {
        /// The cause.
        #[from]
        source: Io,
    },
}

impl<Io> Error<Io> {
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

impl Error {
    /// The same error, in the type of a caller that also makes system calls.
    pub fn with_io<Io>(self) -> Error<Io> {
        match self {
            Self::TimedOut { index, pending } => Error::TimedOut { index, pending },
            Self::Failed { index, errno } => Error::Failed { index, errno },
            Self::Abandoned { index } => Error::Abandoned { index },
            Self::BadDescriptor { index } => Error::BadDescriptor { index },
            Self::NotAFence { index } => Error::NotAFence { index },
            Self::NotSyncFile { index } => Error::NotSyncFile { index },
            Self::Empty => Error::Empty,
        }
    }
}

// An adapter finds some of these out without a `Set`.
constructors! { Error:
    timed_out => TimedOut { index: usize, pending: usize }
    failed => Failed { index: usize, errno: i32 }
    abandoned => Abandoned { index: usize }
    bad_descriptor => BadDescriptor { index: usize }
    not_a_fence => NotAFence { index: usize }
    not_sync_file => NotSyncFile { index: usize }
}
