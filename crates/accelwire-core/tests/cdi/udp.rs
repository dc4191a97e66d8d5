//! The plain UDP mode.

use std::net::SocketAddrV4;

use accelwire_core::Time;
use accelwire_core::cdi::udp::{self, Config, Event, Receiver, Step};
use accelwire_testkit::cdi::recording::{Line, transmitted};
use accelwire_testkit::cdi::{RX, TX, pattern, tagged};

use crate::ms;
use crate::payload::cut;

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
    assert_eq!(feed(third, &[vec![]]), "Packet { source: Malformed { source: Truncated } }");
    assert_eq!([feed(TX, &stream[..1]), feed(RX, &stream[1..]), feed(TX, &stream)], ["", "", "0"]);
    assert_eq!(feed(third, &stream[..1]), "TooManyPeers");
    assert_eq!(feed("127.0.0.2:1".parse().unwrap(), &stream[..1]), "Stranger");
    assert_eq!(receiver.stats().dropped_packets, 4);
}
