//! `unacknowledged` and `not_reading`: connections whose bytes have stopped getting through.

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Finding, FindingKind};

use super::records::{End, Link, Trouble};
use super::scene::{Scene, and_others, doubt_if_short, gather, in_order};

/// One retransmission is ordinary loss.
const FEWEST_REPEATS: u32 = 2;
/// Every IPv4 path carries a segment of this size (RFC 879).
const ALWAYS_FITS: u64 = 536;

const OUTSIDE_MPI: &str = "A rank reads only inside an MPI call, so this one is computing, stuck or \
                           stopped. `gdb -p PID -batch -ex bt` shows where.";

/// One direction of a link.
struct Stuck<'a> {
    link: &'a Link,
    sender: &'a End,
    receiver: &'a End,
    since: Time,
}

pub(super) fn unacknowledged(scene: &Scene<'_>) -> Vec<Finding> {
    let is_rest_delivered = scene
        .links
        .iter()
        .flat_map(Link::directions)
        .all(|(end, _)| end.is_acknowledged || end.trouble.is_some());
    let stuck = stuck(scene, |link, trouble| match trouble {
        Trouble::Lost { since, repeats: FEWEST_REPEATS.., .. } => Some(since),
        // Its repeats are lost too, so no later packet shows for how long it has been missing.
        Trouble::Lost { since, repeats: 0, len, longest_delivered } => {
            let is_telling = is_rest_delivered && is_too_large(len, longest_delivered);
            (is_telling || scene.lasted(link, since) >= Finding::SHORTEST_WAIT).then_some(since)
        }
        _ => None,
    });
    let groups = gather(stuck, |stuck| stuck.receiver.address.ip());
    groups.iter().filter_map(|group| loss(scene, group)).collect()
}

pub(super) fn not_reading(scene: &Scene<'_>) -> Vec<Finding> {
    let stuck = stuck(scene, |_, trouble| match trouble {
        Trouble::WindowZero { since } => Some(since),
        Trouble::Lost { .. } => None,
    });
    let finding = |group: &Vec<Stuck<'_>>| {
        let Stuck { link, sender, receiver, since } = group[0];
        let (reader, writer) = (receiver.describe(), sender.describe());
        let wait = format!("{reader} reads nothing from {writer}, and its TCP window is zero");
        let mut finding =
            scene.wait(FindingKind::NotReading, link, since, &wait, OUTSIDE_MPI.into());
        (finding.ranks, finding.waiting) = (receiver.rank().into_iter().collect(), senders(group));
        finding
    };
    gather(stuck, |stuck| stuck.receiver.name).iter().map(finding).collect()
}

/// The only rank that ended with messages unread. Nothing shows that it is waited for, so it is a suspect.
pub(super) fn left_unread(scene: &Scene<'_>) -> Option<Finding> {
    let unread = gather(scene.links.iter().flat_map(Link::unread), |(end, _)| end.name);
    let [links] = &unread[..] else { return None };
    let (reader, writer) = links[0];
    let evidence = format!(
        "{} ended with a message from {} unread for {:.1?}; if the job hung, look there.",
        reader.describe(),
        writer.describe(),
        reader.closed?.time.since(writer.last_data)
    );
    let mut finding =
        Finding::new(FindingKind::NotReading, writer.last_data, evidence, OUTSIDE_MPI.into());
    (finding.is_suspect, finding.ranks) = (true, reader.rank().into_iter().collect());
    Some(finding)
}

/// The directions for whose trouble `since` gives a time, the earliest first.
fn stuck<'a>(scene: &Scene<'a>, since: impl Fn(&Link, Trouble) -> Option<Time>) -> Vec<Stuck<'a>> {
    let mut found = Vec::new();
    for link in scene.links {
        for (sender, receiver) in link.directions() {
            let since = sender.trouble.and_then(|trouble| since(link, trouble));
            found.extend(since.map(|since| Stuck { link, sender, receiver, since }));
        }
    }
    found.sort_by_key(|stuck| stuck.since);
    found
}

fn is_too_large(len: u64, longest_delivered: u64) -> bool {
    len > longest_delivered.max(ALWAYS_FITS)
}

fn loss(scene: &Scene<'_>, group: &[Stuck<'_>]) -> Option<Finding> {
    let Stuck { link, sender, receiver, since } = group[0];
    let Trouble::Lost { len, repeats, longest_delivered, .. } = sender.trouble? else {
        return None;
    };
    let (from, to, lasted) = (sender.describe(), receiver.describe(), scene.lasted(link, since));
    let mut evidence = match repeats {
        0 => format!("{len} bytes from {from} have not reached {to}, although later packets have."),
        _ => format!(
            "{from} has sent a segment of {len} bytes to {to} {} times in {lasted:.1?}, and it was \
             never acknowledged.",
            repeats + 1
        ),
    };
    let only_large_are_lost = group.iter().all(|stuck| match stuck.sender.trouble {
        Some(Trouble::Lost { len, longest_delivered, .. }) => is_too_large(len, longest_delivered),
        _ => false,
    });
    let host = receiver.address.ip();
    let advice = if only_large_are_lost || link.icmp.is_some_and(|error| error.mtu.is_some()) {
        evidence += &format!(
            " Only large segments are lost (the longest to arrive had {longest_delivered} bytes), \
             which points to the MTU."
        );
        format!(
            "Give both hosts and every switch or tunnel between them the same MTU (`ip link`). \
             `ping -M do -s {} {host}` from {} tests it.",
            len.min(8972),
            sender.address.ip()
        )
    } else {
        format!(
            "See whether {host} is up, and whether a firewall between the hosts drops the connection."
        )
    };
    evidence.extend(link.icmp.map(|error| format!(" It was met by {error}.")));
    evidence += &and_others(group.len());
    let mut finding = Finding::new(FindingKind::Unacknowledged, since, evidence, advice);
    finding.ranks.extend(receiver.rank().into_iter().chain(sender.rank()));
    (finding.address, finding.waiting) = (Some(link.listener.address), senders(group));
    doubt_if_short(&mut finding, lasted);
    Some(finding)
}

fn senders(group: &[Stuck<'_>]) -> Vec<Rank> {
    in_order(group.iter().filter_map(|stuck| stuck.sender.rank()))
}
