//! Takes a link from a dial or an accept, through the two hellos, to being open.
//!
//! When both ends dial at once, both must come to send on the lower rank's connection. Upstream's
//! lower rank refuses the other. We cannot tell that from a dial over a second interface, which
//! Open MPI would never repeat, so we put off the answer until our own dial has ended. Our own
//! ranks mark their dials, and those we refuse as soon as our own has connected. To hold them would
//! deadlock ranks that have no descriptor left with which to accept ours.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::mem;

use super::dial::Dials;
use crate::ompi::dialect::HELLO_LEN;
use crate::ompi::endpoint::link::{End, Phase};
use crate::ompi::endpoint::links::Links;
use crate::ompi::endpoint::mailbox::Mailbox;
use crate::ompi::endpoint::peers::Peers;
use crate::ompi::endpoint::{Cause, Config, Error, Event, Link, Rejection, Stage};
use crate::ompi::wire::ob1::Hello;
use crate::ompi::{Dialect, Name, Rank};
use crate::support::{KeyedMap, Timers, keyed_map};
use crate::{Failure, FailureKind, Operation, Time};

pub(in crate::ompi::endpoint) struct Connector {
    name: Name,
    size: u32,
    config: Config,
    /// The accepted links that have sent no hello yet, oldest first.
    awaiting_hello: BTreeSet<Link>,
    dials: KeyedMap<Rank, Dials>,
    next_dials: Timers<Rank>,
}

/// The parts to which the connector hands its results.
pub(in crate::ompi::endpoint) struct Parts<'a> {
    pub now: Time,
    pub links: &'a mut Links,
    pub peers: &'a mut Peers,
    pub mailbox: &'a mut Mailbox,
}

impl Connector {
    pub(in crate::ompi::endpoint) fn new(
        name: Name,
        size: u32,
        config: Config,
        hash_key: u64,
    ) -> Self {
        let (awaiting_hello, next_dials) = (BTreeSet::new(), Timers::new());
        Self { name, size, config, awaiting_hello, dials: keyed_map(hash_key), next_dials }
    }

    pub(in crate::ompi::endpoint) fn accept(&mut self, parts: &mut Parts<'_>) -> Link {
        let link = parts.links.accept();
        parts.links.start_timer(link, self.config.hello_timeout);
        self.awaiting_hello.insert(link);
        if parts.peers.has_left() {
            self.reject(link, Rejection::TooLate, parts);
        } else if self.awaiting_hello.len() > self.config.pending_link_limit(self.size)
            && let Some(&oldest) = self.awaiting_hello.first()
        {
            self.reject(oldest, Rejection::Crowded, parts);
        }
        link
    }

    /// Starts to connect to `rank`, unless that is under way.
    pub(in crate::ompi::endpoint) fn connect(&mut self, rank: Rank, parts: &mut Parts<'_>) {
        if rank == self.name.rank {
            parts.peers.add_link(rank, parts.links.open_own(rank));
        } else if !self.dials.contains_key(&rank) {
            self.dial(rank, parts);
        }
    }

    /// A write on a link that we dialed has succeeded, so its TCP handshake has finished.
    pub(in crate::ompi::endpoint) fn connected(
        &mut self,
        link: Link,
        rank: Rank,
        links: &mut Links,
    ) {
        if self.dials(rank).won(link) {
            self.stop_racing(rank, links);
            // The peer's time to answer starts now.
            links.start_timer(link, self.config.hello_timeout);
            let deferred = &mut self.dials(rank).deferred;
            let spare = Vec::from_iter(deferred.extract_if(.., |link| links.state(*link).is_spare));
            spare.into_iter().for_each(|link| links.close(link));
        }
    }

    /// Reads a link that is not open yet.
    pub(in crate::ompi::endpoint) fn read_hello(&mut self, link: Link, parts: &mut Parts<'_>) {
        let state = parts.links.state(link);
        let (input, hello_sent) = (state.inbox.data(), state.outbox.data().is_empty());
        let reason = match (state.phase, self.config.dialect.decode_hello(input), state.end) {
            (Phase::Deferred(_), ..) if !input.is_empty() => self.reason_for_early(input),
            (_, Err(_), _) => Rejection::NotAHello,
            (Phase::Dialing(rank), Ok(Some(name)), _) if name != Name { rank, ..self.name } => {
                Rejection::Stranger { name }
            }
            (Phase::Dialing(_), Ok(None), Some(end)) if hello_sent && end.is_peers_doing() => {
                Rejection::HelloRefused
            }
            (.., Some(End::Failed(failure))) => Rejection::Failed { failure },
            (.., Some(_)) => Rejection::Ended,
            (_, Ok(None), None) => return,
            (Phase::Dialing(rank), Ok(Some(_)), None) => {
                self.dials(rank).won(link);
                self.dials(rank).take_connected();
                self.open(link, rank, parts);
                return self.answer_deferred(rank, parts);
            }
            (_, Ok(Some(name)), None) if self.is_peer(name) => {
                state.is_spare = Hello::is_spare(state.inbox.take(HELLO_LEN));
                return self.answer_hello(link, name.rank, parts);
            }
            (_, Ok(Some(name)), None) => Rejection::Stranger { name },
        };
        self.reject(link, reason, parts);
    }

