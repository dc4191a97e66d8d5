//! The table of other ranks: those that we talk to, and those that have gone.
//!
//! It reads and fills the open links.

mod link_end;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use super::budget::Awaited;
use super::delay::sorted;
use super::link::End;
use super::links::Links;
use super::mailbox::Mailbox;
use super::peer::{Peer, Stop};
use super::requests::{Slot, State};
use super::unexpected::{Held, cost};
use super::{Cause, Config, Error, Event, Link, Stage, Status};
use crate::Time;
use crate::ompi::{Context, Dialect, Envelope, Pattern, Rank};
use crate::support::{KeyedMap, keyed_map};

pub(super) struct Peers {
    ours: Rank,
    size: u32,
    config: Config,
    hash_key: u64,
    /// The ranks that we have had to do with, and that have not gone.
    table: KeyedMap<Rank, Box<Peer>>,
    gone: KeyedMap<Rank, Cause>,
    /// Those with output to prepare, or to which we may now say goodbye.
    to_serve: VecDeque<Rank>,
    /// We are shutting down.
    leaving: bool,
}

/// What a peer needs from the connector.
pub(super) enum Need {
    Nothing,
    Link,
    /// It has gone, so its dials must end.
    CancelDials,
}

impl Peers {
    pub(super) fn new(ours: Rank, size: u32, config: Config, hash_key: u64) -> Self {
        let (table, gone) = (keyed_map(hash_key), keyed_map(hash_key));
        Self {
            ours,
            size,
            config,
            hash_key,
            table,
            gone,
            to_serve: VecDeque::new(),
            leaving: false,
        }
    }

