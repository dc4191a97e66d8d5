//! What is kept of each connection once it is over, for the findings to go by.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Finding, Observer};
use accelwire_core::ompi::{Name, Rank};

use crate::Config;
use crate::packet::IcmpError;

/// TCP repeats a SYN after a second. An earlier copy is the same packet, seen twice.
const FIRST_RETRY: Duration = Duration::from_millis(900);

/// How many dials back to look for an earlier try of the same.
const RECENT_DIALS: usize = 64;

#[derive(Default)]
pub(crate) struct Records {
    /// By job id: when that run of the job started, and its links.
    pub(super) jobs: BTreeMap<u32, (Time, Vec<Link>)>,
    /// The latest. Nothing in them says which job they belong to, if any.
    pub(super) dials: VecDeque<Dial>,
    /// Whether some other program's connection carried data.
    pub has_other_traffic: bool,
    /// The number of jobs at which to look for those that the observer has forgotten.
    prune_at: usize,
}

/// A connection on which no byte passed.
pub(crate) struct Dial {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub first_syn: Time,
    pub last_syn: Time,
    pub is_established: bool,
    pub was_reset: bool,
    pub icmp: Option<IcmpError>,
}

/// A connection with at least one hello.
pub(crate) struct Link {
    pub dialer: End,
    pub listener: End,
    pub opened: Time,
    /// The dialer's. Two views of one connection have the same.
    pub first_sequence: Option<u32>,
    /// Whether both directions were captured, with no gap.
    pub is_whole: bool,
    pub icmp: Option<IcmpError>,
}

/// One end of a [`Link`], and what it sent.
pub(crate) struct End {
    pub address: SocketAddr,
    pub name: Option<Name>,
    /// When it sent its first byte, and its last.
    pub hello: Option<Time>,
    pub last_data: Time,
    pub sent_frames: bool,
    /// Whether all that it sent has arrived.
    pub is_acknowledged: bool,
    pub closed_first: Option<Close>,
    /// Its own first FIN or reset, even if the other end's came before.
    pub closed: Option<Close>,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy)]
pub(crate) struct Close {
    pub time: Time,
    pub is_reset: bool,
}

/// Why an end's bytes do not get through.
#[derive(Clone, Copy)]
pub(crate) enum Trouble {
    /// A segment of `len` bytes has been sent again `repeats` times. With none, it is missing at
    /// the receiver, and the capture was taken beyond the point where it is lost.
    Lost {
        since: Time,
        len: u64,
        repeats: u32,
        longest_delivered: u64,
    },
    WindowZero {
        since: Time,
    },
}

impl Records {
    /// Call it while the observer still has the link open.
    pub(crate) fn add_link(&mut self, link: Link, observer: &mut Observer, config: &Config) {
        link.unread()
            .filter_map(|(end, _)| end.name)
            .for_each(|name| observer.note_outside_mpi(name));
        let name = link.dialer.name.or(link.listener.name);
        let Some(job) = name.and_then(|name| observer.job(name.job)) else { return };
        let (started, links) = self.jobs.entry(job.id()).or_default();
        if std::mem::replace(started, job.started()) != job.started() {
            links.clear();
        }
        if links.len() < config.max_connections {
            links.push(link);
        }
        if self.jobs.len() > self.prune_at {
            self.jobs.retain(|&id, _| observer.job(id).is_some());
            self.prune_at = self.jobs.len() + self.jobs.len() / 4;
        }
    }

    pub(crate) fn add_dial(&mut self, dial: Dial, config: &Config) {
        // Each try of a SYN that never left its host brings an error of its own.
        if self
            .dials
            .iter()
            .rev()
            .take(RECENT_DIALS)
            .any(|known| (known.from, known.to) == (dial.from, dial.to) && known.icmp.is_some())
        {
            return;
        }
        self.dials.push_back(dial);
        if self.dials.len() > config.max_other_connections.max(1) {
            self.dials.pop_front();
        }
    }
}

impl Dial {
    pub(super) fn has_failed(&self) -> bool {
        let is_repeated = self.last_syn.since(self.first_syn) >= FIRST_RETRY;
        !self.is_established && (is_repeated || self.was_reset || self.icmp.is_some())
    }
}

impl Link {
    /// The first FIN or reset.
    pub(super) fn close(&self) -> Option<Close> {
        self.dialer.closed_first.or(self.listener.closed_first)
    }

    /// Each end, with the other.
    pub(super) fn directions(&self) -> [(&End, &End); 2] {
        [(&self.dialer, &self.listener), (&self.listener, &self.dialer)]
    }

    /// Each end that was closed with bytes unread which had waited for long, and their sender. A socket
    /// with unread bytes closes with a reset instead of a FIN (RFC 2525, 2.17).
    pub(super) fn unread(&self) -> impl Iterator<Item = (&End, &End)> {
        self.directions().into_iter().filter(|(end, peer)| {
            let waited =
                end.closed.filter(|close| close.is_reset).map(|it| it.time.since(peer.last_data));
            self.was_used()
                && self.is_whole
                && peer.is_acknowledged
                && waited >= Some(Finding::SHORTEST_WAIT)
        })
    }

    pub(super) fn has_both_hellos(&self) -> bool {
        self.dialer.name.is_some() && self.listener.name.is_some()
    }

    /// Whether it got beyond its hellos.
    pub(super) fn was_used(&self) -> bool {
        self.has_both_hellos() && self.dialer.sent_frames
    }

    pub(super) fn last_data(&self) -> Time {
        self.opened.max(self.dialer.last_data).max(self.listener.last_data)
    }
}

impl End {
    pub(super) fn rank(&self) -> Option<Rank> {
        self.name.map(|name| name.rank)
    }

    /// Such as "rank 2 (10.0.0.1)".
    pub(super) fn describe(&self) -> String {
        match self.rank() {
            Some(rank) => format!("rank {rank} ({})", self.address.ip()),
            None => self.address.to_string(),
        }
    }
}
