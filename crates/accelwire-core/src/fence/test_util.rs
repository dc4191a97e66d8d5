//! Constructors for testing the code that takes a wait's result.

use super::{Completion, Error, State};
use crate::support::constructors;

constructors!(Completion { index: usize, result: Result<(), Error> });

constructors! { State:
    failed => Failed { errno: i32 }
}

constructors! { Error:
    timed_out => TimedOut { index: usize, pending: usize }
    failed => Failed { index: usize, errno: i32 }
    abandoned => Abandoned { index: usize }
    bad_descriptor => BadDescriptor { index: usize }
    not_a_fence => NotAFence { index: usize }
}
