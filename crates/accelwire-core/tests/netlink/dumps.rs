//! Answers of several messages.

use accelwire_core::netlink::client::{Config, Error, Request};
use accelwire_core::netlink::wire::Message;
use accelwire_testkit::iaf::OVERRUN;

use crate::script::{ID, Script, config, query};

const MULTI: u16 = Message::MULTI;
const INTERRUPTED: u16 = MULTI | Message::DUMP_INTERRUPTED;

#[test]
fn the_end_may_come_alone_or_share_the_last_datagram() {
    let mut script = Script::resolved(Config::default());
    for shared in [false, true] {
        let sent = script.send(Request::dump(7, 1));
        assert_eq!(sent.flags, Message::REQUEST | Message::DUMP);
        script.feed(&[sent.reply(MULTI, b"a"), sent.reply(MULTI, b"b")].concat());
        let rest = [sent.reply(MULTI, b"c"), sent.done(0)];
        match shared {
            true => script.feed(&rest.concat()),
            false => rest.iter().for_each(|datagram| script.feed(datagram)),
        }
        assert_eq!(script.replies(), [b"a", b"b", b"c"]);
    }
}

#[test]
fn a_multipart_reply_to_a_query_is_gathered() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.feed(&[sent.reply(MULTI, b"a"), sent.reply(MULTI, b"b")].concat());
    script.feed(&sent.message(Message::DONE, MULTI, &[]));
    assert_eq!(script.replies(), [b"a", b"b"]);
}

#[test]
fn an_error_in_the_end_fails_the_dump() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(Request::dump(7, 1));
    script.feed(&[sent.reply(MULTI, b"a"), sent.done(90)].concat());
    let [(_, buf, result)] = script.ended().try_into().unwrap();
    assert!(matches!(result, Err(Error::Refused { errno: 90, .. })));
    assert_eq!(buf, b"body");
}

#[test]
fn a_dump_runs_alone() {
    let mut script = Script::resolved(Config::default());
    let first = script.send(query());
    script.client.request(Request::dump(7, 1), vec![]);
    script.client.request(query(), vec![]);
    assert_eq!(script.sent(), []);
    script.feed(&first.reply(0, b""));
    let dump = script.one_sent();
    script.feed(&dump.done(0));
    assert_eq!(script.one_sent().flags, Message::REQUEST);
}

#[test]
fn an_inconsistent_dump_is_read_to_its_end_and_started_again() {
    let mut script = Script::resolved(Config::default());
    let first = script.send(Request::dump(7, 1));
    script.feed(&[first.reply(MULTI, b"old"), first.reply(INTERRUPTED, b"old")].concat());
    assert_eq!(script.sent(), []);
    script.feed(&first.done(0));
    let second = script.one_sent();
    assert_eq!((&second.bytes[16..], second.seq == first.seq), (&first.bytes[16..], false));
    script.feed(&[second.reply(MULTI, b"new"), second.done(0)].concat());
    assert_eq!(script.replies(), [b"new"]);
}

#[test]
fn a_dump_that_keeps_changing_is_given_up() {
    let mut script = Script::resolved(config(|config| config.max_dump_retries = 2));
    script.client.request(Request::dump(7, 1), vec![]);
    for _ in 0..3 {
        let sent = script.one_sent();
        script.feed(&sent.message(Message::DONE, INTERRUPTED, &[0; 4]));
    }
    assert_eq!((script.result(), script.client.stats().dump_retries), (Err(Error::Interrupted), 2));
}

#[test]
fn a_dump_past_the_limit_is_drained_and_fails() {
    let mut script = Script::resolved(config(|config| config.max_reply_bytes = 1000));
    let sent = script.send(Request::dump(7, 1));
    (0..100).for_each(|_| script.feed(&sent.reply(MULTI, &[0; 100])));
    script.feed(&sent.done(0));
    let [(_, buf, result)] = script.ended().try_into().unwrap();
    assert_eq!(result, Err(Error::ReplyTooLarge));
    assert!(buf.capacity() <= 2000);
    script.assert_usable();
}

#[test]
fn a_dump_with_a_gap_is_never_passed_off_as_whole() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(Request::dump(7, 1));
    script.feed(&[sent.reply(MULTI, b"a"), vec![1, 2, 3]].concat());
    script.feed(&sent.done(0));
    assert!(matches!(script.result(), Err(Error::Malformed { .. })));

    let sent = script.send(Request::dump(7, 1));
    script.client.failed(OVERRUN);
    script.feed(&sent.done(0));
    assert_eq!(script.result(), Err(Error::Lost));
}

/// The kernel would refuse the second dump with `EBUSY` until the first has been read to its end.
#[test]
fn a_dump_that_timed_out_is_read_to_its_end_before_the_next_is_sent() {
    let mut script = Script::resolved(Config::default());
    let abandoned = script.send(Request::dump(7, 1));
    script.feed(&abandoned.reply(MULTI, b"a"));
    script.expire();
    assert_eq!(script.result(), Err(Error::timed_out(true)));

    script.client.request(Request::dump(7, 1), vec![]);
    for part in [abandoned.reply(MULTI, b"b"), abandoned.reply(MULTI, b"c"), abandoned.done(0)] {
        let lookup = script.one_sent();
        script.feed(&part);
        script.feed(&lookup.family("test", ID));
    }
    let next = script.one_sent();
    script.feed(&[next.reply(MULTI, b"new"), next.done(0)].concat());
    assert_eq!(script.replies(), [b"new"]);
}

#[test]
fn a_dump_whose_end_was_lost_is_not_waited_for() {
    let mut script = Script::resolved(Config::default());
    script.send(Request::dump(7, 1));
    script.expire();
    assert_eq!(script.result(), Err(Error::timed_out(true)));
    script.assert_usable();
}
