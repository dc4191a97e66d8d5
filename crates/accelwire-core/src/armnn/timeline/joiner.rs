//! Rebuilds inferences from a flat stream of records. Arm NN sends a timestamp as an event, then a
//! relationship that ties it to a workload's execution, and others that tie that to its inference.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use super::gaps::Gaps;
use super::lru::LruMap;
use super::structure::{Owner, Structure};
use super::{Config, Inference, Loss, Stats, Workload};
use crate::armnn::well_known::WellKnown;
use crate::armnn::wire::{Guid, Record, Relation, Relationship};
use crate::support::{KeyedMap, keyed_map};

/// Each unload leaks one of Arm NN's 15 send buffers, and an inference needs a few at once.
const LOADS_THAT_STARVE: u64 = 12;

/// The timeline of one device.
#[derive(Debug)]
#[doc(alias = "TimelineModel")]
pub struct Timeline {
    config: Config,
    /// Well-known labels and event classes, which are never forgotten.
    meanings: KeyedMap<Guid, WellKnown>,
    labels: LruMap<Arc<str>>,
    /// A running application's records can overtake the well-known labels. They wait here.
    early: Option<Vec<Record<'static>>>,
    structure: Structure,
    events: LruMap<EventTime>,
    executions: LruMap<Span>,
    /// By GUID, which is by age.
    inferences: BTreeMap<Guid, (Span, Vec<Guid>)>,
    finished: Vec<Inference>,
    gaps: Gaps,
    /// The last record was this entity. The next tells whether a jump before it was a loss.
    untyped_entity: Option<Guid>,
    /// No inference has begun since the last network was described.
    ends_with_load: bool,
    stats: Stats,
}

#[derive(Clone, Copy, Debug)]
struct EventTime {
    timestamp_ns: u64,
    thread_id: u64,
}

/// An inference of a network, or an execution of a workload.
#[derive(Debug, Default)]
struct Span {
    of: Option<Guid>,
    start: Option<EventTime>,
    end_ns: Option<u64>,
}

impl Span {
    fn times(&self) -> Option<(EventTime, Option<u64>)> {
        let start = self.start?;
        Some((start, self.end_ns.and_then(|end| end.checked_sub(start.timestamp_ns))))
    }
}

impl Timeline {
    /// The device chooses the keys of the tables, so `hash_key` should be random.
    pub fn new(hash_key: u64, config: Config) -> Self {
        Self {
            meanings: keyed_map(hash_key),
            labels: LruMap::new(config.max_described, hash_key),
            early: Some(Vec::new()),
            structure: Structure::new(&config, hash_key),
            events: LruMap::new(config.max_open_records, hash_key),
            executions: LruMap::new(config.max_open_records, hash_key),
            inferences: BTreeMap::new(),
            finished: Vec::new(),
            gaps: Gaps::new(),
            untyped_entity: None,
            ends_with_load: false,
            stats: Stats::default(),
            config,
        }
    }

    /// Takes the next records, and gives the inferences that they end.
    #[must_use = "the inferences are given once"]
    pub fn push<'a, I>(&mut self, records: I) -> impl Iterator<Item = Inference> + use<'_, I>
    where
        I: IntoIterator<Item = Record<'a>>,
    {
        for record in records {
            self.stats.records += 1;
            match record {
                Record::Label { guid, text } => self.declare_label(guid, text),
                Record::EventClass { guid, name } => self.declare_class(guid, name),
                Record::Entity { guid } => self.hold_or_join(Record::Entity { guid }),
                Record::Relationship(link) => self.hold_or_join(Record::Relationship(link)),
                Record::Event { guid, timestamp_ns, thread_id } => {
                    self.hold_or_join(Record::Event { guid, timestamp_ns, thread_id });
                }
            }
        }
        self.finished.drain(..)
    }

    /// At the end of the stream, gives the inferences that never ended.
    #[must_use = "the inferences are given once"]
    pub fn finish(&mut self) -> impl Iterator<Item = Inference> {
        self.release_early();
        while let Some(&oldest) = self.inferences.keys().next() {
            self.end_inference(oldest);
        }
        self.stats.dropped_incomplete += self.executions.clear() as u64;
        self.finished.drain(..)
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        let forgotten = self.labels.forgotten + self.events.forgotten + self.executions.forgotten;
        let dropped_over_limit =
            self.stats.dropped_over_limit + forgotten + self.structure.forgotten();
        Stats { missing_guids: self.gaps.missing, dropped_over_limit, ..self.stats }
    }

