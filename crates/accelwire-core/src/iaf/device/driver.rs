//! The driver's part: executing a request that the kernel has let through. The checks come in the
//! driver's order, since the first that fails gives the result.

use alloc::vec::Vec;
use core::mem;

use super::{Device, Emulator, Event, Port, Subdevice, Topology};
use crate::Time;
use crate::iaf::wire::numbers::{self, command};
use crate::iaf::wire::{
    self, Addressing, Counters, DeviceProperties, PortCounters, PortSet, PortState, PortSummary,
    Refusal, Reply, SubdeviceId, SubdeviceProperties,
};
use crate::netlink::wire::{Generic, write_attributes};

/// What fits the driver's largest buffer where pages are 4 KiB.
const MAX_REPLY_BYTES: usize = 16_000;

impl Emulator {
    /// Appends the generic header and the attributes of the reply.
    pub(super) fn answer_as_driver(&mut self, request: &Generic<'_>, now: Time, out: &mut Vec<u8>) {
        self.stats.requests += 1;
        // The kernel's part has checked every attribute that this reads.
        let found = Addressing::decode(request.attributes()).unwrap_or_default();
        let reply = self.run_command(request, &found, now).unwrap_or_else(Reply::Refused);

        Generic { command: request.command, version: wire::VERSION, ..Generic::default() }
            .encode(out);
        let start = out.len();
        if reply.encode(out).is_err() || out.len() - start > MAX_REPLY_BYTES {
            out.truncate(start);
            _ = Reply::Refused(Refusal::MessageSize).encode(out);
        }
        if let Some(context) = found.context {
            _ = write_attributes(out, |w| w.u64(numbers::CONTEXT, context));
        }
    }

    fn run_command(
        &mut self,
        request: &Generic<'_>,
        found: &Addressing,
        now: Time,
    ) -> Result<Reply, Refusal> {
        if request.version != wire::VERSION {
            return Err(Refusal::InterfaceVersion);
        }
        if found.message_type.ok_or(Refusal::MissingMessageType)? != numbers::REQUEST {
            return Err(Refusal::NotARequest);
        }
        if let Some(refusal) = self.faults.refusal {
            return Err(refusal);
        }
        let topology = &mut self.topology;
        Ok(match request.command {
            command::DEVICES => {
                let entry = |d: &Device| wire::Device { id: d.id, properties: d.describe() };
                Reply::Devices(topology.devices.iter().map(entry).collect())
            }
            command::SWEEP => {
                self.routing.wanted = true;
                Reply::Accepted
            }
            command::GENERATION => Reply::Generation(topology.generation),
            command::DEVICE_PROPERTIES => {
                let id = found.fabric_id.ok_or(Refusal::MissingFabricId)?;
                let device = topology.devices.iter().find(|device| device.id == id);
                Reply::DeviceProperties(device.ok_or(Refusal::UnknownFabricId)?.describe())
            }
            command::SUBDEVICE_PROPERTIES => {
                Reply::SubdeviceProperties(ready(topology, subdevice_id(found)?)?.0.describe())
            }
            command::TRAP_COUNTS => {
                Reply::TrapCounts(ready(topology, subdevice_id(found)?)?.0.traps)
            }
            command::COUNTERS => {
                let number = found.last_port.ok_or(Refusal::MissingPort)?;
                self.routing.count_traffic(topology, now);
                Reply::Counters(ready(topology, subdevice_id(found)?)?.0.counters(number)?)
            }
            command::THROUGHPUT => {
                self.routing.count_traffic(topology, now);
                let nests = request.attributes().flatten().filter(|a| a.kind == numbers::PORT);
                // The driver reads these nests unchecked. We refuse what it would misread.
                let found = nests.map(|nest| Addressing::decode(nest.children()));
                let entries =
                    found.map(|f| throughput(topology, &f.map_err(|_| Refusal::Failure)?));
                Reply::Throughput(entries.collect::<Result<_, _>>()?)
            }
            command => self.port_command(command, subdevice_id(found)?, found.ports)?,
        })
    }

