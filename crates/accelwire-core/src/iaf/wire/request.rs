//! Requests.

use alloc::vec::Vec;

use super::numbers::{self, command};
use super::record::{Record, Value, read_all, write_all};
use super::{Error, FabricId, PortId, PortSet, Ports, SubdeviceId};
use crate::netlink::wire::{self, Attributes, write_attributes};

/// A command and what it is about. Those marked *admin* need `CAP_NET_ADMIN` on the host, and
/// their [`Reply::Accepted`](super::Reply::Accepted) does not mean that the change is complete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Request {
    /// 1: list the devices.
    Devices,
    /// 2, admin: ask for these links to come up.
    Enable(SubdeviceId, PortSet),
    /// 3, admin: take these links down.
    Disable(SubdeviceId, PortSet),
    /// 4: are these ports enabled?
    Enabled(SubdeviceId, Ports),
    /// 5, admin: allow routing over these ports.
    UsageEnable(SubdeviceId, PortSet),
    /// 6, admin: forbid routing over these ports.
    UsageDisable(SubdeviceId, PortSet),
    /// 7: is routing allowed over these ports?
    Usage(SubdeviceId, Ports),
    /// 8, admin: blink these ports' lights. A firmware error stops it halfway.
    BeaconEnable(SubdeviceId, Ports),
    /// 9, admin: stop blinking.
    BeaconDisable(SubdeviceId, Ports),
    /// 10: are these ports blinking?
    Beacon(SubdeviceId, Ports),
    /// 11: does routing use these ports?
    Routed(SubdeviceId, PortSet),
    /// 12, admin: schedule a routing sweep.
    Sweep,
    /// 13: count the routing sweeps.
    Generation,
    /// 14: describe a device.
    DeviceProperties(FabricId),
    /// 15: describe a subdevice.
    SubdeviceProperties(SubdeviceId),
    /// 16: how healthy are these ports?
    Status(SubdeviceId, Ports),
    /// 17: count a subdevice's firmware events.
    TrapCounts(SubdeviceId),
    /// 18: describe these ports. It holds up routing in the driver, so do not ask in a tight loop.
    PortProperties(SubdeviceId, Ports),
    /// 19: read one port's byte counters.
    Counters(PortId),
    /// 20: read the byte counters of up to 240 ports of any devices. Older drivers lack it.
    Throughput(Vec<PortId>),
}

impl Request {
    /// Whether it changes the fabric, and so needs `CAP_NET_ADMIN`.
    pub(crate) fn is_change(&self) -> bool {
        use Request::*;
        matches!(self, Enable(..) | Disable(..) | UsageEnable(..) | UsageDisable(..))
            || matches!(self, BeaconEnable(..) | BeaconDisable(..) | Sweep)
    }

    /// The command's number, for the generic header.
    pub fn command(&self) -> u8 {
        match self {
            Self::Devices => command::DEVICES,
            Self::Enable(..) => command::ENABLE,
            Self::Disable(..) => command::DISABLE,
            Self::Enabled(..) => command::ENABLED,
            Self::UsageEnable(..) => command::USAGE_ENABLE,
            Self::UsageDisable(..) => command::USAGE_DISABLE,
            Self::Usage(..) => command::USAGE,
            Self::BeaconEnable(..) => command::BEACON_ENABLE,
            Self::BeaconDisable(..) => command::BEACON_DISABLE,
            Self::Beacon(..) => command::BEACON,
            Self::Routed(..) => command::ROUTED,
            Self::Sweep => command::SWEEP,
            Self::Generation => command::GENERATION,
            Self::DeviceProperties(_) => command::DEVICE_PROPERTIES,
            Self::SubdeviceProperties(_) => command::SUBDEVICE_PROPERTIES,
            Self::Status(..) => command::STATUS,
            Self::TrapCounts(_) => command::TRAP_COUNTS,
            Self::PortProperties(..) => command::PORT_PROPERTIES,
            Self::Counters(_) => command::COUNTERS,
            Self::Throughput(_) => command::THROUGHPUT,
        }
    }

