//! The phrases that findings share.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::Time;
use crate::ompi::{Context, Rank};

/// The most runs of ranks that a sentence lists.
const MOST_RUNS: usize = 8;

/// Such as "rank 2" or "ranks 0-3, 7". They must be in order.
pub(super) fn ranks(ranks: &[Rank]) -> String {
    let runs = ranks.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0));
    let mut listed: Vec<_> = runs
        .take(MOST_RUNS + 1)
        .map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => run.iter().map(Rank::to_string).collect::<Vec<_>>().join(", "),
        })
        .collect();
    if let Some(excess) = listed.get_mut(MOST_RUNS) {
        *excess = format!("... ({} in all)", ranks.len());
    }
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, listed.join(", "))
}

pub(super) fn communicator(context: Context) -> String {
    match context {
        Context::WORLD => "MPI_COMM_WORLD".into(),
        other => format!("communicator {other}"),
    }
}

/// "At least", because a watch seldom sees when it ended: it sees only its last packet.
pub(super) fn still_for(since: Time, until: Time) -> String {
    format!("Still for at least {:.1?}.", until.since(since))
}