    /// No hello has come on `link` in time.
    pub(in crate::ompi::endpoint) fn hello_timed_out(&mut self, link: Link, parts: &mut Parts<'_>) {
        match parts.links.state(link).phase {
            Phase::Dialing(rank)
                if parts.peers.link_count(rank) == 0 && self.dials(rank).deferred.is_empty() =>
            {
                self.fail_peer(rank, Cause::Silent, parts);
            }
            Phase::Dialing(rank)
                if parts.peers.link_count(rank) > 0 && self.dials(rank).is_connected(link) =>
            {
                parts.mailbox.rejected(link, Rejection::Silent);
                self.dials(rank).take_connected();
                parts.links.leave(link, rank, self.config.dialect);
                self.answer_deferred(rank, parts);
            }
            _ => self.reject(link, Rejection::Silent, parts),
        }
    }

    #[inline]
    pub(in crate::ompi::endpoint) fn next_deadline(&self) -> Option<Time> {
        self.next_dials.next()
    }

    /// Starts a dial that is due, and says whether there was one.
    #[inline]
    pub(in crate::ompi::endpoint) fn redial(&mut self, parts: &mut Parts<'_>) -> bool {
        let Some(rank) = self.next_dials.expired(parts.now) else { return false };
        if !self.dials(rank).deferred.is_empty() {
            // The peer has got through to us, and we cannot get through to it.
            self.stop_racing(rank, parts.links);
            self.answer_deferred(rank, parts);
            return true;
        }
        if let Some(oldest) = self.dials(rank).oldest_at_limit() {
            let failure = Failure::new(Operation::Dial, FailureKind::TimedOut);
            self.reject(oldest, Rejection::Failed { failure }, parts);
        }
        if self.dials.contains_key(&rank) {
            self.dial(rank, parts);
        }
        true
    }

    /// Adds to a stage why the last dial failed.
    pub(in crate::ompi::endpoint) fn explain(&self, mut stage: Stage) -> Stage {
        if let Stage::Connecting { peer, last_failure } = &mut stage {
            *last_failure = self.dials.get(peer).and_then(Dials::last_failure);
        }
        stage
    }

    /// Ends everything that concerns `rank`.
    pub(in crate::ompi::endpoint) fn fail_peer(
        &mut self,
        rank: Rank,
        cause: Cause,
        parts: &mut Parts<'_>,
    ) {
        self.forget(rank, cause == Cause::Closed, parts.links);
        parts.peers.fail(rank, cause, parts.links, parts.mailbox);
    }

    /// Forgets every dial, and leaves their links for the caller to close.
    pub(in crate::ompi::endpoint) fn forget_all(&mut self) {
        self.dials.clear();
        self.next_dials = Timers::new();
    }

    /// Ends every link with `rank` that is not open: `politely`, if the peer is in good health.
    pub(in crate::ompi::endpoint) fn forget(
        &mut self,
        rank: Rank,
        politely: bool,
        links: &mut Links,
    ) {
        if !self.dials.contains_key(&rank) {
            return;
        }
        self.stop_racing(rank, links);
        let mut dials = self.dials.remove(&rank).unwrap_or_default();
        match dials.take_connected() {
            // The peer may yet answer it, and Open MPI 5.0 would take a bare close for a crash.
            Some(link) if politely => links.leave(link, rank, self.config.dialect),
            Some(link) => links.close(link),
            None => {}
        }
        dials.deferred.into_iter().for_each(|link| links.close(link));
    }

    pub(in crate::ompi::endpoint) fn awaits_a_hello(&self) -> bool {
        !self.awaiting_hello.is_empty()
    }

    /// Closes the accepted links that have sent no hello.
    pub(in crate::ompi::endpoint) fn reject_awaiting_hello(&mut self, parts: &mut Parts<'_>) {
        while let Some(&link) = self.awaiting_hello.first() {
            self.reject(link, Rejection::TooLate, parts);
        }
    }

    fn dials(&mut self, rank: Rank) -> &mut Dials {
        self.dials.entry(rank).or_default()
    }

    fn is_peer(&self, name: Name) -> bool {
        name.job == self.name.job && name.rank.0 < self.size && name.rank != self.name.rank
    }

    fn dial(&mut self, rank: Rank, parts: &mut Parts<'_>) {
        let dials = self.dials.entry(rank).or_default();
        let link = parts.links.dial(rank, dials.attempts());
        let rival_at = dials.started(link, parts.now, &self.config);
        self.schedule(rank, Some(rival_at));
        parts.links.start_timer(link, self.config.hello_timeout);
        self.say_hello(link, parts.links);
        // Only the lower rank refuses.
        if rank < self.name.rank && matches!(self.config.dialect, Dialect::Ob1(_)) {
            Hello::mark_as_spare(parts.links.state(link).outbox.tail());
        }
    }

