//! Constructors for the host's events, to test a handler without a connection.

use alloc::vec::Vec;

use super::{Error, Event, TimelinePacket};
use crate::Failure;
use crate::armnn::wire::{
    self, ByteOrder, Capture, Directory, JobCapture, JobSelection, Kind, Metadata, Record,
    Selection, ThreadIdSize, TimelineDirectory,
};
use crate::armnn::{framing, handshake};

impl Event {
    /// An [`Event::Metadata`].
    pub fn metadata(metadata: Metadata, byte_order: ByteOrder) -> Self {
        Self::Metadata { metadata, byte_order }
    }

    /// An [`Event::Directory`].
    pub fn directory(directory: Directory) -> Self {
        Self::Directory { directory }
    }

    /// An [`Event::Selection`].
    pub fn selection(selection: Selection) -> Self {
        Self::Selection { selection }
    }

    /// An [`Event::Capture`].
    pub fn capture(capture: Capture) -> Self {
        Self::Capture { capture }
    }

    /// An [`Event::JobSelection`].
    pub fn job_selection(selection: Option<JobSelection>) -> Self {
        Self::JobSelection { selection }
    }

    /// An [`Event::JobCapture`].
    pub fn job_capture(capture: JobCapture) -> Self {
        Self::JobCapture { capture }
    }

    /// An [`Event::TimelineDirectory`].
    pub fn timeline_directory(directory: TimelineDirectory) -> Self {
        Self::TimelineDirectory { directory }
    }

    /// An [`Event::Timeline`].
    pub fn timeline(packet: TimelinePacket) -> Self {
        Self::Timeline { packet }
    }

    /// An [`Event::Skipped`].
    pub fn skipped(position: u64, kind: Kind, error: wire::Error) -> Self {
        Self::Skipped { position, kind, error }
    }

    /// An [`Event::Failed`].
    pub fn failed(error: Error) -> Self {
        Self::Failed { error }
    }
}

impl TimelinePacket {
    /// A packet that lends `records`. It fails if a label's text holds a NUL.
    pub fn new<'a>(records: impl IntoIterator<Item = Record<'a>>) -> Result<Self, wire::Error> {
        let (order, thread_id_size) = (ByteOrder::Little, ThreadIdSize::Eight);
        let mut body = Vec::new();
        for record in records {
            record.encode(order, thread_id_size, &mut body)?;
        }
        Ok(Self { body, order, thread_id_size })
    }
}

impl Error {
    /// An [`Error::Handshake`].
    pub fn handshake(error: handshake::Error) -> Self {
        Self::Handshake { error }
    }

    /// An [`Error::Framing`].
    pub fn framing(error: framing::Error) -> Self {
        Self::Framing { error }
    }

    /// An [`Error::Socket`].
    pub fn socket(failure: Failure) -> Self {
        Self::Socket { failure }
    }
}

impl framing::Error {
    /// A [`framing::Error::TooLong`].
    pub fn too_long(position: u64, length: u32, limit: u32) -> Self {
        Self::TooLong { position, length, limit }
    }

    /// A [`framing::Error::Cut`].
    pub fn cut(position: u64, end: u64) -> Self {
        Self::Cut { position, end }
    }
}

impl wire::Error {
    /// A [`wire::Error::Truncated`].
    pub fn truncated(at: usize) -> Self {
        Self::Truncated { at }
    }

    /// A [`wire::Error::UnknownPacket`].
    pub fn unknown_packet(kind: Kind) -> Self {
        Self::UnknownPacket { kind }
    }
}
