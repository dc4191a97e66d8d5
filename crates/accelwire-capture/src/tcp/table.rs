//! The table of connections, by their addresses and ports. It forgets those of no more interest.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use foldhash::fast::FixedState;
use slab::Slab;

use super::connection::Connection;
use super::ignored::Ignored;
use super::key::Key;

const GUESSES: usize = 256;

pub(super) type Seeded = FixedState;

/// A hasher whose collisions the maker of a capture cannot foresee.
pub(super) fn seeded() -> Seeded {
    FixedState::with_seed(RandomState::new().hash_one(()))
}

pub(super) enum State {
    Followed(Box<Connection>),
    Ignored(Ignored),
}

pub(super) struct Table {
    entries: Slab<Entry>,
    slots: HashMap<Key, usize, Seeded>,
    /// Where a key with these ports was last found. A right guess saves hashing its addresses.
    guesses: [usize; GUESSES],
    /// The entries that may be forgotten, by number and slot, oldest first. Open MPI's closed connections
    /// have a queue of their own, so that other traffic does not push them out.
    others: VecDeque<(u64, usize)>,
    closed: VecDeque<(u64, usize)>,
    inserted: u64,
}

struct Entry {
    key: Key,
    /// Later entries have greater numbers.
    number: u64,
    state: State,
}

impl Table {
    pub(super) fn new() -> Self {
        let ((entries, others, closed), slots) =
            (Default::default(), HashMap::with_hasher(seeded()));
        Self { entries, slots, guesses: [0; GUESSES], others, closed, inserted: 0 }
    }

    #[inline(always)]
    pub(super) fn get(&mut self, key: Key) -> Option<&mut State> {
        let guess = &mut self.guesses[key.port_sum() % GUESSES];
        if self.entries.get(*guess).is_none_or(|entry| entry.key != key) {
            *guess = *self.slots.get(&key)?;
        }
        Some(&mut self.entries[*guess].state)
    }

    #[inline(always)]
    pub(super) fn followed(&mut self, key: Key) -> Option<&mut Connection> {
        match self.get(key)? {
            State::Followed(connection) => Some(connection),
            State::Ignored(_) => None,
        }
    }

    pub(super) fn insert(&mut self, key: Key, state: State) {
        self.inserted += 1;
        let queue = match &state {
            State::Ignored(ignored) if ignored.names != [None; 2] => &mut self.closed,
            _ => &mut self.others,
        };
        queue.push_back((self.inserted, self.entries.vacant_key()));
        let slot = self.entries.insert(Entry { key, number: self.inserted, state });
        self.guesses[key.port_sum() % GUESSES] = slot;
        if let Some(replaced) = self.slots.insert(key, slot) {
            self.entries.remove(replaced);
        }
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<State> {
        Some(self.entries.remove(self.slots.remove(&key)?).state)
    }

    /// The next entry that is older than the `keep` latest, and no open connection of Open MPI's.
    #[inline]
    pub(super) fn next_forgettable(&mut self, keep: usize) -> Option<Key> {
        while self.others.len().max(self.closed.len()) > keep {
            let queue = if self.others.len() > keep { &mut self.others } else { &mut self.closed };
            let (number, slot) = queue.pop_front()?;
            match self.entries.get(slot) {
                Some(Entry { state: State::Followed(open), .. }) if open.is_recognised() => {}
                Some(entry) if entry.number == number => {
                    self.guesses[entry.key.port_sum() % GUESSES] = slot;
                    return Some(entry.key);
                }
                _ => {}
            }
        }
        None
    }

    pub(super) fn oldest_first(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.entries.iter().map(|(_, it)| (it.number, it.key)).collect();
        keys.sort_unstable_by_key(|&(number, _)| number);
        keys.into_iter().map(|(_, key)| key).collect()
    }
}
