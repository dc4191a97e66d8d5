//! The emulated hardware. Every value is reported as it stands here, consistent or not.

use alloc::vec::Vec;

use crate::iaf::wire::{
    Counters, DeviceProperties, FabricId, Generation, PortId, PortProperties, PortStatus,
    SubdeviceId, SubdeviceProperties, TrapCounts,
};

/// An emulated fabric. Start from [`Topology::mesh`], or from the default, which is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// Its devices.
    pub devices: Vec<Device>,
    /// The count of routing sweeps.
    pub generation: Generation,
}

/// An emulated device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its name in commands.
    pub id: FabricId,
    /// What it reports, except for `subdevice_count`, which follows from `subdevices`.
    pub properties: DeviceProperties,
    /// Its tiles.
    pub subdevices: Vec<Subdevice>,
    /// Fault: it is listed, but commands about its subdevices get `Again`.
    pub initialising: bool,
    /// Fault: a workload has its fabric memory mapped, so disabling a port or its use gets `Again`.
    pub memory_mapped: bool,
}

/// An emulated tile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subdevice {
    /// What it reports, except for the list and counts of ports, which follow from `ports`.
    pub properties: SubdeviceProperties,
    /// Its firmware's events.
    pub traps: TrapCounts,
    /// Its fabric ports, each numbered by its `properties.number`.
    pub ports: Vec<Port>,
    /// Fault: its firmware is not running, so commands about it get `SubdeviceRange`.
    pub firmware_stopped: bool,
}

/// An emulated fabric port.
///
/// Once a routing sweep has found it disabled, it reports being off with no link, whatever
/// `status` and `properties` say, until a sweep finds it enabled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its number and link.
    pub properties: PortProperties,
    /// Its health. The `number` in here is ignored.
    pub status: PortStatus,
    /// Whether it is enabled.
    pub enabled: bool,
    /// Whether routing may use it.
    pub usage: bool,
    /// Whether its light blinks.
    pub beacon: bool,
    /// What it has carried. The firmware's clock advances by one tick each microsecond.
    pub counters: Counters,
    /// The bytes that it receives each second while routing uses it.
    pub rx_rate: u64,
    /// The bytes that it sends each second while routing uses it.
    pub tx_rate: u64,
    /// Fault: firmware calls fail, so its counters and beacon get `Mailbox`.
    pub mailbox_fails: bool,
    /// Fault: what it reports instead of its own `status` and `properties`. `None` repairs it.
    pub fault: Option<PortFault>,
    pub(super) switched_off: bool,
}

/// Something wrong with an emulated link. It shows at one end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum PortFault {
    /// It has lost two of its four lanes.
    Degraded,
    /// Its link is down, and stays down when it is enabled again.
    Failed,
    /// Its cable is out, so it is no longer listed as connected.
    Disconnected,
}

impl Topology {
    /// The device of this name.
    pub fn device_mut(&mut self, id: FabricId) -> Option<&mut Device> {
        self.devices.iter_mut().find(|device| device.id == id)
    }

    /// The subdevice of this name.
    pub fn subdevice_mut(&mut self, id: SubdeviceId) -> Option<&mut Subdevice> {
        self.device_mut(id.fabric_id)?.subdevices.get_mut(usize::from(id.index))
    }

    /// The port of this name.
    pub fn port_mut(&mut self, id: PortId) -> Option<&mut Port> {
        self.subdevice_mut(id.subdevice_id())?.port_mut(id.number)
    }

    pub(super) fn ports_mut(&mut self) -> impl Iterator<Item = &mut Port> {
        let subdevices = self.devices.iter_mut().flat_map(|device| &mut device.subdevices);
        subdevices.flat_map(|subdevice| &mut subdevice.ports)
    }
}

impl Port {
    /// Bars the port from routing or lets it back in, at once and with no sweep. Barred, it is as
    /// a `take_down` leaves it when it fails after its first step.
    pub fn set_barred(&mut self, barred: bool) {
        self.usage = !barred;
        self.properties.routed = !barred && !self.switched_off;
    }
}

impl Subdevice {
    pub(super) fn port_mut(&mut self, number: u8) -> Option<&mut Port> {
        self.ports.iter_mut().find(|port| port.properties.number == number)
    }
}
