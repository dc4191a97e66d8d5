//! What things are called, and figures for people.

use std::time::Duration;

use accelwire_core::ompi::observer::{Finding, Flow, Message, Stage};
use accelwire_core::ompi::{Context, Tag};
use indicatif::{HumanBytes, HumanCount};

/// From tag -10 downwards, as in Open MPI's `coll_tags.h`.
const COLLECTIVES: [&str; 17] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
];

/// Non-blocking collectives, and the making of communicators, take whichever tag is next.
#[inline]
pub fn collective(tag: Tag) -> Option<&'static str> {
    let named = || COLLECTIVES.get(usize::try_from(-10 - tag.0).ok()?).copied();
    (tag.0 < 0).then(|| named().unwrap_or("nonblocking_or_internal"))
}

/// A tag, or the collective that it stands for.
pub fn tag(tag: Tag) -> String {
    collective(tag).map_or_else(|| tag.to_string(), |name| format!("{tag} ({name})"))
}

pub fn communicator(message: &Message) -> String {
    match (message.extended_id, message.context.unwrap_or_default()) {
        (Some(id), _) => format!("{:x}:{:x}", id >> 64, id as u64),
        (None, Context::WORLD) => "world".into(),
        (None, context) => context.to_string(),
    }
}

#[inline]
pub fn flow(flow: Flow) -> &'static str {
    match flow {
        Flow::Eager => "eager",
        Flow::Synchronous => "synchronous",
        Flow::Rendezvous => "rendezvous",
        Flow::Fragments => "fragments",
        Flow::Put => "put",
        Flow::Pipelined => "pipelined",
        _ => "unknown",
    }
}

pub fn standing(finding: &Finding) -> &'static str {
    if finding.is_suspect { "suspect" } else { "finding" }
}

pub fn stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Unmatched => "unmatched",
        Stage::Matched => "matched",
        Stage::Transferring => "transferring",
        Stage::Complete => "complete",
        _ => "unknown",
    }
}

/// What a stall at `stage` says about the program.
pub fn diagnosis(stage: Stage) -> &'static str {
    match stage {
        Stage::Unmatched => {
            "the receiver never answered: it posted no receive with this source, tag and \
             communicator, or made no MPI call afterwards"
        }
        Stage::Matched => "the receiver answered, but the sender made no MPI call afterwards",
        _ => "the data stopped part way: one end made no more MPI calls, or the network failed",
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub fn duration(duration: Duration) -> String {
    format!("{duration:.1?}")
}
