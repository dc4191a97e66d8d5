//! The state of a set of fences, for an event loop of your own.
//!
//! A fence is a descriptor that becomes readable, once and for good, when some work has finished.
//! Finished is not the same as succeeded, so a [`Set`] takes each fence's [`Readiness`], says what
//! more it [`Need`]s to know, and gives the results that `accelwire-fence` gives.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::fence::{Error, Need, Readiness, Set};
//! use core::task::Poll;
//!
//! let deadline = Some(Time(16_000_000));
//! let mut set = Set::new(3);
//! set.no_fence(0);
//! assert_eq!(set.any(Time(0), deadline), Poll::Ready(Ok(0)));
//! assert_eq!(set.all(Time(0), deadline), Poll::Pending);
//!
//! // epoll reports fence 2. It is a sync file, and one of its two members failed with EIO.
//! assert_eq!(set.ready(2, Readiness::READABLE), Need::Status);
//! set.status(2, [1, -5]);
//! let result = set.all(Time(900), deadline);
//! assert!(matches!(result, Poll::Ready(Err(Error::Failed { index: 2, errno: 5, .. }))));
//! ```

mod error;
mod readiness;
mod set;
mod state;
#[cfg(feature = "test-util")]
mod test_util;

pub use error::Error;
pub use readiness::Readiness;
pub use set::{Completion, Need, Set, Stats};
pub use state::State;
