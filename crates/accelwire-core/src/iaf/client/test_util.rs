//! Constructors for testing a handler of events without a driver. What they hold and is not here
//! has a `Default` and public fields.

use alloc::vec::Vec;

use super::{Error, Event, JobId, Link, Listing, Port, PortReport, Sample, Unavailable};
use crate::Time;
use crate::iaf::wire::{Counters, PortId, PortProperties, PortStatus, Reply, SubdeviceId};
use crate::support::constructors;

impl JobId {
    /// The id that a client gives to its `n`th job, counting from 1.
    pub fn new(n: u64) -> Self {
        Self(n)
    }
}

constructors! { Event:
    reply => Reply { job: JobId, result: Result<Reply, Error> }
    ports => Ports { job: JobId, result: Result<Listing, Error> }
    links => Links { job: JobId, result: Result<Vec<Link>, Error> }
    throughput => Throughput { job: JobId, result: Result<Vec<Sample>, Error> }
    routed => Routed { job: JobId, result: Result<(), Error> }
    report => Report { job: JobId, result: Result<PortReport, Error> }
}

impl Port {
    /// With these fields as given, and its usage unknown.
    pub fn new(id: PortId, status: PortStatus, properties: PortProperties) -> Self {
        Self { id, status, properties, usage: None }
    }
}

constructors!(Unavailable { subdevice: SubdeviceId, error: Error });

constructors!(Link { port: PortId, far_end: Option<PortId> });

constructors!(Sample { port: PortId, time: Time, counters: Result<Counters, Error> });
