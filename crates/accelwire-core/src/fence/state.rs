//! The state of one fence, and the errors that end a wait.

/// Where one fence stands. Every state but `Pending` is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The work has not finished.
    Pending,
    /// The work succeeded, or there was no fence.
    Signalled,
    /// The work finished with an error.
    #[non_exhaustive]
    Failed {
        /// The error's positive number. `POLLERR` has none of its own, and is given as `EIO`.
        errno: i32,
    },
    /// The producer went away without signalling.
    Abandoned,
    /// The number is no open descriptor.
    BadDescriptor,
    /// The descriptor is of a kind that is always readable, so it says nothing about any work.
    NotAFence,
}

impl State {
    /// The state of a sync file whose members have these `status` fields: 0 for pending, 1 for
    /// signalled, or a negative errno.
    ///
    /// It is pending while any member is, even if another has failed, for the buffer is still in
    /// use. After that, the first error counts.
    pub fn from_statuses(statuses: impl IntoIterator<Item = i32>) -> Self {
        let mut state = Self::Signalled;
        for status in statuses {
            if status == 0 {
                return Self::Pending;
            }
            if status < 0 && state == Self::Signalled {
                state = Self::Failed { errno: status.saturating_neg() };
            }
        }
        state
    }

    #[inline]
    pub(super) fn error(self, index: usize) -> Option<Error> {
        match self {
            Self::Pending | Self::Signalled => None,
            Self::Failed { errno } => Some(Error::Failed { index, errno }),
            Self::Abandoned => Some(Error::Abandoned { index }),
            Self::BadDescriptor => Some(Error::BadDescriptor { index }),
            Self::NotAFence => Some(Error::NotAFence { index }),
        }
    }
}

/// Why a wait did not succeed. An `index` is a fence's place in its set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The deadline passed. The set can be waited on again.
    #[error("timed out with {pending} pending, fence {index} first; wait again or give up")]
    #[non_exhaustive]
    TimedOut {
        /// The first fence that is pending.
        index: usize,
        /// How many are pending.
        pending: usize,
    },
    /// The work behind a fence finished with an error.
    #[error("the work behind fence {index} failed with errno {errno}; discard its result")]
    #[non_exhaustive]
    Failed {
        /// The fence.
        index: usize,
        /// The error's positive number.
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
         wait on one of its points"
    )]
    #[non_exhaustive]
    NotAFence {
        /// The descriptor.
        index: usize,
    },
}
