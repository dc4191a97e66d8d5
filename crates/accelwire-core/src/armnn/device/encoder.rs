//! Encodes timeline records in the order that Arm NN's `TimelineUtilityMethods` uses, and cuts them
//! into packets.

use alloc::vec::Vec;

use super::Error;
use crate::armnn::well_known::WellKnown;
use crate::armnn::wire::{
    self, ByteOrder, Guid, Header, Kind, Packet, Record, Relation, Relationship, ThreadIdSize,
};

/// The records of one operation. After an error, none of them is sent.
#[derive(Debug)]
pub(super) struct Encoder {
    order: ByteOrder,
    max_packet_size: usize,
    next_guid: u64,
    body: Vec<u8>,
    packets: Vec<u8>,
    error: Option<Error>,
}

impl Encoder {
    pub(super) fn new(order: ByteOrder, max_packet_size: usize) -> Self {
        let (body, packets) = (Vec::new(), Vec::new());
        Self { order, max_packet_size, next_guid: 0, body, packets, error: None }
    }

    pub(super) fn new_guid(&mut self) -> Guid {
        self.next_guid += 1;
        Guid(self.next_guid - 1)
    }

    /// Ends the operation, and gives its packets.
    pub(super) fn finish(&mut self) -> Result<Vec<u8>, Error> {
        self.end_packet();
        let packets = core::mem::take(&mut self.packets);
        self.error.take().map_or(Ok(packets), Err)
    }

    pub(super) fn end_packet(&mut self) {
        self.cut(self.body.len());
    }

    pub(super) fn record(&mut self, record: Record<'_>) {
        let start = self.body.len();
        let encoded = record.encode(self.order, ThreadIdSize::Four, &mut self.body);
        self.note(encoded);
        let size = Header::SIZE + self.body.len() - start;
        if size > self.max_packet_size {
            self.error.get_or_insert(Error::PacketTooLarge { size });
        } else if size + start > self.max_packet_size {
            self.cut(start);
        }
    }

    /// The well-known labels and the two event classes.
    pub(super) fn well_known_labels(&mut self) {
        for (known, text) in WellKnown::ALL {
            let name = self.label(text);
            if let WellKnown::StartOfLife | WellKnown::EndOfLife = known {
                self.record(Record::EventClass { guid: event_class(known), name });
            }
        }
        self.end_packet();
    }

    pub(super) fn entity(&mut self, guid: Guid) {
        self.record(Record::Entity { guid });
    }

    /// Declares `guid` and says what it is.
    pub(super) fn typed_entity(&mut self, guid: Guid, kind: WellKnown) {
        self.entity(guid);
        self.set_type(guid, kind);
    }

    pub(super) fn set_type(&mut self, entity: Guid, kind: WellKnown) {
        self.relate(Relation::LABEL, entity, label_of(kind), label_of(WellKnown::Type));
    }

    pub(super) fn set_text(&mut self, entity: Guid, attribute: WellKnown, text: &str) {
        let label = self.label(text);
        self.relate(Relation::LABEL, entity, label, label_of(attribute));
    }

    pub(super) fn link(&mut self, head: Guid, tail: Guid, attribute: WellKnown) {
        self.relate(Relation::RETENTION, head, tail, label_of(attribute));
    }

    /// Marks the start or end of an entity's life.
    pub(super) fn event(
        &mut self,
        entity: Guid,
        class: WellKnown,
        thread_id: u32,
        timestamp_ns: u64,
    ) {
        let guid = self.new_guid();
        self.record(Record::Event { guid, timestamp_ns, thread_id: thread_id.into() });
        self.relate(Relation::EXECUTION, entity, guid, event_class(class));
    }

    fn label(&mut self, text: &str) -> Guid {
        let guid = Guid::of_text(text);
        self.record(Record::Label { guid, text: text.as_bytes() });
        guid
    }

    fn relate(&mut self, relation: Relation, head: Guid, tail: Guid, attribute: Guid) {
        let guid = self.new_guid();
        self.record(Record::Relationship(Relationship { relation, guid, head, tail, attribute }));
    }

    /// Makes a packet of the first `length` bytes of the records.
    fn cut(&mut self, length: usize) {
        if length > 0 {
            let packet = Packet { kind: Kind::TIMELINE, body: &self.body[..length] };
            let encoded = packet.encode(self.order, &mut self.packets);
            self.note(encoded);
            self.body.drain(..length);
        }
    }

    fn note(&mut self, encoded: Result<(), wire::Error>) {
        if let Err(error) = encoded {
            self.error.get_or_insert(Error::Encode { error });
        }
    }
}

fn label_of(known: WellKnown) -> Guid {
    Guid::of_text(known.text())
}

fn event_class(known: WellKnown) -> Guid {
    let start = known == WellKnown::StartOfLife;
    Guid::of_text(if start { "ARMNN_PROFILING_SOL" } else { "ARMNN_PROFILING_EOL" })
}
