//! What the [listing](super::client::Call::read_health) of a node says: whether it is fit for a job
//! ([`faults`]), how its tiles are joined ([`connections`]), and what has changed ([`Monitor`]).
//!
//! ```
//! use accelwire_core::iaf::client::Call;
//! use accelwire_core::iaf::device::{PortFault, Topology};
//! use accelwire_core::iaf::{health, wire::FabricId};
//!
//! let mut fabric = Topology::mesh(2);
//! let port = FabricId(0x10001).subdevice(0).port(3);
//! fabric.port_mut(port).unwrap().fault = Some(PortFault::Degraded);
//! # let mut pair = accelwire_testkit::iaf::Pair::new(fabric);
//! # let job = pair.client.submit(Call::read_health(None));
//! # let listing = job.result(pair.next_event().unwrap())?;
//!
//! let faults = health::faults(&listing, Some(32));
//! assert_eq!(faults[0].to_string(), "port 0x10001.0.3 is degraded (speed)");
//! # Ok::<(), accelwire_core::iaf::client::Error>(())
//! ```

mod check;
mod condition;
mod connections;
mod monitor;
#[cfg(feature = "test-util")]
mod test_util;

pub use check::{Fault, faults};
pub use condition::PortCondition;
pub use connections::{Connection, connections};
pub use monitor::{Change, Monitor};
