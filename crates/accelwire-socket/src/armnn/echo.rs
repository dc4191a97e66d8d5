//! A hex dump of every packet, in the layout of upstream's.

use std::io::{self, Write};

use accelwire_core::armnn::wire::{ByteOrder, Header};

const BYTES_PER_LINE: usize = 10;

/// A longer packet is dumped in pieces as it comes, so that its claimed length costs no memory.
const LONGEST_PIECE: usize = 1 << 20;

/// It frames both streams by itself, so that it also shows what the machine skips or refuses.
pub(super) struct Echo {
    writer: Box<dyn Write + Send>,
    order: Option<ByteOrder>,
    received: Stream,
    sent: Stream,
}

#[derive(Default)]
struct Stream {
    held: Vec<u8>,
    body_left: usize,
}

impl Echo {
    /// It must see the streams from their start.
    pub(super) fn new(writer: impl Write + Send + 'static) -> Self {
        let (received, sent) = Default::default();
        Self { writer: Box::new(writer), order: None, received, sent }
    }

    /// No bytes mean the stream's end.
    pub(super) fn received(&mut self, bytes: &[u8]) -> io::Result<()> {
        let stream = &mut self.received;
        stream.held.extend(bytes);
        if self.order.is_none() {
            self.order =
                stream.held.first_chunk().map(|s| ByteOrder::detect(s).unwrap_or_default());
        }
        let mut text = self.order.map(|order| stream.dump("RX", order)).unwrap_or_default();
        if bytes.is_empty() && !stream.held.is_empty() {
            text += &dump("RX Cut", &stream.held);
        }
        self.writer.write_all(text.as_bytes())
    }

    pub(super) fn sent(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sent.held.extend(bytes);
        self.writer.write_all(self.sent.dump("TX", self.order.unwrap_or_default()).as_bytes())
    }
}

impl Stream {
    fn dump(&mut self, direction: &str, order: ByteOrder) -> String {
        let (mut text, mut rest) = (String::new(), &self.held[..]);
        loop {
            if self.body_left > 0 {
                let Some(piece) = rest.split_off(..self.body_left.min(LONGEST_PIECE)) else {
                    break;
                };
                text += &dump(&format!("{direction} Data"), piece);
                self.body_left -= piece.len();
            } else {
                let Some((header, after)) = rest.split_first_chunk() else { break };
                text += &dump(&format!("{direction} Header"), header);
                let length = Header::decode(header, order).map_or(u32::MAX, |header| header.length);
                (rest, self.body_left) = (after, length as usize);
            }
        }
        self.held.drain(..self.held.len() - rest.len());
        text
    }
}

fn dump(title: &str, bytes: &[u8]) -> String {
    let lines = bytes.chunks(BYTES_PER_LINE).map(|line| {
        line.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(" ") + "\n"
    });
    format!("{title} {} bytes:\n{}", bytes.len(), lines.collect::<String>())
}
