//! How a receiver's links end, so that whatever was confirmed is delivered.
//!
//! A fabric with [`Confirmation::Explicit`] stops confirming, tells its transmitter behind the last
//! confirmation, and discards the rest. Any other has confirmed more than we have seen, so it is
//! *drained*: read until it has been quiet for a while.

use alloc::vec::Vec;
use core::time::Duration;

use super::incoming::{Source, Timer};
use super::{Confirmation, Error, Fabric, Incoming, Sealed, earliest};
use crate::Time;
use crate::cdi::payload;
use crate::cdi::probe::{GOODBYE, Link};

/// A link is drained when it has been quiet for `close_pause`, within these bounds. An SDK repeats
/// its Reset after a second, and takes only the latest one's Ack.
const DRAIN_TIMES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_millis(500));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// Its messages are delivered until it falls quiet.
    Draining,
    /// Its messages are read, since closing with input unread would reset the connection and could
    /// lose confirmations. But they are neither delivered nor confirmed.
    Discarding,
    Ended,
}

#[derive(Debug)]
pub(super) struct Shutdown {
    /// A command does not know the time, so `poll` turns this into the deadline.
    linger: Duration,
    /// When to close whatever the transmitters do.
    deadline: Time,
    /// When a Reset can no longer spoil the last payload.
    pause_end: Time,
}

impl Incoming {
    pub(super) fn shutdown(&mut self, linger: Duration) {
        if self.is_closed() {
            return;
        }
        if self.shutdown.is_none() {
            self.paused = false;
            self.control.stop_answering_calls();
            for (&link, source) in self.links.iter_mut().filter(|(_, it)| it.phase == Phase::Open) {
                source.admitted = self.reassemblers.backlog(link).map(|(count, _)| count);
                self.timers.start(Timer::Quiet(link), self.config.probe.stage_timeout);
            }
        }
        let first = Shutdown { linger, deadline: Time(u64::MAX), pause_end: self.pause_end() };
        let shutdown = self.shutdown.get_or_insert(first);
        shutdown.linger = shutdown.linger.min(linger);
    }

    /// Whether a shutdown has had all that it wants of an open link.
    fn has_finished(&self, link: Link) -> bool {
        let is_midway = |source: &Source| source.admitted.is_some_and(|count| count > 0);
        self.shutdown.is_some() && (self.paused || !self.links.get(&link).is_some_and(is_midway))
    }

    /// Whether a shutdown, or before that the payload limit, takes no more from an open link. A fabric
    /// that confirms by itself is read on, since that is also what sends its confirmations.
    pub(super) fn admits_no_more(&self, link: Link) -> bool {
        let is_at_limit = self.payload_limit.is_some_and(|limit| limit <= self.reports.payloads());
        self.is_explicit()
            && if self.shutdown.is_some() { self.has_finished(link) } else { is_at_limit }
    }

    /// Ends a link that cannot go on, and says why.
    pub(crate) fn link_broke(&mut self, link: Link, error: Error) {
        if let Some(source) = self.links.get_mut(&link).filter(|it| it.phase != Phase::Ended) {
            source.phase = Phase::Ended;
            self.reports.dropped(source.remote.peer, error);
            self.control.failed(link);
            self.release_reset(link);
        }
    }

    /// The link has nothing more to give. Unless that has been explained, a goodbye gets a moment.
    pub(crate) fn hung_up(&mut self, link: Link) {
        let Some(source) = self.links.get_mut(&link) else { return };
        let phase = core::mem::replace(&mut source.phase, Phase::Ended);
        self.timers.stop(Timer::Quiet(link));
        let was_told = self.shutdown.is_some() && phase != Phase::Open;
        self.release_reset(link);
        if phase != Phase::Ended && !was_told {
            self.control.hung_up(link);
        }
    }

    /// Ends a connection whose payload will not be delivered, before that is confirmed.
    pub(super) fn refuse(&mut self, link: Link, error: payload::Error, now: Time) {
        self.reassemblers.remove(link, now);
        self.report_payloads(now);
        if self.is_explicit()
            && let Some(source) = self.links.get(&link)
        {
            self.reports.dropped(source.remote.peer, error.into());
            self.begin_to_end(link);
        } else {
            self.link_broke(link, error.into());
        }
    }

    /// A link that is not being read may hold confirmed messages, so silence must not end it.
    pub(super) fn excuse_unread_links(&mut self) {
        if !self.is_explicit() && (self.paused || self.reassemblers.has_waiting()) {
            let unread = self.links.keys().filter(|&&link| !self.wants_messages(link));
            for link in unread.copied().collect::<Vec<_>>() {
                self.control.data_received(link);
            }
        }
    }

    /// Keeps a Reset from overtaking messages that their sender takes as delivered.
    pub(super) fn hold_reset(&mut self) {
        let Some((link, datagram, from)) =
            self.control.peek_reset().filter(|_| !self.is_explicit())
        else {
            return;
        };
        let drain_time = self.drain_time();
        let Some(source) = self.links.get_mut(&link).filter(|it| it.phase != Phase::Ended) else {
            return;
        };
        if source.reset.as_ref().is_none_or(|(held, _)| held.body != GOODBYE) {
            source.reset = Some((datagram, from));
        }
        if source.phase == Phase::Open {
            source.phase = Phase::Draining;
            self.timers.start(Timer::Quiet(link), drain_time);
        }
        self.port_mut().take_input();
    }

