//! What the report needs to know of all the messages, in memory that does not grow with them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::{Event, Message, MessageId, Stage};

use foldhash::fast::FixedState;

use super::words;

/// Each class of sizes ends at four times the length of the one before.
const BITS_PER_CLASS: u32 = 2;
const LONGEST_WAITS: usize = 5;
const INCOMPLETE_EXAMPLES: usize = 10;

pub struct Tally {
    pub rows: usize,
    pub traffic: HashMap<(Name, Option<Name>), Volume, FixedState>,
    pub ranks: BTreeSet<Name>,
    sizes: [Volume; 2 + (u64::BITS / BITS_PER_CLASS) as usize],
    pub collectives: BTreeMap<&'static str, Volume>,
    pub waits: Least<(Reverse<Duration>, MessageId)>,
    /// The earliest, as a later stall is often the result of an earlier one.
    pub stalled: Least<MessageId>,
    pub stalled_stages: BTreeSet<Stage>,
    /// The latest, as a hang is at the end of a capture.
    pub incomplete: Least<Reverse<MessageId>>,
}

#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub messages: u64,
    pub bytes: u64,
}

/// The messages with the lowest keys.
pub struct Least<K> {
    kept: BTreeMap<K, Message>,
    most: usize,
}

impl Tally {
    pub fn new(rows: usize) -> Self {
        let rows = if rows == 0 { usize::MAX } else { rows };
        Self {
            rows,
            traffic: HashMap::with_hasher(FixedState::with_seed(RandomState::new().hash_one(()))),
            ranks: BTreeSet::new(),
            sizes: [Volume::default(); _],
            collectives: BTreeMap::new(),
            waits: Least::new(rows.min(LONGEST_WAITS)),
            stalled: Least::new(rows),
            stalled_stages: BTreeSet::new(),
            incomplete: Least::new(rows.min(INCOMPLETE_EXAMPLES)),
        }
    }

    #[inline]
    pub fn note(&mut self, event: Event<'_>) {
        match event {
            Event::Message { message, .. } => self.message(message),
            Event::Stalled { message, .. } => {
                self.ranks.extend(message.destination.into_iter().chain([message.source]));
                self.stalled.offer(message.id, message);
                self.stalled_stages.insert(message.stage);
            }
            Event::Incomplete { message, .. } => {
                // Its header gives its length, so a capture of headers only still has totals.
                self.add_traffic(message);
                self.incomplete.offer(Reverse(message.id), message);
            }
            _ => {}
        }
    }

    /// The classes of sizes that occur, each with its longest length.
    pub fn sizes(&self) -> impl Iterator<Item = (u64, Volume)> {
        let limits =
            (0..).map(|class| 1u64.checked_shl(class * BITS_PER_CLASS).unwrap_or(u64::MAX));
        [0].into_iter().chain(limits).zip(self.sizes).filter(|(_, volume)| volume.messages > 0)
    }

    fn add_traffic(&mut self, message: &Message) {
        let pair = (message.source, message.destination);
        if let Some(volume) = self.traffic.get_mut(&pair) {
            return volume.add(message);
        }
        self.ranks.extend(message.destination.into_iter().chain([message.source]));
        self.traffic.entry(pair).or_default().add(message);
    }

    fn message(&mut self, message: &Message) {
        self.add_traffic(message);
        let class = message.length.checked_sub(1).map_or(0, |below| {
            1 + (u64::BITS - below.leading_zeros()).div_ceil(BITS_PER_CLASS) as usize
        });
        self.sizes[class].add(message);
        if let Some(name) = words::collective(message.tag) {
            self.collectives.entry(name).or_default().add(message);
        }
        if let Some(matched) = message.matched {
            self.waits.offer((Reverse(matched.since(message.started)), message.id), message);
        }
    }
}

impl Volume {
    fn add(&mut self, message: &Message) {
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(message.length);
    }
}

impl<K: Ord> Least<K> {
    fn new(most: usize) -> Self {
        Self { kept: BTreeMap::new(), most }
    }

    pub fn messages(&self) -> impl ExactSizeIterator<Item = &Message> + DoubleEndedIterator {
        self.kept.values()
    }

    fn offer(&mut self, key: K, message: &Message) {
        if self.kept.len() == self.most {
            match self.kept.last_entry() {
                Some(last) if key < *last.key() => _ = last.remove(),
                _ => return,
            }
        }
        self.kept.insert(key, message.clone());
    }
}
