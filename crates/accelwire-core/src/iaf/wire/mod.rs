//! The twenty commands of `iaf_ze`, and their replies.
//!
//! A reply's unknown attributes are skipped and its unknown enum values kept. A field that is
//! missing, has the wrong width or contradicts the request is an [`Error`].
//!
//! ```
//! use accelwire_core::iaf::wire::{FabricId, Refusal, Reply, Request};
//! use accelwire_core::netlink::wire::Attributes;
//!
//! let request = Request::DeviceProperties(FabricId(0x10000));
//! let mut bytes = Vec::new();
//! request.encode(&mut bytes);
//! assert_eq!(Request::decode(request.command(), Attributes::new(&bytes))?, request);
//!
//! bytes.clear();
//! Reply::Refused(Refusal::Again).encode(&mut bytes)?;
//! let reply = Reply::decode(&request, Attributes::new(&bytes))?;
//! assert!(matches!(reply, Reply::Refused(refusal) if refusal.is_retryable()));
//! # Ok::<(), accelwire_core::iaf::wire::Error>(())
//! ```
//!
//! # On the wire
//!
//! A request has generic version 1, its addressing attributes (4 fabric id, 5 subdevice, 25 port,
//! which may repeat), and attribute 1 set to 0. Command 20 has one nest, 24, for each port instead.
//! A reply has its data, then attribute 3 with the result code, then attribute 1 set to 1.
//! Attribute 2 is a context that the driver only echoes; we match by sequence number and leave it
//! out. Each struct here names the attribute number of each of its fields.
//!
//! There are two kinds of failure. The kernel's are netlink errors: `NoDriver`, `PermissionDenied`,
//! `Unsupported`. The driver's are ordinary replies with a result code, one `Refusal` each, of
//! which `Again`, `Mailbox` and `NoMemory` are retryable.
//!
//! | Value | Translation |
//! |---|---|
//! | Width | Bits 1, 2, 4 and 8 are 1, 2, **3** and 4 lanes, and the highest wins. The maximum is from the enabled widths. The current one is the downgraded width of that direction, or else the active width |
//! | Bit rate | Bits per second on one lane, the same in both directions. 0 is unknown |
//! | Health | Off, failed, degraded or healthy. `PortStatus::causes` condenses the flags as Level Zero does |
//! | Counters | Cumulative bytes, clamped at 2^64 - 1, with the firmware's clock, whose rate is not published |

#[macro_use]
mod record;

mod address;
mod device;
pub(crate) mod numbers;
mod properties;
mod refusal;
mod reply;
mod request;
mod status;

pub use address::{FabricId, PortId, PortSet, Ports, SubdeviceId};
pub use device::{
    Device, DeviceProperties, Generation, PortSummary, Product, SubdeviceProperties, TrapCounts,
};
pub use properties::{
    LinkMode, LogicalState, ManagerState, PhysicalState, PortProperties, PortType, Speed,
};
pub use refusal::Refusal;
pub use reply::Reply;
pub(crate) use request::Addressing;
pub use request::Request;
pub use status::{Cause, Counters, Health, PortCounters, PortState, PortStatus};

use crate::netlink;

/// The family's name.
pub const FAMILY: &str = "iaf_ze";
/// The version in the generic header of every request.
pub const VERSION: u8 = 1;

/// Why attributes are not the request or reply that they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An attribute is missing or cannot be read.
    #[error(transparent)]
    Netlink(#[from] netlink::wire::Error),
    /// An attribute contradicts the request, or the rest of its message.
    #[error("attribute {attribute} does not match the request")]
    #[non_exhaustive]
    Mismatch {
        /// The attribute's number.
        attribute: u16,
    },
    /// The command is unknown, or a reply's is not its request's.
    #[error("command {command} was not expected")]
    #[non_exhaustive]
    Command {
        /// The command's number.
        command: u8,
    },
}
