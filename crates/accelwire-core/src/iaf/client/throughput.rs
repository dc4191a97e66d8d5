//! Reading many ports' counters: command 20 in chunks, and command 19 where that fails.

use alloc::vec::Vec;
use core::mem;

use super::requests::{Answer, Requests};
use super::{Error, JobId};
use crate::Time;
use crate::iaf::wire::numbers::command;
use crate::iaf::wire::{Counters, PortId, Reply, Request};

/// One port's counters at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The port.
    pub port: PortId,
    /// The time of the `poll` that read the reply. The device's own is in [`Counters::ticks`].
    pub time: Time,
    /// The counters, or why this port has none: [`Error::NotReady`] or [`Error::Refused`].
    pub counters: Result<Counters, Error>,
}

/// Bytes per second. A direction is `None` if its counter fell, as in a reset, or was clamped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rate {
    /// Received.
    pub rx: Option<f64>,
    /// Sent.
    pub tx: Option<f64>,
}

impl Sample {
    /// The rates between an `earlier` sample of the same port and this one, as far as they are
    /// known.
    pub fn rate_since(&self, earlier: &Sample) -> Rate {
        let (Ok(from), Ok(to)) = (&earlier.counters, &self.counters) else {
            return Rate::default();
        };
        let seconds = self.time.since(earlier.time).as_secs_f64();
        let rate = |from: u64, to: u64| {
            let known = self.port == earlier.port && seconds > 0.0 && to != u64::MAX;
            to.checked_sub(from).filter(|_| known).map(|bytes| bytes as f64 / seconds)
        };
        Rate { rx: rate(from.rx_bytes, to.rx_bytes), tx: rate(from.tx_bytes, to.tx_bytes) }
    }
}

/// A request's slot is the position of its first port.
#[derive(Debug)]
pub(super) struct ReadThroughput {
    samples: Vec<Sample>,
    unanswered: usize,
}

impl ReadThroughput {
    pub(super) fn start(
        job: JobId,
        ports: &[PortId],
        chunk: usize,
        requests: &mut Requests,
    ) -> Self {
        let family = requests.netlink.family();
        if family.is_some_and(|family| family.operation(command::THROUGHPUT).is_none()) {
            ask_singly(job, 0, ports, requests);
        } else {
            for (index, ports) in ports.chunks(chunk).enumerate() {
                requests.send(job, index * chunk, Request::Throughput(ports.to_vec()));
            }
        }
        let blank = |&port| Sample { port, time: Time(0), counters: Err(Error::NotReady) };
        Self { samples: ports.iter().map(blank).collect(), unanswered: ports.len() }
    }

    pub(super) fn answer(
        &mut self,
        Answer { job, slot, request, result }: Answer,
        now: Time,
        requests: &mut Requests,
    ) -> Result<Option<Vec<Sample>>, Error> {
        match (result, request) {
            (Ok(Reply::Throughput(entries)), _) => {
                (slot..).zip(entries).for_each(|(slot, e)| self.note(slot, now, Ok(e.counters)));
            }
            (Ok(Reply::Counters(counters)), _) => self.note(slot, now, Ok(counters)),
            // One bad port fails its whole chunk, and must not hide the others.
            (Err(error), Request::Throughput(ports))
                if error.is_local() || error == Error::Unsupported =>
            {
                ask_singly(job, slot, &ports, requests);
            }
            (Err(error), _) if error.is_local() => self.note(slot, now, Err(error)),
            (Err(error), _) => return Err(error),
            (Ok(_), _) => {}
        }
        Ok((self.unanswered == 0).then(|| mem::take(&mut self.samples)))
    }

    fn note(&mut self, slot: usize, time: Time, counters: Result<Counters, Error>) {
        self.samples[slot] = Sample { port: self.samples[slot].port, time, counters };
        self.unanswered -= 1;
    }
}

fn ask_singly(job: JobId, first: usize, ports: &[PortId], requests: &mut Requests) {
    for (slot, port) in (first..).zip(ports) {
        requests.send(job, slot, Request::Counters(*port));
    }
}
