//! The state of one fence.

use super::Error;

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
