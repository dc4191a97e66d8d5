//! Collects the durations of one load of a network, and turns them into a [`Network`].

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Group, Layer, Load, Network, Times, UNNAMED, kind_of, merge_groups, share};
use crate::armnn::timeline::{Inference, Workload};
use crate::armnn::wire::Guid;

type Name = Option<Arc<str>>;

/// The name and backend of each layer, in order. It is what makes two loads the same network.
pub(super) type Signature = Vec<(Name, Name)>;

#[derive(Debug)]
pub(super) struct LoadTimes {
    loads: Vec<Load>,
    inference: Vec<u64>,
    between_layers: Times,
    layers: Vec<LayerTimes>,
    index_of: BTreeMap<LayerKey, usize>,
    kinds: Groups,
    backends: Groups,
}

/// Names can repeat, so a layer is known by its GUID, or else by its place in the inference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LayerKey {
    Guid(Guid),
    Place(usize),
}

#[derive(Debug)]
struct LayerTimes {
    key: LayerKey,
    name: Name,
    backend: Name,
    /// The latest place seen, since an inference with lost records has its layers too early.
    place: usize,
    kind_index: usize,
    backend_index: usize,
    times: Times,
}

/// The time of each kind, or of each backend, in each finished inference.
#[derive(Debug, Default)]
struct Groups {
    index_of: BTreeMap<Name, usize>,
    /// With the number of the inference that the last sum belongs to.
    sums: Vec<(usize, Vec<u64>)>,
}

impl LoadTimes {
    pub(super) fn new(load: Load) -> Self {
        let (inference, between_layers, layers, index_of, kinds, backends) = Default::default();
        Self { loads: [load].into(), inference, between_layers, layers, index_of, kinds, backends }
    }

    pub(super) fn add(&mut self, inference: &Inference) {
        self.inference.extend(inference.duration_ns);
        let mut between_layers = inference.duration_ns;
        for (place, workload) in inference.workloads.iter().enumerate() {
            let index = self.layer_index(place, workload);
            let layer = &mut self.layers[index];
            layer.place = layer.place.max(place);
            layer.times.push(workload.duration_ns);
            between_layers =
                between_layers.zip(workload.duration_ns).map(|(rest, ns)| rest.saturating_sub(ns));
            if let (Some(ns), Some(_)) = (workload.duration_ns, inference.duration_ns) {
                self.kinds.add(layer.kind_index, self.inference.len(), ns);
                self.backends.add(layer.backend_index, self.inference.len(), ns);
            }
        }
        self.between_layers.push(between_layers);
    }

    /// Without one, the load may have shown only the first of its layers.
    pub(super) fn has_finished_inference(&self) -> bool {
        !self.inference.is_empty()
    }

    /// Puts the layers in order; nothing can be added afterwards. `None` if one is undescribed.
    pub(super) fn seal(&mut self) -> Option<Signature> {
        self.layers.sort_by_key(|layer| layer.place);
        self.index_of.clear();
        let entry = |layer: &LayerTimes| Some((Some(layer.name.clone()?), layer.backend.clone()));
        self.layers.iter().map(entry).collect()
    }

    /// Takes over another load, whose signature is that of this one or the start of it.
    pub(super) fn absorb(&mut self, other: Self) {
        let recording = |loads: &[Load]| loads.last().map(|load| load.recording);
        let is_next_recording = recording(&self.loads) != recording(&other.loads);
        self.loads.extend(other.loads);
        self.inference.extend(other.inference);
        self.between_layers.append(other.between_layers, is_next_recording);
        for (ours, theirs) in self.layers.iter_mut().zip(other.layers) {
            ours.times.append(theirs.times, is_next_recording);
        }
        self.kinds.absorb(other.kinds);
        self.backends.absorb(other.backends);
    }

    pub(super) fn into_network(self) -> Network {
        let mut name_counts = BTreeMap::<Name, usize>::new();
        self.layers
            .iter()
            .for_each(|layer| *name_counts.entry(layer.name.clone()).or_default() += 1);
        let finish = |(index, LayerTimes { name, backend, times, .. })| Layer {
            has_unique_name: name_counts[&name] == 1
                && name.as_deref().is_some_and(|n| n != UNNAMED),
            name,
            position: index + 1,
            backend,
            times,
            share: 0.0,
        };
        let mut layers: Vec<Layer> = self.layers.into_iter().enumerate().map(finish).collect();
        let all_ns = layers.iter().map(|layer| u128::from(layer.times.total_ns())).sum();
        layers.iter_mut().for_each(|layer| layer.share = share(layer.times.total_ns(), all_ns));
        Network {
            loads: self.loads,
            inference: Times::new(self.inference),
            between_layers: self.between_layers,
            kinds: self.kinds.finish(&layers, |layer| layer.kind().map(Arc::from)),
            backends: self.backends.finish(&layers, |layer| layer.backend.clone()),
            layers,
        }
    }

    fn layer_index(&mut self, place: usize, workload: &Workload) -> usize {
        let key = workload.layer_guid.map_or(LayerKey::Place(place), LayerKey::Guid);
        if self.layers.get(place).is_some_and(|layer| layer.key == key) {
            return place;
        }
        *self.index_of.entry(key).or_insert_with(|| {
            let (name, backend) = (workload.layer.clone(), workload.backend.clone());
            let kind_index = self.kinds.index(name.as_deref().map(|name| kind_of(name).into()));
            let backend_index = self.backends.index(backend.clone());
            let times = Times::default();
            self.layers.push(LayerTimes {
                key,
                name,
                backend,
                place,
                kind_index,
                backend_index,
                times,
            });
            self.layers.len() - 1
        })
    }
}

impl Groups {
    fn index(&mut self, name: Name) -> usize {
        *self.index_of.entry(name).or_insert_with(|| {
            self.sums.push(Default::default());
            self.sums.len() - 1
        })
    }

    fn add(&mut self, index: usize, inference: usize, nanoseconds: u64) {
        let (latest, sums) = &mut self.sums[index];
        match sums.last_mut() {
            Some(sum) if *latest == inference => *sum = sum.saturating_add(nanoseconds),
            _ => sums.push(nanoseconds),
        }
        *latest = inference;
    }

    fn absorb(&mut self, other: Self) {
        for (name, theirs) in other.index_of {
            let ours = self.index(name);
            self.sums[ours].1.extend(&other.sums[theirs].1);
        }
    }

    fn finish(mut self, layers: &[Layer], name_of: fn(&Layer) -> Name) -> Vec<Group> {
        let sums = self.index_of.into_iter().map(|(name, index)| {
            let per_inference = Times::new(core::mem::take(&mut self.sums[index].1));
            Group { name, per_inference, ..Group::default() }
        });
        let totals = layers.iter().map(|layer| {
            let total_ns = layer.times.total_ns();
            Group { name: name_of(layer), layers: 1, total_ns, ..Group::default() }
        });
        merge_groups(sums.chain(totals))
    }
}
