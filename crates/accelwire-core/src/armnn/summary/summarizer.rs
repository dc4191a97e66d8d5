//! Sorts inferences by the load that they belong to, and at the end joins the loads of a network.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::load::{LoadTimes, Signature};
use super::{Config, Load, Summary};
use crate::armnn::timeline::Inference;
use crate::armnn::wire::Guid;

/// Makes a [`Summary`]. It keeps every duration, so its memory grows with the run: by 8 bytes for
/// each execution of a layer, or 16 if each layer is of its own kind.
#[derive(Debug, Default)]
pub struct Summarizer {
    config: Config,
    recording: usize,
    /// The networks of the current recording.
    current: BTreeMap<Option<Guid>, Progress>,
    loads: Vec<LoadTimes>,
    counts: Summary,
}

#[derive(Debug, Default)]
struct Progress {
    skipped: u64,
    /// Its place in `loads`, once it is warm.
    index: Option<usize>,
}

impl Summarizer {
    /// An empty one.
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Takes the next inference.
    pub fn add(&mut self, inference: &Inference) {
        let progress = self.current.entry(inference.network).or_default();
        if progress.skipped < self.config.skip {
            progress.skipped += 1;
            self.counts.warm_up += 1;
            return;
        }
        let index = *progress.index.get_or_insert_with(|| {
            let load = Load { recording: self.recording, guid: inference.network };
            self.loads.push(LoadTimes::new(load));
            self.loads.len() - 1
        });
        self.loads[index].add(inference);
        self.counts.inferences += 1;
        self.counts.unfinished += u64::from(inference.duration_ns.is_none());
    }

    /// Says that the next inferences come from another connection, where GUIDs start again.
    pub fn next_recording(&mut self) {
        self.recording += 1;
        self.current.clear();
    }

    /// The totals of all that was added.
    pub fn finish(self) -> Summary {
        let mut networks = Vec::<LoadTimes>::new();
        let mut index_of = BTreeMap::<Signature, usize>::new();
        for mut load in self.loads {
            let Some(signature) = load.seal() else {
                networks.push(load);
                continue;
            };
            let is_same = |known: &Signature| {
                *known == signature
                    || !load.has_finished_inference() && known.starts_with(&signature)
            };
            match index_of.range::<Signature, _>(&signature..).next() {
                Some((known, &index)) if is_same(known) => networks[index].absorb(load),
                _ => {
                    index_of.insert(signature, networks.len());
                    networks.push(load);
                }
            }
        }
        let networks = networks.into_iter().map(LoadTimes::into_network).collect();
        Summary { networks, ..self.counts }
    }
}
