//! What the report needs to know of all the messages, in memory that does not grow with them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use accelwire_core::ompi::observer::{Event, Message, MessageId, Stage};
use accelwire_core::ompi::{Name, Rank, Tag};

use foldhash::fast::FixedState;

use super::words;

/// Each class of sizes ends at four times the length of the one before.
const BITS_PER_CLASS: u32 = 2;
/// Tags from -1 down to this many are counted apart. No collective with a name has a lower one.
const COLLECTIVE_TAGS: usize = 32;
const LONGEST_WAITS: usize = 5;
const INCOMPLETE_EXAMPLES: usize = 10;

pub struct Tally {
    pub rows: usize,
    /// By the sender's job and rank and then the receiver's, as one number, which hashes fastest.
    between: HashMap<u128, Volume, FixedState>,
    to_unknown: BTreeMap<Name, Volume>,
    pub ranks: BTreeSet<Name>,
    sizes: [Volume; 2 + (u64::BITS / BITS_PER_CLASS) as usize],
    by_tag: [Volume; COLLECTIVE_TAGS],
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
            between: HashMap::with_hasher(FixedState::with_seed(RandomState::new().hash_one(()))),
            to_unknown: BTreeMap::new(),
            ranks: BTreeSet::new(),
            sizes: [Volume::default(); _],
            by_tag: [Volume::default(); _],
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
            Event::Stalled { message, .. } => self.stall(message),
            Event::Incomplete { message, .. } => self.loss(message),
            _ => {}
        }
    }

    /// The totals by sender and receiver, in no order.
    pub fn traffic(&self) -> Vec<((Name, Option<Name>), Volume)> {
        let name = |number: u128| Name { job: (number >> 32) as u32, rank: Rank(number as u32) };
        let between = self
            .between
            .iter()
            .map(|(&ends, &volume)| ((name(ends >> 64), Some(name(ends))), volume));
        between
            .chain(self.to_unknown.iter().map(|(&from, &volume)| ((from, None), volume)))
            .collect()
    }

    pub fn collectives(&self) -> BTreeMap<&'static str, Volume> {
        let mut named = BTreeMap::<_, Volume>::new();
        for (index, volume) in (0..).zip(self.by_tag).filter(|(_, volume)| volume.messages > 0) {
            let sum =
                named.entry(words::collective(Tag(-1 - index)).unwrap_or_default()).or_default();
            (sum.messages, sum.bytes) =
                (sum.messages + volume.messages, sum.bytes.saturating_add(volume.bytes));
        }
        named
    }

    /// The classes of sizes that occur, each with its longest length.
    pub fn sizes(&self) -> impl Iterator<Item = (u64, Volume)> {
        let limits =
            (0..).map(|class| 1u64.checked_shl(class * BITS_PER_CLASS).unwrap_or(u64::MAX));
        [0].into_iter().chain(limits).zip(self.sizes).filter(|(_, volume)| volume.messages > 0)
    }

    #[inline(always)]
    fn add_traffic(&mut self, message: &Message) {
        match ends(message).and_then(|ends| self.between.get_mut(&ends)) {
            Some(volume) => volume.add(message),
            None => self.add_new_traffic(message),
        }
    }

    #[cold]
    fn add_new_traffic(&mut self, message: &Message) {
        self.add_ranks(message);
        match ends(message) {
            Some(ends) => self.between.entry(ends).or_default().add(message),
            None => self.to_unknown.entry(message.source).or_default().add(message),
        }
    }

    fn add_ranks(&mut self, message: &Message) {
        self.ranks.extend(message.destination.into_iter().chain([message.source]));
    }

    #[inline(never)]
    fn stall(&mut self, message: &Message) {
        self.add_ranks(message);
        self.stalled.offer(message.id, message);
        self.stalled_stages.insert(message.stage);
    }

    #[inline(never)]
    fn loss(&mut self, message: &Message) {
        // Its header gives its length, so a capture of headers only still has totals.
        self.add_traffic(message);
        self.incomplete.offer(Reverse(message.id), message);
    }

    #[inline(never)]
    fn message(&mut self, message: &Message) {
        self.add_traffic(message);
        let class = message.length.checked_sub(1).map_or(0, |below| {
            1 + (u64::BITS - below.leading_zeros()).div_ceil(BITS_PER_CLASS) as usize
        });
        self.sizes[class].add(message);
        if let Ok(index) = usize::try_from(-1 - message.tag.0) {
            self.by_tag[index.min(COLLECTIVE_TAGS - 1)].add(message);
        }
        if let Some(matched) = message.matched {
            self.waits.offer((Reverse(matched.since(message.started)), message.id), message);
        }
    }
}

#[inline(always)]
fn ends(message: &Message) -> Option<u128> {
    let number = |name: Name| u128::from(name.job) << 32 | u128::from(name.rank.0);
    Some(number(message.source) << 64 | number(message.destination?))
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

    #[inline(never)]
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
