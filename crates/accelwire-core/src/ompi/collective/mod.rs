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
//!
//! # On the wire
//!
//! Each blocking call has its own tag, from -10 for allgather to -26 for scatterv;
//! [`Kind`] has the list. `tuned` picks the algorithm from the call, the number of ranks and the number of bytes, by rules that
//! are the same from 4.1.0 to 5.0.11. [`Plan`] is the outcome for one rank: its sends, receives and reductions, as data that you
//! can test, fuzz or run on a transport of your own. Under 5.0, [`Han`] turns a barrier, bcast, reduce, allreduce, gather,
//! scatter or allgather that spans hosts into calls within each host and across them, unless each host has one rank.
//!
//! A non-blocking call takes its communicator's next tag. So do the three allreduces in which ranks agree on a context id: the highest of
//! their lowest free ids, a vote on it, and a barrier. `free` sends nothing, and an id that is used again starts its sequence numbers afresh.
//!
//! | | 4.1.0 to 4.1.5 | To 4.1.8 | From 4.1.9 | 5.0.0 to 5.0.2 | To 5.0.10 | From 5.0.11 |
//! |---|---|---|---|---|---|---|
//! | Non-blocking tags count down from | -27 | -27 | -29 | -33 | -33 | -34 |
//! | An alltoallv sends empty shares | Always | If pairwise | If pairwise | If pairwise | Never | Never |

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
