//! The labels that give a timeline its meaning, as in Arm NN's `LabelsAndEventClasses`.

/// A well-known label. Its GUID differs between builds of Arm NN, and its text does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WellKnown {
    Name,
    Type,
    Index,
    BackendId,
    Child,
    ExecutionOf,
    ProcessId,
    Layer,
    Workload,
    Network,
    Connection,
    Inference,
    WorkloadExecution,
    StartOfLife,
    EndOfLife,
}

impl WellKnown {
    /// In the order in which Arm NN declares them, which is also the order of the variants.
    pub(super) const ALL: [(WellKnown, &str); 15] = [
        (WellKnown::Name, "name"),
        (WellKnown::Type, "type"),
        (WellKnown::Index, "index"),
        (WellKnown::BackendId, "backendId"),
        (WellKnown::Child, "child"),
        (WellKnown::ExecutionOf, "execution_of"),
        (WellKnown::ProcessId, "processId"),
        (WellKnown::Layer, "layer"),
        (WellKnown::Workload, "workload"),
        (WellKnown::Network, "network"),
        (WellKnown::Connection, "connection"),
        (WellKnown::Inference, "inference"),
        (WellKnown::WorkloadExecution, "workload_execution"),
        (WellKnown::StartOfLife, "start_of_life"),
        (WellKnown::EndOfLife, "end_of_life"),
    ];

    pub(super) fn parse(text: &[u8]) -> Option<WellKnown> {
        Self::ALL.iter().find(|(_, known)| known.as_bytes() == text).map(|&(label, _)| label)
    }

    pub(super) fn text(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}
