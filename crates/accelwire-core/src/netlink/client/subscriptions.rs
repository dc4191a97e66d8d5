//! Subscriptions to the family's multicast groups.
//!
//! A group's number changes when its family is registered again, and the kernel then drops our
//! membership. So a subscriber also listens to `nlctrl`, which announces each family that comes
//! or goes, and joins its groups again after a lookup.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use super::request::Pending;
use super::{Error, Event, GroupId, Loss, Step};
use crate::netlink::wire::control::{self, Family};
use crate::netlink::wire::{Generic, Message};

/// The number of `nlctrl`'s `notify` group, which is the same everywhere.
pub(super) const CONTROLLER: GroupId = GroupId(control::ID as u32);

type Events = VecDeque<Event>;

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    list: Vec<Subscription>,
    /// Each `Join` and `Leave` that `poll` has yet to give.
    pub(super) steps: VecDeque<Step>,
    watches_controller: bool,
    /// The user is told of this once a lookup has been answered. By then the notifications from
    /// before the loss have been read, and the kernel is delivering again.
    unreported: Option<Loss>,
}

#[derive(Debug)]
struct Subscription {
    name: String,
    /// `None` while the family is not registered.
    group: Option<GroupId>,
    /// The calls of `subscribe` that end when the caller has joined the group.
    requests: Vec<Pending>,
    /// The user has been told that it stands.
    confirmed: bool,
}

impl Subscriptions {
    pub(super) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    #[inline]
    pub(super) fn needs_lookup(&self) -> bool {
        self.unreported.is_some()
    }

    pub(super) fn name_of(&self, group: GroupId) -> Option<&str> {
        self.list.iter().find(|s| s.group == Some(group)).map(|s| s.name.as_str())
    }

    pub(super) fn watch_controller(&mut self) {
        if !mem::replace(&mut self.watches_controller, true) {
            self.steps.push_back(Step::Join(CONTROLLER));
        }
    }

    #[inline]
    pub(super) fn unwatch_controller_if_unused(&mut self) {
        if self.list.is_empty() && mem::take(&mut self.watches_controller) {
            self.steps.push_back(Step::Leave(CONTROLLER));
        }
    }

    /// Takes over a call of `subscribe`, now that the family is known.
    pub(super) fn add(&mut self, request: Pending, family: &Family, events: &mut Events) {
        let name = String::from(request.subscribes_to().unwrap_or_default());
        let group = match find(family, &name) {
            Ok(group) => group,
            Err(error) => return events.push_back(request.finish(Err(error))),
        };
        self.steps.push_back(Step::Join(group));
        match self.list.iter_mut().find(|s| s.name == name) {
            Some(known) => {
                known.group = Some(group);
                known.requests.push(request);
            }
            None => {
                let (group, requests) = (Some(group), alloc::vec![request]);
                self.list.push(Subscription { name, group, requests, confirmed: false });
            }
        }
    }

    pub(super) fn joined(&mut self, group: GroupId, result: Result<(), i32>, events: &mut Events) {
        let is_joined = |s: &mut Subscription| s.group == Some(group);
        if let Err(errno) = result {
            let error = Error::Refused { errno, text: None, offset: None, missing_attribute: None };
            return self
                .list
                .extract_if(.., is_joined)
                .for_each(|s| s.end(&error, &mut self.steps, events));
        }
        for subscription in self.list.iter_mut().filter(|s| s.group == Some(group)) {
            subscription.confirmed = true;
            events.extend(subscription.requests.drain(..).map(|request| request.finish(Ok(()))));
        }
    }

    pub(super) fn remove(&mut self, name: &str, events: &mut Events) {
        for subscription in self.list.extract_if(.., |s| s.name == name) {
            Subscription { confirmed: false, ..subscription }.end(
                &Error::Cancelled,
                &mut self.steps,
                events,
            );
        }
        self.unreported.take_if(|_| self.list.is_empty());
    }

    pub(super) fn end_all(&mut self, error: &Error, events: &mut Events) {
        self.unreported = None;
        self.list
            .drain(..)
            .for_each(|subscription| subscription.end(error, &mut self.steps, events));
    }

    pub(super) fn overrun(&mut self, events: &mut Events) {
        // In a flood every lookup may be lost, and the user must hear of it all the same.
        if !self.list.is_empty()
            && let Some(cause) = self.unreported.replace(Loss::Overrun)
        {
            events.push_back(Event::NotificationsLost { cause });
        }
    }

    /// Reads a notification of `nlctrl`, and tells whether the family must be looked up again.
    pub(super) fn family_changed(&mut self, family_name: &str, message: &Message<'_>) -> bool {
        let Ok(generic) = Generic::decode(message.payload) else { return false };
        let name = generic.attributes().require(control::FAMILY_NAME).and_then(|name| name.text());
        match generic.command {
            _ if name != Ok(family_name) => return false,
            // Nothing is lost yet, but a `subscribe` that is queued must not use the old numbers.
            control::NEW_FAMILY if self.list.is_empty() => {}
            control::NEW_FAMILY => _ = self.unreported.get_or_insert(Loss::FamilyRegistered),
            control::DELETE_FAMILY => self.forget_groups(),
            _ => return false,
        }
        true
    }

    /// After a loss, joins each group under the number that it has now, and reports the loss.
    pub(super) fn looked_up(&mut self, answer: &Result<Family, Error>, events: &mut Events) {
        let Some(cause) = self.unreported.take() else { return };
        match answer {
            Ok(family) => {
                for mut subscription in mem::take(&mut self.list) {
                    let found = find(family, &subscription.name);
                    subscription.group = found.as_ref().ok().copied();
                    match found {
                        Ok(group) => {
                            self.steps.push_back(Step::Join(group));
                            self.list.push(subscription);
                        }
                        Err(error) => subscription.end(&error, &mut self.steps, events),
                    }
                }
            }
            // `nlctrl` will tell when it is back.
            Err(Error::NoFamily) => self.forget_groups(),
            Err(error) => self.end_all(error, events),
        }
        if !self.list.is_empty() {
            events.push_back(Event::NotificationsLost { cause });
        }
    }

    fn forget_groups(&mut self) {
        self.list.iter_mut().for_each(|subscription| subscription.group = None);
    }
}

impl Subscription {
    fn end(self, error: &Error, steps: &mut VecDeque<Step>, events: &mut Events) {
        steps.extend(self.group.filter(|group| *group != CONTROLLER).map(Step::Leave));
        events.extend(self.requests.into_iter().map(|request| request.finish(Err(error.clone()))));
        if self.confirmed {
            events.push_back(Event::Unsubscribed { group: self.name, error: error.clone() });
        }
    }
}

fn find(family: &Family, name: &str) -> Result<GroupId, Error> {
    let found = family.groups.iter().find(|group| group.name == name);
    found.map(|group| GroupId(group.id)).ok_or_else(|| Error::NoGroup {
        known: family.groups.iter().map(|group| group.name.clone()).collect(),
    })
}