    fn schedule(&mut self, rank: Rank, time: Option<Time>) {
        self.dials(rank).scheduled = time.is_some();
        self.next_dials.set(rank, time);
    }

    fn stop_racing(&mut self, rank: Rank, links: &mut Links) {
        self.schedule(rank, None);
        self.dials(rank).take_racing().for_each(|link| links.close(link));
    }

    /// Decides about a peer's dial.
    fn answer_hello(&mut self, link: Link, rank: Rank, parts: &mut Parts<'_>) {
        let (open, dials) = (parts.peers.link_count(rank), self.dials.get_mut(&rank));
        let is_through = open > 0 || dials.as_ref().is_some_and(|dials| dials.has_connected());
        if parts.peers.is_done_with(rank) {
            self.reject(link, Rejection::TooLate, parts);
        } else if is_through && self.name.rank < rank && parts.links.state(link).is_spare {
            self.awaiting_hello.remove(&link);
            parts.links.close(link);
        } else if open + dials.as_ref().map_or(0, |d| d.deferred.len()) >= self.config.max_links {
            self.reject(link, Rejection::TooManyLinks, parts);
        } else if let Some(dials) = dials
            && self.name.rank < rank
            && open == 0
            && dials.is_pending()
        {
            dials.deferred.push(link);
            self.awaiting_hello.remove(&link);
            parts.links.state(link).phase = Phase::Deferred(rank);
        } else {
            self.say_hello(link, parts.links);
            self.open(link, rank, parts);
        }
    }

    fn answer_deferred(&mut self, rank: Rank, parts: &mut Parts<'_>) {
        for link in mem::take(&mut self.dials(rank).deferred) {
            match parts.links.state(link).inbox.data() {
                [] => self.answer_hello(link, rank, parts),
                input => self.reject(link, self.reason_for_early(input), parts),
            }
        }
        self.drop_dials_if_done(rank, parts);
    }

    /// Before our answer, a dialer may send nothing but its goodbye.
    fn reason_for_early(&self, input: &[u8]) -> Rejection {
        let mut goodbye = Vec::new();
        self.config.dialect.encode_goodbye(&mut goodbye);
        if goodbye.starts_with(input) { Rejection::Ended } else { Rejection::NotAHello }
    }

    fn say_hello(&self, link: Link, links: &mut Links) {
        self.config.dialect.encode_hello(self.name, links.state(link).outbox.tail());
        links.queue_write(link);
    }

    fn open(&mut self, link: Link, rank: Rank, parts: &mut Parts<'_>) {
        self.awaiting_hello.remove(&link);
        parts.links.stop_timer(link);
        parts.links.state(link).open(rank);
        parts.mailbox.report(Event::Connected { peer: rank, link });
        parts.peers.add_link(rank, link);
        if self.dials.contains_key(&rank) {
            self.stop_racing(rank, parts.links);
            self.drop_dials_if_done(rank, parts);
        }
    }

    /// Drops the record of our dials to `rank` if nothing is left in it. Should the peer still
    /// need a link, it will ask again.
    fn drop_dials_if_done(&mut self, rank: Rank, parts: &mut Parts<'_>) {
        let dials = self.dials(rank);
        if !dials.is_pending() && dials.deferred.is_empty() && !dials.scheduled {
            self.dials.remove(&rank);
            parts.peers.queue_for_service(rank);
        }
    }

    /// Closes a link that is not open.
    fn reject(&mut self, link: Link, reason: Rejection, parts: &mut Parts<'_>) {
        let phase = parts.links.state(link).phase;
        self.awaiting_hello.remove(&link);
        // A dial that has lost the race is no news.
        let has_link = matches!(phase, Phase::Dialing(rank) if parts.peers.link_count(rank) > 0);
        if !(has_link && reason == Rejection::HelloRefused) {
            parts.mailbox.rejected(link, reason);
        }
        parts.links.close(link);
        match phase {
            Phase::Dialing(rank) => self.dial_failed(link, rank, reason, parts),
            Phase::Deferred(rank) => {
                self.dials(rank).deferred.retain(|other| *other != link);
                self.drop_dials_if_done(rank, parts);
            }
            _ => {}
        }
    }

    /// The peer may not be listening yet, or its own dial may have won and be on its way.
    fn dial_failed(&mut self, link: Link, rank: Rank, reason: Rejection, parts: &mut Parts<'_>) {
        let dials = self.dials.entry(rank).or_default();
        let next = dials.failed(link, reason, parts.now, &self.config);
        if parts.peers.link_count(rank) > 0 || !dials.deferred.is_empty() {
            self.stop_racing(rank, parts.links);
            return self.answer_deferred(rank, parts);
        }
        match next {
            Ok(time) => self.schedule(rank, Some(time)),
            Err(_) if reason.is_lack_of_descriptors() => {
                self.forget(rank, false, parts.links);
                parts.peers.fail_sends(rank, Error::NoDescriptors { peer: rank }, parts.mailbox);
            }
            Err(cause) => self.fail_peer(rank, cause, parts),
        }
    }
}
