//! Lost, late, damaged and forged answers.

use std::time::Duration;

use accelwire_core::netlink::client::{Config, Error};
use accelwire_core::netlink::wire::{Message, control};
use accelwire_testkit::iaf::{OVERRUN, PEER_GONE};

use crate::script::{ID, Script, Sent, config, query};

#[test]
fn a_timed_out_requests_share_is_not_handed_on_until_the_socket_is_clear() {
    let mut script = Script::resolved(config(|config| config.max_window_bytes = 2048));
    let late = script.send(query());
    script.expire();
    let error = script.result().unwrap_err();
    assert!(matches!(error, Error::TimedOut { sent: true, .. }) && error.is_retryable());

    let lookup = script.send(query());
    script.feed(&late.reply(0, b"late"));
    assert_eq!((script.sent(), script.results()), (vec![], vec![]));
    script.feed(&lookup.family("test", ID));
    let sent = script.one_sent();
    script.feed(&sent.reply(0, b"data"));
    assert_eq!(script.replies(), [b"data"]);
    assert_eq!((script.client.stats().timeouts, script.client.stats().dropped_stale), (1, 1));
}

#[test]
fn the_deadline_covers_the_wait_to_be_sent_and_lost_replies_do_not_close_the_window() {
    let mut script = Script::resolved(config(|config| config.max_window_bytes = 2048));
    script.client.request(query(), vec![]);
    script.send(query());
    script.expire();
    let errors: Vec<_> = script.results().into_iter().map(|r| r.unwrap_err().to_string()).collect();
    assert!(errors[0].ends_with("may have been executed") && errors[1].ends_with("was not sent"));
    script.assert_usable();
}

#[test]
fn a_lost_lookup_is_repeated_for_the_requests_that_still_wait() {
    let mut script = Script::new(Config::default());
    let lost = script.send(query());
    script.now = script.now + Duration::from_secs(9);
    script.client.request(query(), vec![]);
    script.expire();
    assert!(matches!(script.result(), Err(Error::TimedOut { sent: false, .. })));
    script.feed(&lost.family("test", ID));
    script.resolve(ID);
    assert_eq!(script.one_sent().kind, ID);
}

#[test]
fn after_an_overrun_what_fitted_is_delivered_and_the_rest_is_lost() {
    for in_band in [false, true] {
        let mut script = Script::resolved(Config::default());
        let sent = [script.send(query()), script.send(query())];
        match in_band {
            true => script.feed(&sent[0].message(Message::OVERRUN, 0, &[])),
            false => script.client.failed(OVERRUN),
        }
        script.client.request(query(), vec![]);
        // The socket is still congested, so this lookup's answer is dropped too.
        assert_eq!(script.one_sent().kind, control::ID);
        script.feed(&sent[0].reply(0, b"data"));
        assert_eq!(script.replies(), [b"data"]);

        script.expire();
        assert!(script.now.0 <= 10_000_000);
        script.resolve(ID);
        assert_eq!(script.result(), Err(Error::Lost));
        assert_eq!((script.one_sent().kind, script.client.stats().overruns), (ID, 1));
    }
}

#[test]
fn a_lost_peer_ends_everything_and_may_come_back() {
    let mut script = Script::resolved(Config::default());
    script.send(query());
    script.client.request(query(), vec![]);
    script.client.failed(PEER_GONE);
    assert_eq!(script.results(), [Err(Error::PeerLost), Err(Error::PeerLost)]);
    script.assert_usable();
    assert_eq!(script.client.stats().lookups, 2);
}

#[test]
fn messages_that_answer_nothing_are_dropped_and_counted() {
    let mut script = Script::resolved(Config::default());
    let sent = script.send(query());
    script.feed(&Sent { seq: sent.seq + 1, ..sent.clone() }.reply(0, b"forged"));
    script.feed(&Sent { seq: 0, ..sent.clone() }.error(1));
    script.feed(&Sent { kind: ID + 1, ..sent.clone() }.reply(0, b"another family"));
    script.feed(&sent.message(Message::NOOP, 0, &[]));
    script.feed(&sent.error(0));
    script.feed(&[0xff; 7]);
    script.feed(&[]);
    script.feed(&[sent.reply(0, b"real"), sent.reply(0, b"repeated")].concat());
    assert_eq!(script.replies(), [b"real"]);
    let stats = script.client.stats();
    assert_eq!((stats.dropped_stale, stats.dropped_unexpected, stats.dropped_malformed), (3, 3, 1));
}

#[test]
fn a_damaged_answer_fails_its_request_at_once() {
    let damages: [fn(&Sent) -> Vec<u8>; 6] = [
        |sent| sent.reply(0, b"cut short")[..22].to_vec(),
        |sent| [&8_u32.to_ne_bytes(), &sent.reply(0, b"")[4..]].concat(),
        |sent| sent.message(ID, 0, &[7]),
        |sent| sent.message(Message::ERROR, 0, &[0xff; 9]),
        |sent| sent.error(-5),
        |sent| sent.error(i32::MIN),
    ];
    let mut script = Script::resolved(Config::default());
    for damage in damages {
        let sent = script.send(query());
        script.feed(&damage(&sent));
        assert!(matches!(script.result(), Err(Error::Malformed { .. })));
        script.assert_usable();
    }
}

#[test]
fn a_datagram_that_was_cut_is_an_error() {
    let mut script = Script::resolved(config(|config| config.max_datagram_bytes = 256));
    let sent = script.send(query());
    script.feed(&sent.reply(0, &[0; 300]));
    assert_eq!(script.result(), Err(Error::ReplyTooLarge));
    script.assert_usable();
}

#[test]
fn a_bad_answer_to_a_lookup_is_not_believed() {
    let answers: [fn(&Sent) -> Vec<u8>; 6] = [
        |lookup| lookup.family("another", ID),
        |lookup| lookup.family("test", Message::ERROR),
        |lookup| lookup.family("test", ID)[..30].to_vec(),
        |lookup| lookup.reply(0, b""),
        |lookup| lookup.error(-1),
        |lookup| lookup.error(22),
    ];
    for answer in answers {
        let mut script = Script::new(Config::default());
        let lookup = script.send(query());
        script.feed(&[lookup.error(0), lookup.done(0)].concat());
        script.feed(&answer(&lookup));
        assert!(matches!(script.result(), Err(Error::Malformed { .. } | Error::Refused { .. })));
        assert_eq!(script.client.stats().dropped_unexpected, 2);
        script.assert_usable();
    }
}
