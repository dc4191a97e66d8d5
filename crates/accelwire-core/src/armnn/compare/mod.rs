//! Answers "what got slower?": matches the networks and layers of two
//! [summaries](super::summary), and tells each change from noise.
//!
//! Medians are compared. A change is real if the two [ranges](Times::median_range_ns) in which
//! they wander do not overlap, and it is at least [`Config::min_change`].
//!
//! ```
//! use accelwire_core::armnn::compare::{Comparison, Verdict};
//! # use accelwire_testkit::armnn::Model;
//! # let base = Model::new(&[("Conv2D:0:0", 900), ("Relu:0:1", 100)]).summary(20);
//! # let new = Model::new(&[("Conv2D:0:0", 1200), ("Relu:0:1", 100)]).summary(20);
//!
//! let comparison = Comparison::new(&base, &new, &Default::default());
//! let largest = &comparison.networks[0].layers[0];
//! assert_eq!((&*largest.label, largest.verdict), ("Conv2D:0:0", Verdict::Slower));
//! assert!(comparison.networks[0].inference.is_slower_by_more_than(0.10));
//! ```

mod matching;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::summary::{Group, Layer, Network, Summary, Times};

/// The settings of a [`Comparison`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// A smaller change, as a fraction of the base, is noise however steady the two runs were:
    /// neither shows how much a program varies from one start to the next. The default is 0.02.
    pub min_change: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { min_change: 0.02 }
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

/// One thing's time in the two recordings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What it is called, in the new recording if it is there.
    pub label: String,
    /// `None` if it was added.
    pub base: Option<Measurement>,
    /// `None` if it was removed.
    pub new: Option<Measurement>,
    /// What the difference means.
    pub verdict: Verdict,
}

/// One side of a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measurement {
    /// How often it was timed.
    pub count: usize,
    /// Its median, or zero if it never ran to its end.
    pub median_ns: u64,
    /// For a layer, what ran it.
    pub backend: Option<Arc<str>>,
}

/// What a difference between two medians means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It takes longer, by more than noise.
    Slower,
    /// It takes less time, by more than noise.
    Faster,
    /// The difference, if any, is within the noise.
    Noise,
    /// One side has fewer than five durations, which is too few to tell.
    TooFew,
    /// Only the new recording has it.
    Added,
    /// Only the base has it.
    Removed,
}

/// A [`Change`]'s side, before it is judged.
struct Timed<'a> {
    label: String,
    times: &'a Times,
    backend: Option<Arc<str>>,
}

impl Comparison {
    /// Pairs networks by how many layer names they share, and layers by name. Layers with the same
    /// name are paired by where they stand. If one network is left over on each side, they are a
    /// pair whatever their layers are called.
    pub fn new(base: &Summary, new: &Summary, config: &Config) -> Self {
        let pairs = matching::networks(&base.networks, &new.networks);
        let mut networks: Vec<_> =
            pairs.into_iter().map(|pair| NetworkChanges::new(pair, config)).collect();
        networks.sort_by_key(|NetworkChanges { inference, .. }| {
            (inference.base.is_none() || inference.new.is_none(), Reverse(inference.size()))
        });
        Self { networks }
    }
}

impl NetworkChanges {
    fn new(pair: [Option<&Network>; 2], config: &Config) -> Self {
        let whole = pair.map(|side| side.map(|it| Timed::new(it.label(), &it.inference)));
        let inference = Change::new(whole, config);
        let [Some(base), Some(new)] = pair else {
            let (kinds, backends, layers) = Default::default();
            return Self { inference, between_layers: None, kinds, backends, layers };
        };
        let between =
            [base, new].map(|it| Some(Timed::new("between layers".into(), &it.between_layers)));
        let layers = matching::layers(&base.layers, &new.layers);
        let layers = layers.into_iter().map(|pair| pair.map(|side| side.map(Timed::layer)));
        Self {
            inference,
            between_layers: Some(Change::new(between, config)),
            kinds: largest_first(pair_groups(&base.kinds, &new.kinds), config),
            backends: largest_first(pair_groups(&base.backends, &new.backends), config),
            layers: largest_first(layers, config),
        }
    }
}

