//! MPI's collectives, run exactly as Open MPI 4.1 and 5.0 run them.
//!
//! To run one, see [`Endpoint::collective`](super::endpoint::Endpoint::collective).
//!
//! On the wire a collective is only messages with negative tags. To take part beside real ranks we
//! must pick the algorithm that they pick, and combine values in their order. A [`Plan`] is that
//! choice for one call and one rank, as plain data:
//!
//! ```
//! use accelwire_core::ompi::Rank;
//! use accelwire_core::ompi::collective::{Action, Call, Caller, Config, Op, Plan};
//!
//! // Rank 2 of 4 sums one `f64`.
//! let caller = Caller::new(Rank(2), 4, 1, size_of::<f64>());
//! let plan = Plan::new(Call::Allreduce { op: Op::Sum }, caller, &Config::default())?;
//! let destinations = plan.actions().iter().filter_map(|action| match action {
//!     Action::Send { peer, .. } => Some(peer.0),
//!     _ => None,
//! });
//! assert!(destinations.eq([3, 0]));
//! # Ok::<(), accelwire_core::ompi::collective::Error>(())
//! ```

mod buffer;
mod call;
mod config;
mod error;
mod op;
mod plan;
mod structs;
mod values;

pub use num_complex::Complex;

pub use self::buffer::{Buffer, Strided};
pub use self::call::{Call, Form, Kind};
pub use self::config::{Component, Config, Release};
pub use self::error::Error;
pub use self::op::{Combiner, Op, UserOp};
pub use self::plan::{Action, Area, Caller, Han, Layer, Plan, Region};
pub use self::structs::Located;
pub use self::values::Values;
pub use crate::element;
pub use crate::support::{Element, Plain, Verbatim};
