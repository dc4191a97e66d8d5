//! Checks and collects what an observer reports.

use std::collections::{BTreeMap, HashSet};

use accelwire_core::ompi::observer::{Event, Message, MessageId};

/// What identifies a message to the program that sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sent {
    /// The sender's world rank.
    pub source: u32,
    /// The receiver's.
    pub destination: Option<u32>,
    /// The sender's rank in the communicator.
    pub communicator_rank: u32,
    /// The tag.
    pub tag: i32,
    /// The payload's length.
    pub length: u64,
    /// The payload's CRC-32.
    pub crc32: u32,
}

/// Collects an observer's events, and asserts that they keep its promises.
#[derive(Debug, Default, PartialEq)]
pub struct Log {
    /// Whole messages, with their payloads.
    pub messages: Vec<(Message, Vec<u8>)>,
    /// Stalled sends.
    pub stalled: Vec<Message>,
    /// Incomplete sends.
    pub incomplete: Vec<Message>,
    pieces: BTreeMap<MessageId, BTreeMap<u64, Vec<u8>>>,
    ended: HashSet<MessageId>,
}

impl Log {
    /// Takes the next event.
    pub fn note(&mut self, event: Event<'_>) {
        match event {
            Event::Payload { message, offset, bytes, .. } => {
                assert!(!bytes.is_empty() && !self.ended.contains(&message.id));
                assert!(offset + bytes.len() as u64 <= message.length);
                let pieces = self.pieces.entry(message.id).or_default();
                assert_eq!(pieces.insert(offset, bytes.to_vec()), None);
            }
            Event::Message { message, .. } => {
                let payload = self.end(message);
                assert_eq!(payload.len() as u64, message.length);
                self.messages.push((message.clone(), payload));
            }
            Event::Stalled { message, .. } => {
                self.end(message);
                self.stalled.push(message.clone());
            }
            Event::Incomplete { message, .. } => {
                self.end(message);
                self.incomplete.push(message.clone());
            }
            _ => panic!("unknown event {event:?}"),
        }
    }

    /// The program's own messages, sorted. MPI's have negative tags, or one of two others.
    pub fn sent(&self) -> Vec<Sent> {
        let all = self.messages.iter().map(|(message, payload)| Sent::of(message, payload));
        let mut sent: Vec<_> =
            all.filter(|sent| !matches!(sent.tag, ..0 | 31000 | 65261)).collect();
        sent.sort_unstable();
        sent
    }

    /// The tags of the whole, the stalled and the incomplete sends, in the order of their events.
    pub fn tags(&self) -> (Vec<i32>, Vec<i32>, Vec<i32>) {
        let tags = |messages: &[Message]| messages.iter().map(|message| message.tag.0).collect();
        let whole = self.messages.iter().map(|(message, _)| message.tag.0).collect();
        (whole, tags(&self.stalled), tags(&self.incomplete))
    }

    /// How many sends have ended, in any way.
    pub fn ended(&self) -> u64 {
        self.ended.len() as u64
    }

    fn end(&mut self, message: &Message) -> Vec<u8> {
        assert!(self.ended.insert(message.id), "{message:?} ended twice");
        let matched = message.matched.unwrap_or(message.started);
        assert!(message.started <= matched && matched <= message.ended);
        let (mut payload, mut end) = (Vec::new(), 0);
        for (offset, bytes) in self.pieces.remove(&message.id).unwrap_or_default() {
            assert!(offset >= end, "the pieces of {message:?} overlap");
            end = offset + bytes.len() as u64;
            payload.extend_from_slice(&bytes);
        }
        assert_eq!(payload.len() as u64, message.transferred);
        payload
    }
}

impl Sent {
    /// What the sender of `message` would have listed.
    pub fn of(message: &Message, payload: &[u8]) -> Self {
        Self {
            source: message.source.rank.0,
            destination: message.destination.map(|name| name.rank.0),
            communicator_rank: message.communicator_rank.0,
            tag: message.tag.0,
            length: message.length,
            crc32: crc32fast::hash(payload),
        }
    }

    /// Reads an entry of a listing, or a `message` line of `accelwire mpi inspect`.
    pub fn from_json(entry: &serde_json::Value) -> Self {
        let number =
            |key: &str| entry[key].as_i64().unwrap_or_else(|| panic!("no {key} in {entry}"));
        Self {
            source: number("src") as u32,
            destination: entry["dst"].as_u64().map(|rank| rank as u32),
            communicator_rank: number("comm_src") as u32,
            tag: number("tag") as i32,
            length: number("length") as u64,
            crc32: number("crc32") as u32,
        }
    }
}
