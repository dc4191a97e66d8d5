//! The driving rules: timers at their extremes, a long absence, blocked output and misuse.

use std::time::Duration;

use accelwire_core::netlink::client::{
    Client, Config, Error, Event, Notification, Request, RequestId, Step,
};
use accelwire_core::{Failure, FailureKind, Operation, Time};

use crate::script::{Script, config, query};

const FULL: Failure = Failure::new(Operation::Write, FailureKind::OutOfBuffers);

#[test]
fn a_timeout_of_zero_ends_and_the_longest_never_does() {
    let mut hasty = Script::new(config(|config| config.request_timeout = Duration::ZERO));
    hasty.send(query());
    hasty.expire();
    assert_eq!((hasty.result(), hasty.deadline), (Err(Error::timed_out(false)), None));

    let mut patient = Script::resolved(config(|config| config.request_timeout = Duration::MAX));
    let sent = patient.send(query());
    patient.now = Time(u64::MAX - 1);
    patient.client.resume(patient.now);
    patient.run();
    patient.feed(&sent.reply(0, b"at last"));
    assert_eq!(patient.replies(), [b"at last"]);
}

#[test]
fn output_for_a_full_peer_is_offered_again_on_a_timer() {
    for (interval, again) in [(Duration::ZERO, 1_000_000), (Duration::MAX, 10_000_000_000)] {
        let mut client =
            Client::new("test", config(|config| config.write_retry_interval = interval));
        client.request(query(), vec![]);
        assert_eq!(client.poll(Time(0)), Step::Write);
        client.failed(FULL);
        assert_eq!(client.poll(Time(0)), Step::Wait(Some(Time(again))));
        let timed_out = Event::done(RequestId::new(1), vec![], Err(Error::timed_out(false)));
        let expected = if interval.is_zero() { Step::Write } else { Step::Event(timed_out) };
        assert_eq!(client.poll(Time(again)), expected);
    }
}

#[test]
fn a_reply_that_waited_while_the_caller_was_away_is_not_late() {
    for away in [Duration::from_millis(10_001), Duration::from_secs(600)] {
        let mut script = Script::resolved(Config::default());
        let sent = script.send(query());
        script.now = script.now + away;
        script.client.resume(script.now);
        script.run();
        script.feed(&sent.reply(0, b"in time"));
        assert_eq!(script.replies(), [b"in time"]);
    }
}

#[test]
fn a_flood_of_other_input_does_not_keep_a_request_for_ever() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.now = script.now + Duration::from_secs(10);
    (0..300).for_each(|_| script.feed(&sent.message(1, 0, &[])));
    assert_eq!(script.result(), Err(Error::timed_out(true)));
}

#[test]
fn only_a_request_that_has_not_been_sent_can_be_cancelled() {
    let mut script = Script::resolved(Config::default());
    let running = script.client.request(Request::dump(7, 1), vec![]);
    let queued = script.client.request(query(), b"mine".into());
    script.run();
    assert_eq!((script.client.cancel(running), script.client.cancel(queued)), (false, true));
    assert_eq!(script.ended(), [(queued, b"mine".into(), Err(Error::Cancelled))]);
}

#[test]
fn debug_shows_the_length_of_a_buffer() {
    let large = || vec![0xab; 50_000];
    let mut client = Client::new("test", Config::default());
    let done = Event::done(client.request(query(), large()), large(), Ok(()));
    let notification = Event::notification(Notification::new("news", 1, large()));
    for event in [done, notification] {
        let text = format!("{event:?}");
        assert!(text.len() < 200 && text.contains("50000"), "{text}");
    }
    assert!(format!("{client:?}").len() < 2000);
}

#[test]
#[should_panic(expected = "`write_done` was given 1 bytes, but only 0 were offered")]
fn to_report_more_than_was_offered_is_loud() {
    Client::new("test", Config::default()).write_done(1);
}

#[test]
#[should_panic(expected = "`read_buf` had offered nothing")]
fn to_read_over_an_unread_datagram_is_loud() {
    let mut client = Client::new("test", Config::default());
    client.read_done(16);
    client.read_done(16);
}
