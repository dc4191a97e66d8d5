//! The endpoints and the framing beneath them.

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{Channel, Config, Event, Receiver, Source, Step, Transmitter};
use accelwire_core::cdi::fabric::{self, Sender};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::wire::{Body, Command, Frame, Gid, Version};
use accelwire_testkit::cdi::network::{Network, Side};
use accelwire_testkit::cdi::recording::{Line, transmitted};
use accelwire_testkit::cdi::script::{Dialled, Script, framed, probe_stream};
use accelwire_testkit::cdi::{BROKEN, RX, TX, pattern, tagged};
use accelwire_testkit::split;

use crate::ms;

/// The events in brief. A payload has to have the test pattern.
pub fn brief(events: impl IntoIterator<Item = Event>) -> String {
    let one = |event| match event {
        Event::Up { .. } => "Up".into(),
        Event::Down { reason, .. } => format!("Down({reason:?})"),
        Event::Failed { reason, stage, .. } => format!("Failed({reason:?} in {stage})"),
        Event::Payload { payload, .. } => {
            assert!(payload.data == pattern(payload.metadata.user_data, payload.data.len()));
            payload.metadata.user_data.to_string()
        }
        Event::Lost { loss, .. } => format!("lost {}", loss.number),
        Event::Sent { id, result, .. } => format!("{} {result:?}", id.0),
        Event::Dropped { error, .. } => format!("{error:?}"),
        other => panic!("{other:?}"),
    };
    events.into_iter().map(one).collect::<Vec<_>>().join(", ")
}

pub fn told(network: &mut Network, side: Side) -> String {
    network.run(ms(100));
    brief(network.events.extract_if(.., |(_, from, _)| *from == side).map(|(.., event)| event))
}

pub fn connected(config: Config) -> Network {
    let mut network = Network::new(config, 0);
    network.start(Side::Rx);
    network.start(Side::Tx);
    assert_eq!([told(&mut network, Side::Tx), told(&mut network, Side::Rx)], ["Up", "Up"]);
    network
}

pub fn send(network: &mut Network, n: u64, size: usize) {
    network.tx.as_mut().unwrap().send(tagged(n), pattern(n, size));
}

/// The SDK's frames after its greeting and its probe.
fn sdk_frames(name: &str) -> Vec<Vec<u8>> {
    transmitted(name, "fabric")[4..].iter().map(Line::bytes).collect()
}

#[test]
fn the_sdks_stream_gives_the_same_payloads_however_it_is_split() {
    for (name, version, expected) in [
        ("data-v2", Version::LATEST, "Up, 0, 1, 2"),
        ("data-v1", Version::new(1, 0, 0), "Up, 0, 1"),
        ("data-v2-avm", Version::LATEST, "Up, 0, 1"),
    ] {
        let (hello, frames) = (transmitted(name, "fabric")[0].bytes(), sdk_frames(name));
        let stream = [hello, probe_stream(), frames.concat()].concat();
        for longest in [200, 10_000, usize::MAX] {
            let mut dialled = Dialled::new(Config::default(), version);
            split(&stream, longest, 1).for_each(|piece| dialled.stream(piece));
            assert_eq!(dialled.completions.len(), 40 * (1000 + frames.len()));
            assert_eq!(brief(dialled.events), expected);
        }
    }
}

#[test]
fn a_link_that_ends_withholds_nothing_and_reports_the_rest() {
    let (frames, mut dialled) =
        (sdk_frames("data-v2"), Dialled::new(Config::default(), Version::LATEST));
    dialled.stream(&[probe_stream(), frames[1..7].concat()].concat());
    dialled.receiver.failed(dialled.link.into(), BROKEN);
    dialled.now = dialled.settle().unwrap();
    dialled.settle();
    assert_eq!(brief(dialled.events), "Up, lost 0, 1, lost 2, Down(Fabric)");
}

