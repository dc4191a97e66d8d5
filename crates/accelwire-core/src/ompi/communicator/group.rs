//! The members of a communicator, and their ranks in `MPI_COMM_WORLD`.

use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::ompi::Rank;

/// Duplicates share one list, and those of `MPI_COMM_WORLD` need none.
#[derive(Clone)]
pub(in crate::ompi) enum Group {
    World { size: u32 },
    Listed(Arc<Members>),
}

pub(in crate::ompi) struct Members {
    world_ranks: Vec<Rank>,
    /// Each member's world rank and own rank, sorted by the first.
    by_world_rank: Vec<(Rank, Rank)>,
}

/// What Open MPI's `han` component does with a communicator's next collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::ompi) enum Han {
    /// Nothing: it is off, or all members share a host, or it has stepped aside.
    Absent,
    /// It will find one member on each host, and step aside.
    WillStepAside,
    /// It will use algorithms of its own.
    WillTakeOver,
}

impl Group {
    pub fn listed(world_ranks: Vec<Rank>) -> Self {
        let mut by_world_rank: Vec<_> = world_ranks.iter().copied().zip((0..).map(Rank)).collect();
        by_world_rank.sort_unstable();
        Self::Listed(Arc::new(Members { world_ranks, by_world_rank }))
    }

    pub fn size(&self) -> u32 {
        match self {
            Self::World { size } => *size,
            Self::Listed(members) => members.world_ranks.len() as u32,
        }
    }

    #[inline]
    pub fn world_rank(&self, rank: Rank) -> Option<Rank> {
        match self {
            Self::World { size } => (rank.0 < *size).then_some(rank),
            Self::Listed(members) => members.world_ranks.get(rank.0 as usize).copied(),
        }
    }

    pub fn own_rank(&self, world_rank: Rank) -> Option<Rank> {
        let Self::Listed(members) = self else { return self.world_rank(world_rank) };
        let at = members.by_world_rank.binary_search_by_key(&world_rank, |ranks| ranks.0).ok()?;
        Some(members.by_world_rank[at].1)
    }

    /// `hosts` has a number for each world rank. A rank beyond its end is taken to be alone.
    pub fn han(&self, hosts: Option<&[u32]>) -> Han {
        let Some(hosts) = hosts else { return Han::Absent };
        let members = (0..self.size()).filter_map(|rank| self.world_rank(Rank(rank)));
        let mut hosts: Vec<_> =
            members.map(|rank| hosts.get(rank.0 as usize).ok_or(rank)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        match hosts.len() as u32 {
            1 => Han::Absent,
            count if count == self.size() => Han::WillStepAside,
            _ => Han::WillTakeOver,
        }
    }
}
