//! The machines for a fabric of whole messages: order, lateness, repeats, buffers and timers.

use std::sync::Arc;
use std::time::Duration;

use accelwire_core::cdi::connection::{Config, Error, Event, Receiver, SendId, Transmitter};
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::wire::Metadata;
use accelwire_testkit::cdi::network::{Network, Side};
use accelwire_testkit::cdi::pair::Pair;
use accelwire_testkit::cdi::{RX, TX, pattern, short_probe, tagged};

use crate::endpoint::brief;
use crate::ms;

fn send(pair: &mut Pair, numbers: std::ops::Range<u64>, size: usize) {
    numbers.for_each(|n| _ = pair.tx.send(tagged(n), pattern(n, size)));
}

#[test]
fn messages_and_completions_may_come_in_any_order() {
    for seed in 0..20 {
        let mut pair = Pair::connected(short_probe());
        send(&mut pair, 0..4, 30_000);
        let mut messages = pair.take_messages();
        fastrand::Rng::with_seed(seed).shuffle(&mut messages);
        pair.deliver(&messages);
        assert_eq!(brief(pair.rx_events), "0, 1, 2, 3");
        assert_eq!(brief(pair.tx_events), "0 Ok(()), 1 Ok(()), 2 Ok(()), 3 Ok(())");
    }
}

#[test]
fn the_start_time_is_when_the_first_packet_is_cut_unless_the_sender_gave_one() {
    let mut pair = Pair::connected(short_probe());
    pair.tx.set_utc(pair.now, Duration::from_secs(1_800_000_000));
    send(&mut pair, 0..1, 1);
    pair.tx.send(Metadata { tx_start_us: 7, ..tagged(1) }, vec![]);
    pair.wait(ms(25));
    pair.carry();
    let starts: Vec<u64> = pair.payloads().iter().map(|it| it.metadata.tx_start_us).collect();
    assert_eq!(starts, [1_800_000_000_025_000, 7]);
}

#[test]
fn both_ends_show_their_queue_their_late_count_and_their_percentiles() {
    let mut pair = Pair::connected(short_probe());
    for n in 1..=100 {
        pair.tx.send(Metadata { max_latency_us: 90_000, ..tagged(n) }, vec![0; 5000]);
        let messages = pair.take_messages();
        pair.deliver(&messages[..1]);
        let (tx, rx) = (pair.tx.peer_stats(), pair.rx.peer_stats(TX).unwrap());
        assert_eq!((tx.queued_payloads, tx.queued_bytes, rx.queued_payloads), (1, 5000, 1));
        pair.wait(ms(n));
        pair.deliver(&messages[1..]);
    }
    for stats in [pair.tx.peer_stats(), pair.rx.peer_stats(TX).unwrap()] {
        assert_eq!((stats.queued_payloads, stats.payloads, stats.late_payloads), (0, 100, 10));
        let percentiles = [stats.latency_p50, stats.latency_p90, stats.latency_p99];
        for (measured, exact) in percentiles.into_iter().zip([50, 90, 99].map(ms)) {
            assert!((exact..=exact.mul_f64(1.032)).contains(&measured), "{stats:?}");
        }
        assert_eq!(stats.latency_max, ms(100));
    }
    let late = pair.tx_events.iter().filter(|it| matches!(it, Event::Sent { late: true, .. }));
    assert_eq!(
        (late.count(), pair.payloads().into_iter().filter(Payload::is_late).count()),
        (10, 10)
    );
    pair.tx.restart_latencies();
    assert_eq!((pair.tx.peer_stats().latency_max, pair.tx.stats().late_payloads), (ms(0), 10));
}

#[test]
fn a_stale_payload_is_dropped_unless_it_has_begun() {
    let mut config = short_probe();
    config.stale_after = Some(ms(20));
    let mut pair = Pair::connected(config);
    send(&mut pair, 0..2, 30_000);
    let first = pair.tx.next_message(pair.tx_link, pair.now).unwrap();
    let first = (first.number, [first.header, first.data].concat());
    pair.deliver(&[first]);
    pair.wait(ms(21));
    send(&mut pair, 2..3, 30_000);
    pair.carry();
    assert_eq!(pair.tx.stats().stale_payloads, 1);
    assert_eq!(brief(pair.tx_events), "0 Ok(()), 1 Err(Stale), 2 Ok(())");
    assert_eq!(brief(pair.rx_events), "0, 2");
}