    /// Whether records are missing, and why. Ask at the end, since a slower thread fills gaps.
    pub fn loss(&self) -> Option<Loss> {
        self.gaps.loss(self.stats.networks)
    }

    /// For an application that has failed: whether its stream looks as it does when Arm NN runs out
    /// of send buffers. It then breaks off in a load or an inference, or after many loads. Ask
    /// after [`finish`](Self::finish).
    pub fn may_have_run_out_of_buffers(&self) -> bool {
        self.ends_with_load
            || self.stats.unfinished > 0
            || self.stats.networks >= LOADS_THAT_STARVE
            || self.loss() == Some(Loss::NoSendBuffers)
    }

    fn declare_label(&mut self, guid: Guid, text: &[u8]) {
        if text.len() > self.config.max_label_bytes {
            self.stats.dropped_over_limit += 1;
            return;
        }
        if let Some(meaning) = WellKnown::parse(text) {
            self.declare_meaning(guid, meaning);
        }
        if self.labels.get(guid).is_none_or(|known| known.as_bytes() != text) {
            self.labels.insert(guid, String::from_utf8_lossy(text).into());
        }
    }

    fn declare_class(&mut self, guid: Guid, name: Guid) {
        let Some(&meaning) = self.meanings.get(&name) else { return };
        self.declare_meaning(guid, meaning);
        // This is the last of what a device declares when its timeline comes on.
        if meaning == WellKnown::EndOfLife {
            self.release_early();
            self.gaps.expect_jump();
        }
    }

    fn declare_meaning(&mut self, guid: Guid, meaning: WellKnown) {
        if self.meanings.len() < self.config.max_described.max(2 * WellKnown::ALL.len()) {
            self.meanings.insert(guid, meaning);
        } else {
            self.stats.dropped_over_limit += 1;
        }
    }

    fn hold_or_join(&mut self, record: Record<'static>) {
        match &mut self.early {
            Some(early) if early.len() < self.config.max_open_records => early.push(record),
            _ => {
                self.release_early();
                self.join(record);
            }
        }
    }

    fn release_early(&mut self) {
        self.early.take().into_iter().flatten().for_each(|record| self.join(record));
    }

    fn join(&mut self, record: Record<'_>) {
        let entity = mem::take(&mut self.untyped_entity);
        // The attribute and value of the label that follows an entity say what that entity is.
        let label = match record {
            Record::Relationship(link) if link.relation == Relation::LABEL => {
                (self.meaning(link.attribute), self.meaning(link.tail))
            }
            _ => (None, None),
        };
        let types_network = label == (Some(WellKnown::Type), Some(WellKnown::Network));
        if let Some(guid) = entity.filter(|_| types_network || label.0 == Some(WellKnown::Name)) {
            self.gaps.excuse_gap_around(guid);
        }
        let own_guid = match record {
            Record::Entity { guid } => {
                self.untyped_entity = Some(guid);
                None
            }
            Record::Event { guid, timestamp_ns, thread_id } => {
                self.events.insert(guid, EventTime { timestamp_ns, thread_id });
                Some(guid)
            }
            Record::Relationship(link) => {
                self.stats.dropped_incomplete += u64::from(self.relate(link).is_none());
                Some(link.guid)
            }
            Record::Label { .. } | Record::EventClass { .. } => None,
        };
        for guid in entity.into_iter().chain(own_guid) {
            if types_network {
                self.gaps.expect_jump();
            }
            self.gaps.note(guid);
        }
        if let (Some(guid), (Some(WellKnown::Type), Some(WellKnown::Inference))) = (entity, label) {
            self.gaps.note_inference(guid);
        }
    }

