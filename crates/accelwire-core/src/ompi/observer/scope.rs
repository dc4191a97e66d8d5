//! What every step of one call shares: the settings, the counts, the jobs and the callback.

use super::jobs::Jobs;
use super::{Config, Event, Message, MessageId, Stage, Stats};
use crate::Time;

pub(super) struct Scope<'a> {
    pub config: &'a Config,
    pub stats: &'a mut Stats,
    pub jobs: &'a mut Jobs,
    pub emit: &'a mut dyn FnMut(Event<'_>),
}

/// A stretch of payload.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Seen { now: Time, bytes: &'a [u8] },
    Missed { len: u64 },
}

impl Piece<'_> {
    #[inline]
    pub(super) fn len(self) -> u64 {
        match self {
            Self::Seen { bytes, .. } => bytes.len() as u64,
            Self::Missed { len } => len,
        }
    }
}

impl Scope<'_> {
    #[inline]
    pub(super) fn next_id(&mut self) -> MessageId {
        self.stats.sends += 1;
        MessageId(self.stats.sends - 1)
    }

    pub(super) fn open_sends(&self) -> u64 {
        self.stats.sends - self.stats.messages - self.stats.stalled - self.stats.incomplete
    }

    #[inline]
    pub(super) fn payload(&mut self, message: &mut Message, offset: u64, piece: Piece<'_>) {
        if let Piece::Seen { now, bytes } = piece {
            message.transferred += piece.len();
            message.ended = message.ended.max(now);
            (self.emit)(Event::Payload { message, offset, bytes });
        }
    }

    /// All of the message has gone by, seen or not.
    #[inline]
    pub(super) fn complete(&mut self, message: &mut Message) {
        message.stage = Stage::Complete;
        if message.transferred < message.length {
            return self.incomplete(message);
        }
        self.stats.messages += 1;
        (self.emit)(Event::Message { message });
    }

    /// The message will get no further. That is a stall only if nothing can have been missed.
    pub(super) fn unfinished(&mut self, message: &Message, certain: bool) {
        if !certain {
            return self.incomplete(message);
        }
        self.stats.stalled += 1;
        self.jobs.note_stall(message, self.config);
        (self.emit)(Event::Stalled { message });
    }

    pub(super) fn incomplete(&mut self, message: &Message) {
        self.stats.incomplete += 1;
        (self.emit)(Event::Incomplete { message });
    }
}