    /// Appends the request's attributes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let written = write_attributes(out, |w| {
            match self {
                Self::DeviceProperties(id) => id.write(numbers::FABRIC_ID, w),
                Self::Throughput(ports) => write_all(ports, numbers::PORT, w),
                _ => {}
            }
            if let Some((subdevice, ports)) = self.target() {
                subdevice.encode(w);
                if let Ports::Only(set) = ports {
                    set.iter().for_each(|number| w.u8(numbers::PORT_NUMBER, number));
                }
            }
            w.u8(numbers::MESSAGE_TYPE, numbers::REQUEST);
        });
        debug_assert!(written.is_ok(), "each attribute and nest has a small, fixed size");
    }

    /// Reads a request's attributes. An empty port list is an error where it would do nothing.
    pub fn decode(command: u8, attributes: Attributes<'_>) -> Result<Self, Error> {
        if attributes.require(numbers::MESSAGE_TYPE)?.u8()? != numbers::REQUEST {
            return Err(Error::Mismatch { attribute: numbers::MESSAGE_TYPE });
        }
        let listed = Addressing::decode(attributes.clone())?.ports;
        let subdevice = || SubdeviceId::decode(attributes.clone());
        let set = listed.ok_or(wire::Error::Missing { attribute: numbers::PORT_NUMBER });
        let ports = listed.map_or(Ports::All, Ports::Only);
        Ok(match command {
            command::DEVICES => Self::Devices,
            command::ENABLE => Self::Enable(subdevice()?, set?),
            command::DISABLE => Self::Disable(subdevice()?, set?),
            command::ENABLED => Self::Enabled(subdevice()?, ports),
            command::USAGE_ENABLE => Self::UsageEnable(subdevice()?, set?),
            command::USAGE_DISABLE => Self::UsageDisable(subdevice()?, set?),
            command::USAGE => Self::Usage(subdevice()?, ports),
            command::BEACON_ENABLE => Self::BeaconEnable(subdevice()?, ports),
            command::BEACON_DISABLE => Self::BeaconDisable(subdevice()?, ports),
            command::BEACON => Self::Beacon(subdevice()?, ports),
            command::ROUTED => Self::Routed(subdevice()?, set?),
            command::SWEEP => Self::Sweep,
            command::GENERATION => Self::Generation,
            command::DEVICE_PROPERTIES => {
                Self::DeviceProperties(Value::read(attributes.require(numbers::FABRIC_ID)?)?)
            }
            command::SUBDEVICE_PROPERTIES => Self::SubdeviceProperties(subdevice()?),
            command::STATUS => Self::Status(subdevice()?, ports),
            command::TRAP_COUNTS => Self::TrapCounts(subdevice()?),
            command::PORT_PROPERTIES => Self::PortProperties(subdevice()?, ports),
            command::COUNTERS => Self::Counters(PortId::decode(attributes)?),
            command::THROUGHPUT => Self::Throughput(read_all(attributes, numbers::PORT)?),
            _ => return Err(Error::Command { command }),
        })
    }

    /// The one subdevice that the request is about, if so, and which of its ports.
    pub(crate) fn target(&self) -> Option<(SubdeviceId, Ports)> {
        match *self {
            Self::Enable(id, set)
            | Self::Disable(id, set)
            | Self::UsageEnable(id, set)
            | Self::UsageDisable(id, set)
            | Self::Routed(id, set) => Some((id, Ports::Only(set))),
            Self::Enabled(id, ports)
            | Self::Usage(id, ports)
            | Self::BeaconEnable(id, ports)
            | Self::BeaconDisable(id, ports)
            | Self::Beacon(id, ports)
            | Self::Status(id, ports)
            | Self::PortProperties(id, ports) => Some((id, ports)),
            Self::SubdeviceProperties(id) | Self::TrapCounts(id) => Some((id, Ports::All)),
            Self::Counters(port) => Some((port.subdevice_id(), Ports::one(port.number))),
            _ => None,
        }
    }

    /// The longest that the reply's message can be, with room for padding attributes.
    pub(crate) fn reply_bytes(&self) -> usize {
        const ENVELOPE: usize = 64;
        const MOST_PORTS: usize = 12;
        // The driver gives up after four buffers of at most 8 KiB, each larger than the last.
        const LARGEST: usize = 32 << 10;
        let ports = match self.target() {
            Some((_, Ports::Only(set))) => set.iter().count(),
            _ => MOST_PORTS,
        };
        let data = match self {
            Self::Devices => LARGEST,
            Self::Enabled(..) | Self::Usage(..) | Self::Beacon(..) | Self::Routed(..) => 20 * ports,
            Self::DeviceProperties(_) | Self::SubdeviceProperties(_) => 448,
            Self::Status(..) => 60 * ports,
            Self::PortProperties(..) => 320 * ports,
            Self::Throughput(ports) => ports.len().saturating_mul(76),
            _ => 96,
        };
        ENVELOPE + data.min(LARGEST)
    }
}

/// The attributes of a request or of one of its nests, whichever of them are there.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Addressing {
    pub(crate) message_type: Option<u8>,
    pub(crate) context: Option<u64>,
    pub(crate) fabric_id: Option<FabricId>,
    pub(crate) subdevice: Option<u8>,
    pub(crate) ports: Option<PortSet>,
    pub(crate) last_port: Option<u8>,
}

impl Addressing {
    pub(crate) fn decode(attributes: Attributes<'_>) -> Result<Self, wire::Error> {
        let mut found = Self::default();
        for attribute in attributes {
            let attribute = attribute?;
            match attribute.kind {
                numbers::MESSAGE_TYPE => found.message_type = Some(attribute.u8()?),
                numbers::CONTEXT => found.context = Some(attribute.u64()?),
                numbers::FABRIC_ID => found.fabric_id = Some(Value::read(attribute)?),
                numbers::SUBDEVICE => found.subdevice = Some(attribute.u8()?),
                numbers::PORT_NUMBER => {
                    let number = attribute.u8()?;
                    found.ports = Some(found.ports.unwrap_or(PortSet::one(number)).with(number));
                    found.last_port = Some(number);
                }
                _ => {}
            }
        }
        Ok(found)
    }
}
