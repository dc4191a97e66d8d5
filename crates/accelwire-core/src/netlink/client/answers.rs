//! What the client does with each message that it reads.

use core::mem;

use super::request::{EndsWith, HEADER_BYTES, Pending};
use super::subscriptions::CONTROLLER;
use super::timers::Timer;
use super::{Client, Error, Event, GroupId, Loss, Notification};
use crate::netlink::datagram::Damage;
use crate::netlink::wire::control::{self, Family};
use crate::netlink::wire::{Ack, Message, errno};

impl Client {
    /// Handles the next message of the input, if there is one.
    pub(super) fn read_message(&mut self) -> bool {
        if self.input.is_empty() {
            return false;
        }
        let mut input = mem::take(&mut self.input);
        let next = input.next_message().map(|(message, _)| message);
        self.lookup.note_read(next.as_ref().ok().filter(|_| self.input_group.is_none()));
        match (next, self.input_group) {
            (Ok(message), None) => self.dispatch(&message),
            (Err(damage), None) => self.damaged(damage),
            (next, Some(group)) => self.read_notification(group, next.ok()),
        }
        self.input = input;
        true
    }

    /// Handles a multicast message, or with `None` one that is damaged.
    fn read_notification(&mut self, group: GroupId, message: Option<Message<'_>>) {
        if let Some(message) = message.filter(|_| group == CONTROLLER)
            && self.subscriptions.family_changed(self.lookup.name(), &message)
        {
            self.lookup.refresh();
        }
        let Some(name) = self.subscriptions.name_of(group) else {
            self.stats.dropped_stale += u64::from(group != CONTROLLER);
            return;
        };
        // Some families, such as `team`, end a batch of notifications with `NLMSG_DONE`.
        if message.is_some_and(|message| matches!(message.kind, Message::DONE | Message::NOOP)) {
            return;
        }
        let header_bytes = self.lookup.family().map_or(0, |family| family.header_size);
        let event = match message.and_then(|m| Notification::decode(name, &m, header_bytes)) {
            Some(notification) => {
                self.stats.notifications += 1;
                Event::Notification { notification }
            }
            None => {
                self.stats.dropped_malformed += 1;
                Event::NotificationsLost { cause: Loss::Unreadable }
            }
        };
        self.events.push_back(event);
    }

    fn dispatch(&mut self, message: &Message<'_>) {
        if message.kind == Message::OVERRUN {
            self.overrun();
        } else if message.kind == Message::NOOP {
            self.stats.dropped_unexpected += 1;
        } else if self.lookup.awaits(message.seq) {
            match self.lookup.read(message) {
                Some(answer) => self.looked_up(answer),
                None => self.stats.dropped_unexpected += 1,
            }
        } else if let Some(index) = self.position(message.seq) {
            self.read_answer(index, message);
        } else {
            self.stats.dropped_stale += 1;
        }
    }

    /// Replies come in order, so this nearly always stops at the first.
    fn position(&self, seq: u32) -> Option<usize> {
        self.in_flight.iter().position(|pending| pending.seq == seq && !pending.awaits_lookup)
    }

    fn read_answer(&mut self, index: usize, message: &Message<'_>) {
        let pending = &mut self.in_flight[index];
        let is_reply = message.kind == pending.family_id;
        if !is_reply && !matches!(message.kind, Message::ERROR | Message::DONE) {
            self.stats.dropped_unexpected += 1;
            return;
        }
        if message.flags & Message::DUMP_INTERRUPTED != 0 {
            pending.defer_error(Error::Interrupted);
        }
        if is_reply {
            pending.store(message, self.config.max_reply_bytes);
            if pending.request.ends_with == EndsWith::Reply && message.flags & Message::MULTI == 0 {
                self.complete(index);
            }
            return;
        }
        match Ack::decode(message) {
            Ok(ack @ Ack { errno: 0, .. }) => self.acknowledged(index, message.kind, ack),
            Ok(ack) => self.refused(index, message.kind, ack),
            Err(error) => self.abandon(index, Error::Malformed { error }),
        }
    }

