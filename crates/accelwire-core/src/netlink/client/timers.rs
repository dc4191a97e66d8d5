//! The client's timeouts. All requests have the same one, so they run out in the order of their
//! queue, and only the oldest needs watching.

use core::mem;
use core::time::Duration;

use super::{Client, Error};
use crate::Time;
use crate::support::{SHORTEST_TIMER, Timers};

/// How many reads an overdue request may wait for. A flood of input cannot keep it for ever.
const MAX_LATE_READS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// Send the lookup again.
    Lookup,
    /// Offer blocked output again.
    Write,
    /// The oldest request. It is in the queue only while [`Client::resume`] runs.
    Request,
}

#[derive(Debug)]
pub(super) struct ClientTimers {
    pub(super) queue: Timers<Timer>,
    /// The caller has read or written since the last `Wait`. Linux runs a request inside the call
    /// that sends it, so after a slow call an overdue reply is likely to be in the socket.
    had_traffic: bool,
    late_reads: u32,
}

impl ClientTimers {
    pub(super) fn new() -> Self {
        Self { queue: Timers::new(), had_traffic: false, late_reads: 0 }
    }

    #[inline]
    pub(super) fn note_traffic(&mut self) {
        self.had_traffic = true;
    }

    pub(super) fn stop_all(&mut self) {
        self.queue.stop(Timer::Lookup);
        self.queue.stop(Timer::Write);
    }
}

impl Client {
    /// Says that you may have been away since the last `poll`; see [`Driven::resume`].
    ///
    /// [`Driven::resume`]: crate::Driven::resume
    #[inline]
    pub fn resume(&mut self, now: Time) {
        let Some(overdue) = self.first_deadline().filter(|deadline| *deadline <= now) else {
            return;
        };
        // However short the absence was, the caller gets one chance to read first.
        self.timers.had_traffic |= self.timers.late_reads == 0;
        let queue = &mut self.timers.queue;
        queue.set(Timer::Request, Some(overdue));
        let excused = queue.resume(now, |timer| timer != Timer::Write);
        queue.stop(Timer::Request);
        if !excused.is_zero() {
            for pending in self.in_flight.iter_mut().chain(&mut self.waiting) {
                pending.deadline = pending.deadline.map(|deadline| deadline + excused);
            }
        }
    }

    pub(super) fn request_timeout(&self) -> Duration {
        self.config.request_timeout.max(SHORTEST_TIMER)
    }

    /// Starts the timeouts of new requests, and acts on the two retry timers.
    #[inline]
    pub(super) fn run_timers(&mut self, now: Time) {
        let timeout = self.request_timeout();
        for pending in self.waiting.iter_mut().rev().take_while(|p| p.deadline.is_none()) {
            pending.deadline = Some(now + timeout);
        }
        while let Some(timer) = self.timers.queue.expired(now) {
            match timer {
                Timer::Lookup => self.lookup.timed_out(),
                Timer::Write => self.output.advance(0),
                Timer::Request => {}
            }
        }
    }

    /// Ends the oldest request if its time is up, unless its reply may be waiting in the socket.
    pub(super) fn expire(&mut self, now: Time) -> bool {
        let may_be_waiting = self.timers.had_traffic && self.timers.late_reads < MAX_LATE_READS;
        if may_be_waiting || self.first_deadline().is_none_or(|deadline| deadline > now) {
            return false;
        }
        self.stats.timeouts += 1;
        if let Some(mut pending) = self.in_flight.pop_front() {
            // Its reply may still land in the socket, so its share is not handed on: nothing
            // is sent until a lookup has shown the socket to be clear.
            self.window_used -= pending.window_share;
            self.lookup.require();
            let error = pending.deferred_error.take().unwrap_or(Error::TimedOut { sent: true });
            self.events.push_back(pending.finish(Err(error)));
        } else if let Some(pending) = self.waiting.pop_front() {
            let sent = pending.retries > 0;
            self.events.push_back(pending.finish(Err(Error::TimedOut { sent })));
        }
        true
    }

    /// The deadline for `Wait`.
    pub(super) fn next_deadline(&mut self, now: Time) -> Option<Time> {
        self.timers.had_traffic = false;
        let late_reads = mem::take(&mut self.timers.late_reads);
        let request = match self.first_deadline() {
            Some(overdue) if overdue <= now => {
                self.timers.late_reads = late_reads + 1;
                Some(now + SHORTEST_TIMER)
            }
            other => other,
        };
        let retry = self.timers.queue.next().filter(|_| self.is_busy());
        request.into_iter().chain(retry).min()
    }

    #[inline]
    fn first_deadline(&self) -> Option<Time> {
        self.in_flight.front().or(self.waiting.front())?.deadline
    }
}
