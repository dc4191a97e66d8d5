//! The CRC-32 of each message, from pieces that come in any order.

use std::collections::BTreeMap;

use accelwire_core::ompi::observer::{Flow, Message, MessageId};
use crc32fast::Hasher;

#[derive(Default)]
pub struct Checksums {
    /// The sum of each unbroken run of a message, by where it ends.
    runs: BTreeMap<(MessageId, u64), Hasher>,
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
        let mut run = self.runs.remove(&(message.id, offset)).unwrap_or_else(|| self.fresh.clone());
        run.update(bytes);
        self.runs.insert((message.id, offset + len), run);
    }

    /// Forgets a message, and gives the sum of what it had.
    #[inline]
    pub fn take(&mut self, id: MessageId) -> u32 {
        if let Some((_, sum)) = self.whole.take_if(|(whole, _)| *whole == id) {
            return sum;
        }
        let runs = self.runs.extract_if((id, 0)..=(id, u64::MAX), |_, _| true).map(|(_, run)| run);
        let joined = runs.reduce(|mut joined, run| {
            joined.combine(&run);
            joined
        });
        joined.map_or(0, Hasher::finalize)
    }
}
