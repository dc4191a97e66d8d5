//! Follows stalled sends from rank to rank, to a deadlock or to the rank that all of them wait for.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::words;
use crate::Time;
use crate::ompi::Rank;
use crate::ompi::collective::Kind;
use crate::ompi::observer::{Finding, FindingKind, Job, Message, Stage};

/// The most ranks of a cycle that a sentence lists.
const MOST_LISTED: usize = 12;

/// One finding for each cycle, and then one for each rank that holds sends up and has none stuck.
/// If a collective `is_explained`, its own messages add nothing.
pub(super) fn explain(job: &Job, until: Time, is_explained: bool) -> Vec<Finding> {
    let mut sends: Vec<_> = job.stalled.iter().filter(|s| !is_explained || s.tag.0 >= 0).collect();
    sends.sort_by_key(|send| send.id);
    // A rank's earliest stall is the likeliest to be the one that it is blocked in.
    let mut blocked = BTreeMap::new();
    sends.iter().for_each(|&send| _ = blocked.entry(ends(send).0).or_insert(send));

    // Each chain of waiting ranks ends in a cycle or at a rank that is not blocked.
    let mut chains: Vec<(Vec<&Message>, BTreeSet<Rank>)> = Vec::new();
    let mut chain_of = BTreeMap::new();
    for send in sends {
        let (mut path, mut rank) = (Vec::<&Message>::new(), ends(send).0);
        let mut on_path = BTreeMap::new();
        let chain = loop {
            if let Some(&chain) = chain_of.get(&rank) {
                break chain;
            }
            match (on_path.insert(rank, path.len()), blocked.get(&rank)) {
                (None, Some(&next)) => {
                    path.push(next);
                    rank = ends(next).1;
                    continue;
                }
                (Some(start), _) => chains.push((path[start..].into(), BTreeSet::new())),
                (None, None) => chains.push((path[path.len() - 1..].into(), BTreeSet::new())),
            }
            break chains.len() - 1;
        };
        chain_of.extend(on_path.into_keys().map(|rank| (rank, chain)));
        chains[chain].1.extend(path.iter().map(|send| ends(send).0));
    }
    chains.sort_by_key(|(end, _)| end.len() == 1);
    let finding = |(end, waiting): (Vec<&Message>, BTreeSet<Rank>)| {
        let finding = if let [send] = end[..] { stall(send, until) } else { deadlock(&end, until) };
        Finding { waiting: waiting.into_iter().collect(), ..finding }
    };
    chains.into_iter().map(finding).collect()
}

/// The rank that waits in a send, and the rank whose turn it is.
fn ends(send: &Message) -> (Rank, Rank) {
    let (from, to) = (send.source.rank, send.destination.unwrap_or(send.source).rank);
    if send.stage == Stage::Unmatched { (from, to) } else { (to, from) }
}

fn stall(send: &Message, until: Time) -> Finding {
    let (waiter, holder) = ends(send);
    let (what, advice) = match send.stage {
        Stage::Unmatched => (
            "was never answered".into(),
            format!(
                "Rank {holder} has posted no receive with this source, tag and communicator, or \
                 has made no MPI call since. Compare the two calls."
            ),
        ),
        Stage::Matched => (
            "was matched, and its data never followed".into(),
            format!(
                "Rank {holder} has made no MPI call since: MPI_Isend needs MPI_Wait or MPI_Test."
            ),
        ),
        _ => (
            format!("stopped after {} bytes", send.transferred),
            format!("See whether rank {holder} is still inside MPI, and whether its host is up."),
        ),
    };
    let evidence = format!("{} {what}. {}", describe(send), words::still_for(send.ended, until));
    let finding = Finding::new(FindingKind::StalledSend, send.started, evidence, advice);
    Finding { ranks: [holder, waiter].into(), ..finding }
}

fn deadlock(cycle: &[&Message], until: Time) -> Finding {
    let mut ranks: Vec<_> = cycle.iter().map(|send| ends(send).0).collect();
    let mut listed: Vec<_> = ranks.iter().take(MOST_LISTED).map(Rank::to_string).collect();
    listed.extend((ranks.len() > MOST_LISTED).then(|| "...".into()));
    let since = cycle.iter().map(|send| send.ended).max().unwrap_or_default();
    let evidence = format!(
        "deadlock: ranks {} -> {} each wait in a send for the next. The first is {}. {}",
        listed.join(" -> "),
        ranks[0],
        describe(cycle[0]),
        words::still_for(since, until)
    );
    let advice = "A large or synchronous send waits for its receive, and each of these ranks sends \
                  first. Use MPI_Sendrecv, or post MPI_Irecv before the send.";
    ranks.truncate(2);
    Finding { ranks, ..Finding::new(FindingKind::StalledSend, since, evidence, advice.into()) }
}

fn describe(send: &Message) -> String {
    let label = match Kind::of_tag(send.tag) {
        Some(kind) => format!("for {kind}"),
        None => format!("with tag {}", send.tag),
    };
    let (from, to) = (send.source.rank, send.destination.unwrap_or(send.source).rank);
    format!("rank {from}'s send of {} bytes to rank {to} {label}", send.length)
}
