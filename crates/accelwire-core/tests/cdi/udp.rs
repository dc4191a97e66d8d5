//! The plain UDP mode.

use std::net::SocketAddrV4;

use accelwire_core::cdi::connection::Error;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::udp::{
    self, Config, Event, Receiver, Step, TransmitStep, Transmitter, TransmitterConfig,
};
use accelwire_core::cdi::wire::Metadata;
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_testkit::cdi::recording::{Line, transmitted};
use accelwire_testkit::cdi::{RX, TX, pattern, tagged};

use crate::ms;
use crate::payload::cut;
use crate::streams::{FRAME_BYTES, video};

fn events(receiver: &mut Receiver, now: Time) -> Vec<Event> {
    let next = || match receiver.poll(now) {
        Step::Event(event) => Some(event),
        Step::Wait(_) => None,
    };
    std::iter::from_fn(next).collect()
}

fn feed(receiver: &mut Receiver, from: SocketAddrV4, datagrams: &[Vec<u8>]) -> Vec<Event> {
    let feed_one = |datagram: &Vec<u8>| {
        receiver.read_buf().unwrap()[..datagram.len()].copy_from_slice(datagram);
        receiver.read_done(datagram.len(), from);
        events(receiver, Time(0))
    };
    datagrams.iter().flat_map(feed_one).collect()
}

fn brief(events: Vec<Event>) -> String {
    let one = |event| match event {
        Event::Payload { payload, .. } => payload.metadata.user_data.to_string(),
        Event::Lost { loss, .. } => format!("lost {}", loss.number),
        Event::Dropped { error, .. } => format!("{error:?}"),
        other => panic!("{other:?}"),
    };
    events.into_iter().map(one).collect::<Vec<_>>().join(", ")
}

/// Payloads of two packets each.
fn stream(count: u64) -> Vec<Vec<u8>> {
    let mut cutter = udp::cutter();
    (0..count).flat_map(|n| cut(&mut cutter, tagged(n), &[0; 2000])).collect()
}

#[test]
fn the_sdks_datagrams_are_reassembled_and_we_cut_the_same_ones() {
    for name in ["socket-adapter", "socket-adapter-avm"] {
        let recorded: Vec<Vec<u8>> = transmitted(name, "data").iter().map(Line::bytes).collect();
        let (mut cutter, mut ours) = (udp::cutter(), Vec::new());
        let mut receiver = Receiver::new(Config::default());
        for event in feed(&mut receiver, TX, &recorded) {
            let Event::Payload { payload, .. } = event else { panic!("{event:?}") };
            assert_eq!(payload.data, pattern(payload.number, 4000));
            ours.extend(cut(&mut cutter, payload.metadata, &payload.data));
        }
        assert_eq!((ours, receiver.stats().payloads), (recorded, 3));
    }
}

#[test]
fn a_receiver_may_join_late_and_reports_what_it_misses() {
    let (stream, mut receiver) = (stream(203), Receiver::new(Config::default()));
    assert_eq!(brief(feed(&mut receiver, TX, &stream[401..405])), "");
    assert_eq!(brief(events(&mut receiver, Time(0) + ms(500))), "lost 200, 201");
    assert_eq!(brief(events(&mut receiver, Time(0) + ms(2000))), "lost 202");
    assert_eq!(receiver.poll(Time(0) + ms(2000)), Step::Wait(None));
    assert_eq!(receiver.stats().dropped_payloads, 2);
}

#[test]
fn senders_are_kept_apart_and_limited() {
    let mut config = Config::default();
    (config.max_peers, config.allowed) = (2, Some(vec![*TX.ip()]));
    let (stream, mut receiver) = (stream(1), Receiver::new(config));
    let third = SocketAddrV4::new(*TX.ip(), 1);
    let mut feed = |from, datagrams: &[Vec<u8>]| brief(feed(&mut receiver, from, datagrams));
    assert_eq!(feed(third, &[vec![]]), "Payload { source: Malformed { source: Truncated } }");
    assert_eq!([feed(TX, &stream[..1]), feed(RX, &stream[1..]), feed(TX, &stream)], ["", "", "0"]);
    assert_eq!(feed(third, &stream[..1]), "Control { source: TooManyPeers }");
    assert_eq!(feed("127.0.0.2:1".parse().unwrap(), &stream[..1]), "Control { source: Stranger }");
    assert_eq!(receiver.stats().dropped_packets, 4);
}

/// What a transmitter did until its queue was empty.
#[derive(Default)]
struct Sent {
    times: Vec<Time>,
    datagrams: Vec<Vec<u8>>,
    results: Vec<Result<(), Error>>,
}

fn drain(transmitter: &mut Transmitter, mut now: Time) -> Sent {
    let mut sent = Sent::default();
    loop {
        match transmitter.poll(now) {
            TransmitStep::Event(Event::Sent { result, .. }) => sent.results.push(result),
            TransmitStep::Event(event) => panic!("{event:?}"),
            TransmitStep::Write => {
                sent.times.push(now);
                sent.datagrams.push(transmitter.write_buf().to_vec());
                transmitter.write_done(transmitter.write_buf().len());
            }
            TransmitStep::Wait(Some(deadline)) => {
                assert!(deadline > now);
                now = deadline;
            }
            TransmitStep::Wait(None) => return sent,
        }
    }
}

