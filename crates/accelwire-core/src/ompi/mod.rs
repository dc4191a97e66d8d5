//! Open MPI's point-to-point messages over TCP.

mod ids;
#[cfg(feature = "ompi-observer")]
pub mod observer;
pub mod wire;

pub use ids::{Context, Name, Rank, Tag};
