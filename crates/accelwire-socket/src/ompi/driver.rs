//! The loop that every blocking call runs.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::{Cause, Endpoint, Event, Link, Request, Stage, Step};
use accelwire_os::Clock;

use super::Error;
use super::ended::Ended;
use super::sockets::Sockets;

/// While the caller computes, no socket is read. The machine's timers count no more than this of
/// such a spell, or they would blame a peer whose answer has long been waiting.
const LONGEST_ABSENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Driver {
    pub machine: Endpoint,
    pub sockets: Sockets,
    pub ended: Ended,
    pub finished: bool,
    /// The machine has had a command since it last said to wait.
    commanded: bool,
    paused: BTreeMap<Link, Rank>,
    clock: Clock,
    /// When the clock was last read.
    now: Time,
    /// How far the machine's time is behind the clock.
    lag: Duration,
}

impl Driver {
    pub(super) fn new(machine: Endpoint, sockets: Sockets) -> Self {
        Self {
            clock: *sockets.links.reactor.clock(),
            machine,
            sockets,
            ended: Ended::default(),
            finished: false,
            commanded: false,
            paused: BTreeMap::new(),
            now: Time(0),
            lag: Duration::ZERO,
        }
    }

    /// The machine, for a command.
    pub(super) fn command(&mut self) -> &mut Endpoint {
        self.commanded = true;
        self.sockets.links.reactor.wake();
        &mut self.machine
    }

    /// The machine, for a command that starts a request.
    pub(super) fn start(&mut self) -> &mut Endpoint {
        self.ended.expect_one();
        self.command()
    }

    /// Runs until `goal` gives something, or the time is up and the sockets have been looked at.
    pub(super) fn run<T>(
        &mut self,
        timeout: Option<Duration>,
        mut goal: impl FnMut(&mut Self) -> Option<T>,
    ) -> io::Result<Option<T>> {
        if !self.commanded
            && let Some(reached) = goal(self)
        {
            return Ok(Some(reached));
        }
        self.work();
        let deadline = timeout.map(|timeout| self.now + timeout);
        let mut late = false;
        loop {
            let reached = goal(self);
            if reached.is_some() || late {
                return Ok(reached);
            }
            let any_ready = self.sockets.transfer(&mut self.machine, deadline)?;
            self.now = self.clock.now();
            self.obey();
            late = deadline.is_some_and(|deadline| deadline <= self.now);
            // A socket may have more, and an edge-triggered caller would not hear of it again.
            if late && any_ready {
                self.sockets.links.reactor.wake();
            }
        }
    }

    /// Does all that needs no waiting, at the start of a call.
    pub(super) fn work(&mut self) {
        let now = self.clock.now();
        self.lag += now.since(self.now).saturating_sub(LONGEST_ABSENCE);
        (self.now, self.commanded) = (now, false);
        self.obey();
    }

    pub(super) fn timed_out(&self, stage: Option<Stage>, request: Option<Request>) -> Error {
        let mut paused: Vec<Rank> = self.paused.values().copied().collect();
        paused.sort_unstable();
        paused.dedup();
        Error::TimedOut { stage, paused, request, buf: None }
    }

    /// Follows the machine's steps.
    fn obey(&mut self) {
        let now = Time(0) + self.now.since(Time(0) + self.lag);
        loop {
            match self.machine.poll(now) {
                Step::Event(event) => self.note(event),
                Step::Write(link) => self.sockets.links.write(&mut self.machine, link),
                Step::Dial { link, peer, attempt } => {
                    self.sockets.dial(&mut self.machine, link, peer, attempt);
                }
                Step::CloseOutput(link) => {
                    self.sockets.links.close_output(link);
                    self.sockets.links.resume_reading(&mut self.machine, link);
                    self.sockets.links.watch_delivery(link);
                }
                Step::Close(link) => {
                    self.paused.remove(&link);
                    self.sockets.links.close(link);
                }
                Step::Wait(deadline) => {
                    let deadline = deadline.map(|deadline| deadline + self.lag);
                    return self.sockets.links.set_deadline(deadline);
                }
            }
        }
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Sent { request, .. } | Event::Received { request, .. } => {
                self.ended.add(request, event);
            }
            Event::Paused { peer, link, .. } => {
                log::debug!("rank {peer} has filled `max_unexpected_bytes`, and is not being read");
                self.paused.insert(link, peer);
            }
            Event::Resumed { link, .. } => {
                self.paused.remove(&link);
                self.sockets.links.resume_reading(&mut self.machine, link);
            }
            Event::Disconnected { peer, cause: Cause::Closed, .. } => {
                log::debug!("rank {peer} left")
            }
            Event::Disconnected { peer, cause, .. } => log::warn!("rank {peer} has gone: {cause}"),
            Event::Rejected { link, reason, .. } => {
                log::info!("dropped {}: {reason}", self.sockets.describe(link));
            }
            Event::Finished => self.finished = true,
            _ => {}
        }
    }
}
