//! The members of a communicator, and their ranks in `MPI_COMM_WORLD`.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};

use crate::ompi::Rank;

/// Some of a job's processes, in an order that gives each a rank of its own.
///
/// Collect one from ranks in `MPI_COMM_WORLD`, or combine two with `|`, `&` and `-`, which keep MPI's
/// order. Two are equal if they have the same members in the same order.
///
/// ```
/// use accelwire_core::ompi::{Group, Rank};
///
/// let all: Group = (0..6).map(Rank).collect();
/// let even: Group = all.members().step_by(2).collect();
/// let odd = &all - &even;
/// assert_eq!((odd.world_rank(Rank(2)), odd.own_rank(Rank(2))), (Some(Rank(5)), None));
/// assert!((&odd & &even).size() == 0 && (&odd | &even) != all);
/// ```
#[derive(Clone)]
#[doc(alias = "MPI_Group")]
pub struct Group {
    size: u32,
    /// Duplicates share one list, and those of `MPI_COMM_WORLD` need none.
    list: Option<Arc<List>>,
}

struct List {
    world_ranks: Vec<Rank>,
    /// Each member's world rank and own rank, sorted by the first.
    by_world_rank: Vec<(Rank, Rank)>,
}

impl Group {
    /// How many members it has.
    #[doc(alias = "MPI_Group_size")]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The members' ranks in `MPI_COMM_WORLD`, in order.
    pub fn members(&self) -> impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator {
        (0..self.size).map(|rank| self.world_rank(Rank(rank)).expect("it is below the size"))
    }

    /// A member's rank in `MPI_COMM_WORLD`.
    #[inline]
    #[doc(alias = "MPI_Group_translate_ranks")]
    pub fn world_rank(&self, own_rank: Rank) -> Option<Rank> {
        match &self.list {
            None => (own_rank.0 < self.size).then_some(own_rank),
            Some(list) => list.world_ranks.get(own_rank.0 as usize).copied(),
        }
    }

    /// A process's rank in this group, if it is a member.
    #[doc(alias = "MPI_Group_rank")]
    pub fn own_rank(&self, world_rank: Rank) -> Option<Rank> {
        let Some(list) = &self.list else { return self.world_rank(world_rank) };
        let at = list.by_world_rank.binary_search_by_key(&world_rank, |ranks| ranks.0).ok()?;
        Some(list.by_world_rank[at].1)
    }

    pub(super) fn world(size: u32) -> Self {
        Self { size, list: None }
    }

    /// The group of these of its members, by their own ranks.
    pub(in crate::ompi) fn select(&self, ranks: impl IntoIterator<Item = u32>) -> Self {
        ranks.into_iter().filter_map(|rank| self.world_rank(Rank(rank))).collect()
    }

    /// Each member's number in `hosts`, which has one for each world rank.
    pub(super) fn hosts(&self, hosts: &[u32]) -> Option<Vec<u32>> {
        self.members().map(|rank| hosts.get(rank.0 as usize).copied()).collect()
    }
}

/// From ranks in `MPI_COMM_WORLD`. A rank that comes again keeps its first place.
impl FromIterator<Rank> for Group {
    #[doc(alias("MPI_Group_incl", "MPI_Group_excl"))]
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let mut seen = BTreeSet::new();
        let world_ranks: Vec<Rank> = ranks.into_iter().filter(|&rank| seen.insert(rank)).collect();
        let mut by_world_rank: Vec<_> = world_ranks.iter().copied().zip((0..).map(Rank)).collect();
        by_world_rank.sort_unstable();
        let size = world_ranks.len() as u32;
        Self { size, list: Some(Arc::new(List { world_ranks, by_world_rank })) }
    }
}

/// `MPI_Group_union`.
impl BitOr for &Group {
    type Output = Group;

    fn bitor(self, other: Self) -> Group {
        self.members().chain(other.members()).collect()
    }
}

/// `MPI_Group_intersection`.
impl BitAnd for &Group {
    type Output = Group;

    fn bitand(self, other: Self) -> Group {
        self.members().filter(|&rank| other.own_rank(rank).is_some()).collect()
    }
}

/// `MPI_Group_difference`.
impl Sub for &Group {
    type Output = Group;

    fn sub(self, other: Self) -> Group {
        self.members().filter(|&rank| other.own_rank(rank).is_none()).collect()
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.members().eq(other.members())
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members().map(|rank| rank.0)).finish()
    }
}
