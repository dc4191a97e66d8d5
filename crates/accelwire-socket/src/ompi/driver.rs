//! The loop that every blocking call runs: poll the machine, do as it says, wait on the sockets.

use std::time::Duration;
use std::{io, mem};

use accelwire_core::Time;
use accelwire_core::ompi::collective::{Element, Form};
use accelwire_core::ompi::endpoint::{Cause, Config, Endpoint, Event, Request, Status, Step};
use accelwire_core::ompi::{Communicator, Envelope, Pattern, Rank, RecvBuf};
use accelwire_os::{Clock, earliest};

use super::long_wait::LongWait;
use super::sockets::Sockets;

/// After so many calls that have not polled, one does: for the other peers, timers and deaths.
const MAX_STRAIGHT_CALLS: u32 = 128;

/// Sends that are started within this time of one that left at once are queued behind it.
const BURST: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub(super) struct Driver {
    pub machine: Endpoint,
    pub sockets: Sockets,
    pub is_closing: bool,
    pub finished: bool,
    /// Commands and new results make the lent descriptor signal.
    pub signals: bool,
    clock: Clock,
    /// The machine has had a command since the last call that waits.
    commanded: bool,
    /// How many more calls may take the straight path through shared memory.
    straight_calls: u32,
    /// Every other rank is in shared memory, so no socket can need us.
    pub is_one_host: bool,
    /// The ranks to which a send has left at once since then, and when that burst ends.
    burst: Vec<Rank>,
    burst_end: Time,
    /// How many requests had ended, and how many messages had found no receive, at the last signal.
    signalled: (u64, u64),
    /// A peer has gone or been paused since then, which a probe would show.
    has_peer_news: bool,
    /// One of the results is the present call's own, and so no news.
    is_taking: bool,
    long_wait: LongWait,
}

impl Driver {
    pub(super) fn new(mut machine: Endpoint, sockets: Sockets) -> Self {
        machine.keep_results(true);
        Self {
            clock: *sockets.links.reactor.clock(),
            machine,
            sockets,
            is_closing: false,
            finished: false,
            signals: true,
            commanded: false,
            straight_calls: 0,
            is_one_host: false,
            burst: Vec::new(),
            burst_end: Time(0),
            signalled: (0, 0),
            has_peer_news: false,
            is_taking: false,
            long_wait: LongWait::default(),
        }
    }

    /// The machine, for a command that a later call will act on.
    #[inline]
    pub(super) fn command(&mut self) -> &mut Endpoint {
        self.commanded = true;
        if self.signals {
            self.sockets.links.reactor.wake();
        }
        &mut self.machine
    }

    /// Writes the send that was just started if it is the first on its link, since the caller may
    /// now compute for long. Those that follow it closely wait, and share one write.
    #[inline]
    pub(super) fn write_if_first(&mut self) {
        let Some(rank) = self.machine.idle_destination() else { return };
        if !self.burst.is_empty() && self.clock.now() > self.burst_end {
            self.burst.clear();
        }
        if !self.burst.contains(&rank) {
            self.burst.push(rank);
            self.burst_end = self.work() + BURST;
        }
    }

    /// Starts a request and does all that needs no input, unless it has ended in shared memory.
    #[inline]
    pub(super) fn start_now(&mut self, start: impl FnOnce(&mut Endpoint) -> Request) -> Request {
        let may_go_straight = self.may_go_straight();
        let request = start(self.command());
        if may_go_straight && self.machine.stats().requests_awaited == 0 {
            self.commanded = false;
        } else {
            self.work();
        }
        request
    }

    /// Posts a receive. If its message was held, that needs no poll unless it is time for one.
    #[inline]
    pub(super) fn receive<T>(&mut self, pattern: Pattern, buf: RecvBuf<T>) -> Request {
        let may_go_straight = self.may_go_straight();
        let request = self.command().receive(pattern, buf);
        if may_go_straight && self.machine.has_ended(request) {
            self.commanded = false;
        }
        request
    }