#[test]
fn the_queue_has_room_below_both_limits_and_always_for_one() {
    for (max_payloads, max_bytes, expected) in [(3, usize::MAX, 3), (9, 101, 2), (0, 0, 1)] {
        let mut config = short_probe();
        (config.max_queued_payloads, config.max_queued_bytes) = (max_payloads, max_bytes);
        let mut pair = Pair::connected(config);
        while pair.tx.has_room() {
            send(&mut pair, 0..1, 100);
        }
        assert_eq!(pair.tx.pending(), expected);
        pair.carry();
        assert!(pair.tx.has_room());
    }
}

#[test]
fn payloads_whose_confirmation_was_lost_are_marked_when_they_come_again() {
    let mut pair = Pair::connected(short_probe());
    send(&mut pair, 0..4, 100);
    let messages = pair.take_messages();
    pair.deliver(&messages[..1]);
    messages[1..3].iter().for_each(|(_, it)| _ = pair.rx.receive(pair.rx_link, it, pair.now));
    pair.reconnect();
    send(&mut pair, 1..4, 100);
    // Later on the same payload is news: a user may well send a picture twice.
    send(&mut pair, 3..4, 100);
    pair.carry();
    let seen: Vec<_> =
        pair.payloads().iter().map(|it| (it.metadata.user_data, it.repeated)).collect();
    assert_eq!(
        seen,
        [(0, false), (1, false), (2, false), (1, true), (2, true), (3, false), (3, false)]
    );
}

#[test]
fn payloads_that_all_look_alike_are_never_taken_for_repeats() {
    let mut pair = Pair::connected(short_probe());
    for _ in 0..2 {
        (0..3).for_each(|_| send(&mut pair, 0..1, 100));
        pair.carry();
        pair.reconnect();
    }
    assert_eq!(pair.payloads().iter().filter(|payload| !payload.repeated).count(), 6);
}

#[test]
fn a_pause_keeps_the_connection_and_does_not_count_against_missing_packets() {
    let mut pair = Pair::connected(short_probe());
    send(&mut pair, 0..2, 100);
    let messages = pair.take_messages();
    pair.deliver(&messages[1..]);
    pair.rx.set_paused(true);
    assert!(!pair.rx.wants_messages(pair.rx_link));
    pair.wait(ms(15_000));
    pair.rx.set_paused(false);
    pair.wait(ms(100));
    pair.deliver(&messages[..1]);
    assert_eq!(brief(pair.rx_events), "0, 1");
}

#[test]
fn a_shared_payload_is_let_go_when_its_send_ends() {
    let (mut pair, frame) = (Pair::connected(short_probe()), Arc::<[u8]>::from(pattern(0, 9000)));
    pair.tx.send_shared(tagged(0), frame.clone());
    pair.carry();
    pair.tx.send_shared(tagged(0), frame.clone());
    assert_eq!(Arc::strong_count(&frame), 2);
    pair.reconnect();
    assert_eq!(Arc::strong_count(&frame), 1);
    assert_eq!(brief(pair.tx_events), "0 Ok(()), 1 Err(Interrupted), Down(Fabric), Up");
}

#[test]
fn each_payload_is_built_in_the_smallest_supplied_buffer_that_holds_it() {
    let mut pair = Pair::connected(short_probe());
    let buffers = [50_000, 1000, 50_000, 50_000].map(Vec::<u8>::with_capacity);
    let mut places = buffers.each_ref().map(|buf| buf.as_ptr());
    buffers.into_iter().for_each(|buf| pair.rx.supply(buf));
    send(&mut pair, 0..1, 900);
    send(&mut pair, 1..4, 50_000);
    pair.carry();
    let payloads = pair.payloads();
    let mut used: Vec<_> = payloads.iter().map(|payload| payload.data.as_ptr()).collect();
    assert_eq!(used[0], places[1]);
    used.sort();
    places.sort();
    assert_eq!(used, places);
}

