//! Dials that stall or fail, jobs in which everybody dials at once, and timers at their extremes.

use std::time::Duration;

use accelwire_core::ompi::Pattern;
use accelwire_core::ompi::endpoint::{Cause, Config, Error, Event, Link, Rejection, Request};
use accelwire_core::ompi::wire::ob1::Header;
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_testkit::ompi::{Harness, OB1, frame};

use crate::script::*;

/// Rank 0 with a send for rank 1, whose first dial has not connected.
fn dialing(config: Config) -> (Harness, Request) {
    let mut us = Harness::new(0, 3, config);
    us.window = 0;
    let send = us.endpoint.send(to(1, 1), b"queued".to_vec());
    us.run();
    (us, send)
}

fn last_dial(us: &Harness) -> Link {
    us.dials.last().unwrap().0
}

/// Ends each dial with `end` until the send fails.
fn fail_every_dial(us: &mut Harness, send: Request, end: impl Fn(&mut Harness, Link)) -> Error {
    for _ in 0..100 {
        end(us, last_dial(us));
        if let Some((_, result)) = us.sent(send) {
            return result.unwrap_err();
        }
        us.wait(Duration::from_secs(10));
    }
    panic!("it never gives up")
}

fn failing(kind: FailureKind) -> impl Fn(&mut Harness, Link) {
    move |us, link| us.endpoint.failed(link, Failure::new(Operation::Dial, kind))
}

#[test]
fn an_address_that_drops_syns_gets_a_rival_after_the_stagger() {
    let (mut us, send) = dialing(config(OB1));
    assert_eq!(us.deadline, Some(Time(0) + Duration::from_millis(250)));
    us.wait(Duration::from_millis(250));
    let [(stalled, _, 0), (rival, _, 1)] = us.dials[..] else { panic!("{:?}", us.dials) };
    us.endpoint.write_done(rival, us.endpoint.write_buf(rival).len());
    us.run();
    assert_eq!(us.closed, [stalled]);
    us.window = usize::MAX;
    us.feed(rival, &us.hello(1));
    assert_eq!((us.sent(send).unwrap().1, us.deadline), (Ok(()), None));
}

#[test]
fn dials_that_all_stall_stay_few_and_end() {
    let (mut us, send) = dialing(config(OB1));
    while let Some(deadline) = us.deadline {
        assert!(us.dials.len() - us.closed.len() <= 4 && deadline < Time(60_000_000_000));
        us.wait(deadline.since(us.now));
    }
    assert_eq!(blame(us.sent(send).unwrap().1), (1, Cause::Unreachable));
}

#[test]
fn our_own_lack_of_descriptors_is_not_held_against_the_peer() {
    let (mut us, send) = dialing(config(OB1));
    let error = fail_every_dial(&mut us, send, failing(FailureKind::OutOfDescriptors));
    assert!(matches!(error, Error::NoDescriptors { .. }) && error.to_string().contains("ulimit"));
    us.window = usize::MAX;
    let again = us.endpoint.send(to(1, 1), vec![]);
    us.run();
    us.feed(last_dial(&us), &us.hello(1));
    assert_eq!((us.sent(again).unwrap().1, gone(&us, 1)), (Ok(()), None));
}

#[test]
fn a_refused_hello_and_a_stranger_are_named_as_such() {
    let cause = |end: fn(&mut Harness, Link)| {
        let (mut us, send) = dialing(config(OB1));
        us.window = usize::MAX;
        us.run();
        blame(Err::<(), _>(fail_every_dial(&mut us, send, end))).1
    };
    assert_eq!(cause(Harness::end), Cause::HelloRefused);
    let stranger = cause(|us, link| us.feed(link, &us.hello(2)));
    assert!(stranger.to_string().starts_with("rank 2 of job 1 answers at its address"));
}

#[test]
fn a_peer_that_dies_with_our_dial_in_its_queue_is_unreachable() {
    let (mut us, send) = dialing(config(OB1));
    us.window = usize::MAX;
    us.run();
    us.end(last_dial(&us));
    let error = fail_every_dial(&mut us, send, failing(FailureKind::Refused));
    assert_eq!(blame(Err::<(), _>(error)), (1, Cause::Unreachable));
}

#[test]
fn a_waiting_send_says_why_the_last_dial_failed() {
    let (mut us, send) = dialing(config(OB1));
    let link = last_dial(&us);
    failing(FailureKind::Refused)(&mut us, link);
    us.run();
    let text = us.stage(send).unwrap().to_string();
    assert_eq!(text, "our last dial to rank 1 failed: cannot connect: nothing listens there");
}

