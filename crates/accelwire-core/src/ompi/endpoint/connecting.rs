//! From a dial or an accept to an open link.
//!
//! When both ends dial at once, both must come to send on the lower rank's connection. Upstream's
//! lower rank refuses the other. We cannot tell that from a dial over a second interface, which
//! Open MPI would never repeat, so we put off the answer until our own dial has ended.

use core::mem;

use super::link::{LinkState, Phase};
use super::peer::Dial;
use super::{Cause, Endpoint, Event, Life, Link, Rejection, Step};
use crate::ompi::dialect::HELLO_LEN;
use crate::ompi::{Name, Rank};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Link(Link),
    Redial(Rank),
}

impl Endpoint {
    /// Names a connection that your listener has accepted. Give it `TCP_NODELAY`.
    pub fn accept(&mut self) -> Link {
        let link = self.add_link(Phase::Accepted);
        self.nameless.insert(link);
        if self.nameless.len() > self.config.max_pending_links
            && let Some(&oldest) = self.nameless.first()
        {
            self.reject(oldest, Rejection::Crowded);
        }
        link
    }

    pub(super) fn link(&mut self, link: Link) -> &mut LinkState {
        self.links.get_mut(&link).expect("the link is not closed")
    }

    pub(super) fn dial(&mut self, rank: Rank) {
        if self.peer(rank).dial != Dial::None {
            return;
        }
        let link = self.add_link(Phase::Dialing(rank));
        if rank == self.name.rank {
            self.link(link).open(rank);
            self.peer(rank).links.push(link);
            return self.touch(rank);
        }
        let peer = self.peer(rank);
        peer.dial = Dial::Pending(link);
        let attempt = peer.failed_dials;
        self.duties.push_back(Step::Dial { link, peer: rank, attempt });
        self.say_hello(link);
    }

    /// Reads a link that is not open yet.
    pub(super) fn read_hello(&mut self, link: Link) {
        let (dialect, deadline) = (self.config.dialect, self.now + self.config.hello_timeout);
        let state = self.links.get_mut(&link).expect("the link is not closed");
        if state.deadline.is_none() {
            state.deadline = Some(deadline);
            self.timers.insert((deadline, Timer::Link(link)));
        }
        let (phase, ended, input) = (state.phase, state.end.is_some(), state.inbox.data());
        match (phase, dialect.decode_hello(input)) {
            (Phase::Accepted, _) if self.life != Life::Running => {
                self.reject(link, Rejection::TooLate);
            }
            (Phase::Deferred(_), _) if !input.is_empty() => self.reject(link, Rejection::NotAHello),
            (_, Err(_)) => self.reject(link, Rejection::NotAHello),
            _ if ended => self.reject(link, Rejection::Ended),
            (_, Ok(None)) => {}
            (Phase::Dialing(rank), Ok(Some(name))) if name == Name { rank, ..self.name } => {
                self.peer(rank).dial = Dial::None;
                self.open(link, rank);
                self.answer_deferred(rank);
            }
            (Phase::Accepted, Ok(Some(name))) if self.is_peer(name) => {
                self.link(link).inbox.take(HELLO_LEN);
                self.greet(link, name.rank);
            }
            (_, Ok(Some(name))) => self.reject(link, Rejection::Stranger { name }),
        }
    }

    pub(super) fn expire(&mut self, timer: Timer) {
        match timer {
            Timer::Link(link) => match self.links[&link].phase {
                Phase::Dialing(rank) if self.peers[&rank].is_unheard() => {
                    self.fail_peer(rank, Cause::Silent);
                }
                Phase::Lingering => self.close(link),
                _ => self.reject(link, Rejection::Silent),
            },
            Timer::Redial(rank) => {
                self.peer(rank).dial = Dial::None;
                self.touch(rank);
            }
        }
    }

    /// Closes a link that has carried nothing.
    pub(super) fn reject(&mut self, link: Link, reason: Rejection) {
        let phase = self.link(link).phase;
        self.mailbox.stats.dropped_links += 1;
        self.mailbox.events.push_back(Event::Rejected { link, reason });
        self.close(link);
        match phase {
            Phase::Dialing(rank) => self.dial_failed(rank),
            Phase::Deferred(rank) => self.peer(rank).deferred.retain(|other| *other != link),
            Phase::Open(rank) => {
                self.peer(rank).links.retain(|other| *other != link);
                self.retry_paused();
                self.touch(rank);
            }
            Phase::Accepted | Phase::Leaving | Phase::Lingering => {}
        }
    }

    /// Forgets that a link waits for a hello.
    pub(super) fn end_handshake(&mut self, link: Link) {
        self.nameless.remove(&link);
        if let Some(deadline) = self.link(link).deadline.take() {
            self.timers.remove(&(deadline, Timer::Link(link)));
        }
    }

    fn add_link(&mut self, phase: Phase) -> Link {
        let link = Link(self.next_link);
        self.next_link += 1;
        self.links.insert(link, LinkState::new(phase));
        // That starts its timer.
        self.wake(link);
        link
    }

    fn is_peer(&self, name: Name) -> bool {
        name.job == self.name.job && name.rank.0 < self.size && name.rank != self.name.rank
    }

    /// Decides about a peer's dial.
    fn greet(&mut self, link: Link, rank: Rank) {
        if self.gone.contains_key(&rank) {
            return self.reject(link, Rejection::TooLate);
        }
        let (max_links, we_are_lower) = (self.config.max_links, self.name.rank < rank);
        let peer = self.peer(rank);
        if peer.links.len() + peer.deferred.len() >= max_links {
            self.reject(link, Rejection::TooManyLinks);
        } else if we_are_lower && peer.links.is_empty() && matches!(peer.dial, Dial::Pending(_)) {
            peer.deferred.push(link);
            self.nameless.remove(&link);
            self.link(link).phase = Phase::Deferred(rank);
        } else {
            self.say_hello(link);
            self.open(link, rank);
        }
    }

    fn answer_deferred(&mut self, rank: Rank) {
        for link in mem::take(&mut self.peer(rank).deferred) {
            if self.link(link).inbox.data().is_empty() {
                self.greet(link, rank);
            } else {
                self.reject(link, Rejection::NotAHello);
            }
        }
    }

    fn say_hello(&mut self, link: Link) {
        let (dialect, name) = (self.config.dialect, self.name);
        dialect.encode_hello(name, self.link(link).outbox.tail());
        self.to_write.push_back(link);
    }

    fn open(&mut self, link: Link, rank: Rank) {
        self.end_handshake(link);
        self.link(link).open(rank);
        self.mailbox.events.push_back(Event::Connected { peer: rank, link });
        let peer = self.peer(rank);
        peer.links.push(link);
        peer.give_up_at = None;
        self.touch(rank);
    }

    /// The peer may not be listening yet, or its own dial may have won and be on its way.
    fn dial_failed(&mut self, rank: Rank) {
        self.peer(rank).dial = Dial::None;
        self.answer_deferred(rank);
        let now = self.now;
        let (again, limit) = (now + self.config.redial_interval, now + self.config.redial_timeout);
        let peer = self.peer(rank);
        peer.failed_dials += 1;
        if !peer.links.is_empty() {
            return;
        }
        if *peer.give_up_at.get_or_insert(limit) <= now {
            return self.fail_peer(rank, Cause::Unreachable);
        }
        peer.dial = Dial::RestingUntil(again);
        self.timers.insert((again, Timer::Redial(rank)));
    }
}
