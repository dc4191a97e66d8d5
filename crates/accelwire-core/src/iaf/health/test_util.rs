//! Constructors for testing the code that takes faults and changes.

use super::{Change, Fault, PortCondition};
use crate::iaf::client::Error;
use crate::iaf::wire::{FabricId, PortId, SubdeviceId};
use crate::support::constructors;

constructors! { Fault:
    empty_device => EmptyDevice { device: FabricId }
    subdevice => Subdevice { subdevice: SubdeviceId, error: Error }
    port => Port { port: PortId, condition: PortCondition }
    port_count => PortCount { expected: usize, found: usize }
}

constructors! { Change:
    driver => Driver { error: Option<Error> }
    subdevice => Subdevice { subdevice: SubdeviceId, error: Option<Error> }
    port => Port { port: PortId, from: Option<PortCondition>, to: Option<PortCondition> }
}
