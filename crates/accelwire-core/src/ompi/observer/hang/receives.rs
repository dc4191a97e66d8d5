//! Tells which ranks may be waiting in a receive, which does not show on the wire.
//!
//! In a finished exchange two ranks have mostly sent each other equally many messages. A rank with a
//! *surplus* may owe its peers a message, or may be collecting and lack one. Nothing here accuses a
//! rank: it only keeps others from being ruled out.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::rc::Rc;
use alloc::vec::Vec;

use super::group::Group;
use super::rooted;
use super::wait::{Ranks, Wait};
use crate::ompi::Rank;
use crate::ompi::collective::Kind;
use crate::ompi::observer::counts::ROOTED;
use crate::ompi::observer::{Job, Stage};

#[derive(Default)]
pub(super) struct Receives {
    /// By rank and peer: how many more direct messages it has had from that peer than it has sent it.
    balances: BTreeMap<Rank, BTreeMap<Rank, i64>>,
    /// By rank: those that the traffic suggests are waiting for it.
    expectant: BTreeMap<Rank, Ranks>,
    in_surplus: Ranks,
    /// Each sender and receiver between which nothing has come back.
    one_way: BTreeSet<(Rank, Rank)>,
    /// The ranks with a surplus from one peer, which may be waiting to hear from another.
    may_lack_one: Ranks,
    /// The ranks that have sent a direct message since their last collective.
    exchanging: Ranks,
    /// Whether one of those has never heard from its peer, so that any two ranks may be peers.
    has_unknown_peers: bool,
    /// By rank: its parts of splits that have made fewer calls of some tree than another part has.
    lagging: BTreeMap<Rank, Vec<Rc<Ranks>>>,
}

impl Receives {
    pub(super) fn new(job: &Job, groups: &[Group<'_>], waits: &[Wait<'_>]) -> Self {
        let mut receives = Self::default();
        receives.note_exchanges(job);
        receives.note_collectors(job);
        receives.note_wrong_tags(job);
        groups.iter().for_each(|group| receives.note_non_blocking(group));
        groups
            .chunk_by(|a, b| a.context == b.context)
            .for_each(|parts| receives.note_split(parts, waits));
        receives
    }

    /// Whether the traffic suggests that `rank` waits for anyone.
    pub(super) fn is_expectant(&self, rank: Rank) -> bool {
        self.exchanging.contains(&rank)
            || self.may_lack_one.contains(&rank)
            || self.expectant.values().any(|all| all.contains(&rank))
    }

    pub(super) fn peers(&self, rank: Rank) -> usize {
        self.balances.get(&rank).map_or(0, BTreeMap::len)
    }

    pub(super) fn is_exchanging(&self, rank: Rank) -> bool {
        self.exchanging.contains(&rank)
    }

    /// Whether an exchange is unfinished in which nobody can be waiting for `rank`.
    pub(super) fn has_exchange_without(&self, rank: Rank) -> bool {
        let is_owed =
            |debtor| self.waiting_for(debtor, false).any(|it| self.exchanging.contains(&it));
        let is_even =
            self.balances.get(&rank).is_some_and(|all| all.values().all(|&balance| balance == 0));
        is_even
            && self.waiting_for(rank, false).next().is_none()
            && self.in_surplus.iter().copied().any(is_owed)
    }

    /// Who may be waiting for `rank`. If it `is_held_up`, it may not have come to an exchange.
    pub(super) fn waiting_for(&self, rank: Rank, is_held_up: bool) -> impl Iterator<Item = Rank> {
        let owes = self.in_surplus.contains(&rank);
        // A peer that begins with a receive shows only as one that is sent more than it sends.
        let may_wait = move |&(peer, &balance): &(&Rank, &i64)| {
            if is_held_up {
                self.one_way.contains(&(rank, *peer)) || self.is_exchanging(*peer)
            } else {
                owes || self.may_lack_one.contains(peer) && balance >= 0
            }
        };
        let peers = self.balances.get(&rank).into_iter().flatten().filter(may_wait);
        let strangers =
            ((owes || is_held_up) && self.has_unknown_peers).then_some(&self.exchanging);
        let parts = self.lagging.get(&rank).into_iter().flatten().map(Rc::as_ref);
        let others = self.expectant.get(&rank).into_iter().chain(strangers).chain(parts).flatten();
        peers.map(|(peer, _)| peer).chain(others).copied()
    }

    fn suggest(&mut self, waiter: Rank, sender: Rank) {
        self.expectant.entry(sender).or_default().insert(waiter);
    }