    #[inline]
    pub(super) fn get(&self, rank: Rank) -> Option<&Peer> {
        self.table.get(&rank).map(|peer| &**peer)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, rank: Rank) -> Option<&mut Peer> {
        self.table.get_mut(&rank).map(|peer| &mut **peer)
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.config.dialect
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    #[inline]
    pub(super) fn is_leaving(&self) -> bool {
        self.leaving
    }

    /// Whether we are leaving, and have nothing left to do with any rank.
    pub(super) fn has_left(&self) -> bool {
        self.leaving && self.table.is_empty()
    }

    /// While we leave, a rank that we still have something for may be the one to make the link.
    pub(super) fn is_done_with(&self, rank: Rank) -> bool {
        self.gone.contains_key(&rank) || (self.leaving && !self.table.contains_key(&rank))
    }

    pub(super) fn link_count(&self, rank: Rank) -> usize {
        self.get(rank).map_or(0, |peer| peer.links.len())
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = Stage> {
        self.table.values().filter_map(|peer| peer.stage())
    }

    /// Why nothing more can pass between us and `rank`, or any rank if it is `None`.
    #[inline]
    pub(super) fn unreachable_error(&self, rank: Option<Rank>) -> Option<Error> {
        match rank {
            _ if self.leaving => Some(Error::ShutDown),
            Some(rank) if rank.0 >= self.size => Some(Error::NoSuchRank { rank, size: self.size }),
            Some(peer) => self.gone.get(&peer).map(|&cause| Error::Peer { peer, cause }),
            None => self.has_no_peers_left().then_some(Error::NoPeers),
        }
    }

    /// The peer that is about to be given a send.
    #[inline]
    pub(super) fn for_sending(&mut self, rank: Rank) -> Result<&mut Peer, Error> {
        if let Some(error) = self.unreachable_error(Some(rank)) {
            return Err(error);
        }
        let new = || Box::new(Peer::new(self.ours, rank, &self.config, self.hash_key));
        let peer = self.table.entry(rank).or_insert_with(new);
        if let Some(cause) = peer.unwritable() {
            return Err(Error::Peer { peer: rank, cause });
        }
        if !mem::replace(&mut peer.queued, true) {
            self.to_serve.push_back(rank);
        }
        Ok(peer)
    }

    pub(super) fn add_link(&mut self, rank: Rank, link: Link) -> &mut Peer {
        let new = || Box::new(Peer::new(self.ours, rank, &self.config, self.hash_key));
        self.table.entry(rank).or_insert_with(new).links.push(link);
        self.queue_for_service(rank);
        self.get_mut(rank).expect("it was just added")
    }

    /// Queues a peer to be served, if it may need that.
    #[inline]
    pub(super) fn queue_for_service(&mut self, rank: Rank) {
        if let Some(peer) = self.table.get_mut(&rank)
            && (peer.outgoing.has_work() || self.leaving)
            && !mem::replace(&mut peer.queued, true)
        {
            self.to_serve.push_back(rank);
        }
    }

    #[inline]
    pub(super) fn next_to_serve(&mut self) -> Option<Rank> {
        self.to_serve.pop_front()
    }

    /// Moves a peer's queued output on to its link, or says goodbye if the time has come.
    #[inline]
    pub(super) fn serve(&mut self, rank: Rank, links: &mut Links, mailbox: &mut Mailbox) -> Need {
        let Some(peer) = self.table.get_mut(&rank) else { return Need::Nothing };
        peer.queued = false;
        let neighbour = peer.local.zip(links.shared.as_mut());
        if let Some((index, shared)) = neighbour.filter(|_| peer.unwritable().is_none()) {
            shared.write(index, peer, mailbox);
        }
        if self.leaving && peer.is_idle() {
            self.say_goodbye(rank, links, mailbox);
            return Need::CancelDials;
        }
        if peer.local.is_none() && peer.outgoing.has_work() {
            let Some(link) = peer.main_link() else { return Need::Link };
            let state = links.state(link);
            if !state.batch_closed {
                state.used = true;
                peer.outgoing.fill(state.outbox.tail(), mailbox);
                state.may_have_body = !peer.outgoing.body(mailbox).is_empty();
                links.queue_write(link);
            }
        }
        Need::Nothing
    }

    /// Reads an open link. An error is the end of its peer.
    #[inline]
    pub(super) fn read(
        &mut self,
        (link, rank): (Link, Rank),
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) -> Result<(), Cause> {
        let peer = self.table.get_mut(&rank).expect("an open link has its peer");
        let (state, shared) = links.state_and_shared(link);
        let (was_paused, waiting) = (state.paused, state.connection.asking());
        if was_paused {
            mailbox.unexpected.unpause(link);
        }
        let stop = match state.local.zip(shared) {
            Some((index, shared)) => shared.read(index, peer, state, mailbox)?,
            None => peer.read(state, mailbox)?,
        };
        let (end, write_failed, asking) =
            (state.end, state.write_failed, state.connection.asking());
        let paused = matches!(stop, Stop::Paused | Stop::PausedByTotal);
        if let Some(arrival) = asking.filter(|_| paused) {
            let wanted = (stop == Stop::PausedByTotal).then(|| cost(arrival));
            mailbox.unexpected.pause(link, rank, peer.due(arrival), wanted);
            peer.due(arrival).inspect(|due| mailbox.announce(due.envelope, due.len));
        }
        if paused != was_paused {
            set_paused(link, rank, paused, links, mailbox);
        }
        // Its messages may be the ones for which another link waits.
        if peer.links.len() > 1 && (!paused || asking != waiting) {
            retry_paused(peer, links);
        }
        self.queue_for_service(rank);
        match (stop, end) {
            (Stop::Event, _) => links.queue_read(link),
            (Stop::Goodbye, _) => {
                links.state(link).end = Some(End::Closed);
                self.end_link(link, rank, Cause::Closed, links, mailbox)?;
            }
            (Stop::Drained, Some(end)) => self.end_link(link, rank, end.cause(), links, mailbox)?,
            (_, Some(end)) => self.end_output(link, rank, end.cause(), links, mailbox),
            (_, None) if write_failed => self.end_output(link, rank, Cause::Lost, links, mailbox),
            (_, None) => {}
        }
        Ok(())
    }

    /// Gives a held message to a new receive.
    pub(super) fn deliver(
        &mut self,
        (envelope, held): (Envelope, Held),
        slot: Slot,
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) {
        let rank = envelope.rank;
        if let Some(peer) = self.table.get_mut(&rank) {
            peer.deliver(envelope, held, slot, mailbox);
            if mailbox.unexpected.has_pauses() {
                retry_paused(peer, links);
            }
            return self.queue_for_service(rank);
        }
        let len = mailbox.unexpected.message_len(&held);
        let status = Status { envelope, len, order: held.order };
        if held.bytes.len() as u64 == len {
            mailbox.deliver_whole(slot, status, &held.bytes);
        } else {
            let cause = self.gone.get(&rank).copied().unwrap_or(Cause::Lost);
            mailbox.end_receive(slot, State::Lost(status, cause));
        }
        mailbox.unexpected.release(held);
    }

    /// Gives a new receive the message at which a link is paused, and says whether any fitted.
    pub(super) fn match_paused_link(
        &mut self,
        pattern: Pattern,
        slot: Slot,
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) -> bool {
        while let Some((link, status)) = mailbox.unexpected.blocking(pattern) {
            mailbox.unexpected.unpause(link);
            links.queue_read(link);
            let peer = self.get_mut(status.envelope.rank).expect("an open link has its peer");
            let connection = &mut links.state(link).connection;
            if let Some(arrival) = connection.asking().filter(|&a| peer.due(a).is_some()) {
                peer.place(connection, arrival, slot, mailbox);
                retry_paused(peer, links);
                return true;
            }
        }
        false
    }

    /// Lets the budgets give way of the paused peers that may be holding up the caller.
    #[cold]
    pub(super) fn check_pauses(&mut self, now: Time, links: &mut Links, mailbox: &mut Mailbox) {
        let (has_probed, any_ended) =
            mailbox.unexpected.start_check(now, mailbox.requests.total_ended());
        let is_for_any = has_probed || !mailbox.collectives.is_idle();
        for rank in sorted(mailbox.unexpected.paused_links().map(|(_, rank)| rank)) {
            let peer = self.get_mut(rank).expect("an open link has its peer");
            let awaited = match is_for_any || mailbox.awaits(rank) || !peer.is_idle() {
                true => Awaited::ThisPeer,
                false if any_ended => Awaited::Nothing,
                false => Awaited::OtherRanks,
            };
            let waiting =
                peer.links.iter().filter_map(|&link| links.get(link)?.connection.asking());
            if peer.budget.check(awaited, waiting.map(cost).fold(0, u64::saturating_add)) {
                retry_paused(peer, links);
            }
        }
    }

    /// Starts a context afresh, for a new communicator that has an old one's id.
    pub(super) fn restart_context(
        &mut self,
        id: Context,
        links: &mut Links,
        mailbox: &mut Mailbox,
    ) {
        mailbox.drop_returned(Some(id));
        let held = mailbox.matcher.take_messages(id);
        self.discard(held, mailbox);
        for peer in self.table.values_mut() {
            peer.restart_context(id, mailbox);
            if mailbox.unexpected.has_pauses() {
                retry_paused(peer, links);
            }
        }
    }

    /// Drops every unreceived message, now and from now on, and starts to say goodbye.
    pub(super) fn leave(&mut self, links: &mut Links, mailbox: &mut Mailbox) {
        self.leaving = true;
        self.table.values_mut().for_each(|peer| peer.refuse_new_messages());
        mailbox.drop_returned(None);
        let held = mailbox.matcher.drain_messages();
        self.discard(held, mailbox);
        for rank in self.ranks() {
            let peer = self.get_mut(rank).expect("it was just listed");
            for &link in &peer.links {
                mailbox.unexpected.unpause(link);
            }
            retry_paused(peer, links);
            self.queue_for_service(rank);
        }
    }

    /// Fails the sends that wait for a matching receive, now and from now on.
    pub(super) fn stop_waiting(&mut self, mailbox: &mut Mailbox) {
        for rank in self.ranks() {
            let peer = self.get_mut(rank).expect("it was just listed");
            peer.outgoing.stop_waiting(mailbox);
            self.queue_for_service(rank);
        }
    }

    /// Fails the sends that wait for a link.
    pub(super) fn fail_unconnected(&mut self, mailbox: &mut Mailbox) {
        for rank in self.ranks() {
            if let Some(peer) = self.get_mut(rank).filter(|peer| peer.links.is_empty()) {
                peer.outgoing.fail(Error::Unmatched { peer: rank }, false, mailbox);
                self.queue_for_service(rank);
            }
        }
    }

    /// Fails every transfer, and leaves the links for the caller to close.
    pub(super) fn abort(&mut self, mailbox: &mut Mailbox) {
        for rank in self.ranks() {
            self.remove(rank, Error::Aborted, mailbox);
            mailbox.fail_waiting_on(rank, Error::Aborted);
        }
    }

    /// Ends everything that waits on `rank`.
    pub(super) fn fail(&mut self, rank: Rank, cause: Cause, links: &mut Links, to: &mut Mailbox) {
        let error = Error::Peer { peer: rank, cause };
        self.gone.insert(rank, cause);
        to.report(Event::Disconnected { peer: rank, cause });
        to.collectives.lose_peer(rank, cause);
        self.remove(rank, error, to).into_iter().for_each(|link| links.close_for(link, cause));
        to.fail_waiting_on(rank, error);
        if self.has_no_peers_left() {
            to.fail_posted(Error::NoPeers, |receive| receive.pattern.source.is_none());
        }
    }

    /// Fails the sends to a rank that has no link. The fault is ours, so it may be dialed again.
    pub(super) fn fail_sends(&mut self, rank: Rank, error: Error, mailbox: &mut Mailbox) {
        self.remove(rank, error, mailbox);
    }

    /// Every other rank has gone, and this one does not talk to itself.
    fn has_no_peers_left(&self) -> bool {
        self.size > 1 && self.gone.len() as u64 + 1 == u64::from(self.size) && self.table.is_empty()
    }

    /// In order, so that events do not depend on the hash key.
    fn ranks(&self) -> Vec<Rank> {
        sorted(self.table.keys().copied())
    }

    fn discard(&mut self, held: impl IntoIterator<Item = (Envelope, Held)>, mailbox: &mut Mailbox) {
        for (Envelope { rank, .. }, held) in held {
            if let Some(peer) = self.get_mut(rank) {
                peer.discard(held, mailbox);
                self.queue_for_service(rank);
            } else {
                mailbox.stats.dropped_unreceived_messages += 1;
                mailbox.unexpected.release(held);
            }
        }
    }

    fn say_goodbye(&mut self, rank: Rank, links: &mut Links, mailbox: &mut Mailbox) {
        self.gone.insert(rank, Cause::Closed);
        for link in self.remove(rank, Error::ShutDown, mailbox) {
            links.leave(link, rank, self.config.dialect);
        }
        mailbox.fail_waiting_on(rank, Error::Cancelled);
    }

    /// Fails its sends with `error`, and gives its open links.
    fn remove(&mut self, rank: Rank, error: Error, mailbox: &mut Mailbox) -> Vec<Link> {
        let Some(mut peer) = self.table.remove(&rank) else { return Vec::new() };
        let links = mem::take(&mut peer.links);
        links.iter().for_each(|&link| mailbox.unexpected.unpause(link));
        peer.end(error, mailbox);
        links
    }
}

fn retry_paused(peer: &Peer, links: &mut Links) {
    for &link in &peer.links {
        if links.state(link).paused {
            links.queue_read(link);
        }
    }
}

fn set_paused(link: Link, peer: Rank, paused: bool, links: &mut Links, mailbox: &mut Mailbox) {
    links.state(link).paused = paused;
    if paused {
        mailbox.stats.pauses += 1;
        mailbox.report(Event::Paused { peer, link });
    } else {
        mailbox.report(Event::Resumed { peer, link });
        // Messages to our own rank move only when their link is offered.
        links.queue_write(link);
    }
}
