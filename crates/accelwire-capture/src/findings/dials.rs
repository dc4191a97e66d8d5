//! `connect_failed`: SYNs that are unanswered, reset, or met by an ICMP error.
//!
//! Such a connection has no hello, and other programs' connections fail too. What marks it as Open
//! MPI's is its ports. Ranks listen on the first free ones from `btl_tcp_port_min_v4`. They also
//! call `bind` before `connect`, for which Linux picks an odd port; `connect` alone gets an even one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::ompi::observer::{Finding, FindingKind};

use super::scene::{Scene, and_others, gather};
use super::{Dial, Link, Records};
use crate::Config;

/// Where the ranks of one host listen by default.
const DEFAULT_PORTS: RangeInclusive<u16> = 1024..=1279;
/// How far from a known rank's port another's may lie, beyond the number of ranks.
const PORT_SLACK: usize = 32;
/// TCP repeats a SYN after a second. An earlier copy is the same packet, seen twice.
const FIRST_RETRY: Duration = Duration::from_millis(900);
/// A rank may dial this long before the job's first hello, or after its last connection ended.
const BESIDE_THE_JOB: Duration = Duration::from_secs(5);

impl Dial {
    pub(super) fn has_failed(&self) -> bool {
        let is_repeated = self.last_syn.since(self.first_syn) >= FIRST_RETRY;
        !self.is_established && (is_repeated || self.was_reset || self.icmp.is_some())
    }

    fn is_from_bound_port(&self) -> bool {
        self.from.port() % 2 == 1
    }
}

/// The connections without a hello that the job with these `links` seems to have dialed.
pub(super) fn of_job<'a>(links: &[Link], records: &'a Records, config: &Config) -> Vec<&'a Dial> {
    let ends = || links.iter().flat_map(|link| [&link.dialer, &link.listener]);
    let hosts: BTreeSet<_> = ends().map(|end| end.address.ip()).collect();
    let ports: BTreeSet<_> = links.iter().map(|link| link.listener.address.port()).collect();
    let ranks: BTreeSet<_> = ends().filter_map(|end| end.name).collect();
    let reach = u16::try_from(ranks.len() + PORT_SLACK).unwrap_or(u16::MAX);
    let always_binds = links.iter().all(|link| link.dialer.address.port() % 2 == 1);
    let began = links.iter().map(|link| link.opened).min().unwrap_or_default();
    let ended = links.iter().map(|link| link.close().map(|close| close.time));
    let ended = ended.collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max());

    let is_ours = |dial: &&Dial| {
        let port = dial.to.port();
        let is_near = || {
            let near =
                port.saturating_sub(reach).max(*DEFAULT_PORTS.start())..=port.saturating_add(reach);
            // A host's other interfaces may have carried nothing yet, as with a Docker bridge.
            let is_placed = hosts.contains(&dial.from.ip()) || hosts.contains(&dial.to.ip());
            port >= *DEFAULT_PORTS.start()
                && ports.range(near).next().is_some()
                && if always_binds { dial.is_from_bound_port() } else { is_placed }
        };
        config.listen_ports.as_ref().map_or_else(is_near, |given| given.contains(&port))
            && began.since(dial.last_syn) <= BESIDE_THE_JOB
            && ended.is_none_or(|ended| dial.first_syn.since(ended) <= BESIDE_THE_JOB)
    };
    records.dials.iter().filter(is_ours).collect()
}

pub(super) fn failures(scene: &Scene<'_>) -> Vec<Finding> {
    let mut last_success = BTreeMap::new();
    for link in scene.links {
        let time =
            last_success.entry((link.dialer.address.ip(), link.listener.address)).or_default();
        *time = link.opened.max(*time);
    }
    // A job that has said goodbye has run to its end, so it had every connection that it needed.
    let activity = scene.job.activity();
    let has_finished =
        2 * activity.iter().filter(|rank| rank.said_goodbye).count() > activity.len();
    let was_made_good = |dial: &Dial| {
        last_success.get(&(dial.from.ip(), dial.to)).is_some_and(|&time| time > dial.last_syn)
    };
    let failed = scene.dials.iter().copied();
    let failed = failed.filter(|dial| dial.has_failed() && !has_finished && !was_made_good(dial));
    by_host(failed.collect(), Some(scene))
}

/// For a capture with no hello at all.
pub(super) fn without_a_job(records: &Records, config: &Config) -> Vec<Finding> {
    let seems_ours = |dial: &Dial| match dial.to.port() {
        port if port < *DEFAULT_PORTS.start() => false,
        port if DEFAULT_PORTS.contains(&port) => {
            dial.is_from_bound_port() || !records.has_other_traffic || !dial.was_reset
        }
        // A closed port is an everyday thing. A firewall in a capture of nothing else is not.
        _ => dial.is_from_bound_port() || !(records.has_other_traffic || dial.was_reset),
    };
    let is_ours = |dial: &&Dial| match &config.listen_ports {
        Some(given) => given.contains(&dial.to.port()),
        None => seems_ours(dial),
    };
    let mut failed: Vec<_> =
        records.dials.iter().filter(|dial| dial.has_failed()).filter(is_ours).collect();
    let has_default_port = |dial: &&Dial| DEFAULT_PORTS.contains(&dial.to.port());
    if config.listen_ports.is_none() && failed.iter().any(has_default_port) {
        failed.retain(has_default_port);
    }
    by_host(failed, None)
}

fn by_host(mut dials: Vec<&Dial>, scene: Option<&Scene<'_>>) -> Vec<Finding> {
    dials.sort_by_key(|dial| dial.first_syn);
    let groups = gather(dials, |dial| dial.to.ip());
    groups.iter().map(|dials| finding(dials[0], dials.len(), scene)).collect()
}

fn finding(dial: &Dial, all: usize, scene: Option<&Scene<'_>>) -> Finding {
    let Dial { from, to, .. } = *dial;
    let (what, cause) = match dial.icmp {
        Some(error) => (
            format!("the SYN was met by {error}"),
            "A firewall rejects it, or no route leads there.",
        ),
        None if dial.was_reset => {
            ("the SYN was reset".into(), "No rank listens there, or a firewall rejects it.")
        }
        None => (
            format!("SYNs were repeated in vain for {:.1?}", dial.last_syn.since(dial.first_syn)),
            "A firewall drops them or their answers, or that address cannot be reached from here.",
        ),
    };
    let whom = scene.map_or(to.to_string(), |scene| scene.describe_listener(to));
    let evidence = format!("{} cannot connect to {whom}: {what}.{}", from.ip(), and_others(all));
    let advice = format!(
        "{cause} Let TCP through between the hosts on the ranks' ports (`btl_tcp_port_min_v4` and \
         `btl_tcp_port_range_v4` choose them), or, if {} is on the wrong network, name the right \
         one with `--mca btl_tcp_if_include`.",
        to.ip()
    );
    let mut finding = Finding::new(FindingKind::ConnectFailed, dial.first_syn, evidence, advice);
    finding.ranks.extend(scene.and_then(|scene| scene.listener(to)));
    finding.address = Some(to);
    finding
}