    /// `None` if the relationship is of a kind that matters, and refers to something unknown.
    fn relate(&mut self, link: Relationship) -> Option<()> {
        let Relationship { relation, head, tail, attribute, .. } = link;
        match (relation, self.meaning(attribute)) {
            (Relation::LABEL, Some(WellKnown::Type)) => self.declare(head, self.meaning(tail)),
            (Relation::LABEL, Some(WellKnown::Name)) => {
                self.structure.declare_layer(head, Some(self.labels.get(tail)?.clone()));
            }
            (Relation::LABEL, Some(WellKnown::BackendId)) => {
                self.structure.declare_workload(head, Some(self.labels.get(tail)?.clone()));
            }
            (Relation::RETENTION, Some(WellKnown::Child)) => match self.inferences.get_mut(&head) {
                Some((_, children)) if children.len() < self.config.max_open_records => {
                    children.push(tail);
                }
                Some(_) => self.stats.dropped_over_limit += 1,
                None => self.structure.link(head, tail).then_some(())?,
            },
            (Relation::RETENTION, Some(WellKnown::ExecutionOf)) => {
                self.span(tail)?.of = Some(head);
                self.structure.network_ran(head);
            }
            (Relation::EXECUTION, class) => {
                let time = self.events.remove(tail)?;
                // A network's life has events too, and no span.
                match (class, self.span(head)) {
                    (Some(WellKnown::StartOfLife), Some(span)) => span.start = Some(time),
                    (Some(WellKnown::EndOfLife), Some(span)) => {
                        span.end_ns = Some(time.timestamp_ns);
                        self.end_inference(head);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Some(())
    }

    fn declare(&mut self, entity: Guid, kind: Option<WellKnown>) {
        match kind {
            Some(WellKnown::Network) => {
                (self.stats.networks, self.ends_with_load) = (self.stats.networks + 1, true);
                self.structure.declare_network(entity);
            }
            Some(WellKnown::Layer) => self.structure.declare_layer(entity, None),
            Some(WellKnown::Workload) => self.structure.declare_workload(entity, None),
            Some(WellKnown::WorkloadExecution) if self.executions.get(entity).is_none() => {
                self.executions.insert(entity, Span::default());
            }
            Some(WellKnown::Inference) if !self.inferences.contains_key(&entity) => {
                if self.inferences.len() >= self.config.max_open_inferences
                    && let Some(&oldest) = self.inferences.keys().next()
                {
                    self.end_inference(oldest);
                }
                self.inferences.insert(entity, Default::default());
                self.ends_with_load = false;
            }
            _ => {}
        }
    }

    /// Ends the inference `guid`, if there is one.
    fn end_inference(&mut self, guid: Guid) {
        let Some((span, children)) = self.inferences.remove(&guid) else { return };
        let mut workloads = Vec::with_capacity(children.len());
        for child in &children {
            workloads.extend(self.take_workload(*child));
        }
        workloads.sort_by_key(|workload| workload.start_ns);
        self.stats.dropped_incomplete += (children.len() - workloads.len()) as u64;
        let Some((EventTime { timestamp_ns: start_ns, thread_id }, duration_ns)) = span.times()
        else {
            self.stats.dropped_incomplete += 1;
            return;
        };
        self.stats.inferences += 1;
        self.stats.unfinished += u64::from(duration_ns.is_none());
        self.stats.undescribed_workloads +=
            workloads.iter().filter(|workload| workload.layer.is_none()).count() as u64;
        let network = span.of;
        self.finished.push(Inference {
            guid,
            network,
            thread_id,
            start_ns,
            duration_ns,
            workloads,
        });
    }

    fn take_workload(&mut self, execution: Guid) -> Option<Workload> {
        let span = self.executions.remove(execution)?;
        let (EventTime { timestamp_ns: start_ns, .. }, duration_ns) = span.times()?;
        let Owner { layer, layer_guid, backend } =
            span.of.map(|workload| self.structure.owner(workload)).unwrap_or_default();
        Some(Workload { layer, layer_guid, backend, start_ns, duration_ns })
    }

    fn span(&mut self, guid: Guid) -> Option<&mut Span> {
        self.executions.get(guid).or_else(|| Some(&mut self.inferences.get_mut(&guid)?.0))
    }

    fn meaning(&self, guid: Guid) -> Option<WellKnown> {
        self.meanings.get(&guid).copied()
    }
}
