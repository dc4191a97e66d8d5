//! Finds what has changed between two listings. The driver sends no events, so it must be polled.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::{fmt, mem};

use super::PortCondition;
use crate::iaf::client::{Error, Listing};
use crate::iaf::wire::{PortId, SubdeviceId};

/// Remembers a fabric's health from one listing to the next.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    started: bool,
    driver_error: Option<Error>,
    subdevice_errors: BTreeMap<SubdeviceId, Error>,
    ports: BTreeMap<PortId, PortCondition>,
}

/// A change of health.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The driver has stopped answering, or answers again.
    #[non_exhaustive]
    Driver {
        /// `None` if it answers again.
        error: Option<Error>,
    },
    /// A subdevice has become unavailable, or is ready again.
    #[non_exhaustive]
    Subdevice {
        /// Which one.
        subdevice: SubdeviceId,
        /// `None` if it is ready again.
        error: Option<Error>,
    },
    /// A port's health or routing has changed.
    #[non_exhaustive]
    Port {
        /// Which one.
        port: PortId,
        /// How it was. `None` if it had not been seen connected.
        from: Option<PortCondition>,
        /// How it is. `None` if it is no longer connected, or its device has gone.
        to: Option<PortCondition>,
    },
}

impl Monitor {
    /// Takes the result of a listing, and gives what has changed since the last. The first gives
    /// what is wrong already.
    ///
    /// Ports that cannot be read are taken to be as they were, so one fault makes one change.
    pub fn update(&mut self, listing: Result<&Listing, &Error>) -> Vec<Change> {
        let mut changes = Vec::new();
        let error = listing.err().cloned();
        if mem::replace(&mut self.driver_error, error.clone()).is_some() != error.is_some() {
            changes.push(Change::Driver { error });
        }
        if let Ok(listing) = listing {
            self.compare_subdevices(listing, &mut changes);
            self.compare_ports(listing, &mut changes);
            self.started = true;
        }
        changes
    }

    fn compare_subdevices(&mut self, listing: &Listing, changes: &mut Vec<Change>) {
        let errors = listing.unavailable.iter().map(|u| (u.subdevice, u.error.clone())).collect();
        let earlier = mem::replace(&mut self.subdevice_errors, errors);
        for subdevice in listing.devices.iter().flat_map(|device| device.subdevices()) {
            let error = self.subdevice_errors.get(&subdevice);
            if error != earlier.get(&subdevice) {
                changes.push(Change::Subdevice { subdevice, error: error.cloned() });
            }
        }
    }

    fn compare_ports(&mut self, listing: &Listing, changes: &mut Vec<Change>) {
        let mut earlier = mem::take(&mut self.ports);
        for port in &listing.ports {
            let (from, to) = (earlier.remove(&port.id), port.condition());
            if from != Some(to) && (self.started || !to.is_fit()) {
                changes.push(Change::Port { port: port.id, from, to: Some(to) });
            }
            self.ports.insert(port.id, to);
        }
        for (port, from) in earlier {
            if self.subdevice_errors.contains_key(&port.subdevice_id()) {
                self.ports.insert(port, from);
            } else {
                changes.push(Change::Port { port, from: Some(from), to: None });
            }
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Driver { error: Some(error) } => write!(f, "the fabric cannot be read: {error}"),
            Self::Driver { error: None } => f.write_str("the fabric can be read again"),
            Self::Subdevice { subdevice, error: Some(error) } => {
                write!(f, "subdevice {subdevice} is unavailable: {error}")
            }
            Self::Subdevice { subdevice, error: None } => {
                write!(f, "subdevice {subdevice} is ready")
            }
            Self::Port { port, from, to } => {
                match to {
                    Some(condition) => write!(f, "port {port} is {condition}")?,
                    None => write!(f, "port {port} is disconnected")?,
                }
                from.map_or(Ok(()), |from| write!(f, "; it was {}", from.name()))
            }
        }
    }
}
