//! Asking `nlctrl` for the family's id.
//!
//! A lookup is also a barrier. Requests run in order, so once its answer has been read, whatever
//! was sent before it has been answered or never will be, and the socket holds nothing of ours.
//!
//! The exception is a dump that we gave up part way. The kernel makes its next part each time that
//! we read, and refuses other dumps with `EBUSY` until the last. So lookups are repeated, which
//! keeps the caller reading, until that dump has ended.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::Error;
use crate::netlink::wire::control::{self, Family};
use crate::netlink::wire::{self, Ack, Generic, Message, errno, write_attributes};

/// An overflowed socket drops answers until it has been read empty, so we soon ask again.
const FIRST_RETRY: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Lookup {
    name: String,
    family: Option<Family>,
    state: State,
    /// How long the next try waits, if not for the whole request timeout.
    retry_after: Option<Duration>,
    /// The sequence number of a dump whose last message has not been read.
    running_dump: Option<u32>,
    /// How many messages have been read since the lookup was sent.
    read_since_sent: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Needed,
    Sent {
        seq: u32,
    },
    /// It is time to ask again, but a late answer will still do.
    Overdue {
        seq: u32,
    },
    Answered,
}

impl Lookup {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            family: None,
            state: State::Needed,
            retry_after: None,
            running_dump: None,
            read_since_sent: 0,
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn family(&self) -> Option<&Family> {
        self.family.as_ref()
    }

    /// The family's id, if requests may be sent.
    pub(super) fn confirmed_id(&self) -> Option<u16> {
        self.family.as_ref().filter(|_| self.state == State::Answered).map(|family| family.id)
    }

    /// Holds requests back until a lookup is answered. One that is under way will do.
    pub(super) fn require(&mut self) {
        if self.state == State::Answered {
            self.state = State::Needed;
        }
    }

    /// Like [`require`](Self::require), when a lookup that is under way may be out of date.
    pub(super) fn refresh(&mut self) {
        self.state = State::Needed;
    }

    /// Like [`refresh`](Self::refresh), when the next lookup may be lost as well.
    pub(super) fn restart(&mut self) {
        (self.state, self.retry_after) = (State::Needed, Some(FIRST_RETRY));
    }

    pub(super) fn timed_out(&mut self) {
        if let State::Sent { seq } = self.state {
            self.state = State::Overdue { seq };
        }
    }

    pub(super) fn is_due(&self) -> bool {
        matches!(self.state, State::Needed | State::Overdue { .. })
    }

    pub(super) fn awaits(&self, seq: u32) -> bool {
        self.state == State::Sent { seq } || self.state == State::Overdue { seq }
    }

    pub(super) fn dump_started(&mut self, seq: u32) {
        self.running_dump = Some(seq);
    }

    /// Notes each message that is read. `None` is one that is damaged, or a notification.
    #[inline]
    pub(super) fn note_read(&mut self, message: Option<&Message<'_>>) {
        self.read_since_sent = self.read_since_sent.saturating_add(1);
        if let Some(Message { kind: Message::DONE | Message::ERROR, seq, .. }) = message {
            self.running_dump.take_if(|dump| dump == seq);
        }
    }

    /// Appends a lookup, and says how long to wait for its answer.
    pub(super) fn send(
        &mut self,
        seq: u32,
        timeout: Duration,
        out: &mut Vec<u8>,
    ) -> Result<Duration, Error> {
        let mut payload = Vec::new();
        Generic { command: control::GET_FAMILY, version: 1, ..Generic::default() }
            .encode(&mut payload);
        write_attributes(&mut payload, |w| w.text(control::FAMILY_NAME, &self.name))
            .map_err(|_| Error::BadName)?;
        let flags = Message::REQUEST;
        Message { kind: control::ID, flags, seq, port_id: 0, payload: &payload }.encode(out);

        let timeout = self.retry_after.map_or(timeout, |sooner| sooner.min(timeout));
        self.retry_after = Some(timeout.saturating_mul(2));
        (self.state, self.read_since_sent) = (State::Sent { seq }, 0);
        Ok(timeout)
    }

    /// What `message` says about the family. `None` if it is no answer to a lookup.
    pub(super) fn read(&self, message: &Message<'_>) -> Option<Result<Family, Error>> {
        match message.kind {
            control::ID => Some(self.read_family(message).map_err(Error::from)),
            Message::ERROR => match Ack::decode(message) {
                Ok(Ack { errno: 0, .. }) => None,
                Ok(Ack { errno: errno::ENOENT, .. }) => Some(Err(Error::NoFamily)),
                Ok(ack) => Some(Err(super::answers::refusal(ack))),
                Err(error) => Some(Err(Error::Malformed { error })),
            },
            _ => None,
        }
    }

    fn read_family(&self, message: &Message<'_>) -> Result<Family, wire::Error> {
        let family = Family::decode(Generic::decode(message.payload)?.attributes())?;
        if family.name != self.name {
            return Err(wire::Error::Value { attribute: control::FAMILY_NAME });
        }
        Ok(family)
    }

    pub(super) fn finish(&mut self, family: Option<Family>) {
        // A dump that is running never leaves the socket empty. So if the answer came alone, the
        // end of that dump was lost, and there is nothing to wait for.
        self.running_dump.take_if(|_| self.read_since_sent <= 1);
        let is_clear = family.is_some() && self.running_dump.is_none();
        self.state = if is_clear { State::Answered } else { State::Needed };
        (self.family, self.retry_after) = (family, None);
    }
}
