//! The table behind each of the timeline's limits: an LRU cache of two generations.

use core::mem;

use crate::armnn::wire::Guid;
use crate::support::{KeyedMap, keyed_map};

/// A map that keeps what was used lately. When the young half is full, the old half is forgotten.
#[derive(Debug)]
pub(super) struct LruMap<V> {
    young: KeyedMap<Guid, V>,
    old: KeyedMap<Guid, V>,
    limit: usize,
    pub(super) forgotten: u64,
}

impl<V> LruMap<V> {
    pub(super) fn new(limit: usize, hash_key: u64) -> Self {
        Self { young: keyed_map(hash_key), old: keyed_map(hash_key), limit, forgotten: 0 }
    }

    pub(super) fn get(&mut self, guid: Guid) -> Option<&mut V> {
        if !self.old.is_empty()
            && let Some(value) = self.old.remove(&guid)
        {
            self.insert(guid, value);
        }
        self.young.get_mut(&guid)
    }

    pub(super) fn insert(&mut self, guid: Guid, value: V) {
        self.old.remove(&guid);
        if self.young.len() >= self.limit && !self.young.contains_key(&guid) {
            self.forgotten += self.old.len() as u64;
            self.old.clear();
            mem::swap(&mut self.young, &mut self.old);
        }
        self.young.insert(guid, value);
    }

    pub(super) fn remove(&mut self, guid: Guid) -> Option<V> {
        self.young.remove(&guid).or_else(|| self.old.remove(&guid))
    }

    /// Empties the map, and says how much was in it.
    pub(super) fn clear(&mut self) -> usize {
        self.young.drain().chain(self.old.drain()).count()
    }
}
