//! The client's commands and its input and output. Its timers are in `timers`, and what it does
//! with a message is in `answers`.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use super::lookup::Lookup;
use super::request::{EndsWith, Pending};
use super::subscriptions::Subscriptions;
use super::timers::{ClientTimers, Timer};
use super::{Config, Error, Event, GroupId, Request, RequestId, Stats, Step};
use crate::netlink::datagram::Datagram;
use crate::netlink::wire::control::Family;
use crate::support::{Outbox, check_offered, forward};
use crate::{Driven, Failure, FailureKind, Operation, Time};

/// A client for one family on one socket. See the [module](super) for how to drive it.
#[derive(Debug)]
pub struct Client {
    pub(super) config: Config,
    pub(super) stats: Stats,
    pub(super) lookup: Lookup,
    pub(super) subscriptions: Subscriptions,
    /// `in_flight` and then `waiting` hold the requests in the order of their ids and deadlines.
    pub(super) in_flight: VecDeque<Pending>,
    pub(super) waiting: VecDeque<Pending>,
    /// The sum of the charges in flight.
    pub(super) window_used: usize,
    pub(super) events: VecDeque<Event>,
    pub(super) input: Datagram,
    /// The multicast group that `input` was sent to.
    pub(super) input_group: Option<GroupId>,
    pub(super) timers: ClientTimers,
    pub(super) output: Outbox,
    /// A lookup has been answered, so the socket has been read empty, and no request has waited since.
    pub(super) has_just_looked_up: bool,
    last_id: u64,
    last_seq: u32,
}

impl Client {
    /// A client for the family of this name, which it looks up before the first request.
    pub fn new(family: &str, config: Config) -> Self {
        Self {
            stats: Stats::default(),
            lookup: Lookup::new(family),
            subscriptions: Subscriptions::default(),
            in_flight: VecDeque::new(),
            waiting: VecDeque::new(),
            window_used: 0,
            events: VecDeque::new(),
            input: Datagram::new(config.max_datagram_bytes),
            input_group: None,
            timers: ClientTimers::new(),
            output: Outbox::default(),
            has_just_looked_up: false,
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
        if pending.window_share > self.config.max_window_bytes {
            self.events.push_back(pending.finish(Err(Error::RequestTooLarge)));
        } else if self.in_flight.len() + self.waiting.len() >= self.config.max_requests {
            self.events.push_back(pending.finish(Err(Error::TooManyRequests)));
        } else {
            self.waiting.push_back(pending);
        }
        id
    }

    /// Withdraws a request that has not been sent, which then ends with [`Error::Cancelled`].
    /// Otherwise it gives `false`, and the request ends as it would have.
    pub fn cancel(&mut self, request: RequestId) -> bool {
        let place = self.waiting.binary_search_by_key(&request, |pending| pending.id).ok();
        let Some(pending) = place.and_then(|place| self.waiting.remove(place)) else {
            return false;
        };
        self.events.push_back(pending.finish(Err(Error::Cancelled)));
        true
    }

    /// Subscribes to one of the family's multicast groups. It ends with [`Event::Done`], and each
    /// [`Event::Notification`] then comes in order with the replies.
    ///
    /// It gives you [more duties](super#notifications). The subscription survives the family's
    /// being registered again, and to repeat it changes nothing.
    #[doc(alias = "nl_socket_add_membership", alias = "genl_ctrl_resolve_grp")]
    pub fn subscribe(&mut self, group: &str) -> RequestId {
        self.subscriptions.watch_controller();
        // The group numbers that we know are from before we watched for changes.
        self.lookup.refresh();
        self.request(Request::SUBSCRIBE, group.into())
    }

    /// Ends a subscription, or one that is being made. Notifications that are still in the socket
    /// are dropped.
    #[doc(alias = "nl_socket_drop_membership")]
    pub fn unsubscribe(&mut self, group: &str) {
        let unsent = self.waiting.iter().filter(|pending| pending.subscribes_to() == Some(group));
        for request in Vec::from_iter(unsent.map(|pending| pending.id)) {
            self.cancel(request);
        }
        self.subscriptions.remove(group, &mut self.events);
    }

    /// Answers [`Step::Join`] with the result of `NETLINK_ADD_MEMBERSHIP`, or its positive errno.
    pub fn joined(&mut self, group: GroupId, result: Result<(), i32>) {
        self.subscriptions.joined(group, result, &mut self.events);
    }

    /// Whether notifications may come, even while no request is unfinished.
    pub fn is_subscribed(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    /// Whether a request has yet to be written, so that to stop now would lose it.
    pub fn has_unsent(&self) -> bool {
        !self.waiting.is_empty() || !self.in_flight.is_empty() && !self.write_buf().is_empty()
    }

    /// The socket has overflowed.
    pub(super) fn overrun(&mut self) {
        self.stats.overruns += 1;
        self.lookup.restart();
        self.subscriptions.overrun(&mut self.events);
        // A gap in an answer of several messages would not show.
        for pending in self.in_flight.iter_mut().filter(|p| p.request.ends_with != EndsWith::Reply)
        {
            pending.defer_error(Error::Lost);
        }
    }

    fn peer_lost(&mut self) {
        self.output = Outbox::default();
        self.timers.stop_all();
        self.lookup.finish(None);
        self.fail_all(&Error::PeerLost);
        self.subscriptions.end_all(&Error::PeerLost, &mut self.events);
    }

    /// Reports a failed call on the socket.
    ///
    /// - [`FailureKind::OutOfBuffers`] from a read is an overrun (`ENOBUFS`). Keep reading: the
    ///   replies that did fit are still delivered, and then the other requests under way end with
    ///   [`Error::Lost`]. A subscriber also gets [`Event::NotificationsLost`].
    /// - From a write it means that the peer is full, so give it for `WouldBlock` too. No readiness
    ///   tells when a netlink peer has room again, and [`Step::Write`] is repeated on a timer.
    /// - After anything else the output is dropped, every request and subscription ends with
    ///   [`Error::PeerLost`], and the next one starts with a lookup.
    pub fn failed(&mut self, failure: Failure) {
        match (failure.operation, failure.kind) {
            (Operation::Read, FailureKind::OutOfBuffers) => self.overrun(),
            (Operation::Write, FailureKind::OutOfBuffers) => {
                self.timers.queue.start(Timer::Write, self.config.write_retry_interval);
            }
            _ => self.peer_lost(),
        }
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
        self.run_timers(now);
        loop {
            if let Some(step) = self.subscriptions.steps.pop_front() {
                return step;
            }
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            }
            if !self.read_message() && !self.expire(now) {
                self.fill_output(now);
                if self.events.is_empty() && self.subscriptions.steps.is_empty() {
                    break;
                }
            }
        }
        if self.output.announce() { Step::Write } else { Step::Wait(self.next_deadline(now)) }
    }

    /// Where the next datagram goes. `None` until `poll` has used up the last.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.input.room()
    }