#[test]
fn a_recycled_frame_is_kept_for_a_frame() {
    let (mut pair, frame) = (Pair::connected(short_probe()), Vec::with_capacity(500_000));
    let place = frame.as_ptr();
    pair.rx.recycle(TX, frame);
    send(&mut pair, 0..1, 900);
    send(&mut pair, 1..2, 400_000);
    pair.carry();
    let used: Vec<_> = pair.payloads().iter().map(|it| it.data.as_ptr() == place).collect();
    assert_eq!(used, [false, true]);
}

#[test]
fn a_caller_who_was_away_for_minutes_keeps_its_connection() {
    let mut pair = Pair::connected(short_probe());
    send(&mut pair, 0..1, 100);
    let messages = pair.take_messages();
    pair.settle();
    pair.now = pair.now + Duration::from_secs(600);
    pair.tx.resume(pair.now);
    pair.rx.resume(pair.now);
    pair.settle();
    pair.deliver(&messages);
    assert_eq!([brief(pair.tx_events), brief(pair.rx_events)], ["0 Ok(())", "0"]);
}

/// The network checks that every deadline lies ahead, and would never return from a machine that
/// spins.
#[test]
fn every_timer_may_be_zero_or_the_maximum() {
    let timers: [fn(&mut Config) -> &mut Duration; 9] = [
        |config| &mut config.probe.reset_interval,
        |config| &mut config.probe.retry_interval,
        |config| &mut config.probe.ping_interval,
        |config| &mut config.probe.silence_timeout,
        |config| &mut config.probe.stage_timeout,
        |config| &mut config.probe.confirm_timeout,
        |config| &mut config.payload.hold_timeout,
        |config| &mut config.close_pause,
        |config| config.stale_after.insert(Duration::ZERO),
    ];
    for (index, timer) in timers.into_iter().enumerate() {
        for value in [Duration::ZERO, Duration::MAX] {
            let mut config = short_probe();
            *timer(&mut config) = value;
            let mut network = Network::new(config, 0);
            network.start(Side::Rx);
            network.start(Side::Tx);
            network.run_until(ms(100), Network::is_agreed).expect("they connect");
            network.tx.as_mut().unwrap().send(tagged(0), vec![0]);
            network.run(ms(100));
            assert_eq!(network.tx.as_ref().unwrap().stats().payloads, 1, "{index}: {value:?}");
            network.rx.as_mut().unwrap().shutdown(ms(50));
            network.run(ms(100));
            network.tx.as_mut().unwrap().shutdown();
            network.run(ms(100));
            assert!(network.tx.unwrap().is_closed() && network.rx.unwrap().is_closed());
        }
    }
}

#[test]
fn events_print_the_length_of_their_buffers() {
    let metadata = Metadata { extra: vec![0; 1290], ..tagged(0) };
    let events = [
        Event::sent(SendId(0), vec![0; 100_000], Err(Error::Stale)),
        Event::payload(TX, Payload::new(0, metadata, vec![0; 100_000])),
    ];
    for text in events.map(|event| format!("{event:?}")) {
        assert!(text.contains("[100000 bytes]") && text.len() < 400, "{text}");
    }
}

#[test]
#[should_panic = "`read_done` was given 513 bytes, but only 512 were offered"]
fn reading_more_of_a_datagram_than_was_offered_is_loud() {
    Receiver::new(RX, Config::default()).read_done(513, TX);
}

#[test]
#[should_panic = "`write_done` was given 1 bytes, but only 0 were offered"]
fn writing_a_datagram_that_was_not_offered_is_loud() {
    Transmitter::new(TX, RX, Config::default()).write_done(1);
}

#[test]
#[should_panic = "message 1 was completed twice"]
fn completing_a_message_twice_is_loud() {
    let mut pair = Pair::connected(short_probe());
    pair.tx.completed(pair.tx_link, 1);
}