impl Change {
    /// The new median less the base's. A side that lacks the thing counts as zero.
    pub fn difference_ns(&self) -> i64 {
        let [base, new] = [&self.base, &self.new].map(|s| s.as_ref().map_or(0, |s| s.median_ns));
        (i128::from(new) - i128::from(base)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The difference as a fraction of the base: 0.5 is half as long again. `None` unless both
    /// sides were timed.
    pub fn fraction(&self) -> Option<f64> {
        let (base, new) = (self.base.as_ref()?, self.new.as_ref()?);
        (base.median_ns > 0 && new.count > 0)
            .then(|| self.difference_ns() as f64 / base.median_ns as f64)
    }

    /// Whether it is a layer that now runs on another backend.
    pub fn has_moved(&self) -> bool {
        let [base, new] = [&self.base, &self.new].map(|side| side.as_ref()?.backend.as_ref());
        base.zip(new).is_some_and(|(base, new)| base != new)
    }

    /// The test for a gate in CI. Noise passes. With [too few](Verdict::TooFew) durations to tell,
    /// the medians alone decide, so that a short run cannot hide a regression.
    pub fn is_slower_by_more_than(&self, fraction: f64) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::TooFew)
            && self.fraction().is_some_and(|change| change > fraction)
    }

    fn new([base, new]: [Option<Timed<'_>>; 2], config: &Config) -> Self {
        let label = new.as_ref().or(base.as_ref()).map(|it| it.label.clone()).unwrap_or_default();
        let verdict = match (&base, &new) {
            (Some(base), Some(new)) => judge(base.times, new.times),
            (None, _) => Verdict::Added,
            (_, None) => Verdict::Removed,
        };
        let [base, new] = [base, new].map(|side| side.map(Timed::measure));
        let mut change = Self { label, base, new, verdict };
        if matches!(verdict, Verdict::Slower | Verdict::Faster)
            && change.fraction().is_some_and(|fraction| fraction.abs() < config.min_change)
        {
            change.verdict = Verdict::Noise;
        }
        change
    }

    fn size(&self) -> u64 {
        self.difference_ns().unsigned_abs()
    }
}

impl<'a> Timed<'a> {
    fn new(label: String, times: &'a Times) -> Self {
        Self { label, times, backend: None }
    }

    fn layer(layer: &'a Layer) -> Self {
        Self { label: layer.label(), times: &layer.times, backend: layer.backend.clone() }
    }

    fn measure(self) -> Measurement {
        let (count, median_ns) = (self.times.count(), self.times.median_ns().unwrap_or(0));
        Measurement { count, median_ns, backend: self.backend }
    }
}

fn judge(base: &Times, new: &Times) -> Verdict {
    match (base.median_range_ns(), new.median_range_ns()) {
        (Some(base), Some(new)) if new.start() > base.end() => Verdict::Slower,
        (Some(base), Some(new)) if new.end() < base.start() => Verdict::Faster,
        (Some(_), Some(_)) => Verdict::Noise,
        _ => Verdict::TooFew,
    }
}

fn pair_groups<'a>(
    base: &'a [Group],
    new: &'a [Group],
) -> impl Iterator<Item = [Option<Timed<'a>>; 2]> {
    let mut pairs = BTreeMap::<_, [Option<Timed<'a>>; 2]>::new();
    for (side, groups) in [base, new].into_iter().enumerate() {
        for group in groups {
            let timed = Timed::new(group.label().into(), &group.per_inference);
            pairs.entry(&group.name).or_default()[side] = Some(timed);
        }
    }
    pairs.into_values()
}

fn largest_first<'a>(
    pairs: impl Iterator<Item = [Option<Timed<'a>>; 2]>,
    config: &Config,
) -> Vec<Change> {
    let mut changes: Vec<_> = pairs.map(|pair| Change::new(pair, config)).collect();
    changes.sort_by_key(|change| Reverse(change.size()));
    changes
}
