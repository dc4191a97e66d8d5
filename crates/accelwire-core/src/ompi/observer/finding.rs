//! A finding: one reason why a job hangs, with who is at fault and what to try.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;

use crate::Time;
use crate::ompi::Rank;

/// One reason why a job hangs. It displays as its kind and evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// The job, unless no hello says which it is.
    pub job: Option<u32>,
    /// The one or two world ranks at fault, the likelier first. Empty if the wire does not tell.
    pub ranks: Vec<Rank>,
    /// The ranks that are known to wait because of it.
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

impl Finding {
    /// A finding that names no job, rank or address yet.
    pub fn new(kind: FindingKind, since: Time, evidence: String, advice: String) -> Self {
        let (ranks, waiting) = Default::default();
        Self { kind, job: None, ranks, waiting, address: None, since, evidence, advice }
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