    /// Sends with no request, if that can be done at once.
    #[inline]
    pub(super) fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        self.may_go_straight() && self.machine.send_now(to, bytes)
    }

    /// Receives with no request, if the message comes within a brief spin.
    #[inline]
    pub(super) fn receive_now<'a>(
        &mut self,
        pattern: Pattern,
        room: impl FnOnce(usize) -> Option<&'a mut [u8]>,
        timeout: Option<Duration>,
    ) -> Option<Status> {
        self.may_go_straight().then_some(())?;
        let mut glance = self.sockets.glance(timeout, self.is_one_host);
        self.machine.receive_now(pattern, room, || glance.goes_on())
    }

    /// Runs a collective with no request, for as long as its messages come within a brief spin. If
    /// it gives a request, the caller is to wait for that at once.
    #[inline]
    pub(super) fn collective_now<T: Element>(
        &mut self,
        on: Communicator,
        form: Form<'_>,
        values: &mut Vec<T>,
        timeout: Option<Duration>,
    ) -> Option<Request> {
        if !self.may_go_straight() {
            return Some(self.command().collective(on, form, mem::take(values).into()));
        }
        let mut glance = self.sockets.glance(timeout, self.is_one_host);
        let request = self.machine.collective_now(on, form, values, || glance.goes_on())?;
        if self.machine.stats().requests_awaited > 0 {
            self.command();
        }
        Some(request)
    }

    #[inline]
    fn may_go_straight(&mut self) -> bool {
        self.straight_calls = self.straight_calls.saturating_sub(1);
        self.straight_calls > 0
            && !self.commanded
            && (self.is_one_host || self.clock.now() < self.sockets.next_look)
    }

    /// Takes the machine, and leaves one that has aborted.
    pub(super) fn take_machine(&mut self) -> Endpoint {
        let mut spent =
            Endpoint::new(self.machine.name(), self.machine.size(), 0, Config::default());
        spent.abort();
        mem::replace(&mut self.machine, spent)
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
        let mut now = self.start_waiting()?;
        let (deadline, mut late) = (timeout.map(|timeout| now + timeout), false);
        loop {
            let reached = goal(self);
            if reached.is_some() || late {
                self.signal_news();
                self.sockets.doze_if_lent(&mut self.machine, now);
                return Ok(reached);
            }
            let any_ready = self.sockets.transfer(&mut self.machine, now, deadline)?;
            now = self.clock.now();
            self.run_steps(now);
            late = deadline.is_some_and(|deadline| deadline <= now);
            // A socket may have more, and an edge-triggered caller would not hear of it again.
            if late && any_ready {
                self.sockets.links.reactor.wake();
            }
        }
    }

    /// Whether a wait for `request` has nothing to do, as most have when many were started together.
    #[inline]
    pub(super) fn is_ready(&mut self, request: Request) -> bool {
        !self.commanded && self.machine.has_ended(request)
    }

    /// Says whether it has ended in time, or is unknown. The caller is to take its result.
    pub(super) fn run_until_ended(
        &mut self,
        request: Request,
        timeout: Option<Duration>,
    ) -> io::Result<bool> {
        let ended = |driver: &mut Self| {
            driver.is_taking = driver.machine.has_ended(request);
            (driver.is_taking || !driver.machine.is_awaited(request)).then_some(())
        };
        let has_ended = self.run(timeout, ended);
        self.is_taking = false;
        Ok(has_ended?.is_some())
    }

    /// As [`run_until_ended`](Self::run_until_ended), for a caller that spins by itself. It leaves
    /// the lent descriptor to that caller's `progress`.
    pub(super) fn look_for(&mut self, request: Request) -> io::Result<bool> {
        let now = self.start_waiting()?;
        if !self.machine.has_ended(request) && self.sockets.look_briefly(&mut self.machine, now)? {
            self.run_steps(now);
        }
        Ok(self.machine.has_ended(request) || !self.machine.is_awaited(request))
    }

    /// Does all that needs no input, and gives the time.
    pub(super) fn work(&mut self) -> Time {
        let now = self.clock.now();
        self.machine.resume(now);
        self.run_steps(now);
        now
    }

    fn start_waiting(&mut self) -> io::Result<Time> {
        self.commanded = false;
        self.straight_calls = if self.sockets.shares_memory() { MAX_STRAIGHT_CALLS } else { 0 };
        self.burst.clear();
        let now = self.work();
        if now >= self.sockets.next_look {
            self.sockets.transfer(&mut self.machine, now, Some(now))?;
            self.run_steps(now);
        }
        Ok(now)
    }

    /// Whichever call has read the input, a loop around the lent descriptor must hear of it.
    #[inline]
    fn signal_news(&mut self) {
        let stats = self.machine.stats();
        let (ended, held) =
            mem::replace(&mut self.signalled, (stats.requests_ended, stats.unexpected_messages));
        let has_results =
            stats.results_waiting > u64::from(self.is_taking) && stats.requests_ended != ended;
        let has_peer_news = mem::take(&mut self.has_peer_news);
        if self.signals && (has_results || has_peer_news || stats.unexpected_messages != held) {
            self.sockets.links.reactor.wake();
        }
    }

    fn run_steps(&mut self, now: Time) {
        loop {
            let links = &mut self.sockets.links;
            match self.machine.poll(now) {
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
                Step::Close(link) => {
                    if let Some(len) = links.unacknowledged(link) {
                        self.machine.unacknowledged(link, len);
                    }
                    links.close(link);
                }
                Step::Wait(deadline) => {
                    let is_closing = self.is_closing && !self.finished;
                    let report = self.long_wait.watch(now, &self.machine, is_closing);
                    return links.set_deadline(earliest(deadline, report));
                }
            }
        }
    }

    #[cold]
    fn note(&mut self, event: Event) {
        self.has_peer_news |= matches!(event, Event::Paused { .. } | Event::Disconnected { .. });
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
            Event::Finished => {
                self.finished = true;
                // Frees the ports now, and not when the last handle goes.
                self.sockets.take();
            }
            _ => {}
        }
    }
}
