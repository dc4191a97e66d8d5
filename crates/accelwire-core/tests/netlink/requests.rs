//! Lookups, matching and the window.

use accelwire_core::Time;
use accelwire_core::netlink::client::{Client, Config, Error, Event, Request, Step};
use accelwire_core::netlink::wire::{Message, control};
use accelwire_testkit::iaf::{generic, messages, raw_vectors};
use proptest::prelude::*;

use crate::script::{ENOENT, ID, Script, config, query};

#[test]
fn the_lookup_is_the_recorded_one() {
    let recorded = &raw_vectors()[0].exchanges[0];
    let mut client = Client::new("iaf_ze", Config::default());
    client.request(query(), vec![]);
    assert_eq!(client.poll(Time(0)), Step::Write);
    let (ours, theirs) = (messages(client.write_buf())[0], messages(&recorded.request)[0]);
    assert_eq!(Message { seq: theirs.seq, ..ours }, theirs);
}

#[test]
fn one_lookup_serves_every_request() {
    let mut script = Script::resolved(Config::default());
    for _ in 0..3 {
        let sent = script.send(query());
        assert_eq!((sent.kind, sent.flags), (ID, Message::REQUEST));
        assert_eq!(generic(&sent.bytes).body, b"body");
        script.feed(&sent.reply(0, b"data"));
        assert_eq!(script.replies(), [b"data"]);
    }
    assert_eq!((script.client.stats().lookups, script.deadline), (1, None));
    assert_eq!(script.client.family().unwrap().id, ID);
}

#[test]
fn a_missing_family_fails_all_that_wait_and_is_asked_for_again() {
    let mut script = Script::new(Config::default());
    script.client.request(query(), b"one!".to_vec());
    let lookup = script.send(query());
    script.feed(&lookup.error(ENOENT));
    let ended: Vec<_> = script.ended().into_iter().map(|(_, buf, result)| (buf, result)).collect();
    assert_eq!(ended, [b"one!", b"body"].map(|buf| (buf.to_vec(), Err(Error::NoFamily))));
    script.assert_usable();
}

#[test]
fn requests_follow_a_reloaded_driver_to_its_new_id_in_order() {
    let mut script = Script::resolved(Config::default());
    let stale = [script.send(query()), script.send(Request::action(8, 1))];
    script.feed(&stale[0].error(ENOENT));
    script.client.request(Request::query(9, 1), vec![]);
    script.feed(&stale[1].error(ENOENT));
    script.resolve(ID + 1);
    let again: Vec<_> = script.sent().iter().map(|s| (s.kind, generic(&s.bytes).command)).collect();
    assert_eq!(again, [(ID + 1, 7), (ID + 1, 8), (ID + 1, 9)]);
    assert_eq!(script.results(), []);
}

#[test]
fn the_familys_own_enoent_is_reported_and_not_repeated() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.feed(&sent.error(ENOENT));
    script.resolve(ID);
    assert!(matches!(script.result(), Err(Error::Refused { errno: ENOENT, .. })));
    assert_eq!(script.sent(), []);
}

#[test]
fn an_unloaded_driver_is_a_missing_family() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.feed(&sent.error(ENOENT));
    let lookup = script.one_sent();
    script.feed(&lookup.error(ENOENT));
    assert_eq!((script.result(), script.client.family()), (Err(Error::NoFamily), None));
}

#[test]
fn an_action_ends_with_its_ack_and_keeps_its_reply_and_warning() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(Request::action(7, 1));
    assert_eq!(sent.flags, Message::REQUEST | Message::ACK);
    script.feed(&[sent.reply(Message::MULTI, b"data"), sent.done(0)].concat());
    assert_eq!(script.results(), []);
    script.feed(&sent.ack(|ack| ack.text = Some("deprecated".into())));
    assert!(matches!(script.events.remove(0), Event::Warning { text, .. } if text == "deprecated"));
    assert_eq!(script.replies(), [b"data"]);
}

