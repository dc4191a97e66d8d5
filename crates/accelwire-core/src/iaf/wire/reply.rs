//! Replies.

use alloc::vec::Vec;

use super::numbers::{self, PORT};
use super::record::{Record, Value, read_all, write_all};
use super::{
    Counters, Device, DeviceProperties, Error, Generation, PortCounters, PortProperties, PortState,
    PortStatus, Ports, Refusal, Request, SubdeviceProperties, TrapCounts,
};
use crate::netlink::wire::{Attributes, write_attributes};

/// The driver's answer to a [`Request`]. Most variants have their request's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Reply {
    /// Any request can get this. The client turns it into an error.
    Refused(Refusal),
    /// The answer to each request that changes something.
    Accepted,
    /// Every device, ready or not.
    Devices(Vec<Device>),
    /// The answer to `Enabled`, `Usage`, `Beacon` and `Routed`, by ascending port number.
    States(Vec<PortState>),
    /// The count of routing sweeps.
    Generation(Generation),
    /// One device.
    DeviceProperties(DeviceProperties),
    /// One subdevice.
    SubdeviceProperties(SubdeviceProperties),
    /// Health, by ascending port number.
    Status(Vec<PortStatus>),
    /// A subdevice's firmware events.
    TrapCounts(TrapCounts),
    /// Links, by ascending port number.
    PortProperties(Vec<PortProperties>),
    /// One port's counters.
    Counters(Counters),
    /// Counters, in the order of the request.
    Throughput(Vec<PortCounters>),
}

impl Reply {
    /// Reads the attributes of the reply to `request`, and checks that they answer it.
    pub fn decode(request: &Request, attributes: Attributes<'_>) -> Result<Self, Error> {
        let message_type = attributes.require(numbers::MESSAGE_TYPE)?.u8()?;
        check(message_type == numbers::RESPONSE, numbers::MESSAGE_TYPE)?;
        let result = attributes.require(numbers::RESULT)?.u8()?;
        if result != 0 {
            return Ok(Self::Refused(result.into()));
        }
        Ok(match request {
            Request::Enable(..)
            | Request::Disable(..)
            | Request::UsageEnable(..)
            | Request::UsageDisable(..)
            | Request::BeaconEnable(..)
            | Request::BeaconDisable(..)
            | Request::Sweep => Self::Accepted,
            Request::Devices => {
                let devices = read_all(attributes.clone(), numbers::DEVICE)?;
                let entries = attributes.require(numbers::ENTRIES)?.u16()?;
                check(devices.len() == entries.into(), numbers::ENTRIES)?;
                Self::Devices(devices)
            }
            Request::Enabled(_, ports) | Request::Usage(_, ports) | Request::Beacon(_, ports) => {
                Self::States(read_ports(attributes, *ports, |port: &PortState| port.number)?)
            }
            Request::Routed(_, set) => {
                Self::States(read_ports(attributes, Ports::Only(*set), |p: &PortState| p.number)?)
            }
            Request::Generation => Self::Generation(Record::decode(attributes)?),
            Request::DeviceProperties(_) => Self::DeviceProperties(Record::decode(attributes)?),
            Request::SubdeviceProperties(_) => {
                Self::SubdeviceProperties(Record::decode(attributes)?)
            }
            Request::Status(_, ports) => {
                Self::Status(read_ports(attributes, *ports, |port: &PortStatus| port.number)?)
            }
            Request::TrapCounts(_) => Self::TrapCounts(Record::decode(attributes)?),
            Request::PortProperties(_, ports) => {
                Self::PortProperties(read_ports(attributes, *ports, |p: &PortProperties| p.number)?)
            }
            Request::Counters(_) => Self::Counters(Record::decode(attributes)?),
            Request::Throughput(ports) => {
                let entries: Vec<PortCounters> = read_all(attributes, numbers::PORT_THROUGHPUT)?;
                check(entries.iter().map(|entry| &entry.port).eq(ports), numbers::PORT_THROUGHPUT)?;
                Self::Throughput(entries)
            }
        })
    }

    /// Appends the attributes as the driver writes them: the data, the result, the message type.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        let result = if let Self::Refused(refusal) = self { (*refusal).into() } else { 0 };
        Ok(write_attributes(out, |w| {
            match self {
                Self::Refused(_) | Self::Accepted => {}
                Self::Devices(devices) => {
                    write_all(devices, numbers::DEVICE, w);
                    w.u16(numbers::ENTRIES, u16::try_from(devices.len()).unwrap_or(u16::MAX));
                }
                Self::States(ports) => write_all(ports, PORT, w),
                Self::Generation(generation) => generation.encode(w),
                Self::DeviceProperties(device) => device.encode(w),
                Self::SubdeviceProperties(subdevice) => subdevice.encode(w),
                Self::Status(ports) => write_all(ports, PORT, w),
                Self::TrapCounts(counts) => counts.encode(w),
                Self::PortProperties(ports) => write_all(ports, PORT, w),
                Self::Counters(counters) => counters.encode(w),
                Self::Throughput(entries) => write_all(entries, numbers::PORT_THROUGHPUT, w),
            }
            w.u8(numbers::RESULT, result);
            w.u8(numbers::MESSAGE_TYPE, numbers::RESPONSE);
        })?)
    }
}

/// Reads one nest for each port that was asked about.
fn read_ports<T: Value>(
    attributes: Attributes<'_>,
    asked: Ports,
    number: impl Fn(&T) -> u8,
) -> Result<Vec<T>, Error> {
    let ports = read_all(attributes, PORT)?;
    let numbers = ports.iter().map(number);
    let matches = match asked {
        Ports::All => numbers.is_sorted_by(|a, b| a < b),
        Ports::Only(set) => numbers.eq(set.iter()),
    };
    check(matches, numbers::PORT_NUMBER).map(|()| ports)
}

fn check(matches: bool, attribute: u16) -> Result<(), Error> {
    if matches { Ok(()) } else { Err(Error::Mismatch { attribute }) }
}