#[test]
fn datagrams_keep_the_pace_unless_the_payload_is_due_sooner() {
    let start = Time(0) + ms(60_000);
    // 5 MB at 1 Gb/s, or in three quarters of the latency, less the first burst.
    for (max_latency_us, expected) in [(0, 39), (1_000_000, 39), (16_000, 11)] {
        let mut transmitter = Transmitter::new(RX, TransmitterConfig::default());
        transmitter.send(Metadata { max_latency_us, ..tagged(1) }, pattern(1, 5_000_000));
        let Sent { times, datagrams, results } = drain(&mut transmitter, start);
        let elapsed = times.last().unwrap().since(start);
        assert_eq!((elapsed.as_secs_f64() * 1e3).round(), f64::from(expected));
        let burst = times.iter().filter(|&&time| time == start).count();
        assert!(burst <= times.len() / expected as usize, "{burst}");
        assert_eq!(brief(feed(&mut Receiver::new(Config::default()), TX, &datagrams)), "1");
        assert_eq!(results, [Ok(())]);
    }
}

#[test]
fn a_frame_takes_three_quarters_of_its_streams_frame_time_whatever_its_latency() {
    for max_latency_us in [0, 1, 1_000_000] {
        let mut transmitter = Transmitter::new(RX, TransmitterConfig::default());
        transmitter.set_format(StreamId(1), &video()).unwrap();
        let metadata = Metadata { max_latency_us, ..Metadata::for_stream(StreamId(1)) };
        (0..10).for_each(|_| _ = transmitter.send(metadata.clone(), vec![0; FRAME_BYTES]));
        let end = *drain(&mut transmitter, Time(0)).times.last().unwrap();
        assert!((ms(298)..ms(300)).contains(&end.since(Time(0))), "{end:?}");
    }
}

#[test]
fn any_pace_sends_everything_without_spinning() {
    for bits_per_second in [0, u64::MAX] {
        for time in [std::time::Duration::ZERO, std::time::Duration::MAX] {
            let mut config = TransmitterConfig::default();
            (config.bits_per_second, config.max_burst, config.format_interval) =
                (Some(bits_per_second), time, time);
            let mut transmitter = Transmitter::new(RX, config);
            transmitter.send(tagged(0), vec![0; 4000]);
            assert_eq!(drain(&mut transmitter, Time(0)).results, [Ok(())]);
        }
    }
}

#[test]
fn a_receiver_that_joins_late_soon_has_the_format() {
    let mut transmitter = Transmitter::new(RX, TransmitterConfig::default());
    transmitter.set_format(StreamId(1), &video()).unwrap();
    let mut receiver = Receiver::new(Config::default());
    let formats = [0, 100, 600, 700].map(|time| {
        transmitter.send(Metadata::for_stream(StreamId(1)), vec![0; FRAME_BYTES]);
        let datagrams = drain(&mut transmitter, Time(0) + ms(time)).datagrams;
        match &feed(&mut receiver, TX, if time == 0 { &[] } else { &datagrams })[..] {
            [Event::Payload { payload, .. }] => payload.stream.as_ref().unwrap().format.is_some(),
            _ => false,
        }
    });
    assert_eq!(formats, [false, false, true, true]);
}

#[test]
fn a_datagram_that_cannot_be_sent_fails_only_its_payload() {
    let mut transmitter = Transmitter::new(RX, TransmitterConfig::default());
    (0..2).for_each(|n| _ = transmitter.send(tagged(n), vec![0; 4000]));
    assert_eq!(transmitter.poll(Time(0)), TransmitStep::Write);
    transmitter.failed(Failure::new(Operation::Write, FailureKind::Unreachable));
    let Sent { datagrams, results, .. } = drain(&mut transmitter, Time(0));
    assert!(matches!(results[..], [Err(Error::Socket { .. }), Ok(())]), "{results:?}");
    assert_eq!(brief(feed(&mut Receiver::new(Config::default()), TX, &datagrams)), "1");

    transmitter.send(tagged(2), vec![0; 4000]);
    transmitter.abort();
    transmitter.send(tagged(3), vec![0; 4000]);
    let results = drain(&mut transmitter, Time(0)).results;
    assert_eq!(results, [Err(Error::Interrupted), Err(Error::NotConnected)]);
}

#[test]
fn all_senders_together_stay_under_the_total_and_the_greediest_loses() {
    let mut config = Config::default();
    config.payload.max_total_buffered_bytes = 100_000;
    let mut receiver = Receiver::new(config);
    let small = cut(&mut udp::cutter(), tagged(1), &[0; 20_000]);
    let large = cut(&mut udp::cutter(), tagged(2), &[0; 90_000]);
    assert_eq!(brief(feed(&mut receiver, TX, &small[..small.len() - 1])), "");
    let events = feed(&mut receiver, RX, &large);
    let [Event::Lost { peer: RX, loss, .. }] = &events[..] else { panic!("{events:?}") };
    assert!(loss.error.to_string().contains("max_total_buffered_bytes"));
    assert_eq!(brief(feed(&mut receiver, TX, &small[small.len() - 1..])), "1");
}
