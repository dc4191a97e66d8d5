//! `connect_failed`: SYNs that are unanswered, reset, or met by an ICMP error.

use std::collections::BTreeMap;

use accelwire_core::ompi::observer::{Finding, FindingKind};

use super::ports;
use super::records::{Dial, Records};
use super::scene::{Scene, and_others, doubt_if_short, gather};
use crate::Config;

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
    by_host(ports::failed_without_a_job(records, config), None)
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
            "A firewall rejects it, or that address is dead or cannot be reached from here.",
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
    if dial.icmp.is_none() && !dial.was_reset {
        doubt_if_short(&mut finding, dial.last_syn.since(dial.first_syn));
    }
    finding
}
