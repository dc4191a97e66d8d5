//! A transmitter's link: the probe and then the payloads, cut as the stream has room for them.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::{fmt, mem};

use super::report::Reports;
use super::{Error, Event, SendId};
use crate::Time;
use crate::cdi::fabric::Sender;
use crate::cdi::payload::{self, Cutter};
use crate::cdi::probe::{Link, Remote};
use crate::cdi::wire::{Gid, Metadata, PROBE_COUNT, encode_probe};

/// How much is copied out for one write: few system calls, and still within a core's own cache.
const STAGE_SIZE: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Outgoing {
    pub(super) link: Link,
    pub(super) remote: Remote,
    pub(super) fabric: Sender,
    cutter: Cutter,
    probes_sent: u16,
    /// Sends in order: first those that are all cut, then the others.
    sends: VecDeque<Send>,
    cut_count: usize,
    /// The count of completions when the sends last made progress, and how long they may rest.
    stall: Option<(u64, Time)>,
}

struct Send {
    id: SendId,
    buf: Vec<u8>,
    metadata: Metadata,
    /// Once it is cut: how many messages have to complete for it, or why it was refused.
    outcome: Result<u64, Error>,
}

impl Outgoing {
    pub(super) fn new(link: Link, remote: Remote, gid: Gid, config: payload::Config) -> Self {
        Self {
            link,
            cutter: Cutter::new(remote.version.layout(), config),
            remote,
            fabric: Sender::new(gid),
            probes_sent: 0,
            sends: VecDeque::new(),
            cut_count: 0,
            stall: None,
        }
    }

    pub(super) fn queue(&mut self, id: SendId, metadata: Metadata, buf: Vec<u8>) {
        self.sends.push_back(Send { id, buf, metadata, outcome: Ok(u64::MAX) });
    }

    pub(super) fn pending(&self) -> usize {
        self.sends.len()
    }

    /// Refills the output once it has all been written, so that no byte is moved twice.
    pub(super) fn stage(&mut self) {
        if !self.fabric.write_buf().is_empty() {
            return;
        }
        let mut probe = Vec::new();
        while self.fabric.has_room() && self.fabric.write_buf().len() < STAGE_SIZE {
            if self.probes_sent < PROBE_COUNT {
                probe.clear();
                encode_probe(self.probes_sent, self.remote.version.layout(), &mut probe);
                self.probes_sent += u16::from(self.fabric.send(&[&probe]).is_ok());
            } else if !self.stage_packet() {
                return;
            }
        }
    }

    /// Gives whether there was anything left to cut.
    fn stage_packet(&mut self) -> bool {
        let Some(send) = self.sends.get_mut(self.cut_count) else { return false };
        if self.cutter.is_done()
            && let Err(error) = self.cutter.start(mem::take(&mut send.metadata), send.buf.len())
        {
            send.outcome = Err(error.into());
        }
        if let Some((header, range)) = self.cutter.next_packet() {
            send.outcome = self.fabric.send(&[header, &send.buf[range]]).map_err(Error::from);
        }
        self.cut_count += usize::from(self.cutter.is_done());
        true
    }

    /// Gives back the sends at the front whose fate is known.
    pub(super) fn settle(&mut self, reports: &mut Reports) {
        let completed = self.fabric.completed();
        let known = |send: &mut Send| !send.outcome.as_ref().is_ok_and(|&last| last > completed);
        while self.cut_count > 0
            && let Some(Send { id, buf, outcome, .. }) = self.sends.pop_front_if(known)
        {
            self.cut_count -= 1;
            reports.event(Event::Sent { id, buf, result: outcome.map(drop) });
        }
    }

    /// When pending sends count as stuck. It moves to `renewed` whenever a packet has completed.
    pub(super) fn stall_deadline(&mut self, renewed: Time) -> Option<Time> {
        let completed = self.fabric.completed();
        self.stall = match self.stall {
            _ if self.sends.is_empty() => None,
            Some((before, _)) if before == completed => self.stall,
            _ => Some((completed, renewed)),
        };
        self.stall.map(|(_, deadline)| deadline)
    }

    /// Gives back all sends.
    pub(super) fn end(mut self, reports: &mut Reports) {
        self.settle(reports);
        for Send { id, buf, outcome, .. } in self.sends {
            reports.event(Event::Sent { id, buf, result: outcome.and(Err(Error::Interrupted)) });
        }
    }
}

impl fmt::Debug for Send {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Send({}, {} bytes)", self.id.0, self.buf.len())
    }
}
