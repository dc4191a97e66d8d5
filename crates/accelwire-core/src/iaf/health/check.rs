//! Whether a node is fit for a job, as a scheduler's prolog asks.

use alloc::vec::Vec;

use super::PortCondition;
use crate::iaf::client::{Error, Listing};
use crate::iaf::wire::{FabricId, PortId, SubdeviceId};

/// A reason not to run a job on this node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The driver has no device.
    #[error("the driver lists no Xe Link device")]
    NoDevice,
    /// A device has no subdevice, and so no port.
    #[error("device {device} has no subdevice")]
    #[non_exhaustive]
    EmptyDevice {
        /// Which one.
        device: FabricId,
    },
    /// A subdevice is not ready, or its device is not.
    #[error("subdevice {subdevice} is unavailable: {error}")]
    #[non_exhaustive]
    Subdevice {
        /// Which one.
        subdevice: SubdeviceId,
        /// What the driver said.
        error: Error,
    },
    /// A connected port is not healthy, or not routed.
    #[error("port {port} is {condition}")]
    #[non_exhaustive]
    Port {
        /// Which one.
        port: PortId,
        /// How it is.
        condition: PortCondition,
    },
    /// The node has more or fewer connected ports than it should.
    #[error("{found} ports are connected, where {expected} are expected")]
    #[non_exhaustive]
    PortCount {
        /// How many it should have.
        expected: usize,
        /// How many it has, on the subdevices that are ready.
        found: usize,
    },
}

/// All that keeps a node from being fit for a job.
///
/// There is nothing only if there is a device, every device and subdevice is ready, every connected
/// port is healthy and routed, and there are `expected_ports` of them, if that is given. A port
/// whose cable is out is not connected, so only the count can show it.
pub fn faults(listing: &Listing, expected_ports: Option<usize>) -> Vec<Fault> {
    let mut faults = Vec::from_iter(listing.devices.is_empty().then_some(Fault::NoDevice));
    let empty = listing.devices.iter().filter(|device| device.properties.subdevice_count == 0);
    faults.extend(empty.map(|device| Fault::EmptyDevice { device: device.id }));
    faults.extend(listing.unavailable.iter().map(|unavailable| Fault::Subdevice {
        subdevice: unavailable.subdevice,
        error: unavailable.error.clone(),
    }));
    let unfit = listing.ports.iter().filter(|port| !port.condition().is_fit());
    faults.extend(unfit.map(|port| Fault::Port { port: port.id, condition: port.condition() }));
    let found = listing.ports.len();
    let wrong = expected_ports.filter(|expected| *expected != found);
    faults.extend(wrong.map(|expected| Fault::PortCount { expected, found }));
    faults
}
