//! Subscriptions to multicast groups.

use accelwire_core::netlink::client::{
    Backlog, Config, Error, Event, GroupId, Loss, Notification, Request, RequestId, Step,
};
use accelwire_core::netlink::wire::control::{self, Family, Group};
use accelwire_core::netlink::wire::{Generic, Message};
use accelwire_testkit::iaf::OVERRUN;

use crate::script::{ENOENT, ID, Script, Sent, config, encoded, query};

const CONTROLLER: GroupId = GroupId(16);
const NEWS: GroupId = GroupId(70);

fn family(id: u16, groups: &[(&str, GroupId)]) -> Family {
    let mut family = Family::default();
    (family.name, family.id) = ("test".into(), id);
    for (name, GroupId(id)) in groups {
        let mut group = Group::default();
        (group.name, group.id) = (name.to_string(), *id);
        family.groups.push(group);
    }
    family
}

fn body(family: &Family) -> Vec<u8> {
    let mut body = Vec::new();
    family.encode(&mut body).unwrap();
    body
}

fn message(kind: u16, seq: u32, command: u8, body: &[u8]) -> Vec<u8> {
    let mut payload = Vec::new();
    Generic { command, version: 1, reserved: 0, body }.encode(&mut payload);
    encoded(Message { kind, seq, payload: &payload, ..Message::default() })
}

fn news(body: &[u8]) -> Event {
    Event::notification(Notification::new("news", 9, body.into()))
}

impl Script {
    fn subscribed_to(family: &Family) -> Self {
        let mut script = Self::new(Config::default());
        let request = script.client.subscribe("news");
        script.describe(family);
        assert_eq!(script.take_changes(), [Step::Join(CONTROLLER), Step::Join(NEWS)]);
        script.client.joined(NEWS, Ok(()));
        assert_eq!(script.take(), [Event::done(request, vec![], Ok(()))]);
        script
    }

    fn subscribed() -> Self {
        Self::subscribed_to(&family(ID, &[("other", GroupId(69)), ("news", NEWS)]))
    }

    /// Expects a lookup, and answers it.
    fn describe(&mut self, family: &Family) {
        let lookup = self.one_sent();
        assert_eq!(lookup.kind, control::ID);
        self.feed(&lookup.reply(0, &body(family)));
    }

    fn announce(&mut self, command: u8, family: &Family) {
        self.feed_from(Some(CONTROLLER), &message(control::ID, 0, command, &body(family)));
    }

    fn notify(&mut self, group: GroupId, body: &[u8]) {
        self.feed_from(Some(group), &message(ID, 0, 9, body));
    }

    fn take_changes(&mut self) -> Vec<Step> {
        self.run();
        std::mem::take(&mut self.changes)
    }

    /// Makes a request, and answers the lookup that a subscriber sends first.
    fn send_query(&mut self, id: u16) -> Sent {
        self.client.request(query(), vec![]);
        self.describe(&family(id, &[("news", NEWS)]));
        self.one_sent()
    }

    fn take(&mut self) -> Vec<Event> {
        self.run();
        std::mem::take(&mut self.events)
    }
}

#[test]
fn notifications_come_between_replies_even_with_a_requests_sequence_number() {
    let mut script = Script::subscribed();
    let sent = script.send_query(ID);
    script.feed_from(Some(NEWS), &message(ID, sent.seq, 9, b"early"));
    script.feed(&sent.reply(0, b"reply"));
    script.feed_from(Some(NEWS), &[b"late", b"last"].map(|body| message(ID, 0, 9, body)).concat());
    let reply = Event::done(RequestId::new(2), sent.reply(0, b"reply"), Ok(()));
    assert_eq!(script.take(), [news(b"early"), reply, news(b"late"), news(b"last")]);
    assert_eq!((script.client.stats().notifications, script.deadline), (3, None));
}

