//! Tells which ranks may be waiting in a receive, which does not show on the wire.
//!
//! In a finished exchange a rank has mostly sent as many messages as it was sent. One with a
//! *surplus* may owe its peers a message, or may be collecting and lack one. Nothing here accuses a
//! rank: it only keeps others from being ruled out.

use alloc::collections::BTreeMap;

use super::wait::Ranks;
use crate::ompi::observer::{Job, Stage};
use crate::ompi::{Rank, Tag};

#[derive(Default)]
pub(super) struct Receives {
    /// By rank and peer: how many more direct messages it has had from that peer than it has sent it.
    balances: BTreeMap<Rank, BTreeMap<Rank, i64>>,
    /// By rank: those that the traffic suggests are waiting for it.
    expectant: BTreeMap<Rank, Ranks>,
    /// The ranks with a surplus, and those that are short of a message since their last collective.
    in_surplus: Ranks,
    short: Ranks,
}

impl Receives {
    pub(super) fn new(job: &Job) -> Self {
        let mut receives = Self::default();
        receives.note_exchanges(job);
        receives.note_wrong_tags(job);
        receives
    }

    /// Whether the traffic suggests that `rank` waits for anyone.
    pub(super) fn is_expectant(&self, rank: Rank) -> bool {
        self.short.contains(&rank) || self.expectant.values().any(|ranks| ranks.contains(&rank))
    }

    /// Whether it has a surplus while some rank is short of a message.
    pub(super) fn owes_a_message(&self, rank: Rank) -> bool {
        self.in_surplus.contains(&rank) && !self.short.is_empty()
    }

    /// Whether some peer has sent it more than it has had back.
    pub(super) fn is_in_debt(&self, rank: Rank) -> bool {
        self.balances
            .get(&rank)
            .is_some_and(|balances| balances.values().any(|&balance| balance > 0))
    }

    /// Who may be waiting for `rank`. If it `may_be_in_exchange`, any peer may be.
    pub(super) fn waiting_for(
        &self,
        rank: Rank,
        may_be_in_exchange: bool,
    ) -> impl Iterator<Item = Rank> {
        let peers = self
            .balances
            .get(&rank)
            .filter(|_| may_be_in_exchange)
            .into_iter()
            .flat_map(BTreeMap::keys);
        let short = self.in_surplus.contains(&rank).then_some(&self.short);
        self.expectant.get(&rank).into_iter().chain(short).flatten().chain(peers).copied()
    }

    fn note_exchanges(&mut self, job: &Job) {
        self.short.extend(
            job.members.iter().filter(|member| member.recent_surplus < 0).map(|member| member.rank),
        );
        let mut last_received = BTreeMap::<_, u64>::new();
        for channel in job.channels.iter().filter(|channel| channel.direct.messages > 0) {
            let (from, to) = (channel.traffic.source, channel.traffic.destination);
            let messages = channel.direct.messages.cast_signed();
            *self.balances.entry(to).or_default().entry(from).or_default() += messages;
            *self.balances.entry(from).or_default().entry(to).or_default() -= messages;
            let last = last_received.entry(to).or_default();
            *last = channel.direct.last.max(*last);
        }
        let mut suggest =
            |waiter, sender| _ = self.expectant.entry(sender).or_default().insert(waiter);
        for (&rank, balances) in &self.balances {
            let has_recent_surplus =
                job.member(rank).is_some_and(|member| member.recent_surplus > 0);
            if !has_recent_surplus && balances.values().sum::<i64>() <= 0 {
                continue;
            }
            self.in_surplus.insert(rank);
            let last = last_received.get(&rank).copied().unwrap_or(0);
            let is_recent_for =
                |peer| job.member(peer).is_some_and(|member| member.last_collective < last);
            let owed = balances.keys().filter(|&&peer| has_recent_surplus || is_recent_for(peer));
            owed.for_each(|&peer| suggest(peer, rank));

            // If most ranks have sent to it, so may one that never has before.
            let most = balances.values().copied().max().unwrap_or(0);
            let is_gathering = 2 * balances.values().filter(|&&balance| balance > 0).count() + 1
                >= job.members.len();
            let strangers =
                job.by_rank.keys().take(if is_gathering { job.members.len() } else { 0 });
            let sources = balances.keys().chain(strangers);
            sources
                .filter(|&source| balances.get(source).copied().unwrap_or(0) < most)
                .for_each(|&source| suggest(rank, source));
        }
    }

    /// A rank may be waiting for the sender of a message that it cannot match.
    fn note_wrong_tags(&mut self, job: &Job) {
        let is_strange = |tag: Tag| job.tag_uses[usize::from(tag.0 as u8)] == 1;
        let mut suggest =
            |waiter, sender| _ = self.expectant.entry(sender).or_default().insert(waiter);
        for channel in &job.channels {
            if channel.direct.messages > 0 && is_strange(channel.direct.tag) {
                suggest(channel.traffic.destination, channel.traffic.source);
            }
        }
        for send in
            job.stalled.iter().filter(|send| send.stage == Stage::Unmatched && send.tag.0 >= 0)
        {
            if let Some(to) =
                send.destination.filter(|_| job.stalled.len() == 1 || is_strange(send.tag))
            {
                suggest(to.rank, send.source.rank);
            }
        }
    }
}
