//! What the driver says about devices, subdevices and routing.

use alloc::string::String;

use super::numbers::{FABRIC_ID, PORT, PORT_NUMBER, PORT_TYPE};
use super::record::{Record, Value};
use super::{FabricId, PortType, SubdeviceId};
use crate::netlink::wire::{Attributes, Error, Writer};

/// An entry of the driver's list of devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Device {
    /// How commands name it.
    pub id: FabricId,
    /// What it is.
    pub properties: DeviceProperties,
}

impl Device {
    /// Its subdevices.
    pub fn subdevices(&self) -> impl Iterator<Item = SubdeviceId> + use<> {
        let id = self.id;
        (0..self.properties.subdevice_count).map(move |index| id.subdevice(index))
    }
}

impl Record for Device {
    fn decode(attributes: Attributes<'_>) -> Result<Self, Error> {
        let id = Value::read(attributes.require(FABRIC_ID)?)?;
        Ok(Self { id, properties: Record::decode(attributes)? })
    }

    fn encode(&self, w: &mut Writer<'_>) {
        self.id.write(FABRIC_ID, w);
        self.properties.encode(w);
    }
}

record! {
    /// The fabric part of one GPU.
    #[non_exhaustive]
    pub struct DeviceProperties {
        /// The kernel's name for it, such as `i915.iaf.0`.
        name: String = 9,
        /// The GPU's PCI address, such as `0000:58:00.0`.
        pci_address: String = 10,
        /// The GPU's PCI slot.
        pci_slot: u8 = 12,
        /// The GPU's socket on its board.
        socket_id: u8 = 11,
        /// The version of the platform data.
        version: u8 = 14,
        /// The kind of GPU.
        product: Product = 15,
        /// How many subdevices (tiles) it has.
        subdevice_count: u8 = 13,
    }
}

open_enum! {
    /// A kind of GPU.
    pub enum Product {
        /// The platform did not say.
        Undefined = 0 "undefined",
        /// Data Center GPU Max.
        PonteVecchio = 1 "ponte vecchio",
    }
}

record! {
    /// One tile's switch and its ports.
    #[non_exhaustive]
    pub struct SubdeviceProperties {
        /// What its neighbours know it by.
        guid: u64 = 17,
        /// How many ports it has, with port 0 and the bridge ports.
        extended_port_count: u8 = 18,
        /// How many fabric ports it has.
        fabric_port_count: u8 = 19,
        /// The switch's packet lifetime, in the firmware's encoding.
        switch_lifetime: u8 = 20,
        /// The routing modes that the switch has, in the firmware's encoding.
        routing_mode_supported: u8 = 21,
        /// The routing mode in use.
        routing_mode_enabled: u8 = 22,
        /// Whether port 0 is an enhanced management port.
        enhanced_port_0: bool = 23,
    }
    lists {
        /// Its fabric ports, the disconnected ones too.
        ports: PortSummary = PORT,
        /// The numbers of the ports towards its own GPU. Port commands refuse them.
        bridge_ports: u8 = 27,
    }
}

impl SubdeviceProperties {
    /// The numbers of the fabric ports that are not known to be disconnected.
    pub fn connected_ports(&self) -> impl Iterator<Item = u8> {
        let connected = |port: &&PortSummary| port.number != 0 && port.port_type.is_connected();
        self.ports.iter().filter(connected).map(|port| port.number)
    }
}

record! {
    /// A port in its subdevice's list.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct PortSummary {
        /// Its number.
        number: u8 = PORT_NUMBER,
        /// What is attached to it.
        port_type: PortType = PORT_TYPE,
    }
}

record! {
    /// How often a subdevice's firmware has reported events.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct TrapCounts {
        /// The sum of the others.
        total: u64 = 40,
        /// A port changed state.
        port_state_change: u64 = 78,
        /// A link lost lanes.
        link_width_degrade: u64 = 79,
        /// A link's quality changed.
        link_quality: u64 = 80,
        /// A QSFP module had a fault.
        qsfp_fault: u64 = 81,
        /// A QSFP module came or went.
        qsfp_present: u64 = 82,
    }
}

record! {
    /// The count of routing sweeps. Both numbers wrap.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct Generation {
        /// How many sweeps have begun.
        start: u32 = 29,
        /// The value of `start` for the last sweep that succeeded.
        end: u32 = 30,
    }
}

impl Generation {
    /// Whether a sweep that began after `earlier` was read has succeeded.
    pub fn has_swept_since(self, earlier: Generation) -> bool {
        self.end.wrapping_sub(earlier.start).cast_signed() > 0
    }
}
