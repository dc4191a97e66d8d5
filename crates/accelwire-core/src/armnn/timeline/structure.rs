//! Works out which layer each workload belongs to, and so its name. A workload is the code that a
//! backend runs for a layer; a network's *description* is the records that list both.
//!
//! At load, Arm NN links each layer to its own workload. When the timeline comes on later, it
//! links every layer to all of the network's workloads. Both lists are in execution order, so
//! there the k-th layer with links owns the k-th workload.

use alloc::sync::Arc;

use super::Config;
use super::lru::LruMap;
use crate::armnn::wire::Guid;

#[derive(Debug)]
pub(super) struct Structure {
    descriptions: LruMap<Description>,
    descriptions_begun: u64,
    layers: LruMap<Layer>,
    described: LruMap<Workload>,
    /// Workloads that no description lists: each input and output of each inference has its own.
    /// They are kept apart, so that those of a busy network cannot push out an idle network.
    loose: LruMap<Workload>,
}

/// How far the latest description of a network has come.
#[derive(Debug, Default)]
struct Description {
    number: u64,
    layer: Option<Guid>,
    layer_has_links: bool,
    /// The layer has claimed a workload that an earlier layer listed.
    layer_shares: bool,
    linking_layers: u64,
    workloads: u64,
}

#[derive(Debug, Default)]
struct Layer {
    name: Option<Arc<str>>,
    network: Option<Guid>,
}

#[derive(Debug, Default)]
struct Workload {
    layer: Option<Guid>,
    backend: Option<Arc<str>>,
    /// A late description states the linking layer's backend before each link. It is this
    /// workload's only if that layer turns out to own it.
    backend_of_next_link: Option<Arc<str>>,
    /// The description that listed it last, and its place there.
    listed: Option<(u64, u64)>,
}

/// What is known about a workload.
#[derive(Default)]
pub(super) struct Owner {
    pub(super) layer: Option<Arc<str>>,
    pub(super) layer_guid: Option<Guid>,
    pub(super) backend: Option<Arc<str>>,
}

impl Structure {
    pub(super) fn new(config: &Config, hash_key: u64) -> Self {
        Self {
            descriptions: LruMap::new(config.max_described, hash_key),
            descriptions_begun: 0,
            layers: LruMap::new(config.max_described, hash_key),
            described: LruMap::new(config.max_described, hash_key),
            loose: LruMap::new(config.max_loose_workloads, hash_key),
        }
    }

    pub(super) fn forgotten(&self) -> u64 {
        self.descriptions.forgotten + self.layers.forgotten + self.described.forgotten
    }

    pub(super) fn declare_network(&mut self, network: Guid) {
        self.descriptions_begun += 1;
        let description = Description { number: self.descriptions_begun, ..Default::default() };
        self.descriptions.insert(network, description);
    }

    /// A network that runs has been described, so later links are for its inputs and outputs.
    pub(super) fn network_ran(&mut self, network: Guid) {
        if let Some(description) = self.descriptions.get(network) {
            description.layer = None;
        }
    }

    pub(super) fn declare_layer(&mut self, layer: Guid, name: Option<Arc<str>>) {
        match self.layers.get(layer) {
            Some(known) => known.name = name.or(known.name.take()),
            None => self.layers.insert(layer, Layer { name, network: None }),
        }
    }

    pub(super) fn declare_workload(&mut self, workload: Guid, backend: Option<Arc<str>>) {
        match self.workload(workload) {
            Some(known) => known.backend_of_next_link = backend,
            None => {
                let new = Workload { backend_of_next_link: backend, ..Workload::default() };
                self.loose.insert(workload, new);
            }
        }
    }

    /// Takes a `child` link, and says whether its tail was a known layer or workload.
    pub(super) fn link(&mut self, head: Guid, tail: Guid) -> bool {
        let Some(layer) = self.layers.get(tail) else { return self.link_workload(head, tail) };
        layer.network = Some(head);
        if let Some(description) = self.descriptions.get(head) {
            description.layer = Some(tail);
            (description.layer_has_links, description.layer_shares) = (false, false);
        }
        true
    }

    pub(super) fn owner(&mut self, workload: Guid) -> Owner {
        let Some(workload) = self.workload(workload) else { return Owner::default() };
        let backend = workload.backend.as_ref().or(workload.backend_of_next_link.as_ref()).cloned();
        let layer = workload.layer.and_then(|guid| Some((guid, self.layers.get(guid)?)));
        let (layer_guid, name) = layer.map(|(guid, layer)| (guid, layer.name.clone())).unzip();
        Owner { layer: name.flatten(), layer_guid, backend }
    }

    fn link_workload(&mut self, layer: Guid, guid: Guid) -> bool {
        let network = self.layers.get(layer).and_then(|layer| layer.network);
        let description = network.and_then(|network| self.descriptions.get(network));
        let description = description.filter(|description| description.layer == Some(layer));
        if description.is_some()
            && let Some(workload) = self.loose.remove(guid)
        {
            self.described.insert(guid, workload);
        }
        let Some(workload) = self.described.get(guid).or_else(|| self.loose.get(guid)) else {
            return false;
        };
        let owns = match description {
            Some(description) => description.link(workload),
            None => workload.listed.is_none(),
        };
        let backend = workload.backend_of_next_link.take();
        // The first owner stays, because links made at load are right.
        if owns && workload.layer.is_none() {
            (workload.layer, workload.backend) = (Some(layer), backend);
        }
        true
    }

    fn workload(&mut self, guid: Guid) -> Option<&mut Workload> {
        self.described.get(guid).or_else(|| self.loose.get(guid))
    }
}

impl Description {
    /// Counts a link from the current layer, and says whether that layer owns `workload`.
    fn link(&mut self, workload: &mut Workload) -> bool {
        let is_first_link = !core::mem::replace(&mut self.layer_has_links, true);
        self.linking_layers += u64::from(is_first_link);
        match workload.listed {
            Some((number, place)) if number == self.number => {
                self.layer_shares = true;
                place == self.linking_layers
            }
            _ => {
                self.workloads += 1;
                workload.listed = Some((self.number, self.workloads));
                // The first layer lists everyone's workloads. What a later one adds is its own.
                is_first_link || (self.linking_layers > 1 && !self.layer_shares)
            }
        }
    }
}