#[test]
fn a_held_payload_has_a_deadline_and_a_late_packet_is_not_confirmed() {
    let (frames, mut dialled) =
        (sdk_frames("data-v2"), Dialled::new(Config::default(), Version::LATEST));
    dialled.stream(&[probe_stream(), frames[1..6].concat(), frames[1].clone()].concat());
    dialled.now = dialled.settle().unwrap();
    dialled.settle();
    let stats = dialled.receiver.stats();
    assert_eq!(
        (dialled.now, stats.dropped_packets, stats.dropped_payloads),
        (Time(0) + ms(500), 1, 1)
    );
    let confirmed = dialled.completions.len();
    dialled.stream(&frames[0]);
    assert_eq!(dialled.completions.len(), confirmed);
    assert_eq!(brief(dialled.events), "Up, lost 0, 1, Payload { source: Incomplete }");
}

#[test]
fn a_bad_stream_fails_the_handshake_and_says_why() {
    let mut completion = Vec::new();
    Frame::Complete { id: 0 }.encode(&mut completion);
    for (stream, error) in [
        (framed([[0x41]; 1000]), "BadProbe"),
        (framed([[0; 8962]]), "Fabric { source: Malformed { source: Length { length: 8986 } } }"),
        (completion, "Fabric { source: Unexpected }"),
    ] {
        let mut dialled = Dialled::new(Config::default(), Version::LATEST);
        dialled.stream(&stream);
        assert_eq!(brief(dialled.events), format!("{error}, Failed(Fabric in Probing)"));
    }
}

#[test]
fn a_transmitter_that_never_reads_cannot_pile_up_completions() {
    let mut dialled = Dialled::new(Config::default(), Version::LATEST);
    dialled.reads = false;
    dialled.stream(&probe_stream());
    dialled.stream(&framed(vec![[1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]; 65_000]));
    assert_eq!(brief(dialled.events), "Up, Fabric { source: Unread }, lost 0, Down(Fabric)");
}

#[test]
fn a_link_takes_one_connection_and_only_from_an_allowed_address() {
    let mut config = Config::default();
    config.probe.allowed = Some(vec![*TX.ip()]);
    let mut dialled = Dialled::new(config, Version::LATEST);
    assert!(!dialled.receiver.accept(dialled.link, *TX.ip()));
    assert!(!dialled.receiver.accept(dialled.link, [127, 0, 0, 2].into()));
    dialled.settle();
    assert_eq!(brief(dialled.events), "Control { source: Stranger }");
}

#[test]
fn completions_may_come_in_any_order_but_only_once() {
    let mut sender = Sender::new();
    while sender.has_room() {
        sender.send(&[]).unwrap();
    }
    assert_eq!(sender.send(&[]), Err(fabric::Error::Busy));
    let mut complete = |id| {
        let mut frame = Vec::new();
        Frame::Complete { id }.encode(&mut frame);
        sender.read_buf().unwrap()[..frame.len()].copy_from_slice(&frame);
        sender.read_done(frame.len());
        sender.take_completions().map(|()| sender.completed())
    };
    assert_eq!([complete(1), complete(0), complete(3)], [Ok(0), Ok(2), Ok(2)]);
    assert_eq!([1, 3, 5000].map(complete), [const { Err(fabric::Error::Unexpected) }; 3]);
}

#[test]
fn every_buffer_comes_back_once_and_in_order() {
    let mut config = Config::default();
    config.payload.max_payload_bytes = 1 << 20;
    let mut network = connected(config);
    for (n, size) in [1 << 20, (1 << 20) + 1, 0].into_iter().enumerate() {
        send(&mut network, n as u64, size);
    }
    let too_large = "Err(Payload { source: TooLarge { size: 1048577, limit: 1048576 } })";
    assert_eq!(told(&mut network, Side::Tx), format!("0 Ok(()), 1 {too_large}, 2 Ok(())"));
    assert_eq!(told(&mut network, Side::Rx), "0, 2");

    network.vanish(Side::Rx);
    send(&mut network, 3, 10);
    network.run(ms(1));
    network.tx.as_mut().unwrap().abort();
    send(&mut network, 4, 10);
    assert_eq!(
        told(&mut network, Side::Tx),
        "3 Err(Interrupted), 4 Err(NotConnected), Down(Closed)"
    );
    send(&mut network, 5, 10);
    assert_eq!(told(&mut network, Side::Tx), "5 Err(NotConnected)");
    let stats = network.tx.unwrap().stats();
    assert_eq!((stats.payloads, stats.payload_bytes, stats.dropped_payloads), (2, 1 << 20, 4));
}

