//! Answers "what got slower?": matches the networks and layers of two
//! [summaries](super::summary), and tells each change from noise.
//!
//! A busy machine only ever adds time. So a layer counts by its fastest execution, and an inference
//! by the sum of those. Each such time has a [range](Measurement::range_ns) of doubt, and there is a
//! verdict only if it holds over all of both ranges. A summary of several recordings also shows how
//! much the machine's speed differs from run to run. With only one, a change that the layers share with
//! the time between them may be the machine's, and widens the base's ranges.
//!
//! ```
//! use accelwire_core::armnn::compare::{Comparison, Gate, Verdict};
//! # use accelwire_testkit::armnn::Model;
//! # let base = Model::new(&[("Conv2D:0:0", 900), ("Relu:0:1", 100)]).summary(20);
//! # let new = Model::new(&[("Conv2D:0:0", 1200), ("Relu:0:1", 100)]).summary(20);
//!
//! let comparison = Comparison::new(&base, &new, &Default::default());
//! let largest = &comparison.networks[0].layers[0];
//! assert_eq!((&*largest.label, largest.verdict), ("Conv2D:0:0", Verdict::Slower));
//! assert!(comparison.networks[0].inference.is_slower_by_more_than(0.10));
//! assert_eq!(comparison.gate(0.50), Gate::Pass);
//! ```

mod change;
mod drift;
mod floor;
mod matching;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;

use change::Threshold;
pub use change::{Change, Gate, Measurement, Verdict};
use drift::Drift;
use floor::Floor;

use super::summary::{Group, Layer, Network, Summary};

/// A part is not called slower or faster for less than the inference's time divided by this. The
/// time of a tiny layer is mostly that of the clock and the caches.
const SMALLEST_PART: u64 = 1000;

/// The settings of a [`Comparison`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// A smaller change, as a fraction of the base, is noise however steady the two runs were:
    /// neither shows how much a program varies from one start to the next. The default is 0.05.
    pub min_change: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { min_change: 0.05 }
    }
}

/// What changed from a base recording to a new one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// Each network of either recording. Those in both come first, the largest change first.
    pub networks: Vec<NetworkChanges>,
}

/// What changed in one network. Each list has the largest change in time first. The lists are
/// empty if only one recording has the network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NetworkChanges {
    /// The whole inference. Its label is the [network's](Network::label).
    pub inference: Change,
    /// The time in which no layer ran.
    pub between_layers: Option<Change>,
    /// Each kind of layer.
    pub kinds: Vec<Change>,
    /// Each backend.
    pub backends: Vec<Change>,
    /// Each layer.
    pub layers: Vec<Change>,
}

/// One side of a [`Change`], with its label.
type Side = (String, Measurement);

impl Comparison {
    /// Pairs networks by how many layer names they share, and layers by name. Layers with the same
    /// name are paired by where they stand. If one network is left over on each side, they are a
    /// pair whatever their layers are called.
    pub fn new(base: &Summary, new: &Summary, config: &Config) -> Self {
        let pairs = matching::networks(&base.networks, &new.networks);
        let mut networks: Vec<_> =
            pairs.into_iter().map(|pair| NetworkChanges::new(pair, config)).collect();
        networks.sort_by_key(|NetworkChanges { inference, .. }| {
            (inference.base.is_none() || inference.new.is_none(), Reverse(size(inference)))
        });
        Self { networks }
    }

    /// The worst [gate](Change::gate) of any network's inference. With no network, it cannot tell.
    pub fn gate(&self, fraction: f64) -> Gate {
        let gates = self.networks.iter().map(|network| network.inference.gate(fraction));
        gates.max().unwrap_or(Gate::CannotTell)
    }
}