    fn acknowledged(&mut self, index: usize, kind: u16, ack: Ack<'_>) {
        let pending = &self.in_flight[index];
        if let Some(text) = ack.text {
            self.events.push_back(Event::Warning { request: pending.id, text: text.into() });
        }
        match (pending.request.ends_with, kind) {
            (EndsWith::Ack, Message::ERROR) | (EndsWith::Reply | EndsWith::Done, Message::DONE) => {
                self.complete(index);
            }
            // The end of a multipart reply; the acknowledgement follows.
            (EndsWith::Ack, _) => {}
            _ => self.stats.dropped_unexpected += 1,
        }
    }

    fn refused(&mut self, index: usize, kind: u16, ack: Ack<'_>) {
        let pending = &mut self.in_flight[index];
        // A reloaded driver has a new id, and the old one gets the errno that many families also
        // use for their own objects. Only a lookup can tell which it is.
        if ack.errno == errno::ENOENT && kind == Message::ERROR && pending.family_id != control::ID
        {
            (pending.awaits_lookup, pending.deferred_error) = (true, Some(refusal(ack)));
            self.lookup.require();
        } else {
            let pending = self.remove(index);
            self.events.push_back(pending.finish(Err(refusal(ack))));
        }
    }

    /// The last message of an answer has been read.
    fn complete(&mut self, index: usize) {
        let mut pending = self.remove(index);
        let result = pending.deferred_error.take().map_or(Ok(()), Err);
        if result == Err(Error::Interrupted)
            && pending.request.ends_with == EndsWith::Done
            && pending.retries < self.config.max_dump_retries
        {
            pending.retries += 1;
            self.stats.dump_retries += 1;
            self.waiting.push_front(pending);
        } else {
            self.events.push_back(pending.finish(result));
        }
    }

    /// Gives up on a request of whose answer more may be on the way.
    fn abandon(&mut self, index: usize, error: Error) {
        let pending = self.remove(index);
        self.events.push_back(pending.finish(Err(error)));
        self.lookup.require();
    }

    fn remove(&mut self, index: usize) -> Pending {
        let pending = self.in_flight.remove(index).expect("the index was just found");
        self.window_used -= pending.window_share;
        pending
    }

    fn damaged(&mut self, damage: Damage) {
        self.stats.dropped_malformed += 1;
        let error = damage.error.map_or(Error::ReplyTooLarge, Error::from);
        if damage.seq.is_some_and(|seq| self.lookup.awaits(seq)) {
            self.looked_up(Err(error));
        } else if let Some(index) = damage.seq.and_then(|seq| self.position(seq)) {
            self.abandon(index, error);
        } else if let Some(dump) = self.in_flight.front_mut()
            && dump.request.ends_with == EndsWith::Done
        {
            // The unreadable bytes may have been a part of it.
            dump.defer_error(error);
        }
    }

    fn looked_up(&mut self, answer: Result<Family, Error>) {
        let new_id = answer.as_ref().map(|family| family.id);
        self.window_used = 0;
        let mut requeued = 0;
        while let Some(mut pending) = self.in_flight.pop_front() {
            if pending.awaits_lookup && new_id != Ok(pending.family_id) {
                self.waiting.insert(requeued, pending);
                requeued += 1;
            } else {
                let error = pending.deferred_error.take().unwrap_or(Error::Lost);
                self.events.push_back(pending.finish(Err(error)));
            }
        }
        if let Err(error) = &answer {
            self.fail_all(error);
        }
        self.subscriptions.looked_up(&answer, &mut self.events);
        self.timers.queue.stop(Timer::Lookup);
        self.lookup.finish(answer.ok());
        self.has_just_looked_up = !self.waiting.is_empty();
    }
}

pub(super) fn refusal(ack: Ack<'_>) -> Error {
    Error::Refused {
        errno: ack.errno,
        text: ack.text.map(Into::into),
        offset: ack
            .offset
            .or(ack.missing_nest)
            .and_then(|offset| offset.checked_sub(HEADER_BYTES as u32)),
        missing_attribute: ack.missing_attribute,
    }
}
