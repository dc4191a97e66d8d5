//! Tells which connections without a hello are Open MPI's.
//!
//! Other programs' connections fail too, so only the ports can tell. Ranks listen on the first free
//! ones from `btl_tcp_port_min_v4`. They also call `bind` before `connect`, for which Linux picks an
//! odd port; `connect` alone gets an even one.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::records::{Dial, Link, Records};
use crate::Config;

/// Where the ranks of one host listen by default.
const DEFAULT_PORTS: RangeInclusive<u16> = 1024..=1279;
/// How far from a known rank's port another's may lie, beyond the number of ranks.
const PORT_SLACK: usize = 32;
/// A rank may dial this long before the job's first hello, or after its last connection ended.
const BESIDE_THE_JOB: Duration = Duration::from_secs(5);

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
                && if always_binds { is_from_bound_port(dial) } else { is_placed }
        };
        config.listen_ports.as_ref().map_or_else(is_near, |given| given.contains(&port))
            && began.since(dial.last_syn) <= BESIDE_THE_JOB
            && ended.is_none_or(|ended| dial.first_syn.since(ended) <= BESIDE_THE_JOB)
    };
    records.dials.iter().filter(is_ours).collect()
}

/// For a capture with no hello at all.
pub(super) fn failed_without_a_job<'a>(records: &'a Records, config: &Config) -> Vec<&'a Dial> {
    let seems_ours = |dial: &Dial| match dial.to.port() {
        port if port < *DEFAULT_PORTS.start() => false,
        port if DEFAULT_PORTS.contains(&port) => {
            is_from_bound_port(dial) || !records.has_other_traffic || !dial.was_reset
        }
        // A closed port is an everyday thing. A firewall in a capture of nothing else is not.
        _ => is_from_bound_port(dial) || !(records.has_other_traffic || dial.was_reset),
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
    failed
}

fn is_from_bound_port(dial: &Dial) -> bool {
    dial.from.port() % 2 == 1
}