#[test]
fn an_unknown_group_is_an_error_that_lists_the_known_ones() {
    let mut script = Script::new(Config::default());
    script.client.subscribe("nwes");
    script.describe(&family(ID, &[("other", GroupId(69)), ("news", NEWS)]));
    let [Event::Done { result: Err(error), .. }] = &script.take()[..] else { panic!() };
    assert!(error.to_string().ends_with("it has other, news"), "{error}");
    assert_eq!(script.take_changes(), [Step::Join(CONTROLLER), Step::Leave(CONTROLLER)]);
    assert!(!script.client.is_subscribed());
}

#[test]
fn a_group_that_the_socket_may_not_join_fails_the_subscription() {
    let mut script = Script::new(Config::default());
    let request = script.client.subscribe("news");
    script.describe(&family(ID, &[("news", NEWS)]));
    script.client.joined(NEWS, Err(1));
    let refused = Event::done(request, b"news".into(), Err(Error::refused(1, None)));
    assert!(script.take().contains(&refused) && !script.client.is_subscribed());
}

#[test]
fn after_leaving_what_was_still_in_the_socket_is_dropped() {
    let mut script = Script::subscribed();
    script.client.unsubscribe("news");
    assert_eq!(script.take_changes(), [Step::Leave(NEWS), Step::Leave(CONTROLLER)]);
    script.notify(NEWS, b"late");
    assert_eq!((script.take(), script.client.stats().dropped_stale), (vec![], 1));
    script.assert_usable();
}

#[test]
fn an_overrun_is_told_after_the_notifications_that_came_before_it() {
    let mut script = Script::subscribed();
    script.client.failed(OVERRUN);
    // The kernel drops this lookup's answer too, until the socket has been read empty.
    assert_eq!(script.one_sent().kind, control::ID);
    script.notify(NEWS, b"fitted");
    script.expire();
    script.describe(&family(ID, &[("news", NEWS)]));
    script.notify(NEWS, b"after");
    let lost = Event::notifications_lost(Loss::Overrun);
    assert_eq!(script.take(), [news(b"fitted"), lost, news(b"after")]);
    assert_eq!(script.take_changes(), [Step::Join(NEWS)]);
}

#[test]
fn a_request_waits_until_a_socket_that_overflowed_unseen_has_been_read() {
    let mut script = Script::subscribed();
    let request = script.client.request(Request::action(7, 1), vec![]);
    assert_eq!(script.one_sent().kind, control::ID);
    script.client.failed(OVERRUN);
    assert_eq!(script.one_sent().kind, control::ID);
    script.expire();
    script.describe(&family(ID, &[("news", NEWS)]));
    let sent = script.one_sent();
    script.feed(&sent.error(0));
    let lost = Event::notifications_lost(Loss::Overrun);
    assert_eq!(script.take(), [lost, Event::done(request, vec![], Ok(()))]);
}

#[test]
fn a_flood_that_loses_every_lookup_is_still_told() {
    let mut script = Script::subscribed();
    script.client.failed(OVERRUN);
    script.run();
    script.client.failed(OVERRUN);
    assert_eq!(script.take(), [Event::notifications_lost(Loss::Overrun)]);
}

#[test]
fn the_subscription_follows_a_family_that_is_registered_again() {
    let mut script = Script::subscribed();
    script.announce(control::DELETE_FAMILY, &family(ID, &[]));
    // The old number may now be another family's.
    script.notify(NEWS, b"a stranger's");
    let mut stranger = family(ID, &[("news", NEWS)]);
    stranger.name = "stranger".into();
    script.announce(control::NEW_FAMILY, &stranger);
    assert_eq!((script.take(), script.sent()), (vec![], vec![]));

    let reloaded = family(ID + 1, &[("news", GroupId(90))]);
    script.announce(control::NEW_FAMILY, &reloaded);
    script.describe(&reloaded);
    script.notify(GroupId(90), b"again");
    let lost = Event::notifications_lost(Loss::FamilyRegistered);
    assert_eq!(script.take(), [lost, news(b"again")]);
    assert_eq!(script.take_changes(), [Step::Join(GroupId(90))]);
    assert_eq!(script.send_query(ID + 1).kind, ID + 1);
}

