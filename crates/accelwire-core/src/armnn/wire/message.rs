//! Every packet of the protocol, typed.

use alloc::vec::Vec;

use super::packet::frame;
use super::{
    ByteOrder, Capture, Directory, Error, JobCapture, JobSelection, Kind, Metadata, Packet,
    Selection, TimelineDirectory,
};

/// A packet with its body decoded. Text that is not UTF-8 decodes with replacement characters.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Message {
    /// The device introduces itself, every second until it is acknowledged.
    Metadata(Metadata),
    /// The host accepts the device.
    Acknowledge,
    /// The device lists its counters.
    Directory(Directory),
    /// The host asks for both directories again.
    RequestDirectory,
    /// The host selects counters, or the device says what it will really sample. `None` stops.
    Selection(Option<Selection>),
    /// The host selects counters for a job. `None` stops.
    JobSelection(Option<JobSelection>),
    /// The host turns the timeline on.
    ActivateTimeline,
    /// The host turns the timeline off.
    DeactivateTimeline,
    /// The device describes its timeline records.
    TimelineDirectory(TimelineDirectory),
    /// Timeline records, for [`Records`](super::Records) to read.
    Timeline(Vec<u8>),
    /// A periodic sample.
    Capture(Capture),
    /// A sample before or after a job.
    JobCapture(JobCapture),
}

impl Message {
    /// Decodes the body of `packet`.
    pub fn decode(packet: Packet<'_>, order: ByteOrder) -> Result<Message, Error> {
        let body = order.reader(packet.body);
        Ok(match packet.kind {
            Kind::METADATA => Self::Metadata(Metadata::decode(packet.body, order)?),
            Kind::ACKNOWLEDGE => Self::Acknowledge,
            Kind::DIRECTORY => Self::Directory(Directory::read(body)?),
            Kind::REQUEST_DIRECTORY => Self::RequestDirectory,
            Kind::SELECTION => Self::Selection(Selection::read(body)),
            Kind::JOB_SELECTION => Self::JobSelection(JobSelection::read(body)),
            Kind::ACTIVATE_TIMELINE => Self::ActivateTimeline,
            Kind::DEACTIVATE_TIMELINE => Self::DeactivateTimeline,
            Kind::TIMELINE_DIRECTORY => Self::TimelineDirectory(TimelineDirectory::read(body)?),
            Kind::TIMELINE => Self::Timeline(packet.body.into()),
            Kind::CAPTURE => Self::Capture(Capture::read(body)?),
            Kind::CAPTURE_BEFORE_JOB => Self::JobCapture(JobCapture::read(body, false)?),
            Kind::CAPTURE_AFTER_JOB => Self::JobCapture(JobCapture::read(body, true)?),
            kind => return Err(Error::UnknownPacket { kind }),
        })
    }

    /// Appends header and body to `out`, or nothing on an error.
    pub fn encode(&self, order: ByteOrder, out: &mut Vec<u8>) -> Result<(), Error> {
        frame(self.kind(), order, out, |body| {
            match self {
                Self::Metadata(metadata) => metadata.write(body)?,
                Self::Directory(directory) => directory.write(body)?,
                Self::Selection(Some(selection)) => selection.write(body),
                Self::JobSelection(Some(selection)) => selection.write(body),
                Self::TimelineDirectory(directory) => directory.write(body)?,
                Self::Timeline(records) => body.out.extend(records),
                Self::Capture(capture) => capture.write(None, body),
                Self::JobCapture(job) => job.capture.write(Some(job.object), body),
                Self::Acknowledge
                | Self::RequestDirectory
                | Self::Selection(None)
                | Self::JobSelection(None)
                | Self::ActivateTimeline
                | Self::DeactivateTimeline => {}
            }
            Ok(())
        })
    }

    /// Its family and id.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Metadata(_) => Kind::METADATA,
            Self::Acknowledge => Kind::ACKNOWLEDGE,
            Self::Directory(_) => Kind::DIRECTORY,
            Self::RequestDirectory => Kind::REQUEST_DIRECTORY,
            Self::Selection(_) => Kind::SELECTION,
            Self::JobSelection(_) => Kind::JOB_SELECTION,
            Self::ActivateTimeline => Kind::ACTIVATE_TIMELINE,
            Self::DeactivateTimeline => Kind::DEACTIVATE_TIMELINE,
            Self::TimelineDirectory(_) => Kind::TIMELINE_DIRECTORY,
            Self::Timeline(_) => Kind::TIMELINE,
            Self::Capture(_) => Kind::CAPTURE,
            Self::JobCapture(JobCapture { after: false, .. }) => Kind::CAPTURE_BEFORE_JOB,
            Self::JobCapture(JobCapture { after: true, .. }) => Kind::CAPTURE_AFTER_JOB,
        }
    }
}
