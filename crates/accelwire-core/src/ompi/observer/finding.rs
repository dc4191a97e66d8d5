//! A finding: one reason why a job hangs, with who is at fault and what to try.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;
use core::ops::Range;
use core::time::Duration;

use crate::Time;
use crate::ompi::Rank;

/// One reason why a job hangs. It displays as its kind and evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// Whether it falls short of proof, as the watch ended too soon. A healthy job may have it.
    pub is_suspect: bool,
    /// The job, unless no hello says which it is.
    pub job: Option<u32>,
    /// The world rank at fault, or the two of which one is, the likelier first. It is empty unless
    /// the traffic rules the others out, and the `evidence` then lists those to look at.
    pub ranks: Vec<Rank>,
    /// The ranks that cannot go on because of it.
    pub waiting: Vec<Rank>,
    /// For a fault of one connection: the address that was dialed.
    pub address: Option<SocketAddr>,
    /// When it began.
    pub since: Time,
    /// What was seen, for a person.
    pub evidence: String,
    /// What to try, for a person.
    pub advice: String,
}

/// The kinds of [`Finding`]. Each displays as its name in snake case.
///
/// The first six are seen in TCP, so they come from `accelwire-capture` and not from an observer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// A SYN was unanswered, reset, or met by an ICMP error.
    ConnectFailed,
    /// A connection closed after a hello, or the wrong rank answered, and no dial race explains it.
    HelloRefused,
    /// A segment was never acknowledged.
    Unacknowledged,
    /// One rank's connections ended while the others went on.
    RankLeft,
    /// A hello was acknowledged and never answered: the listener is outside MPI.
    HelloUnanswered,
    /// A receiver's TCP window stayed at zero.
    NotReading,
    /// Ranks are in different collectives at the same point.
    CollectiveMismatch,
    /// The others have done their part of a collective, and one rank has not.
    AbsentFromCollective,
    /// A send never completed. Several in a cycle are a deadlock.
    StalledSend,
}

/// The state of a job's connections when the watch on them ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// Some were open, so the job may have gone on.
    Open,
    /// The ranks had closed them, so the job is over.
    Closed,
}

impl Finding {
    /// How long a wait must have lasted to be more than a suspect.
    pub const SHORTEST_WAIT: Duration = Duration::from_secs(2);

    /// A finding that names no job, rank or address yet.
    pub fn new(kind: FindingKind, since: Time, evidence: String, advice: String) -> Self {
        let (is_suspect, job, ranks, waiting, address) = Default::default();
        Self { kind, is_suspect, job, ranks, waiting, address, since, evidence, advice }
    }

    /// As [`new`](Self::new), for a wait that went on until the watch ended. `wait` is a clause such
    /// as "rank 0 waits for rank 1". One that is too short gives a suspect, in conditional words.
    pub fn of_wait(
        kind: FindingKind,
        during: Range<Time>,
        ending: Ending,
        wait: &str,
        advice: String,
    ) -> Self {
        let lasted = during.end.since(during.start);
        let is_suspect = lasted < Self::SHORTEST_WAIT;
        let evidence = match (is_suspect, ending) {
            (false, _) => format!("{wait}. That has lasted at least {lasted:.1?}: slow or stuck."),
            (true, Ending::Open) => {
                format!("the capture ends while {wait}; if the job hung, look there.")
            }
            (true, Ending::Closed) => format!("the job ends while {wait}; if it hung, look there."),
        };
        Self { is_suspect, ..Self::new(kind, during.start, evidence, advice) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.evidence)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ConnectFailed => "connect_failed",
            Self::HelloRefused => "hello_refused",
            Self::Unacknowledged => "unacknowledged",
            Self::RankLeft => "rank_left",
            Self::HelloUnanswered => "hello_unanswered",
            Self::NotReading => "not_reading",
            Self::CollectiveMismatch => "collective_mismatch",
            Self::AbsentFromCollective => "absent_from_collective",
            Self::StalledSend => "stalled_send",
        })
    }
}