#[test]
fn an_extended_error_points_into_the_callers_buffer() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.feed(&sent.ack(|ack| {
        (ack.errno, ack.text) = (22, Some("too wide".into()));
        (ack.offset, ack.missing_attribute) = (Some(28), Some(3));
    }));
    let error = script.result().unwrap_err();
    assert!(matches!(error, Error::Refused { offset: Some(8), missing_attribute: Some(3), .. }));
    let text = "the kernel refused the request: too wide: invalid argument (EINVAL, errno 22)";
    assert_eq!(error.to_string(), format!("{text}; the nest at byte 8 lacks attribute 3"));
    assert!(!error.is_retryable());
}

#[test]
fn an_error_without_text_still_says_something() {
    let mut script = Script::resolved(Config::default());
    for (errno, words) in [(1, "CAP_NET_ADMIN"), (22, "invalid"), (34, "range"), (95, "supported")]
    {
        let sent = script.send(query());
        script.feed(&sent.error(errno));
        assert!(script.result().unwrap_err().to_string().contains(words));
    }
}

#[test]
fn a_thousand_requests_share_few_writes_and_never_pass_the_window() {
    let mut script = Script::resolved(Config::default());
    let ids: Vec<_> = (0..1000).map(|_| script.client.request(query(), vec![])).collect();
    let mut under_way = std::collections::VecDeque::from(script.sent());
    while let Some(sent) = under_way.pop_front() {
        assert!((under_way.len() + 1) * (2 * 512 + 1024) <= 128 << 10);
        script.feed(&sent.reply(0, b""));
        under_way.extend(script.sent());
    }
    assert!(script.ended().iter().map(|(id, ..)| *id).eq(ids));
    assert!(script.writes < 40, "{} writes", script.writes);
}

#[test]
fn limits_refuse_at_once_and_return_the_buffer() {
    let mut script = Script::resolved(config(|config| config.max_requests = 1));
    script.client.request(query().reply_bytes(usize::MAX), vec![]);
    script.client.request(query(), vec![0; 70_000]);
    script.send(query());
    script.client.request(query(), vec![1]);
    let ended: Vec<_> = script.ended().into_iter().map(|(_, buf, r)| (buf.len(), r)).collect();
    let (large, many) = (Err(Error::RequestTooLarge), Err(Error::TooManyRequests));
    assert_eq!(ended, [(0, large.clone()), (70_000, large), (1, many)]);
}

#[test]
fn a_name_that_cannot_be_sent_is_refused() {
    for name in ["nl\0ctrl".into(), "x".repeat(70_000)] {
        let mut script = Script::new(Config::default());
        script.client = Client::new(&name, Config::default());
        script.client.request(query(), vec![]);
        assert_eq!((script.result(), script.sent()), (Err(Error::BadName), vec![]));
    }
}

#[test]
fn blocked_output_stays_as_offered_while_timers_run() {
    let mut client = Client::new(control::NAME, Config::default());
    client.request(query(), vec![]);
    assert_eq!(client.poll(Time(0)), Step::Write);
    let offered = client.write_buf().to_vec();
    let Step::Wait(Some(deadline)) = client.poll(Time(1)) else { panic!() };
    client.request(query(), vec![]);
    assert!(matches!(client.poll(deadline), Step::Event(Event::Done { result: Err(_), .. })));
    assert!(matches!(client.poll(deadline), Step::Wait(Some(later)) if later > deadline));
    assert_eq!(client.write_buf(), offered);
    assert!(client.read_buf().is_some() && format!("{client:?}").len() < 2000);
}

proptest! {
    #![proptest_config(accelwire_testkit::seeded(64))]

    #[test]
    fn replies_in_any_order_find_their_requests(
        order in Just((0..20_u32).collect::<Vec<_>>()).prop_shuffle(),
        per_datagram in 1..20_usize,
    ) {
        let mut script = Script::resolved(Config::default());
        let ids: Vec<_> = order.iter().map(|_| script.client.request(query(), vec![])).collect();
        let sent = script.sent();
        for chunk in order.chunks(per_datagram) {
            let reply = |n: &u32| sent[*n as usize].reply(0, &n.to_ne_bytes());
            script.feed(&chunk.iter().flat_map(reply).collect::<Vec<_>>());
        }
        let ended = script.ended();
        prop_assert_eq!(ended.len(), order.len());
        for ((id, buf, _), n) in ended.into_iter().zip(order) {
            prop_assert_eq!((id, generic(&buf).body), (ids[n as usize], &n.to_ne_bytes()[..]));
        }
    }
}