    /// Reports a datagram of `n` bytes. Read with `MSG_TRUNC` and pass on what the call returns:
    /// an `n` beyond the buffer tells that the datagram was cut.
    ///
    /// # Panics
    ///
    /// If [`read_buf`](Self::read_buf) had no buffer to offer.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.read_done_from(None, n);
    }

    /// Like [`read_done`](Self::read_done), for a subscriber. `group` is the multicast group that
    /// the datagram was sent to, if any, as `NETLINK_PKTINFO` tells.
    #[track_caller]
    pub fn read_done_from(&mut self, group: Option<GroupId>, n: usize) {
        self.input.fill(n);
        self.input_group = group;
        self.timers.note_traffic();
    }

    /// The datagram to write next, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.output.data()
    }

    /// Reports that the datagram was written. A datagram goes whole, even if `n` is less.
    ///
    /// # Panics
    ///
    /// If `n` is more than was offered.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.output.data().len());
        self.output.advance(usize::MAX);
        self.timers.note_traffic();
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        self.window_used = 0;
        let all = self.in_flight.drain(..).chain(self.waiting.drain(..));
        self.events.extend(all.map(|pending| pending.finish(Err(error.clone()))));
    }

    /// Whether a request is unfinished, or the subscriptions need a lookup.
    pub(super) fn is_busy(&self) -> bool {
        !self.in_flight.is_empty() || !self.waiting.is_empty() || self.subscriptions.needs_lookup()
    }

    /// Makes the next datagram, if there is anything to send and the last one has gone.
    fn fill_output(&mut self, now: Time) {
        let is_socket_clear = mem::take(&mut self.has_just_looked_up);
        if !self.is_busy() {
            return self.subscriptions.unwatch_controller_if_unused();
        }
        // The answer to a lookup would overtake the rest of a dump, which would then seem lost.
        let is_dumping = self.in_flight.front().is_some_and(Pending::is_intact_dump);
        if !self.output.data().is_empty() || is_dumping {
            return;
        }
        // Notifications may have filled the socket, and the kernel would then drop the replies.
        if self.is_subscribed() && !is_socket_clear && self.has_room_for_next() {
            self.lookup.require();
        }
        if let Some(family_id) = self.lookup.confirmed_id() {
            self.encode_requests(family_id);
        } else if self.lookup.is_due() {
            let seq = self.next_seq();
            match self.lookup.send(seq, self.request_timeout(), self.output.tail()) {
                Ok(timeout) => {
                    self.stats.lookups += 1;
                    self.timers.queue.set(Timer::Lookup, Some(now + timeout));
                }
                Err(error) => self.fail_all(&error),
            }
        }
    }

    /// Topping the window up after each reply would cost a write for each request.
    fn has_room_for_next(&self) -> bool {
        let (window, used) = (self.config.max_window_bytes, self.window_used);
        let fits = |next: &Pending| next.window_share <= window - used;
        used <= window / 2 && self.waiting.front().is_some_and(fits)
    }

    fn encode_requests(&mut self, family_id: u16) {
        let window = self.config.max_window_bytes;
        if !self.has_room_for_next() {
            return;
        }
        while let Some(mut pending) =
            self.waiting.pop_front_if(|pending| pending.window_share <= window - self.window_used)
        {
            if let Some(family) = self.lookup.family()
                && pending.request.ends_with == EndsWith::Joined
            {
                self.subscriptions.add(pending, family, &mut self.events);
                continue;
            }
            let seq = self.next_seq();
            pending.encode(family_id, seq, self.output.tail());
            if pending.request.ends_with == EndsWith::Done {
                self.lookup.dump_started(seq);
            }
            self.stats.requests += 1;
            self.window_used += pending.window_share;
            self.in_flight.push_back(pending);
        }
    }

    /// Never 0, which most notifications carry.
    fn next_seq(&mut self) -> u32 {
        self.last_seq = self.last_seq.checked_add(1).unwrap_or(1);
        self.last_seq
    }
}

impl Driven for Client {
    type Step = Step;
    type Channel = ();
    /// The multicast group that the datagram was sent to, if any.
    type Source = Option<GroupId>;

    forward!(one_socket: poll, resume, read_buf, write_buf, write_done, failed);

    #[track_caller]
    fn read_done(&mut self, group: Option<GroupId>, n: usize) {
        self.read_done_from(group, n);
    }
}
