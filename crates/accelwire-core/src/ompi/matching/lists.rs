//! First-in, first-out lists, found by pattern, from whose middle an entry can leave at once.

use core::{array, mem};

use hashbrown::hash_map::Entry;
use slab::Slab;

use super::SHAPES;
use crate::ompi::{Envelope, Pattern};
use crate::support::{KeyedMap, keyed_map};

const ANY_SOURCE: u8 = 1;
const ANY_TAG: u8 = 2;

/// A pattern in 12 bytes, with its wild parts zeroed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    source: u32,
    tag: i32,
    context: u16,
    shape: u8,
}

/// Entries that are each in up to `N` lists. A list is a ring, so its head also leads to its tail.
pub(super) struct Lists<T, const N: usize> {
    heads: KeyedMap<Key, u32>,
    nodes: Slab<Node<T, N>>,
}

struct Node<T, const N: usize> {
    rings: [Neighbours; N],
    value: T,
}

#[derive(Clone, Copy)]
struct Neighbours {
    previous: u32,
    next: u32,
}

impl Key {
    /// The pattern of one shape that a message fits, if there is one.
    #[inline]
    pub(super) fn fitting(Envelope { context, rank, tag }: Envelope, shape: usize) -> Option<Self> {
        let source = (shape as u8 & ANY_SOURCE == 0).then_some(rank);
        let wanted_tag = (shape as u8 & ANY_TAG == 0).then_some(tag);
        let pattern = Pattern { context, source, tag: wanted_tag };
        (wanted_tag.is_some() || tag.0 >= 0).then(|| pattern.into())
    }

    pub(super) fn all_fitting(envelope: Envelope) -> [Option<Self>; SHAPES] {
        array::from_fn(|shape| Self::fitting(envelope, shape))
    }

    #[inline]
    pub(super) fn shape(self) -> usize {
        self.shape.into()
    }
}

impl From<Pattern> for Key {
    #[inline]
    fn from(Pattern { context, source, tag }: Pattern) -> Self {
        Self {
            source: source.unwrap_or_default().0,
            tag: tag.unwrap_or_default().0,
            context: context.id(),
            shape: source.map_or(ANY_SOURCE, |_| 0) | tag.map_or(ANY_TAG, |_| 0),
        }
    }
}

impl<T, const N: usize> Lists<T, N> {
    pub(super) fn new(hash_key: u64) -> Self {
        Self { heads: keyed_map(hash_key), nodes: Slab::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn get(&self, slot: u32) -> Option<&T> {
        self.nodes.get(slot as usize).map(|node| &node.value)
    }

    /// Every entry and its slot, in no particular order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.nodes.iter().map(|(slot, node)| (slot as u32, &node.value))
    }

    /// The oldest entry of one list, and its slot.
    #[inline]
    pub(super) fn head(&self, key: Key) -> Option<(u32, &T)> {
        let slot = *self.heads.get(&key)?;
        Some((slot, &self.nodes[slot as usize].value))
    }

    /// Adds an entry at the end of each of the lists, and gives its slot.
    #[inline(always)]
    pub(super) fn push(&mut self, keys: [Option<Key>; N], value: T) -> u32 {
        let slot = self.add(value);
        self.link(slot, keys);
        slot
    }

    /// Adds an entry that is in no list yet, and gives its slot.
    #[inline(always)]
    pub(super) fn add(&mut self, value: T) -> u32 {
        let slot = u32::try_from(self.nodes.vacant_key()).expect("fewer than 2^32 entries");
        self.nodes.insert(Node { rings: [Neighbours { previous: slot, next: slot }; N], value });
        slot
    }

    /// Puts such an entry at the end of each of the lists.
    #[inline(always)]
    pub(super) fn link(&mut self, slot: u32, keys: [Option<Key>; N]) {
        for (ring, key) in keys.into_iter().enumerate() {
            let Some(key) = key else { continue };
            let head = *self.heads.entry(key).or_insert(slot);
            let tail = mem::replace(&mut self.neighbours(head, ring).previous, slot);
            self.neighbours(tail, ring).next = slot;
            *self.neighbours(slot, ring) = Neighbours { previous: tail, next: head };
        }
    }

    /// Removes an entry, given the keys of the lists that it is in.
    #[inline(always)]
    pub(super) fn remove(&mut self, slot: u32, keys: [Option<Key>; N]) -> T {
        for (ring, key) in keys.into_iter().enumerate() {
            let Some(key) = key else { continue };
            let Neighbours { previous, next } = *self.neighbours(slot, ring);
            self.neighbours(previous, ring).next = next;
            self.neighbours(next, ring).previous = previous;
            match self.heads.entry(key) {
                Entry::Occupied(head) if next == slot => _ = head.remove(),
                Entry::Occupied(mut head) if *head.get() == slot => _ = head.insert(next),
                _ => {}
            }
        }
        self.nodes.remove(slot as usize).value
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = T> + use<T, N> {
        self.heads.clear();
        mem::take(&mut self.nodes).into_iter().map(|(_, node)| node.value)
    }

    #[inline]
    fn neighbours(&mut self, slot: u32, ring: usize) -> &mut Neighbours {
        &mut self.nodes[slot as usize].rings[ring]
    }
}
