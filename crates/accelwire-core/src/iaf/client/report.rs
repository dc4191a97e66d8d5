//! Reading all that decides whether one port carries traffic, and waiting for its link to train.

use core::fmt;
use core::time::Duration;

use super::call::about;
use super::change::Next;
use super::requests::Answer;
use crate::Time;
use crate::iaf::health::PortCondition;
use crate::iaf::wire::{Health, PortId, PortSet, Reply, Request};

/// All that decides whether one port carries traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortReport {
    /// The port.
    pub port: PortId,
    /// Whether it has a cable or a channel.
    pub connected: bool,
    /// Whether its link is wanted up.
    pub enabled: bool,
    /// Its health, and whether routing may and does use it.
    pub condition: PortCondition,
}

/// Shows as "enabled and barred from routing; its link is healthy, and routing does not use it".
impl fmt::Display for PortReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let enabled = if self.enabled { "enabled" } else { "disabled" };
        let usage = if self.condition.barred { "barred from routing" } else { "open to routing" };
        if !self.connected {
            return write!(f, "{enabled} and {usage}, but nothing is connected to it");
        }
        let routed =
            if self.condition.routed { "routing uses it" } else { "routing does not use it" };
        write!(f, "{enabled} and {usage}; its link is {}, and {routed}", self.condition.link())
    }
}

/// Asks whether the port is connected, and then for its two switches, its routing and its status.
/// While it waits for the link, it repeats those four.
#[derive(Debug)]
pub(super) struct ReadReport {
    report: PortReport,
    wait: bool,
    deadline: Option<Time>,
}

impl ReadReport {
    pub(super) fn start(port: PortId, wait: bool) -> (Self, Request) {
        let report = PortReport { port, ..PortReport::default() };
        (Self { report, wait, deadline: None }, Request::SubdeviceProperties(port.subdevice_id()))
    }

    pub(super) fn answer(
        &mut self,
        answer: Answer,
        now: Time,
        timeout: Duration,
    ) -> Next<PortReport> {
        let deadline = *self.deadline.get_or_insert(now + timeout);
        let (port, report) = (self.report.port, &mut self.report);
        match (answer.request, answer.result) {
            (_, Err(error)) => Next::Finish(Err(error)),
            (_, Ok(Reply::SubdeviceProperties(tile))) => {
                report.connected = tile.connected_ports().any(|number| number == port.number);
                Next::Send(about(port, Request::Enabled))
            }
            (Request::Enabled(..), Ok(reply)) => {
                report.enabled = is_on(&reply);
                Next::Send(about(port, Request::Usage))
            }
            (Request::Usage(..), Ok(reply)) => {
                report.condition.barred = !is_on(&reply);
                Next::Send(Request::Routed(port.subdevice_id(), PortSet::one(port.number)))
            }
            (_, Ok(Reply::Status(all))) => {
                report.condition.status = all.first().copied().unwrap_or_default();
                let is_training = report.connected
                    && report.enabled
                    && !report.condition.barred
                    && report.condition.status.health != Health::Failed
                    && !report.condition.carries_traffic();
                match self.wait && is_training && now < deadline {
                    true => Next::SendBy(about(port, Request::Enabled), deadline),
                    false => Next::Finish(Ok(*report)),
                }
            }
            (_, Ok(reply)) => {
                report.condition.routed = is_on(&reply);
                Next::Send(about(port, Request::Status))
            }
        }
    }
}

fn is_on(reply: &Reply) -> bool {
    matches!(reply, Reply::States(states) if states.iter().any(|state| state.on))
}
