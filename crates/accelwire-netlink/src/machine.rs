//! What the [driver](crate::driver) needs of the two client machines, beyond `Driven`.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;

use accelwire_core::netlink::client::{self, Backlog, GroupId, Stats};
use accelwire_core::{Driven, Step, Time, iaf};
use nix::libc::EIO;

use crate::Socket;

pub(crate) trait Machine: Driven<Channel = (), Source = Option<GroupId>> {
    type Event;
    /// Keeps the other events that come while a call waits for its own.
    type Held: Debug;

    fn hold(held: &mut Self::Held, event: Self::Event);
    fn take(held: &mut Self::Held) -> Option<Self::Event>;
    fn holds_any(held: &Self::Held) -> bool;
    /// Polls, and does the steps that only change the socket.
    fn step(&mut self, now: Time, socket: &mut Socket) -> io::Result<Step<Self::Event>>;
    /// Whether events can come though nothing is unfinished.
    fn is_listening(&self) -> bool;
    /// Whether to stop now would lose something that the caller has submitted.
    fn must_finish(&self) -> bool;
    fn log_if_failed(event: Self::Event);
    fn counts(&self, held: &Self::Held) -> Stats;
}

impl Machine for client::Client {
    type Event = client::Event;
    type Held = Backlog;

    fn hold(held: &mut Backlog, event: client::Event) {
        held.push(event);
    }

    fn take(held: &mut Backlog) -> Option<client::Event> {
        held.pop()
    }

    fn holds_any(held: &Backlog) -> bool {
        !held.is_empty()
    }

    #[inline]
    fn step(&mut self, now: Time, socket: &mut Socket) -> io::Result<Step<client::Event>> {
        loop {
            match self.poll(now) {
                client::Step::Event(event) => return Ok(Step::Event(event)),
                client::Step::Write => return Ok(Step::Write),
                client::Step::Wait(deadline) => return Ok(Step::Wait(deadline)),
                client::Step::Join(group) => {
                    let result = socket.join(group);
                    self.joined(group, result.map_err(|error| error.raw_os_error().unwrap_or(EIO)));
                }
                client::Step::Leave(group) => socket.leave(group)?,
            }
        }
    }

    fn is_listening(&self) -> bool {
        self.is_subscribed()
    }

    fn must_finish(&self) -> bool {
        self.has_unsent()
    }

    fn log_if_failed(event: client::Event) {
        if let client::Event::Done { request, result: Err(error), .. } = event
            && error != client::Error::Cancelled
        {
            log::warn!("netlink {request:?} of a dropped client failed: {error}");
        }
    }

    fn counts(&self, held: &Backlog) -> Stats {
        let mut stats = self.stats();
        stats.dropped_backlog = held.dropped();
        stats
    }
}

impl Machine for iaf::client::Client {
    type Event = iaf::client::Event;
    type Held = VecDeque<Self::Event>;

    fn hold(held: &mut Self::Held, event: Self::Event) {
        held.push_back(event);
    }

    fn take(held: &mut Self::Held) -> Option<Self::Event> {
        held.pop_front()
    }

    fn holds_any(held: &Self::Held) -> bool {
        !held.is_empty()
    }

    #[inline]
    fn step(&mut self, now: Time, _: &mut Socket) -> io::Result<Step<Self::Event>> {
        Ok(self.poll(now))
    }

    fn is_listening(&self) -> bool {
        false
    }

    fn must_finish(&self) -> bool {
        self.is_changing()
    }

    fn log_if_failed(event: Self::Event) {
        if let Some(error) = event.error() {
            log::warn!("Xe Link {:?} of a dropped client failed: {error}", event.job());
        }
    }

    fn counts(&self, _: &Self::Held) -> Stats {
        self.stats().netlink
    }
}