#[test]
fn time_spent_computing_is_not_held_against_a_peer() {
    let (mut us, send) = dialing(config(OB1));
    us.window = usize::MAX;
    us.run();
    let (link, hello) = (last_dial(&us), us.hello(1));
    us.wire(link).input.extend(hello);
    us.now = us.now + Duration::from_secs(3600);
    us.endpoint.resume(us.now);
    assert_eq!(us.sent(send).unwrap().1, Ok(()));
}

#[test]
fn a_whole_job_may_connect_before_any_rank_says_hello() {
    let mut us = Harness::new(0, 1001, config(OB1));
    let links: Vec<Link> = (1..=1000).map(|_| us.endpoint.accept()).collect();
    for (rank, &link) in (1..).zip(&links) {
        let hello = us.hello(rank);
        us.endpoint.read_buf(link).unwrap().copy_from_slice(&hello);
        us.endpoint.read_done(link, hello.len());
        us.wires.insert(link, Default::default());
    }
    us.run();
    let connected = us.events.iter().filter(|event| matches!(event, Event::Connected { .. }));
    assert_eq!((connected.count(), us.closed.len()), (1000, 0));
}

/// The harness checks that each `poll` comes to `Wait`, with a deadline that lies ahead.
#[test]
fn every_timer_works_at_zero_and_at_its_maximum() {
    for choice in 0..32 {
        let timer = |bit: u32| if choice >> bit & 1 == 0 { Duration::ZERO } else { Duration::MAX };
        let mut config = config(OB1);
        (config.hello_timeout, config.dial_stagger) = (timer(0), timer(1));
        (config.redial_interval, config.redial_timeout) = (timer(2), timer(3));
        config.linger_timeout = timer(4);
        let (mut us, send) = dialing(config);
        us.window = usize::MAX;
        let (open, silent) = (us.connect(2), us.accept());
        us.endpoint.receive(Pattern::ANY, vec![]);
        for round in 1..=20 {
            let link = last_dial(&us);
            failing(FailureKind::Refused)(&mut us, link);
            us.run();
            assert!(us.dials.len() <= round, "it dials without a pause");
            us.wait(Duration::from_secs(1));
        }
        assert_eq!(us.closed.contains(&silent), timer(0).is_zero());
        assert!(us.sent(send).is_some() || !timer(3).is_zero());
        us.endpoint.shutdown();
        us.run();
        us.wait(Duration::from_secs(1 << 30));
        assert_eq!(us.closed.contains(&open), timer(4).is_zero());
        us.endpoint.abort();
        us.run();
        assert!(us.events.contains(&Event::Finished) && us.closed.len() == us.wires.len());
    }
}

#[test]
fn a_dial_that_lost_the_race_and_is_unanswered_ends_with_a_goodbye() {
    let goodbye = frame(Header::Goodbye, b"");
    for ending in 0..3 {
        let mut us = Harness::new(2, 3, config(OB1));
        us.endpoint.send(to(1, 1), vec![]);
        us.run();
        let (ours, theirs) = (last_dial(&us), us.accept());
        us.feed(theirs, &us.hello(1));
        match ending {
            0 => us.endpoint.shutdown(),
            1 => us.feed(theirs, &goodbye),
            _ => us.wait(Duration::from_secs(600)),
        }
        assert_eq!(us.output(ours), [&us.hello(2)[..21], b"aw1", &goodbye].concat());
        assert!(us.wire(ours).output_closed && !us.closed.contains(&ours));
        us.feed(ours, &us.hello(1));
        us.end(ours);
        assert!(us.closed.contains(&ours));
    }
}

#[test]
fn a_peers_dial_that_ends_with_a_goodbye_costs_none_of_its_messages() {
    for deferred in [false, true] {
        let (mut us, _) = dialing(config(OB1));
        us.window = usize::MAX;
        us.run();
        let (ours, stale) = (last_dial(&us), us.accept());
        if !deferred {
            us.feed(ours, &us.hello(1));
        }
        us.feed(stale, &[us.hello(1), frame(Header::Goodbye, b"")].concat());
        assert_eq!(rejection(&us, stale), deferred.then_some(Rejection::Ended));
        if deferred {
            us.feed(ours, &us.hello(1));
        }
        us.feed(ours, &eager(1, 1, b"last"));
        assert!(us.endpoint.probe(from(1, 1)).unwrap().is_some() && us.closed == [stale]);
    }
}
