//! The counter directory: tables of offsets to records, which hold offsets to their strings.

use alloc::string::String;
use alloc::vec::Vec;

use super::cursor::{Fields, Writer, lossy};
use super::{CounterId, Error};
use crate::support::Reader;

/// Offsets may share their target, but a few bytes must not decode to gigabytes.
const MAX_EXPANSION: usize = 8;

/// Every counter that a device offers.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CounterDirectory")]
pub struct Directory {
    /// What counters can belong to. Upstream calls these "devices".
    pub hardware: Vec<Hardware>,
    /// Groups of counters that cannot all be active at once.
    pub counter_sets: Vec<CounterSet>,
    /// The counters, by category.
    pub categories: Vec<Category>,
}

/// A unit that has counters, such as an NPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Hardware {
    /// What [`Counter::hardware`] calls it. Not zero.
    pub uid: u16,
    /// How many cores it has. May be zero.
    pub cores: u16,
    /// Its name.
    pub name: String,
}

/// Counters that compete for the same hardware.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct CounterSet {
    /// What [`Counter::counter_set`] calls it. Not zero.
    pub uid: u16,
    /// How many of its counters can be active at once.
    pub count: u16,
    /// Its name.
    pub name: String,
}

/// A heading for counters.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Category {
    /// Such as `ArmNN_Runtime`.
    pub name: String,
    /// Its counters, in no particular order.
    pub counters: Vec<Counter>,
}

/// One counter, or one for each core.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Counter {
    /// The id, or that of the first core.
    pub uid: CounterId,
    /// The same as `uid`, or the id of the last core.
    pub max_uid: CounterId,
    /// The uid of its [`Hardware`], or zero.
    pub hardware: u16,
    /// The uid of its [`CounterSet`], or zero.
    pub counter_set: u16,
    /// Whether values add up.
    pub class: CounterClass,
    /// How to draw it between samples.
    pub interpolation: Interpolation,
    /// Scales raw values to `units`.
    pub multiplier: f64,
    /// Its name.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// The unit of scaled values.
    pub units: Option<String>,
}

/// What a counter's values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct CounterClass(pub u16);

impl CounterClass {
    /// Each value is the change since the one before.
    pub const DELTA: Self = Self(0);
    /// Each value stands alone.
    pub const ABSOLUTE: Self = Self(1);
}

/// How to draw a counter between two samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Interpolation(pub u16);

impl Interpolation {
    /// A slope.
    pub const LINEAR: Self = Self(0);
    /// A level.
    pub const STEP: Self = Self(1);
}

impl Directory {
    /// The counters of all categories.
    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.categories.iter().flat_map(|category| &category.counters)
    }

    pub(super) fn read(mut head: Reader<'_>) -> Result<Self, Error> {
        let budget = &mut Budget(head.rest().len().saturating_mul(MAX_EXPANSION));
        Ok(Self {
            hardware: budget.list(&mut head, 0, |budget, record| {
                let (uid, cores, name) = budget.named_pair(record)?;
                Ok(Hardware { uid, cores, name })
            })?,
            counter_sets: budget.list(&mut head, 0, |budget, record| {
                let (uid, count, name) = budget.named_pair(record)?;
                Ok(CounterSet { uid, count, name })
            })?,
            categories: budget.list(&mut head, 0, |budget, record| {
                let base = record.offset();
                let counters = budget.list(record, base, Counter::read)?;
                Ok(Category { counters, name: budget.text(record.follow(base)?)? })
            })?,
        })
    }

    /// Lays the packet out as Arm NN does: head, three tables, then the records.
    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let body = writer.at();
        let counts = [self.hardware.len(), self.counter_sets.len(), self.categories.len()];
        let mut tables = [0; 3];
        for (slot, count) in tables.iter_mut().zip(counts) {
            writer.count(count)?;
            *slot = writer.slots(1);
        }
        for (table, count) in tables.iter_mut().zip(counts) {
            writer.point(*table, body)?;
            *table = writer.slots(count);
        }
        write_list(writer, tables[0], &self.hardware, |unit, writer| {
            write_named_pair(writer, unit.uid, unit.cores, &unit.name)
        })?;
        write_list(writer, tables[1], &self.counter_sets, |set, writer| {
            write_named_pair(writer, set.uid, set.count, &set.name)
        })?;
        write_list(writer, tables[2], &self.categories, Category::write)
    }
}

impl Category {
    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let base = writer.at();
        writer.count(self.counters.len())?;
        let [table_slot, name_slot] = [(); 2].map(|()| writer.slots(1));
        writer.point(table_slot, base)?;
        let table = writer.slots(self.counters.len());
        writer.point(name_slot, base)?;
        writer.counted_text(self.name.as_bytes())?;
        write_list(writer, table, &self.counters, Counter::write)
    }
}

