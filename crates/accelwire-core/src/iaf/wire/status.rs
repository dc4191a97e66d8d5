//! What changes about a port: its health, its switches and its counters.

use core::fmt;

use super::PortId;
use super::numbers::PORT_NUMBER;
use super::record::Record;
use crate::netlink::wire::{Attributes, Error, Writer};

record! {
    /// A port's health. The first three flags go with [`Health::Degraded`], the rest with
    /// [`Health::Failed`]; a port can have failed with none of them set.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct PortStatus {
        /// The port's number.
        number: u8 = PORT_NUMBER,
        /// How it is doing.
        health: Health = 31,
    }
    flags {
        /// The link's quality is below 4.
        low_quality = 32,
        /// It has lost lanes.
        reduced_width = 33,
        /// It runs below its speed.
        reduced_rate = 34,
        /// An operation of the driver failed.
        failed = 35,
        /// Its neighbour was not accepted.
        isolated = 36,
        /// The link keeps bouncing.
        flapping = 37,
        /// The firmware reported the link down.
        link_down = 38,
        /// Training timed out.
        did_not_train = 39,
    }
}

open_enum! {
    /// How a port is doing.
    pub enum Health {
        /// It is disabled, or training for the first time.
        Off = 0 "off",
        /// It carries nothing.
        Failed = 1 "failed",
        /// It works, but not as well as it should.
        Degraded = 2 "degraded",
        /// It works.
        Healthy = 3 "healthy",
    }
}

/// Why a port is not healthy, in Level Zero's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Failed: an operation failed, the port is isolated, or its link went down.
    Failed,
    /// Failed: training timed out.
    TrainingTimeout,
    /// Failed: the link keeps bouncing.
    Flapping,
    /// Degraded: the link's quality is low.
    LinkErrors,
    /// Degraded: its width or bit rate is reduced.
    Speed,
}

impl PortStatus {
    /// Condenses the flags that go with the port's health.
    pub fn causes(&self) -> impl Iterator<Item = Cause> + use<> {
        let health = self.health;
        let causes = [
            (Health::Failed, self.failed || self.isolated || self.link_down, Cause::Failed),
            (Health::Failed, self.did_not_train, Cause::TrainingTimeout),
            (Health::Failed, self.flapping, Cause::Flapping),
            (Health::Degraded, self.low_quality, Cause::LinkErrors),
            (Health::Degraded, self.reduced_width || self.reduced_rate, Cause::Speed),
        ];
        causes
            .into_iter()
            .filter_map(move |(of, set, cause)| (set && of == health).then_some(cause))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "failed",
            Self::TrainingTimeout => "training timeout",
            Self::Flapping => "flapping",
            Self::LinkErrors => "link errors",
            Self::Speed => "speed",
        })
    }
}

record! {
    /// A yes or no about a port. The request says about what.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct PortState {
        /// The port's number.
        number: u8 = PORT_NUMBER,
        /// The answer.
        on: bool = 28,
    }
}

record! {
    /// What a port has carried so far. The driver clamps a count that overflows to `u64::MAX`.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct Counters {
        /// The firmware's free-running clock when it read them. Its rate is not published.
        ticks: u64 = 73,
        /// Bytes received.
        rx_bytes: u64 = 75,
        /// Bytes sent.
        tx_bytes: u64 = 74,
    }
}

/// An entry of the reply to [`Request::Throughput`](super::Request::Throughput).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct PortCounters {
    /// The port.
    pub port: PortId,
    /// What it has carried.
    pub counters: Counters,
}

impl Record for PortCounters {
    fn decode(attributes: Attributes<'_>) -> Result<Self, Error> {
        let port = Record::decode(attributes.clone())?;
        Ok(Self { port, counters: Record::decode(attributes)? })
    }

    fn encode(&self, w: &mut Writer<'_>) {
        self.port.encode(w);
        self.counters.encode(w);
    }
}
