//! Constructors for testing the code that takes a wait's result.

use super::{Completion, Error, State};
use crate::support::constructors;

constructors!(Completion { index: usize, result: Result<(), Error> });

constructors! { State:
    failed => Failed { errno: i32 }
}
