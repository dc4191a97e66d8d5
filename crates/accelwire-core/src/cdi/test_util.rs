//! Constructors for testing the code that handles CDI's events.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::media::Format;
use super::payload::{self, Loss, Payload};
use super::probe::{self, Link, Reason, Remote, State};
use super::stream::{Stream, StreamId};
use super::transport::{Error, Event, SendId};
use super::wire::{Gid, Metadata, Version};
use crate::support::constructors;

constructors! { Event:
    up => Up { peer: SocketAddrV4, version: Version, stream_name: String }
    down => Down { peer: SocketAddrV4, reason: Reason, stage: State }
    failed => Failed { peer: SocketAddrV4, reason: Reason, stage: State }
    payload => Payload { peer: SocketAddrV4, payload: Payload }
    lost => Lost { peer: SocketAddrV4, loss: Loss }
    dropped => Dropped { from: SocketAddrV4, error: Error }
}

constructors! { probe::Event:
    up => Up { peer: SocketAddrV4, link: Link }
    down => Down { peer: SocketAddrV4, reason: Reason, stage: State }
    failed => Failed { peer: SocketAddrV4, reason: Reason, stage: State }
    dropped => Dropped { from: SocketAddrV4, error: probe::Error }
}

constructors! { payload::Event:
    payload => Payload { payload: Payload }
    lost => Lost { loss: Loss }
}

constructors!(Loss { number: u64, count: u64, error: payload::Error });
constructors!(Remote { peer: SocketAddrV4, gid: Gid, version: Version, stream_name: String });

impl Event {
    /// A [`Self::Sent`] that took no time. Match it mutably to change the other fields.
    pub fn sent(id: SendId, buf: Vec<u8>, result: Result<(), Error>) -> Self {
        Self::Sent {
            id,
            length: buf.len(),
            buf,
            result,
            transfer_time: Duration::ZERO,
            late: false,
        }
    }
}

impl Payload {
    /// One that has no stream, took no time and is no repeat. Assign to its fields to change that.
    pub fn new(number: u64, metadata: Metadata, data: Vec<u8>) -> Self {
        Self {
            number,
            metadata,
            data,
            stream: None,
            transfer_time: Duration::ZERO,
            repeated: false,
        }
    }
}

impl Stream {
    /// A stream whose format is known and has not just changed.
    pub fn new(id: StreamId, format: Format) -> Self {
        Self { id, format: Some(Ok(Arc::new(format))), format_changed: false }
    }
}