#[test]
fn no_payload_is_withheld_after_a_reconnect_from_the_same_port() {
    let mut network = connected(Config::default());
    (0..3).for_each(|n| send(&mut network, n, 20_000));
    network.run(ms(1));
    network.inject_stream(Side::Tx, vec![0xff; 24]);
    assert!(told(&mut network, Side::Tx).ends_with("value: 255 } } }, Down(Fabric), Up"));
    (3..6).for_each(|n| send(&mut network, n, 20_000));
    assert_eq!(told(&mut network, Side::Rx), "0, 1, 2, Down(Fabric), Up, 3, 4, 5");
}

#[test]
fn a_fabric_that_goes_silent_is_given_up_though_pings_are_answered() {
    let mut network = connected(Config::default());
    network.streams_blocked = true;
    send(&mut network, 0, 10);
    network.run(ms(19_800));
    assert_eq!(told(&mut network, Side::Tx), "");
    network.streams_blocked = false;
    network.run(ms(100));
    assert_eq!(told(&mut network, Side::Tx), "0 Err(Interrupted), Down(Fabric), Up");
}

#[test]
fn payloads_cross_in_the_version_of_every_release() {
    for (a, b, c) in [(1, 0, 0), (1, 0, 2), (2, 0, 3), (2, 1, 4), (2, 2, 5), (2, 3, 5)] {
        let mut config = Config::default();
        config.probe.version = Version::new(a, b, c);
        let mut network = connected(config);
        send(&mut network, 7, 20_000);
        network.run(ms(30_000));
        network.rx.as_mut().unwrap().abort();
        assert_eq!(told(&mut network, Side::Rx), "7, Down(Closed)");
        assert!(told(&mut network, Side::Tx).starts_with("0 Ok(()), Down("));
    }
}

/// The step that follows a handshake in which the receiver at `peer` names `gid`.
fn step_for_gid(peer: &str, gid: Gid) -> Step {
    let peer = peer.parse().unwrap();
    let mut transmitter = Transmitter::new(TX, peer, Config::default());
    let mut receiver = Script { gid, version: Version::new(1, 0, 0), ..Script::new(peer) };
    assert_eq!(transmitter.poll(Time(0)), Step::Write(Channel::Control));
    let ack = receiver.say(Body::Ack { command: Command::Reset, number: 1 });
    transmitter.read_buf(Channel::Control).unwrap()[..ack.len()].copy_from_slice(&ack);
    transmitter.read_done(Source::Control(peer), ack.len());
    transmitter.poll(Time(0))
}

#[test]
fn a_fabric_address_that_is_of_no_use_is_mended_or_refused() {
    let gid = |text: &str| Gid::from(text.parse::<std::net::SocketAddrV4>().unwrap());
    for (named, dialled) in
        [("0.0.0.0:7", "10.0.0.2:7"), ("127.0.1.1:7", "10.0.0.2:7"), ("10.0.0.3:7", "10.0.0.3:7")]
    {
        assert_eq!(
            step_for_gid("10.0.0.2:5000", gid(named)),
            Step::Dial { link: Link(1), address: dialled.parse().unwrap() }
        );
    }
    let Step::Event(event) = step_for_gid("10.0.0.2:5000", Gid([0xfe; 32])) else { panic!() };
    assert_eq!(brief([event]), "NotTcp");
}

#[test]
fn a_receiver_with_one_peer_needs_under_a_mebibyte() {
    let stream = probe_stream();
    let allocated = allocation_counter::measure(|| {
        let mut dialled = Dialled::new(Config::default(), Version::LATEST);
        dialled.stream(&stream);
        assert_eq!(dialled.receiver.stats().connections, 1);
    });
    assert!(allocated.bytes_max < 1 << 20, "{allocated:?}");
}

#[test]
fn endpoints_can_move_between_threads_and_print_no_buffers() {
    fn printed(machine: impl Send + std::fmt::Debug) -> usize {
        format!("{machine:?}").len()
    }
    let mut network = connected(Config::default());
    send(&mut network, 0, 1 << 20);
    assert!(
        printed(network.tx) + printed(network.rx) + printed(Receiver::new(RX, Config::fast()))
            < 10_000
    );
}
