//! Why a wait goes on: what each request waits for, and on which rank.

use alloc::vec::Vec;
use core::fmt;

use super::requests::Work;
use super::{Endpoint, Rejection, Request, Stray};
use crate::ompi::Rank;
use crate::ompi::collective::{Kind, Release};

/// What a request, or the whole endpoint, waits for. It displays as a sentence for a timeout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delay {
    /// For a send or a receive, its one stage, or none if it has ended. For a collective, a
    /// [`Stage::Collective`] for each rank, and after it whatever else holds up that transfer. For
    /// the endpoint, each rank with which a transfer or a goodbye is under way, in order.
    pub stages: Vec<Stage>,
    /// The ranks that its receives name, and from which no matching message has come.
    pub senders: Vec<Rank>,
    /// The ranks that have a [paused](super::Event::Paused) link.
    pub paused: Vec<Rank>,
    /// The messages of collectives that other ranks have called, and this one has not.
    pub strays: Vec<Stray>,
    /// The real ranks' release, if it is newer than any whose tags and algorithms we know.
    pub unknown_release: Option<Release>,
}

/// What an unfinished request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// A send waits for a link.
    #[non_exhaustive]
    Connecting {
        /// To whom.
        peer: Rank,
        /// Why the last dial failed, if one has.
        last_failure: Option<Rejection>,
    },
    /// Output waits for room on a link.
    #[non_exhaustive]
    Writing {
        /// To whom.
        peer: Rank,
    },
    /// A synchronous or large send waits for a matching receive.
    #[non_exhaustive]
    AwaitingReceive {
        /// Where.
        peer: Rank,
    },
    /// A receive waits for a matching message.
    AwaitingMessage,
    /// A matched receive waits for the rest of its message.
    #[non_exhaustive]
    Reading {
        /// From whom.
        peer: Rank,
    },
    /// Our goodbye, or what we sent before it, has not reached a peer.
    #[non_exhaustive]
    Closing {
        /// Which one.
        peer: Rank,
    },
    /// A collective waits for a transfer, or is queued behind one that does.
    #[non_exhaustive]
    Collective {
        /// The collective that is running.
        kind: Kind,
        /// With whom.
        peer: Rank,
    },
}

impl Stage {
    /// The rank that it waits for, if that is known.
    pub fn peer(&self) -> Option<Rank> {
        match *self {
            Self::Connecting { peer, .. }
            | Self::Writing { peer }
            | Self::AwaitingReceive { peer }
            | Self::Reading { peer }
            | Self::Collective { peer, .. }
            | Self::Closing { peer } => Some(peer),
            Self::AwaitingMessage => None,
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting { peer, last_failure: None } => {
                write!(f, "rank {peer} has not answered our dial")
            }
            Self::Connecting { peer, last_failure: Some(reason) } => {
                write!(f, "our last dial to rank {peer} failed: {reason}")
            }
            Self::Closing { peer } => write!(f, "rank {peer} has not read the last of our output"),
            Self::Writing { peer } => {
                write!(f, "rank {peer} is not reading; it is busy, or full of unreceived messages")
            }
            Self::AwaitingReceive { peer } => {
                write!(f, "rank {peer} has posted no matching receive")
            }
            Self::Collective { kind, peer } => write!(f, "{kind} waits for rank {peer}"),
            Self::AwaitingMessage => f.write_str("no matching message has come"),
            Self::Reading { peer } => write!(f, "rank {peer} has not sent the rest of the message"),
        }
    }
}

impl Endpoint {
    /// What a request waits for, or with `None` all that is under way, as during a
    /// [`shutdown`](Self::shutdown).
    pub fn delay(&self, request: Option<Request>) -> Delay {
        let (stages, senders) = match request.map(|request| self.mailbox.requests.get(request)) {
            None => (self.all_stages(), sorted(self.mailbox.awaited_senders())),
            Some(entry) => {
                let stage = request.and_then(|request| self.stage(request));
                match entry.map(|entry| &entry.work) {
                    Some(&Work::Collective(run)) => (self.collective_stages(run), Vec::new()),
                    Some(Work::Receive(receive)) if stage == Some(Stage::AwaitingMessage) => {
                        (Vec::from_iter(stage), Vec::from_iter(receive.pattern.source))
                    }
                    _ => (Vec::from_iter(stage), Vec::new()),
                }
            }
        };
        let paused = sorted(self.mailbox.unexpected.paused_links().map(|(_, rank)| rank));
        let unknown_release = self.mailbox.collectives.unknown_release();
        Delay { stages, senders, paused, strays: self.strays(), unknown_release }
    }

    /// What a send or a receive waits for, or `None` if it has ended.
    pub(super) fn stage(&self, request: Request) -> Option<Stage> {
        match &self.mailbox.requests.get(request).filter(|entry| !entry.has_ended)?.work {
            Work::Receive(receive) => Some(self.mailbox.stage(receive)),
            &Work::Sending(rank, handle) => {
                let peer = self.peers.get(rank)?;
                Some(self.connector.explain(peer.outgoing.stage(handle, !peer.links.is_empty())?))
            }
            _ => None,
        }
    }

    fn all_stages(&self) -> Vec<Stage> {
        let stages = self.peers.stages().map(|stage| self.connector.explain(stage));
        let mut stages: Vec<Stage> =
            stages.chain(self.links.stages()).chain(self.awaited_in_collectives()).collect();
        stages.sort_by_key(Stage::peer);
        stages.dedup();
        stages
    }
}

pub(super) fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stages, senders, paused, strays, unknown_release } = self;
        if stages.is_empty() && senders.is_empty() {
            f.write_str("no more requests have ended")?;
        }
        list(f, "", stages, "; ")?;
        let awaiting = match stages[..] {
            [] => "no matching message has come from rank ",
            [Stage::AwaitingMessage] => " from rank ",
            _ => "; no matching message has come from rank ",
        };
        list(f, awaiting, senders, " or ")?;
        list(f, "; reading from rank ", paused, " and ")?;
        if !paused.is_empty() {
            f.write_str(" is paused by messages that no receive has taken")?;
        }
        list(f, "; ", strays, "; ")?;
        unknown_release.map_or(Ok(()), |release| {
            write!(f, "; Open MPI {release} is newer than this rank knows, so its tags may differ")
        })
    }
}

/// A large job could fill pages, so it stops after the first few.
fn list(
    f: &mut fmt::Formatter<'_>,
    before: &str,
    items: &[impl fmt::Display],
    between: &str,
) -> fmt::Result {
    const SHOWN: usize = 8;
    for (n, item) in items.iter().take(SHOWN).enumerate() {
        write!(f, "{}{item}", if n == 0 { before } else { between })?;
    }
    if items.len() > SHOWN {
        write!(f, "{between}{} more", items.len() - SHOWN)?;
    }
    Ok(())
}
