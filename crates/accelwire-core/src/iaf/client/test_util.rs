//! Constructors for testing a handler of events without a driver. What they hold and is not here
//! has a `Default` and public fields.

use alloc::vec::Vec;

use super::{Error, Event, JobId, Link, Listing, Port, PortReport, Sample, Unavailable};
use crate::Time;
use crate::iaf::wire::{Counters, PortId, PortProperties, PortStatus, Reply, SubdeviceId};

impl JobId {
    /// The id that a client gives to its `n`th job, counting from 1.
    pub fn new(n: u64) -> Self {
        Self(n)
    }
}

impl Event {
    /// An [`Event::Reply`].
    pub fn reply(job: JobId, result: Result<Reply, Error>) -> Self {
        Self::Reply { job, result }
    }

    /// An [`Event::Ports`].
    pub fn ports(job: JobId, result: Result<Listing, Error>) -> Self {
        Self::Ports { job, result }
    }

    /// An [`Event::Links`].
    pub fn links(job: JobId, result: Result<Vec<Link>, Error>) -> Self {
        Self::Links { job, result }
    }

    /// An [`Event::Throughput`].
    pub fn throughput(job: JobId, result: Result<Vec<Sample>, Error>) -> Self {
        Self::Throughput { job, result }
    }

    /// An [`Event::Routed`].
    pub fn routed(job: JobId, result: Result<(), Error>) -> Self {
        Self::Routed { job, result }
    }

    /// An [`Event::Report`].
    pub fn report(job: JobId, result: Result<PortReport, Error>) -> Self {
        Self::Report { job, result }
    }
}

impl Port {
    /// With these fields as given, and its usage unknown.
    pub fn new(id: PortId, status: PortStatus, properties: PortProperties) -> Self {
        Self { id, status, properties, usage: None }
    }
}

impl Unavailable {
    /// With each field as given.
    pub fn new(subdevice: SubdeviceId, error: Error) -> Self {
        Self { subdevice, error }
    }
}

impl Link {
    /// With each field as given.
    pub fn new(port: PortId, far_end: Option<PortId>) -> Self {
        Self { port, far_end }
    }
}

impl Sample {
    /// With each field as given.
    pub fn new(port: PortId, time: Time, counters: Result<Counters, Error>) -> Self {
        Self { port, time, counters }
    }
}
