//! Gives meaning to raw counter samples: names them from the directory, scales them to their units,
//! and keeps a running total of each.
//!
//! ```
//! use accelwire_core::armnn::{counters::Counters, host::Event};
//! # let events = accelwire_testkit::armnn::host_events("basic");
//!
//! let mut counters = Counters::default();
//! for event in events {
//!     match event {
//!         Event::Directory { directory, .. } => counters.set_directory(&directory),
//!         Event::Capture { capture, .. } => {
//!             for (id, raw) in capture.values {
//!                 let total = counters.add(id, raw);
//!                 println!("{}: {}", total.name(), total.scale(raw));
//!             }
//!         }
//!         _ => {}
//!     }
//! }
//! let runs = counters.totals().find(|total| total.name() == "Inferences run").unwrap();
//! assert_eq!(runs.value(), 3.0);
//! ```

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;

use super::wire::{Counter, CounterClass, CounterId, Directory};

/// The counters of one device.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// By first id.
    directory: BTreeMap<CounterId, Arc<Counter>>,
    totals: BTreeMap<CounterId, Total>,
}

/// All samples of one counter, or of one core's share of it.
#[derive(Clone, Debug)]
pub struct Total {
    id: CounterId,
    counter: Arc<Counter>,
    samples: u64,
    raw: u64,
}

impl Counters {
    /// Replaces the directory. A counter that has been sampled keeps its description.
    pub fn set_directory(&mut self, directory: &Directory) {
        self.directory = directory.counters().map(|c| (c.uid, Arc::new(c.clone()))).collect();
    }

    /// Takes one value of a capture. An id that the directory lacks is named by its number, and is
    /// not scaled.
    pub fn add(&mut self, id: CounterId, raw: u32) -> &Total {
        let total = self.totals.entry(id).or_insert_with(|| {
            let listed = self.directory.range(..=id).next_back().map(|(_, counter)| counter);
            let unlisted = || Arc::new(Counter::new(id, &format!("counter {}", id.0), ""));
            let counter = listed.filter(|c| id <= c.max_uid).cloned().unwrap_or_else(unlisted);
            Total { id, counter, samples: 0, raw: 0 }
        });
        let earlier = if total.is_sum() { total.raw } else { 0 };
        (total.samples, total.raw) = (total.samples + 1, earlier.saturating_add(raw.into()));
        total
    }

    /// Every counter that has been sampled, by id.
    pub fn totals(&self) -> impl Iterator<Item = &Total> {
        self.totals.values()
    }
}

impl Total {
    /// What captures call it.
    pub fn id(&self) -> CounterId {
        self.id
    }

    /// Its entry in the directory, which has its units.
    pub fn counter(&self) -> &Counter {
        &self.counter
    }

    /// The counter's name, and the core if each has its own value: `Active cycles (core 3)`.
    pub fn name(&self) -> String {
        match self.counter.ids().len() {
            1 => self.counter.name.clone(),
            _ => format!("{} (core {})", self.counter.name, self.id.0 - self.counter.uid.0),
        }
    }

    /// How many values it has had.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Whether each sample is a change, so that [`value`](Self::value) is their sum.
    pub fn is_sum(&self) -> bool {
        self.counter.class == CounterClass::DELTA
    }

    /// The sum of its samples, or else the last one, in the counter's units.
    pub fn value(&self) -> f64 {
        self.raw as f64 * self.counter.multiplier
    }

    /// One sample in the counter's units.
    pub fn scale(&self, raw: u32) -> f64 {
        f64::from(raw) * self.counter.multiplier
    }
}
