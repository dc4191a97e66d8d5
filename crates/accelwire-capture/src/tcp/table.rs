//! Connections by their addresses and ports.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use foldhash::fast::FixedState;

use super::connection::Connection;
use super::ignored::Ignored;
use crate::packet::Segment;

/// The addresses and ports of the two ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    low: u128,
    high: u128,
    low_port: u16,
    high_port: u16,
}

pub(super) enum State {
    Followed(Box<Connection>),
    Ignored(Ignored),
}

pub(super) struct Table {
    /// Each state has a rising number.
    entries: HashMap<Key, (u64, State), FixedState>,
    recent: VecDeque<(u64, Key)>,
    inserted: u64,
}

impl Key {
    /// The key of a segment, and which of its ends sent it.
    #[inline]
    pub(super) fn of(segment: &Segment<'_>) -> (Self, usize) {
        let Segment { addresses: [from, to], ports: [from_port, to_port], .. } = *segment;
        if (from, from_port) <= (to, to_port) {
            (Self { low: from, high: to, low_port: from_port, high_port: to_port }, 0)
        } else {
            (Self { low: to, high: from, low_port: to_port, high_port: from_port }, 1)
        }
    }
}

impl Table {
    pub(super) fn new() -> Self {
        let hasher = FixedState::with_seed(RandomState::new().hash_one(()));
        Self { entries: HashMap::with_hasher(hasher), recent: VecDeque::new(), inserted: 0 }
    }

    #[inline]
    pub(super) fn get(&mut self, key: Key) -> Option<&mut State> {
        self.entries.get_mut(&key).map(|(_, state)| state)
    }

    #[inline]
    pub(super) fn followed(&mut self, key: Key) -> Option<&mut Connection> {
        match self.get(key)? {
            State::Followed(connection) => Some(connection),
            State::Ignored(_) => None,
        }
    }

    pub(super) fn insert(&mut self, key: Key, state: State) {
        self.inserted += 1;
        self.entries.insert(key, (self.inserted, state));
        self.recent.push_back((self.inserted, key));
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<State> {
        self.entries.remove(&key).map(|(_, state)| state)
    }

    /// The next entry that is older than the `keep` latest, and no open connection of Open MPI's.
    #[inline]
    pub(super) fn next_forgettable(&mut self, keep: usize) -> Option<Key> {
        while self.recent.len() > keep {
            let (number, key) = self.recent.pop_front()?;
            match self.entries.get(&key) {
                Some((_, State::Followed(connection))) if connection.recognised => {}
                Some((current, _)) if *current == number => return Some(key),
                _ => {}
            }
        }
        None
    }

    pub(super) fn oldest_first(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.entries.iter().map(|(&key, entry)| (entry.0, key)).collect();
        keys.sort_unstable_by_key(|&(number, _)| number);
        keys.into_iter().map(|(_, key)| key).collect()
    }
}
