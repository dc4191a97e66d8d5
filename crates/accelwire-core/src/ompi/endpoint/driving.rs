//! The five methods by which an event loop drives the endpoint.

use alloc::borrow::ToOwned;
use core::mem;

use super::link::Phase;
use super::peer::Stop;
use super::{Cause, Endpoint, Event, Life, Link, Step};
use crate::Time;
use crate::ompi::Rank;

impl Endpoint {
    /// Does the work that commands, input and time have made, and says what to do next.
    #[inline]
    pub fn poll(&mut self, now: Time) -> Step {
        // Under load most calls only hand over an event, and this much inlines into the caller.
        match self.mailbox.events.pop_front() {
            Some(event) => Step::Event(event),
            None => self.work(now),
        }
    }

    /// Where the next input from `link` goes. Inside a large message that is the posted buffer
    /// itself. `None` means "do not read now": the link is paused or closed, or you must poll.
    #[inline]
    pub fn read_buf(&mut self, link: Link) -> Option<&mut [u8]> {
        let state =
            self.links.get_mut(&link).filter(|state| !state.paused && state.end.is_none())?;
        match state.direct_window() {
            Some(window) => Some(self.mailbox.window(window)),
            None => state.inbox.space(0),
        }
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    #[inline]
    pub fn read_done(&mut self, link: Link, n: usize) {
        let Some(state) = self.links.get_mut(&link) else { return };
        if n == 0 {
            state.end.get_or_insert(Cause::Closed);
        } else if state.direct_window().is_some() {
            state.connection.filled(n as u64);
        } else {
            state.inbox.fill(n);
        }
        self.wake(link);
    }

    /// What to write to `link` next. Inside a large message that is the sender's buffer itself.
    #[inline]
    pub fn write_buf(&self, link: Link) -> &[u8] {
        let Some(state) = self.links.get(&link) else { return &[] };
        match (state.outbox.data(), state.phase) {
            ([], Phase::Open(rank)) => {
                let peer = self.peers.get(&rank).filter(|peer| peer.main_link() == Some(link));
                peer.map_or(&[], |peer| peer.outgoing.body())
            }
            (bytes, _) => bytes,
        }
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    #[inline]
    pub fn write_done(&mut self, link: Link, n: usize) {
        let Some(state) = self.links.get_mut(&link) else { return };
        let (phase, in_body) = (state.phase, state.outbox.data().is_empty());
        let peer = if let Phase::Open(rank) = phase { self.peers.get_mut(&rank) } else { None };
        let mut outgoing = peer.filter(|p| p.main_link() == Some(link)).map(|p| &mut p.outgoing);
        match &mut outgoing {
            Some(outgoing) if in_body => outgoing.advance_body(n),
            _ => state.outbox.advance(n),
        }
        state.offered = false;
        state.sealed = !state.outbox.data().is_empty()
            || outgoing.as_ref().is_some_and(|o| !o.body().is_empty());
        if state.sealed {
            return self.to_write.push_back(link);
        }
        if let Some(outgoing) = outgoing {
            outgoing.batch_written(&mut self.mailbox);
        }
        match phase {
            Phase::Open(rank) => self.touch(rank),
            Phase::Leaving => self.wake(link),
            _ => {}
        }
    }

    /// Queues a link to be read.
    #[inline]
    pub(super) fn wake(&mut self, link: Link) {
        if self.links.get_mut(&link).is_some_and(|state| !mem::replace(&mut state.queued, true)) {
            self.to_read.push_back(link);
        }
    }

    /// Queues a peer to be tended, if it may need that.
    #[inline]
    pub(super) fn touch(&mut self, rank: Rank) {
        if let Some(peer) = self.peers.get_mut(&rank)
            && (peer.outgoing.has_work() || self.life != Life::Running)
            && !mem::replace(&mut peer.queued, true)
        {
            self.to_tend.push_back(rank);
        }
    }

    #[inline]
    pub(super) fn retry_paused(&mut self) {
        for link in &self.paused {
            if self.links.get_mut(link).is_some_and(|state| !mem::replace(&mut state.queued, true))
            {
                self.to_read.push_back(*link);
            }
        }
    }

    fn work(&mut self, now: Time) -> Step {
        self.now = now;
        loop {
            if let Some(event) = self.mailbox.events.pop_front() {
                return Step::Event(event);
            } else if let Some(link) = self.to_read.pop_front() {
                self.read(link);
            } else if let Some(rank) = self.to_tend.pop_front() {
                self.tend(rank);
            } else if let Some(duty) = self.duties.pop_front() {
                return duty;
            } else if let Some(link) = self.to_write.pop_front() {
                if self.offer(link) {
                    return Step::Write(link);
                }
            } else if let Some(&(deadline, timer)) = self.timers.first() {
                if deadline > now {
                    return Step::Wait(Some(deadline));
                }
                self.timers.pop_first();
                self.expire(timer);
            } else if self.life == Life::ShuttingDown && self.links.is_empty() {
                self.life = Life::Finished;
                return Step::Event(Event::Finished);
            } else {
                return Step::Wait(None);
            }
        }
    }

    #[inline]
    fn read(&mut self, link: Link) {
        let Some(state) = self.links.get_mut(&link) else { return };
        state.queued = false;
        let rank = match state.phase {
            Phase::Open(rank) => rank,
            Phase::Leaving | Phase::Lingering => return self.discard_input(link),
            _ => return self.read_hello(link),
        };
        let peer = self.peers.get_mut(&rank).expect("an open link has its peer");
        let waiting = state.connection.asking();
        let stop = match peer.read(state, &mut self.mailbox) {
            Ok(stop) => stop,
            Err(cause) => return self.fail_peer(rank, cause),
        };
        let moved = stop != Stop::Paused || state.connection.asking() != waiting;
        let (end, was_paused, has_siblings) = (state.end, state.paused, peer.links.len() > 1);
        if was_paused != (stop == Stop::Paused) {
            self.set_paused(link, rank, !was_paused);
        }
        // Its messages may be the ones for which another link waits.
        if moved && has_siblings {
            self.retry_paused();
        }
        self.touch(rank);
        match (stop, end) {
            (Stop::Event, _) => self.wake(link),
            (Stop::Goodbye, _) => self.end_link(link, rank, Cause::Closed),
            (Stop::Drained, Some(cause)) => self.end_link(link, rank, cause),
            (Stop::Paused, Some(cause)) => self.end_output(link, rank, cause),
            (Stop::Drained | Stop::Paused, None) => {}
        }
    }

    fn set_paused(&mut self, link: Link, peer: Rank, paused: bool) {
        self.link(link).paused = paused;
        if paused {
            self.paused.insert(link);
            self.mailbox.stats.pauses += 1;
            self.mailbox.events.push_back(Event::Paused { peer, link });
        } else {
            self.paused.remove(&link);
            self.mailbox.events.push_back(Event::Resumed { peer, link });
            // Messages to our own rank move only when their link is offered.
            self.to_write.push_back(link);
        }
    }

    /// Moves a peer's queued output on to its link, dialing first if need be.
    #[inline]
    fn tend(&mut self, rank: Rank) {
        let Some(peer) = self.peers.get_mut(&rank) else { return };
        peer.queued = false;
        if self.life != Life::Running && peer.is_idle() {
            return self.leave(rank);
        }
        if !peer.outgoing.has_work() {
            return;
        }
        let Some(link) = peer.main_link() else { return self.dial(rank) };
        let state = self.links.get_mut(&link).expect("a peer lists only open links");
        if !state.sealed {
            state.used = true;
            peer.outgoing.fill(state.outbox.tail());
            self.to_write.push_back(link);
        }
    }

    /// Says whether the driver is owed a [`Step::Write`].
    #[inline]
    fn offer(&mut self, link: Link) -> bool {
        if self.write_buf(link).is_empty() {
            return false;
        }
        let own = Phase::Open(self.name.rank);
        let state = self.link(link);
        state.sealed = true;
        if state.phase == own {
            self.loop_back(link);
            return false;
        }
        !mem::replace(&mut state.offered, true)
    }

    /// Plays the driver for the link to our own rank, which has no socket.
    fn loop_back(&mut self, link: Link) {
        let Some(room) = self.read_buf(link).map(|room| room.len()) else { return };
        let mut bytes = mem::take(&mut self.in_transit);
        let output = self.write_buf(link);
        output[..room.min(output.len())].clone_into(&mut bytes);
        self.read_buf(link).expect("it had room")[..bytes.len()].copy_from_slice(&bytes);
        self.read_done(link, bytes.len());
        self.write_done(link, bytes.len());
        self.in_transit = bytes;
    }
}