impl NetworkChanges {
    fn new(pair: [Option<&Network>; 2], config: &Config) -> Self {
        let (layers, drift) = match pair {
            [Some(base), Some(new)] => {
                let layers = matching::layers(&base.layers, &new.layers);
                let drift = Drift::between([base, new], &layers);
                (layers, drift)
            }
            _ => (Vec::new(), Drift::NONE),
        };
        let pair = pair.map(|side| side.map(Floors::new));
        let whole = pair.each_ref().map(|side| side.as_ref().map(Floors::inference));
        let ns = whole[0].as_ref().map_or(0, |(_, base)| base.fastest_ns / SMALLEST_PART);
        let threshold = Threshold { fraction: config.min_change, ns, drift };
        let inference = Change::new(whole, Threshold { ns: 0, ..threshold });
        let [Some(base), Some(new)] = &pair else {
            let (kinds, backends, layers) = Default::default();
            return Self { inference, between_layers: None, kinds, backends, layers };
        };
        let between = [base, new].map(|side| Some(side.between_layers()));
        let kinds = [base, new].map(|side| side.groups(&side.network.kinds, Layer::kind));
        let backends = [base, new]
            .map(|side| side.groups(&side.network.backends, |layer| layer.backend.as_deref()));
        let layers = layers.into_iter().map(|pair| pair.map(|side| side.map(layer)));
        Self {
            inference,
            between_layers: Some(Change::new(between, threshold)),
            kinds: largest_first(pair_by_name(kinds), threshold),
            backends: largest_first(pair_by_name(backends), threshold),
            layers: largest_first(layers, threshold),
        }
    }
}

/// A network with the floor of each of its parts.
struct Floors<'a> {
    network: &'a Network,
    layers: Vec<Floor>,
    between_layers: Floor,
}

impl<'a> Floors<'a> {
    fn new(network: &'a Network) -> Self {
        let layers = network.layers.iter().map(|layer| Floor::of(&layer.times)).collect();
        Self { network, layers, between_layers: Floor::of(&network.between_layers) }
    }

    fn inference(&self) -> Side {
        let floor = self.layers.iter().copied().chain([self.between_layers]).sum();
        (self.network.label(), measurement(self.network.inference.count(), floor))
    }

    fn between_layers(&self) -> Side {
        let count = self.network.between_layers.count();
        ("between layers".into(), measurement(count, self.between_layers))
    }

    fn groups(
        &self,
        groups: &'a [Group],
        name_of: fn(&Layer) -> Option<&str>,
    ) -> Vec<(Option<&'a str>, Side)> {
        let mut sums = BTreeMap::<_, Floor>::new();
        for (layer, &floor) in self.network.layers.iter().zip(&self.layers) {
            let sum = sums.entry(name_of(layer)).or_default();
            *sum = [*sum, floor].into_iter().sum();
        }
        let side = |group: &'a Group| {
            let name = group.name.as_deref();
            let floor = sums.get(&name).copied().unwrap_or_default();
            (name, (group.label().into(), measurement(group.per_inference.count(), floor)))
        };
        groups.iter().map(side).collect()
    }
}

fn layer(layer: &Layer) -> Side {
    let measurement = measurement(layer.times.count(), Floor::of(&layer.times));
    (layer.label(), Measurement { backend: layer.backend.clone(), ..measurement })
}

fn measurement(count: usize, Floor { fastest_ns, low_ns, high_ns }: Floor) -> Measurement {
    Measurement { count, fastest_ns, range_ns: low_ns..=high_ns, backend: None }
}

fn pair_by_name(sides: [Vec<(Option<&str>, Side)>; 2]) -> impl Iterator<Item = [Option<Side>; 2]> {
    let mut pairs = BTreeMap::<_, [Option<Side>; 2]>::new();
    for (index, groups) in sides.into_iter().enumerate() {
        groups
            .into_iter()
            .for_each(|(name, side)| pairs.entry(name).or_default()[index] = Some(side));
    }
    pairs.into_values()
}

fn largest_first(
    pairs: impl Iterator<Item = [Option<Side>; 2]>,
    threshold: Threshold,
) -> Vec<Change> {
    let mut changes: Vec<_> = pairs.map(|pair| Change::new(pair, threshold)).collect();
    changes.sort_by_key(|change| Reverse(size(change)));
    changes
}

fn size(change: &Change) -> u64 {
    change.difference_ns().unsigned_abs()
}
