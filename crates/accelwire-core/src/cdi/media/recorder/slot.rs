//! One output of a recorder: which stream it takes, and in which format.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::mem;

use super::{Arrival, Notice, Output};
use crate::cdi::media::{Format, StreamId, Video};

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) output: Output,
    pub(super) wanted: Option<StreamId>,
    /// The stream that came first, which on a RAW connection has no id.
    pub(super) chosen: Option<Option<StreamId>>,
    pub(super) format: Option<Arc<Format>>,
    pub(super) part: u32,
    pub(super) taken: u64,
    has_named_a_stream: bool,
    pub(super) is_misfitting: bool,
}

impl Slot {
    pub(super) fn new(output: Output, wanted: Option<StreamId>) -> Self {
        let (chosen, format, part, taken, has_named_a_stream, is_misfitting) = Default::default();
        Self { output, wanted, chosen, format, part, taken, has_named_a_stream, is_misfitting }
    }

    pub(super) fn kind(&self) -> Option<&'static str> {
        match self.output {
            Output::Video => Some("video"),
            Output::Audio => Some("audio"),
            Output::Data => Some("ancillary or custom data"),
            Output::BackToBack { kind } | Output::Count { kind } => kind,
        }
    }

    pub(super) fn suits<B>(&self, arrival: &Arrival<B>) -> bool {
        let format = arrival.format.as_deref();
        let is_of_kind = match self.output {
            Output::Data => matches!(format, Some(Format::Ancillary(_) | Format::Custom(_))),
            _ => self.kind().is_none_or(|kind| format.is_some_and(|it| it.kind() == kind)),
        };
        is_of_kind && self.wanted.is_none_or(|wanted| arrival.metadata.stream() == Some(wanted))
    }

    /// Whether `stream` is the one that this output takes.
    pub(super) fn choose(
        &mut self,
        stream: Option<StreamId>,
        notices: &mut VecDeque<Notice>,
    ) -> bool {
        if matches!(self.output, Output::Data | Output::Count { .. }) {
            return true;
        }
        let chosen = *self.chosen.get_or_insert(stream);
        if let Some((stream, recorded)) = stream.zip(chosen).filter(|_| stream != chosen)
            && !mem::replace(&mut self.has_named_a_stream, true)
        {
            notices.push_back(Notice::OtherStream { stream, recorded });
        }
        stream == chosen
    }
}

/// How a format is spelled, and its language, do not change its samples.
pub(super) fn fits_same_file(old: &Format, new: &Format) -> bool {
    match (old, new) {
        (Format::Video(old), Format::Video(new)) => *old == Video { version: old.version, ..*new },
        (Format::Audio(old), Format::Audio(new)) => (old.group, old.rate) == (new.group, new.rate),
        (Format::Ancillary(_), Format::Ancillary(_)) => true,
        _ => old == new,
    }
}
