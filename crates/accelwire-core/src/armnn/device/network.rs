//! A loaded network, and the records that describe it and its inferences.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use super::Error;
use super::script::Script;
use crate::armnn::wire::Guid;
use crate::armnn::word::Word;

/// One named step of a network.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layer {
    /// From [`Device::new_guid`](super::Device::new_guid).
    pub guid: Guid,
    /// What a profiler shows.
    pub name: String,
    /// What runs it, such as `CpuRef`.
    pub backend: String,
    /// The layers that feed it.
    pub inputs: Vec<Guid>,
    /// Whether it copies data into or out of the network. Arm NN reports such a layer as a new
    /// workload in each inference.
    pub is_boundary: bool,
}

impl Layer {
    /// A layer that computes, with no inputs yet.
    pub fn new(guid: Guid, name: &str, backend: &str) -> Self {
        let (name, backend) = (name.into(), backend.into());
        Self { guid, name, backend, inputs: Vec::new(), is_boundary: false }
    }

    fn declare_workload(&self, workload: Guid, script: &mut Script) {
        script.typed_entity(workload, Word::Workload);
        script.set_text(workload, Word::BackendId, &self.backend);
        script.link(self.guid, workload, Word::Child);
    }
}

/// When and by whom a network was loaded.
pub(super) struct Load {
    pub(super) pid: u32,
    pub(super) thread_id: u32,
    pub(super) timestamp_ns: u64,
}

#[derive(Debug)]
pub(super) struct Network {
    guid: Guid,
    /// In execution order, each with its workload once that is declared.
    layers: Vec<(Layer, Guid)>,
    positions: BTreeMap<Guid, usize>,
}

impl Network {
    pub(super) fn new(guid: Guid, layers: Vec<Layer>) -> Self {
        let positions = layers.iter().map(|layer| layer.guid).zip(0..).collect();
        Self { guid, layers: layers.into_iter().map(|layer| (layer, guid)).collect(), positions }
    }

    /// Describes the network as it loads, or again, without `load`, when the timeline comes on.
    pub(super) fn describe(&mut self, load: Option<Load>, script: &mut Script) {
        script.typed_entity(self.guid, Word::Network);
        if let Some(load) = &load {
            script.event(self.guid, Word::StartOfLife, load.thread_id, load.timestamp_ns);
            script.set_text(self.guid, Word::ProcessId, &load.pid.to_string());
        }
        for (layer, workload) in &mut self.layers {
            script.entity(layer.guid);
            script.set_text(layer.guid, Word::Name, &layer.name);
            script.set_type(layer.guid, Word::Layer);
            script.link(self.guid, layer.guid, Word::Child);
            for &input in &layer.inputs {
                script.link(input, layer.guid, Word::Connection);
            }
            if !layer.is_boundary {
                if load.is_some() {
                    *workload = script.new_guid();
                }
                layer.declare_workload(*workload, script);
            }
        }
        script.end_packet();
    }

    pub(super) fn check_spans(&self, spans: &[(Guid, Range<u64>)]) -> Result<(), Error> {
        let stranger = spans.iter().find(|(layer, _)| !self.positions.contains_key(layer));
        stranger.map_or(Ok(()), |&(guid, _)| Err(Error::NotLoaded { guid }))
    }

    /// The spans must have passed [`check_spans`](Self::check_spans).
    pub(super) fn describe_inference(
        &self,
        thread_id: u32,
        time: Range<u64>,
        spans: &[(Guid, Range<u64>)],
        script: &mut Script,
    ) {
        let workloads: Vec<Guid> = spans.iter().map(|span| self.workload(span.0, script)).collect();
        let inference = script.new_guid();
        script.typed_entity(inference, Word::Inference);
        script.link(self.guid, inference, Word::ExecutionOf);
        script.event(inference, Word::StartOfLife, thread_id, time.start);
        for (workload, (_, time)) in workloads.into_iter().zip(spans) {
            let execution = script.new_guid();
            script.typed_entity(execution, Word::WorkloadExecution);
            script.link(inference, execution, Word::Child);
            script.link(workload, execution, Word::ExecutionOf);
            script.event(execution, Word::StartOfLife, thread_id, time.start);
            script.event(execution, Word::EndOfLife, thread_id, time.end);
        }
        script.event(inference, Word::EndOfLife, thread_id, time.end);
    }

    fn workload(&self, layer: Guid, script: &mut Script) -> Guid {
        let (layer, workload) = &self.layers[self.positions[&layer]];
        if !layer.is_boundary {
            return *workload;
        }
        let workload = script.new_guid();
        layer.declare_workload(workload, script);
        script.end_packet();
        workload
    }
}
