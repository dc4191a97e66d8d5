//! A receiver's link to one transmitter: the probe and then the payloads.

use super::report::Reports;
use super::{Error, Event};
use crate::Time;
use crate::cdi::fabric;
use crate::cdi::payload::{self, Reassembler};
use crate::cdi::probe::Remote;
use crate::cdi::wire::{LONGEST_PROBE, PROBE_COUNT, is_probe};

#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) remote: Remote,
    pub(super) socket: Socket,
    pub(super) fabric: fabric::Receiver,
    pub(super) reassembler: Reassembler,
    probes_left: u16,
}

/// What the caller has for this link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Socket {
    Awaited,
    Listener,
    Stream,
}

/// What a batch of messages means to the control channel.
pub(super) enum Progress {
    Nothing,
    Probed,
    Data,
}

impl Incoming {
    pub(super) fn new(remote: Remote, config: payload::Config) -> Self {
        Self {
            socket: Socket::Awaited,
            fabric: fabric::Receiver::new(config.max_message_bytes.max(LONGEST_PROBE)),
            reassembler: Reassembler::new(remote.version.layout(), config),
            remote,
            probes_left: PROBE_COUNT,
        }
    }

    /// Takes the messages that were read. It stops at the end of the probe, so that the link is
    /// reported up ahead of its payloads.
    pub(super) fn take_messages(
        &mut self,
        now: Time,
        reports: &mut Reports,
    ) -> Result<Progress, Error> {
        let mut progress = Progress::Nothing;
        while let Some(message) = self.fabric.next_message()? {
            if self.probes_left > 0 {
                if !is_probe(message) {
                    return Err(Error::BadProbe);
                }
                self.probes_left -= 1;
                if self.probes_left == 0 {
                    return Ok(Progress::Probed);
                }
                continue;
            }
            progress = Progress::Data;
            if let Err(error) = self.reassembler.push(message) {
                reports.dropped_packet(self.remote.peer, error);
            }
            self.report_payloads(now, reports);
        }
        Ok(progress)
    }

    /// Gives when to call this again.
    pub(super) fn report_payloads(&mut self, now: Time, reports: &mut Reports) -> Option<Time> {
        let peer = self.remote.peer;
        loop {
            reports.event(match self.reassembler.poll(now) {
                payload::Step::Event(payload::Event::Payload { payload }) => {
                    Event::Payload { peer, payload }
                }
                payload::Step::Event(payload::Event::Lost { loss }) => Event::Lost { peer, loss },
                payload::Step::Wait(deadline) => return deadline,
            });
        }
    }
}