#[test]
fn a_subscription_that_waits_behind_a_dump_joins_the_group_under_its_newest_number() {
    let (mut script, old) = (Script::new(Config::default()), family(ID, &[("news", NEWS)]));
    script.client.request(Request::dump(7, 1), vec![]);
    script.client.request(query(), vec![]);
    script.client.subscribe("news");
    script.describe(&old);
    let (dump, new) = (script.one_sent(), family(ID + 1, &[("news", GroupId(90))]));
    script.announce(control::DELETE_FAMILY, &old);
    script.announce(control::NEW_FAMILY, &new);
    script.feed(&dump.done(0));
    script.describe(&new);
    assert_eq!(script.take_changes().last(), Some(&Step::Join(GroupId(90))));
}

#[test]
fn a_family_that_went_during_an_overrun_is_waited_for() {
    let mut script = Script::subscribed();
    script.client.failed(OVERRUN);
    let lookup = script.one_sent();
    script.feed(&lookup.error(ENOENT));
    assert_eq!(script.take(), [Event::notifications_lost(Loss::Overrun)]);
    assert_eq!((script.deadline, script.client.is_subscribed()), (None, true));

    let without_the_group = family(ID, &[]);
    script.announce(control::NEW_FAMILY, &without_the_group);
    script.describe(&without_the_group);
    let ended = Event::unsubscribed("news", Error::no_group(vec![]));
    assert_eq!(
        (script.take(), script.take_changes()),
        (vec![ended], vec![Step::Leave(CONTROLLER)])
    );
}

#[test]
fn the_end_of_a_batch_is_no_notification_and_damage_is_a_loss() {
    let mut script = Script::subscribed();
    for payload in [&[][..], &[0; 4]] {
        let done = encoded(Message { kind: Message::DONE, payload, ..Message::default() });
        script.feed_from(Some(NEWS), &[message(ID, 0, 9, b"one"), done].concat());
        assert_eq!(script.take(), [news(b"one")]);
    }
    let sent = script.send_query(ID);
    for damaged in [vec![1, 2, 3], sent.error(5), sent.message(ID, 0, &[9])] {
        script.feed_from(Some(NEWS), &damaged);
        assert_eq!(script.take(), [Event::notifications_lost(Loss::Unreadable)]);
    }
    script.feed(&sent.reply(0, b"unharmed"));
    assert_eq!(script.replies(), [b"unharmed"]);
}

#[test]
fn a_familys_own_header_is_not_taken_for_attributes() {
    let mut with_header = family(ID, &[("news", NEWS)]);
    with_header.header_size = 2;
    let mut script = Script::subscribed_to(&with_header);
    script.notify(NEWS, &[&[0xaa, 0xbb, 0, 0][..], &body(&with_header)].concat());
    let [Event::Notification { notification, .. }] = &script.take()[..] else { panic!() };
    assert_eq!(notification.header, [0xaa, 0xbb]);
    assert_eq!(Family::decode(notification.attributes()), Ok(with_header));
}

#[test]
fn a_backlog_marks_each_gap_once_and_keeps_every_other_event() {
    let mut backlog = Backlog::new(&config(|config| config.max_backlog_bytes = 2500));
    let (large, lost) = (|n| news(&[n; 1000]), Event::notifications_lost(Loss::Overrun));
    let done = Event::done(RequestId::new(1), vec![0; 9000], Ok(()));
    (1..=5).map(large).chain([done.clone()]).for_each(|event| backlog.push(event));
    assert_eq!(backlog.pop(), Some(large(1)));
    (6..=7).map(large).for_each(|event| backlog.push(event));
    let rest = Vec::from_iter(std::iter::from_fn(|| backlog.pop()));
    assert_eq!(rest, [large(2), lost.clone(), done, large(6), lost]);
    assert_eq!(backlog.dropped(), 4);
}
