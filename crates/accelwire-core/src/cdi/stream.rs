//! The streams of an audio, video and metadata (AVM) connection.
//!
//! Name a stream's [`Format`] once, with a transmitter's `set_format`, and send its payloads with
//! [`Metadata::for_stream`]. The transmitter checks their sizes and cuts them on whole pixel groups
//! or samples. It attaches the format to the first payload after every connect and every change.
//! The receiver remembers it, and gives each payload with its [`Stream`].

use alloc::collections::BTreeMap;
use alloc::sync::Arc;

use super::media::{self, Format};
use super::wire::{Avm, Metadata};

pub use super::media::StreamId;

/// The stream that a received payload belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stream {
    /// Which one it is.
    pub id: StreamId,
    /// Its latest format, or why that cannot be read. It is `None` if the transmitter has sent none
    /// on this connection, or the stream is past
    /// [`max_streams`](super::payload::Config::max_streams).
    pub format: Option<Result<Arc<Format>, media::Error>>,
    /// Whether this payload brought the connection's first format for the stream, or another one.
    pub format_changed: bool,
}

impl Metadata {
    /// Metadata for a payload of this stream, with every other field zero.
    pub fn for_stream(stream: StreamId) -> Self {
        Self { extra: stream.0.to_le_bytes().into(), ..Self::default() }
    }
}

/// The formats that a receiver has had from one transmitter.
#[derive(Debug, Default)]
pub(crate) struct ReceivedFormats(BTreeMap<StreamId, Result<Arc<Format>, media::Error>>);

impl ReceivedFormats {
    /// Takes note of a payload's extra data, and gives its stream if that is AVM's.
    pub(crate) fn read(&mut self, extra: &[u8], max_streams: usize) -> Option<Stream> {
        let Avm { stream_id, config } = Avm::decode(extra).ok()?;
        let (id, mut format_changed) = (StreamId(stream_id), false);
        if let Some(config) = config
            && (self.0.len() < max_streams || self.0.contains_key(&id))
        {
            let format = Format::decode(&config).map(Arc::new);
            format_changed = self.0.insert(id, format.clone()) != Some(format);
        }
        Some(Stream { id, format: self.0.get(&id).cloned(), format_changed })
    }
}
