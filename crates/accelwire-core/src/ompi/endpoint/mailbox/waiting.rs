//! The posted receives and probes of each source, so that its end need not search for them.

use alloc::vec::Vec;

use crate::ompi::Rank;
use crate::ompi::endpoint::requests::Slot;
use crate::support::{KeyedMap, keyed_map};

pub(super) struct Waiting {
    /// The first is that of the receives from any source.
    lists: Vec<Vec<Slot>>,
    places: KeyedMap<Rank, usize>,
    /// Receives mostly come in runs for one source.
    last_used: (Option<Rank>, usize),
}

impl Waiting {
    pub(super) fn new(hash_key: u64) -> Self {
        Self { lists: alloc::vec![Vec::new()], places: keyed_map(hash_key), last_used: (None, 0) }
    }

    #[inline]
    pub(super) fn list(&mut self, source: Option<Rank>) -> &mut Vec<Slot> {
        if self.last_used.0 != source {
            self.last_used = (source, source.map_or(0, |source| self.place(source)));
        }
        &mut self.lists[self.last_used.1]
    }

    pub(super) fn on(&self, source: Rank) -> &[Slot] {
        self.places.get(&source).map_or(&[], |&place| &self.lists[place])
    }

    pub(super) fn on_any_source(&self) -> &[Slot] {
        &self.lists[0]
    }

    /// The ranks that they name, in no order.
    pub(super) fn sources(&self) -> impl Iterator<Item = Rank> {
        let named = self.places.iter().filter(|&(_, &place)| !self.lists[place].is_empty());
        named.map(|(&rank, _)| rank)
    }

    /// Frees the list of a rank that has gone.
    pub(super) fn forget(&mut self, source: Rank) {
        if let Some(&place) = self.places.get(&source) {
            self.lists[place] = Vec::new();
        }
    }

    fn place(&mut self, source: Rank) -> usize {
        *self.places.entry(source).or_insert_with(|| {
            self.lists.push(Vec::new());
            self.lists.len() - 1
        })
    }
}
