//! The methods by which an event loop drives the endpoint.

use core::mem;

use super::link::Phase;
use super::peers::Need;
use super::{Cause, Endpoint, Event, Link, Step};
use crate::support::forward;
use crate::{Driven, Time};

impl Endpoint {
    /// Does the work that commands, input and time have made, and says what to do next.
    #[inline]
    pub fn poll(&mut self, now: Time) -> Step {
        // Under load most calls only hand over an event, and this much inlines into the caller.
        match self.mailbox.next_event() {
            Some(event) => Step::Event(event),
            None => self.work(now),
        }
    }

    /// Says that you may have been computing since the last `poll`. See [`Driven::resume`].
    #[inline]
    pub fn resume(&mut self, now: Time) {
        self.links.resume(now);
        self.mailbox.collectives.strays.resume(now);
    }

    fn work(&mut self, now: Time) -> Step {
        self.now = now;
        loop {
            if let Some(event) = self.mailbox.next_event() {
                return Step::Event(event);
            } else if self.mailbox.collectives.has_work() {
                self.run_collectives();
            } else if let Some((link, phase)) = self.links.next_to_read() {
                self.read(link, phase);
            } else if let Some(link) = self.mailbox.unexpected.next_affordable() {
                self.links.queue_read(link);
            } else if let Some(rank) = self.peers.next_to_serve() {
                let (connector, mut parts) = self.connecting();
                match parts.peers.serve(rank, parts.links, parts.mailbox) {
                    Need::Nothing => {}
                    Need::Link => connector.connect(rank, &mut parts),
                    Need::CancelDials => connector.forget(rank, true, parts.links),
                }
            } else if self.look_at_shared_memory() {
                continue;
            } else if let Some(step) = self.links.next_step() {
                return step;
            } else if let Some(link) = self.links.next_to_write() {
                if self.offer(link) {
                    return Step::Write(link);
                }
            } else if let Some((peer, cause)) = self.links.next_unconfirmed() {
                self.mailbox.unconfirmed(peer, cause);
            } else if self.next_pause_check().is_some_and(|due| due <= now) {
                self.peers.check_pauses(now, &mut self.links, &mut self.mailbox);
            } else if !(self.run_a_timer(now)
                || self.watch_strays(now)
                || (self.is_closing && self.advance_close()))
            {
                return self.wait_or_finish();
            }
        }
    }

    #[inline(never)]
    fn read(&mut self, link: Link, phase: Phase) {
        let (connector, mut parts) = self.connecting();
        match phase {
            Phase::Open(rank) => {
                if let Err(cause) = parts.peers.read((link, rank), parts.links, parts.mailbox) {
                    connector.fail_peer(rank, cause, &mut parts);
                }
            }
            Phase::Leaving(_) | Phase::Lingering(_) => {
                parts.mailbox.stats.dropped_late_bytes += parts.links.discard_input(link) as u64;
            }
            _ => connector.read_hello(link, &mut parts),
        }
    }

    /// Says whether one had run out.
    #[inline]
    fn run_a_timer(&mut self, now: Time) -> bool {
        let (connector, mut parts) = self.connecting();
        match parts.links.next_expired(now) {
            Some((link, Phase::Lingering(_))) => parts.links.close_for(link, Cause::Lingered),
            Some((link, _)) => connector.hello_timed_out(link, &mut parts),
            None => return connector.redial(&mut parts),
        }
        true
    }

    #[inline]
    fn next_pause_check(&mut self) -> Option<Time> {
        self.mailbox.unexpected.next_check(self.now, self.mailbox.requests.any_under_way())
    }

    /// Nothing is left to do.
    #[inline]
    fn wait_or_finish(&mut self) -> Step {
        let is_over = self.peers.has_left() && self.links.len() == 0;
        if is_over && !mem::replace(&mut self.finished, true) {
            return Step::Event(Event::Finished);
        }
        let deadlines = [
            self.next_look_at_shared_memory(),
            self.links.next_deadline(),
            self.connector.next_deadline(),
            self.mailbox.collectives.strays.deadline(),
            self.next_pause_check(),
            self.last_dials.next().filter(|_| !self.peers.is_empty()),
        ];
        // `flatten().min()` is not unrolled, and this runs in every call.
        let first =
            deadlines.iter().fold(u64::MAX, |first, due| due.map_or(first, |due| due.0.min(first)));
        Step::Wait((first < u64::MAX).then_some(Time(first)))
    }
}

impl Driven for Endpoint {
    type Step = Step;
    type Channel = Link;
    type Source = Link;

    forward!(poll, resume, read_buf, read_done, write_buf, write_bufs, write_done, failed);
}
