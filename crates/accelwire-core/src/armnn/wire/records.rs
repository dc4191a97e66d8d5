//! Timeline records: the body of a timeline packet.

use alloc::vec::Vec;

use byteorder::{ByteOrder as _, LE};

use super::cursor::{Fields, Writer};
use super::{ByteOrder, Error};
use crate::support::Reader;

const LABEL: u32 = 0;
const ENTITY: u32 = 1;
const EVENT_CLASS: u32 = 2;
const RELATIONSHIP: u32 = 3;
const EVENT: u32 = 4;

/// Names a label, entity, event or relationship within one process. Zero is a real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "ProfilingGuid")]
pub struct Guid(pub u64);

impl Guid {
    const STATIC: u64 = 1 << 63;

    /// The GUID that Arm NN gives a label when built with 64-bit libstdc++, whose string hash is
    /// MurmurHash64A. Other builds differ, so use this to write labels and never to recognise them.
    pub fn of_text(text: &str) -> Guid {
        const SEED: u64 = 0xc70f_6907;
        let scale = |value: u64| value.wrapping_mul(0xc6a4_a793_5bd1_e995);
        let mix = |value: u64| value ^ value >> 47;
        let (words, tail) = text.as_bytes().as_chunks::<8>();
        let mut hash = SEED ^ scale(text.len() as u64);
        for word in words {
            hash = scale(hash ^ scale(mix(scale(LE::read_u64(word)))));
        }
        if !tail.is_empty() {
            hash = scale(hash ^ LE::read_uint(tail, tail.len()));
        }
        Guid(mix(scale(mix(hash))) | Self::STATIC)
    }

    /// Whether it is the hash of a text. The others come from a counter.
    #[inline]
    pub fn is_static(self) -> bool {
        self.0 & Self::STATIC != 0
    }
}

/// Bytes in an event's thread id, as the timeline directory announces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum ThreadIdSize {
    /// What Arm NN sends, and what to assume until told otherwise.
    #[default]
    Four = 4,
    /// Also accepted by Arm's decoder.
    Eight = 8,
}

/// The kind of a [`Relationship`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "ProfilingRelationshipType")]
pub struct Relation(pub u32);

impl Relation {
    /// The head owns or precedes the tail.
    pub const RETENTION: Self = Self(0);
    /// The tail is an event in the head's life, and the attribute is its class.
    pub const EXECUTION: Self = Self(1);
    /// Data passes from head to tail.
    pub const DATA: Self = Self(2);
    /// The tail is a label that describes the head.
    pub const LABEL: Self = Self(3);
}

/// An edge of the timeline's graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Relationship {
    /// Its kind.
    pub relation: Relation,
    /// Its own GUID.
    pub guid: Guid,
    /// Where it starts.
    pub head: Guid,
    /// Where it ends.
    pub tail: Guid,
    /// The label or event class that says what it means.
    pub attribute: Guid,
}

/// One statement of the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Record<'a> {
    /// Gives a text a GUID.
    Label {
        /// The GUID.
        guid: Guid,
        /// The text, without its NUL. Arm NN sends ASCII.
        text: &'a [u8],
    },
    /// Announces a network, layer, workload, inference or execution.
    Entity {
        /// Its GUID.
        guid: Guid,
    },
    /// Announces a kind of event.
    EventClass {
        /// Its GUID.
        guid: Guid,
        /// The label that names it.
        name: Guid,
    },
    /// Joins two things.
    Relationship(Relationship),
    /// A moment on a thread. A relationship says what happened then.
    Event {
        /// Its GUID.
        guid: Guid,
        /// When, on the device's monotonic clock.
        timestamp_ns: u64,
        /// The kernel's id of the thread.
        thread_id: u64,
    },
}

impl Record<'_> {
    /// Appends the record to `out`, or nothing on an error.
    pub fn encode(
        &self,
        order: ByteOrder,
        thread_id_size: ThreadIdSize,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        Writer::whole(out, order, |writer| {
            match *self {
                Record::Label { guid, text } => {
                    writer.u32(LABEL);
                    writer.u64(guid.0);
                    writer.counted_text(text)?;
                }
                Record::Entity { guid } => {
                    writer.u32(ENTITY);
                    writer.u64(guid.0);
                }
                Record::EventClass { guid, name } => {
                    writer.u32(EVENT_CLASS);
                    writer.u64(guid.0);
                    writer.u64(name.0);
                }
                Record::Relationship(Relationship { relation, guid, head, tail, attribute }) => {
                    writer.u32(RELATIONSHIP);
                    writer.u32(relation.0);
                    [guid, head, tail, attribute].iter().for_each(|guid| writer.u64(guid.0));
                }
                Record::Event { guid, timestamp_ns, thread_id } => {
                    writer.u32(EVENT);
                    writer.u64(timestamp_ns);
                    match thread_id_size {
                        ThreadIdSize::Four => {
                            writer.u32(thread_id.try_into().map_err(|_| Error::TooLarge)?);
                        }
                        ThreadIdSize::Eight => writer.u64(thread_id),
                    }
                    writer.u64(guid.0);
                }
            }
            Ok(())
        })
    }
}

/// The records of one timeline packet. They carry no lengths, so an error is the last item.
#[derive(Clone, Debug)]
#[doc(alias = "TimelineDecoder")]
pub struct Records<'a> {
    reader: Reader<'a>,
    thread_id_size: ThreadIdSize,
}

impl<'a> Records<'a> {
    /// Reads `body`.
    #[inline]
    pub fn new(body: &'a [u8], order: ByteOrder, thread_id_size: ThreadIdSize) -> Self {
        Self { reader: order.reader(body), thread_id_size }
    }

    #[inline]
    fn read(&mut self) -> Result<Record<'a>, Error> {
        let reader = &mut self.reader;
        Ok(match reader.u32()? {
            RELATIONSHIP => {
                // One check of the length serves all five fields.
                let mut fields = Reader::new(reader.bytes(36)?, reader.is_big_endian());
                Record::Relationship(Relationship {
                    relation: Relation(fields.u32()?),
                    guid: Guid(fields.u64()?),
                    head: Guid(fields.u64()?),
                    tail: Guid(fields.u64()?),
                    attribute: Guid(fields.u64()?),
                })
            }
            EVENT => Record::Event {
                timestamp_ns: reader.u64()?,
                thread_id: match self.thread_id_size {
                    ThreadIdSize::Four => reader.u32()?.into(),
                    ThreadIdSize::Eight => reader.u64()?,
                },
                guid: Guid(reader.u64()?),
            },
            ENTITY => Record::Entity { guid: Guid(reader.u64()?) },
            LABEL => Record::Label { guid: Guid(reader.u64()?), text: reader.counted_text()? },
            EVENT_CLASS => {
                Record::EventClass { guid: Guid(reader.u64()?), name: Guid(reader.u64()?) }
            }
            id => return Err(Error::UnknownRecord { at: reader.offset() - 4, id }),
        })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.reader.rest().is_empty() {
            return None;
        }
        let record = self.read();
        if record.is_err() {
            self.reader = Reader::little_endian(&[]);
        }
        Some(record)
    }
}
