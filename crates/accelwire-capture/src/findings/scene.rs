//! The state in which the capture leaves one job: who listens where, and whether it is at rest.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Ending, Finding, FindingKind, Job};

use super::ports;
use super::records::{Close, Dial, End, Link, Records};
use crate::Config;

/// A hung job's last packets are TCP's delayed acknowledgements, which Linux sends after 40 ms.
pub(super) const PAUSE: Duration = Duration::from_millis(30);
/// Whatever follows at once from a packet has happened within this, also on a busy host.
pub(super) const PROMPTLY: Duration = Duration::from_millis(250);
/// Once `mpirun` has ended one rank of a job, it ends all within this. 4.1 takes up to two seconds.
pub(super) const SHUTDOWN: Duration = Duration::from_secs(3);

pub(super) struct Scene<'a> {
    pub job: &'a Job,
    pub links: &'a [Link],
    /// The connections without a hello that seem to be this job's.
    pub dials: Vec<&'a Dial>,
    /// Who has answered at each address. One such as 127.0.0.1:1024 exists on every host.
    pub listeners: BTreeMap<SocketAddr, BTreeSet<Rank>>,
    /// The first end to close a link that was in use.
    pub first_close: Option<(Close, &'a End)>,
    /// The end of the job, or else of the watch.
    pub end: Time,
    /// Up to when waits count. While a job is being ended, some ranks wait for those that have gone.
    pub until: Time,
    pub ending: Ending,
    /// Whether the whole job has visibly stopped.
    pub has_paused: bool,
}

impl<'a> Scene<'a> {
    pub(super) fn new(
        job: &'a Job,
        links: &'a [Link],
        records: &'a Records,
        config: &Config,
        end: Time,
    ) -> Self {
        let mut listeners = BTreeMap::<_, BTreeSet<_>>::new();
        for link in links {
            if let Some(rank) = link.listener.rank() {
                listeners.entry(link.listener.address).or_default().insert(rank);
            }
        }
        let dials = ports::of_job(links, records, config);
        let last_close =
            links.iter().try_fold(Time(0), |last, link| Some(last.max(link.close()?.time)));
        let is_over = last_close.filter(|_| links.iter().any(|link| link.dialer.sent_frames));
        let (end, ending) = is_over.map_or((end, Ending::Open), |end| (end, Ending::Closed));
        let used = links.iter().filter(|link| link.was_used()).flat_map(Link::directions);
        let first_close = used
            .filter_map(|(end, _)| Some((end.closed_first?, end)))
            .min_by_key(|(close, _)| close.time);
        let until = first_close
            .map(|(close, _)| close.time)
            .filter(|&time| end.since(time) < SHUTDOWN)
            .unwrap_or(end);

        let is_delivered =
            |link: &Link| link.dialer.is_acknowledged && link.listener.is_acknowledged;
        let is_settled = links.iter().all(|link| link.close().is_some() || is_delivered(link))
            && dials.iter().all(|dial| dial.has_failed() || end.since(dial.first_syn) >= PAUSE);
        let still_for = end.since(links.iter().map(Link::last_data).max().unwrap_or(end));
        let has_paused = still_for >= if is_settled { PAUSE } else { PROMPTLY };
        Self { job, links, dials, listeners, first_close, end, until, ending, has_paused }
    }

    /// The rank that listens at `address`, if only one is known to.
    pub(super) fn listener(&self, address: SocketAddr) -> Option<Rank> {
        self.listeners.get(&address).filter(|ranks| ranks.len() == 1)?.first().copied()
    }

    /// Such as "rank 2 at 10.0.0.1:1024".
    pub(super) fn describe_listener(&self, address: SocketAddr) -> String {
        match self.listener(address) {
            Some(rank) => format!("rank {rank} at {address}"),
            None => address.to_string(),
        }
    }

    /// How long something that began at `since` lasted on `link`.
    pub(super) fn lasted(&self, link: &Link, since: Time) -> Duration {
        link.close().map_or(self.end, |close| close.time).since(since)
    }

    /// The finding or suspect for a wait on `link`, which the clause `wait` describes.
    pub(super) fn wait(
        &self,
        kind: FindingKind,
        link: &Link,
        since: Time,
        wait: &str,
        advice: String,
    ) -> Finding {
        let until = link.close().map_or(self.until, |close| close.time.min(self.until));
        let mut finding = Finding::of_wait(kind, since..until, self.ending, wait, advice);
        finding.address = Some(link.listener.address);
        finding
    }
}

/// Makes a suspect of a fault of the network that has been seen for so short a time that it may pass.
pub(super) fn doubt_if_short(finding: &mut Finding, lasted: Duration) {
    if lasted < Finding::SHORTEST_WAIT {
        finding.is_suspect = true;
        finding.evidence += " That is too short to tell; if the job hung, look there.";
    }
}

/// Gathers `items` that have the same key, in the order of each key's first.
pub(super) fn gather<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

/// The sentence for the rest of a group of `all` connections with the same fault.
pub(super) fn and_others(all: usize) -> String {
    match all {
        0 | 1 => String::new(),
        2 => " The same happened to 1 more connection to that host.".into(),
        _ => format!(" The same happened to {} more connections to that host.", all - 1),
    }
}

/// Each rank once, in order.
pub(super) fn in_order(ranks: impl IntoIterator<Item = Rank>) -> Vec<Rank> {
    Vec::from_iter(BTreeSet::from_iter(ranks))
}
