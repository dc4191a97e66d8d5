//! Constructors for testing the code that takes faults and changes.

use super::{Change, Fault, PortCondition};
use crate::iaf::client::Error;
use crate::iaf::wire::{FabricId, PortId, SubdeviceId};

impl Fault {
    /// A [`Fault::EmptyDevice`].
    pub fn empty_device(device: FabricId) -> Self {
        Self::EmptyDevice { device }
    }

    /// A [`Fault::Subdevice`].
    pub fn subdevice(subdevice: SubdeviceId, error: Error) -> Self {
        Self::Subdevice { subdevice, error }
    }

    /// A [`Fault::Port`].
    pub fn port(port: PortId, condition: PortCondition) -> Self {
        Self::Port { port, condition }
    }

    /// A [`Fault::PortCount`].
    pub fn port_count(expected: usize, found: usize) -> Self {
        Self::PortCount { expected, found }
    }
}

impl Change {
    /// A [`Change::Driver`].
    pub fn driver(error: Option<Error>) -> Self {
        Self::Driver { error }
    }

    /// A [`Change::Subdevice`].
    pub fn subdevice(subdevice: SubdeviceId, error: Option<Error>) -> Self {
        Self::Subdevice { subdevice, error }
    }

    /// A [`Change::Port`].
    pub fn port(port: PortId, from: Option<PortCondition>, to: Option<PortCondition>) -> Self {
        Self::Port { port, from, to }
    }
}