    fn port_command(
        &mut self,
        command: u8,
        id: SubdeviceId,
        listed: Option<PortSet>,
    ) -> Result<Reply, Refusal> {
        use command::*;
        let (subdevice, memory_mapped) = ready(&mut self.topology, id)?;
        let empty_is_all =
            !matches!(command, ENABLE | DISABLE | USAGE_ENABLE | USAGE_DISABLE | ROUTED);
        let ports = subdevice.select(listed, empty_is_all)?;
        let states = |on: fn(&Port) -> bool| {
            let state =
                |port: &&mut Port| PortState { number: port.properties.number, on: on(port) };
            Ok(Reply::States(ports.iter().map(state).collect()))
        };
        let switch: fn(&mut Port) -> &mut bool = match command {
            ENABLED => return states(|port| port.enabled),
            USAGE => return states(|port| port.usage),
            BEACON => return states(|port| port.beacon),
            ROUTED => return states(Port::is_routed),
            STATUS => {
                return Ok(Reply::Status(ports.iter().map(|p| p.reported_status()).collect()));
            }
            PORT_PROPERTIES => {
                let properties = ports.iter().map(|port| port.reported_properties());
                return Ok(Reply::PortProperties(properties.collect()));
            }
            DISABLE | USAGE_DISABLE if memory_mapped => return Err(Refusal::Again),
            ENABLE | DISABLE => |port| &mut port.enabled,
            USAGE_ENABLE | USAGE_DISABLE => |port| &mut port.usage,
            _ => |port| &mut port.beacon,
        };
        let on = matches!(command, ENABLE | USAGE_ENABLE | BEACON_ENABLE);
        let is_beacon = matches!(command, BEACON_ENABLE | BEACON_DISABLE);
        for port in ports {
            if is_beacon && port.mailbox_fails && port.beacon != on {
                return Err(Refusal::Mailbox);
            }
            if mem::replace(switch(port), on) != on {
                self.routing.wanted |= !is_beacon;
                let Port { enabled, usage, beacon, .. } = *port;
                let port = id.port(port.properties.number);
                self.events.push_back(Event::Switched { port, enabled, usage, beacon });
            }
        }
        Ok(Reply::Accepted)
    }
}

fn subdevice_id(found: &Addressing) -> Result<SubdeviceId, Refusal> {
    let fabric_id = found.fabric_id.ok_or(Refusal::MissingFabricId)?;
    Ok(fabric_id.subdevice(found.subdevice.ok_or(Refusal::MissingSubdevice)?))
}

/// The device of a subdevice whose firmware runs.
fn running(topology: &mut Topology, id: SubdeviceId) -> Result<&mut Device, Refusal> {
    let device = topology.device_mut(id.fabric_id).ok_or(Refusal::UnknownFabricId)?;
    let subdevice = device.subdevices.get(usize::from(id.index));
    subdevice.filter(|subdevice| !subdevice.firmware_stopped).ok_or(Refusal::SubdeviceRange)?;
    Ok(device)
}

/// A subdevice of a device that has finished initialising, and whether its memory is mapped.
fn ready(topology: &mut Topology, id: SubdeviceId) -> Result<(&mut Subdevice, bool), Refusal> {
    let device = running(topology, id)?;
    if device.initialising {
        return Err(Refusal::Again);
    }
    Ok((&mut device.subdevices[usize::from(id.index)], device.memory_mapped))
}

/// Unlike every other command, this one does not wait for the device to finish initialising.
fn throughput(topology: &mut Topology, found: &Addressing) -> Result<PortCounters, Refusal> {
    let id = subdevice_id(found)?;
    let port = id.port(found.last_port.ok_or(Refusal::MissingPort)?);
    let subdevice = &mut running(topology, id)?.subdevices[usize::from(id.index)];
    Ok(PortCounters { port, counters: subdevice.counters(port.number)? })
}

fn count(length: usize) -> u8 {
    u8::try_from(length).unwrap_or(u8::MAX)
}

impl Device {
    fn describe(&self) -> DeviceProperties {
        DeviceProperties {
            subdevice_count: count(self.subdevices.len()),
            ..self.properties.clone()
        }
    }
}

impl Subdevice {
    fn describe(&self) -> SubdeviceProperties {
        let summary = |port: &Port| PortSummary {
            number: port.properties.number,
            port_type: port.reported_type(),
        };
        SubdeviceProperties {
            extended_port_count: count(1 + self.ports.len() + self.properties.bridge_ports.len()),
            fabric_port_count: count(self.ports.len()),
            ports: self.ports.iter().map(summary).collect(),
            ..self.properties.clone()
        }
    }

    fn counters(&mut self, number: u8) -> Result<Counters, Refusal> {
        let port = self.port_mut(number).ok_or(Refusal::PortRange)?;
        if port.mailbox_fails { Err(Refusal::Mailbox) } else { Ok(port.counters) }
    }

    /// The ports that a request means, in ascending order.
    fn select(
        &mut self,
        listed: Option<PortSet>,
        empty_is_all: bool,
    ) -> Result<Vec<&mut Port>, Refusal> {
        if listed.is_some_and(|set| set.iter().any(|number| self.port_mut(number).is_none())) {
            return Err(Refusal::PortRange);
        }
        let wanted = |number| listed.map_or(empty_is_all, |set| set.with(number) == set);
        let mut ports: Vec<_> =
            self.ports.iter_mut().filter(|port| wanted(port.properties.number)).collect();
        ports.sort_by_key(|port| port.properties.number);
        Ok(ports)
    }
}
