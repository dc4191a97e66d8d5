//! Selecting counters, and their values.

use alloc::vec::Vec;
use core::iter;

use super::Error;
use super::cursor::Writer;
use crate::support::Reader;

/// A counter's uid. Zero is a real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct CounterId(pub u16);

/// Which counters to sample, and how often.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "PeriodicCounterSelection")]
pub struct Selection {
    /// Microseconds between samples. Zero stops them, and Arm NN raises any other to 10,000.
    pub period_us: u32,
    /// The counters.
    pub counters: Vec<CounterId>,
}

/// Which counters to read before and after a job. Arm NN advertises this and ignores it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "PerJobCounterSelection")]
pub struct JobSelection {
    /// The job.
    pub object: u64,
    /// The counters.
    pub counters: Vec<CounterId>,
}

/// One sample of some counters. Each backend's counters come in a capture of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "PeriodicCounterCapture")]
pub struct Capture {
    /// When, on the clock of the timeline.
    pub timestamp_ns: u64,
    /// Raw values, to be scaled by each counter's multiplier.
    pub values: Vec<(CounterId, u32)>,
}

/// A sample taken before or after a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct JobCapture {
    /// The job.
    pub object: u64,
    /// Whether it had ended.
    pub after: bool,
    /// The sample.
    pub capture: Capture,
}

impl Selection {
    /// Like Arm NN, takes a body that is too short for a period to mean "stop".
    pub(super) fn read(mut reader: Reader<'_>) -> Option<Self> {
        Some(Self { period_us: reader.u32().ok()?, counters: read_ids(reader) })
    }

    pub(super) fn write(&self, writer: &mut Writer<'_>) {
        writer.u32(self.period_us);
        self.counters.iter().for_each(|id| writer.u16(id.0));
    }
}

impl JobSelection {
    pub(super) fn read(mut reader: Reader<'_>) -> Option<Self> {
        Some(Self { object: reader.u64().ok()?, counters: read_ids(reader) })
    }

    pub(super) fn write(&self, writer: &mut Writer<'_>) {
        writer.u64(self.object);
        self.counters.iter().for_each(|id| writer.u16(id.0));
    }
}

impl Capture {
    pub(super) fn read(mut reader: Reader<'_>) -> Result<Self, Error> {
        Ok(Self { timestamp_ns: reader.u64()?, values: read_values(reader)? })
    }

    pub(super) fn write(&self, job: Option<u64>, writer: &mut Writer<'_>) {
        writer.u64(self.timestamp_ns);
        job.into_iter().for_each(|object| writer.u64(object));
        for (id, value) in &self.values {
            writer.u16(id.0);
            writer.u32(*value);
        }
    }
}

impl JobCapture {
    pub(super) fn read(mut reader: Reader<'_>, after: bool) -> Result<Self, Error> {
        let (timestamp_ns, object) = (reader.u64()?, reader.u64()?);
        Ok(Self { object, after, capture: Capture { timestamp_ns, values: read_values(reader)? } })
    }
}

/// Like Arm NN, ignores an odd byte at the end.
fn read_ids(mut reader: Reader<'_>) -> Vec<CounterId> {
    iter::from_fn(|| reader.u16().ok().map(CounterId)).collect()
}

fn read_values(mut reader: Reader<'_>) -> Result<Vec<(CounterId, u32)>, Error> {
    let mut values = Vec::with_capacity(reader.rest().len() / 6);
    while !reader.rest().is_empty() {
        values.push((CounterId(reader.u16()?), reader.u32()?));
    }
    Ok(values)
}