    fn note_exchanges(&mut self, job: &Job) {
        for channel in job.channels.iter().filter(|channel| channel.direct.messages > 0) {
            let (from, to) = (channel.traffic.source, channel.traffic.destination);
            let back = job.by_ends.get(&(to, from)).map(|&back| job.channels[back].direct.messages);
            let balance = channel.direct.messages.cast_signed() - back.unwrap_or(0).cast_signed();
            self.balances.entry(to).or_default().insert(from, balance);
            self.balances.entry(from).or_default().insert(to, -balance);
            self.one_way.extend((back.unwrap_or(0) == 0).then_some((from, to)));
            let is_recent_for =
                |member: usize| channel.direct.last > job.members[member].last_collective;
            if is_recent_for(channel.member) {
                self.exchanging.insert(from);
                self.has_unknown_peers |= back.unwrap_or(0) == 0;
            }
            if balance > 0 && (is_recent_for(channel.member) || is_recent_for(channel.receiver)) {
                self.in_surplus.insert(to);
            }
        }
    }

    /// A rank with a surplus may be waiting for those that have sent it less than others have.
    fn note_collectors(&mut self, job: &Job) {
        for (&rank, balances) in &self.balances {
            let most = balances.values().copied().max().unwrap_or(0);
            // If most ranks have sent to it, so may one that never has before.
            let sources = balances.values().filter(|&&balance| balance > 0).count();
            if sources == 1 && job.members.len() > 3 {
                self.may_lack_one.insert(rank);
                continue;
            }
            let strangers = job.by_rank.keys().take_while(|_| 2 * sources + 1 >= job.members.len());
            for &source in balances.keys().chain(strangers) {
                if balances.get(&source).copied().unwrap_or(0) < most && most > 0 {
                    self.expectant.entry(source).or_default().insert(rank);
                }
            }
        }
    }

    /// A rank may be waiting for the sender of a message that it cannot match. A tag is strange if only
    /// one rank has used it, and only for its last message to each peer.
    fn note_wrong_tags(&mut self, job: &Job) {
        let mut by_tag = BTreeMap::<_, Vec<_>>::new();
        for channel in job.channels.iter().filter(|channel| channel.direct.messages > 0) {
            let key = (channel.direct.tag.0 as u8, channel.traffic.source);
            by_tag.entry(key).or_default().push(channel.traffic.destination);
        }
        for ((tag, sender), peers) in by_tag {
            if usize::from(job.tag_uses[usize::from(tag)]) == peers.len() {
                peers.into_iter().for_each(|peer| self.suggest(peer, sender));
            }
        }
        if let [send] = &job.stalled[..]
            && let Some(to) =
                send.destination.filter(|_| send.stage == Stage::Unmatched && send.tag.0 >= 0)
        {
            self.suggest(to.rank, send.source.rank);
        }
    }

    /// A call has no trace until its first message, but the other parts of a split may have made theirs.
    fn note_split(&mut self, parts: &[Group<'_>], waits: &[Wait<'_>]) {
        for kind in ROOTED {
            let calls = |part: &Group<'_>| {
                rooted::messages(&part.used(kind)).div_ceil((part.size() - 1).into())
            };
            let most = parts.iter().map(calls).max();
            let mut behind = parts.iter().filter(|part| Some(calls(part)) < most).peekable();
            let Some(call) = behind.peek().map(|part| (kind, part.context)) else { continue };
            // Where a wait says whose turn it is, there is no need to guess.
            let known: Ranks =
                waits.iter().filter(|wait| wait.is_call(call)).flat_map(Wait::absent).collect();
            for part in behind.filter(|part| !part.ranks().any(|rank| known.contains(&rank))) {
                let ranks = Rc::new(Ranks::from_iter(part.ranks()));
                part.ranks()
                    .for_each(|rank| self.lagging.entry(rank).or_default().push(ranks.clone()));
            }
        }
    }

    /// Once the result of a non-blocking reduction is on its way down, a rank that has passed its part
    /// up may be waiting for it.
    fn note_non_blocking(&mut self, group: &Group<'_>) {
        let used = group.used(Kind::NonBlocking);
        let tag = |edge| Some(group.counts.get(&edge)?.of(Kind::NonBlocking).tag.0);
        let answered =
            used.iter().filter(|&&((from, to), count)| tag((to, from)) == Some(count.tag.0));
        let Some(newest) = answered.map(|(_, count)| count.tag.0).min() else { return };
        for ((from, to), count) in used {
            if count.tag.0 >= newest
                && tag((to, from)) != Some(count.tag.0)
                && let Some((waiter, sender)) = group.world_rank(from).zip(group.world_rank(to))
                && group.job.member(waiter).is_some_and(|it| it.last_send == count.last)
            {
                self.suggest(waiter, sender);
            }
        }
    }
}
