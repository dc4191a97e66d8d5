//! Asking `nlctrl` for the family's id.
//!
//! A lookup is also a barrier. Requests run in order, so once its answer has been read, whatever
//! was sent before it has been answered or never will be, and the socket holds nothing of ours.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::Error;
use crate::Time;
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
    patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Needed,
    Sent { seq: u32, deadline: Time },
    Settled,
}

impl Lookup {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), family: None, state: State::Needed, patience: None }
    }

    pub(super) fn family(&self) -> Option<&Family> {
        self.family.as_ref()
    }

    /// The family's id, if requests may be sent.
    pub(super) fn settled_id(&self) -> Option<u16> {
        self.family.as_ref().filter(|_| self.state == State::Settled).map(|family| family.id)
    }

    /// Holds requests back until a lookup is answered. One that is under way will do.
    pub(super) fn doubt(&mut self) {
        if self.state == State::Settled {
            self.state = State::Needed;
        }
    }

    /// Like [`doubt`](Self::doubt), when a lookup that is under way may itself be lost.
    pub(super) fn restart(&mut self) {
        (self.state, self.patience) = (State::Needed, Some(FIRST_RETRY));
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.state == State::Needed || self.deadline().is_some_and(|deadline| deadline <= now)
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        if let State::Sent { deadline, .. } = self.state { Some(deadline) } else { None }
    }

    pub(super) fn awaits(&self, seq: u32) -> bool {
        matches!(self.state, State::Sent { seq: sent, .. } if sent == seq)
    }

    pub(super) fn send(
        &mut self,
        seq: u32,
        now: Time,
        timeout: Duration,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut payload = Vec::new();
        Generic { command: control::GET_FAMILY, version: 1, ..Generic::default() }
            .encode(&mut payload);
        write_attributes(&mut payload, |w| w.text(control::FAMILY_NAME, &self.name))
            .map_err(|_| Error::BadName)?;
        let flags = Message::REQUEST;
        Message { kind: control::ID, flags, seq, port_id: 0, payload: &payload }.encode(out);

        let patience = self.patience.map_or(timeout, |patience| patience.min(timeout));
        self.patience = Some(patience.saturating_mul(2));
        self.state = State::Sent { seq, deadline: now + patience };
        Ok(())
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

    pub(super) fn settle(&mut self, family: Option<Family>) {
        self.state = if family.is_some() { State::Settled } else { State::Needed };
        (self.family, self.patience) = (family, None);
    }
}
