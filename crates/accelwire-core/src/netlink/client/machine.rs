//! The client's commands, its output and its timers.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::lookup::Lookup;
use super::request::{Ending, Pending};
use super::{Config, Error, Event, Request, RequestId, Stats, Step};
use crate::Time;
use crate::netlink::datagram::Datagram;
use crate::netlink::wire::control::Family;
use crate::support::Outbox;

/// A client for one family on one socket. See the [module](super) for how to drive it.
#[derive(Debug)]
pub struct Client {
    pub(super) config: Config,
    pub(super) stats: Stats,
    pub(super) lookup: Lookup,
    /// `in_flight` and then `waiting` hold the requests in the order of their ids and deadlines.
    pub(super) in_flight: VecDeque<Pending>,
    pub(super) waiting: VecDeque<Pending>,
    /// The sum of the charges in flight.
    pub(super) window_used: usize,
    pub(super) events: VecDeque<Event>,
    pub(super) input: Datagram,
    output: Outbox,
    last_id: u64,
    last_seq: u32,
}

impl Client {
    /// A client for the family of this name, which it looks up before the first request.
    pub fn new(family: &str, config: Config) -> Self {
        Self {
            stats: Stats::default(),
            lookup: Lookup::new(family),
            in_flight: VecDeque::new(),
            waiting: VecDeque::new(),
            window_used: 0,
            events: VecDeque::new(),
            input: Datagram::new(config.max_datagram_bytes),
            output: Outbox::default(),
            last_id: 0,
            last_seq: 0,
            config,
        }
    }

    /// Queues a request whose attributes, after the family's own header if any, are in `buf`.
    ///
    /// [`Event::Done`] returns `buf` with the replies in it. Use it again, and nothing allocates.
    pub fn request(&mut self, request: Request, buf: Vec<u8>) -> RequestId {
        self.last_id += 1;
        let id = RequestId(self.last_id);
        let pending = Pending::new(id, request, buf, self.config.max_window_bytes);
        if pending.charge > self.config.max_window_bytes {
            self.events.push_back(pending.finish(Err(Error::RequestTooLarge)));
        } else if self.in_flight.len() + self.waiting.len() >= self.config.max_requests {
            self.events.push_back(pending.finish(Err(Error::TooManyRequests)));
        } else {
            self.waiting.push_back(pending);
        }
        id
    }

    /// Reports `ENOBUFS`. Keep reading: the replies that did fit are still delivered, and then the
    /// other requests under way end with [`Error::Lost`]. Nothing more is sent to the family until
    /// then.
    pub fn overrun(&mut self) {
        self.stats.overruns += 1;
        self.lookup.restart();
        // A gap in an answer of several messages would not show.
        for pending in self.in_flight.iter_mut().filter(|p| p.request.ending != Ending::Reply) {
            pending.spoil(Error::Lost);
        }
    }

    /// Reports that the peer cannot be written to. The output is dropped, every request ends with
    /// [`Error::PeerLost`], and the next one starts with a lookup.
    pub fn peer_lost(&mut self) {
        self.output = Outbox::default();
        self.lookup.settle(None);
        self.fail_all(&Error::PeerLost);
    }

    /// The family as the last lookup described it.
    pub fn family(&self) -> Option<&Family> {
        self.lookup.family()
    }

    /// The settings that this was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Does the work that is due, and says what the caller should do next.
    pub fn poll(&mut self, now: Time) -> Step {
        for pending in self.waiting.iter_mut().rev().take_while(|p| p.deadline.is_none()) {
            pending.deadline = Some(now + self.config.request_timeout);
        }
        loop {
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            }
            if !self.read_message() && !self.expire(now) {
                self.stage(now);
                if self.events.is_empty() {
                    break;
                }
            }
        }
        if self.output.announce() {
            return Step::Write;
        }
        let retry = self.lookup.deadline().filter(|retry| *retry > now);
        Step::Wait(self.first_deadline().map(|first| retry.map_or(first, |r| r.min(first))))
    }

    /// Where the next datagram goes. `None` until `poll` has used up the last.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.input.room()
    }

    /// Reports a datagram of `n` bytes. Read with `MSG_TRUNC` and pass on what the call returns:
    /// an `n` beyond the buffer tells that the datagram was cut.
    pub fn read_done(&mut self, n: usize) {
        self.input.fill(n);
    }

    /// The datagram to write next, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.output.data()
    }

    /// Reports that the datagram was written. A datagram goes whole, whatever `n` is.
    pub fn write_done(&mut self, _n: usize) {
        self.output.advance(usize::MAX);
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        self.window_used = 0;
        let all = self.in_flight.drain(..).chain(self.waiting.drain(..));
        self.events.extend(all.map(|pending| pending.finish(Err(error.clone()))));
    }

    fn first_deadline(&self) -> Option<Time> {
        self.in_flight.front().or(self.waiting.front())?.deadline
    }

    /// Ends the oldest request if its time is up.
    fn expire(&mut self, now: Time) -> bool {
        if self.first_deadline().is_none_or(|deadline| deadline > now) {
            return false;
        }
        self.stats.timeouts += 1;
        if let Some(mut pending) = self.in_flight.pop_front() {
            // Its reply may still land in the socket, so its share is not handed on: nothing
            // is sent until a lookup has shown the socket to be clear.
            self.window_used -= pending.charge;
            self.lookup.doubt();
            let error = pending.spoiled.take().unwrap_or(Error::TimedOut { sent: true });
            self.events.push_back(pending.finish(Err(error)));
        } else if let Some(pending) = self.waiting.pop_front() {
            let sent = pending.retries > 0;
            self.events.push_back(pending.finish(Err(Error::TimedOut { sent })));
        }
        true
    }

    /// Makes the next datagram, if there is anything to send and the last one has gone.
    fn stage(&mut self, now: Time) {
        if !self.output.data().is_empty() || self.first_deadline().is_none() {
            return;
        }
        if let Some(family_id) = self.lookup.settled_id() {
            self.stage_requests(family_id);
        } else if self.lookup.is_due(now) {
            let seq = self.next_seq();
            match self.lookup.send(seq, now, self.config.request_timeout, self.output.tail()) {
                Ok(()) => self.stats.lookups += 1,
                Err(error) => self.fail_all(&error),
            }
        }
    }

    fn stage_requests(&mut self, family_id: u16) {
        let window = self.config.max_window_bytes;
        // Topping the window up after each reply would cost a write for each request.
        if self.window_used > window / 2 {
            return;
        }
        while let Some(mut pending) =
            self.waiting.pop_front_if(|pending| pending.charge <= window - self.window_used)
        {
            let seq = self.next_seq();
            pending.encode(family_id, seq, self.output.tail());
            self.stats.requests += 1;
            self.window_used += pending.charge;
            self.in_flight.push_back(pending);
        }
    }

    /// Never 0, which notifications carry.
    fn next_seq(&mut self) -> u32 {
        self.last_seq = self.last_seq.checked_add(1).unwrap_or(1);
        self.last_seq
    }
}
