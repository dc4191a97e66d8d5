//! The loop that every blocking call runs: poll the machine, do as it says, wait on the sockets.

use std::io;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::{Cause, Endpoint, Event, Request, Step};
use accelwire_os::Clock;

use super::ended::Ended;
use super::sockets::Sockets;

/// A call that needs no input still looks at the sockets this often. Otherwise a rank that only
/// sends would answer no hello.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Driver {
    pub machine: Endpoint,
    pub sockets: Sockets,
    pub ended: Ended,
    pub finished: bool,
    pub clock: Clock,
    pub signals_commands: bool,
    /// The machine has had a command since it last said to wait.
    commanded: bool,
    next_look: Time,
}

impl Driver {
    pub(super) fn new(machine: Endpoint, sockets: Sockets) -> Self {
        Self {
            clock: *sockets.links.reactor.clock(),
            machine,
            sockets,
            ended: Ended::default(),
            finished: false,
            signals_commands: true,
            commanded: false,
            next_look: Time(0),
        }
    }

    /// The machine, for a command that a later call will act on.
    #[inline]
    pub(super) fn command(&mut self) -> &mut Endpoint {
        self.commanded = true;
        if self.signals_commands {
            self.sockets.links.reactor.wake();
        }
        &mut self.machine
    }

    /// The machine, for a command that starts a request.
    #[inline]
    pub(super) fn start(&mut self) -> &mut Endpoint {
        self.ended.expect_one();
        self.command()
    }

    /// Runs until `goal` gives something, or the time is up and the sockets have been looked at.
    #[inline]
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
        let mut now = self.work();
        let (deadline, mut late) = (timeout.map(|timeout| now + timeout), false);
        if now >= self.next_look {
            self.next_look = now + LOOK_INTERVAL;
            self.sockets.transfer(&mut self.machine, now, Some(now))?;
            self.run_steps(now);
        }
        loop {
            let reached = goal(self);
            if reached.is_some() || late {
                return Ok(reached);
            }
            let any_ready = self.sockets.transfer(&mut self.machine, now, deadline)?;
            now = self.clock.now();
            self.next_look = now + LOOK_INTERVAL;
            self.run_steps(now);
            late = deadline.is_some_and(|deadline| deadline <= now);
            // A socket may have more, and an edge-triggered caller would not hear of it again.
            if late && any_ready {
                self.sockets.links.reactor.wake();
            }
        }
    }

    /// The end of `request` if a wait has nothing to do, as most have when many were started together.
    #[inline]
    pub(super) fn take_at_once(&mut self, request: Request) -> Option<Event> {
        if self.commanded { None } else { self.ended.take_next(request) }
    }

    /// Says whether it ended in time.
    pub(super) fn run_until_ended(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> io::Result<bool> {
        let ended = |driver: &mut Self| driver.machine.stage(request).is_none().then_some(());
        Ok(self.run(timeout, ended)?.is_some())
    }

    /// Does all that needs no input, at the start of a call, and gives the time.
    pub(super) fn work(&mut self) -> Time {
        let now = self.clock.now();
        self.commanded = false;
        self.machine.resume(now);
        self.run_steps(now);
        now
    }

    fn run_steps(&mut self, now: Time) {
        loop {
            let links = &mut self.sockets.links;
            match self.machine.poll(now) {
                Step::Event(event) if event.request().is_some() => self.ended.add(event),
                Step::Event(event) => self.note(event),
                Step::Write(link) => self.sockets.write(&mut self.machine, link),
                Step::Dial { link, peer, attempt } => {
                    self.sockets.dial(&mut self.machine, link, peer, attempt);
                }
                Step::CloseOutput(link) => {
                    links.close_output(link);
                    links.resume_reading(&mut self.machine, link);
                    links.watch_delivery(link);
                }
                Step::Close(link) => links.close(link),
                Step::Wait(deadline) => return links.set_deadline(deadline),
            }
        }
    }

    #[cold]
    fn note(&mut self, event: Event) {
        match event {
            Event::Paused { peer, .. } => {
                log::debug!("rank {peer} is not being read until its messages are received");
            }
            Event::Resumed { link, .. } => {
                self.sockets.links.resume_reading(&mut self.machine, link);
            }
            Event::Disconnected { peer, cause: Cause::Closed, .. } => {
                log::debug!("rank {peer} left")
            }
            Event::Disconnected { peer, cause, .. } => log::warn!("rank {peer} has gone: {cause}"),
            Event::Rejected { link, reason, .. } => {
                log::info!("dropped {}: {reason}", self.sockets.describe(link));
            }
            Event::Stray { stray, .. } => log::warn!("{stray}; it may be waiting for us"),
            Event::Finished => self.finished = true,
            _ => {}
        }
    }
}
