//! Constructors for testing the code that takes a wait's result.

use super::{Completion, Error, State};

impl Completion {
    /// With each field as given.
    pub fn new(index: usize, result: Result<(), Error>) -> Self {
        Self { index, result }
    }
}

impl State {
    /// A [`State::Failed`].
    pub fn failed(errno: i32) -> Self {
        Self::Failed { errno }
    }
}

impl Error {
    /// An [`Error::TimedOut`].
    pub fn timed_out(index: usize, pending: usize) -> Self {
        Self::TimedOut { index, pending }
    }

    /// An [`Error::Failed`].
    pub fn failed(index: usize, errno: i32) -> Self {
        Self::Failed { index, errno }
    }

    /// An [`Error::Abandoned`].
    pub fn abandoned(index: usize) -> Self {
        Self::Abandoned { index }
    }

    /// An [`Error::BadDescriptor`].
    pub fn bad_descriptor(index: usize) -> Self {
        Self::BadDescriptor { index }
    }

    /// An [`Error::NotAFence`].
    pub fn not_a_fence(index: usize) -> Self {
        Self::NotAFence { index }
    }
}
