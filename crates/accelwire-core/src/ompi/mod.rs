//! Open MPI's messages over TCP and shared memory, as 4.1 and 5.0 send them and as 2005 did.
//!
//! This is not a full MPI: there are no one-sided operations, files or spawning.
//!
//! | Module | Is |
//! |---|---|
//! | [`endpoint`] | A whole rank, for your event loop to drive. Start here |
//! | [`collective`] | What its collectives send and combine, as data |
//! | [`reassembly`] | Its receive path, for use with your own memory and matcher |
//! | [`matching`] | Its matcher, for use with your own transport |
//! | [`wire`] | The byte formats |
//!
//! ```
//! use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};
//!
//! assert!(Pattern::ANY.fits(Envelope::new(Rank(3), Tag(7))));
//! // MPI's own traffic has negative tags, which the wildcard leaves alone.
//! assert!(!Pattern::ANY.fits(Envelope::new(Rank(3), Tag(-16))));
//! ```

pub mod collective;
mod communicator;
mod dialect;
pub mod endpoint;
mod envelope;
mod handles;
mod ids;
pub mod matching;
pub mod mca;
#[cfg(feature = "ompi-observer")]
pub mod observer;
pub mod reassembly;
pub mod wire;

pub use crate::SendBuf;
pub use communicator::{Communicator, Grid, GridError, Group};
pub use dialect::Dialect;
pub use endpoint::RecvBuf;
pub use envelope::{Envelope, Pattern};
pub use ids::{Context, Name, Rank, Tag};
