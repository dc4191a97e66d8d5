//! What was promised and what arrived, for the model tests of every layer.

use std::collections::{BTreeMap, BTreeSet};

use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::wire::Metadata;

use super::{pattern, tagged};

/// Payloads are named by their `user_data`, and have the test pattern.
#[derive(Debug, Default)]
pub struct Ledger {
    sizes: BTreeMap<u64, usize>,
    promised: BTreeSet<u64>,
    delivered: BTreeSet<u64>,
}

impl Ledger {
    /// A new payload.
    pub fn make(&mut self, size: usize) -> (Metadata, Vec<u8>) {
        let number = self.sizes.len() as u64;
        self.sizes.insert(number, size);
        (tagged(number), pattern(number, size))
    }

    /// A call has said that this payload has arrived, or will.
    pub fn promise(&mut self, number: u64) {
        self.promised.insert(number);
    }

    /// A receiver has delivered it, which has to be whole and for the first time.
    pub fn deliver(&mut self, payload: &Payload) {
        let number = payload.metadata.user_data;
        assert!(payload.data == pattern(number, self.sizes[&number]), "{number} is damaged");
        assert!(self.delivered.insert(number), "{number} came twice");
    }

    /// The promises that were not kept.
    pub fn broken(&self) -> Vec<u64> {
        self.promised.difference(&self.delivered).copied().collect()
    }

    /// How many payloads have been delivered.
    pub fn delivered_count(&self) -> usize {
        self.delivered.len()
    }
}
