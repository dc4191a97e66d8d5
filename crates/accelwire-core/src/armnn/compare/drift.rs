//! Estimates how much of a change between two runs may be the machine's.
//!
//! A shared or throttled core can be slower for a whole run, so that even the fastest executions are.
//! It then slows the layers that both runs have, and also the runtime's own work between layers,
//! which a change of the model does not. What those two have in common is put in doubt.

use alloc::vec::Vec;

use super::Measurement;
use crate::armnn::summary::{Layer, Network, Times};

/// The factor by which the machine may have been slower in the new run. It is below 1 if faster.
#[derive(Clone, Copy)]
pub(super) struct Drift(f64);

impl Drift {
    pub(super) const NONE: Self = Self(1.0);

    pub(super) fn between(networks: [&Network; 2], layers: &[[Option<&Layer>; 2]]) -> Self {
        // Several runs of each side show the machine's speeds themselves. That also lets a change
        // be found which slows everything, as a compiler's flag can.
        let has_several = |side: &Network| side.between_layers.by_recording().nth(1).is_some();
        let [Some(base), Some(new)] = networks
            .map(|side| Some(fastest(&side.between_layers)? / side.layers.len().max(1) as f64))
        else {
            return Self::NONE;
        };
        let Some(of_layers) =
            typical_ratio(layers).filter(|_| !networks.into_iter().all(has_several))
        else {
            return Self::NONE;
        };
        let mut ratios = [1.0, of_layers, new / base];
        ratios.sort_by(f64::total_cmp);
        Self(ratios[1])
    }

    /// Makes the base's range hold what it would have taken on the new run's machine.
    pub(super) fn widen(self, base: &mut Measurement) {
        let (low, high) = (*base.range_ns.start(), *base.range_ns.end());
        if self.0 != 1.0 {
            let scale = |ns| (ns as f64 * self.0) as u64;
            base.range_ns = low.min(scale(low))..=high.max(scale(high));
        }
    }
}

/// The median of new time over base time, in which each layer weighs as much as it takes.
fn typical_ratio(layers: &[[Option<&Layer>; 2]]) -> Option<f64> {
    let mut ratios = Vec::from_iter(layers.iter().filter_map(|&[base, new]| {
        let (base, new) = base.zip(new).filter(|(base, new)| base.backend == new.backend)?;
        let weight = fastest(&base.times)?;
        Some((fastest(&new.times)? / weight, weight))
    }));
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut half = ratios.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    ratios.into_iter().find_map(|(ratio, weight)| {
        half -= weight;
        (half <= 0.0).then_some(ratio)
    })
}

fn fastest(times: &Times) -> Option<f64> {
    times.as_slice().iter().min().filter(|&&ns| ns > 0).map(|&ns| ns as f64)
}
