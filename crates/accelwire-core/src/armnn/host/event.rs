//! What a host tells its caller.

use alloc::vec::Vec;

use crate::armnn::wire::{
    self, ByteOrder, Capture, Directory, JobCapture, JobSelection, Kind, Metadata, Record, Records,
    Selection, ThreadIdSize, TimelineDirectory,
};
use crate::armnn::{framing, handshake};
use crate::support::Len;
use crate::{Failure, Time};

/// What the caller must do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Take note of this.
    Event(Event),
    /// Write [`write_buf`](super::Host::write_buf), all in one call.
    Write,
    /// Sleep until there is input, room to write or a command, or until this time.
    Wait(Option<Time>),
    /// Close the socket, which is safe now. Every later `poll` says the same.
    Close(Result<(), Error>),
}

/// News from the device.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The device has introduced itself. This comes once, first.
    #[non_exhaustive]
    Metadata {
        /// Who it is.
        metadata: Metadata,
        /// The order of its stream.
        byte_order: ByteOrder,
    },
    /// The counters on offer. This replaces any earlier directory.
    #[non_exhaustive]
    Directory {
        /// The counters.
        directory: Directory,
    },
    /// The device's answer to a selection.
    #[non_exhaustive]
    Selection {
        /// What it will really sample.
        selection: Selection,
    },
    /// A periodic sample.
    #[non_exhaustive]
    Capture {
        /// The values.
        capture: Capture,
    },
    /// The device's answer to a selection for a job. Arm NN sends none.
    #[non_exhaustive]
    JobSelection {
        /// What it will really sample, if anything.
        selection: Option<JobSelection>,
    },
    /// A sample before or after a job. Arm NN sends none.
    #[non_exhaustive]
    JobCapture {
        /// The job and the values.
        capture: JobCapture,
    },
    /// The layout of timeline records. The host applies it by itself.
    #[non_exhaustive]
    TimelineDirectory {
        /// The layout.
        directory: TimelineDirectory,
    },
    /// Timeline records, for a [`Timeline`](crate::armnn::timeline::Timeline) to join.
    #[non_exhaustive]
    Timeline {
        /// The records.
        packet: TimelinePacket,
    },
    /// A packet was unknown or damaged, and the stream goes on after it. The whole records of a
    /// damaged timeline packet came in the event before.
    #[non_exhaustive]
    Skipped {
        /// Where it starts in the stream.
        position: u64,
        /// Its family and id.
        kind: Kind,
        /// What was wrong with it.
        error: wire::Error,
    },
    /// Nothing more can be understood. The host silences the device and discards its input.
    /// Keep driving it: [`Step::Close`] repeats the error once the device has closed.
    #[non_exhaustive]
    Failed {
        /// What went wrong.
        error: Error,
    },
}

/// How a connection failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its first packet was wrong.
    #[error(transparent)]
    #[non_exhaustive]
    Handshake {
        /// The fault.
        error: handshake::Error,
    },
    /// A later packet was cut or too long.
    #[error(transparent)]
    #[non_exhaustive]
    Framing {
        /// The fault and its position.
        error: framing::Error,
    },
    /// It connected and did not introduce itself in time.
    #[error("the peer sent no metadata within `handshake_timeout`; it is probably not Arm NN")]
    Silent,
    /// A socket call failed, other than because the device had left.
    #[error(transparent)]
    #[non_exhaustive]
    Socket {
        /// What [`Host::failed`](super::Host::failed) was told.
        failure: Failure,
    },
}

/// One timeline packet, which lends its records.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
pub struct TimelinePacket {
    #[debug("{:?}", Len(body))]
    pub(super) body: Vec<u8>,
    pub(super) order: ByteOrder,
    pub(super) thread_id_size: ThreadIdSize,
}

impl TimelinePacket {
    /// Its whole records, in order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.results().map_while(Result::ok)
    }

    pub(super) fn results(&self) -> Records<'_> {
        Records::new(&self.body, self.order, self.thread_id_size)
    }
}