    /// Counts data on a link that is ending. A transmitter that never stops is cut off.
    pub(super) fn note_late_data(&mut self, link: Link, length: usize, now: Time) {
        let (drain_time, timeout) = (self.drain_time(), self.config.probe.stage_timeout);
        let Some(source) = self.links.get_mut(&link) else { return };
        source.late_bytes = source.late_bytes.saturating_add(length);
        let quiet = if source.phase == Phase::Open { timeout } else { drain_time };
        self.timers.start(Timer::Quiet(link), quiet);
        if source.late_bytes / 2 > self.config.payload.max_buffered_bytes {
            self.refuse(link, payload::Error::Crowded, now);
        }
    }

    /// Tells one transmitter that its link ends, and gives whether there was one to tell.
    pub(super) fn tell_one<F: Fabric<Self> + ?Sized>(&mut self, fabric: &mut F) -> bool {
        let Some(link) = self.untold.pop_first() else { return false };
        match self.is_explicit() {
            true => fabric.close_output(link),
            false => self.control.ask_to_start_over(link),
        }
        true
    }

    /// Acts on one timer that has run out, and gives whether there was one.
    pub(super) fn expire_timer(&mut self, now: Time) -> bool {
        if self.paused || !self.reassemblers.has_waiting() {
            self.timers.stop(Timer::Crowded);
        } else if self.timers.deadline(Timer::Crowded).is_none() {
            self.links.values_mut().for_each(|source| source.has_moved = false);
            self.timers.start(Timer::Crowded, self.config.probe.silence_timeout / 4);
        }
        let Some(timer) = self.timers.expired(now) else { return false };
        match timer {
            Timer::Announce(link) => self.control.announce(link),
            Timer::Quiet(link) if self.confirmation.is_none() => self.end_link(link, now),
            Timer::Quiet(link) => match self.links.get(&link).map(|source| source.phase) {
                Some(Phase::Open) => self.begin_to_end(link),
                _ => self.hung_up(link),
            },
            Timer::Crowded => {
                let holders = self.reassemblers.holders();
                let is_stalled = |link: &Link| self.links.get(link).is_some_and(|it| !it.has_moved);
                for link in holders.filter(is_stalled).collect::<Vec<_>>() {
                    self.refuse(link, payload::Error::Crowded, now);
                }
            }
        }
        true
    }

    /// Takes a shutdown one step further, and gives whether there was one to take.
    pub(super) fn continue_shutdown(&mut self, now: Time) -> bool {
        if self.is_closed() {
            // Plain UDP's links are unknown to the control channel.
            let link = self.links.first_key_value().map(|(&link, _)| link);
            return link.map(|link| self.end_link(link, now)).is_some();
        }
        // A fabric that cannot stop confirming would put the end of the pause off for ever.
        let pause_end = Some(self.pause_end()).filter(|_| self.is_explicit());
        let Some(shutdown) = &mut self.shutdown else { return false };
        shutdown.deadline = shutdown.deadline.min(now + shutdown.linger);
        shutdown.pause_end = pause_end.unwrap_or(shutdown.pause_end);
        let (is_late, has_paused) = (shutdown.deadline <= now, shutdown.pause_end <= now);
        let live = || self.links.iter().filter(|(_, it)| it.phase != Phase::Ended);
        if is_late || self.confirmation.is_none() || live().all(|(_, it)| it.probes_left > 0) {
            self.abort();
            return true;
        }
        let open = live().filter(|(_, it)| has_paused && it.phase == Phase::Open);
        let mut up = open.filter(|(_, it)| it.probes_left == 0).map(|(&link, _)| link);
        let due = up.find(|&link| self.has_finished(link));
        due.map(|link| self.begin_to_end(link)).is_some()
    }

    pub(super) fn shutdown_deadline(&self, now: Time) -> Option<Time> {
        let shutdown = self.shutdown.as_ref()?;
        earliest([Some(shutdown.deadline), Some(shutdown.pause_end).filter(|&end| end > now)])
    }

    fn begin_to_end(&mut self, link: Link) {
        let (phase, time) = match self.is_explicit() {
            true => (Phase::Discarding, self.config.probe.stage_timeout),
            false => (Phase::Draining, self.drain_time()),
        };
        if let Some(source) = self.links.get_mut(&link).filter(|it| it.phase == Phase::Open) {
            source.phase = phase;
            self.timers.start(Timer::Quiet(link), time);
            self.untold.insert(link);
        }
    }

    fn release_reset(&mut self, link: Link) {
        if let Some((reset, from)) = self.links.get_mut(&link).and_then(|it| it.reset.take()) {
            self.control.replay(&reset, from);
        }
    }

    fn is_explicit(&self) -> bool {
        self.confirmation == Some(Confirmation::Explicit)
    }

    fn drain_time(&self) -> Duration {
        self.config.close_pause.clamp(DRAIN_TIMES.0, DRAIN_TIMES.1)
    }

    fn pause_end(&self) -> Time {
        self.reports.last_payload.map_or(Time(0), |time| time + self.config.close_pause)
    }
}