impl Counter {
    /// A counter of changes, unscaled, that belongs to no hardware or set.
    pub fn new(uid: CounterId, name: &str, description: &str) -> Self {
        Self {
            uid,
            max_uid: uid,
            hardware: 0,
            counter_set: 0,
            class: CounterClass::DELTA,
            interpolation: Interpolation::LINEAR,
            multiplier: 1.0,
            name: name.into(),
            description: description.into(),
            units: None,
        }
    }

    /// Its ids: one for each core, in order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = CounterId> + use<> {
        (self.uid.0..=self.max_uid.0.max(self.uid.0)).map(CounterId)
    }

    fn read(budget: &mut Budget, record: &mut Reader<'_>) -> Result<Self, Error> {
        let base = record.offset();
        let (max_uid, uid) = record.halves()?;
        let (hardware, counter_set) = record.halves()?;
        let (class, interpolation) = record.halves()?;
        Ok(Self {
            uid: CounterId(uid),
            max_uid: CounterId(max_uid),
            hardware,
            counter_set,
            class: CounterClass(class),
            interpolation: Interpolation(interpolation),
            multiplier: f64::from_bits(record.u64()?),
            name: budget.text(record.follow(base)?)?,
            description: budget.text(record.follow(base)?)?,
            units: match record.follow(base)? {
                absent if absent.offset() == base => None,
                units => Some(budget.text(units)?),
            },
        })
    }

    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let base = writer.at();
        writer.halves(self.max_uid.0, self.uid.0);
        writer.halves(self.hardware, self.counter_set);
        writer.halves(self.class.0, self.interpolation.0);
        writer.u64(self.multiplier.to_bits());
        let slots = [(); 3].map(|()| writer.slots(1));
        let texts = [&self.name, &self.description].into_iter().chain(&self.units);
        for (slot, text) in slots.into_iter().zip(texts) {
            writer.point(slot, base)?;
            writer.counted_text(text.as_bytes())?;
        }
        Ok(())
    }
}

/// Multipliers compare by their bits, so that a round trip holds even for a NaN.
impl PartialEq for Counter {
    fn eq(&self, other: &Self) -> bool {
        let numbers = |c: &Self| {
            let multiplier = c.multiplier.to_bits();
            (c.uid, c.max_uid, c.hardware, c.counter_set, c.class, c.interpolation, multiplier)
        };
        numbers(self) == numbers(other)
            && (&self.name, &self.description, &self.units)
                == (&other.name, &other.description, &other.units)
    }
}

/// How many more bytes the decoder may visit.
struct Budget(usize);

impl Budget {
    fn charge(&mut self, at: usize, end: &Reader<'_>) -> Result<(), Error> {
        self.0 = self.0.checked_sub(end.offset() - at).ok_or(Error::Overlap { at })?;
        Ok(())
    }

    fn text(&mut self, mut reader: Reader<'_>) -> Result<String, Error> {
        let at = reader.offset();
        let text = reader.counted_text()?;
        self.charge(at, &reader)?;
        Ok(lossy(text))
    }

    /// A count, then the offset from `base` of a table, whose own offsets count from itself.
    fn list<T>(
        &mut self,
        head: &mut Reader<'_>,
        base: usize,
        read: impl Fn(&mut Self, &mut Reader<'_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let (count, _) = head.halves()?;
        let mut table = head.follow(base)?;
        let table_start = table.offset();
        let item = |_| {
            let mut record = table.follow(table_start)?;
            let at = record.offset();
            let item = read(self, &mut record)?;
            self.charge(at, &record)?;
            Ok(item)
        };
        (0..count).map(item).collect()
    }

    fn named_pair(&mut self, record: &mut Reader<'_>) -> Result<(u16, u16, String), Error> {
        let base = record.offset();
        let (high, low) = record.halves()?;
        Ok((high, low, self.text(record.follow(base)?)?))
    }
}

fn write_list<T>(
    writer: &mut Writer<'_>,
    table: usize,
    items: &[T],
    write: impl Fn(&T, &mut Writer<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        writer.point(table + 4 * index, table)?;
        write(item, writer)
    })
}

fn write_named_pair(writer: &mut Writer<'_>, high: u16, low: u16, name: &str) -> Result<(), Error> {
    let base = writer.at();
    writer.halves(high, low);
    let slot = writer.slots(1);
    writer.point(slot, base)?;
    writer.counted_text(name.as_bytes())
}
