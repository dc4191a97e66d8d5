//! `hello_refused` and `hello_unanswered`: connections on which the handshake of hellos failed.
//!
//! Healthy jobs have those too. When two ranks dial each other at once, the lower rank's connection
//! wins, and the higher rank's is closed after its hello. That *dial race* must be ruled out first.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Finding, FindingKind};

use super::records::Link;
use super::scene::{PAUSE, PROMPTLY, Scene, and_others, gather, in_order};

/// By how much two connections' packets may be out of order, as between two hosts' files.
const CLOCK_ERROR: Duration = Duration::from_millis(5);

pub(super) struct Hellos<'a> {
    scene: &'a Scene<'a>,
    refused: Vec<&'a Link>,
    unanswered: Vec<&'a Link>,
}

impl<'a> Hellos<'a> {
    pub(super) fn new(scene: &'a Scene<'a>) -> Self {
        let mut failed: Vec<_> = scene.links.iter().filter(|link| has_failed(link)).collect();
        failed.sort_by_key(|link| link.opened);
        // Behind a NAT, each host's file shows the connection under other addresses.
        let mut failed = gather(failed, |link| (link.dialer.name, link.first_sequence));
        let mut races = Races::new(scene);
        // Where the listener is known there is no choice of winner, so those go first.
        for is_known in [true, false] {
            failed.retain(|views| !views.iter().any(|link| races.excuse(link, is_known)));
        }

        let handled = latest_handled(scene);
        let (mut refused, mut unanswered) = (Vec::new(), Vec::new());
        for link in failed.iter().map(|views| views[0]) {
            let is_prompt = scene.lasted(link, hello_time(link)) < PROMPTLY;
            match (link.dialer.closed_first, link.listener.closed_first) {
                _ if link.has_both_hellos() => refused.push(link),
                // A process that ends with the hello unread resets the connection.
                (_, Some(close)) if !close.is_reset || is_prompt => refused.push(link),
                (Some(_), _) if is_prompt => {}
                _ if was_ignored(scene, link, &handled) => refused.push(link),
                _ if link.dialer.is_acknowledged => unanswered.push(link),
                _ => {}
            }
        }
        Self { scene, refused, unanswered }
    }

    pub(super) fn refused(&self) -> Vec<Finding> {
        let by_host = gather(self.refused.iter().copied(), |link| link.listener.address.ip());
        by_host.iter().map(|links| self.refusal(links)).collect()
    }

    /// `in_messages` may tell which rank it is that has never answered anyone.
    pub(super) fn unanswered(&self, in_messages: Option<&Finding>) -> Vec<Finding> {
        let scene = self.scene;
        let groups = gather(self.unanswered.iter().copied(), |link| link.listener.address);
        let listening: BTreeSet<_> = scene.listeners.values().flatten().collect();
        let absent = in_messages.and_then(|found| match found.ranks[..] {
            [rank] if groups.len() == 1 && !listening.contains(&rank) => Some(rank),
            _ => None,
        });
        let finding = |links: &Vec<&Link>| {
            let (link, address) = (links[0], links[0].listener.address);
            let waiting = in_order(links.iter().filter_map(|link| link.dialer.rank()));
            let rank = scene.listener(address).or(absent.filter(|rank| !waiting.contains(rank)));
            let who = rank.map_or("the rank".into(), |rank| format!("rank {rank}"));
            let wait = format!(
                "{} waits for {who} at {address} to answer a hello that its kernel has acknowledged",
                link.dialer.describe()
            );
            let mut advice = format!(
                "A rank answers only inside an MPI call, so this one is computing, stuck or stopped. \
                 On {}, `ss -tlnp 'sport = {}'` gives its PID, and `gdb -p PID -batch -ex bt` shows \
                 where it is.",
                address.ip(),
                address.port()
            );
            if link.dialer.address.ip() == address.ip() && !address.ip().is_loopback() {
                advice += " If every host has this address, as with a Docker bridge, the rank may \
                           have dialed itself: name the real network with `--mca btl_tcp_if_include`.";
            }
            let mut finding =
                scene.wait(FindingKind::HelloUnanswered, link, hello_time(link), &wait, advice);
            (finding.ranks, finding.waiting) = (rank.into_iter().collect(), waiting);
            finding
        };
        groups.iter().map(finding).collect()
    }

    fn refusal(&self, links: &[&Link]) -> Finding {
        let (link, address) = (links[0], links[0].listener.address);
        // Every host may have this address, each with another rank behind it.
        let is_local = link.dialer.address.ip() == address.ip();
        let known = self
            .scene
            .listener(address)
            .filter(|&rank| !is_local || Some(rank) == link.dialer.rank());
        let answerer = link.listener.rank().or(known);
        let what = match link.listener.name {
            Some(name) => format!("{name} answered, and the dialer hung up: it wanted another"),
            None if answerer.is_some() && answerer == link.dialer.rank() => {
                "that is its own port, so its hello was refused".into()
            }
            None if link.listener.closed_first.is_none() => "its hello was ignored".into(),
            None => "the connection was closed after its hello".into(),
        };
        let dialer = link.dialer.describe();
        let evidence = format!("{dialer} dialed {address}; {what}.{}", and_others(links.len()));
        let advice = if is_local {
            format!(
                "The dial stayed on its own host, so {} probably exists on several, as a Docker \
                 bridge's address does. Name the network that joins the hosts with `--mca \
                 btl_tcp_if_include`, or leave this one out with `--mca btl_tcp_if_exclude`.",
                address.ip()
            )
        } else {
            format!(
                "A rank refuses a hello from an address that the dialer did not publish, here {}. \
                 Look for NAT between the hosts, or for a route out of another interface, and name \
                 a network that joins them directly with `--mca btl_tcp_if_include`.",
                link.dialer.address.ip()
            )
        };
        let mut finding = Finding::new(FindingKind::HelloRefused, link.opened, evidence, advice);
        finding.ranks = link.dialer.rank().into_iter().chain(answerer).collect();
        finding.ranks.dedup();
        finding.waiting = in_order(links.iter().filter_map(|link| link.dialer.rank()));
        finding.address = Some(address);
        finding
    }
}

