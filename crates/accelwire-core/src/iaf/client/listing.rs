//! Listing ports: the devices, then two or three all-ports requests for each subdevice.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use super::requests::{Answer, Requests};
use super::{Error, JobId};
use crate::iaf::wire::numbers::PORT_NUMBER;
use crate::iaf::wire::{
    self, Device, PortId, PortProperties, PortState, PortStatus, Ports, Refusal, Reply, Request,
    SubdeviceId,
};

/// The connected ports of a fabric or of one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The devices, ready or not.
    pub devices: Vec<Device>,
    /// Their ports that are not known to be disconnected, by device, subdevice and number.
    pub ports: Vec<Port>,
    /// The subdevices whose ports could not be read.
    pub unavailable: Vec<Unavailable>,
}

/// A connected port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub id: PortId,
    /// Its health.
    pub status: PortStatus,
    /// Its link.
    pub properties: PortProperties,
    /// Whether routing may use it. Only [`Call::read_health`](super::Call::read_health) asks.
    pub usage: Option<bool>,
}

/// A subdevice that the driver would not talk about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unavailable {
    /// Which one.
    pub subdevice: SubdeviceId,
    /// Why: [`Error::NotReady`] or [`Error::Refused`].
    pub error: Error,
}

#[derive(Debug, Default)]
pub(super) struct ListPorts {
    with_usage: bool,
    devices: Vec<Device>,
    parts: Vec<Part>,
    unanswered: usize,
}

/// What is known of one subdevice so far.
#[derive(Debug, Default)]
struct Part {
    id: SubdeviceId,
    properties: Vec<PortProperties>,
    status: Vec<PortStatus>,
    usage: Vec<PortState>,
    error: Option<Error>,
}

impl ListPorts {
    pub(super) fn new(with_usage: bool) -> Self {
        Self { with_usage, ..Self::default() }
    }

    pub(super) fn answer(
        &mut self,
        Answer { job, slot, request, result }: Answer,
        requests: &mut Requests,
    ) -> Result<Option<Listing>, Error> {
        match (result, request) {
            (Ok(Reply::Devices(devices)), _) => self.ask(devices, job, requests)?,
            (Ok(Reply::DeviceProperties(properties)), Request::DeviceProperties(id)) => {
                self.ask(vec![Device { id, properties }], job, requests)?;
            }
            (Err(error), _) if self.parts.is_empty() || !error.is_local() => return Err(error),
            (result, _) => {
                self.parts[slot].note(result);
                self.unanswered -= 1;
            }
        }
        (self.unanswered == 0).then(|| self.finish()).transpose()
    }

    fn ask(
        &mut self,
        devices: Vec<Device>,
        job: JobId,
        requests: &mut Requests,
    ) -> Result<(), Error> {
        for (slot, id) in requests.subdevices(&devices)?.into_iter().enumerate() {
            requests.send(job, slot, Request::PortProperties(id, Ports::All));
            requests.send(job, slot, Request::Status(id, Ports::All));
            if self.with_usage {
                requests.send(job, slot, Request::Usage(id, Ports::All));
            }
            self.parts.push(Part { id, ..Part::default() });
        }
        self.unanswered = (2 + usize::from(self.with_usage)) * self.parts.len();
        self.devices = devices;
        Ok(())
    }

    fn finish(&mut self) -> Result<Listing, Error> {
        let mut listing = Listing { devices: mem::take(&mut self.devices), ..Listing::default() };
        for Part { id, properties, status, usage, error } in self.parts.drain(..) {
            if let Some(error) = error {
                listing.unavailable.push(Unavailable { subdevice: id, error });
                continue;
            }
            if !properties.iter().map(|p| p.number).eq(status.iter().map(|s| s.number)) {
                return Err(Error::Malformed {
                    error: wire::Error::Mismatch { attribute: PORT_NUMBER },
                });
            }
            for (properties, status) in properties.into_iter().zip(status) {
                if status.number != 0 && properties.port_type.is_connected() {
                    let usage = usage.iter().find(|u| u.number == status.number).map(|u| u.on);
                    listing.ports.push(Port {
                        id: id.port(status.number),
                        status,
                        properties,
                        usage,
                    });
                }
            }
        }
        Ok(listing)
    }
}

impl Part {
    fn note(&mut self, result: Result<Reply, Error>) {
        match result {
            Ok(Reply::PortProperties(properties)) => self.properties = properties,
            Ok(Reply::Status(status)) => self.status = status,
            Ok(Reply::States(usage)) => self.usage = usage,
            Ok(_) => {}
            // The subdevice was listed and we named no port, so neither can be out of range.
            Err(Error::Refused { refusal: Refusal::SubdeviceRange | Refusal::PortRange }) => {
                self.error = Some(Error::NotReady);
            }
            Err(error) => self.error = Some(error),
        }
    }
}
