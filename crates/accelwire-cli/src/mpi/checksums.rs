//! The CRC-32 of each message, from pieces that come in any order.

use std::collections::BTreeMap;

use accelwire_core::ompi::observer::{Flow, Message, MessageId};
use crc32fast::Hasher;

#[derive(Default)]
pub struct Checksums {
    /// The end and the sum of each unbroken run of a message, by where it starts.
    runs: BTreeMap<(MessageId, u64), (u64, Hasher)>,
    /// Most messages are whole in one piece, and end straight after it.
    whole: Option<(MessageId, u32)>,
    /// Making a hasher asks what the processor can do. Copying one does not.
    fresh: Hasher,
}

impl Checksums {
    #[inline]
    pub fn add(&mut self, message: &Message, offset: u64, bytes: &[u8]) {
        let len = bytes.len() as u64;
        if len == message.length && message.flow == Flow::Eager {
            let mut hasher = self.fresh.clone();
            hasher.update(bytes);
            self.whole = Some((message.id, hasher.finalize()));
            return;
        }
        let (end, run) = match self.runs.range_mut(..(message.id, offset)).next_back() {
            Some((&(id, _), before)) if id == message.id && before.0 == offset => before,
            _ => self.runs.entry((message.id, offset)).or_insert((offset, self.fresh.clone())),
        };
        run.update(bytes);
        *end += len;
    }

    /// Forgets a message, and gives the sum of what it had.
    #[inline]
    pub fn take(&mut self, id: MessageId) -> u32 {
        if let Some((_, sum)) = self.whole.take_if(|(whole, _)| *whole == id) {
            return sum;
        }
        let runs =
            self.runs.extract_if((id, 0)..=(id, u64::MAX), |_, _| true).map(|(_, (_, run))| run);
        let joined = runs.reduce(|mut joined, run| {
            joined.combine(&run);
            joined
        });
        joined.map_or(0, Hasher::finalize)
    }
}
