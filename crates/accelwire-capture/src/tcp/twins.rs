//! Recognises one connection under two sets of addresses, as hosts on either side of a NAT see it.
//!
//! A NAT changes addresses and ports, but neither the sequence numbers nor the hellos.

use std::collections::{HashMap, VecDeque};

use accelwire_core::ompi::Name;

use super::key::Key;
use super::table::{Seeded, seeded};
use crate::packet::Segment;

/// Each end's hello and first sequence number, the lower name first.
type Identity = [(Name, u32); 2];

pub(super) struct Twins {
    known: HashMap<Identity, Known, Seeded>,
    oldest_first: VecDeque<Identity>,
    aliases: HashMap<Key, Alias, Seeded>,
}

struct Known {
    key: Key,
    /// Whether the key's sides are the other way round from the identity's.
    is_flipped: bool,
    aliases: Vec<Key>,
}

struct Alias {
    of: Key,
    is_flipped: bool,
    origins: [u32; 2],
}

impl Twins {
    pub(super) fn new() -> Self {
        let (known, aliases) = (HashMap::with_hasher(seeded()), HashMap::with_hasher(seeded()));
        Self { known, oldest_first: VecDeque::new(), aliases }
    }

    #[inline]
    pub(super) fn has_aliases(&self) -> bool {
        !self.aliases.is_empty()
    }

    /// The key and the side under which a segment is followed.
    pub(super) fn resolve(&mut self, key: Key, from: usize, segment: &Segment<'_>) -> (Key, usize) {
        match self.aliases.get(&key) {
            Some(alias) if segment.syn && alias.origins[from] != segment.start() => {
                self.aliases.remove(&key);
                (key, from)
            }
            Some(alias) => (alias.of, from ^ usize::from(alias.is_flipped)),
            None => (key, from),
        }
    }

    /// Notes a connection whose two `ends` are known. True means that it is a second view of an
    /// earlier one, to which [`resolve`](Self::resolve) leads from now on.
    pub(super) fn is_second_view(&mut self, key: Key, ends: [(Name, u32); 2]) -> bool {
        let is_flipped = ends[0] > ends[1];
        let identity = if is_flipped { [ends[1], ends[0]] } else { ends };
        let Some(known) = self.known.get_mut(&identity) else {
            self.known.insert(identity, Known { key, is_flipped, aliases: Vec::new() });
            self.oldest_first.push_back(identity);
            return false;
        };
        if known.key.has_same_hosts(key) {
            (known.key, known.is_flipped) = (key, is_flipped);
            return false;
        }
        known.aliases.push(key);
        let (of, is_flipped) = (known.key, known.is_flipped != is_flipped);
        self.aliases.insert(key, Alias { of, is_flipped, origins: ends.map(|end| end.1) });
        true
    }

    /// Forgets the oldest connections beyond `keep`, but for those that are still open.
    pub(super) fn trim(&mut self, keep: usize, mut is_open: impl FnMut(Key) -> bool) {
        for _ in keep..self.oldest_first.len().min(keep.saturating_add(4)) {
            let Some(identity) = self.oldest_first.pop_front() else { return };
            if self.known.get(&identity).is_some_and(|known| is_open(known.key)) {
                self.oldest_first.push_back(identity);
            } else if let Some(known) = self.known.remove(&identity) {
                known.aliases.iter().for_each(|alias| _ = self.aliases.remove(alias));
            }
        }
    }
}
