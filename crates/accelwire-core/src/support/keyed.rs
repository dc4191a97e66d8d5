//! Hash maps that a peer cannot make slow.

use foldhash::fast::FixedState;

/// A hash map for keys that a peer chooses.
pub(crate) type KeyedMap<K, V> = hashbrown::HashMap<K, V, FixedState>;

/// A peer that does not know `hash_key` cannot aim its keys at one bucket.
pub(crate) fn keyed_map<K, V>(hash_key: u64) -> KeyedMap<K, V> {
    KeyedMap::with_hasher(FixedState::with_seed(hash_key))
}
