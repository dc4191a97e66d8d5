//! Adds inferences up: the time of each network, layer, kind of layer and backend.
//!
//! A [`Timeline`](super::timeline::Timeline) gives the inferences, and two summaries can be
//! [compared](super::compare).
//!
//! ```
//! use accelwire_core::armnn::summary::{Config, Summarizer};
//! # let events = accelwire_testkit::armnn::host_events("basic");
//! # let inferences = accelwire_testkit::armnn::join(Default::default(), &events).0;
//!
//! let mut config = Config::default();
//! config.skip = 1; // The first inference is a warm-up.
//! let mut summarizer = Summarizer::new(config);
//! inferences.iter().for_each(|inference| summarizer.add(inference));
//!
//! let network = &summarizer.finish().networks[0];
//! let slowest = network.layers.iter().max_by_key(|layer| layer.times.total_ns()).unwrap();
//! assert_eq!((&*slowest.label(), slowest.times.count()), ("fc", 2));
//! ```

mod load;
mod summarizer;
mod times;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

pub use summarizer::Summarizer;
pub use times::Times;

use super::wire::Guid;

/// What Arm NN calls a layer that was given no name.
const UNNAMED: &str = "<Unnamed>";

/// Stands for the name of a layer whose network was never described.
const UNDESCRIBED: &str = "(undescribed)";

/// The settings of a [`Summarizer`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// How many inferences to leave out after each load of a network, as warm-up. The default is 0.
    pub skip: u64,
}

/// The totals of one or more recordings.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Inferences that count, unfinished ones included.
    pub inferences: u64,
    /// Those of them whose end never arrived.
    pub unfinished: u64,
    /// Inferences that [`Config::skip`] left out.
    pub warm_up: u64,
    /// The networks that ran, in the order of their first inference.
    pub networks: Vec<Network>,
}

/// One network, however often it was loaded.
///
/// The stream does not name networks, so two are the same if their layers have the same names and
/// backends, in the same order.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Network {
    /// Each time that it was loaded and then ran.
    pub loads: Vec<Load>,
    /// The whole of each finished inference.
    pub inference: Times,
    /// The part of each finished inference in which no layer ran. It includes the cost of profiling.
    pub between_layers: Times,
    /// Its layers, in the order in which they run.
    pub layers: Vec<Layer>,
    /// Its layers by [kind](Layer::kind), the costliest first.
    pub kinds: Vec<Group>,
    /// Its layers by backend, the costliest first. `CpuRef` beside another one is a fall-back.
    pub backends: Vec<Group>,
}

/// One load of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// How often [`Summarizer::next_recording`] had been called.
    pub recording: usize,
    /// What that recording's inferences call the network.
    pub guid: Option<Guid>,
}

/// One layer of a network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Layer {
    /// `None` if its network was never described.
    pub name: Option<Arc<str>>,
    /// Whether it has a name that no other layer of the network has.
    pub has_unique_name: bool,
    /// Its place in the order of execution, from 1.
    pub position: usize,
    /// What ran it.
    pub backend: Option<Arc<str>>,
    /// Each of its executions.
    pub times: Times,
    /// Its part of the time that all layers of its network took, from 0 to 1.
    pub share: f64,
}

/// The layers of one kind, or on one backend.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The kind or the backend. `None` gathers the layers for which it is unknown.
    pub name: Option<Arc<str>>,
    /// How many layers it has.
    pub layers: usize,
    /// The time of all their executions.
    pub total_ns: u64,
    /// That as a part of the time that all layers took, from 0 to 1.
    pub share: f64,
    /// The time of these layers together, in each finished inference.
    pub per_inference: Times,
}

impl Summary {
    /// The [kinds](Network::kinds) of all networks together. Their shares add up to 1.
    pub fn kinds(&self) -> Vec<Group> {
        merge_groups(self.networks.iter().flat_map(|network| network.kinds.iter().cloned()))
    }

    /// The [backends](Network::backends) of all networks together. Their shares add up to 1.
    pub fn backends(&self) -> Vec<Group> {
        merge_groups(self.networks.iter().flat_map(|network| network.backends.iter().cloned()))
    }
}

impl Network {
    /// Something to know it by: its first and last layer, as in `image -> scores`.
    pub fn label(&self) -> String {
        let [first, last] = [self.layers.first(), self.layers.last()]
            .map(|layer| layer.and_then(|layer| layer.name.as_deref()).unwrap_or(UNDESCRIBED));
        format!("{first} -> {last}")
    }
}

impl Layer {
    /// Its name, with its position if that is needed to tell it from another: `Add #12`.
    pub fn label(&self) -> String {
        let name = self.name.as_deref().unwrap_or(UNDESCRIBED);
        if self.has_unique_name { name.into() } else { format!("{name} #{}", self.position) }
    }

    /// Its name up to the first `:`. Arm NN's TensorFlow Lite parser names layers like
    /// `Conv2D:0:12`, and the stream has no other word on what a layer does.
    pub fn kind(&self) -> Option<&str> {
        self.name.as_deref().map(kind_of)
    }
}

impl Group {
    /// Its name, or a stand-in.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(UNDESCRIBED)
    }
}

fn kind_of(name: &str) -> &str {
    name.split_once(':').map_or(name, |(kind, _)| kind)
}

/// Joins the groups that have the same name, gives each its share, and puts the costliest first.
fn merge_groups(groups: impl IntoIterator<Item = Group>) -> Vec<Group> {
    let mut merged = BTreeMap::<_, (Group, Vec<u64>)>::new();
    for Group { name, layers, total_ns, per_inference, .. } in groups {
        let (group, times) = merged.entry(name).or_default();
        group.layers += layers;
        group.total_ns = group.total_ns.saturating_add(total_ns);
        times.extend(per_inference.into_vec());
    }
    let all_ns = merged.values().map(|(group, _)| u128::from(group.total_ns)).sum();
    let finish = |(name, (group, times)): (_, (Group, _))| {
        let share = share(group.total_ns, all_ns);
        Group { name, share, per_inference: Times::new(times), ..group }
    };
    let mut groups: Vec<_> = merged.into_iter().map(finish).collect();
    groups.sort_by_key(|group| core::cmp::Reverse(group.total_ns));
    groups
}

fn share(part_ns: u64, all_ns: u128) -> f64 {
    part_ns as f64 / all_ns.max(1) as f64
}
