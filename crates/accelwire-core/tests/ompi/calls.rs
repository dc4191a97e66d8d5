//! Leaving a job in a hurry, the job's own settings, and mistakes of the caller.

use accelwire_core::ompi::endpoint::{Error, Event, Request, Status};
use accelwire_core::ompi::wire::ob1::Header;
use accelwire_core::ompi::{Pattern, Rank};
use accelwire_testkit::ompi::{Harness, OB1, frame, frames};

use crate::script::*;

#[test]
fn a_shutdown_says_whom_it_waits_for_and_an_abort_ends_it() {
    let (mut us, link) = connected();
    let receive = us.endpoint.receive(from(1, 1), vec![1; 9]);
    us.feed(link, &rendezvous(1, 0, 9, b""));
    let sends = [1, 2].map(|rank| us.endpoint.send(to(rank, 1), vec![2; 100_000]));
    us.endpoint.shutdown();
    us.run();
    let stages: Vec<_> = us.endpoint.delay(None).stages.iter().map(ToString::to_string).collect();
    assert_eq!(
        stages,
        ["rank 1 has posted no matching receive", "rank 2 has not answered our dial"]
    );

    us.endpoint.abort();
    assert_eq!(us.received(receive), Some((vec![1; 9], Err(Error::Aborted))));
    for send in sends {
        assert_eq!(us.sent(send), Some((vec![2; 100_000], Err(Error::Aborted))));
    }
    assert_eq!((us.events.last(), us.closed.len()), (Some(&Event::Finished), 2));
}

#[test]
fn frames_keep_to_the_jobs_limits() {
    let mut config = config(OB1);
    (config.eager_limit, config.rndv_eager_limit, config.max_send_size) = (1000, 100, 2000);
    config.reassembly.use_put = false;
    let (mut us, link) = connected_with(config);
    us.endpoint.send(to(1, 1), vec![0; 900]);
    assert!(matches!(written(&mut us, link), Header::Match { .. }));
    us.endpoint.send(to(1, 1), vec![0; 5000]);
    let [(first, payload)] = &frames(&us.output(link))[..] else { panic!() };
    let Header::Rendezvous { send, .. } = first.header else { panic!("{first:?}") };
    assert_eq!(payload.len(), 100);
    let ack = Header::Ack { flags: 0, send, receive: THEIRS, offset: 100, size: 0 };
    us.feed(link, &frame(ack, b""));
    let lengths: Vec<_> = frames(&us.output(link)).iter().map(|frame| frame.1.len()).collect();
    assert_eq!(lengths, [1968, 1968, 964]);
}

#[test]
fn a_peer_that_allows_overtaking_need_not_number_its_messages() {
    let (mut us, link) = connected();
    us.feed(link, &[eager(1, 1, b"a"), eager(0, 1, b"b"), eager(0, 1, b"c")].concat());
    for message in [b"a", b"b", b"c"] {
        let request = us.endpoint.receive(Pattern::ANY, vec![0]);
        assert_eq!(us.received(request).unwrap().0, message);
    }
}

#[test]
fn debug_gives_the_length_of_a_buffer() {
    let status = Status::new(to(1, 1), 1 << 20);
    let events = [
        Event::sent(Request::new(1), vec![0; 1 << 20], Err(Error::refused(Rank(1)))),
        Event::received(Request::new(2), vec![0; 1 << 20], Ok(status)),
    ];
    for text in events.map(|event| format!("{event:?}")) {
        assert!(text.contains("buf: [1048576 bytes]") && text.len() < 300, "{text}");
    }
}

#[test]
#[should_panic(expected = "there is no rank 3 in a job of 3")]
fn our_rank_must_be_in_the_job() {
    Harness::new(3, 3, config(OB1));
}

#[test]
#[should_panic(expected = "`read_done` was given")]
fn reading_more_than_was_offered_panics() {
    let (mut us, link) = connected();
    let offered = us.endpoint.read_buf(link).unwrap().len();
    us.endpoint.read_done(link, offered + 1);
}

#[test]
#[should_panic(expected = "`write_done` was given 1 bytes, but only 0 were offered")]
fn writing_more_than_was_offered_panics() {
    let (mut us, link) = connected();
    us.endpoint.write_done(link, 1);
}
