//! The labels that give a timeline its meaning.

/// A well-known label. Its GUID differs between builds of Arm NN, and its text does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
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

impl Word {
    /// In the order in which Arm NN declares them, which is also the order of the variants.
    pub(super) const ALL: [(Word, &str); 15] = [
        (Word::Name, "name"),
        (Word::Type, "type"),
        (Word::Index, "index"),
        (Word::BackendId, "backendId"),
        (Word::Child, "child"),
        (Word::ExecutionOf, "execution_of"),
        (Word::ProcessId, "processId"),
        (Word::Layer, "layer"),
        (Word::Workload, "workload"),
        (Word::Network, "network"),
        (Word::Connection, "connection"),
        (Word::Inference, "inference"),
        (Word::WorkloadExecution, "workload_execution"),
        (Word::StartOfLife, "start_of_life"),
        (Word::EndOfLife, "end_of_life"),
    ];

    pub(super) fn parse(text: &[u8]) -> Option<Word> {
        Self::ALL.iter().find(|(_, known)| known.as_bytes() == text).map(|&(word, _)| word)
    }

    pub(super) fn text(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}
