//! A loaded network, and the records that describe it and its inferences.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use super::Error;
use super::encoder::Encoder;
use crate::armnn::well_known::WellKnown;
use crate::armnn::wire::Guid;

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

    fn declare_workload(&self, workload: Guid, encoder: &mut Encoder) {
        encoder.typed_entity(workload, WellKnown::Workload);
        encoder.set_text(workload, WellKnown::BackendId, &self.backend);
        encoder.link(self.guid, workload, WellKnown::Child);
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
    pub(super) fn describe(&mut self, load: Option<Load>, encoder: &mut Encoder) {
        encoder.typed_entity(self.guid, WellKnown::Network);
        if let Some(load) = &load {
            encoder.event(self.guid, WellKnown::StartOfLife, load.thread_id, load.timestamp_ns);
            encoder.set_text(self.guid, WellKnown::ProcessId, &load.pid.to_string());
        }
        for (layer, workload) in &mut self.layers {
            encoder.entity(layer.guid);
            encoder.set_text(layer.guid, WellKnown::Name, &layer.name);
            encoder.set_type(layer.guid, WellKnown::Layer);
            encoder.link(self.guid, layer.guid, WellKnown::Child);
            for &input in &layer.inputs {
                encoder.link(input, layer.guid, WellKnown::Connection);
            }
            if !layer.is_boundary {
                if load.is_some() {
                    *workload = encoder.new_guid();
                }
                layer.declare_workload(*workload, encoder);
            }
        }
        encoder.end_packet();
    }

    pub(super) fn check_spans(&self, spans: &[(Guid, Range<u64>)]) -> Result<(), Error> {
        let unknown = spans.iter().find(|(layer, _)| !self.positions.contains_key(layer));
        unknown.map_or(Ok(()), |&(guid, _)| Err(Error::NotLoaded { guid }))
    }

    /// The spans must have passed [`check_spans`](Self::check_spans).
    pub(super) fn describe_inference(
        &self,
        thread_id: u32,
        time: Range<u64>,
        spans: &[(Guid, Range<u64>)],
        encoder: &mut Encoder,
    ) {
        let workloads: Vec<Guid> =
            spans.iter().map(|span| self.workload(span.0, encoder)).collect();
        let inference = encoder.new_guid();
        encoder.typed_entity(inference, WellKnown::Inference);
        encoder.link(self.guid, inference, WellKnown::ExecutionOf);
        encoder.event(inference, WellKnown::StartOfLife, thread_id, time.start);
        for (workload, (_, time)) in workloads.into_iter().zip(spans) {
            let execution = encoder.new_guid();
            encoder.typed_entity(execution, WellKnown::WorkloadExecution);
            encoder.link(inference, execution, WellKnown::Child);
            encoder.link(workload, execution, WellKnown::ExecutionOf);
            encoder.event(execution, WellKnown::StartOfLife, thread_id, time.start);
            encoder.event(execution, WellKnown::EndOfLife, thread_id, time.end);
        }
        encoder.event(inference, WellKnown::EndOfLife, thread_id, time.end);
    }

    fn workload(&self, layer: Guid, encoder: &mut Encoder) -> Guid {
        let (layer, workload) = &self.layers[self.positions[&layer]];
        if !layer.is_boundary {
            return *workload;
        }
        let workload = encoder.new_guid();
        layer.declare_workload(workload, encoder);
        encoder.end_packet();
        workload
    }
}
