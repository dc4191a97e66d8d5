//! Constructors for the host's events, to test a handler without a connection.

use alloc::vec::Vec;

use super::{Error, Event, TimelinePacket};
use crate::Failure;
use crate::armnn::wire::{
    self, ByteOrder, Capture, Directory, JobCapture, JobSelection, Kind, Metadata, Record,
    Selection, ThreadIdSize, TimelineDirectory,
};
use crate::armnn::{framing, handshake};
use crate::support::constructors;

constructors! { Event:
    metadata => Metadata { metadata: Metadata, byte_order: ByteOrder }
    directory => Directory { directory: Directory }
    selection => Selection { selection: Selection }
    capture => Capture { capture: Capture }
    job_selection => JobSelection { selection: Option<JobSelection> }
    job_capture => JobCapture { capture: JobCapture }
    timeline_directory => TimelineDirectory { directory: TimelineDirectory }
    timeline => Timeline { packet: TimelinePacket }
    skipped => Skipped { position: u64, kind: Kind, error: wire::Error }
    failed => Failed { error: Error }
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

constructors! { Error:
    handshake => Handshake { error: handshake::Error }
    framing => Framing { error: framing::Error }
    socket => Socket { failure: Failure }
}

constructors! { framing::Error:
    too_long => TooLong { position: u64, length: u32, limit: u32 }
    cut => Cut { position: u64, end: u64 }
}

constructors! { wire::Error:
    truncated => Truncated { at: usize }
    unknown_packet => UnknownPacket { kind: Kind }
}