fn hello_time(link: &Link) -> Time {
    link.dialer.hello.unwrap_or(link.opened)
}

/// By listener: when the latest hello passed that it has answered or refused.
fn latest_handled(scene: &Scene<'_>) -> BTreeMap<SocketAddr, Time> {
    let mut latest = BTreeMap::new();
    for link in scene.links {
        let is_refused = link.listener.closed_first.is_some_and(|close| !close.is_reset);
        if link.listener.hello.is_some() || is_refused {
            let time = latest.entry(link.listener.address).or_default();
            *time = hello_time(link).max(*time);
        }
    }
    latest
}

/// 5.0 leaves a hello from a stranger, or from itself, unanswered and its connection open. That shows
/// if the listener has since dealt with a hello that came well after.
fn was_ignored(scene: &Scene<'_>, link: &Link, handled: &BTreeMap<SocketAddr, Time>) -> bool {
    let (address, sent) = (link.listener.address, hello_time(link));
    // In a merged capture, a loopback address stands for a listener on each host.
    link.dialer.is_acknowledged
        && !address.ip().is_loopback()
        && scene.lasted(link, sent) >= PAUSE
        && handled.get(&address).is_some_and(|&latest| latest > sent + CLOCK_ERROR)
}

/// A rank dials because it has a frame to send. If it hangs up instead, the wrong rank has answered.
fn has_failed(link: &Link) -> bool {
    let hung_up =
        |answer| link.dialer.closed_first.is_some_and(|close| close.time.since(answer) < PROMPTLY);
    link.is_whole
        && link.dialer.name.is_some()
        && !link.dialer.sent_frames
        && link.listener.hello.is_none_or(|answer| link.listener.name.is_some() && hung_up(answer))
}

/// The connections that can have won a dial race. Each excuses one loser.
struct Races<'a> {
    scene: &'a Scene<'a>,
    /// By the rank that they were dialed to, or `None` while that has not answered.
    winners: BTreeMap<Option<Rank>, Vec<&'a Link>>,
}

impl<'a> Races<'a> {
    fn new(scene: &'a Scene<'a>) -> Self {
        let mut winners = BTreeMap::<_, Vec<_>>::new();
        for link in scene.links.iter().filter(|link| !has_failed(link) || link.close().is_none()) {
            winners.entry(link.listener.rank()).or_default().push(link);
        }
        Self { scene, winners }
    }

    /// Whether `loser` lost a race. It only looks at those whose listener `is_known`, or is not.
    fn excuse(&mut self, loser: &Link, is_known: bool) -> bool {
        let (from, to) = (loser.dialer.address, loser.listener.address);
        let listeners = self.scene.listeners.get(&to);
        let Some(closed) = loser.close().filter(|_| listeners.is_some() == is_known) else {
            return false;
        };
        let is_winner = |link: &&Link| {
            let is_the_listener = |rank| listeners.is_none_or(|ranks| ranks.contains(&rank));
            // The loser had a frame to send, which it then sends on the winner.
            let has_carried_it = link.listener.sent_frames
                || (link.listener.hello.is_none() && link.dialer.rank() < loser.dialer.rank())
                || !self.scene.has_paused;
            // A rank dials only while it has no link to the other, and so before it answers one.
            link.dialer
                .rank()
                .is_some_and(|rank| is_the_listener(rank) && Some(rank) != loser.dialer.rank())
                && (link.dialer.address.ip(), link.listener.address.ip()) == (to.ip(), from.ip())
                && has_carried_it
                && link.opened <= closed.time + CLOCK_ERROR
                && link.listener.hello.is_none_or(|answer| loser.opened <= answer + CLOCK_ERROR)
        };
        for accepted_by in [loser.dialer.rank(), None] {
            let Some(winners) = self.winners.get_mut(&accepted_by) else { continue };
            let fitting = winners.iter().enumerate().filter(|(_, link)| is_winner(link));
            // The earliest to be answered fits the fewest of the losers that are still to come.
            if let Some((index, _)) = fitting.min_by_key(|(_, link)| link.listener.hello) {
                winners.swap_remove(index);
                return true;
            }
        }
        // The winner may not have come as far as its hello.
        self.scene.dials.iter().any(|dial| {
            (dial.from.ip(), dial.to.ip()) == (to.ip(), from.ip())
                && dial.first_syn <= closed.time + CLOCK_ERROR
                && !dial.was_reset
        })
    }
}
